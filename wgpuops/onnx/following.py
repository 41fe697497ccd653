"""A model's arithmetic on shapes, in a trace for many sizes.

The host keeps it as symbols. What would have a varying shape itself, such as a range of positions, goes to the GPU.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from wgpuops.onnx.dtypes import numpy_dtype
from wgpuops.onnx.network import Step
from wgpuops.onnx.operators import aten
from wgpuops.onnx.operators.registry import HostArray, Kind
from wgpuops.onnx.size_arrays import SizeArray, host_numbers
from wgpuops.ops import Array
from wgpuops.sizes import greatest, least

# More numbers than this are data, not a shape.
_MOST_NUMBERS = 64
_FLOOR_DIVIDE = f"{aten.DOMAIN}.{aten.FLOOR_DIVIDE}"


def _divide(a: Any, b: Any) -> Any:
    """Integers round toward zero."""
    return a / b if isinstance(a, float) else a // b if (a < 0) == (b < 0) else -(-a // b)


def _is_plain(step: Step, *numbers: Any) -> bool:
    """Whether Python's operator means what ONNX's does for these."""
    if step.op in ("Div", "Mod", "Reciprocal", _FLOOR_DIVIDE) and not numbers[-1]:
        return False
    if step.op == "Mod":
        return not isinstance(numbers[0], float) and (not step.attributes.get("fmod") or all(n >= 0 for n in numbers))
    if step.op in ("Max", "Min"):
        return not any(type(each) is float and math.isnan(each) for each in numbers)
    # Python rounds to integers, which have no -0.
    return step.op not in ("Sqrt", "Pow", "Ceil", "Floor", "Round") or bool(numbers[0] > 0)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Abs": abs, "Add": operator.add, "Ceil": math.ceil, "Div": _divide, "Floor": math.floor, "Max": greatest,
    "Min": least, "Mod": operator.mod, "Mul": operator.mul, "Neg": operator.neg, "Pow": operator.pow,
    "Reciprocal": lambda x: 1 / x, "Round": round, "Sqrt": lambda x: x**0.5, "Sub": operator.sub,
    _FLOOR_DIVIDE: operator.floordiv,
}  # fmt: skip
_COMPARISONS = {
    "Equal": operator.eq, "Greater": operator.gt, "GreaterOrEqual": operator.ge, "Less": operator.lt,
    "LessOrEqual": operator.le,
}  # fmt: skip
# These pick from the first input, or from all of them, and look at no value.
_MOVES = (
    "Concat",
    "Expand",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Unsqueeze",
)


def needs_gpu(step: Step, given: Sequence[Any]) -> bool:
    """Whether a step that the host would run has a result whose shape varies, or is too large to follow."""
    kinds = [step.operator.input(position)[1] for position in range(len(given))]
    if any(isinstance(each, Array) and kind is not Kind.DESCRIBED for each, kind in zip(given, kinds, strict=True)):
        return True
    sized = [position for position, each in enumerate(given) if isinstance(each, SizeArray)]
    is_large = any(np.size(each) > _MOST_NUMBERS for each in given if isinstance(each, np.ndarray))
    return bool(sized) and (is_large or any(kinds[position] is Kind.STATIC for position in sized))


def is_in_float64(step: Step, given: Sequence[Any]) -> bool:
    """The GPU would round what the host keeps."""
    values = [each for each in (*given, step.attributes.get("value")) if each is not None]
    made = numpy_dtype(step.attributes["to"]) if step.op == "Cast" else None
    return any(dtype is not None and dtype == np.float64 for dtype in (made, *(each.dtype for each in values)))


def followed(step: Step, given: Sequence[Any], run: Callable[[Sequence[Any]], Sequence[Any]]) -> Sequence[Any] | None:
    """The results of a step on the host with symbols among its values. None if it needs the numbers themselves."""
    first = given[0]
    if not any(isinstance(each, SizeArray) for each in given):
        return None
    if step.op in _MOVES and (step.op == "Concat" or not any(isinstance(each, SizeArray) for each in given[1:])):
        # The operator moves each number's place in a list.
        data = given if step.op == "Concat" else given[:1]
        numbers = [number for each in data for number in _items(each).flat]
        starts = np.cumsum([0, *(each.size for each in data)])
        places = [start + np.arange(each.size).reshape(each.shape) for start, each in zip(starts, data, strict=False)]
        results = run([*places, *given[len(data) :]])
        return [host_numbers([numbers[place] for place in each.flat], each.shape, first.dtype) for each in results]
    if step.op in ("Cast", "CastLike"):
        dtype = run([np.zeros((), first.dtype), *given[1:]])[0].dtype
        is_known = dtype.kind in "biuf" and isinstance(first, SizeArray)
        return [host_numbers(list(first.items.flat), first.shape, dtype)] if is_known else None
    if step.op in ("ReduceProd", "ReduceSum") and first.dtype.kind != "f" and isinstance(first, SizeArray):
        shape = run([np.zeros(first.shape, first.dtype), *given[1:]])[0].shape
        total = reduce(operator.mul if step.op == "ReduceProd" else operator.add, first.items.flat)
        return [host_numbers([total], shape, first.dtype)] if math.prod(shape) == 1 else None
    if step.op not in (*_ARITHMETIC, *_COMPARISONS, "Where"):
        return None
    spread = np.broadcast_arrays(*map(_items, given))
    rows = list(zip(*(each.flat for each in spread), strict=True))
    if step.op == "Where":
        return [host_numbers([a if holds else b for holds, a, b in rows], spread[0].shape, given[1].dtype)]
    if not all(_is_plain(step, *row) for row in rows):
        return None
    function, dtype = (_COMPARISONS[step.op], bool) if step.op in _COMPARISONS else (_ARITHMETIC[step.op], first.dtype)
    return [host_numbers([function(*row) for row in rows], spread[0].shape, dtype)]


def _items(value: Any) -> HostArray:
    return value.items if isinstance(value, SizeArray) else np.asarray(value).astype(object)
