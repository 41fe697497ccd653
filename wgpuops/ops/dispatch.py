"""Runs an op on arrays now, or hands it to whatever is tracing or verifying."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wgpuops.ops.arrays import Array
from wgpuops.ops.dtypes import host_array
from wgpuops.ops.expression import Scalar
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.node import Input, Op, lower_alone
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Device, Storage, current_device

# What an op accepts as an array: an Array, or anything that NumPy can make one of.
ArrayLike: TypeAlias = Any
Operand: TypeAlias = Array | NDArray[Any] | Scalar | None

MAX_LOWERED = 4096


class Interceptor(Protocol):
    def apply(self, op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> Array: ...

    def constant(self, data: NDArray[Any], key: str | None = None) -> Array:
        """What `wo.array` gives for host data. A `key` names data that never changes, and so needs no copy."""

    def check_write(self, kernel: str, array: Array) -> None:
        """Raise if a kernel may not give `array` new contents, as with a trace's inputs and constants."""


interceptor: ContextVar[Interceptor | None] = ContextVar("interceptor", default=None)


def operand(op: str, data: ArrayLike) -> Array | NDArray[Any]:
    """An argument with a shape and a device dtype. Host data stays on the host until the op's checks pass."""
    return data if type(data) is Array else host_array(op, data)


def optional(op: str, data: ArrayLike | None) -> Array | NDArray[Any] | None:
    return None if data is None else operand(op, data)


def host_view(data: NDArray[Any]) -> View:
    """How host data lies once uploaded: transposed arrays keep their order, which saves a slow copy."""
    if data.flags.c_contiguous:
        return dense(data.shape, data.dtype)
    return dense(data.shape, data.dtype, View(data.shape, data.strides, 0, data.dtype).order)


def host_buffer(data: NDArray[Any]) -> NDArray[Any]:
    """The elements as `host_view` places them."""
    return np.ascontiguousarray(data.transpose(host_view(data).order))


def describe(operands: Sequence[Operand]) -> tuple[Input, ...]:
    return tuple(
        [
            each.view if isinstance(each, Array) else host_view(each) if isinstance(each, np.ndarray) else each
            for each in operands
        ]
    )


class Lowered:
    """An op lowered for one set of views and attributes, ready to run again and again."""

    def __init__(self, output: View, builder: Builder) -> None:
        self.output = output
        self.packs = builder.packs
        packing = {launch for pack in self.packs for launch in pack.launches}
        self.launches = tuple(launch for launch in builder.launches if launch not in packing)
        self.sizes = [
            None if any(slot in pack.sizes for pack in self.packs) else size for slot, size in builder.sizes.items()
        ]

    def run(self, device: Device, storages: list[Any]) -> Array:
        output_slot = len(storages)
        for size in self.sizes:
            storages.append(None if size is None else device.allocate(size))
        for pack in self.packs:
            kept = {} if storages[pack.source].shared else storages[pack.source].packed
            if pack.key not in kept:
                for slot, size in pack.sizes.items():
                    storages[slot] = device.allocate(size)
                device.run(pack.launches, storages)
                kept[pack.key] = storages[pack.slot]
            storages[pack.slot] = kept[pack.key]
        device.run(self.launches, storages)
        return Array(storages[output_slot], self.output)


def device_of(op: str, operands: Sequence[object]) -> Device:
    """The device that the arrays are on, or the current one if all are on the host."""
    device = None
    for each in operands:
        if isinstance(each, Array):
            if not isinstance(each.storage, Storage):
                raise TypeError(f"{op}: this array was made while tracing a function and has no values outside it")
            if device is not None and each.storage.device is not device:
                raise ValueError(
                    f"{op}: the arrays are on different devices, {device} and {each.storage.device}; "
                    "move one with wo.array(x, device=...)"
                )
            device = each.storage.device
    return device or current_device()


def run_now(op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> Array:
    device = device_of(op.name, operands)
    inputs = describe(operands)
    key = (op, inputs, *attributes.values())
    lowered: Lowered | None = device.lowered.get(key)
    if lowered is None:
        lowered = Lowered(*lower_alone(op, inputs, attributes, device.capabilities))
        if len(device.lowered) >= MAX_LOWERED:
            device.lowered.clear()
        device.lowered[key] = lowered
    storages = [
        each.storage
        if isinstance(each, Array)
        else device.upload(host_buffer(each))
        if isinstance(each, np.ndarray)
        else None
        for each in operands
    ]
    return lowered.run(device, storages)


def apply(op: Op, *operands: Operand, **attributes: Any) -> Array:
    """Every op's way in. Attributes must be hashable, and given in the same order each time."""
    active = interceptor.get()
    return run_now(op, operands, attributes) if active is None else active.apply(op, operands, attributes)
