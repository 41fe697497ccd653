"""The random operators. As in ONNX Runtime, each call draws new numbers, and a seed repeats them after each load."""

import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.onnx.dtypes import numpy_dtype
from wgpuops.onnx.operators.elementwise import type_attribute
from wgpuops.onnx.operators.registry import Described, operator, precise
from wgpuops.ops import Array
from wgpuops.ops.dtypes import UINT64
from wgpuops.ops.view import dense
from wgpuops.runtime import Device, current_device


class Seeds:
    """A node's counter. It is on the GPU, so that a compiled or exported model advances it too.

    The reader makes one of each node's `seed`.
    """

    def __init__(self, seed: float | None) -> None:
        self._seed = seed
        self._first = secrets.randbits(63) if seed is None else int(np.float32(seed).view(np.uint32)) << 32
        self._counters: dict[Device, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Seeds, (self._seed,)

    def next(self) -> Array:
        if (device := current_device()) not in self._counters:
            self._counters[device] = Array(device.upload(np.array([self._first], UINT64)), dense((), UINT64))
        self._counters[device] += 1
        return self._counters[device]


_REFUSAL = type_attribute("dtype")


@operator("RandomNormal", refusal=_REFUSAL)
def normal(*, shape: Sequence[int], dtype: int, mean: float, scale: float, seeds: Seeds, seed: float = 0) -> Array:
    return ops.random_normal(shape, mean, scale, seed=seeds.next(), dtype=numpy_dtype(dtype))


@operator("RandomUniform", refusal=_REFUSAL)
def uniform(*, shape: Sequence[int], dtype: int, low: float, high: float, seeds: Seeds, seed: float = 0) -> Array:
    return ops.random_uniform(shape, low, high, seed=seeds.next(), dtype=numpy_dtype(dtype))


@operator("RandomNormalLike", refusal=_REFUSAL)
def normal_like(x: Described, *, mean: float, scale: float, seeds: Seeds, dtype: int = 0, seed: float = 0) -> Array:
    return ops.random_normal(x.shape, mean, scale, seed=seeds.next(), dtype=numpy_dtype(dtype) if dtype else x.dtype)


@operator("RandomUniformLike", refusal=_REFUSAL)
def uniform_like(x: Described, *, low: float, high: float, seeds: Seeds, dtype: int = 0, seed: float = 0) -> Array:
    return ops.random_uniform(x.shape, low, high, seed=seeds.next(), dtype=numpy_dtype(dtype) if dtype else x.dtype)


@operator("Bernoulli", refusal=_REFUSAL)
def bernoulli(chances: Array, *, seeds: Seeds, dtype: int = 0, seed: float = 0) -> Array:
    drawn = ops.random_uniform(chances.shape, seed=seeds.next()) < chances
    return drawn.astype(numpy_dtype(dtype) if dtype else chances.dtype)


@operator("Multinomial", refusal=_REFUSAL)
def multinomial(logits: Array, *, dtype: int, sample_size: int, seeds: Seeds, seed: float = 0) -> Array:
    """The greatest of the logits plus Gumbel noise."""
    rows, classes = logits.shape
    noise = ops.random_uniform((rows, sample_size, classes), 2.0**-25, seed=seeds.next())
    return ops.argmax(precise(logits)[:, None] - ops.log(-ops.log(noise)), 2).astype(numpy_dtype(dtype))
