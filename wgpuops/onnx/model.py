"""`wo.load_onnx`, and the model that it returns."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from wgpuops.graph import Compiled
from wgpuops.onnx.cache_finding import find_caches
from wgpuops.onnx.decoding import Decoder
from wgpuops.onnx.doubles import refuse_doubles
from wgpuops.onnx.evaluation import Evaluator
from wgpuops.onnx.network import Network, Port, Step, UnsupportedModelError
from wgpuops.onnx.operators.registry import HostArray
from wgpuops.onnx.placement import folded, placed, pruned
from wgpuops.onnx.reading import Problems, Source, read
from wgpuops.onnx.stages import Staged, Stepper, late_steps
from wgpuops.onnx.weights import with_quantized_weights
from wgpuops.ops import Array
from wgpuops.ops.arguments import checked_shape, one_of
from wgpuops.ops.interception import interceptor


class Model:
    """Call it with arrays, by position or by name, for a tuple of Arrays. It compiles itself, for any sizes.

    `inputs` and `outputs` give names, shapes and dtypes as the file declares them.
    """

    def __init__(self, network: Network, name: str) -> None:
        self.inputs: tuple[Port, ...] = network.inputs
        self.outputs: tuple[Port, ...] = network.outputs
        self.__name__ = name
        self._settings = network.settings
        late = late_steps(network)
        # If so, it cannot always be traced.
        self.waits = bool(late)
        whole, caching = Compiled(Evaluator(network)), find_caches(network)
        self._function = Staged(network, late) if late else whole
        self._decoder = caching and Decoder(caching, whole)
        self.arrange_arguments: Any = self._function.arrange_arguments

    def __call__(self, /, *arrays: Any, **named: Any) -> tuple[Array, ...]:
        results = self._decoder(arrays, named) if self._decoder and interceptor.get() is None else None
        return results or self._function(*arrays, **named)

    def __repr__(self) -> str:
        return f"{self.__name__}({', '.join(map(str, self.inputs))}) -> ({', '.join(map(str, self.outputs))})"

    def example_inputs(self, sizes: Mapping[str, int] | None = None, /, **given: Any) -> dict[str, HostArray]:
        """Seeded random inputs, apart from those given. `sizes` sets dynamic dimensions by name.

        A dimension that nothing sets is 1 for a batch, 3 and 224 for an image's channels and sides, and else 128.
        """
        labels = dict.fromkeys(size for port in self.inputs for size in port.shape or () if isinstance(size, str))
        for name in sizes or ():
            if name not in labels:
                raise ValueError(f"no input has a dimension named {name!r}; there are {', '.join(labels) or 'none'}")
        known: dict[Any, int] = {}
        for port in self.inputs:
            if port.name in given:
                known |= zip(port.shape or (), np.shape(given[port.name]), strict=False)
        known |= sizes or {}
        generator = np.random.default_rng(0)
        return {
            port.name: given[port.name] if port.name in given else self._example(port, known, generator)
            for port in self.inputs
        } | given

    def _example(self, port: Port, known: dict[Any, int], generator: np.random.Generator) -> HostArray:
        if port.shape is None or port.name in self._settings:
            why = "has no shape in the file" if port.shape is None else "decides a shape"
            raise ValueError(f"input {port.name!r} {why}, so it cannot be made up; give it")
        usual = (1, 3, 224, 224) if len(port.shape) == 4 else (1, *[128] * len(port.shape))
        sizes = [
            size if isinstance(size, int) else default if size is None else known.setdefault(size, default)
            for size, default in zip(port.shape, usual, strict=False)
        ]
        shape = checked_shape(f"input {port.name!r}", sizes)
        if port.dtype.kind == "f":
            return np.asarray(generator.standard_normal(shape), port.dtype)
        # Other integers are most often masks.
        rows = 256 if port.dtype == np.uint8 else self.arrange_arguments.table_sizes.get(port.name)
        return np.asarray(generator.integers(rows, size=shape) if rows else np.ones(shape), port.dtype)


def _prepared(network: Network, problems: Problems, refuses_doubles: bool) -> Network:
    def with_body_prepared(step: Step) -> Step:
        if "body" not in step.attributes:
            return step
        body = Stepper(_prepared(step.attributes["body"], problems, refuses_doubles))
        return replace(step, attributes={**step.attributes, "body": body})

    network = placed(folded(replace(network, steps=tuple(map(with_body_prepared, network.steps))), problems))
    if refuses_doubles:
        refuse_doubles(network, problems)
    return network if problems else pruned(with_quantized_weights(network))


def load_onnx(source: Source, *, float64: Literal["refuse", "float32"] = "refuse") -> Model:
    """Read a model from a path or an `onnx.ModelProto`. No device is needed until it is called.

    A model that needs anything unsupported raises one `UnsupportedModelError`, a ValueError, that lists it all.
    GPUs have no float64 arithmetic; `float64="float32"` lets float32 stand in for it.
    """
    one_of("load_onnx", "float64", float64, ("refuse", "float32"))
    is_path = isinstance(source, str | os.PathLike)
    if not is_path and not hasattr(source, "opset_import"):
        raise TypeError(f"load_onnx: expected a path or an onnx.ModelProto, got {type(source).__name__}")
    try:
        network, problems = read(source)
        network = _prepared(network, problems, float64 == "refuse")
    except ValueError as error:
        raise ValueError(f"cannot load {source if is_path else 'the model'}: {error}") from error
    if problems:
        raise UnsupportedModelError(dict(problems))
    return Model(network, os.path.basename(source) if isinstance(source, str | os.PathLike) else "model")
