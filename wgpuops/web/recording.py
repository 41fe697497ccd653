"""One call of a function: its graph, names for its arrays, and what it gives in Python."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph import Graph, trees
from wgpuops.graph.declarations import Declared, Sizes, declare
from wgpuops.graph.simplifying import needed_for
from wgpuops.graph.snapshots import Snapshot
from wgpuops.graph.tracing import trace_views
from wgpuops.ops.assignment import SCATTER
from wgpuops.ops.creation import COPY
from wgpuops.ops.dispatch import operand
from wgpuops.ops.view import View, dense

Arrays = list[NDArray[Any]]


@dataclass(frozen=True)
class Recording:
    function: Callable[..., Any]
    declared: Declared
    graph: Graph
    inputs: Arrays
    input_names: list[str]
    output_names: list[str]


def record(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], sizes: Sizes | None = None
) -> Recording:
    given: list[Any] = []
    arguments = trees.flatten_call(function, args, kwargs, given)
    inputs = [np.asarray(operand("export", each), order="C") for each in given]
    declared = declare(function, arguments, {} if sizes is None else sizes)
    declared.values([each.shape for each in inputs])
    graph = _repeatable_trace(function, arguments, [dense(each.shape, each.dtype) for each in inputs])
    if not graph.outputs:
        raise ValueError("export: the function returns no arrays")
    if any(graph.constants[slot].source is storage for slot in graph.state for storage in graph.peeked):
        raise ValueError(
            "export: Python reads the values of an array that the function also writes, which a browser cannot do"
            " again for each call; use the array itself, which may be an index too"
        )
    names = trees.input_names(function, arguments)
    if lost := [name for name, view in zip(names, graph.inputs, strict=True) if _has_lost_write(graph, view)]:
        raise ValueError(
            f"export: the function writes to its argument {lost[0]!r}, which in a browser is a copy of the caller's;"
            " return it, or close over a wo.Array, which then stays on the GPU between calls"
        )
    return Recording(function, declared, graph, inputs, names, _output_names(function, graph))


def _repeatable_trace(function: Callable[..., Any], arguments: Any, inputs: Sequence[View]) -> Graph:
    """A function may fill a cache or count its calls, but a browser can replay it only if its ops stay the same."""
    graphs: list[Graph] = []
    while True:
        snapshot = Snapshot(function, trees.settings(arguments))
        graphs.append(trace_views(function, arguments, inputs, snapshot=snapshot))
        if (change := snapshot.change()) is None:
            return graphs[0]
        if len(graphs) == 2:
            if _work_of(graphs[0]) == _work_of(graphs[1]):
                return graphs[0]
            raise ValueError(
                f"export: each call differs from the last, because of {change}, and a browser runs no Python;"
                " pass it as an argument, or keep it in a wo.Array that the function updates in place"
            )


def _work_of(graph: Graph) -> object:
    return graph.nodes, graph.outputs, {slot: constant.key for slot, constant in graph.constants.items()}


def _has_lost_write(graph: Graph, argument: View) -> bool:
    """Whether the caller is meant to see a write to this input, rather than only results that come from it."""
    outputs = {view.slot for view in graph.outputs}
    useful = set(map(id, needed_for(graph.nodes, outputs | graph.state)))
    for node in reversed(graph.nodes):
        if node.op is COPY and node.inputs == (argument,) and node.output.slot in outputs:
            return False
        is_write = any(view.slot == argument.slot for view in node.overwritten)
        # Writing to rows that indices pick is how a cache is kept.
        if is_write and (id(node) not in useful or node.op is SCATTER):
            return True
    return False


def _output_names(function: Callable[..., Any], graph: Graph) -> list[str]:
    # An ONNX model returns a tuple, and names its parts in `outputs`.
    declared = getattr(inspect.unwrap(function), "outputs", None)
    if isinstance(declared, tuple) and len(declared) == len(graph.outputs):
        return trees.distinct_names([getattr(port, "name", port)] for port in declared)
    paths = [path or ("output",) for path in trees.paths(graph.result)]
    return trees.distinct_names((key if isinstance(key, str) else f"output_{key}", *rest) for key, *rest in paths)
