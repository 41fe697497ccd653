"""The element types of arrays, and how host data and mixed operands map onto them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

DType: TypeAlias = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)
FLOAT16: DType = np.dtype(np.float16)
INT32: DType = np.dtype(np.int32)
BOOL: DType = np.dtype(np.bool_)

COMPUTED = (FLOAT32, FLOAT16, INT32, BOOL)
# These can be held, moved, cast and given to kernels, but take no arithmetic.
STORED_ONLY = tuple(map(np.dtype, ("uint8", "int8", "uint16", "int16", "uint32")))

_DEVICE_DTYPES: dict[DType, DType] = {dtype: dtype for dtype in (*COMPUTED, *STORED_ONLY)}
_DEVICE_DTYPES |= {np.dtype(np.float64): FLOAT32, np.dtype(np.int64): INT32, np.dtype(np.uint64): INT32}


def device_dtype(op: str, dtype: DTypeLike) -> DType:
    """The dtype that holds `dtype` on a GPU: 64-bit types narrow to 32 bits."""
    try:
        return _DEVICE_DTYPES[np.dtype(dtype).newbyteorder("=")]
    except (KeyError, TypeError):
        names = ", ".join(map(str, (*COMPUTED, *STORED_ONLY)))
        raise TypeError(f"{op}: dtype {dtype} is not supported; use one of {names}") from None


def host_array(op: str, data: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`data` as a NumPy array of a device dtype. A value that an integer dtype cannot hold raises."""
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError(f"{op}: a masked array would lose its mask; pass `array.filled(value)`")
    try:
        source = np.asarray(_plain_tensor(data) if hasattr(data, "requires_grad") else data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise TypeError(f"{op}: cannot make an array of this {type(data).__name__}: {error}") from error
    if source.dtype.kind not in "biuf":
        raise TypeError(f"{op}: expected an array of real numbers, got {type(data).__name__} of dtype {source.dtype}")
    target = device_dtype(op, source.dtype if dtype is None else dtype)
    if source.dtype == target:
        return source
    if source.size and source.dtype.kind != "b" and target.kind in "iu":
        limits = np.iinfo(target)
        for extreme in (source.min().item(), source.max().item()):
            if not limits.min - 1 < extreme < limits.max + 1:
                raise ValueError(f"{op}: the {source.dtype} value {extreme} does not fit in {target}")
    with np.errstate(over="ignore"):
        return source.astype(target)


def _plain_tensor(tensor: Any) -> Any:
    """NumPy refuses a torch tensor that tracks gradients or holds bfloat16, as a model's parameters may."""
    return tensor.detach().float() if str(tensor.dtype) == "torch.bfloat16" else tensor.detach()


def promote(op: str, *dtypes: DType) -> DType:
    """The dtype that arithmetic on these gives."""
    for dtype in dtypes:
        if dtype not in COMPUTED:
            raise TypeError(f"{op}: {dtype} is for storage only; convert it with astype first")
    present = set(dtypes)
    if FLOAT32 in present or {FLOAT16, INT32} <= present:
        return FLOAT32
    return next(dtype for dtype in COMPUTED if dtype in present)


def wgsl_type(dtype: DType) -> str:
    """The type that shaders compute in: float16 is only a way to store f32, and small integers to store i32."""
    return {"f": "f32", "b": "bool"}.get(dtype.kind, "i32")
