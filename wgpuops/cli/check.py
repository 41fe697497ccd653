"""Check the ops against the original Metal, OpenCL and GLSL kernels that they port.

example: wgpuops check softmax conv1x1 --originals originals

Without the originals, it compares with their recorded outputs.
With them, it compiles and executes the source in that folder.
"""

import argparse
import json
import os
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="check only kernels, files or ops with this in their name"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--originals", metavar="DIR", help="run the originals in DIR live (default: $WGPUOPS_ORIGINALS)"
    )
    source.add_argument("--recorded", action="store_true", help="use the recordings even if WGPUOPS_ORIGINALS is set")
    parser.add_argument("--seed", type=int, help="repeat a live run's random inputs (default: fresh ones)")
    parser.add_argument("--defects", action="store_true", help="show where the originals themselves are wrong")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from wgpuops.crosscheck import report
    from wgpuops.crosscheck.check import check, select
    from wgpuops.crosscheck.translated import translation_launcher
    from wgpuops.crosscheck.trials import Originals
    from wgpuops.runtime import current_device

    chosen = select(args.names)
    folder = None if args.recorded else args.originals or os.environ.get("WGPUOPS_ORIGINALS")
    originals = Originals(folder) if folder else None
    device = current_device()
    rows = []
    _progress(0, len(chosen), chosen[0].kernel)
    translations = translation_launcher(originals) if originals else None
    for row in check(chosen, originals, seed=args.seed, translations=translations):
        rows.append(row)
        _progress(len(rows), len(chosen), chosen[len(rows)].kernel if len(rows) < len(chosen) else "")
    if args.json:
        print(json.dumps(report.as_json(rows), indent=2))
    else:
        print(report.as_text(rows, device.name, defects=args.defects))
    return int(any("fail" in (row.op.status, row.translation.status) for row in rows))


def _progress(done: int, total: int, current: str) -> None:
    """One line that rewrites itself on a terminal; elsewhere, a line for every tenth kernel."""
    line = f"checking {done + 1}/{total}: {current}" if current else ""
    if sys.stderr.isatty():
        print(f"\r{line:60}\r", end="", file=sys.stderr, flush=True)
    elif line and done % 10 == 0:
        print(line, file=sys.stderr, flush=True)
