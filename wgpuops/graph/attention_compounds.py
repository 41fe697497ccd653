"""Attention for one query takes in the elementwise step that makes it, and the writes of a new key and value."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from wgpuops.graph.compounds import Schedule
from wgpuops.graph.fusion import FusedStep
from wgpuops.ops.assignment import ASSIGN, SCATTER
from wgpuops.ops.attention import ATTENTION
from wgpuops.ops.dtypes import INT32
from wgpuops.ops.expression import Scalar, Sink, Term, as_stored, cast, views
from wgpuops.ops.lowering.attend_few import Appended, suits_few
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.node import Node
from wgpuops.ops.view import View
from wgpuops.sizes import divides, exceeds, same, varies


class OneQuery(NamedTuple):
    positions: tuple[int, ...]
    node: Node
    sink: Sink
    query: Term
    appended: Appended | None

    def lower(self, builder: Builder) -> None:
        computed = self.query, self.appended
        ATTENTION.lower(builder, self.sink, *self.node.inputs, **self.node.attributes, computed=computed)


class _Computed(NamedTuple):
    """Elements in C order under any shape, and the steps that they take the place of."""

    term: Term
    positions: tuple[int, ...]


class _Write(NamedTuple):
    place: Term
    contents: _Computed


def attention_compounds(schedule: Schedule) -> list[OneQuery]:
    return [found for position in range(len(schedule.steps)) if (found := _one_query(schedule, position))]


def _one_query(schedule: Schedule, position: int) -> OneQuery | None:
    step = schedule.steps[position]
    if (node := step.anchor) is None or node.op is not ATTENTION or not node.output.size:
        return None
    query, key, value, *masks = (each if isinstance(each, View) else None for each in node.inputs)
    assert query and key and value
    shape, lengths = node.output.shape, masks[-1]
    if exceeds(shape[-2], 1) or not suits_few(key, value) or not key.size or not same(query.shape[:-1], shape[:-1]):
        return None
    sink, made = step.guarded_sink, _computed(schedule, query, position)
    read = [*views(made.term), *filter(None, masks), *views(sink.value)]

    # One workgroup writes each head, so only heads may share keys, and only those of one length.
    is_own = same((key.ndim, key.shape[:-3], key.shape[:-1]), (len(shape), shape[:-3], value.shape[:-1]))
    is_own = is_own and (lengths is None or same(lengths.shape[-1:] or (1,), (1,)))
    new_key, new_value = (_last_write(schedule, each, position) if is_own else None for each in (key, value))
    if new_key and new_value and same(new_key.place, new_value.place):
        appended = Appended(new_key.place, new_key.contents.term, new_value.contents.term)
        positions = sorted((*made.positions, *new_key.contents.positions, *new_value.contents.positions, position))
        new = [view for term in appended for view in views(term)]
        if schedule.can_move(positions) and schedule.can_bind([*read, *new], [sink.view, key, value]):
            return OneQuery(tuple(positions), node, sink, made.term, appended)
    positions = [*made.positions, position]
    if made.positions and schedule.can_move(positions) and schedule.can_bind([*read, key, value], [sink.view]):
        return OneQuery(tuple(positions), node, sink, made.term, None)
    return None


def _computed(schedule: Schedule, view: View, reader: int) -> _Computed:
    position = schedule.maker(view, [reader])
    if position is not None and (step := schedule.steps[position]).anchor is None and step.reads:
        sink = step.guarded_sink.rearrange(partial(View.transpose, axes=step.sink.view.order))
        is_whole = same((view.offset, sink.view.offset, view.size), (0, 0, sink.view.size))
        is_alone = sum(each.slot == view.slot for each in schedule.steps[reader].reads) == 1
        if is_whole and is_alone and view.is_contiguous and sink.view.is_contiguous:
            return _Computed(as_stored(sink.value, view.dtype), (position,))
    return _Computed(view, ())


def _lie_alike(first: View, second: View) -> bool:
    """Whether two views have the same elements in C order, by their axes of more than one."""
    moving = [[axis for axis in range(each.ndim) if exceeds(each.shape[axis], 1)] for each in (first, second)]
    return same(first.transpose(moving[0]), second.transpose(moving[1]))


def _last_write(schedule: Schedule, cache: View, before: int) -> _Write | None:
    """A write to one place of a cache. The keys and values may share a buffer, so it is one of the last two."""
    recent: Sequence[int] = [each for each in schedule.writers[cache.slot] if each < before][-2:]
    for position in reversed(recent):
        step = schedule.steps[position]
        if step.anchor and step.anchor.op is SCATTER:
            found = _scattered(schedule, step.anchor, cache, position)
        else:
            found = _assigned(step, cache, position)
        if found:
            return found
    return None


def _scattered(schedule: Schedule, node: Node, cache: View, position: int) -> _Write | None:
    target, places, values = node.inputs
    assert isinstance(target, View) and isinstance(places, View)
    if node.attributes["picked"] != 1 or not same(places.size, 1) or not isinstance(values, View):
        return None
    is_along = same((target.shape[0], target.strides[0]), (cache.shape[-2], cache.strides[-2]))
    if not is_along or not _lie_alike(target.select(0, 0), cache.select(cache.ndim - 2, 0)):
        return None
    term, positions = _computed(schedule, values.broadcast_to((*places.shape, *target.shape[1:])), position)
    return _Write(cast(places.transpose([]), INT32), _Computed(cast(term, cache.dtype), (*positions, position)))


def _assigned(step: FusedStep, cache: View, position: int) -> _Write | None:
    target, first, stride = step.sink.view, cache.select(cache.ndim - 2, 0), cache.strides[-2]
    if step.anchor or step.nodes[-1].op is not ASSIGN or not step.reads or not same(target.size, first.size):
        return None
    row, distance = target._replace(offset=first.offset).reshape(first.shape), target.offset - first.offset
    if not row or not _lie_alike(row, first) or varies(stride) or stride <= 0 or not divides(stride, distance):
        return None
    if not 0 <= distance // stride < cache.shape[-2]:
        return None
    contents = _Computed(as_stored(step.guarded_sink.value, cache.dtype), (position,))
    return _Write(Scalar.of(distance // stride, INT32), contents)
