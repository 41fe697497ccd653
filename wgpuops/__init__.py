"""Neural-network ops in WGSL for any GPU, a translator for CUDA, Metal, OpenCL and GLSL, and browser export."""

import importlib
from contextlib import suppress
from math import e, inf, nan, pi
from typing import Any

from numpy import bool as bool
from numpy import float16, float32, int8, int16, int32, int64, newaxis, uint8, uint16, uint32, uint64

from wgpuops import ops
from wgpuops.kernels import Kernel, Local, Texture, kernel
from wgpuops.ops import *  # noqa: F403
from wgpuops.ops import linalg
from wgpuops.ops.standard import NamespaceInfo
from wgpuops.runtime import Device, DeviceError, current_device, devices, use
from wgpuops.sizes import Size

with suppress(ImportError):
    importlib.import_module("wgpuops.ops.einops_backend")

__array_api_version__ = "2025.12"
__array_namespace_info__ = NamespaceInfo

# Public name -> its module. These load on first use, which keeps the import quick and the extras optional.
_LAZY: dict[str, str] = {
    "compile": "wgpuops.graph",
    "export": "wgpuops.web",
    "from_torch": "wgpuops.onnx",
    "load_onnx": "wgpuops.onnx",
    "profile": "wgpuops.graph",
    "translate": "wgpuops.translator.translation",
    "Translation": "wgpuops.translator.translation",
    "TranslationError": "wgpuops.translator.errors",
    "verify": "wgpuops.graph",
}

__all__ = [
    "Device",
    "DeviceError",
    "Kernel",
    "Local",
    "Size",
    "Texture",
    "current_device",
    "devices",
    "kernel",
    "linalg",
    "use",
]
__all__ += ["float16", "float32", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
__all__ += ["e", "inf", "nan", "newaxis", "pi"]
__all__ += ops.__all__


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'wgpuops' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_LAZY[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
