"""Write a function or an ONNX model as a static site that runs on WebGPU.

examples:
  wgpuops export filters:sharpen 1x3x480x640 -o site
  wgpuops export nets/embed.py:forward 1x64:int32 mask.npy -o site
  wgpuops export model.onnx --dim sequence_length=1..512 -o site
  wgpuops export --gallery site
"""

import argparse
import math
import pkgutil
import re
import runpy
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import wgpuops as wo
from wgpuops.cli._model_inputs import add_input_arguments, model_inputs, varying_sizes
from wgpuops.graph.precision import PRECISIONS
from wgpuops.ops.arguments import checked_shape
from wgpuops.ops.dtypes import device_dtype
from wgpuops.runtime import Capabilities

_SHAPE = re.compile(r"(\d+(?:[x,]\d+)*|scalar)(?::(\w+))?")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target", nargs="?", metavar="TARGET", help="module:function, file.py:function or an .onnx file"
    )
    parser.add_argument(
        "example", nargs="*", metavar="INPUT", help="a function's argument: X.npy, 1x3x224x224, 8x64:int32 or scalar"
    )
    add_input_arguments(parser, may_vary=True)
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "-o",
        "--output",
        type=Path,
        default="site",
        metavar="DIR",
        help="a folder, or a single file's name (default: site)",
    )
    where.add_argument("--gallery", type=Path, metavar="DIR", help="instead, write a site that checks every op")
    parser.add_argument("--single-file", action="store_true", help="write one HTML file that opens from disk")
    parser.add_argument("--no-demo", action="store_true", help="leave out the page and the example that it holds")
    parser.add_argument("--precision", choices=PRECISIONS, help="fast: float16 and quantised products round")
    parser.add_argument("--float64", choices=["refuse", "float32"], default="refuse", help="for float64 arithmetic")
    page = parser.add_argument_group("the demo page")
    page.add_argument("--title")
    page.add_argument("--description", default="")
    page.add_argument("--labels", type=Path, metavar="FILE", help="class names, one per line")
    page.add_argument("--mean", type=_numbers, metavar="R,G,B", help="the first input is (pixel - mean) / std,")
    page.add_argument("--std", type=_numbers, metavar="R,G,B", help="for pixels from 0 to 1")


def run(args: argparse.Namespace) -> int:
    if args.gallery:
        from wgpuops.web.gallery import export_gallery

        given = args.target, args.single_file, args.no_demo, args.title, args.description, args.labels, args.mean
        if any([*given, args.std, args.precision, args.inputs, args.dim, args.random]):
            raise ValueError("--gallery takes its folder and nothing else")
        path = export_gallery(args.gallery)
    elif args.target is None:
        raise ValueError("give module:function, file.py:function or an .onnx file to export")
    else:
        path = _export(args)
    advice = "open it in a browser" if args.single_file else f"see it with: wgpuops serve {shlex.quote(str(path))}"
    print(f"Wrote {path}" if args.no_demo else f"Wrote {path}; {advice}")
    return 0


def _export(args: argparse.Namespace) -> Path:
    from wgpuops.web import Image, export

    args.inputs = [*args.example, *args.inputs]
    try:
        labels = args.labels.read_text("utf-8-sig").rstrip().split("\n") if args.labels else None
    except UnicodeError as error:
        raise ValueError(f"{args.labels} is not UTF-8 text") from error
    if args.target.lower().endswith(".onnx"):
        function = wo.load_onnx(args.target, float64=args.float64)
        named = model_inputs(function, args)
        function.arrange_arguments((), named)
        example = [named[port.name] for port in function.inputs]
    elif args.dim or args.random:
        raise ValueError("--dim and --random are for ONNX models; give a function its inputs' shapes")
    else:
        generator = np.random.default_rng(0)
        example = [_example(text, generator) for text in args.inputs]
        function = _function(args.target)
    if sys.stderr.isatty():
        print("exporting...", file=sys.stderr)
    return export(
        function,
        *example,
        path=args.output,
        sizes=varying_sizes(args) or None,
        precision=args.precision,
        title=args.title,
        description=args.description,
        labels=labels,
        show={0: Image(args.mean or 0.0, args.std)} if args.mean or args.std else None,
        single_file=args.single_file,
        demo=not args.no_demo,
    )


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers between commas, got {text!r}") from None


def _function(target: str) -> Callable[..., Any]:
    where, _, name = target.rpartition(":")
    if not where or not name:
        raise ValueError(f"expected module:function, file.py:function or an .onnx file, got {target!r}")
    is_file = where.lower().endswith(".py")
    # As `python file.py` and `python -m module` do.
    sys.path.insert(0, str(Path(where).resolve().parent if is_file else Path.cwd()))
    found = runpy.run_path(where) if is_file else vars(pkgutil.resolve_name(f"{where}:"))
    if not callable(found.get(name)):
        raise ValueError(f"{where} has no function named {name!r}")
    function: Callable[..., Any] = found[name]
    return function


def _example(text: str, generator: np.random.Generator) -> NDArray[Any]:
    """A file's array, or seeded values of a shape: floats from 0 to 1, any uint8, and other integers 0 or 1."""
    if not (match := _SHAPE.fullmatch(text)):
        if not Path(text).is_file():
            raise ValueError(f"{text!r} is neither a file nor a shape such as 1x3x224x224 or 8x64:int32")
        try:
            with open(text, "rb") as file:
                return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise ValueError(f"{text} is not a whole .npy file of numbers") from error
    dtype = device_dtype(text, match[2] or "float32")
    shape = checked_shape(text, [int(size) for size in re.findall(r"\d+", match[1])])
    if math.prod(shape) * dtype.itemsize > (limit := Capabilities().max_buffer_bytes):
        raise ValueError(f"{text} does not fit a browser's largest buffer, of {limit:,} bytes")
    if dtype.kind == "f":
        return np.asarray(generator.random(shape, np.float32), dtype)
    return np.asarray(generator.integers(256 if dtype == np.uint8 else 2, size=shape, dtype=np.uint8), dtype)
