"""Making arrays, copying them and changing their dtype."""

from contextlib import nullcontext
from typing import Any

from numpy.typing import DTypeLike

from wgpuops.ops.arguments import checked_shape
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, host_buffer, host_view, interceptor, operand, run_now
from wgpuops.ops.dtypes import FLOAT32, DType, device_dtype, host_array
from wgpuops.ops.expression import Scalar, cast
from wgpuops.ops.lowering.elementwise import elementwise_op, order_like
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Device, current_device, on_device

COPY = elementwise_op("copy", lambda x: dense(x.shape, x.dtype), lambda shape, x: x.broadcast_to(shape))


def _check_astype(x: View, dtype: DType) -> View:
    return dense(x.shape, dtype, order_like(x.shape, x))


ASTYPE = elementwise_op("astype", _check_astype, lambda shape, x, dtype: cast(x.broadcast_to(shape), dtype))
FULL = elementwise_op("full", lambda value, shape, dtype: dense(shape, dtype), lambda _, value, shape, dtype: value)


def array(data: ArrayLike, dtype: DTypeLike | None = None, device: Device | str | None = None) -> Array:
    """Upload `data`. float64 becomes float32; int64 becomes int32, and raises if a value does not fit."""
    active = interceptor.get()
    if active is None and device is not None:
        with on_device(device):
            moves = isinstance(data, Array) and data.device is not current_device()
            return array(data.numpy() if moves else data, dtype)
    if isinstance(data, Array):
        return Array(data.storage, data.view) if dtype is None else astype(data, dtype)
    host = host_array("array", data, dtype)
    if active is not None:
        return active.constant(host)
    return Array(current_device().upload(host_buffer(host)), host_view(host))


def as_array(op: str, data: ArrayLike) -> Array:
    return data if type(data) is Array else array(host_array(op, data))


def full(shape: Any, fill_value: float, dtype: DTypeLike | None = None, device: Device | str | None = None) -> Array:
    """An array with every element `fill_value`."""
    value = host_array("full", fill_value, dtype)
    if value.ndim:
        raise ValueError(f"full: fill_value must be one number, got shape {value.shape}")
    with nullcontext() if device is None else on_device(device):
        return apply(FULL, Scalar.of(value.item(), value.dtype), shape=checked_shape("full", shape), dtype=value.dtype)


def zeros(shape: Any, dtype: DTypeLike | None = FLOAT32, device: Device | str | None = None) -> Array:
    """An array of zeros."""
    return full(shape, 0.0, dtype, device)


def ones(shape: Any, dtype: DTypeLike | None = FLOAT32, device: Device | str | None = None) -> Array:
    """An array of ones."""
    return full(shape, 1.0, dtype, device)


def copy(x: ArrayLike) -> Array:
    """The same values in new storage, in C order."""
    return apply(COPY, operand("copy", x))


def contiguous_now(x: Array) -> Array:
    """A C-ordered copy that no tracer or verifier sees."""
    return run_now(COPY, (x,), {})


def astype(x: ArrayLike, dtype: DTypeLike) -> Array:
    """Convert to another dtype. Floats truncate toward zero on their way to integers."""
    source, target = operand("astype", x), device_dtype("astype", dtype)
    return array(source) if source.dtype == target else apply(ASTYPE, source, dtype=target)
