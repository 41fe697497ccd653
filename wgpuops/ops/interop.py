"""Arrays among other libraries: NumPy's functions run on the GPU or raise, and wgpu-py's buffers are shared."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgpuops import ops
from wgpuops.ops.arguments import checked_shape
from wgpuops.ops.arrays import Array, is_sole_holder
from wgpuops.ops.creation import contiguous_now
from wgpuops.ops.dtypes import FLOAT32, device_dtype
from wgpuops.ops.view import dense
from wgpuops.runtime import Storage, current_device

_OUR_NAMES = {"absolute": "abs", "remainder": "mod", "rint": "round", "amax": "max", "amin": "min", "around": "round"}
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
# For each NumPy function with an op, the parameters that the two share by position; after "*", by keyword only.
_PARAMETERS = {
    **dict.fromkeys(("sum", "mean", "prod", "min", "max", "argmax"), "a axis * keepdims"),
    "broadcast_to": "array shape",
    "clip": "a a_min a_max * min max",
    "concatenate": "arrays axis",
    "copy": "a",
    "astype": "x dtype",
    "reshape": "a shape",
    "round": "a",
    "take": "a indices axis",
    "transpose": "a axes",
    "where": "condition x y",
}


def _refusal(call: str) -> TypeError:
    return TypeError(f"{call} does not run on the GPU; call .numpy() on the array first to compute it on the host")


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name = _OUR_NAMES.get(ufunc.__name__, ufunc.__name__)
    if method == "__call__" and not keywords and name in ops.__all__:
        return getattr(ops, name)(*inputs)
    given = {key: value for key, value in keywords.items() if value is not None or key == "axis"}
    if method == "reduce" and name in _REDUCTIONS and given.keys() <= {"axis", "keepdims"}:
        return getattr(ops, _REDUCTIONS[name])(*inputs, **{"axis": 0, **given})
    suffix = "" if method == "__call__" else f".{method}"
    raise _refusal(f"numpy.{ufunc.__name__}{suffix}({', '.join(f'{key}=' for key in keywords)})")


def call_function(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if function in (np.shape, np.ndim, np.size):
        array, *rest = args or (keywords["a"],)
        axis = {key: value for key, value in keywords.items() if key != "a"}
        return function(np.broadcast_to(0, array.shape), *rest, **axis)
    name = _OUR_NAMES.get(function.__name__, function.__name__)
    if function.__module__ == "numpy" and name in _PARAMETERS:
        positional, _, named = (part.split() for part in _PARAMETERS[name].partition("*"))
        if len(args) <= len(positional) and keywords.keys() <= {*positional, *named}:
            given = dict(zip(positional, args, strict=False)) | dict(keywords)
            while positional and positional[-1] not in given:
                positional.pop()
            if name != "where" or len(given) == 3:
                return getattr(ops, name)(*[given.pop(key, None) for key in positional], **given)
        raise _refusal(f"numpy.{function.__name__} with these arguments")
    raise _refusal(f"{function.__module__}.{function.__name__}")


def from_buffer(buffer: Any, shape: Any, dtype: DTypeLike = FLOAT32, offset: int = 0) -> Array:
    """View a wgpu.GPUBuffer of the current device as an array in C order, `offset` bytes in. Nothing is copied.

    The buffer needs the usages STORAGE and COPY_SRC. Ops see what other code has submitted before they are called.
    """
    element = device_dtype("from_buffer", dtype)
    if element != np.dtype(dtype):
        raise TypeError(f"from_buffer: a GPU buffer cannot hold {np.dtype(dtype)}")
    view = dense(checked_shape("from_buffer", shape), element)
    storage = current_device().borrow(buffer)
    if offset < 0 or offset % element.itemsize or offset + view.nbytes > storage.capacity:
        raise ValueError(
            f"from_buffer: {element} of shape {view.shape} at offset {offset} must be aligned to its elements"
            f" and lie within the whole 4-byte words of a buffer of {storage.nbytes} bytes"
        )
    return Array(storage, view._replace(offset=offset // element.itemsize))


def to_buffer(x: Array) -> Any:
    """The wgpu.GPUBuffer that holds the array in C order from its first byte; writing to it changes `x`.

    It may be longer than the array. Work queued so far is submitted, so other code on the device sees the values.
    As with a Kernel, `x` first moves to storage of its own if it is a view, or has views, which keep their values.
    """
    if not isinstance(x, Array) or not isinstance(x.storage, Storage):
        raise TypeError(f"to_buffer: expected a wgpuops Array outside any trace, got {type(x).__name__}")
    is_whole = x.view.is_contiguous and not x.view.offset
    if x.storage.shared:
        if not is_whole:
            raise ValueError("to_buffer: this array is only a view of a shared buffer; pass wo.copy(x)")
    elif not is_whole or not is_sole_holder(x):
        own = contiguous_now(x)
        x.storage, x.view = own.storage, own.view
    return x.device.lend(x.storage)
