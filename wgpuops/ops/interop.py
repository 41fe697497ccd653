"""NumPy's ufuncs and functions on arrays: each runs on the GPU or raises."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wgpuops import ops
from wgpuops.ops.arguments import axis_index, axis_indices, integer, integers
from wgpuops.ops.arrays import Array
from wgpuops.ops.assignment import store, store_result
from wgpuops.ops.pointwise_rules import BINARY
from wgpuops.runtime import Storage

_OUR_NAMES = {"absolute": "abs", "remainder": "mod", "rint": "round", "amax": "max", "amin": "min", "around": "round"}
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
# For each NumPy function that runs, the parameters that it takes here by position; after "*", by keyword only.
_PARAMETERS = {
    **dict.fromkeys(("sum", "mean", "prod", "min", "max", "argmax"), "a axis * keepdims"),
    **dict.fromkeys(("cumsum", "squeeze", "expand_dims"), "a axis"),
    **dict.fromkeys(("copy", "ravel", "round"), "a"),
    **dict.fromkeys(("concatenate", "stack"), "arrays axis"),
    **dict.fromkeys(("zeros_like", "ones_like"), "a dtype"),
    "astype": "x dtype",
    "broadcast_to": "array shape",
    "clip": "a a_min a_max * min max",
    "flip": "m axis",
    "moveaxis": "a source destination",
    "reshape": "a shape",
    "split": "ary indices_or_sections axis",
    "swapaxes": "a axis1 axis2",
    "take": "a indices axis",
    "transpose": "a axes",
    "where": "condition x y",
}


def _shaped(shape: Sequence[int]) -> NDArray[Any]:
    """A stand-in that holds no memory, for NumPy to check arguments and work out a shape with."""
    return np.broadcast_to(False, shape)


def _reshaped(function: Callable[..., Any], x: Any, *args: Any) -> Array:
    return ops.reshape(x, function(_shaped(np.shape(x)), *args).shape)


def _transposed(function: Callable[..., Any], x: Array, *args: Any) -> Array:
    # Each axis of the stand-in has its own number as its size.
    return ops.transpose(x, function(_shaped(range(x.ndim)), *args).shape)


def _flip(x: Array, axis: Any = None) -> Array:
    axes = range(x.ndim) if axis is None else axis_indices("flip", integers("flip", "axis", axis), x.shape)
    return x[tuple(slice(None, None, -1 if each in axes else 1) for each in range(x.ndim))]


def _stack(arrays: Sequence[Any], axis: int = 0) -> Array:
    return ops.concatenate([_reshaped(np.expand_dims, each, axis) for each in arrays], axis)


def _split(x: Array, sections: Any, axis: int = 0) -> list[Array]:
    axis = axis_index("split", integer("split", "axis", axis), x.shape)
    if np.ndim(sections):
        cuts = integers("split", "indices", sections)
    else:
        size, left = divmod(x.shape[axis], count := integer("split", "sections", sections, 1))
        if left:
            raise ValueError(f"split: axis {axis} of shape {x.shape} does not divide into {count} equal parts")
        cuts = tuple(size * part for part in range(1, count))
    return [x[*[slice(None)] * axis, start:stop] for start, stop in zip((0, *cuts), (*cuts, None), strict=True)]


def _filled(value: int, x: Array, dtype: DTypeLike | None = None) -> Array:
    # A traced array's device is the current one, which asking for would need a GPU.
    device = x.device if isinstance(x.storage, Storage) else None
    return ops.full(x.shape, value, x.dtype if dtype is None else dtype, device)


_COMPOSED: dict[str, Callable[..., Any]] = {
    "expand_dims": partial(_reshaped, np.expand_dims),
    "flip": _flip,
    "moveaxis": partial(_transposed, np.moveaxis),
    "ones_like": partial(_filled, 1),
    "ravel": lambda x: ops.reshape(x, x.size) if x.view.is_contiguous else x.flatten(),
    "split": _split,
    "squeeze": partial(_reshaped, np.squeeze),
    "stack": _stack,
    "swapaxes": partial(_transposed, np.swapaxes),
    "zeros_like": partial(_filled, 0),
}


def _refusal(call: str) -> TypeError:
    return TypeError(f"{call} does not run on the GPU; call .numpy() on the array first to compute it on the host")


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name = _OUR_NAMES.get(ufunc.__name__, ufunc.__name__)
    if method == "__call__" and not keywords and name in ops.__all__:
        return getattr(ops, name)(*inputs)
    if method == "__call__" and keywords.keys() == {"out"} and isinstance(out := keywords["out"][0], Array):
        if name in BINARY:
            return store(out, BINARY[name].op, BINARY[name].operands(*inputs))
        if name in ops.__all__:
            return store_result(name, out, getattr(ops, name)(*inputs))
    given = {key: value for key, value in keywords.items() if value is not None or key == "axis"}
    if method == "reduce" and name in _REDUCTIONS and given.keys() <= {"axis", "keepdims"}:
        return getattr(ops, _REDUCTIONS[name])(*inputs, **{"axis": 0, **given})
    suffix = "" if method == "__call__" else f".{method}"
    raise _refusal(f"numpy.{ufunc.__name__}{suffix}({', '.join(f'{key}=' for key in keywords)})")


def call_function(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if function in (np.shape, np.ndim, np.size):
        array, *rest = args or (keywords["a"],)
        axis = {key: value for key, value in keywords.items() if key != "a"}
        return function(_shaped(array.shape), *rest, **axis)
    name = _OUR_NAMES.get(function.__name__, function.__name__)
    if function.__module__ == "numpy" and name in _PARAMETERS:
        positional, _, named = (part.split() for part in _PARAMETERS[name].partition("*"))
        keywords = {key: value for key, value in keywords.items() if value is not None or key not in ("dtype", "out")}
        if len(args) <= len(positional) and keywords.keys() <= {*positional, *named}:
            given = dict(zip(positional, args, strict=False)) | dict(keywords)
            while positional and positional[-1] not in given:
                positional.pop()
            if name != "where" or len(given) == 3:
                ours = _COMPOSED.get(name) or getattr(ops, name)
                return ours(*[given.pop(key, None) for key in positional], **given)
        raise _refusal(f"numpy.{function.__name__} with these arguments")
    raise _refusal(f"{function.__module__}.{function.__name__}")
