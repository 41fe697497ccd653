"""ONNX Runtime's WebGPU provider: graph capture, no validation, and no node left on the CPU."""

from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_webgpu as webgpu

from tools.benchmark.contenders.onnx_graph import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, onnx_model
from tools.benchmark.contenders.trial import (
    Settings,
    Trial,
    Unsupported,
    Variants,
    from_host,
    onnx_inputs,
    onnx_path,
    stream,
)
from tools.benchmark.listing import listing_of
from tools.benchmark.row import ONNX_FILE, Row, Tensor

ERRORS_ONLY = 3


@cache
def _device() -> Any:
    ort.set_default_logger_severity(ERRORS_ONLY)
    ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
    for device in ort.get_ep_devices():
        if device.ep_name == webgpu.get_ep_name():
            return device
    raise Unsupported("no WebGPU device")


def describe() -> str:
    _device()
    return f"{ort.__version__} with onnxruntime-ep-webgpu {version('onnxruntime-ep-webgpu')}"


def variants(row: Row, settings: Settings) -> Variants:
    if not row.is_model:
        return {"captured": partial(_op, row)}
    if row.op == ONNX_FILE:
        model, inputs = str(onnx_path(row.args[0], settings.scratch)), onnx_inputs(row.args[0])
    else:
        listing = listing_of(row)
        model, inputs = onnx_model(listing).SerializeToString(), {"input0": listing.inputs[0]}
    return {"plain": partial(_plain_model, model, inputs), "captured": partial(_captured_model, model, inputs)}


def _session(model: str | bytes, *, capture: bool) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.enable_mem_pattern = 1, False
    choices = {"enableGraphCapture": str(int(capture)), "validationMode": "disabled", "enableRobustness": "0"}
    options.add_provider_for_devices([_device()], choices | {"enableInt64": "1"})
    if capture:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    try:
        return ort.InferenceSession(model, options, enable_fallback=False)
    except Exception as error:
        if "CPU EP" in str(error) or "graph capture" in str(error):
            raise Unsupported("a node would run on the CPU") from None
        raise


def _upload(array: Tensor, value: Any) -> None:
    ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array))], [value])


def _download(value: Any, array: Tensor) -> Tensor:
    ort.copy_tensors([value], [ort.OrtValue.ortvalue_from_numpy(array)])
    return array


def _bind(session: Any, inputs: dict[str, Tensor]) -> tuple[Any, list[Any], Any, Tensor]:
    """The binding, the inputs and the output on the GPU, and an array that the output fits."""
    binding, resident, declared = session.io_binding(), [], session.get_outputs()[0]
    for name, array in inputs.items():
        resident.append(session.create_ortvalue_from_shape_and_type(array.shape, array.dtype.type, "webgpu"))
        _upload(array, resident[-1])
        binding.bind_ortvalue_input(name, resident[-1])
    kind = onnx.TensorProto.DataType.Value(declared.type.removeprefix("tensor(").removesuffix(")").upper())
    array = np.empty(declared.shape, onnx.helper.tensor_dtype_to_np_dtype(kind))
    output = session.create_ortvalue_from_shape_and_type(array.shape, array.dtype.type, "webgpu")
    binding.bind_ortvalue_output(declared.name, output)
    return binding, resident, output, array


def _op(row: Row) -> Trial:
    listing, channels_last = listing_of(row), row.channels_last
    model = onnx_model(listing, channels_last=channels_last).SerializeToString()
    session = _session(model, capture=True)
    arrays = [x.transpose(TO_CHANNELS_LAST) if channels_last else x for x in listing.inputs]
    binding, _, output, array = _bind(session, {f"input{index}": x for index, x in enumerate(arrays)})
    # ORT has no call that only waits, but reading anything back does.
    ticket = session.create_ortvalue_from_shape_and_type([1], np.float32, "webgpu")
    run = stream(partial(session.run_with_iobinding, binding), partial(_download, ticket, np.empty(1, np.float32)))
    run(3)
    _download(output, array)
    return Trial(run, array.transpose(TO_CHANNELS_FIRST) if channels_last else array, stretch=2)


def _plain_model(model: str | bytes, inputs: dict[str, Tensor]) -> Trial:
    session = _session(model, capture=False)
    return from_host(lambda: session.run(None, inputs)[0])


def _captured_model(model: str | bytes, inputs: dict[str, Tensor]) -> Trial:
    session = _session(model, capture=True)
    binding, resident, output, array = _bind(session, inputs)

    def call() -> Tensor:
        for source, value in zip(inputs.values(), resident, strict=True):
            _upload(source, value)
        session.run_with_iobinding(binding)
        return _download(output, array)

    return from_host(call)
