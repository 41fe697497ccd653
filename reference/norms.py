"""Softmax and the normalisations."""

from typing import Any

import numpy as np

from wgpuops.reference.elementwise import per_channel, scale
from wgpuops.reference.registry import Tensor, definition

Shape = int | tuple[int, ...]


@definition
def log_softmax(input: Tensor, dim: int = -1) -> Any:
    shifted = input - np.max(input, dim, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.sum(np.exp(shifted), dim, keepdims=True))


@definition
def softmax(input: Tensor, dim: int = -1) -> Any:
    return np.exp(log_softmax(input, dim))


def _trailing_mean(x: Tensor, shape: Shape) -> Any:
    return np.sum(x, tuple(range(-np.size(shape), 0)), keepdims=True) / np.prod(shape)


@definition
def rms_norm(input: Tensor, normalized_shape: Shape, weight: Tensor | None = None, eps: float | None = None) -> Any:
    eps = float(np.finfo(np.float32).eps) if eps is None else eps
    return input / np.sqrt(_trailing_mean(input**2, normalized_shape) + eps) * (1 if weight is None else weight)


@definition
def layer_norm(
    input: Tensor, normalized_shape: Shape, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Any:
    centred = input - _trailing_mean(input, normalized_shape)
    return rms_norm(centred, normalized_shape, weight, eps) + (0 if bias is None else bias)


@definition
def batch_norm(
    input: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    eps: float = 1e-5,
) -> Any:
    gain = (1 if weight is None else weight) / np.sqrt(running_var + eps)
    return scale(input - per_channel(running_mean, input), gain, bias)
