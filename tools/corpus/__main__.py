"""How many kernels of a folder translate, validate and match their originals, with failures grouped by cause.

Example: python -m tools.corpus ncnn/src/layer/vulkan/shader --profile ncnn --match
"""

import argparse
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import wgpuops as wo
from tools.corpus import compilers, inputs
from wgpuops.crosscheck.pairing import program_of
from wgpuops.translator.profiles import load_profile
from wgpuops.translator.sources import SUFFIX_LANGUAGES, read_sources, read_text
from wgpuops.translator.translation import NoKernels, Translation, translate

_ENTRY_POINT = re.compile(r"\b(?:__)?kernel\b[^;{}]*?\bvoid\s+(\w+)\s*\(|\bvoid\s+(main)\s*\(")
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


def translation_of(path: Path, options: argparse.Namespace) -> Translation:
    return translate(path, defines=options.defines, include_dirs=options.include_dirs, profile=options.profile)


def translated(path: Path, options: argparse.Namespace) -> Iterator[tuple[Row, wo.Kernel | None]]:
    try:
        translation = translation_of(path, options)
    except NoKernels:
        return
    except wo.TranslationError as error:
        # The entry points of a file that cannot be read count too.
        for name in dict.fromkeys(first or second for first, second in _ENTRY_POINT.findall(read_text(path))):
            yield Row(str(path), name, "refused", str(error)), None
        return
    yield from ((Row(str(path), name, "valid"), kernel) for name, kernel in translation.kernels.items())
    yield from ((Row(str(path), name, "refused", str(error)), None) for name, error in translation.failures.items())


def validate(found: Sequence[tuple[Row, wo.Kernel]], judges: Sequence[str]) -> None:
    for judge in judges:
        for (row, _), complaint in zip(found, _JUDGES[judge]([kernel.wgsl for _, kernel in found]), strict=True):
            if complaint and row.status == "valid":
                row.status, row.detail = "invalid", f"{judge}: {complaint}"


def match(row: Row, kernel: wo.Kernel, options: argparse.Namespace) -> None:
    sources = read_sources(row.file)
    source = translation_of(Path(row.file), options).sources[row.kernel]
    program = program_of(source, sources, load_profile(options.profile), options.defines, options.include_dirs)
    try:
        row.status, row.detail = inputs.compare(kernel, program)
    except (wo.DeviceError, ValueError, TypeError) as error:
        row.status, row.detail = "not compared", f"the translation cannot be run: {error}"


def summary(rows: Sequence[Row]) -> Iterator[str]:
    counts = Counter(row.status for row in rows)
    valid = len(rows) - counts["refused"] - counts["invalid"]
    yield f"{len(rows)} kernels, {len(rows) - counts['refused']} translate, {valid} are valid ({valid / len(rows):.1%})"
    if not counts["valid"]:
        yield ", ".join(f"{status}: {count}" for status, count in sorted(counts.items()) if "valid" not in status)
    causes = defaultdict(list)
    for row in rows:
        if row.status in ("refused", "invalid", "mismatch", "not compared"):
            causes[row.status, row.cause].append(row)
    for (status, cause), group in sorted(causes.items(), key=lambda item: (item[0][0], -len(item[1]))):
        names = [f"{Path(row.file).name}:{row.kernel}" for row in group]
        yield f"{len(group):5} {status}: {cause}\n        {', '.join(names if status == 'mismatch' else names[:3])}"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help="kernel files, or folders to search")
    parser.add_argument("--profile", help="mnn, ncnn, or a TOML file")
    parser.add_argument("-D", dest="macros", action="append", default=[], metavar="NAME[=VALUE]")
    parser.add_argument("-I", dest="include_dirs", action="append", default=[], metavar="FOLDER")
    parser.add_argument("--compilers", nargs="*", choices=_JUDGES, default=list(_JUDGES), help="default: both")
    parser.add_argument("--match", action="store_true", help="run each kernel beside its original on made-up inputs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every kernel's result here")
    options = parser.parse_args(arguments)
    options.defines = dict([*macro.split("=", 1), "1"][:2] for macro in options.macros)

    files = [
        file
        for path in options.paths
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file is path or file.suffix.lower() in SUFFIX_LANGUAGES
    ]
    try:
        load_profile(options.profile)
        results = [result for file in files for result in translated(file, options)]
        if not results:
            parser.error("no kernels were found")
        found = [(row, kernel) for row, kernel in results if kernel]
        validate(found, options.compilers)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    for done, (row, kernel) in enumerate(found):
        if options.match and row.status == "valid":
            match(row, kernel, options)
            print(f"[{done + 1}/{len(found)}] {Path(row.file).name}:{row.kernel} {row.status}", file=sys.stderr)
    rows = [row for row, _ in results]
    if options.json:
        options.json.write_text(json.dumps({"kernels": [asdict(row) for row in rows]}, indent=1), encoding="utf-8")
    print(*summary(rows), sep="\n")
    return int(any(row.status in ("invalid", "mismatch") for row in rows))


if __name__ == "__main__":
    sys.exit(main())
