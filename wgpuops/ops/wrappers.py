"""What public functions share: both libraries' names for an axis, and standing in for the ops that they are made of."""

import functools
import re
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

from wgpuops.ops.arrays import Array
from wgpuops.ops.interception import interceptor
from wgpuops.runtime import DeviceError, Storage, on_device

Given = TypeVar("Given")

_SYNONYMS = {"axis": "dim", "dim": "axis", "keepdims": "keepdim", "keepdim": "keepdims"}


def axis_or_dim(function: Callable[..., Given]) -> Callable[..., Given]:
    """The function takes NumPy's `axis` and `keepdims` and PyTorch's `dim` and `keepdim`, whichever it declares."""
    code = function.__code__
    declared = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    renames = [(_SYNONYMS[name], name) for name in declared if name in _SYNONYMS]

    @functools.wraps(function)
    def renaming(*args: Any, **keywords: Any) -> Given:
        for other, own in renames:
            if other in keywords:
                if own in keywords:
                    raise TypeError(f"{function.__name__}: give {own} or {other}, not both")
                keywords[own] = keywords.pop(other)
        return function(*args, **keywords)

    return renaming if renames else function


def composed(function: Callable[..., Given]) -> Callable[..., Given]:
    """For a function made of other ops: its own arrays go on its arguments' device, and its errors bear its name."""
    name, inner = function.__name__, axis_or_dim(function)

    @functools.wraps(function)
    def whole(*args: Any, **keywords: Any) -> Given:
        held = (each._storage for each in (*args, *keywords.values()) if type(each) is Array)
        storage = next(held, None) if interceptor.get() is None else None
        try:
            with on_device(storage.device) if isinstance(storage, Storage) else nullcontext():
                return inner(*args, **keywords)
        except (ValueError, TypeError, DeviceError) as error:
            if (blamed := re.match(r"(\w+): ", str(error))) and blamed[1] != name:
                error.args = (f"{name}: in {error}",)
            raise

    return whole
