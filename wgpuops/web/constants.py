"""Keeps out of an export the parts of its constants that the function never reads.

A slice of a device array holds the whole array's storage, which must not be published with it.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph import Constant, Graph
from wgpuops.ops.dispatch import host_buffer, host_view
from wgpuops.ops.view import View
from wgpuops.sizes import varies


class Constants:
    """Give `cut_out` every trace of a function, and only then ask for what may be `published`."""

    def __init__(self) -> None:
        self._known: dict[str, Constant] = {}
        self._read: defaultdict[str, set[View]] = defaultdict(set)

    def cut_out(self, graph: Graph) -> Graph:
        """Each view of part of a constant becomes a constant, unless views must share the buffer or move within it."""
        views: defaultdict[int, list[View]] = defaultdict(list)
        for node in graph.nodes:
            for each in node.inputs:
                if isinstance(each, View) and each.slot in graph.constants:
                    views[each.slot].append(each)
        constants, sizes, moved = dict(graph.constants), list(graph.sizes), dict[View, View]()
        for slot, read in views.items():
            if slot in graph.state or varies(read) or _is_all_read(sizes[slot], read):
                self._read[constants[slot].key].update(_reach(view, sizes[slot]) for view in read)
                continue
            data = constants.pop(slot).data()
            for view in dict.fromkeys(read):
                part = view.unbroadcast().within(data)
                moved[view] = host_view(part).broadcast_to(view.shape)._replace(slot=len(sizes))
                constants[len(sizes)] = Constant.copy_of(host_buffer(part))
                self._read[constants[len(sizes)].key].add(moved[view])
                sizes.append(part.nbytes)
        gone = graph.constants.keys() - constants.keys()
        nodes = tuple(
            node._replace(
                inputs=tuple(
                    moved[each] if isinstance(each, View) and each.slot in gone else each for each in node.inputs
                )
            )
            for node in graph.nodes
        )
        # Each trace copies the NumPy arrays that it reads, and one copy is enough to keep.
        constants = {slot: self._known.setdefault(each.key, each) for slot, each in constants.items()}
        return replace(graph, constants=constants, nodes=nodes, sizes=tuple(sizes), live=graph.state)

    def published(self, constant: Constant) -> Constant:
        """With zeros for what no trace reads."""
        read = self._read[constant.key]
        if _is_all_read(constant.nbytes, read):
            return constant
        return Constant(np.where(_marks(constant.nbytes, read), constant.data(), np.uint8(0)), constant.key)


def _reach(view: View, nbytes: int) -> View:
    """All that a view reads at any size. Sizes at which it would leave the buffer belong to another plan."""
    widest, count = view.widest(), nbytes // view.dtype.itemsize
    start, stop = widest.span
    if start >= 0 and stop <= count:
        return widest
    return View((min(stop, count) - max(start, 0),), (1,), max(start, 0), view.dtype)


def _is_all_read(nbytes: int, views: Iterable[View]) -> bool:
    distinct = [view.unbroadcast() for view in views]
    if any(view.nbytes == nbytes and view.transpose(view.order).is_contiguous for view in distinct):
        return True
    return bool(_marks(nbytes, distinct).all())


def _marks(nbytes: int, views: Iterable[View]) -> NDArray[np.uint8]:
    """Nonzero for each byte that is in one of the views."""
    marks = np.zeros(nbytes, np.uint8)
    for view in map(View.unbroadcast, views):
        bits = np.dtype(f"u{view.dtype.itemsize}")
        view._replace(dtype=bits).within(marks)[...] = np.iinfo(bits).max
    return marks
