"""Translations for PyTorch's exporter, in place of those of its own that are wrong or would not load."""

import inspect
import json
from collections.abc import Callable, Sequence
from operator import attrgetter, floordiv
from typing import Any

import numpy as np
import torch
from onnxscript import ir
from onnxscript import opset18 as op

from wgpuops.onnx.operators.aten import CORRECTED, DOMAIN, FLOOR_DIVIDE, NAME

_FLOOR_DIVISIONS = ("floor_divide", "__floordiv__")


class KeepingDivisors(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Before any translation, the exporter rounds a number beside float16, which can move a whole quotient by one."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        mode = "floor" if name in _FLOOR_DIVISIONS else name in ("div", "divide") and kwargs.get("rounding_mode")
        if not (mode and len(args) == 2 and torch.is_tensor(args[0]) and isinstance(args[1], float)):
            return function(*args, **kwargs)
        widened = args[0].to(torch.promote_types(args[0].dtype, torch.float32))
        return torch.div(widened, args[1], rounding_mode=mode).to(torch.result_type(*args))


def translation_table() -> dict[Any, Callable[..., Any]]:
    table: dict[str, Callable[..., Any]] = {
        **{overload: _as_it_is(overload) for overload in CORRECTED},
        "squeeze.dim": _squeeze,
        "stack.default": _stack,
        "hstack.default": lambda parts: _stacked(parts, [[0]], 1 if len(parts[0].shape) > 1 else 0),
        "vstack.default": lambda parts: _stacked(parts, [[0, 1], [0]], 0),
        "dstack.default": lambda parts: _stacked(parts, [[0, 1, 2], [0, 2], [2]], 2),
    }
    translations = {attrgetter(overload)(torch.ops.aten): translate for overload, translate in table.items()}
    translations[floordiv] = lambda a, b: _renamed(op.Div(a, b), FLOOR_DIVIDE)
    for translate in translations.values():
        # PyTorch 2.10 passes over a translation whose parameters are not the operator's. With none, it finds no fault.
        vars(translate)["__signature__"] = inspect.Signature()
    return translations


def _renamed(result: Any, name: str, **attributes: str) -> Any:
    """The exporter records only standard nodes, so one that takes the same inputs becomes one of ours."""
    node = result.producer()
    node.domain, node.op_type, node.version = DOMAIN, name, 1
    for key, text in attributes.items():
        node.attributes[key] = ir.AttrString(key, text)
    return result


def _squeeze(x: Any, dim: int) -> Any:
    """ONNX's refuses an axis of another size."""
    return op.Squeeze(x, [dim]) if len(x.shape) and x.shape[dim] == 1 else op.Identity(x)


def _stacked(parts: Sequence[Any], new_axes: Sequence[list[int]], axis: int) -> Any:
    """`new_axes` says, by a part's number of axes, where it gets more."""
    ranks = [len(each.shape) for each in parts]
    widened = (
        op.Unsqueeze(x, new_axes[rank]) if rank < len(new_axes) else x
        for x, rank in zip(_promoted(parts), ranks, strict=True)
    )
    return op.Concat(*widened, axis=axis)


def _stack(parts: Sequence[Any], dim: int = 0) -> Any:
    return op.Concat(*(op.Unsqueeze(each, [dim]) for each in _promoted(parts)), axis=dim)


def _promoted(parts: Sequence[Any]) -> Sequence[Any]:
    if len({each.dtype for each in parts}) == 1:
        return parts
    joined = torch.cat([torch.from_numpy(np.empty(0, each.dtype.numpy())) for each in parts])
    return [op.Cast(each, to=ir.DataType.from_numpy(joined.numpy().dtype)) for each in parts]


def _as_it_is(overload: str) -> Callable[..., Any]:
    """One node, for `operators/aten.py` to run."""

    def translate(*args: Any, **kwargs: Any) -> Any:
        values: dict[str, list[Any]] = {"array": [], "number": []}

        def placed(value: Any, kind: str = "array") -> Any:
            if isinstance(value, list | tuple):  # Only sizes and scales come in lists.
                return [placed(each, "number") for each in value]
            if not isinstance(value, ir.Value):
                return value
            values[kind].append(value)
            return {"from": kind, "at": len(values[kind]) - 1}

        arguments = json.dumps([[*map(placed, args)], {key: placed(each) for key, each in kwargs.items()}])
        numbers = [op.Reshape(each, [1]) for each in values["number"]] or [op.Constant(value_ints=[0])]
        result = op.Sum(op.Concat(*numbers, axis=0), *values["array"])
        return _renamed(result, NAME, overload=overload, arguments=arguments)

    return translate
