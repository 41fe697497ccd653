"""Translate CUDA, Metal, OpenCL and GLSL kernels to WGSL.
example: wgpuops translate kernels/ -D T=float -o wgsl/
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wgpuops.cli._source_options import add_source_options, source_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    add_source_options(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="write KERNEL.wgsl and KERNEL.json here, in a folder for each file if there are several; "
        "without it, the WGSL is printed",
    )
    parser.add_argument(
        "--kernel",
        dest="kernels",
        action="append",
        metavar="NAME",
        help="only this one, which may be any instance of a CUDA template, such as 'reduce<float, 256>'",
    )
    parser.add_argument("--json", action="store_true", help="print a report as JSON")


def run(args: argparse.Namespace) -> int:
    rows: list[dict[str, Any]] = []
    written: set[str] = set()
    files = list(_files(args.paths))
    has_folders = len(args.paths) > 1 or args.paths[0].is_dir()
    for count, (path, relative, is_named) in enumerate(files, 1):
        if sys.stderr.isatty() and len(files) > 1:
            print(f"\x1b[K{count}/{len(files)} {path.name}", end="\r", file=sys.stderr)
        for name, result in _results(path, args, is_named):
            row: dict[str, Any] = {"file": str(path), "kernel": name}
            rows.append(row)
            if isinstance(result, Exception):
                place = {key: getattr(result, key, None) for key in ("path", "line", "column")}
                row |= {"status": "fail", "error": {"reason": getattr(result, "reason", str(result)), **place}}
                print(f"{name or path}: {result}", file=sys.stderr)
                continue
            row |= {"status": "pass", "interface": result.interface.to_json()}
            if args.output is not None:
                folder = args.output / relative if has_folders else args.output
                target = _unused(folder, name or "", written)
                folder.mkdir(parents=True, exist_ok=True)
                target.write_text(result.wgsl, encoding="utf-8")
                target.with_suffix(".json").write_text(json.dumps(row["interface"], indent=2) + "\n", encoding="utf-8")
                row["output"] = str(target)
            elif args.json:
                row["wgsl"] = result.wgsl
            else:
                print(result.wgsl)
    if absent := [name for name in args.kernels or () if all(row["kernel"] not in (name, None) for row in rows)]:
        raise ValueError(f"there is no kernel {absent[0]!r} in {', '.join(map(str, args.paths))}")
    if not rows:
        raise ValueError(f"there are no kernels in {', '.join(map(str, args.paths))}")
    passed = sum(row["status"] == "pass" for row in rows)
    if args.json:
        print(json.dumps({"kernels": rows}, indent=2))
    else:
        print(f"translated {passed} of {len(rows)}" + (f" into {args.output}" if args.output else ""), file=sys.stderr)
    return int(passed < len(rows))


def _files(paths: list[Path]) -> Iterator[tuple[Path, Path, bool]]:
    """Each file, its folder in the output, and whether the user named it."""
    from wgpuops.translator.sources import HOST_SUFFIXES, SUFFIX_LANGUAGES

    for path in paths:
        if not path.is_dir():
            yield path, Path(path.stem), True
            continue
        for found in sorted(path.rglob("*")):
            if found.suffix.lower() in (*SUFFIX_LANGUAGES, *HOST_SUFFIXES) and found.is_file():
                yield found, found.relative_to(path).with_suffix(""), False


def _results(path: Path, args: argparse.Namespace, is_named: bool) -> Iterator[tuple[str | None, Any]]:
    """Each kernel's name, with its `Kernel` or its error. A fault of the whole file has no name."""
    from wgpuops.translator.errors import TranslationError
    from wgpuops.translator.profiles import load_profile
    from wgpuops.translator.sources import HOST_SUFFIXES, read_sources
    from wgpuops.translator.translation import NoKernels, translate

    load_profile(args.profile)  # a bad one is bad usage, not a fault of this file
    try:
        read_sources(path, args.language)
    except (OSError, ValueError) as error:
        if is_named:
            raise
        if path.suffix.lower() not in HOST_SUFFIXES:  # most of a folder's C++ holds no kernel
            yield None, error
        return
    try:
        translation = translate(path, **source_options(args))
    except TranslationError as error:
        if is_named or not isinstance(error, NoKernels):
            yield None, error
        return
    for name in [each for each in args.kernels or translation.sources if each in translation]:
        try:
            yield name, translation[name]
        except TranslationError as error:
            yield name, error


def _unused(folder: Path, name: str, written: set[str]) -> Path:
    """A file that this run has not written yet, even where file names ignore case."""
    stem = re.sub(r"[^\w-]", "_", name.replace(", ", "_").rstrip(">)"))[:100] or "kernel"
    target, number = folder / f"{stem}.wgsl", 1
    while str(target).lower() in written:
        number += 1
        target = folder / f"{stem}_{number}.wgsl"
    written.add(str(target).lower())
    return target
