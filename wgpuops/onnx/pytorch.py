"""`wo.from_torch`: a PyTorch module as a function of the library's ops, by way of PyTorch's own ONNX exporter."""

import inspect
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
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
        self,
        module: Any,
        example: tuple[Any, ...],
        named: dict[str, Any],
        sizes: Sizes | None,
        float64: Any,
        check: bool,
    ) -> None:
        self.__name__ = type(module).__name__
        parameters = inspect.signature(module.forward).parameters.values()
        self.__signature__ = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        arrays: list[Any] = []
        self._arguments = trees.flatten(self._bound(example, named), arrays)
        self._declared = declare(self, self._arguments, sizes or {})
        values = self._declared.values(shapes := [tuple(each.shape) for each in arrays])
        rules = [self._declared.rules.get(position) or [None] * len(shape) for position, shape in enumerate(shapes)]
        self._shapes = [
            tuple(None if isinstance(rule, Size) else size for rule, size in zip(own, shape, strict=True))
            for own, shape in zip(rules, shapes, strict=True)
        ]
        flat, tensors = _flat(module, self._arguments), list(map(_tensor, arrays))
        program = _exported(flat, tensors, self._declared)
        self._result, proto = flat.result, program.model_proto
        self.model: Model = load_onnx(proto, float64=float64)
        if check:
            # On a model of its own, so that the plans and the weights leave the GPU again.
            trial = partial(_run, load_onnx(proto, float64=float64))
            with _quiet():
                self._check(flat, trial, tensors, program.exported_program, tuple(values))

    def _check(self, flat: Any, trial: Any, tensors: list[Any], program: Any, example: tuple[int, ...]) -> None:
        from wgpuops.onnx.pytorch_check import Comparison
        from wgpuops.onnx.pytorch_sizes import doubtful_inputs

        comparison = Comparison(flat, trial, program)
        if found := comparison.difference(tensors := comparison.telling(tensors)):
            raise ValueError(
                f"from_torch: {self.__name__} does not come through PyTorch's exporter unchanged: on the example,"
                f" {found}. Write the operator at fault another way, or pass check=False if that is harmless, as"
                " when topk or sort picks between equal values"
            )
        for given in doubtful_inputs(flat, tensors, program, self._declared, example):
            if found := comparison.difference(given):
                shapes = ", ".join(str(tuple(each.shape)) for each in given)
                raise ValueError(
                    f"from_torch: PyTorch's exporter fixes how {self.__name__} treats the example's sizes, so for"
                    f" inputs of shape {shapes}, {found}. Narrow sizes= to those that the module treats alike"
                )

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
        return trees.unflatten(self._result, iter(_run(self.model, arrays)))


def _run(model: Model, arrays: list[Any]) -> tuple[Array, ...]:
    return model(**{port.name: arrays[int(port.name.rpartition("_")[2])] for port in model.inputs})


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


@contextmanager
def _naming_untranslated() -> Iterator[None]:
    """The exporter names the operator only after a page about its own stages."""
    import torch

    try:
        yield
    except torch.onnx.OnnxExporterError as error:
        if not (found := re.search(r"target=(?:torch\.ops\.)?([\w.]+)", str(error.__cause__))):
            raise
        raise ValueError(f"from_torch: PyTorch's exporter cannot translate {found[1]}; write it another way") from error


def _flat(module: Any, arguments: Any) -> Any:
    """A module from the arrays in a row to the results in a row. Once it has run, its `result` says how those nest."""
    import torch

    from wgpuops.onnx.pytorch_corrections import KeepingDivisors

    structures: list[Any] = []

    class Flat(torch.nn.Module):  # type: ignore[misc]
        result = property(lambda self: structures[-1])

        def __init__(self) -> None:
            super().__init__()
            self.module = module

        def forward(self, tensors: list[Any]) -> tuple[Any, ...]:
            # Only this function's own copies are changed, if the module works in place.
            args, kwargs = trees.unflatten(arguments, (each.clone() for each in tensors))
            results: list[Any] = []
            with KeepingDivisors() if torch.compiler.is_exporting() else nullcontext():
                structures.append(trees.flatten(self.module(*args, **kwargs), results))
            return tuple(results)

    return Flat()


def _tensor(value: Any) -> Any:
    import torch

    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    data = np.array(value.numpy() if isinstance(value, Array) else value)
    return torch.from_numpy(data.astype(np.float32) if data.dtype == np.float64 else data)


def _exported(flat: Any, tensors: list[Any], declared: Declared) -> Any:
    import torch

    from wgpuops.onnx.pytorch_corrections import translation_table

    dimensions = {size: _dimension(torch, f"size{number}", size) for number, size in enumerate(declared.sizes)}
    varying = [
        {axis: dimensions[rule] for axis, rule in enumerate(declared.rules.get(position, ())) if rule in dimensions}
        for position in range(len(tensors))
    ]
    with _quiet(), _naming_untranslated(), torch.no_grad():
        program: Any = torch.onnx.export(
            flat,
            (tensors,),
            input_names=[f"input_{position}" for position in range(len(tensors))],
            dynamic_shapes=(varying,) if dimensions else None,
            opset_version=_OPSET,
            custom_translation_table=translation_table(),
            dynamo=True,
            verbose=False,
        )
    if changed := list(program.exported_program.graph_signature.buffers_to_mutate.values()):
        raise ValueError(
            f"from_torch: each call changes {changed[0]}, as training does; call eval() on the module first"
        )
    if any(node.meta["val"].is_complex() for node in program.exported_program.graph.output_node().all_input_nodes):
        raise TypeError("from_torch: a result is complex, and arrays are not; return torch.view_as_real of it")
    for value in trees.settings(flat.result):
        if not (value is None or np.isscalar(value)):
            raise TypeError(
                "from_torch: a result must be made of tensors, numbers and strings, in tuples, lists or dicts; "
                f"got {type(value).__name__}"
            )
    return program


def _dimension(torch: Any, name: str, size: Size) -> Any:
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
    check: bool = True,
    **named: Any,
) -> TorchFunction:
    """A function that does on the GPU what `module` does now to arguments like `example` and `named`.

    Shapes are those of the example, apart from the axes that `sizes` names: `{"x": (wo.Size(1, 64), 3, 224, 224)}`.
    With `check`, it runs once beside the module, and raises if their results differ.
    """
    if not (hasattr(module, "forward") and hasattr(module, "state_dict")):
        raise TypeError(f"from_torch: expected a torch.nn.Module, got {type(module).__name__}")
    with needs_extra("torch"):
        import onnxscript  # noqa: F401
    return TorchFunction(module, example, named, sizes, float64, check)
