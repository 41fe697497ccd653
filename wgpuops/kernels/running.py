"""Runs a kernel as an op that works in place, on the arrays themselves wherever a shader can bind them."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wgpuops.kernels.arguments import Operand
from wgpuops.kernels.dispatch import Dispatch
from wgpuops.ops.arrays import Array
from wgpuops.ops.assignment import assign, write_back
from wgpuops.ops.dispatch import device_of, write
from wgpuops.ops.dtypes import UINT32
from wgpuops.ops.expression import Sink
from wgpuops.ops.interception import interceptor
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.node import Op
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Binding, Capabilities

_ALIGNMENT = Capabilities().binding_alignment


class Place(NamedTuple):
    """Where an input goes: `size` bytes, `start` bytes into a binding."""

    binding: int
    start: int
    size: int
    is_writable: bool
    # Whether the caller sees what is written. An empty array's stand-in is thrown away.
    is_kept: bool
    # Whether `size` reaches past the array, over other elements of its storage.
    has_neighbours: bool


def run(dispatch: Dispatch, operands: Sequence[Operand]) -> None:
    operands = sorted(operands, key=lambda operand: operand.binding)
    arrays = [_on_device(dispatch, operand, operands) for operand in operands]
    places = tuple([_place(operand, array) for operand, array in zip(operands, arrays, strict=True)])
    if not any(place.is_kept for place in places) and interceptor.get() is not None:
        return
    write(KERNEL, *arrays, dispatch=dispatch, places=places)
    for operand, array in zip(operands, arrays, strict=True):
        if isinstance(operand.target, np.ndarray):
            _deliver(operand.target, operand.data, array.numpy())
        elif operand.target is not None and operand.target is not array:
            assign(operand.target, array)


def _on_device(dispatch: Dispatch, operand: Operand, operands: Sequence[Operand]) -> Any:
    data = operand.data
    if isinstance(data, Array):
        return data
    if operand.target is None:
        return np.asarray(data, order="C")
    if interceptor.get() is not None:
        raise TypeError(
            f"{dispatch.shader.label}: a traced function cannot write to a NumPy array; write to wo.zeros(...)"
        )
    device = device_of(dispatch.shader.label, [each.data for each in operands])
    return Array(device.upload(np.ascontiguousarray(data)), dense(data.shape, data.dtype))


def _place(operand: Operand, array: Any) -> Place:
    overhangs = isinstance(array, Array) and operand.size != array.nbytes
    has_neighbours = overhangs and array._view.span[1] * array.dtype.itemsize < array._storage.nbytes
    is_kept = operand.target is not None
    return Place(operand.binding, operand.start, operand.size, operand.writable, is_kept, has_neighbours)


def _deliver(target: Any, sent: Any, result: Any) -> None:
    if target.shape == sent.shape:
        write_back(target, sent, result)
    else:  # Structs and 64-bit numbers travel as their bytes.
        target[...] = result.reshape(-1).view(target.dtype).reshape(target.shape)


def _kept(dispatch: Dispatch, places: Sequence[Place]) -> list[int]:
    return [position for position, place in enumerate(places) if place.is_kept]


def _check(*inputs: View, dispatch: Dispatch, places: Sequence[Place]) -> View:
    written = [inputs[position] for position in _kept(dispatch, places)]
    if any(first.overlaps(second) for first, second in itertools.combinations(written, 2)):
        raise ValueError(f"{dispatch.shader.label}: two arrays that it writes partly overlap; pass a copy of one")
    return written[0] if written else dense((1,), UINT32)


def _lower(builder: Builder, sink: Sink, *inputs: View, dispatch: Dispatch, places: Sequence[Place]) -> None:
    written = [inputs[position].slot for position in _kept(dispatch, places)]
    bindings, staged = [], []
    for _, group in itertools.groupby(zip(inputs, places, strict=True), lambda part: part[1].binding):
        parts = list(group)
        view, last = parts[-1]
        # A buffer cannot be bound both read-only and writable, nor written through two ranges that overlap.
        is_alone = last.is_kept if last.is_writable else view.slot not in written
        if len(parts) == 1 and is_alone and _is_bindable(view) and not last.has_neighbours:
            bindings.append(Binding(view.slot, view.offset * view.dtype.itemsize, last.size, last.is_writable))
            continue
        size = last.start + last.size
        bindings.append(Binding(builder.scratch((size // 4,), UINT32).slot, 0, size, last.is_writable))
        for view, place in parts:
            copy = dense(view.shape, view.dtype)._replace(
                slot=bindings[-1].slot, offset=place.start // view.dtype.itemsize
            )
            compute(builder, Sink.into(copy), view)
            staged += [(view, copy)] if place.is_kept else []
    builder.launches += dispatch.launches(tuple(bindings), builder.capabilities)
    for view, copy in staged:
        compute(builder, Sink.into(view), copy)


def _is_bindable(view: View) -> bool:
    return view.is_contiguous and view.offset * view.dtype.itemsize % _ALIGNMENT == 0


KERNEL = Op("kernel", _check, _lower, overwrites=_kept)
