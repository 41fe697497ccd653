"""Decides which steps run on the host: those of shapes and constants alone. The rest run on the GPU."""

import math
from dataclasses import replace

from wgpuops.onnx.dtypes import NARROW, unsupported
from wgpuops.onnx.network import Network, Step, needed
from wgpuops.onnx.operators.registry import HostArray, Kind
from wgpuops.onnx.reading import Problems
from wgpuops.onnx.running import run_step

# An input that decides a shape is hashed on every call, and what it feeds runs on the host.
MAX_SETTING_SIZE = 64

_CONTENTS = (Kind.ARRAY, Kind.VALUE, Kind.STATIC)


def folded(network: Network, problems: Problems) -> Network:
    """With the steps of constants alone replaced by their results, and those that an operator refuses left out."""
    constants, steps = dict(network.constants), []
    for step in network.steps:
        given = [constants.get(name) for name in step.inputs]
        with step.blamed():
            lacks = [step.operator.refusal(step.attributes, given)] if step.operator.refusal else []
        lacks += [
            f"a {key} that is not a constant" for key, name in step.inputs_of(Kind.WEIGHT) if name not in constants
        ]
        if any(lacks):
            _note(problems, step, lacks)
        elif (
            step.operator.runs_on_host
            and all(name in constants for name in step.inputs if name)
            and (not step.guards or step.op == "Constant")
        ):
            constants |= run_step(replace(step, on_host=True), constants)
        elif any(lacks := [_type_problem(step, each) for each in given if each is not None]):
            _note(problems, step, lacks)
        else:
            steps.append(step)
    return replace(network, steps=tuple(steps), constants=constants)


def _type_problem(step: Step, constant: HostArray) -> str | None:
    return (
        None if constant.dtype in NARROW and step.op in ("DequantizeLinear", "Gather") else unsupported(constant.dtype)
    )


def _note(problems: Problems, step: Step, lacks: list[str | None]) -> None:
    for lack in dict.fromkeys(filter(None, lacks)):
        problems[f"{step.op} with {lack}"].append(f"node {step.label}")


def placed(network: Network, problems: Problems) -> Network:
    """With `on_host` and `settings` filled in."""
    # Each value that must be known while tracing, with the step and parameter that first asked.
    asked: dict[str, tuple[Step, str]] = {}

    def refuse(name: str, source: str) -> None:
        step, parameter = asked[name]
        _note(problems, step, [f"{parameter} computed from {source}"])

    for step in reversed(network.steps):
        asked |= {name: (step, parameter) for parameter, name in step.inputs_of(Kind.STATIC)}
        if wanted := next((name for name in step.outputs if name in asked), None):
            if step.operator.runs_on_host:
                asked |= {name: asked[wanted] for _, name in step.inputs_of(Kind.VALUE)}
            else:
                refuse(wanted, f"the result of {step.op}, on the GPU")
    for port in network.inputs:
        if port.name in asked and math.prod(s for s in port.shape or () if isinstance(s, int)) > MAX_SETTING_SIZE:
            refuse(port.name, f"the values of input {port.name!r}")

    settings = frozenset(port.name for port in network.inputs if port.name in asked)
    known, steps = {*network.constants, *settings}, []
    for step in network.steps:
        on_host = step.operator.runs_on_host and all(name in known for _, name in step.inputs_of(*_CONTENTS))
        known.update(step.outputs if on_host else ())
        steps.append(replace(step, on_host=on_host))
    return replace(network, steps=tuple(steps), settings=settings)


def pruned(network: Network) -> Network:
    steps = needed(network.steps, network.output_names)
    read = {name for step in steps for name in step.inputs}.union(network.output_names)
    constants = {name: value for name, value in network.constants.items() if name in read}
    return replace(network, steps=tuple(steps), constants=constants)
