"""A Network as a function of arrays, which compile, verify and export can trace like any other."""

import uuid
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.graph.tracing import dry_run
from wgpuops.onnx.arguments import Arguments, Setting
from wgpuops.onnx.dtypes import NARROW
from wgpuops.onnx.network import Network, Step, needed
from wgpuops.onnx.operators.caches import Growing
from wgpuops.onnx.operators.registry import HostArray
from wgpuops.onnx.patterns import fused
from wgpuops.onnx.running import run_step
from wgpuops.onnx.size_arrays import SizeArray
from wgpuops.ops import Array
from wgpuops.ops.creation import as_array
from wgpuops.ops.dtypes import host_array
from wgpuops.ops.interception import interceptor
from wgpuops.places import place


def separate(results: Iterable[Array], others: Iterable[Any]) -> tuple[Array, ...]:
    """Copies of those that are constants or share storage, so that a write to one of a model's outputs stays in it."""
    taken, found = {id(each._storage) for each in others if isinstance(each, Array)}, []
    for each in results:
        found.append(ops.copy(each) if each._is_read_only or id(each._storage) in taken else each)
        taken.add(id(each._storage))
    return tuple(found)


def values_of(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each.array if isinstance(each, Setting) else as_array("input", each) for name, each in given.items()}


class Evaluator:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.arrange_arguments = Arguments(network)
        # Tied weights are views of one array, and share a key so that they share a buffer.
        keys: defaultdict[Hashable, str] = defaultdict(lambda: uuid.uuid4().hex)
        self._keys = {
            name: keys[value.ctypes.data, value.dtype, *sorted(zip(value.strides, value.shape, strict=True))]
            for name, value in network.constants.items()
        }

    def of_variant(self, network: Network) -> "Evaluator":
        """For a network with the same constants, whose buffers it can then share."""
        other = Evaluator(network)
        other._keys = self._keys
        return other

    def __call__(self, /, *args: Any, **kwargs: Any) -> tuple[Array, ...]:
        inputs = values_of(self.arrange_arguments(args, kwargs)[1])
        return separate(self.outputs(inputs), inputs.values())

    def outputs(self, inputs: Mapping[str, Any]) -> list[Array]:
        """They may share storage."""
        try:
            steps, values = self._specialised(inputs)
        except ValueError as error:
            raise type(error)(f"{self.arrange_arguments.disagreement(inputs)}{error}") from error
        values |= inputs
        outputs = self.network.output_names
        last_reader = {name: step for step in steps for name in step.inputs}
        for step in steps:
            values |= self._run(step, values)
            for name in step.inputs:
                if last_reader[name] is step and name not in outputs:
                    values.pop(name, None)
        return [self._result(name, values[name]) for name in outputs]

    def _run(self, step: Step, values: Mapping[str, Any]) -> dict[str, Any]:
        token = place.set(f"node {step.label}")
        try:
            return run_step(step, values, self._upload)
        finally:
            place.reset(token)

    def _result(self, name: str, value: Array | SizeArray | HostArray) -> Array:
        if isinstance(value, np.ndarray):
            return self._upload(name, value)
        return value.on_gpu() if isinstance(value, SizeArray) else value

    def _specialised(self, inputs: Mapping[str, Any]) -> tuple[list[Step], dict[str, Any]]:
        """The steps for the GPU, fused, and all that the host knows. A trace that is thrown away finds the shapes."""
        values, steps = {**self.network.constants, **inputs}, []

        growing = {name: value for name, value in inputs.items() if isinstance(value, Growing)}
        arrays = {name: value for name, value in inputs.items() if isinstance(value, Array)}
        arrays |= {name: value.room for name, value in growing.items()}

        def rehearse(stand_ins: list[Array]) -> None:
            values.update(zip(arrays, stand_ins, strict=True))
            values.update({name: replace(value, room=values[name]) for name, value in growing.items()})
            for step in self.network.steps:
                if all(bool(values[condition].item()) == taken for condition, taken in step.guards):
                    values.update(results := self._run(step, values))
                    steps.extend(
                        [step] * (not step.on_host or any(isinstance(each, Array) for each in results.values()))
                    )

        dry_run(rehearse, list(arrays.values()))
        known = {name: value for name, value in values.items() if not isinstance(value, Array)}
        outputs = self.network.output_names
        return needed(fused(steps, values), outputs), known

    def _upload(self, name: str, value: HostArray) -> Array:
        """A broadcast value goes up as its distinct elements, and a weight without being copied for each trace."""
        distinct = value[(..., *(slice(None) if stride else slice(1) for stride in value.strides))]
        data = host_array("constant", distinct.astype(np.int8) if value.dtype in NARROW else distinct)
        active = interceptor.get()
        assert active is not None
        key = self._keys[name] if self.network.constants.get(name) is value else None
        return ops.broadcast_to(active.constant(data, key), value.shape)
