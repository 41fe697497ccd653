"""One call of a function: its graph, names for its arrays, and what it gives in Python."""

import inspect
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph import Graph, interpret, trees
from wgpuops.graph.executable import Executable
from wgpuops.graph.interpreter import is_defined
from wgpuops.graph.simplifying import needed_for
from wgpuops.graph.tracing import trace_views
from wgpuops.kernels.running import KERNEL
from wgpuops.ops import Array
from wgpuops.ops.assignment import SCATTER
from wgpuops.ops.creation import COPY
from wgpuops.ops.dispatch import operand
from wgpuops.ops.view import View, dense
from wgpuops.runtime import current_device, devices

Arrays = list[NDArray[Any]]


@dataclass(frozen=True)
class Recording:
    graph: Graph
    inputs: Arrays
    input_names: list[str]
    output_names: list[str]

    def expected(self) -> tuple[Arrays | None, str]:
        """The outputs and what computed them. Without a device that can run it, a Kernel leaves them unknown."""
        graph = self.graph
        if devices():
            device = current_device()
            dispatches = [node.attributes["dispatch"] for node in graph.nodes if node.op is KERNEL]
            if not any(dispatch.missing_features(device.capabilities) for dispatch in dispatches):
                executable = Executable(graph, device, weakref.WeakValueDictionary(), tune=False)
                storages = executable.rehearsal(executable.replay(), self.inputs)
                device.run(executable.launches, storages)
                return [Array(storages[slot], view).numpy() for slot, view in executable.outputs], device.name
        if all(is_defined(node.op) for node in graph.nodes):
            return interpret(graph, self.inputs), "NumPy, in float64"
        return None, ""


def record(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Recording:
    given: list[Any] = []
    arguments = trees.flatten_call(function, args, kwargs, given)
    inputs = [np.asarray(operand("export", each), order="C") for each in given]
    graph = trace_views(function, arguments, [dense(each.shape, each.dtype) for each in inputs])
    if not graph.outputs:
        raise ValueError("export: the function returns no arrays")
    names = _input_names(function, graph)
    if lost := [name for name, view in zip(names, graph.inputs, strict=True) if _has_lost_write(graph, view)]:
        raise ValueError(
            f"export: the function writes to its argument {lost[0]!r}, which in a browser is a copy of the caller's;"
            " return it, or close over a wo.Array, which then stays on the GPU between calls"
        )
    return Recording(graph, inputs, names, _output_names(function, graph))


def _has_lost_write(graph: Graph, argument: View) -> bool:
    """Whether the caller is meant to see a write to this input, rather than only results that come from it."""
    slot, outputs = argument.slot, {view.slot for view in graph.outputs}
    writes = [node for node in graph.nodes if any(view.slot == slot for view in node.overwritten)]
    useful = set(map(id, needed_for(graph.nodes, outputs | graph.state)))
    is_returned = any(
        node.op is COPY and node.inputs == (argument,) and node.output.slot in outputs for node in graph.nodes
    )
    return not is_returned and any(id(node) not in useful or node.op is SCATTER for node in writes)


def _input_names(function: Callable[..., Any], graph: Graph) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        parameters = []
    positional = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    by_position: Mapping[Hashable, str] = dict(enumerate(positional))
    return _distinct(
        (key if is_keyword else by_position.get(key, f"input_{key}"), *rest)
        for is_keyword, key, *rest in trees.paths(graph.arguments)
    )


def _output_names(function: Callable[..., Any], graph: Graph) -> list[str]:
    # An ONNX model returns a tuple, and names its parts in `outputs`.
    declared = getattr(inspect.unwrap(function), "outputs", None)
    if isinstance(declared, tuple) and len(declared) == len(graph.outputs):
        return _distinct([getattr(port, "name", port)] for port in declared)
    paths = [path or ("output",) for path in trees.paths(graph.result)]
    return _distinct((key if isinstance(key, str) else f"output_{key}", *rest) for key, *rest in paths)


def _distinct(paths: Iterable[Sequence[Hashable]]) -> list[str]:
    names: dict[str, None] = {}
    for path in paths:
        name = ".".join(map(str, path))
        while name in names:
            name += "_"
        names[name] = None
    return list(names)
