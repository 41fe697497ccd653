"""The element types of arrays, and how host data and mixed operands map onto them."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

DType: TypeAlias = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)
FLOAT16: DType = np.dtype(np.float16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT32: DType = np.dtype(np.uint32)
UINT64: DType = np.dtype(np.uint64)
BOOL: DType = np.dtype(np.bool_)

DTYPES = (FLOAT32, FLOAT16, BOOL, *(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)))
# How shaders hold a 64-bit integer; see wgsl/math/int64.wgsl.
LONG = "vec2<u32>"

_DEVICE_DTYPES: dict[DType, DType] = {dtype: dtype for dtype in DTYPES} | {np.dtype(np.float64): FLOAT32}


def device_dtype(op: str, dtype: DTypeLike) -> DType:
    """The dtype that holds `dtype` on a GPU: float64 narrows to float32."""
    try:
        return _DEVICE_DTYPES[np.dtype(dtype).newbyteorder("=")]
    except (KeyError, TypeError):
        raise TypeError(f"{op}: dtype {dtype} is not supported; use one of {', '.join(map(str, DTYPES))}") from None


def host_array(op: str, data: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`data` as a NumPy array of a device dtype. A value that an integer dtype cannot hold raises."""
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError(f"{op}: a masked array would lose its mask; pass `array.filled(value)`")
    try:
        source = np.asarray(_plain_tensor(data) if hasattr(data, "requires_grad") else data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise TypeError(f"{op}: cannot make an array of this {type(data).__name__}: {error}") from error
    if isinstance(data, int) and source.dtype.kind == "O":
        raise ValueError(f"{op}: the integer {data} does not fit in 64 bits")
    if source.dtype.kind not in "biuf":
        raise TypeError(f"{op}: expected an array of real numbers, got {type(data).__name__} of dtype {source.dtype}")
    target = device_dtype(op, source.dtype if dtype is None else dtype)
    if source.dtype == target:
        return source
    if target == UINT64 and source.dtype.kind == "f" and isinstance(data, list | tuple):
        source = np.array(data, object)  # NumPy made floats of integers on both sides of 2**63.
    if 0 in source.strides and source.size:
        # A broadcast array may stand for terabytes, so only its distinct elements are converted.
        distinct = source[tuple(slice(None if stride else 1) for stride in source.strides)]
        if distinct.size < source.size:
            return np.broadcast_to(host_array(op, distinct, target), source.shape)
    if source.size and source.dtype.kind != "b" and target.kind in "iu":
        limits = np.iinfo(target)
        for extreme in np.array([source.min(), source.max()], source.dtype).tolist():
            if not limits.min - 1 < extreme < limits.max + 1:
                raise ValueError(f"{op}: the {source.dtype} value {extreme} does not fit in {target}")
    with np.errstate(over="ignore"):
        return source.astype(target)


def _plain_tensor(tensor: Any) -> Any:
    """NumPy refuses a torch tensor that tracks gradients or holds bfloat16, as a model's parameters may."""
    return tensor.detach().float() if str(tensor.dtype) == "torch.bfloat16" else tensor.detach()


@cache
def promote(op: str, *dtypes: DType) -> DType:
    """The dtype that arithmetic on these gives: NumPy's, with float32 for float64."""
    common = np.result_type(*dtypes)
    if common.kind == "f" and all(dtype.kind != "f" for dtype in dtypes):
        raise TypeError(f"{op}: no integer dtype holds both uint64 and signed values; convert one with astype first")
    return _DEVICE_DTYPES[common]


def float_result(dtype: DType) -> DType:
    """The dtype of a mean or the like."""
    return dtype if dtype.kind == "f" else FLOAT32


def summed_dtype(dtype: DType) -> DType:
    """The dtype of a sum or product of many elements. As in NumPy, integers and booleans widen to 64 bits."""
    return {"f": dtype, "u": UINT64}.get(dtype.kind, INT64)


def computed_in(dtype: DType) -> DType:
    """The dtype whose arithmetic shaders have, and that holds every value of `dtype`."""
    if dtype.kind not in "iu" or dtype.itemsize == 8:
        return dtype
    return INT64 if dtype == UINT32 else INT32


def wgsl_type(dtype: DType) -> str:
    """The type that shaders compute in: float16 is only a way to store f32, and small integers to store i32."""
    return LONG if dtype.itemsize == 8 else {"f": "f32", "b": "bool"}.get(dtype.kind, "i32")
