"""Matches a call's arguments to a model's inputs, and checks their shapes and types."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgpuops.onnx.network import Links, Network, Port
from wgpuops.onnx.operators.registry import HostArray
from wgpuops.onnx.placement import MAX_SETTING_SIZE
from wgpuops.ops import Array
from wgpuops.ops.dispatch import operand
from wgpuops.ops.dtypes import DType, device_dtype, host_array
from wgpuops.runtime import OutOfRangeError, Storage

_ACCEPTED_KINDS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf"}


@dataclass(frozen=True)
class Setting:
    """An input that decides a shape. It is no array to `wo.compile`, so each value of it gets its own trace."""

    data: bytes
    shape: tuple[int, ...]
    dtype: DType

    @property
    def array(self) -> HostArray:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


def table_sizes(network: Network) -> dict[str, int]:
    """For each input that picks rows of a constant table, as token ids do, the number of rows."""
    links, inputs, sizes = Links(network.steps), {port.name for port in network.inputs}, dict[str, int]()
    for step in network.steps:
        if step.op in ("Gather", "Gather, quantised") and not step.guards:
            table, indices = step.inputs[:2]
            axis = step.attributes["axis"] if step.op == "Gather" else 0
            while source := links.made_by(indices, "Reshape", "Identity", "Unsqueeze", "Squeeze", "Flatten"):
                indices = source.inputs[0]
            shape = network.constants[table].shape if table in network.constants else ()
            if indices in inputs and -len(shape) <= axis < len(shape):
                sizes[indices] = min(shape[axis], sizes.get(indices, shape[axis]))
    return sizes


class Arguments:
    def __init__(self, network: Network) -> None:
        self._ports = {port.name: port for port in network.inputs}
        self._settings = network.settings
        self.table_sizes = table_sizes(network)

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Every input by name, in the model's order and dtypes."""
        given = self.named(args, kwargs)
        return (), {name: self.converted(name, given[name]) for name in self._ports}

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(self._ports, args, strict=False)) | kwargs
        if len(given) != len(args) + len(kwargs) or given.keys() != self._ports.keys():
            raise TypeError(
                f"{self._fault(args, kwargs)}; the model's inputs are {', '.join(map(str, self._ports.values()))}"
            )
        return given

    def _fault(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        names = list(self._ports)
        if len(args) > len(names):
            return f"expected {len(names)} inputs, got {len(args)}"
        if any(isinstance(each, Mapping) for each in args):
            return "pass a dict of inputs as model(**inputs)"
        for name in kwargs:
            if name not in names[len(args) :]:
                return f"input {name!r} is given twice" if name in names else f"there is no input named {name!r}"
        return f"missing input {', '.join(repr(name) for name in names[len(args) :] if name not in kwargs)}"

    def converted(self, name: str, value: Any) -> Any:
        port = self._ports[name]
        if isinstance(value, Setting):
            return value
        if port.name in self._settings:
            return _setting(port, value)
        what = f"input {port.name!r}"
        data, dtype = operand(what, value), device_dtype(what, port.dtype)
        _check(port, data)
        if isinstance(data, Array):
            return data if data.dtype == dtype else data.astype(dtype)
        # The GPU would find it too, but only at the next read.
        if (rows := self.table_sizes.get(port.name)) and data.size:
            for extreme in (data.min(), data.max()):
                if not -rows <= extreme < rows:
                    raise OutOfRangeError(f"{what} holds the index {extreme}, and its table has {rows} rows")
        return data if data.dtype == dtype else host_array(what, value, dtype)

    def disagreement(self, inputs: Mapping[str, Any]) -> str:
        """The likely cause of a failure. Files reuse names for unrelated sizes, so alone it is no error."""
        seen: dict[str, tuple[str, int]] = {}
        for name, port in self._ports.items():
            for label, size in zip(port.shape or (), inputs[name].shape, strict=False):
                if isinstance(label, str) and (first := seen.setdefault(label, (name, size)))[1] != size:
                    return f"{label} is {first[1]} in input {first[0]!r} but {size} in input {name!r}; "
        return ""


def _check(port: Port, data: Any) -> None:
    if port.shape is not None and (
        len(port.shape) != data.ndim
        or any(type(wanted) is int and wanted != size for wanted, size in zip(port.shape, data.shape, strict=False))
    ):
        raise ValueError(f"the model's input is {port}, got shape {data.shape}")
    if data.size and data.dtype.kind not in _ACCEPTED_KINDS[port.dtype.kind]:
        raise TypeError(f"the model's input is {port}, got dtype {data.dtype}")


def _setting(port: Port, value: Any) -> Setting:
    if isinstance(value, Array) and not isinstance(value._storage, Storage):
        raise TypeError(
            f"input {port.name!r} decides a shape, so it cannot be a traced array; "
            "pass it to the compiled function as a list, or compile the model itself"
        )
    data = np.asarray(value)
    if data.dtype.kind not in "biuf":
        raise TypeError(f"the model's input is {port}, got {type(value).__name__} of dtype {data.dtype}")
    _check(port, data)
    if data.size > MAX_SETTING_SIZE:
        raise ValueError(
            f"input {port.name!r} decides a shape, so it may hold at most {MAX_SETTING_SIZE} numbers, got {data.size}"
        )
    return Setting(data.astype(port.dtype).tobytes(), data.shape, port.dtype)
