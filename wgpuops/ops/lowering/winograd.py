"""Winograd's convolution. A 3x3 kernel takes 16 multiplications for 2 x 2 outputs, or 36 for 4 x 4.

In a transformed tile of 6 x 6, every output is rounded as coarsely as the largest terms, also those that it does not
read. So such a tile has one more cell, its margin. For an input channel, that is the least of the outputs' windows'
largest values, less a share of the tile's largest; for a filter, the channel's largest weight. The product sums these
over the channels like any cell. Where the sum is negative, or any result is not finite, the last transform convolves
the tile directly.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import pairwise, product
from math import inf
from typing import Literal, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval

from wgpuops.ops.dtypes import FLOAT32
from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.arithmetics import FLOATS, Arithmetic
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import dense_copy
from wgpuops.ops.lowering.gemm import multiply
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import launch
from wgpuops.ops.lowering.sliding import Window, band_of
from wgpuops.ops.lowering.tiles import DISPATCH_CYCLES, least_cycles
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.view import CHANNELS_LAST, Shape, View, dense
from wgpuops.runtime.capabilities import Capabilities
from wgpuops.sizes import ceil_div, pinned, rely_on, round_up, typical, varies

Matrix = tuple[tuple[float, ...], ...]

# By the side of a transformed tile: where the polynomials are evaluated, besides infinity.
# The usual 1 and 2 lose five times as many digits as 3/4 and 3/2.
_POINTS = {4: (0.0, 1.0, -1.0), 6: (0.0, 0.75, -0.75, 1.5, -1.5)}
# The side of the tile of outputs that each algorithm makes at once.
TILE_SIDES = {"winograd": 2, "winograd 4x4": 4}
# Transformed tiles are this large at most; more images or rows than that take turns.
_SCRATCH_BYTES = 64 << 20
# In a plan for many sizes, they may grow to this many times that.
_MOST_GROWTH = 4
# With fewer channels the transforms outweigh the saving. With more, a 6 x 6 tile's error nears 1e-5.
_FEWEST_CHANNELS, _MOST_CHANNELS = 16, 512
# Bytes of transformed tiles that a device moves in a cycle, for each thread that it takes to fill it.
_BYTES_PER_THREAD_CYCLE = 0.03
# Transformed filters are kept. For so few pixels, that memory has to buy this much speed.
_FEW_PIXELS, _WORTH_THE_MEMORY = 4096, 1.5
_SMALL_WORKGROUP = 64
# A tile may be this many times one of its windows: half the channels, within these bounds, since activations are
# sparser where there are more. Trained ResNets reach 18 on photos with 64 channels, and 44 with 512.
_WINDOW_RATIOS = 32, 128
# One tap of a filter may be this many times another, summed over the channels. Those ResNets reach 7.
_TAP_RATIO = 32


class Transforms(NamedTuple):
    filter: Matrix
    input: Matrix
    output: Matrix


@cache
def transforms(kernel: int, side: int) -> Transforms:
    """The Toom-Cook matrices. The divisions all go in the filter's, which is applied once."""
    points = _POINTS[kernel + side - 1]
    bases = [polyfromroots([other for other in points if other != point]) for point in points]
    filters = [point ** np.arange(kernel) / polyval(point, basis) for point, basis in zip(points, bases, strict=True)]
    matrices = (
        [*filters, np.eye(kernel)[-1]],
        [*([*basis, 0] for basis in bases), polyfromroots(points)],
        [[*(point**power for point in points), power == side - 1] for power in range(side)],
    )
    return Transforms(*(tuple(map(tuple, np.array(matrix, float).tolist())) for matrix in matrices))


def _has_margin(size: int) -> bool:
    """In a transformed tile of 4 x 4, no output is made from an input outside its window."""
    return size > 4


def suits_winograd(window: Window) -> bool:
    return window.kernel in ((3, 3), (5, 5)) and window.stride == window.dilation == (1, 1)


def can_repair(limits: Capabilities, weight: Shape) -> bool:
    """Whether a thread may loop for long enough to convolve a tile directly."""
    return (weight[1] + 2) * weight[2] < limits.max_loop_trips


def algorithms(
    limits: Capabilities,
    out: Shape,
    weight: Shape,
    window: Window,
    groups: int,
    arithmetics: Sequence[Arithmetic] = (FLOATS,),
) -> list[str]:
    """What "auto" may mean for this convolution, the default first. A direct one may use any of `arithmetics`."""
    if not suits_winograd(window) or min(typical((weight[1], out[1] // groups))) < _FEWEST_CHANNELS:
        return ["direct"]
    (images, all_outputs, height, width), weight = typical(out), pinned(weight)
    channels, outputs, pixels = weight[1], all_outputs // groups, images * height * width

    sizes = groups, pixels, outputs, channels * window.taps
    costs = {"direct": min(least_cycles(*sizes, limits, each) for each in arithmetics)}
    for name, side in TILE_SIDES.items():
        cells = window.kernel[0] + side - 1
        filters = (cells * cells + _has_margin(cells)) * channels * all_outputs
        if cells not in _POINTS or (cells > 4 and channels > _MOST_CHANNELS) or 4 * filters > limits.max_binding_bytes:
            continue
        if not can_repair(limits, weight):
            continue
        tiles = images * ceil_div(height, side) * ceil_div(width, side)
        moved = 4 * (pixels + cells * cells * tiles) * (channels + outputs) * groups
        costs[name] = least_cycles(cells * cells * groups, tiles, outputs, channels, limits) + 2 * DISPATCH_CYCLES
        costs[name] += moved / (_BYTES_PER_THREAD_CYCLE * limits.parallel_threads)
        costs[name] *= _WORTH_THE_MEMORY if pixels < _FEW_PIXELS else 1
        if filters > 4 * pixels * (channels + outputs) * groups:
            costs[name] = inf
    return sorted(costs, key=costs.__getitem__)


def winograd(builder: Builder, sink: Sink, x: View, weight: View, window: Window, groups: int, side: int) -> None:
    """Takes what `convolve` takes, and the side of a tile of outputs."""
    matrices, size = transforms(window.kernel[0], side), window.kernel[0] + side - 1
    cells = size * size + _has_margin(size)
    images, outputs, height, width = sink.view.shape
    channels, across, down = x.shape[1], ceil_div(width, side), ceil_div(height, side)
    # Rows of whole vectors keep the product aligned. What it makes of the surplus outputs is never read.
    in_pitch, out_pitch = (round_up(count, 4) if groups == 1 else count for count in (channels, outputs))

    def transformed_filters() -> View:
        filters = builder.scratch((cells, weight.shape[1], 1, 1, out_pitch), FLOAT32)
        used = filters.slice(4, 0, outputs)
        operands = Operands.of(source=(weight.swap(0, 1), "ncHW"), out=(Sink.into(used), "Anyxc"))
        _transform(builder, "filters", operands, matrices.filter, side, Window(window.kernel).params)
        _judge_filters(builder, used.select(0, cells - 1).select(1, 0).select(1, 0), weight, _has_margin(size))
        return filters

    def by_group(tiles: View) -> View:
        """[cell, group, tile, channel]."""
        flat = tiles.reshape((cells, tiles.size // (cells * tiles.shape[-1]), tiles.shape[-1]))
        assert flat is not None
        return flat.unflatten(2, groups).swap(1, 2)

    filters = by_group(builder.packed(weight, ("winograd", side), transformed_filters))
    if x.fastest_axis != 1 and channels >= 8:
        x = dense_copy(builder, x, CHANNELS_LAST)
    window_ratio = float(np.clip(typical(weight.shape[1]) / 2, *_WINDOW_RATIOS))
    row_bytes = 4 * cells * across * max(in_pitch, out_pitch)
    rows_at_once = max(min(_SCRATCH_BYTES, builder.capabilities.max_binding_bytes) // typical(row_bytes), 1)
    image_step, image_edges = _turns(images, rows_at_once // typical(down))
    row_step, row_edges = _turns(down, rows_at_once)
    rely_on(image_step * row_step * row_bytes <= _MOST_GROWTH * max(_SCRATCH_BYTES, typical(row_bytes)))
    scratch = {
        name: builder.scratch((cells, image_step, row_step, across, count), FLOAT32)
        for name, count in (("inputs", in_pitch), ("products", out_pitch))
    }
    bands = pairwise([*(side * row for row in row_edges), height])
    for (start, stop), rows in product(pairwise([*image_edges, images]), bands):
        some_images = partial(View.slice, axis=0, start=start, stop=stop)
        part, band, band_window = band_of(sink.rearrange(some_images), some_images(x), window, *rows)
        shape = (cells, band.shape[0], ceil_div(part.view.shape[2], side), across)
        inputs, products = (
            dense((*shape, view.shape[-1]), FLOAT32)._replace(slot=view.slot) for view in scratch.values()
        )
        inputs = inputs.slice(4, 0, channels)
        operands = Operands.of(source=(band, "ncHW"), out=(Sink.into(inputs), "Anyxc"))
        margins = {"rows": part.view.shape[2], "columns": width, "least_share": 1 / window_ratio}
        _transform(builder, "inputs", operands, matrices.input, side, {**band_window.params, **margins})
        multiply(builder, Sink.into(by_group(products)), by_group(inputs), filters)
        operands = Operands.of(
            source=(products.slice(4, 0, outputs).unflatten(4, groups), "Anyxcc"),
            image=(band.unflatten(1, groups).insert(2, outputs // groups), "nccCHW"),
            weight=(weight.unflatten(0, groups), "ccCUV"),
            out=(part.rearrange(lambda view: view.unflatten(1, groups)), "nccij"),
        )
        _transform(builder, "outputs", operands.merged(), matrices.output, side, band_window.params)


def _turns(total: int, most: int) -> tuple[int, Sequence[int]]:
    """The longest of some even turns, and where each starts. Their number stays as it is when the total varies."""
    count = ceil_div(typical(total), max(most, 1))
    step = ceil_div(total, count)
    return step, [turn * total // count for turn in range(count)] if varies(total) else range(0, total, step)


def _judge_filters(builder: Builder, last_cell: View, weight: View, has_margin: bool) -> None:
    for part in windows(builder, Operands.of(weight=(weight, "cCUV"), out=(Sink.into(last_cell), "Cc")), "c"):
        launch(
            builder,
            "winograd_filters",
            part,
            groups=ceil_div(part.size("c"), _SMALL_WORKGROUP),
            threads=_SMALL_WORKGROUP,
            params={"least_share": 1 / _TAP_RATIO},
            taps=weight.shape[2],
            has_margin=has_margin,
        )


def _transform(
    builder: Builder,
    stage: Literal["filters", "inputs", "outputs"],
    operands: Operands,
    matrix: Matrix,
    side: int,
    params: Mapping[str, float],
) -> None:
    for part in windows(builder, operands, "nc"):
        count = part.size("n") * part.size("y") * part.size("x") * part.size("c")
        # Few tiles are quicker spread over more threads, and 36 vectors would not fit a thread's registers.
        in_vectors = typical(count) >= 4 * builder.capabilities.parallel_threads and len(matrix[0]) <= 4
        width = part.lanes("c") if in_vectors and stage != "outputs" else 1
        launch(
            builder,
            "winograd",
            part,
            groups=ceil_div(count // width, _SMALL_WORKGROUP),
            threads=_SMALL_WORKGROUP,
            lanes=dict.fromkeys(part, "c") if width == 4 else None,
            params=params,
            side=side,
            matrix=matrix,
            stage=stage,
            has_margin=_has_margin(len(matrix[0])),
            width=width,
        )
