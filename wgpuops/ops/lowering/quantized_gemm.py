"""Many rows times a quantised weight, on the GEMM core."""

from collections.abc import Hashable
from typing import Protocol

from wgpuops.ops.dtypes import FLOAT32, INT32
from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.arithmetics import BYTES, FLOATS
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.gemm import gemm
from wgpuops.ops.lowering.gemm_geometry import Loader
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import launch
from wgpuops.ops.lowering.tiles import DISPATCH_CYCLES, least_cycles, tiled_for
from wgpuops.sizes import ceil_div, divides, round_up

# The activations that share a unit when they are rounded to bytes.
BLOCK = 4 * BYTES.carried
_ROUNDING_THREADS = 64
_ROUNDED = Loader("gemm/rounded.wgsl", along_k=False, vector=True)


class _Quantization(Hashable, Protocol):
    @property
    def bits(self) -> int: ...


def multiply_many_rows(builder: Builder, operands: Operands, quantization: _Quantization, block_size: int) -> None:
    """`operands` are merged and fit the device: "a", "out", and the weight's "b", "scales" and perhaps "offsets"."""
    weight = Loader("gemm/quantized.wgsl", along_k=False, vector=True, settings=quantization, decodes=True)
    lanes = {name: "L" for name in ("b", "scales", "offsets") if name in operands}
    params = {"block_size": block_size}
    if _takes_bytes(builder, operands, block_size):
        rounded = Operands(operands | _round_to_bytes(builder, operands, interleaved=quantization.bits == 4))
        gemm(
            builder, rounded, _ROUNDED, weight, lanes=lanes | {"a": "M", "blocks": "M"}, params=params, arithmetic=BYTES
        )
    else:
        gemm(builder, operands, b=weight._replace(registers=32), lanes=lanes, params=params, arithmetic=FLOATS)


def _takes_bytes(builder: Builder, operands: Operands, block_size: int) -> bool:
    limits = builder.capabilities
    if not (limits.fast and limits.byte_products and block_size % BLOCK == 0):
        return False
    batch, m, n, k = tiled_for(*map(operands.size, "bmnk"))
    costs = {
        BYTES: least_cycles(batch, m, n, round_up(k, BLOCK) // 4, limits, BYTES) + DISPATCH_CYCLES,
        FLOATS: least_cycles(batch, m, n, k, limits),
    }
    return builder.choose("arithmetic", sorted(costs, key=costs.__getitem__)) is BYTES


def _round_to_bytes(builder: Builder, operands: Operands, *, interleaved: bool) -> Operands:
    """What stands in for "a". wgsl/gemm/rounding.wgsl gives the layout."""
    rows, k = map(operands.size, "mk")
    count, pitch, width = ceil_div(k, BLOCK), round_up(rows, 4), operands.lanes("k")
    words = builder.scratch((count * BYTES.carried, pitch), INT32)
    blocks = builder.scratch((count, 2, pitch), FLOAT32)
    launch(
        builder,
        "gemm/rounding",
        Operands({"a": operands["a"]} | Operands.of(words=(Sink.into(words), "KM"), blocks=(Sink.into(blocks), "KTM"))),
        groups=ceil_div(count * rows, _ROUNDING_THREADS),
        threads=_ROUNDING_THREADS,
        lanes={"a": "k"} if width == 4 else None,
        width=width,
        ragged=not divides(BLOCK, k),
        interleaved=interleaved,
    )
    return Operands.of(a=(words, "kM"), blocks=(blocks, "KTM"))
