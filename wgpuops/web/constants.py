"""Keeps out of an export the parts of its constants that the function never reads."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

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
        for view in read:
            part = _elements(data, view.unbroadcast())
            moved[view] = host_view(part).broadcast_to(view.shape)._replace(slot=len(sizes))
            constants[len(sizes)] = Constant.copy_of(host_buffer(part))
            sizes.append(part.nbytes)
    nodes = tuple(
        node._replace(inputs=tuple(moved.get(each, each) if isinstance(each, View) else each for each in node.inputs))
        for node in graph.nodes
    )
    return replace(graph, constants=constants, nodes=nodes, sizes=tuple(sizes))


def _is_all_read(nbytes: int, views: list[View]) -> bool:
    distinct = [view.unbroadcast() for view in views]
    if any(view.nbytes == nbytes and view.transpose(view.order).is_contiguous for view in distinct):
        return True
    marks = np.zeros(nbytes, np.uint8)
    for view in distinct:
        bits = np.dtype(f"u{view.dtype.itemsize}")
        _elements(marks, view._replace(dtype=bits))[...] = np.iinfo(bits).max
    return bool(marks.all())


def _elements(data: NDArray[np.uint8], view: View) -> NDArray[Any]:
    if not view.size:
        return np.empty(view.shape, view.dtype)
    itemsize = view.dtype.itemsize
    return np.ndarray(view.shape, view.dtype, data, view.offset * itemsize, [step * itemsize for step in view.strides])
