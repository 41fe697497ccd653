"""Winograd's convolution with 2 x 2 output tiles: 16 multiplications for 36 with a 3x3 kernel, 36 for 100 with 5x5."""

from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval

from wgpuops.ops.dtypes import FLOAT32
from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import dense_copy
from wgpuops.ops.lowering.gemm import multiply
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.lowering.sliding import Window, band_of
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.view import CHANNELS_LAST, View, ceil_div, dense

Matrix = tuple[tuple[float, ...], ...]

# Where the polynomials are evaluated, besides infinity. 2 with -1/2 loses fewer digits than 2 with -2.
_POINTS = {3: (0.0, 1.0, -1.0), 5: (0.0, 1.0, -1.0, 2.0, -0.5)}
# Transformed tiles are this large at most; more images or rows than that take turns.
_SCRATCH_BYTES = 64 << 20
# The transforms cost time for each channel, and the saving grows with their square.
_POSSIBLE_CHANNELS, _PAYING_CHANNELS = 32, 128


class Transforms(NamedTuple):
    filter: Matrix
    input: Matrix
    output: Matrix


@cache
def transforms(size: int) -> Transforms:
    """The Toom-Cook matrices. The divisions all go in the filter's, which is applied once."""
    points = _POINTS[size]
    bases = [polyfromroots([other for other in points if other != point]) for point in points]
    filters = [point ** np.arange(size) / polyval(point, basis) for point, basis in zip(points, bases, strict=True)]
    matrices = (
        [*filters, np.eye(size)[-1]],
        [*([*basis, 0] for basis in bases), polyfromroots(points)],
        [[*[1] * size, 0], [*points, 1]],
    )
    return Transforms(*(tuple(map(tuple, np.array(matrix, float).tolist())) for matrix in matrices))


def suits_winograd(window: Window) -> bool:
    return window.kernel in ((3, 3), (5, 5)) and window.stride == window.dilation == (1, 1)


def algorithms(builder: Builder, weight: View, window: Window, groups: int) -> tuple[str, ...]:
    """What "auto" may mean for this convolution, the likely winner first."""
    channels = min(weight.shape[0] // groups, weight.shape[1])
    fits = 16 * weight.size <= builder.capabilities.max_binding_bytes
    if not (suits_winograd(window) and fits and channels >= _POSSIBLE_CHANNELS):
        return ("direct",)
    return ("winograd", "direct") if channels >= _PAYING_CHANNELS else ("direct", "winograd")


def winograd(builder: Builder, sink: Sink, x: View, weight: View, window: Window, groups: int) -> None:
    """Takes what `convolve` takes."""
    matrices, cells = transforms(window.kernel[0]), window.kernel[0] + 1
    images, outputs, height, width = sink.view.shape
    channels, across, down = x.shape[1], ceil_div(width, 2), ceil_div(height, 2)

    def transformed_filters() -> View:
        filters = builder.scratch((cells, cells, weight.shape[1], 1, 1, outputs), FLOAT32)
        _to_tiles(builder, filters, weight.swap(0, 1), matrices.filter, Window(window.kernel))
        return filters

    def by_group(tiles: View) -> View:
        """[cell, cell, group, tile, channel]."""
        flat = tiles.reshape((cells, cells, tiles.size // (cells * cells * tiles.shape[-1]), tiles.shape[-1]))
        assert flat is not None
        return flat.unflatten(3, groups).swap(2, 3)

    filters = by_group(builder.packed(weight, "winograd", transformed_filters))
    if x.fastest_axis != 1 and channels >= 8:
        x = dense_copy(builder, x, CHANNELS_LAST)
    row_bytes = 4 * cells * cells * across * max(channels, outputs)
    rows_at_once = max(min(_SCRATCH_BYTES, builder.capabilities.max_binding_bytes) // row_bytes, 1)
    image_step, row_step = _even_step(images, rows_at_once // down), _even_step(down, rows_at_once)
    scratch = {
        name: builder.scratch((cells, cells, image_step, row_step, across, count), FLOAT32)
        for name, count in (("inputs", channels), ("products", outputs))
    }
    for image, row in product(range(0, images, image_step), range(0, down, row_step)):
        some_images = partial(View.slice, axis=0, start=image, stop=image + image_step)
        part, band, band_window = band_of(
            sink.rearrange(some_images), some_images(x), window, 2 * row, min(2 * (row + row_step), height)
        )
        shape = (cells, cells, band.shape[0], ceil_div(part.view.shape[2], 2), across)
        inputs, products = (
            dense((*shape, view.shape[-1]), FLOAT32)._replace(slot=view.slot) for view in scratch.values()
        )
        _to_tiles(builder, inputs, band, matrices.input, band_window)
        multiply(builder, Sink.into(by_group(products)), by_group(inputs), filters)
        _transform(builder, Operands.of(source=(products, "ABnyxc"), out=(part, "ncij")), matrices.output, {})


def _even_step(total: int, most: int) -> int:
    return ceil_div(total, ceil_div(total, max(most, 1)))


def _to_tiles(builder: Builder, tiles: View, image: View, matrix: Matrix, window: Window) -> None:
    _transform(builder, Operands.of(source=(image, "ncHW"), out=(Sink.into(tiles), "ABnyxc")), matrix, window.params)


def _transform(builder: Builder, operands: Operands, matrix: Matrix, params: dict[str, int]) -> None:
    for part in windows(builder, operands, "nc"):
        count = part.size("n") * part.size("y") * part.size("x") * part.size("c")
        # Few tiles are quicker spread over more threads, and 36 vectors would not fit a thread's registers.
        width = part.lanes("c") if count >= 4 * builder.capabilities.parallel_threads and len(matrix[0]) <= 4 else 1
        launch(
            builder,
            "winograd",
            part,
            groups=ceil_div(count // width, THREADS),
            lanes=dict.fromkeys(part, "c") if width == 4 else None,
            params=params,
            matrix=matrix,
            to_tiles=bool(params),
            width=width,
        )
