"""Finds the float64 arithmetic that a model asks of the GPU, which has none."""

import numpy as np
from onnx import TensorProto

from wgpuops.onnx.dtypes import FLOAT64
from wgpuops.onnx.network import Network, Step
from wgpuops.onnx.operators.registry import Kind
from wgpuops.onnx.reading import Problems

_PROBLEM = 'float64 on the GPU (float64="float32" accepts the loss of digits)'


def _made_double(step: Step, doubles: set[str]) -> list[str]:
    """The outputs that are float64."""
    named = any(step.attributes.get(key) == TensorProto.DOUBLE for key in ("to", "dtype", "output_datatype"))
    filled = isinstance(value := step.attributes.get("value"), np.ndarray) and value.dtype == FLOAT64
    passed_on = (step.op == "If" or "Sequence" in step.op) and not doubles.isdisjoint(step.inputs)
    if named or filled or passed_on:
        return list(step.outputs)
    likes = zip(step.outputs, step.output_types, strict=False)
    return [name for name, like in likes if isinstance(like, int) and step.inputs[like] in doubles]


def _loses_digits(step: Step, read: bool, made: bool) -> bool:
    """Data that is only moved on its way to float32 loses nothing by being rounded first."""
    if step.op == "Cast":
        return read and step.attributes["to"] not in (TensorProto.FLOAT, TensorProto.DOUBLE)
    if step.op == "CastLike":
        return read and not made
    return (read or made) and (not step.operator.moves or step.attributes.get("reduction", "none") != "none")


def refuse_doubles(network: Network, problems: Problems) -> None:
    doubles = {port.name for port in network.inputs if port.dtype == FLOAT64}
    doubles.update(name for name, value in network.constants.items() if value.dtype == FLOAT64)
    known = {*network.constants, *network.settings}
    for step in network.steps:
        made = _made_double(step, doubles)
        read = any(name in doubles and name not in known for _, name in step.inputs_of(Kind.ARRAY, Kind.VALUE))
        if step.on_host:
            known.update(step.outputs)
        elif _loses_digits(step, read, bool(made)):
            problems[_PROBLEM].append(str(step))
        doubles.update(filter(None, made))
    for name in filter(doubles.__contains__, network.output_names):
        problems[_PROBLEM].append(f"output {name!r}")
