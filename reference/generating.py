"""Ops that make an array from a few numbers."""

import math
from typing import Any

import numpy as np

from wgpuops.reference.elementwise import erfinv
from wgpuops.reference.registry import Tensor, register, step

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


@step
def integer_range(start: Tensor, step: Tensor, length: int, dtype: Any) -> Any:
    return (start + np.arange(length) * step).astype(dtype)


@step
def real_range(first: Tensor, last: Tensor, step: Tensor, steps: Tensor, length: int, dtype: Any) -> Any:
    index = np.arange(length)
    return np.where(index == steps, last, np.where(index == 0, first, first + index * step))


@step
def band(x: Tensor, diagonal: Tensor, column: Tensor, side: str) -> Any:
    is_kept = {"on": np.equal, "below": np.less_equal, "above": np.greater_equal}[side](column, diagonal)
    return np.where(is_kept, x, np.zeros((), x.dtype))


def threefry(key: tuple[int, int], counters: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Threefry-2x32 with 20 rounds, on arrays of uint32."""
    keys = np.array([*key, key[0] ^ key[1] ^ 0x1BD11BDA], np.uint32)
    left, right = counters[0] + keys[0], counters[1] + keys[1]
    for block in range(1, 6):
        for rotation in _ROTATIONS[(block - 1) % 2]:
            left = left + right
            right = (right << rotation | right >> 32 - rotation) ^ left
        left, right = left + keys[block % 3], right + keys[(block + 1) % 3] + np.uint32(block)
    return left, right


def _fractions(seed: Tensor, stream: int, length: int) -> Any:
    high, low = divmod(int(seed) % 2**64, 2**32)
    counters = np.arange((length + 1) // 2, dtype=np.uint32)
    words = np.stack(threefry((low, high), (counters, np.full_like(counters, stream))), 1)
    return (words.ravel()[:length] >> 8) / 2**24


@step
def random_uniform(seed: Tensor, low: Tensor, span: Tensor, greatest: Tensor, length: int, dtype: Any) -> Any:
    return np.minimum(low + span * _fractions(seed, 0, length), greatest)


@step
def random_normal(seed: Tensor, mean: Tensor, std: Tensor, length: int, dtype: Any) -> Any:
    return mean + std * math.sqrt(2) * erfinv(2 * _fractions(seed, 1, length) + 2**-24 - 1)


def _uniform(shape: Any, low: float = 0.0, high: float = 1.0, *, seed: Any, dtype: Any = None) -> Any:
    return low + (high - low) * _fractions(seed, 0, int(np.prod(shape))).reshape(shape)


def _normal(shape: Any, mean: Any = 0.0, std: Any = 1.0, *, seed: Any, dtype: Any = None) -> Any:
    return random_normal(seed, mean, std, int(np.prod(shape)), dtype).reshape(shape)


def _sample_logits(logits: Tensor, temperature: Any = 1.0, *, top_k: Any = None, top_p: Any = None, seed: Any) -> Any:
    """The Gumbel-max draw. With either limit, the random numbers go to the classes from the likeliest down."""
    if not temperature:
        return np.argmax(logits, -1)
    is_limited = (top_k or np.inf) < logits.shape[-1] or (top_p is not None and top_p < 1)
    places = np.argsort(-logits if is_limited else np.zeros(logits.shape), -1, kind="stable")[..., :top_k]
    scores = np.take_along_axis(logits, places, -1) / temperature
    if top_p is not None and top_p < 1:
        totals = np.cumsum(np.exp(scores - scores[..., :1]), -1)
        scores[..., 1:][totals[..., :-1] >= top_p * totals[..., -1:]] = -np.inf
    noise = -np.log(-np.log(np.maximum(_uniform(scores.shape, seed=seed), 2**-25)))
    return np.take_along_axis(places, np.argmax(scores + noise, -1, keepdims=True), -1)[..., 0]


register("sample_logits", _sample_logits)
register("random_uniform", _uniform)
register("random_normal", _normal)
for _name in ("arange", "linspace", "eye"):
    register(_name, getattr(np, _name))
