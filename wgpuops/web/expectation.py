"""What a demo page's example should give."""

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
    try:
        outputs = interpret(graph, inputs, partial(_run_kernel, device) if device else None)
    except IndexError as error:
        raise OutOfRangeError(f"export: on the example, {error}") from error
    return Expectation(outputs, device.name if device else None)


def _run_kernel(device: Device, node: Node, buffers: dict[int, NDArray[np.uint8]]) -> None:
    storages = {slot: device.upload(buffers[slot]) for slot in set(slots_read(node))}
    arrays = [Array(storages[each.slot], each._replace(slot=0)) for each in node.inputs if isinstance(each, View)]
    write_now(node.op, arrays, node.attributes)
    for slot in set(slots_set(node)):
        buffers[slot] = device.read(storages[slot], 0, buffers[slot].size)
