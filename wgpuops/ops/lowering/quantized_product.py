"""Rows times a quantised weight, which is dequantised in registers and never stored."""

from functools import partial

from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.gemm import product_work
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.quantized_gemm import multiply_many_rows
from wgpuops.ops.lowering.row_product import PANEL, SPANS, Quantization, Streamed, multiply_rows
from wgpuops.ops.lowering.windows import oversized, windows
from wgpuops.ops.view import View
from wgpuops.sizes import rely_on, round_up, typical

# With more rows than this, arithmetic outweighs reading the weight and the GEMM core is quicker.
_FEW_ROWS = 16


def _in_steps(block_size: int, inputs: int) -> int:
    """One block may as well be a whole number of steps long."""
    return round_up(block_size, SPANS[0]) if block_size == inputs else block_size


def streamed_codes(
    codes: View, scales: View, offsets: View | None, bits: int, block_size: int, inputs: int
) -> Streamed | None:
    arrays = Operands.of(b=(codes, "PKL"), scales=(scales, "PKL"), offsets=(offsets, "PKL"))
    block_size = _in_steps(block_size, inputs)
    spans = tuple(span for span in SPANS if block_size % span == 0)
    return Streamed(arrays, "L", spans, Quantization(bits), block_size) if spans else None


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
    streamed = streamed_codes(codes, scales, offsets, bits, block_size, x.shape[-1])
    for window in windows(builder, operands.merged(), "m", product_work):
        part = window.merged()
        m = part.size("m")
        usual = typical(m)
        kernels = ("tiles",) if usual > 4 * _FEW_ROWS else ("tiles", "rows") if usual > _FEW_ROWS else ("rows", "tiles")
        if streamed is None or builder.choose("kernel", kernels) == "tiles":
            multiply_many_rows(builder, part, Quantization(bits), _in_steps(block_size, x.shape[-1]))
            continue
        rely_on(m <= 4 * _FEW_ROWS)
        multiply_rows(builder, part, [streamed])
