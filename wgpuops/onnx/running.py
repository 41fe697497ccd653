"""Runs one step: hands an operator its inputs as it asks for them, and gives its results ONNX's types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.onnx.blaming import faults_blamed_on
from wgpuops.onnx.following import followed, is_in_float64, needs_gpu
from wgpuops.onnx.network import Step
from wgpuops.onnx.operators.registry import HostArray, Kind, widened
from wgpuops.onnx.size_arrays import SizeArray
from wgpuops.ops import Array

# A larger constant is put on the GPU before an operator sees it, which spares copying it for each trace.
_SMALL = 1 << 12

Upload = Callable[[str, HostArray], Array]


def run_step(step: Step, values: Mapping[str, Any], upload: Upload | None = None) -> dict[str, Any]:
    """The step's outputs, by name. Only a step on the GPU needs `upload`."""
    given = [values.get(name) for name in step.inputs]
    is_sized = step.on_host and any(isinstance(each, SizeArray | Array) for each in given)
    results = _run_with_sizes(step, given, upload) if is_sized else _run(step, given, upload)
    return {name: result for name, result in zip(step.outputs, results, strict=False) if name}


def _run_with_sizes(step: Step, given: Sequence[Any], upload: Upload | None) -> Sequence[Any]:
    """A step of the host's, on values that may follow the sizes."""
    if "xp" not in step.operator.parameters or needs_gpu(step, given):
        results = _run(replace(step, on_host=False), given, upload)
        if any(isinstance(each, Array) for each in results) and is_in_float64(step, given):
            raise TypeError(f"{step.op} node {step.label} computes in float64 on a shape that varies")
        return results
    with step.blamed():
        found = followed(step, given, lambda plain: _run(replace(step, output_types=()), plain, None))
    return found or _run(step, [each.fixed() if isinstance(each, SizeArray) else each for each in given], None)


def _run(step: Step, given: Sequence[Any], upload: Upload | None) -> list[Any]:
    operator = step.operator
    # NumPy cannot cut or spread a constant to a shape that varies.
    is_cut = any(isinstance(each, SizeArray) and operator.input(at)[1] is Kind.STATIC for at, each in enumerate(given))

    def argument(position: int, value: Any) -> Any:
        kind = operator.input(position)[1]
        if isinstance(value, SizeArray) and kind is not Kind.DESCRIBED:
            # Operators read floats with NumPy, which needs the numbers themselves.
            takes_symbols = value.dtype.kind in "iu" or step.op == "Range"
            value = value.on_gpu() if kind is not Kind.STATIC else value.items if takes_symbols else value.fixed()
        if not isinstance(value, np.ndarray) or kind not in (Kind.ARRAY, Kind.VALUE):
            return value
        if upload is None or step.on_host:
            return value if operator.moves else widened(value)
        goes_up = kind is Kind.ARRAY or (is_cut and not position) or value.size > _SMALL
        return upload(step.inputs[position], value) if goes_up else value

    specials = {"opset": step.opset, "outputs": len(step.outputs)}
    with step.blamed(), faults_blamed_on(str(step)), np.errstate(all="ignore"):
        results = operator.function(
            *[np if step.on_host else ops] * ("xp" in operator.parameters),
            *map(argument, range(len(given)), given),
            **step.attributes,
            **{name: value for name, value in specials.items() if name in operator.parameters},
        )
        results = [
            each if isinstance(each, Array | SizeArray | list) else np.asarray(each)
            for each in (results if isinstance(results, tuple) else (results,))
        ]
        if any(step.outputs[len(results) :]):
            raise ValueError(f"it gives {len(results)} outputs, and the file names {len(step.outputs)}")
        for position, like in enumerate(step.output_types[: len(results)]):
            dtype = getattr(given[like], "dtype", None) if isinstance(like, int) else like
            if dtype is not None and results[position].dtype != dtype:
                results[position] = results[position].astype(dtype)
    return results
