"""Direct convolution: as a stencil, as a plain matrix product, or as a product with patches read on the fly."""

from itertools import product
from typing import NamedTuple

from wgpuops.ops.dtypes import FLOAT16
from wgpuops.ops.expression import Scalar, Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute, dense_copy
from wgpuops.ops.lowering.gemm import gemm, multiply
from wgpuops.ops.lowering.gemm_geometry import Loader
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.sliding import Window, bands
from wgpuops.ops.lowering.stencil import stencil
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.view import View
from wgpuops.sizes import divides, exceeds, round_up, typical

# With one input channel in a group and fewer outputs than this, a GEMM tile would be mostly empty.
_FEW_OUTPUTS = 8
_MANY_CHANNELS = 8


class _Patches(NamedTuple):
    """What wgsl/gemm/patches.wgsl needs to know."""

    # Whether four channels load as one vector, and whether the last such hangs over the end.
    in_vectors: bool
    ragged: bool
    phased: bool


def convolve(builder: Builder, sink: Sink, x: View, weight: View, window: Window, groups: int) -> None:
    """`x` is [N, C, H, W], `weight` [O, C / groups, rows, columns] and the sink [N, O, height, width].

    `x` and the weight may have their groups as an axis of their own.
    """
    if not weight.size:
        compute(builder, sink, Scalar.of(0.0))
        return
    x = x.unflatten(1, groups) if x.ndim == 4 else x
    weight = weight.unflatten(0, groups) if weight.ndim == 4 else weight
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
        _multiply_patches(builder, band_sink, band, matrices, band_window)


def has_even_phases(builder: Builder, sink: Sink, x: View, window: Window) -> bool:
    """Whether the phases of a transposed convolution all have as many taps and outputs, and fit one dispatch."""
    sizes = zip((*window.kernel, *sink.view.shape[2:]), window.stride * 2, strict=True)
    work = 2 * x.shape[1] * window.taps
    even = window.dilation == (1, 1) and all(divides(stride, size) for size, stride in sizes)
    return even and next(bands(builder, sink, x, window, work))[0] is sink


def convolve_phases(builder: Builder, sink: Sink, x: View, weight: View, window: Window) -> None:
    """A transposed convolution with even phases, as one batch of products. `weight` is [C, O, rows, columns]."""
    (down, across), ((top, _), (left, _)) = window.stride, window.padding
    rows, columns = window.kernel[0] // down, window.kernel[1] // across
    padded = round_up(x.shape[1], 4)

    def by_phase() -> View:
        taps = builder.scratch((down * across, weight.shape[1], weight.shape[0], rows, columns), weight.dtype)
        for phase, (row, column) in enumerate(product(range(top, top + down), range(left, left + across))):
            own = weight.swap(0, 1).slice(2, row % down, None, down).slice(3, column % across, None, across)
            compute(builder, Sink.into(taps.select(0, phase)), own.slice(2, None, None, -1).slice(3, None, None, -1))
        return _as_matrices(builder, taps, padded)

    def split(view: View) -> View:
        height, width = view.shape[2:]
        return view.unflatten(3, width // across).unflatten(2, height // down).transpose((0, 3, 5, 1, 2, 4))

    _multiply_patches(
        builder,
        sink.rearrange(split),
        x.insert(1),
        builder.packed(weight, ("phases", window), by_phase).unflatten(0, down),
        Window((rows, columns), padding=((rows - 1, 0), (columns - 1, 0)), skips_padding=True),
        {"phases_y": down, "phases_x": across, "crop_top": top, "crop_left": left},
    )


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
    if window.taps > 1 or any(before > 0 for before, _ in window.padding):
        return None
    for axis, stride, (before, _) in zip((3, 4), window.stride, window.padding, strict=True):
        x = x.slice(axis, -before, None, stride).slice(axis, 0, out.shape[axis])
        if x.shape[axis] < out.shape[axis]:
            return None
    return x


def _multiply_patches(
    builder: Builder, sink: Sink, x: View, matrices: View, window: Window, phases: dict[str, int] | None = None
) -> None:
    """`x` is [N, groups, C, H, W]. With phases there is one group, and the others have two axes in its place."""
    batch = "bb" if phases else "b"
    operands = Operands.of(
        a=(x, "iGCHW" if phases else "ibCHW"), b=(matrices, f"{batch}kn"), out=(sink, f"i{batch}nyx")
    )
    for part in windows(
        builder, operands, "in" if phases else "ibn", lambda part: 2 * part.view("out").size * part.size("k")
    ):
        image, (height, width) = with_vector_channels(builder, part.view("a")), part.view("out").shape[-2:]
        channels, in_vectors = image.shape[2], image.holds_vectors(2)
        sizes = {"out_height": height, "out_width": width, "padded_channels": round_up(channels, 4)}
        patches = Loader(
            "gemm/patches.wgsl",
            along_k=True,
            vector=True,
            settings=_Patches(in_vectors, ragged=in_vectors and not divides(4, channels), phased=bool(phases)),
            waits=image.dtype == FLOAT16 and builder.capabilities.f16,
            has_gaps=window.skips_padding,
        )
        gemm(
            builder,
            Operands.of(
                a=(image, "NGCHW" if phases else "NbCHW"),
                b=(part.view("b"), f"{batch}kn"),
                out=(part.sink(), f"m{batch}nmm"),
            ).merged(),
            a=patches,
            lanes={"a": "C"} if in_vectors else None,
            params=window.params | sizes | (phases or {}),
        )


def with_vector_channels(builder: Builder, x: View) -> View:
    """Each pixel is read once for every tap and tile, which soon repays a copy with its channels in whole vectors."""
    channels = x.shape[2]
    shape = (*x.shape[:2], round_up(channels, 4), *x.shape[3:])
    if typical(channels) < _MANY_CHANNELS or x.holds_vectors(2):
        return x
    if exceeds(x._replace(shape=shape).nbytes, builder.capabilities.max_binding_bytes):
        return x
    copy = builder.scratch(shape, x.dtype, (0, 3, 4, 1, 2)).slice(2, 0, channels)
    compute(builder, Sink.into(copy), x)
    return copy
