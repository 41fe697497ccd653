"""A few rows times a weight that is streamed once. With one row, a norm before it and a second weight may join."""

from collections.abc import Sequence
from typing import NamedTuple

from wgpuops.ops.dtypes import FLOAT16, FLOAT32
from wgpuops.ops.expression import Expr
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.gemm import product_work
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.view import View
from wgpuops.runtime.capabilities import Capabilities
from wgpuops.sizes import ceil_div, exceeds, next_power_of_two, typical, varies

# Outputs whose words lie side by side, so that one vector holds four outputs and a workgroup's reads are contiguous.
PANEL = 16
# The inputs that a thread may take in one step. Rows of codes are padded to the first.
SPANS = (32, 16, 8)
# In a sink's term, the result of the second weight of a pair.
PARTNER = Expr("partner", (), FLOAT32)
_REGISTERS_FOR_FOUR_ROWS, _AMPLE_REGISTERS = 128, 200
# What a thread loads of each of its four outputs in a round, and the inputs that are worth the largest workgroup.
_ROUND_BITS, _LONG_ROW = 128, 8192
# A weight of floats with longer rows is better shared between several workgroups.
_MOST_FLOAT_INPUTS = 1 << 15


class Quantization(NamedTuple):
    bits: int
    panel: int = PANEL


class Streamed(NamedTuple):
    """A weight as the kernel reads it. Two with equal `form`s can be a pair."""

    arrays: Operands
    lane_label: str
    spans: tuple[int, ...]
    quantization: Quantization | None = None
    block_size: int = 0

    @property
    def form(self) -> tuple[object, ...]:
        return tuple(self.arrays), *self[1:]

    @classmethod
    def of_floats(cls, weight: View) -> "Streamed | None":
        """[outputs, inputs]."""
        if varies(weight) or weight.shape[1] % 4 or not 0 < weight.shape[1] <= _MOST_FLOAT_INPUTS:
            return None
        label = "K" if weight.holds_vectors(1) else "N" if weight.holds_vectors(0) else None
        return cls(Operands.of(b=(weight, "NK")), label, (4,)) if label else None


class Norm(NamedTuple):
    """What the input passes through first: "rms_norm" or "layer_norm"."""

    name: str
    eps: float
    gain: View | None
    shift: View | None = None

    @property
    def arrays(self) -> Operands:
        return Operands.of(gain=(self.gain, "k"), shift=(self.shift, "k"))


class RowTile(NamedTuple):
    threads: int
    rows: int
    # The inputs that a thread takes in a step, and the steps of a round.
    span: int
    steps: int
    # Whether a round is loaded during the one before, and whether its inputs pass through workgroup memory.
    ahead: bool = False
    staged: bool = False


def _folded(limits: Capabilities, threads: int) -> int:
    return min(limits.subgroup_size, threads) if limits.fixed_subgroups and limits.subgroup_size > 4 else 4


def _workgroup_bytes(limits: Capabilities, tile: RowTile, weights: int) -> int:
    parts = tile.threads // _folded(limits, tile.threads)
    return tile.threads * tile.span * tile.steps + parts * (64 * weights + 32)


def _tile(limits: Capabilities, weights: Sequence[Streamed], m: int, n: int, k: int) -> RowTile:
    weight, is_roomy = weights[0], limits.registers >= _AMPLE_REGISTERS
    if exceeds(m, 1):
        rows = 4 if limits.registers >= _REGISTERS_FOR_FOUR_ROWS else 2
        return RowTile(THREADS, rows, weight.spans[0 if is_roomy else -1], 1)
    # The fewer the panels, the more threads each needs to keep the memory busy, but none should be left idle.
    filling = max(next_power_of_two(2 * limits.parallel_threads // ceil_div(n, PANEL)), THREADS // 2)
    useful = max(4 * next_power_of_two(ceil_div(k, weight.spans[-1] * len(weights))), 64)
    threads = min(filling, useful, limits.library_invocations, 4 * THREADS if k >= _LONG_ROW else 2 * THREADS)
    bits = weight.quantization.bits if weight.quantization else 16
    while True:
        # The largest workgroup leaves each thread few registers.
        round_bits = _ROUND_BITS if is_roomy and threads <= 2 * THREADS else _ROUND_BITS // 2
        inputs = max(round_bits // (bits * len(weights)), weight.spans[-1])
        needed = ceil_div(4 * k, threads)
        span = next((each for each in weight.spans if each <= min(inputs, needed, 16)), weight.spans[-1])
        ahead = is_roomy or inputs * bits * len(weights) <= round_bits or len(weights) == 1
        tile = RowTile(threads, 1, span, min(inputs // span, ceil_div(needed, span)), ahead, staged=True)
        if _workgroup_bytes(limits, tile, len(weights)) <= limits.workgroup_bytes:
            return tile
        threads //= 2


def multiply_rows(builder: Builder, operands: Operands, weights: Sequence[Streamed], norm: Norm | None = None) -> None:
    """`operands` has "a" and "out" as for the GEMM core, and they fit the device. A second weight gives PARTNER."""
    limits, weight, sets = builder.capabilities, weights[0], ("", "2")[: len(weights)]
    m, n, k = map(operands.size, "mnk")
    tile = _tile(limits, weights, m, *typical((n, k)))
    arrays = {
        name + suffix: each for suffix, one in zip(sets, weights, strict=True) for name, each in one.arrays.items()
    }
    inputs = ("a", *(norm.arrays if norm else ()))
    operands = Operands(operands | arrays | (norm.arrays if norm else {}))
    is_ragged = k % tile.span != 0
    floats = [operands.view(name).dtype for name in arrays if operands.view(name).dtype.kind == "f"]
    launch(
        builder,
        "quantized/rows",
        operands,
        groups=ceil_div(n, PANEL) * ceil_div(m, tile.rows),
        threads=tile.threads,
        lanes=dict.fromkeys(arrays, weight.lane_label) | ({} if is_ragged else dict.fromkeys(inputs, "k")),
        params={"block_size": weight.block_size, "eps": norm.eps if norm else 0.0},
        flops=product_work(operands) * len(weights),
        trips=ceil_div(4 * k, tile.threads * tile.span) + ceil_div(k, 2 * tile.threads) + 3 * tile.threads,
        tile=tile,
        quantization=weight.quantization,
        along_k=weight.lane_label == "K",
        sets=sets,
        norm=norm and norm.name,
        inputs=inputs,
        ragged=is_ragged,
        folded=_folded(limits, tile.threads),
        held="f16" if limits.f16 and set(floats) == {FLOAT16} else "f32",
    )
