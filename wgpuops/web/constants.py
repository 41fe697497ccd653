"""Keeps out of an export the parts of its constants that the function never reads."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph import Constant, Graph
from wgpuops.ops.dispatch import host_buffer, host_view
from wgpuops.ops.view import View


def without_unread_data(graph: Graph) -> Graph:
    """A slice of a device array holds the whole array's storage, which must not be published with it."""
    views: defaultdict[int, dict[View, None]] = defaultdict(dict)
    for node in graph.nodes:
        for each in node.inputs:
            if isinstance(each, View) and each.slot in graph.constants:
                views[each.slot][each] = None
    constants, sizes, moved = dict(graph.constants), list(graph.sizes), {}
    for slot, read in views.items():
        if _is_all_read(sizes[slot], list(read)):
            continue
        data = constants.pop(slot).data()
        if slot in graph.state:  # Its views must go on sharing one buffer.
            constants[slot] = Constant(np.where(_marks(sizes[slot], read), data, np.uint8(0)), f"read of {slot}")
            continue
        for view in read:
            part = view.unbroadcast().within(data)
            moved[view] = host_view(part).broadcast_to(view.shape)._replace(slot=len(sizes))
            constants[len(sizes)] = Constant.copy_of(host_buffer(part))
            sizes.append(part.nbytes)
    nodes = tuple(
        node._replace(inputs=tuple(moved.get(each, each) if isinstance(each, View) else each for each in node.inputs))
        for node in graph.nodes
    )
    return replace(graph, constants=constants, nodes=nodes, sizes=tuple(sizes), live=graph.state)


def _is_all_read(nbytes: int, views: list[View]) -> bool:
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
