"""Depthwise transposed convolution in one pass of the stencil kernel, with each thread covering whole strides."""

from collections import defaultdict
from itertools import product

from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import dense_copy
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.lowering.sliding import Pair, Window
from wgpuops.ops.lowering.stencil import Uses
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.view import View
from wgpuops.sizes import ceil_div, greatest, pinned, typical

# What one thread may unroll and keep in registers.
_MOST_STEPS, _MOST_OUTPUTS = 128, 16


def can_spread(builder: Builder, sink: Sink, x: View, window: Window) -> bool:
    image_bytes = (
        greatest(x.nbytes // x.shape[0], 4 * sink.view.size // x.shape[0]) + builder.capabilities.binding_alignment
    )
    small = window.taps <= _MOST_STEPS and window.stride[0] * window.stride[1] <= _MOST_OUTPUTS
    return small and image_bytes <= builder.capabilities.max_binding_bytes


def _pixel_uses(window: Window, block: Pair) -> tuple[Pair, Uses]:
    """How far above and left of its own pixel a block starts to read, and the outputs and taps that use each pixel."""
    meetings = []
    for axis in (0, 1):
        pairs = product(range(block[axis]), range(window.kernel[axis]))
        reaches = [
            (output + window.padding[axis][0] - tap * window.dilation[axis], output, tap) for output, tap in pairs
        ]
        stride = window.stride[axis]
        meetings.append([(reach // stride, output, tap) for reach, output, tap in reaches if reach % stride == 0])
    top, left = (-min(each)[0] for each in meetings)
    uses = defaultdict(list)
    for (row, y, u), (column, x, v) in product(*meetings):
        uses[row + top, column + left].append((y, x, u, v))
    return (top, left), tuple((pixel, tuple(uses[pixel])) for pixel in sorted(uses))


def spread(builder: Builder, sink: Sink, x: View, weight: View, window: Window) -> None:
    """`x` is [N, C, H, W], the sink likewise, and `weight` [C, rows, columns]."""
    planar = sink.view.fastest_axis != 1
    weights = builder.packed(weight, "taps", lambda: dense_copy(builder, weight, (1, 2, 0)))
    operands = Operands.of(image=(x, "ncHW"), weights=(weights, "cUV"), out=(sink, "ncyx"))
    for part in windows(builder, operands, "nc"):
        width = 1 if planar else part.lanes("c")
        (down, across), outputs = window.stride, typical(part.view("out").size)
        most = min(_MOST_OUTPUTS, max(outputs // builder.capabilities.parallel_threads, 1)) // width
        rows = max(min(most // (down * across), _MOST_STEPS // window.taps), 1)
        block = (down << (rows.bit_length() - 1), across)
        (top, left), unrolled = _pixel_uses(pinned(window), block)
        blocks = ceil_div(part.size("y"), block[0]) * ceil_div(part.size("x"), block[1])
        launch(
            builder,
            "stencil",
            part,
            groups=ceil_div(part.size("n") * part.size("c") // width * blocks, THREADS),
            lanes=dict.fromkeys(part, "c") if width == 4 else None,
            params={"top": top, "left": left},
            flops=2 * window.taps * part.view("image").size,
            how="weighted",
            type="f32",
            width=width,
            planar=planar,
            block=block,
            unrolled=unrolled,
            skips_padding=True,
            clamped=False,
            spread=window.stride,
        )
