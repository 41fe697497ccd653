"""A few rows times a weight that is streamed once. With one row, a norm before it and a second weight may join."""

from collections.abc import Sequence
from typing import NamedTuple

from wgpuops.ops.dtypes import FLOAT32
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
_REGISTERS_FOR_FOUR_ROWS = 128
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
    # The inputs of a step, and the steps whose loads are in flight together.
    span: int
    steps: int

    def __str__(self) -> str:
        return "x".join(map(str, self))


def _tile(limits: Capabilities, weights: Sequence[Streamed], m: int, n: int, k: int) -> RowTile:
    weight = weights[0]
    if exceeds(m, 1):
        return RowTile(THREADS, 4 if limits.registers >= _REGISTERS_FOR_FOUR_ROWS else 2, weight.spans[0], 1)
    span = weight.spans[-1]
    # With panels enough to fill the device, smaller workgroups all run at once and exchange less.
    threads = THREADS // 2 if ceil_div(n, PANEL) * THREADS >= 3 * limits.parallel_threads else THREADS
    threads = min(threads, max(4 * next_power_of_two(ceil_div(k, span)), 64))
    return RowTile(threads, 1, span, min(ceil_div(4 * k, threads * span), 4 // len(weights)))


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
    folded = min(limits.subgroup_size, tile.threads) if limits.fixed_subgroups else 4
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
        folded=folded,
    )
