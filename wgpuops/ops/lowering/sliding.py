"""The geometry of a window that slides over images, shared by convolution and pooling."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from wgpuops.ops.arguments import Padding
from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.view import CHANNELS_LAST, Shape, View
from wgpuops.sizes import ceil_div, exceeds, greatest, least

Pair = tuple[int, int]


class Window(NamedTuple):
    """Pairs are (rows, columns). Kernels take the output's size from their sink, and padding may be negative."""

    kernel: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = ((0, 0), (0, 0))
    # In a transposed convolution the padding holds no zeros to multiply: it is where no input lands.
    skips_padding: bool = False

    @property
    def taps(self) -> int:
        return self.kernel[0] * self.kernel[1]

    def reach(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilation[axis] + 1

    @property
    def params(self) -> dict[str, int]:
        (top, bottom), (left, right) = self.padding
        names = ("kernel_height", "kernel_width", "stride_y", "stride_x", "dilation_y", "dilation_x")
        sizes = dict(zip(names, (*self.kernel, *self.stride, *self.dilation), strict=True))
        return sizes | {"top": top, "bottom": bottom, "left": left, "right": right}

    def output_size(self, op: str, image: Shape, ceil_mode: bool = False) -> Pair:
        sizes = []
        for axis, (size, stride, (before, after)) in enumerate(zip(image[-2:], self.stride, self.padding, strict=True)):
            room = size + before + after - self.reach(axis)
            steps = ceil_div(room, stride) if ceil_mode else room // stride
            if steps < 0 or not size:
                raise ValueError(
                    f"{op}: a {self.kernel} kernel with dilation {self.dilation} does not fit "
                    f"an input of shape {image} with padding {self.padding}"
                )
            # A window that rounding up adds may not start in the padding.
            if ceil_mode:
                steps = least(steps, greatest(room // stride, (size + before - 1) // stride))
            sizes.append(steps + 1)
        return sizes[0], sizes[1]


def batched(view: View) -> View:
    return view.insert(0) if view.ndim == 3 else view


def channels_last_order(ndim: int) -> tuple[int, ...]:
    return CHANNELS_LAST if ndim == 4 else (1, 2, 0)


def planes_fit(builder: Builder, *images: View) -> bool:
    """Whether one channel of each (N, C, H, W) array fits a binding; or all of them, where they are interleaved."""
    limits = builder.capabilities
    planes = (each.transpose((1, 2, 3) if each.fastest_axis == 1 else (2, 3)) for each in images)
    return not any(
        exceeds(4 * plane.size + limits.binding_alignment + 16, limits.max_binding_bytes) for plane in planes
    )


def bands(
    builder: Builder, sink: Sink, x: View, window: Window, work_per_output: int
) -> Iterator[tuple[Sink, View, Window]]:
    """Cut images that are too large for one binding or one submission into bands of rows, overlapping as needed."""
    limits, images, rows = builder.capabilities, x.shape[0], sink.view.shape[-2]
    nbytes = greatest(x.nbytes // images, 4 * sink.view.size // images) + limits.binding_alignment
    work = sink.view.size // images * work_per_output
    if not (exceeds(nbytes, limits.max_binding_bytes) or exceeds(work, limits.max_work)) or rows == 1:
        yield sink, x, window
        return
    for start, stop in ((0, rows // 2), (rows // 2, rows)):
        yield from bands(builder, *band_of(sink, x, window, start, stop), work_per_output)


def band_of(sink: Sink, x: View, window: Window, start: int, stop: int) -> tuple[Sink, View, Window]:
    """Some rows of the output, the rows of `x` that they read, and the window that joins the two."""
    (top, bottom), sides = window.padding
    first_read = start * window.stride[0] - top
    first = least(greatest(first_read, 0), x.shape[-2] - 1)
    last = least(greatest((stop - 1) * window.stride[0] - top + window.reach(0), first + 1), x.shape[-2])
    return (
        sink.rearrange(partial(View.slice, axis=-2, start=start, stop=stop)),
        x.slice(-2, first, last),
        window._replace(padding=((first - first_read, bottom), sides)),
    )
