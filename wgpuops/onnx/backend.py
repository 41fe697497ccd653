"""ONNX's standard Backend interface, which `onnx.backend.test.BackendTest` takes.

That interface knows only the devices "CPU" and "CUDA". "CPU" here means that arrays come from and go back to NumPy;
the work is done on wgpuops' current device. Each method takes `load_onnx`'s `float64`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from wgpuops.onnx.model import Model, load_onnx
from wgpuops.onnx.network import UnsupportedModelError
from wgpuops.onnx.reading import LAST_OPSET


class PreparedModel(BackendRep):
    def __init__(self, model: Model, dtypes_declared: bool = True) -> None:
        self.model = model
        self._dtypes = [port.dtype if dtypes_declared else None for port in model.outputs]
        self._outputs = namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """NumPy arrays of the dtypes that the model declares, from a list, a dict or one array."""
        if isinstance(inputs, Mapping):
            results = self.model(**inputs)
        else:
            results = self.model(*(inputs if isinstance(inputs, list | tuple) else [inputs]))
        return self._outputs(*map(np.asarray, results, self._dtypes))


class WgpuopsBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            load_onnx(model, float64=kwargs.get("float64", "refuse"))
        except UnsupportedModelError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise ValueError(f'device must be "CPU", got {device!r}; choose the GPU with wo.use')
        loaded = load_onnx(model, float64=kwargs.get("float64", "refuse"))
        return PreparedModel(loaded, all(each.type.tensor_type.elem_type for each in model.graph.output))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in given.items()}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
            for name, each in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", min(LAST_OPSET, onnx.defs.onnx_opset_version())))
        model = helper.make_model(helper.make_graph([node], "node", ports, outputs), opset_imports=[opset])
        return cls.prepare(onnx.shape_inference.infer_shapes(model), device, **kwargs).run(arrays)


is_compatible = WgpuopsBackend.is_compatible
prepare = WgpuopsBackend.prepare
run_model = WgpuopsBackend.run_model
run_node = WgpuopsBackend.run_node
supports_device = WgpuopsBackend.supports_device
