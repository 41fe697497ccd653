"""The small host arrays that hold a model's shapes, in a trace for many sizes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops import ops
from wgpuops.ops import Array
from wgpuops.ops.dtypes import DType, device_dtype
from wgpuops.sizes import as_float, pinned, rounded_to, varies


@dataclass(frozen=True)
class SizeArray:
    """`items` holds Python's numbers and at least one symbol, as objects."""

    items: NDArray[Any]
    dtype: DType

    @property
    def shape(self) -> tuple[int, ...]:
        return self.items.shape

    @property
    def ndim(self) -> int:
        return self.items.ndim

    @property
    def size(self) -> int:
        return self.items.size

    def fixed(self) -> NDArray[Any]:
        return np.array(pinned(self.items.tolist()), self.dtype)

    def on_gpu(self) -> Array:
        dtype = device_dtype("constant", self.dtype)
        return ops.concatenate([ops.full(1, each, dtype) for each in self.items.flat]).reshape(self.shape)


def host_numbers(numbers: Sequence[Any], shape: Sequence[int], dtype: Any = np.int64) -> Any:
    """A NumPy array, unless one of the numbers varies."""
    dtype = np.dtype(dtype)
    if not varies(numbers):
        return np.array(numbers, dtype).reshape(shape)
    items = np.empty(len(numbers), object)
    for position, number in enumerate(numbers):
        items[position] = _converted(number, dtype)
    return SizeArray(items.reshape(shape), dtype) if varies(items.tolist()) else items.astype(dtype).reshape(shape)


def _converted(number: Any, dtype: DType) -> Any:
    if dtype.kind == "f":
        return as_float(number) if dtype.itemsize == 8 else rounded_to(8 * dtype.itemsize, number)
    if dtype.kind == "b":
        return bool(number)
    whole = math.trunc(number)
    return whole if np.iinfo(dtype).min <= whole <= np.iinfo(dtype).max else np.array(int(whole)).astype(dtype).item()
