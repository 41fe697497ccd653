"""How many kernels of a folder translate, validate and match their originals, with failures grouped by cause.

Example: python -m tools.corpus ncnn/src/layer/vulkan/shader --profile ncnn --match
"""

import argparse
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tools.corpus import compilers, instances
from wgpuops.cli._source_options import add_source_options, source_options
from wgpuops.crosscheck import made_up
from wgpuops.crosscheck.kernel_files import Entry, KernelFile, Options, entries
from wgpuops.crosscheck.pairing import Pair
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.sources import SUFFIX_LANGUAGES
from wgpuops.translator.translation import NoKernels

_ENTRY_POINT = re.compile(r"\b(?:kernel|__kernel|__global__)\b[^;{}]*?\bvoid\s+(\w+)\s*\(|\bvoid\s+(main)\s*\(")
_JUDGES = {"naga": compilers.naga, "chromium": compilers.chromium}


@dataclass
class Row:
    file: str
    kernel: str
    # "refused", "invalid", "valid" or, once run, the comparison's verdict.
    status: str
    detail: str = ""

    @property
    def cause(self) -> str:
        """The detail's first line, without what differs from kernel to kernel."""
        line = self.detail.partition("\n")[0]
        return "" if "match" in self.status else re.sub(r"\d+", "N", re.sub(r"^\S+:\d+:\d+: ", "", line))[:140]


def cuda_entries(path: Path, options: Options, seen: instances.Seen) -> Iterator[Entry]:
    try:
        file = KernelFile(path, options)
    except TranslationError as error:
        yield from [] if isinstance(error, NoKernels) else [Entry(path, None, error)]
        return
    for name in instances.kernel_names(file.translation, seen):
        try:
            yield Entry(path, name, file.pair(name))
        except TranslationError as error:
            yield Entry(path, name, _deeper_cause(path, options, name, error))


def _deeper_cause(path: Path, options: Options, name: str, error: TranslationError) -> TranslationError:
    """A kernel for tensor cores is empty on the architecture that is translated, or only prints a complaint."""
    if "does nothing" in error.reason or "no device code" in error.source_line:
        later = replace(options, defines={**(options.defines or {}), "__CUDA_ARCH__": 800})
        try:
            KernelFile(path, later).translation[name]
        except TranslationError as deeper:
            return deeper if instances.OUT_OF_SCOPE.search(deeper.reason) else error
    return error


def translated(path: Path, options: Options, seen: instances.Seen) -> Iterator[tuple[Row, Pair | None]]:
    is_cuda = (options.language or SUFFIX_LANGUAGES.get(path.suffix.lower())) == "cuda"
    for _, name, result in cuda_entries(path, options, seen) if is_cuda else entries(path, options):
        if isinstance(result, Pair):
            yield Row(str(path), name or "", "valid"), result
            continue
        # The entry points of a file that cannot be read count too.
        written = [] if name else _ENTRY_POINT.findall(path.read_text(encoding="utf-8", errors="replace"))
        for each in [name] if name else dict.fromkeys(first or second for first, second in written):
            yield Row(str(path), each, "refused", str(result)), None


def validate(found: Sequence[tuple[Row, Pair]], judges: Sequence[str]) -> None:
    for judge in judges:
        for (row, _), complaint in zip(found, _JUDGES[judge]([pair.kernel.wgsl for _, pair in found]), strict=True):
            if complaint and row.status == "valid":
                row.status, row.detail = "invalid", f"{judge}: {complaint}"


def summary(rows: Sequence[Row]) -> Iterator[str]:
    counts = Counter(row.status for row in rows)
    valid = len(rows) - counts["refused"] - counts["invalid"]
    yield f"{len(rows)} kernels, {len(rows) - counts['refused']} translate, {valid} are valid ({valid / len(rows):.1%})"
    if apart := sum(row.status == "refused" and bool(instances.OUT_OF_SCOPE.search(row.cause)) for row in rows):
        share = f" ({valid / (len(rows) - apart):.1%})" if valid else ""
        yield f"{apart} need double, PTX, tensor cores or launches; of the other {len(rows) - apart}, {valid}{share}"
    if lacking := sum(row.status == "refused" and "missing header" in row.detail.partition("\n")[0] for row in rows):
        yield f"{lacking} of those refused need something from a missing header"
    if not counts["valid"]:
        yield ", ".join(f"{status}: {count}" for status, count in sorted(counts.items()) if "valid" not in status)
    causes = defaultdict(list)
    for row in rows:
        if row.status in ("refused", "invalid", "mismatch", "undefined", "not compared"):
            causes[row.status, row.cause].append(row)
    for (status, cause), group in sorted(causes.items(), key=lambda item: (item[0][0], -len(item[1]))):
        names = [f"{Path(row.file).name}:{row.kernel}" for row in group]
        yield f"{len(group):5} {status}: {cause}\n        {', '.join(names if status == 'mismatch' else names[:3])}"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help="kernel files, or folders to search")
    add_source_options(parser)
    parser.add_argument("--compilers", nargs="*", choices=_JUDGES, default=list(_JUDGES), help="default: both")
    parser.add_argument("--match", action="store_true", help="run each kernel beside its original on made-up inputs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every kernel's result here")
    options = parser.parse_args(arguments)
    reading = Options(**source_options(options))

    files = [
        file
        for path in options.paths
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file is path or file.suffix.lower() in SUFFIX_LANGUAGES
    ]
    try:
        seen: instances.Seen = set()
        # A header's kernels are counted with the first file that includes it, which may define what they need.
        files.sort(key=lambda file: file.suffix.lower() == ".cuh")
        results = [result for file in files for result in translated(file, reading, seen)]
        if not results:
            parser.error("no kernels were found")
        found = [(row, pair) for row, pair in results if pair]
        validate(found, options.compilers)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    for done, (row, pair) in enumerate(found):
        if options.match and row.status == "valid":
            row.status, row.detail, *_ = made_up.compare(pair, reading.constants)
            print(f"[{done + 1}/{len(found)}] {Path(row.file).name}:{row.kernel} {row.status}", file=sys.stderr)
    rows = [row for row, _ in results]
    if options.json:
        options.json.write_text(json.dumps({"kernels": [asdict(row) for row in rows]}, indent=1), encoding="utf-8")
    print(*summary(rows), sep="\n")
    return int(any(row.status in ("invalid", "mismatch") for row in rows))


if __name__ == "__main__":
    sys.exit(main())
