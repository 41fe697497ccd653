"""Rows of a quantised table, dequantised as they are read."""

from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.checks import as_long
from wgpuops.ops.lowering.elementwise import launch_moves
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.row_product import PANEL, Quantization
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.view import Shape, View
from wgpuops.runtime.launch import Fault


def gather_quantized(
    builder: Builder,
    sink: Sink,
    indices: View,
    codes: View,
    scales: View,
    offsets: View | None,
    shape: Shape,
    bits: int,
    block_size: int,
    fault: Fault | None,
) -> None:
    tables = {name: view for name, view in {"b": codes, "scales": scales, "offsets": offsets}.items() if view}
    panel_bytes = max(view.select(0, 0).nbytes for view in tables.values())
    at_once = max((builder.capabilities.max_binding_bytes - builder.capabilities.binding_alignment) // panel_bytes, 1)
    labels = "i" * (indices.ndim + 1)
    for first in range(0, codes.shape[0], at_once):
        operands = Operands.of(
            **{name: (view.slice(0, first, first + at_once), "PKL") for name, view in tables.items()},
            indices=(as_long(indices.insert(0)), labels),
            out=(sink.rearrange(lambda view: view.insert(0)), labels + "k"),
        )
        for part in windows(builder, operands.merged(), "i"):
            launch_moves(
                builder,
                "quantized/take",
                part.merged(),
                1,
                lanes=dict.fromkeys(tables, "L"),
                params={"first": first * PANEL, "rows": shape[0], "block_size": block_size},
                fault=None if first else fault,
                quantization=Quantization(bits),
            )
