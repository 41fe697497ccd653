"""Drops the nodes that repeat another, that copy what nothing will change, or whose results nothing needs."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from wgpuops.graph.graphs import slots_read, slots_set
from wgpuops.ops.node import Input, Node
from wgpuops.ops.view import View
from wgpuops.sizes import same


def without_repeats(nodes: Sequence[Node], outputs: set[int]) -> list[Node]:
    """Two arrays may share a buffer only if neither changes after that, and neither goes to the caller twice."""
    last_write = {view.slot: position for position, node in enumerate(nodes) for view in node.overwritten}
    writes: Counter[int] = Counter()
    known: dict[Hashable, View] = {}
    replaced: dict[int, View] = {}
    kept = []

    def current(each: Input) -> Input:
        if not isinstance(each, View) or (source := replaced.get(each.slot)) is None:
            return each
        return each._replace(slot=source.slot, offset=each.offset + source.offset)

    for position, node in enumerate(nodes):
        node = node._replace(inputs=tuple(map(current, node.inputs)))
        slot = node.output.slot
        if node.op.overwrites:
            writes.update(slots_set(node))
        elif slot not in last_write:
            # Of two equal faults only the first is raised, whatever each is blamed on.
            settings = [bool(value) if name == "fault" else value for name, value in node.attributes.items()]
            key = (node.op, node.inputs, *settings, *[writes[each] for each in slots_read(node)])
            source = _copied(node)
            same = source if source and last_write.get(source.slot, -1) < position else known.get(key)
            if same is not None and slot not in outputs:
                replaced[slot] = same
                continue
            known[key] = node.output
        kept.append(node)
    return kept


def _copied(node: Node) -> View | None:
    """The input, if the node only copies it, layout and all."""
    output, source = node.output, node.inputs[0] if node.inputs else None
    if node.op.expression is None or not isinstance(source, View) or not same(source.shape, output.shape):
        return None
    spread = source.broadcast_to(output.shape)
    is_alike = same((spread.strides, spread.dtype), (output.broadcast_to(output.shape).strides, output.dtype))
    term = node.op.expression(output.shape, *node.inputs, **node.attributes) if is_alike else None
    return source if isinstance(term, View) and same(term, spread) else None


def needed_for(nodes: Sequence[Node], slots: Iterable[int]) -> list[Node]:
    needed, kept = set(slots), []
    for node in reversed(nodes):
        # An index out of range must raise even if nothing uses what it picks.
        if node.attributes.get("fault") or not needed.isdisjoint(slots_set(node)):
            needed.update(slots_read(node))
            kept.append(node)
    return kept[::-1]
