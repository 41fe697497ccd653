"""The whole job on one screen: translate kernels, prove them, check the ops, and export a page. `make demo` runs it."""

import argparse
import contextlib
import io
import os
import sys
import textwrap
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

import wgpuops as wo
from wgpuops.crosscheck import backends, report
from wgpuops.crosscheck.check import check, select
from wgpuops.translator.sources import SUFFIX_LANGUAGES
from wgpuops.web import Slider

ROOT = Path(__file__).resolve().parents[1]
KERNELS = ROOT / "examples/kernels"
EXCERPT_LINES = 7


class Failed(Exception):
    """A step's full report."""


class Outcomes:
    """A pytest plugin that keeps each test's outcomes, one for each adapter."""

    def __init__(self) -> None:
        self.by_test: dict[str, set[str]] = defaultdict(set)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.by_test[report.location[2].partition("[")[0]].add(report.outcome)


def sources() -> list[Path]:
    return sorted(path for path in KERNELS.iterdir() if path.suffix in SUFFIX_LANGUAGES)


def translate(output: Path) -> Iterator[str]:
    yield f"Translate {len(sources())} kernels to WGSL: wgpuops translate examples/kernels"
    for path in sources():
        translation = wo.translate(path)
        for name in translation.sources:
            (output / path.name).with_suffix(".wgsl").write_text(translation[name].wgsl, encoding="utf-8")
    original = (KERNELS / "saxpy.cl").read_text(encoding="utf-8").splitlines()[-5:]
    wgsl = (output / "saxpy.wgsl").read_text(encoding="utf-8").rstrip().splitlines()
    body = wgsl[max(number for number, line in enumerate(wgsl) if line.endswith("{") and line[0] != " ") + 1 :]
    for label, lines in (("OpenCL", original), ("WGSL", body[-EXCERPT_LINES:])):
        for number, line in enumerate(textwrap.dedent("\n".join(lines[:-1])).splitlines()):
            yield f"{'' if number else label:8}{line}"


def prove(output: Path) -> Iterator[str]:
    yield "Match each against its original: pytest examples/kernels"
    outcomes = Outcomes()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        pytest.main([str(KERNELS), "-q", "-rs", "-p", "no:cacheprovider"], [outcomes])
    for path in sources():
        if outcomes.by_test[f"test_{path.stem}"] != {"passed"}:
            raise Failed(printed.getvalue())
        try:
            how = f"live: {backends.backend_name(SUFFIX_LANGUAGES[path.suffix]).partition(' (')[0]}"
        except backends.BackendUnavailable:
            how = "recorded: its toolchain is not installed (docs/crosscheck.md)"
        yield f"{path.name:16}matches, {how}"


def check_ops(output: Path) -> Iterator[str]:
    yield "Check the ops against MNN's and ncnn's kernels: wgpuops check"
    rows = list(check(select([])))
    if any(row.op.status != "pass" for row in rows):
        raise Failed(report.as_text(rows, wo.current_device().name))
    yield f"All {len(rows)} pass: {sum(row.op.passes for row in rows)} comparisons agree with their recorded outputs."


def export(output: Path) -> Iterator[str]:
    yield "Export oil_paint.cl as a page that runs on WebGPU: wo.export"
    oil_paint = wo.translate(KERNELS / "oil_paint.cl")["oil_paint"]

    def paint(photo: wo.Array, brush: wo.Array) -> dict[str, wo.Array]:
        height, width, _ = photo.shape
        painting = wo.zeros(photo.shape, np.uint8)
        oil_paint(photo, painting, brush, width, height, grid=(width, height), workgroup=(8, 8))
        return {"painting": painting}

    y, x = np.mgrid[:192, :256]
    ripples = np.sin(np.hypot(x - 90, y - 80)[..., None] / [7, 11, 17] + x[..., None] / 23)
    speckled = 128 + 90 * ripples + np.random.default_rng(0).uniform(-30, 30, ripples.shape)
    photo = np.dstack([speckled, np.full(x.shape, 255)]).astype(np.uint8)
    page = output / "oil_paint.html"
    wo.export(paint, photo, np.array([4], np.int32), path=page, show={"brush": Slider(1, 12)}, single_file=True)
    yield f"Open {os.path.relpath(page)} in a browser. The WGSL files are beside it."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=ROOT / "build/demo", help="a folder for what it makes")
    output, start = parser.parse_args().output, time.monotonic()
    output.mkdir(parents=True, exist_ok=True)
    print(f"wgpuops on {wo.current_device().name}")
    for number, step in enumerate((translate, prove, check_ops, export), 1):
        lines = step(output)
        print(f"{number}. {next(lines)}", flush=True)
        try:
            for line in lines:
                print(f"     {line}", flush=True)
        except Failed as failure:
            print(failure, file=sys.stderr)
            return 1
    print(f"All four steps passed in {time.monotonic() - start:.0f} s. For your own kernel: wgpuops match FILE")
    return 0


if __name__ == "__main__":
    sys.exit(main())
