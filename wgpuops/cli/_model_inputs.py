"""The arguments that name an ONNX model and its inputs, for the subcommands that take one."""

import argparse
import bisect
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.sizes import Size

if TYPE_CHECKING:
    from wgpuops.onnx import Model


_DIMENSION = re.compile(r"(.+)=(\d+)(?:\.\.(\d+)(?::(\d+))?)?", re.ASCII)


def _dimension(text: str, *, may_vary: bool) -> tuple[str, int | Size]:
    match = _DIMENSION.fullmatch(text)
    if not match or (match[3] and not may_vary):
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE{' or NAME=LOW..HIGH' * may_vary}, got {text!r}")
    try:
        return match[1], Size(int(match[2]), int(match[3]), int(match[4] or 1)) if match[3] else int(match[2])
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_input_arguments(parser: argparse.ArgumentParser, *, may_vary: bool = False) -> None:
    parser.add_argument(
        "-i",
        "--inputs",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="X.npy in the model's order, NAME=X.npy, or one .npz of named arrays; with none, inputs are random",
    )
    parser.add_argument(
        "--dim",
        type=partial(_dimension, may_vary=may_vary),
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="size a dynamic dimension" + "; LOW..HIGH serves a range, and LOW..HIGH:32 its multiples of 32" * may_vary,
    )
    parser.add_argument("--random", action="store_true", help="make up the inputs that no file gives")


def model_inputs(model: "Model", args: argparse.Namespace) -> dict[str, NDArray[Any]]:
    given: dict[str, NDArray[Any]] = {}
    for name, array in _arrays(args.inputs, [port.name for port in model.inputs]):
        if name in given:
            raise ValueError(f"input {name!r} is given twice")
        given[name] = array
    fixed = {name: size for name, size in args.dim if isinstance(size, int)}
    if args.inputs and not args.random:
        if fixed:
            raise ValueError("--dim sizes random inputs, and files have their own sizes; add --random or leave it out")
        return given
    inputs, ranges = model.example_inputs(fixed, **given), varying_sizes(args)
    # Each size that varies is made as near its usual value as its range allows.
    for port in model.inputs:
        for label, size in zip(port.shape or (), inputs[port.name].shape, strict=False):
            if isinstance(label, str) and label in ranges:
                allowed = ranges[label].values
                fixed[label] = allowed[min(bisect.bisect_left(allowed, size), len(allowed) - 1)]
    return model.example_inputs(fixed, **given) if ranges else inputs


def varying_sizes(args: argparse.Namespace) -> dict[str, Size]:
    return {name: size for name, size in args.dim if isinstance(size, Size)}


def input_file(argument: str) -> tuple[str, Path]:
    """(the input's name or "", its file). A file whose own name holds a "=" is taken whole."""
    name, _, path = argument.partition("=")
    return (name, Path(path)) if path and not Path(argument).exists() else ("", Path(argument))


def _arrays(arguments: Sequence[str], names: Sequence[str]) -> Iterator[tuple[str, NDArray[Any]]]:
    in_order = iter(names)
    for name, path in map(input_file, arguments):
        try:
            with path.open("rb") as file:
                loaded = np.load(file, allow_pickle=False)
                arrays = {name: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is not a whole .npy or .npz file of numbers") from error
        if name and name not in arrays:
            raise ValueError(f"{path} holds no array named {name!r}; it has {', '.join(arrays)}")
        for key in [name] if name else arrays:
            # np.savez numbers the arrays that it is given without names.
            is_named = key in names or (key and not key.startswith("arr_"))
            if not (found := key if is_named else next(in_order, "")):
                raise ValueError(f"{path} is one too many: the model's inputs are {', '.join(names)}")
            yield found, arrays[key]
