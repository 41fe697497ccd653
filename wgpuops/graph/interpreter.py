"""Evaluates nodes and graphs on the host, with the float64 definitions."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph.graphs import Graph
from wgpuops.ops.expression import Scalar
from wgpuops.ops.node import Node, Op
from wgpuops.ops.quantized import decode
from wgpuops.ops.view import View
from wgpuops.reference import DEFINITIONS, STEPS


def _quantized_linear(
    x: NDArray[Any], bias: NDArray[Any] | None, codes: NDArray[Any], scales: NDArray[Any], offsets: Any, **packing: Any
) -> NDArray[Any]:
    weight = decode(codes, scales.astype(np.float64), offsets, **packing)
    return np.asarray(DEFINITIONS["linear"](x, weight, bias))


def _quantized_take(
    indices: NDArray[Any], codes: NDArray[Any], scales: NDArray[Any], offsets: Any, fault: object, **packing: Any
) -> NDArray[Any]:
    return np.asarray(decode(codes, scales.astype(np.float64), offsets, **packing)[indices])


def _positions(outer: NDArray[Any] | None, indices: NDArray[Any], size: int, fault: object) -> NDArray[Any]:
    return np.asarray(np.arange(size)[indices] + (0 if outer is None else outer * size))


def _scatter(
    target: NDArray[Any], rows: NDArray[Any], values: NDArray[Any], picked: int, distinct: bool
) -> NDArray[Any]:
    result = np.array(target, order="C")
    result.reshape(math.prod(target.shape[:picked]), *target.shape[picked:])[rows] = values
    return result


def _assigned(value: NDArray[Any], like: View | NDArray[Any]) -> NDArray[Any]:
    return np.broadcast_to(DEFINITIONS["astype"](value, like.dtype), like.shape)


# Ops whose inputs are not laid out like the public function's arguments.
_OWN_SIGNATURES: dict[str, Callable[..., NDArray[Any]]] = {
    **STEPS,
    "full": lambda value, shape, dtype: np.full(shape, value, dtype),
    "quantized_linear": _quantized_linear,
    "quantized_take": _quantized_take,
    "concatenate": lambda *arrays, axis: DEFINITIONS["concatenate"](arrays, axis),
    "take": lambda x, indices, axis, fault: DEFINITIONS["take"](x, indices, axis),
    "roi_pool": lambda *arrays, is_checked, **settings: DEFINITIONS["roi_pool"](*arrays, **settings),
    "positions": _positions,
    "narrowed": lambda x, dtype, where: x.astype(dtype),
    "assigned": _assigned,
    # These give the next contents of the view that they write.
    "assign": lambda target, value: _assigned(value, target),
    "scatter": _scatter,
}


def is_defined(op: Op) -> bool:
    return op.name in DEFINITIONS or op.name in _OWN_SIGNATURES


def define(op: Op, operands: Sequence[NDArray[Any] | Scalar | None], attributes: Mapping[str, Any]) -> NDArray[Any]:
    """What the op should give, before rounding to its dtype."""
    values: list[Any] = [np.asarray(each.value, each.dtype) if isinstance(each, Scalar) else each for each in operands]
    if op.name in _OWN_SIGNATURES:
        return _OWN_SIGNATURES[op.name](*values, **attributes)
    definition = DEFINITIONS[op.name]
    # A setting may come between two arrays in the public signature, as layer_norm's shape does.
    named = dict(attributes)
    for position, name in enumerate(_parameters(definition)):
        if name in named and position < len(values):
            values.insert(position, named.pop(name))
    result: NDArray[Any] = definition(*values, **named)
    return result


def _parameters(function: Callable[..., Any]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # Some of NumPy's functions have no signature.
        return []


def interpret(
    graph: Graph,
    inputs: Sequence[NDArray[Any]],
    otherwise: Callable[[Node, dict[int, NDArray[np.uint8]]], None] | None = None,
) -> list[NDArray[Any]]:
    """The outputs, with each op's result rounded to its dtype.

    A Kernel has no definition. It raises ValueError, unless `otherwise` runs it on the bytes of each slot.
    """
    buffers = {
        slot: each.data().copy() if slot in graph.written else each.data() for slot, each in graph.constants.items()
    }

    def load(view: View) -> NDArray[Any]:
        return view.within(buffers[view.slot])

    def store(view: View, values: NDArray[Any]) -> None:
        if view.slot not in buffers:
            buffers[view.slot] = np.empty(graph.sizes[view.slot], np.uint8)
        with np.errstate(all="ignore"):
            load(view)[...] = values

    for view, values in zip(graph.inputs, inputs, strict=True):
        store(view, values)
    last_use = {each.slot: node for node in graph.nodes for each in node.inputs if isinstance(each, View)}
    kept = {view.slot for view in graph.outputs}
    for node in graph.nodes:
        if is_defined(node.op):
            operands = [load(each) if isinstance(each, View) else each for each in node.inputs]
            store(node.output, define(node.op, operands, node.attributes))
        elif otherwise:
            otherwise(node, buffers)
        else:
            raise ValueError(f"{node.op.name} has no definition to run on the host")
        for each in node.inputs:
            if isinstance(each, View) and last_use[each.slot] is node and each.slot not in kept:
                buffers.pop(each.slot, None)
    return [load(view) for view in graph.outputs]
