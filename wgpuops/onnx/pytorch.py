"""`wo.from_torch`: a PyTorch module as a function of the library's ops, by way of PyTorch's own ONNX exporter."""

import inspect
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from wgpuops.extras import needs_extra
from wgpuops.graph import trees
from wgpuops.graph.declarations import Declared, Sizes, declare
from wgpuops.onnx.model import Model, load_onnx
from wgpuops.ops import Array
from wgpuops.sizes import Size

# GELU and group norms are single operators from this opset on.
_OPSET = 21


class TorchFunction:
    """Takes and returns what the module's `forward` does, with Arrays for tensors. `model` is the ONNX model inside."""

    def __init__(
        self, module: Any, example: tuple[Any, ...], named: dict[str, Any], sizes: Sizes | None, float64: Any
    ) -> None:
        self.__name__ = type(module).__name__
        parameters = inspect.signature(module.forward).parameters.values()
        self.__signature__ = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        arrays: list[Any] = []
        self._arguments = trees.flatten(self._bound(example, named), arrays)
        self._declared = declare(self, self._arguments, sizes or {})
        self._declared.values(shapes := [tuple(each.shape) for each in arrays])
        rules = [self._declared.rules.get(position) or [None] * len(shape) for position, shape in enumerate(shapes)]
        self._shapes = [
            tuple(None if isinstance(rule, Size) else size for rule, size in zip(own, shape, strict=True))
            for own, shape in zip(rules, shapes, strict=True)
        ]
        proto, self._result = _exported(module, self._arguments, arrays, self._declared)
        self.model: Model = load_onnx(proto, float64=float64)

    def __repr__(self) -> str:
        return f"from_torch({self.__name__})"

    def _bound(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same whether an argument is given by position or by name."""
        bound = self.__signature__.bind(*args, **kwargs)
        return bound.args, dict(sorted(bound.kwargs.items()))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arrays: list[Any] = []
        if trees.flatten(self._bound(args, kwargs), arrays) != self._arguments:
            names = ", ".join(self._declared.input_names)
            raise TypeError(f"{self!r} takes arguments like its example's: the arrays {names}, and all else the same")
        self._declared.values([each.shape for each in arrays])
        for name, each, shape in zip(self._declared.input_names, arrays, self._shapes, strict=True):
            sizes = zip(shape, each.shape, strict=False)
            if len(shape) != len(each.shape) or any(wanted is not None and wanted != size for wanted, size in sizes):
                raise ValueError(
                    f"{self!r} was made for {name} of shape {shape}, got {tuple(each.shape)}; "
                    "say which axes vary with from_torch(..., sizes=)"
                )
        given = {port.name: arrays[int(port.name.rpartition("_")[2])] for port in self.model.inputs}
        return trees.unflatten(self._result, iter(self.model(**given)))


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own insides, and of every module that is in training mode."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _exported(module: Any, arguments: Any, arrays: list[Any], declared: Declared) -> tuple[Any, Any]:
    """The ONNX model of a function from the arrays in a row to the results in a row, and how those nest."""
    import torch

    structures = []

    class Flat(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.module = module

        def forward(self, tensors: list[Any]) -> tuple[Any, ...]:
            # Only this function's own copies are changed, if the module works in place.
            args, kwargs = trees.unflatten(arguments, (each.clone() for each in tensors))
            results: list[Any] = []
            structures.append(trees.flatten(self.module(*args, **kwargs), results))
            return tuple(results)

    def tensor(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.detach().clone()
        data = np.array(value.numpy() if isinstance(value, Array) else value)
        return torch.from_numpy(data.astype(np.float32) if data.dtype == np.float64 else data)

    dimensions = {size: _dimension(torch, f"size{number}", size) for number, size in enumerate(declared.sizes)}
    varying = [
        {axis: dimensions[rule] for axis, rule in enumerate(declared.rules.get(position, ())) if rule in dimensions}
        for position in range(len(arrays))
    ]
    with _quiet(), torch.no_grad():
        program: Any = torch.onnx.export(
            Flat(),
            (list(map(tensor, arrays)),),
            input_names=[f"input_{position}" for position in range(len(arrays))],
            dynamic_shapes=(varying,) if dimensions else None,
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    if changed := list(program.exported_program.graph_signature.buffers_to_mutate.values()):
        raise ValueError(
            f"from_torch: each call changes {changed[0]}, as training does; call eval() on the module first"
        )
    for value in trees.settings(structures[-1]):
        if not (value is None or np.isscalar(value)):
            raise TypeError(
                "from_torch: a result must be made of tensors, numbers and strings, in tuples, lists or dicts; "
                f"got {type(value).__name__}"
            )
    return program.model_proto, structures[-1]


def _dimension(torch: Any, name: str, size: Size) -> Any:
    """PyTorch then proves that the module treats every size of the range alike."""
    first, last = (end // size.multiple_of for end in (size.values[0], size.values[-1]))
    if first == last:
        return None
    dimension = torch.export.Dim(name, min=first, max=last)
    return dimension if size.multiple_of == 1 else size.multiple_of * dimension


def from_torch(
    module: Any,
    /,
    *example: Any,
    sizes: Sizes | None = None,
    float64: Literal["refuse", "float32"] = "refuse",
    **named: Any,
) -> TorchFunction:
    """A function that does on the GPU what `module` does now to arguments like `example` and `named`.

    Shapes are those of the example, apart from the axes that `sizes` names: `{"x": (wo.Size(1, 64), 3, 224, 224)}`.
    """
    if not (hasattr(module, "forward") and hasattr(module, "state_dict")):
        raise TypeError(f"from_torch: expected a torch.nn.Module, got {type(module).__name__}")
    with needs_extra("torch"):
        import onnxscript  # noqa: F401
    return TorchFunction(module, example, named, sizes, float64)
