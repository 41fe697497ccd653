"""Groups nodes into steps, so that elementwise ops run as their producer stores, without a trip through memory."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from wgpuops.graph.graphs import Graph, slots_read
from wgpuops.ops.expression import Expr, Scalar, Sink, Term, as_stored, leaves, rearrange, substitute, views
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.node import Node
from wgpuops.ops.view import View
from wgpuops.runtime import Capabilities, DeviceError
from wgpuops.sizes import exceeds, same, typical

# A shared value is counted at each use, so this also bounds the time that walking a term takes.
MAX_LEAVES = 64
MAX_NODES = 48
# Above this many elements, a tuned kernel that stores across its grain is slower than a transpose after it.
SMALL = 1 << 14

# Drivers simplify `x - x` and `(x + y) - x` as if floats were real numbers, which loses NaN and rounding.
_CANCELLING = {
    formula: formula.format("hidden({0}, {2})", "hidden({1}, {3})")
    for formula in ("{0} + {1}", "{0} - {1}", "{0} / {1}", "refined_quotient({0}, {1})")
}


@dataclass(frozen=True, eq=False)
class FusedStep:
    """Nodes that share one sink. `anchor` is the one that is not elementwise; its value is the sink's Result."""

    nodes: tuple[Node, ...]
    sink: Sink
    anchor: Node | None

    @classmethod
    def of(cls, node: Node) -> "FusedStep":
        if node.op.expression is None or not node.output.size:
            return cls((node,), Sink.into(node.output), node)
        term = node.op.expression(node.output.shape, *node.inputs, **node.attributes)
        return cls((node,), Sink(node.output, term), None)

    @property
    def name(self) -> str:
        return " + ".join(node.op.name for node in self.nodes)

    @property
    def output(self) -> View:
        return self.nodes[-1].output

    @property
    def reads(self) -> list[View]:
        anchored = [each for each in self.anchor.inputs if isinstance(each, View)] if self.anchor else []
        return [*anchored, *views(self.sink.value)]

    @property
    def guarded_sink(self) -> Sink:
        """The sink as it is lowered."""
        return Sink(self.sink.view, _uncancellable(self.sink.value))

    def anonymous(self) -> tuple[Hashable, list[int]]:
        """A value that is equal for steps which differ only in their buffers, and the slots of those in order."""
        slots: dict[int, int] = {}

        def plain(each: Any) -> Any:
            return each._replace(slot=slots.setdefault(each.slot, len(slots))) if isinstance(each, View) else each

        nodes = [
            (node.op, *map(plain, (*node.inputs, node.output)), *node.attributes.items(), node is self.anchor)
            for node in self.nodes
        ]
        return (*nodes, self.sink.rearrange(plain)), list(slots)

    def lower(self, limits: Capabilities, first_slot: int, choices: Mapping[str, str]) -> Builder:
        builder = Builder(limits, first_slot, self.name, choices)
        try:
            self.lower_fused(builder)
        except DeviceError:
            if len(self.nodes) == 1:
                raise
            # Together they pass a limit of the device that each alone may meet.
            builder = Builder(limits, first_slot, self.name, choices)
            self.lower_apart(builder)
        return builder

    def lower_fused(self, builder: Builder) -> None:
        if self.anchor is not None:
            self.anchor.lower(builder, self.guarded_sink)
        else:
            compute(builder, Sink.into(self.sink.view), self.guarded_sink.value)

    def lower_apart(self, builder: Builder) -> None:
        for node in self.nodes:
            node.lower(builder)


def _uncancellable(term: Term) -> Term:
    """The same value, with the two sides of a sum or quotient hidden from the driver where they share a source."""
    if not isinstance(term, Expr):
        return term
    args = tuple(map(_uncancellable, term.args))
    if term.formula in _CANCELLING and term.dtype.kind == "f":
        left, right = ({leaf for leaf in leaves(arg) if not isinstance(leaf, Scalar)} for arg in term.args)
        if left & right:
            return Expr(_CANCELLING[term.formula], (*args, Scalar.of(0.0), Scalar.of(0.0)), term.dtype)
    return Expr(term.formula, args, term.dtype)


def fuse(graph: Graph, limits: Capabilities) -> list[FusedStep]:
    """Works back from the outputs, adding each node to the step that all its readers are in."""
    varying, stored = graph.varying, graph.written.union(view.slot for view in graph.outputs)
    steps: list[FusedStep] = []
    readers: defaultdict[int, set[int]] = defaultdict(set)
    # For each slot that changes in place, the soonest step that is yet to write it. Later steps have lower indices.
    writers: dict[int, int] = {}
    for node in reversed(graph.nodes):
        index, step = len(steps), FusedStep.of(node)
        if step.output.slot not in stored and len(readers[step.output.slot]) == 1:
            (reader_index,) = readers[step.output.slot]
            reader = steps[reader_index]
            is_overtaken = any(writers.get(slot, -1) > reader_index for slot in slots_read(node))
            # What depends only on constants is better computed once, unless it reads nothing at all.
            is_worth_it = step.output.slot in varying or reader.output.slot not in varying or not step.reads
            if is_worth_it and not is_overtaken:
                merged = _merged(step, reader)
                if merged is not None and _fits(merged, limits) and (merged := _reading_in_step(merged)):
                    index, step = reader_index, merged
        steps[index : index + 1] = [step]
        for slot in slots_read(node):
            readers[slot].add(index)
        writers |= dict.fromkeys((view.slot for view in node.overwritten), index)
    return steps[::-1]


def _reading_in_step(step: FusedStep) -> FusedStep | None:
    """A step may read the buffer that it writes only if it is elementwise, and each thread reads its own element."""
    target = step.sink.view
    own = [view for view in step.reads if view.slot == target.slot]
    if not own:
        return step
    if step.anchor is not None or not all(same(_canonical(view), _canonical(target)) for view in own):
        return None
    return replace(
        step, sink=Sink(target, rearrange(step.sink.value, lambda view: target if view.slot == target.slot else view))
    )


def _fits(step: FusedStep, limits: Capabilities) -> bool:
    return (
        len(step.reads) + 1 <= limits.max_storage_buffers
        and len(step.nodes) <= MAX_NODES
        and sum(1 for _ in leaves(step.sink.value)) <= MAX_LEAVES
    )


def _merged(producer: FusedStep, reader: FusedStep) -> FusedStep | None:
    slot = producer.output.slot
    if reader.anchor is not None and (producer.anchor is not None or slot in slots_read(reader.anchor)):
        return None
    sink, value = reader.sink, as_stored(producer.sink.value)
    read = {_canonical(view) for view in views(sink.value) if view.slot == slot}
    if producer.anchor is not None or producer.reads:
        if len(read) != 1:
            return None
        seen = read.pop()
        # Each side has its own axes. Either the producer's arrays move to the reader's, or the other way round.
        moved = None if producer.anchor else _rearranged(value, _axis_change(producer.output, seen))
        if moved is not None:
            value = moved
        elif reader.anchor is None:
            change = _axis_change(seen, producer.output)
            target, term = change(sink.view), _rearranged(sink.value, change)
            if target is None or term is None:
                return None
            if producer.anchor and typical(target.size) > SMALL and target.fastest_axis != producer.output.fastest_axis:
                return None
            sink = Sink(target, term)
        else:
            return None
    term = substitute(sink.value, lambda leaf: value if isinstance(leaf, View) and leaf.slot == slot else leaf)
    return replace(
        reader, nodes=producer.nodes + reader.nodes, sink=Sink(sink.view, term), anchor=producer.anchor or reader.anchor
    )


def _canonical(view: View) -> View:
    strides = tuple(stride if exceeds(size, 1) else 0 for size, stride in zip(view.shape, view.strides, strict=True))
    return view._replace(strides=strides)


def _axis_change(old: View, new: View) -> Callable[[View], View | None]:
    """The transposes and reshape that turn one view of a whole buffer into another, to apply to other arrays."""
    if same(_canonical(old), _canonical(new)):
        return lambda view: view
    is_whole = same((old.offset, new.offset, old.size), (0, 0, new.size))
    if not is_whole or not all(view.transpose(view.order).is_contiguous for view in (old, new)):
        return lambda view: None
    restore = sorted(range(new.ndim), key=new.order.__getitem__)

    def change(view: View) -> View | None:
        reshaped = view.transpose(old.order).reshape(new.transpose(new.order).shape)
        return reshaped.transpose(restore) if reshaped is not None else None

    return change


def _rearranged(term: Term, change: Callable[[View], View | None]) -> Term | None:
    changed = {view: new for view in views(term) if (new := change(view)) is not None}
    if len(changed) < len(views(term)):
        return None
    return substitute(term, lambda leaf: changed[leaf] if isinstance(leaf, View) else leaf)
