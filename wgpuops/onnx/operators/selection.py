"""Operators that choose elements by their values."""

from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.registry import Static, Value, integers, operator, waited_for
from wgpuops.ops import Array


@operator("TopK")
def top_k(x: Array, k: Static, *, axis: int, largest: int = 1, sorted: int = 1) -> tuple[Array, ...]:
    (count,) = integers(k)
    return tuple(ops.topk(x, count, axis, bool(largest)))


@operator("NonZero", waits=True)
def nonzero(xp: Any, x: Value) -> Any:
    return xp.stack(xp.nonzero(waited_for(x if x.ndim else x.reshape(1))))


@operator("Compress", moves=True, waits=True)
def compress(xp: Any, x: Value, condition: Value, *, axis: int | None = None) -> Any:
    places = (ops if isinstance(condition, Array) else np).flatnonzero(waited_for(condition))
    return xp.take(x, places, axis)


@operator("Unique", waits=True)
def unique(x: Array, *, sorted: int) -> tuple[Array, ...]:
    values, firsts, inverse, counts = ops.unique_all(waited_for(x).reshape(x.size))
    if sorted:
        return values, firsts, inverse, counts
    order = ops.argsort(firsts)
    return values[order], firsts[order], ops.argsort(order)[inverse], counts[order]
