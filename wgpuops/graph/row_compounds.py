"""A product of one row takes in the norm before it, and another product of that row which it gates."""

from typing import NamedTuple

from wgpuops.graph.compounds import Schedule
from wgpuops.graph.products import Product
from wgpuops.ops.expression import RESULT, Sink, Term, as_stored, plus, substitute, views
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.row_product import PARTNER, Norm, Streamed, multiply_rows
from wgpuops.ops.normalization import LAYER_NORM, RMS_NORM
from wgpuops.ops.view import View
from wgpuops.sizes import exceeds, same, varies


class RowProduct(NamedTuple):
    """One row times one weight or two. Its arrays have one axis."""

    positions: tuple[int, ...]
    x: View
    weights: tuple[Streamed, ...]
    sink: Sink
    norm: Norm | None = None

    def fits(self, schedule: Schedule) -> bool:
        arrays = [each.arrays for each in (*self.weights, self.norm) if each]
        read = [self.x, *(group.view(name) for group in arrays for name in group), *views(self.sink.value)]
        fits = len(read) < schedule.limits.max_storage_buffers and schedule.can_bind(read, [self.sink.view])
        return fits and schedule.can_move(self.positions)

    def lower(self, builder: Builder) -> None:
        sink = self.sink.rearrange(lambda view: view.insert(0).insert(0))
        operands = Operands.of(a=(self.x.insert(0).insert(0), "bmk"), out=(sink, "bmn"))
        multiply_rows(builder, operands, self.weights, self.norm)


def row_compounds(schedule: Schedule) -> list[RowProduct]:
    rows: dict[int, RowProduct] = {}
    for position in range(len(schedule.steps)):
        if row := _row(schedule, position):
            if (pair := _paired(schedule, row, rows)) and pair.fits(schedule):
                del rows[pair.positions[0]]
                row = pair
            rows[position] = row
    normed = {last: each for last, row in rows.items() if (each := _normed(schedule, row)) and each.fits(schedule)}
    takers = {position for row in normed.values() for position in row.positions[1:]}
    for last, row in normed.items():
        # Each reader works the norm out for itself, which spares a dispatch only if they all can.
        slot = schedule.steps[row.positions[0]].output.slot
        if all(each in takers and _input_slot(schedule, each) == slot for each in schedule.readers[slot]):
            rows[last] = row
    return [row for row in rows.values() if len(row.positions) > 1]


def _input_slot(schedule: Schedule, position: int) -> int:
    return schedule.steps[position].reads[0].slot


def _last_axis(view: View) -> View:
    """Without a stride if its size is 1, so that equal views compare equal."""
    return view.transpose([view.ndim - 1]).broadcast_to(view.shape[-1:])


def _row(schedule: Schedule, position: int) -> RowProduct | None:
    step = schedule.steps[position]
    product = Product.of(step.anchor)
    if not product or any(exceeds(size, 1) for size in product.x.shape[:-1]) or varies(product.x.shape[-1]):
        return None
    if (weight := product.streamed()) is None:
        return None
    sink = step.guarded_sink.rearrange(_last_axis).after(plus(RESULT, product.bias))
    return RowProduct((position,), _last_axis(product.x), (weight,), sink)


def _replaced(term: Term, old: View, new: Term) -> Term:
    return substitute(term, lambda leaf: new if isinstance(leaf, View) and same(leaf, old) else leaf)


def _paired(schedule: Schedule, row: RowProduct, rows: dict[int, RowProduct]) -> RowProduct | None:
    """With the product of the same input whose result only this one's sink reads."""
    for view in views(row.sink.value):
        maker = schedule.maker(view, row.positions)
        other = None if maker is None else rows.get(maker)
        if not other or len(other.weights) > 1 or other.weights[0].form != row.weights[0].form:
            continue
        if same((other.x, other.sink.view), (row.x, view)):
            partner = as_stored(other.sink.after(PARTNER).value, view.dtype)
            sink = Sink(row.sink.view, _replaced(row.sink.value, view, partner))
            if view.slot not in [each.slot for each in views(sink.value)]:
                return RowProduct((*other.positions, *row.positions), row.x, (*row.weights, *other.weights), sink)
    return None


def _normed(schedule: Schedule, row: RowProduct) -> RowProduct | None:
    position = schedule.maker(row.x)
    if position is None or len((step := schedule.steps[position]).nodes) != 1:
        return None
    if (node := step.nodes[0]).op not in (RMS_NORM, LAYER_NORM):
        return None
    (x, *others), settings = (each if isinstance(each, View) else None for each in node.inputs), node.attributes
    assert x is not None
    is_whole = same((settings["normalized_shape"], x.size, _last_axis(step.output)), (row.x.shape, row.x.size, row.x))
    if not is_whole or row.x.slot in [view.slot for view in views(row.sink.value)]:
        return None
    norm = Norm(node.op.name, settings["eps"], *others)
    return row._replace(positions=(position, *row.positions), x=_last_axis(x), norm=norm)
