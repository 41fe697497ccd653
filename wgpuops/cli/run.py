"""Run an ONNX model on the GPU, and print or save its outputs.

examples:
  wgpuops run model.onnx --dim sequence_length=64 --profile
  wgpuops run model.onnx -i inputs.npz -o outputs.npz --verify
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import wgpuops as wo
from wgpuops.cli._model_inputs import add_input_arguments, input_file, model_inputs
from wgpuops.graph.precision import PRECISIONS

Arrays = Mapping[str, NDArray[Any]]

# A GPU takes a few tenths of a second of work to reach its full clock.
_TIMING_SECONDS = 0.6


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="an .onnx file")
    add_input_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="save to an .npz, or one output to an .npy")
    parser.add_argument("--profile", action="store_true", help="time a whole call, and each dispatch")
    parser.add_argument("--verify", action="store_true", help="check each op against its float64 definition")
    parser.add_argument("--tune", action="store_true", help="time kernel variants on this GPU, and use the fastest")
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="exact", help="fast: float16 and quantised products round"
    )
    parser.add_argument("--float64", choices=["refuse", "float32"], default="refuse", help="for float64 arithmetic")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    model = wo.load_onnx(args.model, float64=args.float64)
    inputs = model_inputs(model, args)
    model.arrange_arguments((), inputs)
    if args.output:
        _check_output(args.output, len(model.outputs), [input_file(each)[1] for each in args.inputs])
    is_whole = args.tune or args.precision == "fast" or not model.waits
    compiled = wo.compile(model, tune=args.tune, precision=args.precision) if is_whole else model

    def call() -> Arrays:
        return {port.name: np.asarray(y, port.dtype) for port, y in zip(model.outputs, compiled(**inputs), strict=True)}

    _progress("tuning" if args.tune else "compiling")
    outputs = call()
    if args.output:
        _save(args.output, outputs)
    report: dict[str, Any] = {"device": wo.current_device().name, "random_inputs": args.random or not args.inputs}
    report |= {"inputs": _summaries(inputs), "outputs": _summaries(outputs)}
    lines = [f"{args.model.name} on {report['device']}{', with random inputs' * report['random_inputs']}"]
    lines += [_line(role, each) for role in ("input", "output") for each in report[f"{role}s"]]
    if args.profile:
        _progress("timing")
        report["seconds"], profile = _seconds(call), wo.profile(compiled, **inputs)
        report["profile"] = [row._asdict() for row in profile]
        lines += [repr(profile), f"one call, NumPy to NumPy: {report['seconds'] * 1e3:,.3f} ms"]
    if args.verify:
        _progress("verifying")
        checks = wo.verify(compiled, **inputs)
        report["verify"] = {"ok": checks.ok, "summary": repr(checks)}
        lines.append(repr(checks))
    print(json.dumps(report, indent=2) if args.json else "\n".join(lines))
    return int(args.verify and not report["verify"]["ok"])


def _progress(stage: str) -> None:
    if sys.stderr.isatty():
        print(f"{stage}...", file=sys.stderr)


def _seconds(call: Callable[[], object]) -> float:
    times = [time.perf_counter()]
    while times[-1] - times[0] < _TIMING_SECONDS:
        call()
        times.append(time.perf_counter())
    return float(statistics.median(np.diff(times)[(len(times) - 1) // 2 :]))


def _summaries(arrays: Arrays) -> list[dict[str, Any]]:
    def summary(name: str, array: NDArray[Any]) -> dict[str, Any]:
        finite = array[np.isfinite(array)]
        ends = {"min": finite.min().item(), "max": finite.max().item()} if finite.size else {"min": None, "max": None}
        described = {"name": name, "dtype": array.dtype.name, "shape": array.shape}
        return described | ends | {"not_finite": array.size - finite.size}

    return [summary(name, array) for name, array in arrays.items()]


def _line(role: str, summary: Mapping[str, Any]) -> str:
    line = f"{role:6} {summary['name']}: {summary['dtype']}{list(summary['shape'])}"
    if summary["min"] is not None:
        line += f", from {summary['min']:.6g} to {summary['max']:.6g}"
    return line + (f", {summary['not_finite']:,} NaN or infinite" if summary["not_finite"] else "")


def _check_output(path: Path, count: int, input_files: list[Path]) -> None:
    if path.suffix.lower() != ".npz" and (path.suffix.lower() != ".npy" or count > 1):
        raise ValueError(f"the model has {count} outputs, so {path} must end in .npz{' or .npy' * (count == 1)}")
    if not path.parent.is_dir():
        raise ValueError(f"cannot save to {path}: {path.parent} is not a folder")
    if path.exists() and any(map(path.samefile, input_files)):
        raise ValueError(f"{path} is one of the inputs; save the outputs to another file")


def _save(path: Path, arrays: Arrays) -> None:
    """Whole or not at all. np.savez would take an output named "file" for its own argument."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "outputs.npy")
        if path.suffix.lower() == ".npy":
            np.save(draft, next(iter(arrays.values())))
        else:
            with zipfile.ZipFile(draft, "w") as archive:
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array)
        os.replace(draft, path)
