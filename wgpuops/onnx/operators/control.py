"""Loop and Scan. Called directly, they run their body turn by turn; in a trace they unroll."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators.registry import Static, Value, along, operator, waited_for
from wgpuops.onnx.size_arrays import SizeArray
from wgpuops.ops import Array
from wgpuops.ops.arguments import axis_index


def _turn(body: Any, captured: Sequence[str], outside: Sequence[Any], *given: Any) -> list[Any]:
    names = [port.name for port in body.network.inputs]
    if len(names) != len(given):
        raise ValueError(f"its body has {len(names)} inputs, and is given {len(given)}")
    results: list[Any] = body.results(dict(zip((*names, *captured), (*given, *outside), strict=True)))
    return [each.fixed() if isinstance(each, SizeArray) else each for each in results]


def _stacked(parts: Sequence[Any], port: Any, axis: int = 0) -> Any:
    """With no turns, only the body's declaration tells the shape."""
    if not parts:
        sizes = [size if isinstance(size, int) else 0 for size in port.shape or ()]
        return np.moveaxis(np.zeros((0, *sizes), port.dtype), 0, axis)
    return (ops if any(isinstance(each, Array) for each in parts) else np).stack(parts, axis=axis)


@operator("Loop", waits=True)
def loop(
    turns: Static = None, condition: Static = None, *values: Value, body: Any, captured: Sequence[str] = ()
) -> tuple[Any, ...]:
    count = len(values) - len(captured)
    carried, outside, ports = list(values[:count]), values[count:], body.network.outputs[1 + count :]
    goes_on, rows = np.array(condition is None or bool(condition.item())), []
    for turn in itertools.count() if turns is None else range(turns.item()):
        if not goes_on.item():
            break
        again, *results = _turn(body, captured, outside, np.array(turn, np.int64), goes_on, *carried)
        # ONNX Runtime heeds the body's condition even where the node has none.
        goes_on = np.asarray(waited_for(again))
        carried = results[:count]
        rows.append(results[count:])
    return (*carried, *(_stacked([row[place] for row in rows], port) for place, port in enumerate(ports)))


@operator("Scan", waits=True)
def scan(
    *values: Value,
    body: Any,
    num_scan_inputs: int,
    captured: Sequence[str] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Any, ...]:
    if any(each is None for each in values):
        raise ValueError("none of its inputs may be left out")
    end = len(values) - len(captured)
    count = end - num_scan_inputs
    carried, scanned, ports = list(values[:count]), values[count:end], body.network.outputs[count:]
    axes = [axis_index("Scan", axis, x.shape) for x, axis in zip(scanned, _or_zeros(scan_input_axes), strict=False)]
    lengths = {int(x.shape[axis]) for x, axis in zip(scanned, axes, strict=True)}
    if len(lengths) != 1:
        raise ValueError(f"its inputs must have one length, got {sorted(lengths)}")
    rows = []
    for turn in range(lengths.pop()):
        sources = zip(scanned, axes, _or_zeros(scan_input_directions), strict=False)
        slices = [x[(*along(axis, ~turn if backward else turn), ...)] for x, axis, backward in sources]
        results = _turn(body, captured, values[end:], *carried, *slices)
        carried = results[:count]
        rows.append(results[count:])
    layouts = enumerate(zip(ports, _or_zeros(scan_output_axes), _or_zeros(scan_output_directions), strict=False))
    stacks = [
        _stacked([row[place] for row in (rows[::-1] if backward else rows)], port, axis)
        for place, (port, axis, backward) in layouts
    ]
    return (*carried, *stacks)


def _or_zeros(given: Sequence[int]) -> Any:
    return given or itertools.repeat(0)
