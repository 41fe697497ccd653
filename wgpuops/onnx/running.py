"""Runs one step: hands an operator its inputs as it asks for them, and gives its results ONNX's types."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.onnx.network import Step
from wgpuops.onnx.operators.registry import HostArray, Kind
from wgpuops.ops import Array

# A larger constant is put on the GPU before an operator sees it, which spares copying it for each trace.
_SMALL = 1 << 12


def run_step(
    step: Step, values: Mapping[str, Any], upload: Callable[[str, HostArray], Array] | None = None
) -> dict[str, Any]:
    """The step's outputs, by name. Only a step on the GPU needs `upload`."""
    operator, given = step.operator, [values.get(name) for name in step.inputs]

    def argument(position: int, value: Any) -> Any:
        kind = operator.input(position)[1]
        if value is None or upload is None or step.on_host or kind not in (Kind.ARRAY, Kind.VALUE):
            return value
        if isinstance(value, np.ndarray) and (kind is Kind.ARRAY or value.size > _SMALL or _is_short(value)):
            value = upload(step.inputs[position], value)
        return value.astype(np.int32) if _is_short(value) and not operator.moves else value

    specials = {"opset": step.opset, "outputs": len(step.outputs)}
    with step.blamed(), np.errstate(all="ignore"):
        results = operator.function(
            *[np if step.on_host else ops] * ("xp" in operator.parameters),
            *map(argument, range(len(given)), given),
            **step.attributes,
            **{name: value for name, value in specials.items() if name in operator.parameters},
        )
        results = [
            each if isinstance(each, Array) else np.asarray(each)
            for each in (results if isinstance(results, tuple) else (results,))
        ]
        if any(step.outputs[len(results) :]):
            raise ValueError(f"it gives {len(results)} outputs, and the file names {len(step.outputs)}")
        for position, like in enumerate(step.output_types[: len(results)]):
            dtype = values[step.inputs[like]].dtype if isinstance(like, int) else like
            if dtype is not None and results[position].dtype != dtype:
                results[position] = results[position].astype(dtype)
    return {name: result for name, result in zip(step.outputs, results, strict=False) if name}


def _is_short(value: Any) -> bool:
    """Whether these are integers that the GPU stores but does not compute in."""
    return bool(value.dtype.kind != "b" and value.dtype.name.startswith(("int", "uint")) and value.dtype.itemsize < 4)
