"""Models whose sizes or branches depend on the GPU's results.

All that comes before the first such node is compiled. The rest runs a node at a time, on shaders that suit any size,
since its sizes are new in every call.
"""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, TypeVar

from wgpuops.graph import Compiled
from wgpuops.onnx.arguments import Arguments
from wgpuops.onnx.blaming import is_eager
from wgpuops.onnx.evaluation import Evaluator, separate, values_of
from wgpuops.onnx.network import Links, Network, Port, Step
from wgpuops.onnx.operators.registry import HostArray, Kind, waited_for
from wgpuops.onnx.placement import pruned
from wgpuops.onnx.size_arrays import SizeArray
from wgpuops.ops import Array
from wgpuops.ops.creation import as_array
from wgpuops.ops.dispatch import device_of
from wgpuops.ops.dtypes import FLOAT32
from wgpuops.runtime import Device, current_device, on_device

Result = TypeVar("Result")


def _of_constants(network: Network) -> set[Step]:
    """The steps whose results are the same in every call."""
    fixed, found = {"", *network.constants}, set()
    for step in network.steps:
        if fixed.issuperset(step.inputs) and not (step.guards or step.operator.is_random or step.operator.waits):
            fixed.update(step.outputs)
            found.add(step)
    return found


class Stepper(Evaluator):
    """Runs each step as it comes: on the host if its inputs are there, and waiting for any shape that is not."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._fixed = _of_constants(network)
        self._kept: dict[tuple[Device, object], Any] = {}
        last_reader = {name: step for step in network.steps for name in step.inputs}
        outputs = {"", *network.output_names}
        self._steps = [
            (
                step,
                {on_host: replace(step, on_host=on_host) for on_host in (False, True)},
                [name for _, name in step.inputs_of(Kind.STATIC)],
                [name for _, name in step.inputs_of(Kind.ARRAY, Kind.VALUE)] if step.operator.runs_on_host else None,
                [name for name in step.inputs if last_reader[name] is step and name not in outputs],
            )
            for step in network.steps
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Stepper, (self.network,)

    def results(self, inputs: Mapping[str, Any]) -> list[Any]:
        """Each output, wherever it was computed."""
        values = {**self.network.constants, **inputs}
        for step, placings, statics, data, spent in self._steps:
            if all(bool(_read(step, values, condition).item()) == taken for condition, taken in step.guards):
                for name in statics:
                    _read(step, values, name)
                on_host = data is not None and not any(isinstance(values.get(name), Array | list) for name in data)
                values |= (
                    self._once(step, self._run_fixed, placings[on_host], values)
                    if step in self._fixed
                    else self._run(placings[on_host], values)
                )
            for name in spent:
                values.pop(name, None)
        return [values[name] for name in self.network.output_names]

    def arrays(self, inputs: Mapping[str, Any]) -> list[Array]:
        return list(map(self._uploaded, self.results(inputs)))

    @staticmethod
    def _uploaded(value: Any) -> Array:
        return value.on_gpu() if isinstance(value, SizeArray) else as_array("output", value)

    def _upload(self, name: str, value: HostArray) -> Array:
        is_constant = self.network.constants.get(name) is value
        return self._once(name, super()._upload, name, value) if is_constant else super()._upload(name, value)

    def _run_fixed(self, step: Step, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: Array(each._storage, each._view, is_read_only=True) if isinstance(each, Array) else each
            for name, each in self._run(step, values).items()
        }

    def _once(self, key: object, make: Callable[..., Result], *arguments: Any) -> Result:
        """A tracer folds constants by itself."""
        if not is_eager():
            return make(*arguments)
        if (key := (current_device(), key)) not in self._kept:
            self._kept[key] = make(*arguments)
        kept: Result = self._kept[key]
        return kept


def _read(step: Step, values: dict[str, Any], name: str) -> Any:
    if isinstance(value := values[name], Array):
        with step.blamed():
            waited_for(value)
        values[name] = value = value.numpy()
    return value.fixed() if isinstance(value, SizeArray) else value


def late_steps(network: Network) -> set[Step]:
    """Those that wait for the GPU, what follows from them, and all of any If that holds one."""
    known = {*network.constants, *network.settings}
    known.update(name for step in network.steps if step.on_host for name in step.outputs)
    late: set[Step] = set()
    values: set[str] = set()
    conditions: set[str] = set()
    count = -1
    while count != (count := len(late)):
        for step in network.steps:
            own = [condition for condition, _ in step.guards] + list(step.inputs[:1]) * (step.op == "If")
            if (
                (step.operator.waits and not step.on_host)
                or not known.issuperset(name for _, name in step.inputs_of(Kind.STATIC))
                or not values.isdisjoint((*step.inputs, *own))
                or not conditions.isdisjoint(own)
            ):
                late.add(step)
                values.update(filter(None, step.outputs))
                conditions.update(own)
    return late


class Staged:
    """A model as a compiled function, and the `late` steps that follow it."""

    def __init__(self, network: Network, late: set[Step]) -> None:
        self.arrange_arguments = Arguments(network)
        # Shapes are worked out again, to be on the host, and constants, to be kept.
        makers, fixed, again, pending = Links(network.steps).makers, _of_constants(network), set(late), list(late)
        while pending:
            for step in filter(None, map(makers.get, pending.pop().inputs)):
                if step not in again and (step in fixed or (step.on_host and not step.guards and step.op != "If")):
                    again.add(step)
                    pending.append(step)
        steps = tuple(step for step in network.steps if step in again)
        self._read = dict.fromkeys([*(name for step in steps for name in step.inputs), *network.output_names])
        self._handed = [name for name in self._read if name in makers and makers[name] not in again]
        early = tuple(step for step in network.steps if step not in late)
        handed = tuple(Port(name, None, FLOAT32) for name in self._handed)
        self._first = Compiled(Evaluator(pruned(replace(network, steps=early, outputs=handed))))
        self._rest = Stepper(pruned(replace(network, steps=steps)))

    def __call__(self, /, *args: Any, **kwargs: Any) -> tuple[Array, ...]:
        _, given = self.arrange_arguments(args, kwargs)
        with on_device(device_of("model", list(given.values()))) if is_eager() else nullcontext():
            values = values_of({name: value for name, value in given.items() if name in self._read})
            handed = dict(zip(self._handed, self._first(**given), strict=True)) if self._handed else {}
            return separate(self._rest.arrays(values | handed), values.values())
