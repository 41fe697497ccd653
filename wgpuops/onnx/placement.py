"""Decides which steps run on the host: those of shapes and constants alone. The rest run on the GPU."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from wgpuops.onnx.dtypes import NARROW, unsupported
from wgpuops.onnx.network import Network, Port, Step, needed
from wgpuops.onnx.operators.registry import HostArray, Kind
from wgpuops.onnx.reading import Problems
from wgpuops.onnx.running import run_step

# An input that decides a shape is hashed on every call, and what it feeds runs on the host.
MAX_SETTING_SIZE = 64

_CONTENTS = (Kind.ARRAY, Kind.VALUE, Kind.STATIC)
_READ_NARROW = ("DequantizeLinear", "Gather", "com.microsoft.GatherBlockQuantized")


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
        lacks += [f"the input {key}" for key, _ in step.inputs_of(Kind.REFUSED)]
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
    return None if constant.dtype in NARROW and step.op in _READ_NARROW else unsupported(constant.dtype)


def _note(problems: Problems, step: Step, lacks: list[str | None]) -> None:
    for lack in dict.fromkeys(filter(None, lacks)):
        problems[f"{step.op} with {lack}"].append(f"node {step.label}")


def _may_be_setting(port: Port) -> bool:
    """A shape may have an unknown length. Anything else that varies is data."""
    fixed = [size for size in port.shape or () if isinstance(size, int)]
    rank = len(port.shape or ())
    return math.prod(fixed) <= MAX_SETTING_SIZE and (rank == 1 or len(fixed) == rank)


def _on_host(steps: Sequence[Step], given: Iterable[str]) -> set[Step]:
    known, found = set(given), set()
    for step in steps:
        if step.operator.runs_on_host and all(name in known for _, name in step.inputs_of(*_CONTENTS)):
            known.update(step.outputs)
            found.add(step)
    return found


def placed(network: Network) -> Network:
    """With `on_host` and `settings` filled in. An input is read on the host only if that spares waiting for the GPU."""
    candidates = {port.name for port in network.inputs if _may_be_setting(port)}
    possible, asked = _on_host(network.steps, {*network.constants, *candidates}), set[str]()
    for step in reversed(network.steps):
        feeds_a_shape = step in possible and not asked.isdisjoint(step.outputs)
        asked.update(name for _, name in step.inputs_of(*(_CONTENTS if feeds_a_shape else (Kind.STATIC,))))
    settings = frozenset(candidates & asked)
    on_host = _on_host(network.steps, {*network.constants, *settings})
    steps = tuple(replace(step, on_host=step in on_host) for step in network.steps)
    return replace(network, steps=steps, settings=settings)


def pruned(network: Network) -> Network:
    steps = needed(network.steps, network.output_names)
    read = {name for step in steps for name in step.inputs}.union(network.output_names)
    constants = {name: value for name, value in network.constants.items() if name in read}
    return replace(network, steps=tuple(steps), constants=constants)
