"""Reads and writes the rows of an array that an array of indices names."""

from collections.abc import Iterator, Sequence
from math import prod

from wgpuops.ops.dtypes import INT32, wgsl_type
from wgpuops.ops.expression import Sink, Term, rearrange
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.checks import as_long
from wgpuops.ops.lowering.elementwise import launch_moves
from wgpuops.ops.lowering.operands import Labelled, Operands
from wgpuops.ops.lowering.shader import THREADS, bound_range, launch
from wgpuops.ops.lowering.windows import widest_axis, windows
from wgpuops.ops.view import View
from wgpuops.runtime.launch import Fault
from wgpuops.sizes import ceil_div, exceeds, same


def _table_windows(
    builder: Builder, table: View, axes: Sequence[int], most_rows: int = 1 << 32, first: int = 0
) -> Iterator[tuple[int, View]]:
    """Runs of rows, counted in C order over `axes`, that each fit one binding or will once another axis is cut."""
    limits, column = builder.capabilities, table.transpose(axes)
    fits = bound_range(table, limits)[1] <= limits.max_binding_bytes
    column_fits = bound_range(column, limits)[1] <= limits.max_binding_bytes // 2
    is_narrow = column_fits and widest_axis(table, list(range(table.ndim))) not in axes
    if ((fits or is_narrow) and column.size <= most_rows) or column.size == 1:
        yield first, table
        return
    axis = next(axis for axis in axes if table.shape[axis] > 1)
    for half in (table.slice(axis, 0, table.shape[axis] // 2), table.slice(axis, table.shape[axis] // 2, None)):
        yield from _table_windows(builder, half, axes, most_rows, first)
        first += half.transpose(axes).size


def gather(builder: Builder, sink: Sink, x: View, indices: View, axis: int, fault: Fault | None) -> None:
    """Without a `fault` to report, the indices must have been checked."""
    if not indices.ndim:
        indices, sink = indices.insert(0), sink.rearrange(lambda view: view.insert(axis))
    taken = range(axis, axis + indices.ndim)
    order = sink.view.order
    split = max(order.index(each) for each in taken)
    slower, faster = ([each for each in part if each not in taken] for part in (order[:split], order[split:]))
    sink = sink.rearrange(lambda view: view.transpose([*slower, *taken, *faster]).insert(0).insert(view.ndim + 1))
    in_x = [each if each <= axis else each - indices.ndim + 1 for each in (*slower, axis, *faster)]
    table = x.transpose(in_x).insert(0).insert(x.ndim + 1)
    outer, inner, middle = "b" * (len(slower) + 1), "c" * (len(faster) + 1), "k" * indices.ndim
    for first, rows in _table_windows(builder, table, [len(outer)]):
        operands = Operands.of(
            x=(rows, outer + "K" + inner), indices=(as_long(indices), middle), out=(sink, outer + middle + inner)
        )
        for part in windows(builder, operands.merged(), "bkc"):
            _gather_window(builder, part.merged(), first, x.shape[axis], None if first else fault)


def gather_aligned(builder: Builder, sink: Sink, x: View, indices: View, axis: int, fault: Fault | None) -> None:
    """Like `gather`, with an index for each element of the sink, whose other axes x broadcasts to."""
    shape, order = sink.view.shape, sink.view.order

    def walk(view: View) -> View:
        return view.transpose(order).insert(view.ndim).insert(0)

    outer, inner = "b" * (order.index(axis) + 1), "c" * (len(order) - order.index(axis))
    table = walk(x.broadcast_to((*shape[:axis], x.shape[axis], *shape[axis + 1 :])))
    picks, labels = as_long(walk(indices.broadcast_to(shape))), f"{outer}k{inner}"
    for first, rows in _table_windows(builder, table, [len(outer)]):
        operands = Operands.of(
            x=(rows, f"{outer}K{inner}"), indices=(picks, labels), out=(sink.rearrange(walk), labels)
        )
        for part in windows(builder, operands.merged(), "bkc"):
            _gather_window(builder, part.merged(), first, x.shape[axis], None if first else fault)


def _gather_window(builder: Builder, operands: Operands, first: int, rows: int, fault: Fault | None) -> None:
    lane_label, lanes = None, {}
    if operands.lanes("c") == 4 and "c" not in operands["indices"].labels:
        lane_label, lanes = "c", {"x": "c", "out": "c"}
    elif same(operands.size("c"), 1) and operands.lanes("k") == 4 and not first:
        lane_label, lanes = "k", {"indices": "k", "out": "k"}
    launch_moves(
        builder,
        "take",
        operands,
        4 if lanes else 1,
        lanes=lanes,
        params={"count": operands.view("out").size, "first": first, "rows": rows},
        fault=fault,
        type=wgsl_type(operands.view("x").dtype),
        lane_label=lane_label,
        partial=bool(first),
    )


def scatter(builder: Builder, target: View, rows: View, values: Term, picked: int, distinct: bool) -> None:
    """`rows` count over the first `picked` axes of the target. `values` has their shape, then the target's others.

    Unless the rows are known to be `distinct`, the last of equal ones wins, and a negative one stops every write.
    """
    order = target.order
    split = max(order.index(each) for each in range(picked))
    slower, faster = ([each for each in part if each >= picked] for part in (order[:split], order[split:]))

    def arranged(view: View, count: int) -> View:
        """The slower axes, the first `count`, then the faster ones; each group is led by an axis of size 1."""
        before, after = ([each - picked + count for each in part] for part in (slower, faster))
        view = view.transpose([*before, *range(count), *after])
        return view.insert(len(before) + count).insert(len(before)).insert(0)

    outer, inner, middle = "b" * (len(slower) + 1), "c" * (len(faster) + 1), "k" * (rows.ndim + 1)
    sources = Operands.of(
        rows=(rows.insert(0), middle),
        values=(rearrange(values, lambda view: arranged(view, rows.ndim)), outer + middle + inner),
    )
    row_axes = range(len(outer), len(outer) + picked + 1)
    most_rows = 1 << 32 if distinct else builder.capabilities.max_binding_bytes // 8
    for first, table in _table_windows(builder, arranged(target, picked), row_axes, most_rows):
        operands = Operands(sources, out=Labelled(Sink.into(table), outer + "t" * len(row_axes) + inner))
        for part in windows(builder, operands.merged(), "bkc"):
            _scatter_window(builder, part.merged(), first, distinct)


def _scatter_window(builder: Builder, operands: Operands, first: int, distinct: bool) -> None:
    is_claimed = not distinct and exceeds(operands.size("k"), 1)
    if is_claimed:
        claims = builder.scratch((operands.size("t") + 1,), INT32)
        claiming = Operands(rows=operands["rows"], claims=Labelled(Sink.into(claims), "W"))
        for clears in (True, False):
            groups = ceil_div(operands.size("k"), THREADS)
            launch(builder, "claim", claiming, groups=groups, params={"first": first}, atomic="claims", clears=clears)
        operands = Operands(operands, claims=Labelled(claims, "W"))
    count, width = prod(map(operands.size, "bkc")), operands.lanes("c")
    launch_moves(
        builder,
        "scatter",
        operands,
        width,
        count,
        lanes={"values": "c", "out": "c"} if width == 4 else None,
        params={"count": count, "first": first},
        width=width,
        claimed=is_claimed,
    )
