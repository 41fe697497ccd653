"""Fourier transforms, as matrix products, and their windows. A last axis of size 2 holds a complex number."""

import functools
import math
from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.onnx.dtypes import numpy_dtype
from wgpuops.onnx.operators.elementwise import type_attribute
from wgpuops.onnx.operators.registry import HostArray, Static, operator, precise
from wgpuops.ops import Array
from wgpuops.ops.arguments import axis_index, checked_shape

# Up to this length a transform is one product. A longer one is split into two shorter ones.
_DIRECT = 512
# A prime length cannot be split, and its matrix takes 256 MiB at this.
MAX_PRIME = 4096
_COSINE_WINDOWS = {"BlackmanWindow": (0.42, 0.5, 0.08), "HammingWindow": (25 / 46, 21 / 46), "HannWindow": (0.5, 0.5)}


def _roots(rows: int, columns: int, length: int, sign: int) -> tuple[HostArray, HostArray]:
    """The real and imaginary parts of exp(sign * 2 pi i * row * column / length), exact on the axes."""
    angles = sign * 2 * np.pi / length * np.arange(length)
    turns = np.outer(np.arange(rows), np.arange(columns)) % length
    return np.cos(angles).round(15).astype(np.float32)[turns], np.sin(angles).round(15).astype(np.float32)[turns]


def _transform(x: Array, sign: int, bins: int) -> Array:
    """The first `bins` of the transform of [..., length, 1 or 2]."""
    *outer, length, parts = x.shape
    rows = next(each for each in range(math.isqrt(length), 0, -1) if not length % each)
    if length <= _DIRECT or rows == 1:
        if length > MAX_PRIME:
            raise ValueError(f"a length's prime factors must be at most {MAX_PRIME:,}, got {length:,}")
        real, imaginary = _roots(length, bins, length, sign)
        matrix = np.stack([np.stack([real, imaginary], 2), np.stack([-imaginary, real], 2)][:parts], 1)
        return (x.reshape(*outer, length * parts) @ matrix.reshape(length * parts, bins * 2)).reshape(*outer, bins, 2)
    columns = length // rows
    first = _transform(x.reshape(*outer, rows, columns, parts).swapaxes(-3, -2), sign, rows)
    real, imaginary = _roots(columns, rows, length, sign)
    turned = first * real[..., None] + first[..., ::-1] * np.stack([-imaginary, imaginary], 2)
    return _transform(turned.swapaxes(-3, -2), sign, columns).swapaxes(-3, -2).reshape(*outer, length, 2)[..., :bins, :]


def _fitted(x: Array, length: int) -> Array:
    return x if length == x.shape[-2] else ops.pad(x, (0, 0, 0, length - x.shape[-2]))


@operator("DFT")
def dft(x: Array, dft_length: Static = None, axis: Static = -2, *, inverse: int, onesided: int) -> Array:
    place = axis_index("DFT", np.asarray(axis).item(), x.shape)
    if place == x.ndim - 1 or x.shape[-1] not in (1, 2):
        raise ValueError(f"the last axis of shape {x.shape} must hold a real or a complex number, and is no signal")
    signal, is_mirrored = ops.moveaxis(precise(x), place, -2), inverse and onesided
    usual = 2 * (x.shape[place] - 1) if is_mirrored else x.shape[place]
    if (length := int(usual if dft_length is None else dft_length.item())) < 1:
        raise ValueError(f"the length must be at least 1, got {length}")
    if is_mirrored:
        # Each bin with a mirror image counts twice, and the imaginary parts cancel.
        counts = np.where(2 * np.arange(length // 2 + 1) % length, 2, 1).astype(np.float32)
        signal = _fitted(signal, counts.size) * counts[:, None]
    bins = length // 2 + 1 if onesided and not inverse else length
    result = _transform(_fitted(signal, length), 1 if inverse else -1, bins)
    result = result[..., :1] if is_mirrored else result
    return ops.moveaxis(result / length if inverse else result, -2, place)


@operator("STFT")
def stft(x: Array, step: Static, window: Array | None = None, frame_length: Static = None, *, onesided: int) -> Array:
    signal = precise(x if x.ndim == 3 else x[..., None])
    if frame_length is None and window is None:
        raise ValueError("it needs a window or a frame_length")
    length, hop = int(window.shape[0] if window is not None else frame_length.item()), int(step.item())
    if not 0 < length <= signal.shape[1] or hop < 1:
        raise ValueError(f"frames of {length} in steps of {hop} do not fit a signal of shape {x.shape}")
    (batch, samples, parts), (outer, along, inner) = signal.shape, signal._view.strides
    shape, strides = (batch, (samples - length) // hop + 1, length, parts), (outer, hop * along, along, inner)
    frames = signal._viewed(signal._view._replace(shape=shape, strides=strides))
    return _transform(
        frames if window is None else frames * window[:, None], -1, length // 2 + 1 if onesided else length
    )


def _window(
    name: str, size: Static, *, output_datatype: int, periodic: int, alpha: float | None = None, beta: float = 0
) -> Any:
    (count,) = checked_shape(name, size.item())
    angles = 2 * np.pi * np.arange(count) / (count - 1 + periodic)
    weights = _COSINE_WINDOWS[name] if alpha is None else (alpha, beta)
    terms = [(-1) ** order * weight * np.cos(order * angles) for order, weight in enumerate(weights)]
    return np.sum(terms, 0).astype(numpy_dtype(output_datatype))


for _name in _COSINE_WINDOWS:
    operator(_name, refusal=type_attribute("output_datatype"))(functools.partial(_window, _name))
