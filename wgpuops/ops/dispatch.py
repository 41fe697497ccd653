"""Runs an op on arrays now, or hands it to whatever is tracing or verifying."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wgpuops.ops.arrays import Array
from wgpuops.ops.dtypes import host_array
from wgpuops.ops.expression import Scalar
from wgpuops.ops.interception import interceptor
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.node import Input, Op, lower_alone, lower_in_place
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Device, OutOfMemoryError, Storage, current_device

# What an op accepts as an array: an Array, or anything that NumPy can make one of.
ArrayLike: TypeAlias = Any
Operand: TypeAlias = Array | NDArray[Any] | Scalar | None

MAX_LOWERED = 4096
# As in NumPy, these give a 0-d array where other ops give a scalar.
_GIVE_ARRAYS = ("full", "copy", "astype", "where")
# Shaders index bytes with 32 bits, so no device holds more.
MAX_ARRAY_BYTES = 1 << 32


def operand(op: str, data: ArrayLike) -> Array | NDArray[Any]:
    """An argument with a shape and a device dtype. Host data stays on the host until the op's checks pass."""
    if type(data) is Array:
        return data
    host = host_array(op, data)
    if host.nbytes > MAX_ARRAY_BYTES:
        raise OutOfMemoryError(
            f"{op}: an array of shape {host.shape} needs {host.nbytes:,} bytes, and the limit is {MAX_ARRAY_BYTES:,}"
        )
    return host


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
            each._view if isinstance(each, Array) else host_view(each) if isinstance(each, np.ndarray) else each
            for each in operands
        ]
    )


class Lowered:
    """An op lowered for one set of views and attributes, ready to run again and again."""

    def __init__(self, builder: Builder, results: Sequence[int], output: View | None = None) -> None:
        self.output = output
        self.results = results
        self.packs = builder.packs
        packing = {launch for pack in self.packs for launch in pack.launches}
        self.launches = tuple(launch for launch in builder.launches if launch not in packing)
        self.sizes = [
            None if any(slot in pack.sizes for pack in self.packs) else size for slot, size in builder.sizes.items()
        ]

    def run(self, device: Device, storages: list[Any]) -> None:
        """Appends the storages that it allocates, the output's first."""
        for size in self.sizes:
            storages.append(None if size is None else device.allocate(size))
        for pack in self.packs:
            source = storages[pack.source]
            kept = source.packs = {} if source.shared else source.packs or {}
            if pack.key not in kept:
                for slot, size in pack.sizes.items():
                    storages[slot] = device.allocate(size)
                device.run(pack.launches, storages)
                kept[pack.key] = storages[pack.slot]
            storages[pack.slot] = kept[pack.key]
        device.run(self.launches, storages, self.results)


def device_of(op: str, operands: Sequence[object]) -> Device:
    """The device that the arrays are on, or the current one if all are on the host."""
    device = None
    for each in operands:
        if isinstance(each, Array):
            if not isinstance(each._storage, Storage):
                raise TypeError(f"{op}: this array was made while tracing a function and has no values outside it")
            if device is not None and each._storage.device is not device:
                raise ValueError(
                    f"{op}: the arrays are on different devices, {device} and {each._storage.device}; "
                    "move one with wo.array(x, device=...)"
                )
            device = each._storage.device
    return device or current_device()


def run_now(op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> Array:
    # One loop settles the usual call, whose arrays are all on one device, in half the time of the general functions.
    device: Device | None = None
    inputs: list[Input] = []
    storages: list[Any] = []
    for each in operands:
        if type(each) is Array and type(held := each._storage) is Storage and held.device is (device or held.device):
            device = held.device
            inputs.append(each._view)
            storages.append(held)
        elif each is None or type(each) is Scalar:
            inputs.append(each)
            storages.append(None)
        else:
            device = None
            break
    if device is None:
        device, inputs, storages = device_of(op.name, operands), list(describe(operands)), []
    key = (op, tuple(inputs), *attributes.values())
    lowered: Lowered | None = device.lowered.get(key)
    if lowered is None:
        output, builder = lower_alone(op, tuple(inputs), attributes, device.capabilities)
        lowered = _keep(device, key, Lowered(builder, [len(inputs)], output))
    storages = storages or _storages(device, operands)
    lowered.run(device, storages)
    return Array(storages[len(inputs)], lowered.output)  # type: ignore[arg-type]


def write_now(op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> None:
    device = device_of(op.name, operands)
    inputs = describe(operands)
    held = [id(each._storage) if isinstance(each, Array) else -1 - slot for slot, each in enumerate(operands)]
    slots = tuple(map(held.index, held))
    key = (op, inputs, slots, *attributes.values())
    lowered: Lowered | None = device.lowered.get(key)
    if lowered is None:
        assert op.overwrites is not None
        placed = [
            each._replace(slot=slot) if isinstance(each, View) else each
            for each, slot in zip(inputs, slots, strict=True)
        ]
        builder = lower_in_place(op, tuple(placed), attributes, device.capabilities)
        lowered = _keep(device, key, Lowered(builder, op.overwrites(**attributes)))
    storages = _storages(device, operands)
    # Under one lock, so that no other thread packs or plans the old contents in between.
    with device.open().lock:
        for slot in lowered.results:
            storages[slot].changed()
        lowered.run(device, storages)


def _keep(device: Device, key: Hashable, lowered: Lowered) -> Lowered:
    if len(device.lowered) >= MAX_LOWERED:
        device.lowered.clear()
    device.lowered[key] = lowered
    return lowered


def _storages(device: Device, operands: Sequence[Operand]) -> list[Any]:
    return [
        each._storage
        if isinstance(each, Array)
        else device.upload(host_buffer(each))
        if isinstance(each, np.ndarray)
        else None
        for each in operands
    ]


def apply(op: Op, *operands: Operand, **attributes: Any) -> Array:
    """Every op's way in. Attributes must be hashable, and given in the same order each time."""
    active = interceptor.get()
    result = run_now(op, operands, attributes) if active is None else active.apply(op, operands, attributes)
    if not result._view.shape:
        result._is_scalar = op.name not in _GIVE_ARRAYS
    return result


def write(op: Op, *operands: Operand, **attributes: Any) -> None:
    """The same for an op that overwrites some of its operands, which must be Arrays."""
    active = interceptor.get()
    (write_now if active is None else active.write)(op, operands, attributes)
