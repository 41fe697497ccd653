"""The parts of the Python array API standard that compute nothing: questions about dtypes and devices, and DLPack."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from wgpuops.ops.arguments import MAX_DIMENSIONS
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import array, asarray
from wgpuops.ops.dtypes import BOOL, DTYPES, FLOAT16, FLOAT32, INT64, DType, device_dtype, promote
from wgpuops.ops.pointwise_rules import weak_scalar
from wgpuops.runtime import Device, current_device, devices


class FloatLimits(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


def _dtype_of(op: str, given: Any) -> DType:
    return device_dtype(op, given.dtype if isinstance(given, Array | np.ndarray | np.generic) else given)


def finfo(type: Any) -> FloatLimits:
    """The limits of a float dtype, or of an array's."""
    dtype = _dtype_of("finfo", type)
    limits = np.finfo(dtype)
    return FloatLimits(limits.bits, float(limits.eps), float(limits.max), float(limits.min), float(limits.tiny), dtype)


def iinfo(type: Any) -> "np.iinfo[Any]":
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(_dtype_of("iinfo", type))


def isdtype(dtype: DTypeLike, kind: Any) -> bool:
    """Whether the dtype is `kind`: a dtype, a name such as "integral" or "real floating", or a tuple of them."""
    return np.isdtype(np.dtype(dtype), kind)


def can_cast(from_: Any, to: DTypeLike) -> bool:
    """Whether `to` holds every value of a dtype, or of an array's."""
    return np.can_cast(_dtype_of("can_cast", from_), device_dtype("can_cast", to))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arithmetic on these arrays, dtypes and Python numbers gives."""
    op, numbers = "result_type", (bool, int, float)
    dtype = promote(op, BOOL, *(_dtype_of(op, each) for each in arrays_and_dtypes if type(each) not in numbers))
    weak = (weak_scalar(op, type(each)(), dtype).dtype for each in arrays_and_dtypes if type(each) in numbers)
    return promote(op, dtype, *weak)


def from_dlpack(x: Any, *, device: Device | str | None = None, copy: bool | None = None) -> Array:
    """An array with the values of another library's, which pass through the host."""
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack: expected an array with __dlpack__, got {type(x).__name__}")
    if copy is False:
        raise BufferError("from_dlpack: another library's memory cannot be reached without a copy")
    is_on_host = x.__dlpack_device__()[0] == 1
    return array(np.from_dlpack(x) if is_on_host else np.from_dlpack(x, device="cpu"), device=device)


class NamespaceInfo:
    """What `__array_namespace_info__()` gives."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_DIMENSIONS}

    def default_device(self) -> Device:
        return current_device()

    def devices(self) -> tuple[Device, ...]:
        return tuple(dict.fromkeys([current_device(), *devices()]))

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, DType]:
        return {"real floating": FLOAT32, "integral": INT64, "indexing": INT64}

    def dtypes(self, *, device: Device | None = None, kind: Any = None) -> dict[str, DType]:
        """The standard has no float16."""
        return {each.name: each for each in DTYPES if each != FLOAT16 and (kind is None or isdtype(each, kind))}
