"""Weights held as 8- or 4-bit integers, with a scale and an offset for each block of inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.ops.arguments import expect_shape, float_dtype, integer
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import array
from wgpuops.ops.dispatch import ArrayLike, Operand, apply, device_of
from wgpuops.ops.dtypes import FLOAT32, host_array
from wgpuops.ops.expression import RESULT, Sink, plus
from wgpuops.ops.interception import interceptor
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.quantized_product import PANEL, SPANS, multiply_quantized
from wgpuops.ops.node import Op
from wgpuops.ops.view import Shape, View, dense
from wgpuops.runtime import Device
from wgpuops.sizes import ceil_div, round_up

Host = NDArray[Any]

# Elements that `quantize` works on at once, in float64.
_CHUNK = 1 << 20


def _in_panels(rows: Host) -> Host:
    """[outputs, items] as [panels, items, PANEL]."""
    padded = np.pad(rows, ((0, -len(rows) % PANEL), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, PANEL, rows.shape[1]).swapaxes(1, 2))


def _from_panels(panels: Host, outputs: int) -> Host:
    return np.ascontiguousarray(panels.swapaxes(1, 2)).reshape(-1, panels.shape[1])[:outputs]


def _encode(values: Host, bits: int) -> Host:
    """Each value plus 2**(bits - 1), packed into int32 words from the low bits up."""
    codes = np.zeros((len(values), round_up(values.shape[1], SPANS[0])), np.uint8)
    codes[:, : values.shape[1]] = values.astype(np.uint8) + np.uint8(1 << (bits - 1))
    return _in_panels((codes if bits == 8 else codes[:, ::2] | (codes[:, 1::2] << 4)).view(np.int32))


def decode(codes: Host, scales: Host, offsets: Host | None, shape: Shape, bits: int, block_size: int) -> Host:
    """The [outputs, inputs] weight that the packed arrays stand for, in the dtype of `scales`."""
    outputs, inputs = shape
    values = _from_panels(codes, outputs).view(np.uint8)
    if bits == 4:
        values = np.stack([values & 15, values >> 4], axis=-1).reshape(outputs, -1)
    block = np.arange(inputs) // block_size
    weight: Host = (values[:, :inputs].astype(scales.dtype) - (1 << (bits - 1))) * _from_panels(scales, outputs)[
        :, block
    ]
    return weight if offsets is None else weight + _from_panels(offsets, outputs)[:, block]


def _matrix(op: str, name: str, data: ArrayLike) -> tuple[Host, Shape]:
    values = host_array(op, data)
    if values.ndim < 2 or values.shape[2:] not in ((), (1, 1)) or not values.size:
        raise ValueError(
            f"{op}: {name} must have shape (outputs, inputs) or (outputs, inputs, 1, 1), and not be empty; "
            f"got {values.shape}"
        )
    return values.reshape(values.shape[:2]), values.shape


def _checked_bits(op: str, bits: Any) -> int:
    if integer(op, "bits", bits) not in (4, 8):
        raise ValueError(f"{op}: bits must be 8 or 4, got {bits}")
    return int(bits)


class Quantized:
    """A weight for `linear` and 1x1 `conv2d`: `values * scales + offsets`, dequantised inside the kernel.

    `values` are signed integers of shape (outputs, inputs) or (outputs, inputs, 1, 1). `scales` and `offsets` have
    shape (outputs, blocks). Give `block_size` if the blocks do not divide the inputs evenly.
    """

    def __init__(
        self,
        values: ArrayLike,
        scales: ArrayLike,
        offsets: ArrayLike | None = None,
        bits: int = 8,
        *,
        block_size: int | None = None,
    ) -> None:
        op = "Quantized"
        self.bits = _checked_bits(op, bits)
        matrix, self.shape = _matrix(op, "values", values)
        if matrix.dtype.kind not in "iu":
            raise TypeError(f"{op}: values must be integers, got {matrix.dtype}; wo.quantize takes floats")
        limit = 1 << (self.bits - 1)
        for extreme in (int(matrix.min()), int(matrix.max())):
            if not -limit <= extreme < limit:
                raise ValueError(f"{op}: {bits}-bit values must be from {-limit} to {limit - 1}, got {extreme}")
        tables = [host_array(op, table, FLOAT32) for table in ((scales,) if offsets is None else (scales, offsets))]
        outputs, inputs = matrix.shape
        if block_size is None:
            blocks = max(tables[0].shape[-1], 1) if tables[0].ndim == 2 else 1
            if inputs % blocks:
                raise ValueError(f"{op}: {blocks} blocks do not divide {inputs} inputs evenly; give block_size")
            block_size = inputs // blocks
        self.block_size = min(integer(op, "block_size", block_size, 1), inputs)
        for name, table in zip(("scales", "offsets"), tables, strict=False):
            if table.shape != (wanted := (outputs, ceil_div(inputs, self.block_size))):
                raise ValueError(f"{op}: {name} must have shape (outputs, blocks) = {wanted}, got {table.shape}")
        self._host = (_encode(matrix, self.bits), *map(_in_panels, tables))
        self._uploaded: dict[tuple[Device, bool], tuple[Array, ...]] = {}

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self._host)

    def dequantize(self) -> Array:
        """The float32 weight that this stands for."""
        return array(self._decoded())

    def _decoded(self) -> Host:
        codes, scales, offsets = (*self._host, None)[:3]
        assert codes is not None and scales is not None
        return decode(codes, scales, offsets, self.shape[:2], self.bits, self.block_size).reshape(self.shape)

    def __repr__(self) -> str:
        return f"Quantized(shape={self.shape}, bits={self.bits}, block_size={self.block_size})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_uploaded"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _uploaded={})

    def _operands(self, op: str, beside: tuple[Operand, ...], *, decoded: bool = False) -> tuple[Operand, ...]:
        """The codes and tables, or the weight. They go to a device when it first uses them, so a trace needs none."""

        def parts() -> tuple[Host, ...]:
            return (self._decoded().reshape(*self.shape[:2], 1, 1),) if decoded else self._host

        if interceptor.get() is not None:
            return parts()
        device = device_of(op, beside)
        if (device, decoded) not in self._uploaded:
            self._uploaded[device, decoded] = tuple(array(part, device=device) for part in parts())
        return self._uploaded[device, decoded]


def quantize(w: ArrayLike, bits: int = 8, block_size: int = 32) -> Quantized:
    """Round each block of `block_size` inputs to 2**bits even steps, from its least weight to its greatest."""
    bits, block_size = _checked_bits("quantize", bits), integer("quantize", "block_size", block_size, 1)
    matrix, shape = _matrix("quantize", "w", w)
    outputs, inputs = matrix.shape
    starts, block = np.arange(0, inputs, block_size), np.arange(inputs) // block_size
    least, greatest = (extreme.reduceat(matrix, starts, 1).astype(np.float64) for extreme in (np.minimum, np.maximum))
    if not (np.isfinite(least).all() and np.isfinite(greatest).all()):
        raise ValueError("quantize: w holds NaN or infinity, which no integer can stand for")
    steps, middle = (greatest - least) / ((1 << bits) - 1), 1 << (bits - 1)
    divisors = np.where(steps > 0, steps, 1)
    values = np.empty(matrix.shape, np.int8)
    at_once = ceil_div(_CHUNK, inputs)
    for first in range(0, outputs, at_once):
        rows = slice(first, first + at_once)
        values[rows] = np.rint((matrix[rows] - least[rows][:, block]) / divisors[rows][:, block]) - middle
    return Quantized(values.reshape(shape), steps, least + middle * steps, bits, block_size=block_size)


def _check(x: View, bias: View | None, *_: View | None, shape: Shape, bits: int, block_size: int) -> View:
    if x.shape[-1:] != shape[1:]:
        raise ValueError(f"linear: a weight of shape {shape} needs an input of shape (..., {shape[1]}), got {x.shape}")
    expect_shape("linear", "bias", bias, shape[:1])
    return dense((*x.shape[:-1], shape[0]), float_dtype("linear", x, bias))


def _lower(
    builder: Builder,
    sink: Sink,
    x: View,
    bias: View | None,
    codes: View,
    scales: View,
    offsets: View | None,
    shape: Shape,
    bits: int,
    block_size: int,
) -> None:
    if block_size == shape[1]:  # One block may as well be a whole number of steps long.
        block_size = round_up(block_size, SPANS[0])
    sink = sink.after(plus(RESULT, bias and bias.broadcast_to(sink.view.shape)))
    multiply_quantized(builder, sink, x, codes, scales, offsets, bits, block_size)


QUANTIZED_LINEAR = Op("quantized_linear", _check, _lower)


def quantized_linear(x: Operand, weight: Quantized, bias: Operand) -> Array:
    parts = (*weight._operands("linear", (x, bias)), None)[:3]
    shape = weight.shape[:2]
    return apply(QUANTIZED_LINEAR, x, bias, *parts, shape=shape, bits=weight.bits, block_size=weight.block_size)


def float_filter(x: Operand, weight: Quantized, bias: Operand) -> Operand:
    """The float32 1x1 filter, for a convolution in groups, which no quantised kernel covers."""
    return weight._operands("conv2d", (x, bias), decoded=True)[0]
