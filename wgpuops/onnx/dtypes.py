"""ONNX's element types, and which of them a GPU can hold."""

import ml_dtypes
import numpy as np
from onnx import helper

from wgpuops.ops.dtypes import DTYPES, DType

FLOAT64: DType = np.dtype(np.float64)
SUPPORTED = frozenset((*DTYPES, FLOAT64))
# Quantised weights may have these too. NumPy holds them one to a byte.
NARROW = frozenset(map(np.dtype, (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2)))


def numpy_dtype(element_type: int) -> DType:
    try:
        dtype: DType = helper.tensor_dtype_to_np_dtype(element_type)
    except KeyError:
        raise ValueError(f"{element_type} is not one of ONNX's element types") from None
    return dtype


def unsupported(dtype: DType) -> str | None:
    return None if dtype in SUPPORTED else f"the type {'string' if dtype.kind == 'O' else dtype.name}"
