"""Rows times a quantised weight, which is dequantised in registers and never stored."""

from functools import partial
from typing import NamedTuple

from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.gemm import product_work
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.quantized_gemm import multiply_many_rows
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.lowering.windows import oversized, windows
from wgpuops.ops.view import View
from wgpuops.sizes import ceil_div, exceeds, rely_on, typical

# Outputs whose words lie side by side, so that one vector holds four outputs and a workgroup's reads are contiguous.
PANEL = 16
# The inputs that a thread of the row kernel takes in one step. Rows of codes are padded to the first.
SPANS = (32, 16, 8)
# With more rows than this, arithmetic outweighs reading the weight and the GEMM core is quicker.
_FEW_ROWS = 16
_REGISTERS_FOR_FOUR_ROWS = 128


class Quantization(NamedTuple):
    bits: int
    panel: int = PANEL


def multiply_quantized(
    builder: Builder, sink: Sink, x: View, codes: View, scales: View, offsets: View | None, bits: int, block_size: int
) -> None:
    """[..., k] times the weight into [..., n]. The weight's arrays are [panels, words or blocks, PANEL]."""
    weights = Operands.of(b=(codes, "PKL"), scales=(scales, "PKL"), offsets=(offsets, "PKL"))
    if oversized(builder, weights) and codes.shape[0] > 1:
        middle = codes.shape[0] // 2
        for start, stop in ((0, middle), (middle, codes.shape[0])):
            cut = partial(View.slice, axis=0, start=start, stop=stop)
            half = sink.rearrange(partial(View.slice, axis=-1, start=start * PANEL, stop=stop * PANEL))
            multiply_quantized(builder, half, x, cut(codes), cut(scales), offsets and cut(offsets), bits, block_size)
        return
    rows = "b" + "m" * x.ndim
    sink = sink.rearrange(lambda view: view.insert(0).insert(0))
    operands = Operands(weights | Operands.of(a=(x.insert(0).insert(0), rows + "k"), out=(sink, rows + "n")))
    span = next((span for span in SPANS if block_size % span == 0), None)
    lanes, params = dict.fromkeys(weights, "L"), {"block_size": block_size}
    for window in windows(builder, operands.merged(), "m", product_work):
        part = window.merged()
        m, n, k = map(part.size, "mnk")
        usual = typical(m)
        kernels = ("tiles",) if usual > 4 * _FEW_ROWS else ("tiles", "rows") if usual > _FEW_ROWS else ("rows", "tiles")
        if span is None or builder.choose("kernel", kernels) == "tiles":
            multiply_many_rows(builder, part, Quantization(bits), block_size)
            continue
        rely_on(m <= 4 * _FEW_ROWS)
        is_one = not exceeds(m, 1)
        most_rows = 4 if builder.capabilities.registers >= _REGISTERS_FOR_FOUR_ROWS else 2
        at_once, width = 1 if is_one else most_rows, part.lanes("n")
        groups = ceil_div(n, PANEL) * ceil_div(m, at_once)
        # With panels enough to fill the device, smaller workgroups all run at once and exchange less.
        threads = THREADS // 2 if is_one and groups * THREADS >= 3 * builder.capabilities.parallel_threads else THREADS
        team = threads * 4 // PANEL
        launch(
            builder,
            "quantized/rows",
            part,
            groups=groups,
            threads=threads,
            lanes=lanes | ({} if k % span else {"a": "k"}) | ({"out": "n"} if width == 4 else {}),
            params=params | {"team": team, "team_stride": threads // team},
            flops=product_work(part),
            trips=ceil_div(k, team * span) + team,
            quantization=Quantization(bits),
            rows=at_once,
            span=span,
            ragged=k % span != 0,
            width=width,
        )
