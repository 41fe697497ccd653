"""Buffers that pass to and from other wgpu-py code without a copy."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgpuops.ops.arguments import checked_shape
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import contiguous_now
from wgpuops.ops.dtypes import FLOAT32, device_dtype
from wgpuops.ops.view import dense
from wgpuops.runtime import Storage, current_device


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
    If `x` does not lie like that, it first moves to storage of its own, and no longer shares that of any other array.
    """
    if not isinstance(x, Array) or not isinstance(x._storage, Storage):
        raise TypeError(f"to_buffer: expected a wgpuops Array outside any trace, got {type(x).__name__}")
    is_whole = x._view.is_contiguous and not x._view.offset
    if x._storage.shared:
        if not is_whole:
            raise ValueError("to_buffer: this array is only a view of a shared buffer; pass wo.copy(x)")
    elif not is_whole:
        own = contiguous_now(x)
        x._storage, x._view, x._is_read_only = own._storage, own._view, False
    return x.device.lend(x._storage)
