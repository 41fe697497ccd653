"""Softmax, norms and the normalisations."""

from typing import Any

import numpy as np

from wgpuops.reference.elementwise import per_channel, scale
from wgpuops.reference.registry import Tensor, definition, register, step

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


@definition
def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Any:
    length = int(np.prod(input.shape[1:])) // num_groups
    normal = layer_norm(input.reshape(len(input), num_groups, length), length, eps=eps).reshape(input.shape)
    return scale(normal, np.ones(input.shape[1]) if weight is None else weight, bias)


@definition
def instance_norm(
    input: Tensor,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    if use_input_stats:
        return group_norm(input, input.shape[1], weight, bias, eps)
    return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)


@step
def vector_norm(x: Tensor, axis: Any = None, keepdims: bool = False, order: float = 2, dtype: Any = None) -> Any:
    sizes = np.abs(x.astype(np.float64))
    if np.isinf(order):
        return sizes.max(axis, keepdims=keepdims, initial=0) if order > 0 else sizes.min(axis, keepdims=keepdims)
    return np.sum(sizes**order if order else sizes != 0, axis, np.float64, keepdims=keepdims) ** (1 / (order or 1))


@definition
def normalize(input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Any:
    return input / np.maximum(vector_norm(input, dim, True, p), eps)


register("vector_norm", lambda x, axis=None, keepdims=False, ord=2: vector_norm(x, axis, keepdims, ord))
register("norm", np.linalg.norm)
