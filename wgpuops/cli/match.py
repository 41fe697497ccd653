"""Run kernels beside their WGSL translations, and compare every array.

examples:
  wgpuops match k.cl saxpy x.npy 1000:float32 2.0 1000 --grid 1000 --workgroup 64
  wgpuops match norm.metal row_norm 5x300 5x300 '{"width": 300, "gain": 0.5}' 128 --grid 160 --workgroup 32
  wgpuops match sums.cu 'reduce<float, 256>' 1000 4 1000 --grid 1024 --workgroup 256
  wgpuops match kernels/ --profile ncnn

Without arguments or --grid, the inputs are made up. The originals are compiled and executed.
"""

import argparse
import json
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wgpuops.cli._source_options import add_source_options, source_options

if TYPE_CHECKING:
    from wgpuops.cli._written_test import WrittenTest
    from wgpuops.crosscheck.kernel_files import Entry, Options
    from wgpuops.crosscheck.pairing import Pair
    from wgpuops.crosscheck.verdicts import Verdict


def configure(parser: argparse.ArgumentParser) -> None:
    # Before Python 3.14, argparse takes -1e-3 and -1,2 for options.
    parser._negative_number_matcher = re.compile(r"-(?:\.?\d|inf$)")
    parser.add_argument("path", type=Path, metavar="FILE_OR_FOLDER")
    parser.add_argument("kernel", nargs="?", metavar="KERNEL", help="default: all of them")
    parser.add_argument(
        "arguments",
        nargs="*",
        metavar="ARGUMENT",
        help="X.npy, a shape of random values (1000, 8x64:int32), a number, or JSON, whose omitted fields are 0",
    )
    parser.add_argument("--grid", type=_axes, metavar="X[,Y,Z]", help="threads on each axis")
    parser.add_argument("--workgroup", type=_axes, metavar="X[,Y,Z]", help="threads in a workgroup")
    add_source_options(parser)
    parser.add_argument("--wgsl", type=Path, metavar="FILE", help="check this in place of a fresh translation")
    parser.add_argument("--tolerance", type=_tolerance, help="for floats (default: 1e-5, or 2e-3 for float16)")
    parser.add_argument("--write-test", type=Path, metavar="FILE", help="write a pytest file that repeats this check")
    parser.add_argument("--json", action="store_true", help="print JSON")


def _axes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+([x,]\d+){0,2}", text):
        raise argparse.ArgumentTypeError(f"expected one to three sizes, such as 1000 or 64,64, got {text!r}")
    return tuple(map(int, re.split("[x,]", text)))


def _tolerance(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a relative error such as 1e-4, got {text!r}")
    return float(text)


def run(args: argparse.Namespace) -> int:
    from wgpuops.cli._written_test import WrittenTest
    from wgpuops.crosscheck import backends, made_up
    from wgpuops.crosscheck.kernel_files import Options
    from wgpuops.crosscheck.verdicts import Verdict
    from wgpuops.runtime import current_device

    _check_usage(args)
    options, device = Options(**source_options(args)), current_device().name
    own = {key: getattr(args, key) for key in ("grid", "workgroup", "wgsl", "tolerance")}
    test = WrittenTest(args.write_test or Path("test.py"), own | vars(options))
    results = []
    for entry in _entries(args, options):
        if isinstance(entry.result, ValueError):
            verdict = Verdict("refused", str(entry.result))
        elif args.grid is None:
            verdict = made_up.compare(entry.result, options.constants, args.tolerance)
        else:
            try:
                verdict = _compare(entry.result, args, test)
            except backends.BackendUnavailable as error:
                raise OSError(error) from None
        results.append((entry, verdict))
        if not args.json:
            print(_describe(entry, verdict, device, args), flush=True)
    if not results:
        raise ValueError(f"there are no kernels in {args.path}")
    compared = [(entry.path, entry.name or "") for entry, verdict in results if "match" in verdict.status]
    if args.write_test and args.grid is None and compared:
        test.write_made_up(compared)
    counts = Counter(verdict.status for _, verdict in results)
    if args.json:
        print(json.dumps({"device": device, "kernels": [_as_json(*result) for result in results]}, indent=2))
    elif len(results) > 1:
        print(f"{len(results)} kernels on {device}: {', '.join(f'{n} {status}' for status, n in counts.most_common())}")
    if args.write_test:
        note = (
            f"Wrote {args.write_test}" if args.write_test.exists() else "Nothing was compared, so no test was written"
        )
        print(note, file=sys.stderr)
    return int(
        bool(counts["mismatch"] or counts["refused"] or not (counts["match"] or counts["match with one thread"]))
    )


def _check_usage(args: argparse.Namespace) -> None:
    if args.grid is None and (args.arguments or args.workgroup):
        raise ValueError("arguments and --workgroup need --grid, the number of threads; with none, all are made up")
    if args.path.is_dir() and (args.kernel or args.grid or args.wgsl):
        raise ValueError(f"{args.path} is a folder; a kernel's name, --grid and --wgsl need a file")
    if args.write_test and args.write_test.exists():
        raise FileExistsError(f"{args.write_test} exists; name a new file for the test")


def _entries(args: argparse.Namespace, options: "Options") -> Iterator["Entry"]:
    from wgpuops.crosscheck.kernel_files import Entry, KernelFile, entries
    from wgpuops.translator.errors import TranslationError

    if not (args.kernel or args.grid or args.wgsl):
        yield from entries(args.path, options)
        return
    try:
        file = KernelFile(args.path, options)
        names = list(file.translation.sources)
        args.kernel = args.kernel or (names[0] if len(names) == 1 else None)
        if args.kernel not in file.translation:
            problem = f"has no kernel {args.kernel!r}" if args.kernel else "has several kernels, so name one"
            raise ValueError(f"{args.path} {problem}; it has {', '.join(names[:20])}{', ...' * (len(names) > 20)}")
        yield Entry(args.path, args.kernel, file.pair(args.kernel, args.wgsl))
    except TranslationError as error:
        yield Entry(args.path, args.kernel, error)


def _compare(pair: "Pair", args: argparse.Namespace, test: "WrittenTest") -> "Verdict":
    from wgpuops.cli._kernel_arguments import read_arguments
    from wgpuops.crosscheck import backends
    from wgpuops.crosscheck.verdicts import Verdict, confirm, judge

    given = read_arguments(pair.kernel.interface, args.arguments, test.spell_path)
    call = pair.call([each.value for each in given], args.grid, args.workgroup, dict(args.constant))
    actual = call.run_translation()
    if args.write_test:
        test.write_call(args.path, args.kernel, [each.python for each in given])
    try:
        original = call.run_original()
    except backends.KernelFailure as error:
        return Verdict("not compared", f"the original failed: {error}")
    verdict = judge(call, actual, original, args.tolerance)
    if verdict.status == "match" and not call.written(original):
        return verdict._replace(status="not compared", detail="the original changes no array, or writes only NaN")
    return confirm(call, verdict, original, args.tolerance)


def _describe(entry: "Entry", verdict: "Verdict", device: str, args: argparse.Namespace) -> str:
    from wgpuops.crosscheck.verdicts import explain

    name = f"{entry.path}:{entry.name}" if entry.name else str(entry.path)
    if not verdict.status.startswith("match"):
        inputs = f"\n  Made-up inputs: {verdict.inputs}." if verdict.inputs else ""
        return explain(name, device, verdict) + inputs
    where = f"\n  WGSL on {device}; the original as {verdict.backend}" if args.kernel else ""
    effect = verdict.effect_of_doubles
    doubles = "" if effect is None else f"; floats in place of its doubles move the original by {effect:.2g}"
    return f"{name}: {verdict.status} (largest error {verdict.error or 0:.2g}{doubles}){where}"


def _as_json(entry: "Entry", verdict: "Verdict") -> dict[str, Any]:
    return {
        "file": str(entry.path),
        "kernel": entry.name,
        "status": verdict.status,
        "reason": f"the original {verdict.detail}" if verdict.status == "undefined" else verdict.detail or None,
        "backend": verdict.backend,
        "max_error": verdict.error if verdict.error != math.inf else None,
        "effect_of_doubles": verdict.effect_of_doubles if verdict.effect_of_doubles != math.inf else None,
        "differences": verdict.faults,
        "made_up_inputs": verdict.inputs or None,
    }
