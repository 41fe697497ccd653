"""Concatenation without the copy: whatever makes each piece stores it straight into the result.

A concatenation becomes an assignment for each piece, which fusion joins to the piece's producer. The piece's other
readers then read it where it lies, as do those of any shorter concatenation of the same pieces.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from wgpuops.graph.fusion import FusedStep, fuse
from wgpuops.graph.graphs import Graph
from wgpuops.ops.assignment import ASSIGN
from wgpuops.ops.convolution import CONV2D
from wgpuops.ops.gathering import CONCATENATE
from wgpuops.ops.linear_algebra import LINEAR, MATMUL
from wgpuops.ops.lowering.join import MOST_ARRAYS
from wgpuops.ops.node import Input, Node
from wgpuops.ops.pooling import AVG_POOL2D, MAX_POOL2D
from wgpuops.ops.resampling import INTERPOLATE
from wgpuops.ops.view import View
from wgpuops.runtime import Capabilities
from wgpuops.sizes import ceil_div, exceeds, same, typical, varies

# Beside the elementwise ops. Others may rely on a layout that their public function saw to.
_TAKE_ANY_STRIDES = (AVG_POOL2D, CONCATENATE, CONV2D, INTERPOLATE, LINEAR, MATMUL, MAX_POOL2D)
# A dispatch takes as long as copying this many bytes for each thread that the device runs at once.
_DISPATCH_BYTES_PER_THREAD = 64


@dataclass
class _Whole:
    """One buffer that is filled piece by piece."""

    # The concatenations that it replaces, the longest first.
    joins: list[Node] = field(default_factory=list)
    assignments: list[Node] = field(default_factory=list)
    # By slot, the arrays that are read from it instead: how each lay, and how it lies now.
    moved: dict[int, tuple[View, View]] = field(default_factory=dict)


def fuse_with_joins(graph: Graph, limits: Capabilities) -> list[FusedStep]:
    """What `fuse` gives, with each concatenation made in place where that leaves less to do."""
    before = fuse(graph, limits)
    if not any(node.op is CONCATENATE for node in graph.nodes) or not (wholes := _Finder(graph, limits).wholes()):
        return before
    after = fuse(_rewritten(graph, wholes), limits)
    kept = _worthwhile(wholes, before, after, limits)
    return after if len(kept) == len(wholes) else fuse(_rewritten(graph, kept), limits) if kept else before


def _worthwhile(
    wholes: list[_Whole], before: list[FusedStep], after: list[FusedStep], limits: Capabilities
) -> list[_Whole]:
    by_result = {step.output.slot: step for step in before}
    by_join = {step.anchor.output.slot: step for step in before if step.anchor}
    by_target = {step.output: step for step in after}

    def gain(whole: _Whole) -> int:
        """A concatenation that is fused with later ops leaves those a pass of their own."""
        saved: list[int] = []
        for join in whole.joins:
            is_alone = len(by_join[join.output.slot].nodes) == 1
            saved += [0] * (ceil_div(len(join.inputs), MOST_ARRAYS) - 1) + [join.output.nbytes] * is_alone
        added = []
        for assignment in whole.assignments:
            producer = by_result.get(_pieces(assignment)[1].slot)
            if producer is None or len(by_target[assignment.output].nodes) <= len(producer.nodes):
                added.append(assignment.output.nbytes)
        dispatch = _DISPATCH_BYTES_PER_THREAD * limits.parallel_threads
        return sum(typical(saved)) - sum(typical(added)) + dispatch * (len(saved) - len(added))

    # Strided reads and stores have a cost too, so a gain that is lost in the noise is not taken.
    return [whole for whole in wholes if 4 * gain(whole) > typical(whole.joins[0].output.nbytes)]


class _Finder:
    def __init__(self, graph: Graph, limits: Capabilities) -> None:
        self._made = {node.output.slot: node.output for node in graph.nodes if not node.op.overwrites}
        self._readers: defaultdict[int, list[tuple[Node, View]]] = defaultdict(list)
        for node in graph.nodes:
            for view in _pieces(node):
                self._readers[view.slot].append((node, view))
        self._staying = {view.slot for view in graph.outputs}
        varying = graph.varying
        # Those that no whole has taken yet.
        self._joins = {
            node.output.slot: node
            for node in graph.nodes
            if node.op is CONCATENATE
            and node.output.slot in varying
            and node.output.slot not in graph.written
            and not exceeds(node.output.nbytes, limits.max_binding_bytes)
            and all(
                each.dtype == node.output.dtype and typical(each.size) > 0 and each.slot not in graph.written
                for each in _pieces(node)
            )
        }

    def wholes(self) -> list[_Whole]:
        found = []
        while self._joins:
            whole = self._whole(self._joins.popitem()[1])
            # One dispatch cannot read the buffer that it writes, as it would for a piece that is used twice.
            sources = [_pieces(each)[1].slot for each in whole.assignments]
            if all(sources.count(slot) == (slot not in _slots_of(whole.joins)) for slot in whole.moved):
                found.append(whole)
        return found

    def _whole(self, root: Node) -> _Whole:
        whole, pending = _Whole(), [(root, root.output)]
        while pending:
            join, place = pending.pop()
            whole.joins.append(join)
            pieces, axis = _pieces(join), join.attributes["axis"] % place.ndim
            edges = [0, *accumulate(each.shape[axis] for each in pieces)]
            for first, piece in enumerate(pieces):
                part = _part(place, axis, edges[first], piece)
                if self._moves(piece, part, whole) and piece.slot in self._joins:
                    pending.append((self._joins.pop(piece.slot), part))
                else:
                    whole.assignments.append(Node(ASSIGN, (part, piece), {}, part))
                for shorter, _ in self._readers[piece.slot]:
                    if (
                        self._joins.get(shorter.output.slot) is shorter
                        and shorter.attributes["axis"] % shorter.output.ndim == axis
                        and same(shorter.inputs, join.inputs[first : first + len(shorter.inputs)])
                        and self._moves(shorter.output, _part(place, axis, edges[first], shorter.output), whole)
                    ):
                        whole.joins.append(self._joins.pop(shorter.output.slot))
        return whole

    def _moves(self, array: View, part: View, whole: _Whole) -> bool:
        """Have its readers read `part` instead, if they can do so as quickly."""
        if array.slot in self._staying or not same(array, self._made.get(array.slot)) or array.order != part.order:
            return False
        if (axis := array.fastest_axis) is None or (array.holds_vectors(axis) and not part.holds_vectors(axis)):
            return False
        for node, view in self._readers[array.slot]:
            takes_any = node.op in _TAKE_ANY_STRIDES or (node.op.expression and not node.op.overwrites)
            if not takes_any or _relocated(view, array, part) is None:
                return False
        whole.moved[array.slot] = array, part
        self._staying.add(array.slot)
        return True


def _pieces(node: Node) -> list[View]:
    return [each for each in node.inputs if isinstance(each, View)]


def _slots_of(nodes: Sequence[Node]) -> set[int]:
    return {node.output.slot for node in nodes}


def _part(place: View, axis: int, start: int, piece: View) -> View:
    return place._replace(shape=piece.shape, offset=place.offset + start * place.strides[axis])


def _relocated(view: View, old: View, new: View) -> View | None:
    """The same elements once the dense `old` lies as `new`, if they are all of it or a block of it."""
    if same(view, old):
        return new
    if varies((view, old)) or (view.strides, view.dtype) != (old.strides, old.dtype):
        return None
    left, offset = view.offset, new.offset
    for axis in old.order:
        start, left = divmod(left, old.strides[axis]) if old.shape[axis] > 1 else (0, left)
        if start + view.shape[axis] > old.shape[axis]:
            return None
        offset += start * new.strides[axis]
    return new._replace(shape=view.shape, offset=offset)


def _rewritten(graph: Graph, wholes: Sequence[_Whole]) -> Graph:
    moved = {slot: move for whole in wholes for slot, move in whole.moved.items()}
    replaced = _slots_of([join for whole in wholes for join in whole.joins])

    def current(each: Input) -> Input:
        return _relocated(each, *moved[each.slot]) if isinstance(each, View) and each.slot in moved else each

    # Each piece is assigned as soon as it is made. One that moves goes to its new place first, and is read from there.
    following: defaultdict[int, list[Node]] = defaultdict(list)
    for whole in wholes:
        for assignment in whole.assignments:
            target, piece = _pieces(assignment)
            if piece.slot in whole.moved:
                following[piece.slot].insert(0, assignment)
            else:
                following[piece.slot].append(assignment._replace(inputs=(target, current(piece))))
    nodes = [
        each for slot in (*(view.slot for view in graph.inputs), *graph.constants) for each in following.pop(slot, ())
    ]
    for node in graph.nodes:
        if node.op.overwrites or node.output.slot not in replaced:
            nodes.append(node._replace(inputs=tuple(map(current, node.inputs))))
        nodes += following.pop(node.output.slot, ())
    assert not following
    return replace(graph, nodes=tuple(nodes))
