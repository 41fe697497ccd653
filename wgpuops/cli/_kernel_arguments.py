"""A kernel's arguments as they are typed on a command line, each as a value and as Python that makes it again."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wgpuops.crosscheck.pairing import bfloat_bits
from wgpuops.kernels import Local
from wgpuops.kernels.arguments import one_per_argument
from wgpuops.kernels.interface import Argument, Buffer, Image, Interface, Layout, LocalMemory, Record, Repeated, Value
from wgpuops.kernels.values import scalars_in
from wgpuops.runtime import current_device

_SHAPE = re.compile(r"(\d+(?:[x,]\d+)*)(?::(\w+))?", re.ASCII)


class Given(NamedTuple):
    value: Any
    python: str
    """It may use `np`, `wo` and the seeded `rng`."""


def read_arguments(interface: Interface, texts: Sequence[str], spell_path: Callable[[str], str]) -> list[Given]:
    rng, given = np.random.default_rng(0), []
    for argument, text in zip(interface.arguments, one_per_argument(interface, texts), strict=True):
        try:
            given.append(_read(argument, text, rng, spell_path))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{interface.name}: {argument.name}: {error}") from None
    return given


def _read(
    argument: Argument, text: str | Mapping[str, str], rng: np.random.Generator, spell_path: Callable[[str], str]
) -> Given:
    if isinstance(text, Mapping):
        return _literal({name: _json(member) for name, member in text.items()})
    shape = _SHAPE.fullmatch(text)
    if isinstance(argument, LocalMemory):
        if not shape:
            raise ValueError(f"workgroup memory takes a number of bytes, or a shape such as 64:float32, not {text!r}")
        size = math.prod(_sizes(shape[1])) * _dtype(shape[2] or "uint8").itemsize
        return Given(Local(size), f"wo.Local({size})")
    if text.lower().endswith(".npy"):
        try:
            with open(text, "rb") as file:
                return Given(np.lib.format.read_array(file, allow_pickle=False), f"np.load({spell_path(text)})")
        except (ValueError, EOFError) as error:
            raise ValueError(f"{text} is not a whole .npy file of numbers") from error
    if isinstance(argument, Value):
        return _literal(_filled(_json(text), argument.layout))
    if isinstance(argument, Buffer) and argument.by_value:
        return _literal(_filled(_json(text), argument.element))
    scalars = {argument.scalar} if isinstance(argument, Image) else scalars_in(argument.element)
    if shape:
        if not shape[2] and len(scalars) > 1:
            raise ValueError(f"its structs hold {' and '.join(sorted(scalars))}; say which to make, as in {text}:uint8")
        if (shape[2] or min(scalars)) == "bfloat16":
            floats = _random(_sizes(shape[1]), np.dtype(np.float32), rng)
            return Given(bfloat_bits(floats.value), f"({floats.python}.view(np.uint32) >> 16).astype(np.uint16)")
        return _random(_sizes(shape[1]), _dtype(shape[2] or min(scalars)), rng)
    if text.lower() in ("none", "null"):
        return _literal(None)
    if not text.lstrip().startswith(("[", "{")) and not text.lower().endswith(".json"):
        raise ValueError(f"{text!r} is not a .npy file, a shape such as 1000 or 8x64:int32, or a JSON list or struct")
    value = _json(text)
    if isinstance(argument, Buffer) and isinstance(element := argument.element, Record):
        return _literal(
            [_filled(item, element) for item in value] if isinstance(value, list) else _filled(value, element)
        )
    try:
        array = np.array(value, _dtype(min(scalars)))
    except (TypeError, OverflowError) as error:
        raise ValueError(f"{text} is not a list of {min(scalars)}: {error}") from None
    if array.dtype.kind != "f" and not np.array_equal(array, value):
        raise ValueError(f"{array.dtype} cannot hold {text}")
    return Given(array, f"np.array({_literal(value).python}, np.{array.dtype})")


def _sizes(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.split("[x,]", text)))


def _dtype(name: str) -> np.dtype[Any]:
    if not re.fullmatch(r"bool|u?int(8|16|32|64)|float(16|32)", name):
        raise ValueError(f"cannot make numbers of type {name!r}; name one such as float32, float16, int32 or uint8")
    return np.dtype(name)


def _random(shape: tuple[int, ...], dtype: np.dtype[Any], rng: np.random.Generator) -> Given:
    """Floats from 0 to 1, any uint8, and other integers 0 or 1."""
    if math.prod(shape) * dtype.itemsize > (limit := current_device().capabilities.max_binding_bytes):
        raise ValueError(f"shape {shape} does not fit this device's largest binding, of {limit:,} bytes")
    if dtype.kind == "f":
        drawn = Given(rng.random(shape, np.float32), f"rng.random({shape}, np.float32)")
    else:
        top = 256 if dtype == np.uint8 else 2
        drawn = Given(
            rng.integers(top, size=shape, dtype=np.uint8), f"rng.integers({top}, size={shape}, dtype=np.uint8)"
        )
    if drawn.value.dtype == dtype:
        return drawn
    return Given(drawn.value.astype(dtype), f"{drawn.python}.astype(np.{dtype})")


def _json(text: str) -> Any:
    """JSON or a file of it, or numbers as C and Python write them, with commas between a vector's."""
    try:
        return json.loads(Path(text).read_bytes() if text.lower().endswith(".json") else text)
    except ValueError as error:
        try:
            numbers = [_number(part) for part in text.split(",")]
        except ValueError:
            raise ValueError(f"""{text!r} is neither a number nor JSON such as '{{"n": 4}}' ({error})""") from None
    return numbers if len(numbers) > 1 else numbers[0]


def _number(text: str) -> float:
    try:
        return int(text, 0)
    except ValueError:
        return float(text)


def _filled(value: Any, layout: Layout) -> Any:
    """With 0 for each field that is left out."""
    if isinstance(layout, Record) and isinstance(value, dict | None):
        given = value or {}
        return given | {member.name: _filled(given.get(member.name), member.layout) for member in layout.members}
    if isinstance(layout, Repeated) and isinstance(value, list | None):
        return [_filled(item, layout.element) for item in ([None] * layout.count if value is None else value)]
    return 0 if value is None else value


def _literal(value: Any) -> Given:
    return Given(value, python_of(value))


def python_of(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{python_of(key)}: {python_of(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(python_of, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    is_plain_text = isinstance(value, str) and value.isprintable() and not set(value) & set('"\\')
    return f'"{value}"' if is_plain_text else repr(value)
