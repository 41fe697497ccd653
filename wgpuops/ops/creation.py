"""Making arrays, copying them and changing their dtype."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgpuops.ops.arguments import checked_shape, flag
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, host_buffer, host_view, operand, run_now
from wgpuops.ops.dtypes import BOOL, FLOAT32, INT64, DType, device_dtype, host_array
from wgpuops.ops.expression import Expr, Scalar, Sink, cast
from wgpuops.ops.interception import interceptor
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.checks import as_long, require
from wgpuops.ops.lowering.elementwise import elementwise_op, order_like
from wgpuops.ops.node import Op
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Device, Storage, current_device, on_device
from wgpuops.runtime.launch import Fault
from wgpuops.sizes import Symbol, rely_on, typical

COPY = elementwise_op("copy", lambda x: dense(x.shape, x.dtype), lambda shape, x: x.broadcast_to(shape))


def _check_astype(x: View, dtype: DType) -> View:
    return dense(x.shape, dtype, order_like(x.shape, x))


ASTYPE = elementwise_op("astype", _check_astype, lambda shape, x, dtype: cast(x.broadcast_to(shape), dtype))
FULL = elementwise_op("full", lambda value, shape, dtype: dense(shape, dtype), lambda _, value, shape, dtype: value)


def array(data: ArrayLike, dtype: DTypeLike | None = None, device: Device | str | None = None) -> Array:
    """A new array with the values of `data`. float64 becomes float32."""
    active = interceptor.get()
    if active is None and device is not None:
        with on_device(device):
            moves = isinstance(data, Array) and data.device is not current_device()
            return array(data.numpy() if moves else data, dtype)
    if isinstance(data, Array):
        return astype(data, data.dtype if dtype is None else dtype)
    host = operand("array", host_array("array", data, dtype))
    assert isinstance(host, np.ndarray)
    if active is not None:
        return active.constant(host)
    return Array(current_device().upload(host_buffer(host)), host_view(host))


def as_array(op: str, data: ArrayLike) -> Array:
    return data if type(data) is Array else array(host_array(op, data))


def asarray(
    obj: ArrayLike, dtype: DTypeLike | None = None, *, device: Device | str | None = None, copy: bool | None = None
) -> Array:
    """Like `array`, but an Array that has the dtype and is on the device already is returned itself, unless `copy`."""
    if isinstance(obj, Array) and not (copy is not None and flag("asarray", "copy", copy)):
        with placed_on(device):
            is_in_place = device is None or obj.device is current_device()
        if is_in_place and (dtype is None or device_dtype("asarray", dtype) == obj.dtype):
            return obj
    if copy is not None and not flag("asarray", "copy", copy):
        raise ValueError("asarray: copy=False needs an Array that has the dtype and is on the device already")
    return array(obj, dtype, device)


def placed_on(device: Device | str | None) -> AbstractContextManager[None]:
    """Within this, new arrays go on the device, if one is given."""
    return nullcontext() if device is None else on_device(device)


def full(shape: Any, fill_value: float, dtype: DTypeLike | None = None, device: Device | str | None = None) -> Array:
    """An array with every element `fill_value`."""
    value = host_array("full", typical(fill_value) if isinstance(fill_value, Symbol) else fill_value, dtype)
    if value.ndim:
        raise ValueError(f"full: fill_value must be one number, got shape {value.shape}")
    number = Scalar.of(
        _kept_in(fill_value, value.dtype) if isinstance(fill_value, Symbol) else value.item(), value.dtype
    )
    with placed_on(device):
        return apply(FULL, number, shape=checked_shape("full", shape), dtype=value.dtype)


def _kept_in(size: Any, dtype: DType) -> Any:
    """A symbol that fits the dtype in the call being traced, with a guard that it always does."""
    if dtype.kind in "iu":
        rely_on(np.iinfo(dtype).min - 1 < size < np.iinfo(dtype).max + 1)
    return bool(size) if dtype == BOOL else size


def zeros(shape: Any, dtype: DTypeLike | None = FLOAT32, device: Device | str | None = None) -> Array:
    """An array of zeros."""
    return full(shape, 0.0, dtype, device)


def ones(shape: Any, dtype: DTypeLike | None = FLOAT32, device: Device | str | None = None) -> Array:
    """An array of ones."""
    return full(shape, 1.0, dtype, device)


def empty(shape: Any, dtype: DTypeLike | None = FLOAT32, device: Device | str | None = None) -> Array:
    """An array to write into. It holds zeros."""
    return zeros(shape, dtype, device)


def full_like(
    x: ArrayLike, fill_value: float, dtype: DTypeLike | None = None, device: Device | str | None = None
) -> Array:
    """`full`, with x's shape and, unless they are given, its dtype and device."""
    like = operand("full_like", x)
    # A traced array's device is the current one, which asking for would need a GPU.
    own = like.device if isinstance(like, Array) and isinstance(like._storage, Storage) else None
    return full(like.shape, fill_value, like.dtype if dtype is None else dtype, own if device is None else device)


def zeros_like(x: ArrayLike, dtype: DTypeLike | None = None, device: Device | str | None = None) -> Array:
    """`full_like` with zeros."""
    return full_like(x, 0, dtype, device)


def ones_like(x: ArrayLike, dtype: DTypeLike | None = None, device: Device | str | None = None) -> Array:
    """`full_like` with ones."""
    return full_like(x, 1, dtype, device)


empty_like = zeros_like


def copy(x: ArrayLike) -> Array:
    """The same values in new storage, in C order."""
    return apply(COPY, operand("copy", x))


def contiguous_now(x: Array) -> Array:
    """A C-ordered copy that no tracer or verifier sees."""
    return run_now(COPY, (x,), {})


def astype(x: ArrayLike, dtype: DTypeLike, *, copy: bool = True, device: Device | str | None = None) -> Array:
    """A new array of another dtype or, without `copy`, x if it has that. Floats truncate on their way to integers."""
    source, target = operand("astype", x), device_dtype("astype", dtype)
    if not flag("astype", "copy", copy) and isinstance(source, Array) and source.dtype == target:
        return asarray(source, device=device)
    if device is not None:
        return astype(asarray(source, device=device), target)
    if isinstance(source, np.ndarray) and source.dtype == target:
        return array(source)
    return apply(ASTYPE, source, dtype=target)


def _lower_narrowed(builder: Builder, sink: Sink, x: View, dtype: DType, where: str) -> None:
    value, narrow = as_long(x), cast(x, dtype)
    holds = Expr("all({0} == {1})", (value, cast(narrow, INT64)), BOOL)
    fault = Fault(f"{where}: the {x.dtype} value ", f" does not fit in {dtype}, whose largest is ")
    require(builder, sink, narrow, holds, value, fault, np.iinfo(dtype).max)


NARROWED = Op("narrowed", lambda x, dtype, where: _check_astype(x, dtype), _lower_narrowed)


def narrowed(where: str, x: Array, dtype: DType) -> Array:
    """Integers in a dtype of at most 32 bits. One that does not fit raises at the next read, where astype wraps."""
    return apply(NARROWED, x, dtype=dtype, where=where)
