"""Softmax and the norms: each row is scaled by statistics of that row."""

from collections.abc import Sequence
from math import prod
from typing import Literal

from wgpuops.ops.dtypes import FLOAT32
from wgpuops.ops.expression import Expr, Scalar, Sink, Term
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.reduce import reduce
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.view import View
from wgpuops.sizes import ceil_div, exceeds, least, next_power_of_two, typical, varies

# "masked_softmax" gives zeros for a row that is all -inf, as attention needs; "softmax" gives NaN.
RowOp = Literal["softmax", "masked_softmax", "log_softmax", "layer_norm", "rms_norm", "unit_length"]

# The moves that a thread may hold in registers, for each width. Each count is another pipeline.
# Any more spill, which can be several times slower than reading the row twice.
_ITEM_COUNTS = {4: (1, 2, 4, 8), 1: (4, 8, 20, 32)}
_USUAL_ITEMS = {4: 4, 1: 20}
# Rows that lie side by side are read this many at once, which fills a memory sector.
_NEIGHBOURS = 8

_FROM_TOP_AND_SUM = {
    "softmax": "nan_unless_softmax_exists(exp({0} - {1}) / {2}, {2})",
    "masked_softmax": "select(0.0, nan_unless_softmax_exists(exp({0} - {1}) / {2}, {2}), is_nonzero({2}))",
    "log_softmax": "nan_unless_softmax_exists(({0} - {1}) - log({2}), {2})",
}


def normalize_rows(builder: Builder, sink: Sink, x: View, axes: Sequence[int], how: RowOp, eps: float = 0.0) -> None:
    """A row is everything along `axes`. The sink has the shape of `x`."""
    limits = builder.capabilities
    order = sorted(x.order, key=lambda axis: axis in axes)
    kept = x.ndim - len(axes)
    labels = "o" * (kept + 1) + "r" * (len(axes) + 1)
    operands = Operands.of(source=(x, ""), out=(sink, ""))
    operands = Operands(
        {
            name: each.rearrange(lambda view: view.transpose(order).insert(kept).insert(0), labels)
            for name, each in operands.items()
        }
    ).merged()
    side_by_side = x.fastest_axis is not None and x.fastest_axis not in axes
    width = 1 if side_by_side else operands.lanes("r")
    length = operands.size("r") // width
    rows_at_once = min(next_power_of_two(typical(operands.size("o"))), _NEIGHBOURS) if side_by_side else 1
    most_items = _ITEM_COUNTS[width][-1]
    threads = 1024 if exceeds(length * rows_at_once, THREADS * most_items) else THREADS
    is_long = exceeds(4 * operands.size("r") * _NEIGHBOURS, limits.max_binding_bytes)
    if threads > limits.library_invocations or is_long or exceeds(length * rows_at_once, threads * most_items):
        _in_passes(builder, sink, x, axes, how, eps)
        return
    # With few rows, spread each over more threads: the time is then latency, not bandwidth.
    usual = _USUAL_ITEMS[width] if typical(x.size) >= 16 * limits.parallel_threads else _ITEM_COUNTS[width][0]
    largest_team = threads // rows_at_once
    if varies(length):
        # The team follows the length, so one shader serves every row that the largest team can hold.
        items = next(n for n in _ITEM_COUNTS[width] if n >= usual and not exceeds(length, n * largest_team))
        team = least(next_power_of_two(ceil_div(length, items)), largest_team)
    else:
        team = min(next_power_of_two(ceil_div(length, usual)), largest_team)
        items = next(count for count in _ITEM_COUNTS[width] if count * team >= length)
    for part in windows(builder, operands, "o"):
        launch(
            builder,
            "rows",
            part,
            groups=ceil_div(part.size("o"), threads // team),
            threads=threads,
            lanes={"source": "r", "out": "r"} if width == 4 else None,
            params={"team": team, "team_stride": threads // team if side_by_side else 1, "eps": eps},
            how=how,
            width=width,
            items=items,
        )


def _in_passes(builder: Builder, sink: Sink, x: View, axes: Sequence[int], how: RowOp, eps: float) -> None:
    """For rows too long for a workgroup's registers: reduce, then scale."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    share = Scalar.of(1 / prod(x.shape[axis] for axis in axes))

    def statistic() -> tuple[Sink, View]:
        """One number for each row: where to write it, and how it looks from each element."""
        spread = each_row = builder.scratch([x.shape[axis] for axis in kept], FLOAT32, x.transpose(kept).order)
        for axis in sorted(axes):
            spread = spread.insert(axis, x.shape[axis])
        return Sink.into(each_row), spread

    if how in _FROM_TOP_AND_SUM:
        (top_sink, top), (sum_sink, total) = statistic(), statistic()
        finite = Expr("max({0}, lowest_float())", (x,), FLOAT32)
        reduce(builder, top_sink, finite, axes, "softmax", sum_sink, Expr("exp({0} - {1})", (x, finite), FLOAT32))
        compute(builder, sink, Expr(_FROM_TOP_AND_SUM[how], (x, top, total), FLOAT32))
        return
    centred: Term = x
    squares_sink, squares = statistic()
    if how == "layer_norm":
        # Measuring from the first element removes a large mean before anything is rounded.
        first = x._replace(strides=tuple(0 if axis in axes else stride for axis, stride in enumerate(x.strides)))
        shifted, (mean_sink, mean) = Expr("{0} - {1}", (x, first), FLOAT32), statistic()
        reduce(builder, mean_sink, shifted, axes, "moments", squares_sink)
        centred = Expr("{0} - {1}", (shifted, mean), FLOAT32)
    else:
        reduce(builder, squares_sink, Expr("{0} * {0}", (x,), FLOAT32), axes, "sum")
    scaled = "{0} / max_or_nan(square_root({1}), {2})" if how == "unit_length" else "{0} * inverseSqrt({1} * {3} + {2})"
    compute(builder, sink, Expr(scaled, (centred, squares, Scalar.of(eps), share), FLOAT32))
