"""Reductions, products of matrices, and ops that only move elements."""

import functools
from typing import Any

import numpy as np

from wgpuops.reference.registry import Tensor, definition, register


def _reduce(name: str, x: Tensor, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
    return getattr(np, name)(x, axis=axis, keepdims=keepdims)


for _name in ("sum", "min", "max", "prod", "argmax"):
    register(_name, functools.partial(_reduce, _name))
for _name in ("matmul", "reshape", "transpose", "broadcast_to", "concatenate", "take", "copy", "cumsum"):
    register(_name, getattr(np, _name))


@definition
def mean(x: Tensor, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
    total = np.sum(x, axis, np.float64, keepdims=keepdims)
    return total / (x.size // max(np.size(total), 1))


@definition
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    return input @ weight.T + (0 if bias is None else bias)
