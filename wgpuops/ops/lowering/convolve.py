"""Direct convolution: as a stencil, as a plain matrix product, or as a product with patches read on the fly."""

from wgpuops.ops.expression import Scalar, Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute, dense_copy
from wgpuops.ops.lowering.gemm import Loader, gemm, multiply
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.sliding import Window, bands
from wgpuops.ops.lowering.stencil import stencil
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.view import View
from wgpuops.sizes import round_up

# With one input channel in a group and fewer outputs than this, a GEMM tile would be mostly empty.
_FEW_OUTPUTS = 8
_MANY_CHANNELS = 8


def convolve(builder: Builder, sink: Sink, x: View, weight: View, window: Window, groups: int) -> None:
    """`x` is [N, C, H, W], `weight` [O, C / groups, rows, columns] and the sink [N, O, height, width].

    The weight may have its groups as a first axis of their own.
    """
    if not weight.size:
        compute(builder, sink, Scalar.of(0.0))
        return
    x, weight = x.unflatten(1, groups), weight.unflatten(0, groups) if weight.ndim == 4 else weight
    sink = sink.rearrange(lambda view: view.unflatten(1, groups))
    _, outputs, channels, _, _ = weight.shape
    if channels == 1 and outputs < _FEW_OUTPUTS:
        taps = builder.packed(weight, "taps", lambda: dense_copy(builder, weight.select(2, 0), (2, 3, 0, 1)))
        stencil(builder, sink, x.broadcast_to((*sink.view.shape[:3], *x.shape[3:])), window, "weighted", taps)
        return
    pixels = _pointwise_pixels(x, window, sink.view)
    padded = channels if pixels else round_up(channels, 4)
    matrices = builder.packed(weight, ("matrices", padded), lambda: _as_matrices(builder, weight, padded))
    if pixels:
        by_pixel = (1, 0, 3, 4, 2)
        repeated = matrices.insert(1, pixels.shape[0]).insert(2, pixels.shape[3])
        multiply(builder, sink.rearrange(lambda view: view.transpose(by_pixel)), pixels.transpose(by_pixel), repeated)
        return
    for band_sink, band, band_window in bands(builder, sink, x, window, 2 * channels * window.taps):
        operands = Operands.of(a=(band, "ibCHW"), b=(matrices, "bkn"), out=(band_sink, "ibnyx"))
        for part in windows(builder, operands, "ibn", lambda part: 2 * part.view("out").size * part.size("k")):
            _multiply_patches(builder, part, band_window)


def _as_matrices(builder: Builder, weight: View, padded_channels: int) -> View:
    """[groups, (row, column, channel), output], each row padded to whole vectors."""
    groups, outputs, channels, rows, columns = weight.shape
    whole = builder.scratch((groups, rows * columns * padded_channels, round_up(outputs, 4)), weight.dtype)
    if padded_channels > channels:
        compute(builder, Sink.into(whole), Scalar.of(0.0))
    matrices = whole.slice(2, 0, outputs)
    filled = matrices.unflatten(1, rows).unflatten(2, columns).slice(3, 0, channels)
    compute(builder, Sink.into(filled), weight.transpose((0, 3, 4, 2, 1)))
    return matrices


def _pointwise_pixels(x: View, window: Window, out: View) -> View | None:
    """The pixel under each output, if the kernel is 1x1 and never reads padding."""
    for axis, stride, (before, _) in zip((3, 4), window.stride, window.padding, strict=True):
        x = x.slice(axis, -before, None, stride).slice(axis, 0, out.shape[axis])
        if window.taps > 1 or before > 0 or x.shape[axis] < out.shape[axis]:
            return None
    return x


def _multiply_patches(builder: Builder, part: Operands, window: Window) -> None:
    x, (height, width) = part.view("a"), part.view("out").shape[3:]
    channels = x.shape[2]
    if channels >= _MANY_CHANNELS and x.fastest_axis != 2:
        # Each pixel is read once for every tap and tile, which soon repays a copy to channels-last.
        x = dense_copy(builder, x, (0, 3, 4, 1, 2))
    gemm(
        builder,
        Operands.of(a=(x, "NbCHW"), b=(part.view("b"), "bkn"), out=(part.sink(), "mbnmm")).merged(),
        a=Loader("gemm/patches.wgsl", along_k=True, vector=True),
        lanes={"a": "C"} if channels % 4 == 0 and x.holds_vectors(2) else None,
        params=window.params | {"out_height": height, "out_width": width, "padded_channels": round_up(channels, 4)},
    )
