"""What a demo page's example should give."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph import Graph, interpret
from wgpuops.graph.graphs import slots_read, slots_set
from wgpuops.graph.interpreter import is_defined
from wgpuops.ops import Array
from wgpuops.ops.dispatch import write_now
from wgpuops.ops.node import Node
from wgpuops.ops.view import View
from wgpuops.runtime import Device, OutOfRangeError, current_device, devices

# A definition makes a float64 copy of each input, so it gets a large weight in blocks of about this many elements.
BLOCK_ELEMENTS = 1 << 22


class Expectation(NamedTuple):
    outputs: list[NDArray[Any]]
    # The device that ran the Kernels, which have no float64 definition; None if there are none.
    device: str | None


def expectation(graph: Graph, inputs: list[NDArray[Any]]) -> Expectation | None:
    """From the float64 definitions. None if there is a Kernel, and no device that can run it."""
    dispatches = [node.attributes["dispatch"] for node in graph.nodes if not is_defined(node.op)]
    device = current_device() if dispatches and devices() else None
    if any(device is None or each.missing_features(device.capabilities) for each in dispatches):
        return None
    in_blocks = replace(graph, nodes=tuple(block for node in graph.nodes for block in _blocks(node)))
    try:
        outputs = interpret(in_blocks, inputs, partial(_run_kernel, device) if device else None)
    except IndexError as error:
        raise OutOfRangeError(f"export: on the example, {error}") from error
    return Expectation(outputs, device.name if device else None)


def _blocks(node: Node) -> Iterator[Node]:
    """The node as several, each for some columns of its output."""
    cuts = _axes_of_columns(node)
    views = {position: each for position, each in enumerate(node.inputs) if position in cuts and isinstance(each, View)}
    largest = max((view.size for view in views.values()), default=0)
    if largest <= BLOCK_ELEMENTS or any(
        view.shape[cuts[at] :][:1] != node.output.shape[-1:] for at, view in views.items()
    ):
        yield node
        return
    columns = node.output.shape[-1]
    step = max(columns * BLOCK_ELEMENTS // largest, 1)
    for start in range(0, columns, step):
        inputs = [
            views[position].slice(cuts[position], start, start + step) if position in views else each
            for position, each in enumerate(node.inputs)
        ]
        yield node._replace(inputs=tuple(inputs), output=node.output.slice(-1, start, start + step))


def _axes_of_columns(node: Node) -> dict[int, int]:
    """By an input's position, its axis that becomes the output's last."""
    match node.op.name, node.inputs:
        case "matmul", (_, View(ndim=rank)) if rank > 1:
            return {1: -1}
        case "linear", (_, View(ndim=2), _):
            return {1: 0, 2: -1}
        case "take", (View(ndim=rank), _) if node.attributes["axis"] < rank - 1:
            return {0: -1}
    return {}


def _run_kernel(device: Device, node: Node, buffers: dict[int, NDArray[np.uint8]]) -> None:
    storages = {slot: device.upload(buffers[slot]) for slot in set(slots_read(node))}
    arrays = [Array(storages[each.slot], each._replace(slot=0)) for each in node.inputs if isinstance(each, View)]
    write_now(node.op, arrays, node.attributes)
    for slot in set(slots_set(node)):
        buffers[slot] = device.read(storages[slot], 0, buffers[slot].size)
