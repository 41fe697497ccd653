"""Runs a kernel: in place where it can, and otherwise as an op that gives new versions of what it writes."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wgpuops.kernels.arguments import Operand, write_back
from wgpuops.kernels.dispatch import Dispatch
from wgpuops.ops.arrays import Array, is_sole_holder
from wgpuops.ops.creation import astype, contiguous_now
from wgpuops.ops.dispatch import apply, device_of, interceptor
from wgpuops.ops.dtypes import DType
from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.node import Op
from wgpuops.ops.view import Shape, View, dense
from wgpuops.runtime.capabilities import Capabilities
from wgpuops.runtime.launch import Binding
from wgpuops.sizes import round_up

_WORD: DType = np.dtype(np.uint32)
_ALIGNMENT = Capabilities().binding_alignment


class Place(NamedTuple):
    """Where an input goes: `start` bytes into a binding."""

    binding: int
    start: int


class Region(NamedTuple):
    """A binding's size and, if it is written, its offset in the op's output."""

    size: int
    output_offset: int | None


def run(dispatch: Dispatch, operands: Sequence[Operand]) -> None:
    operands = sorted(operands, key=lambda operand: operand.binding)
    name, active = dispatch.shader.label, interceptor.get()
    if active is not None:
        for operand in operands:
            if isinstance(operand.target, np.ndarray):
                raise TypeError(f"{name}: a traced function cannot write to a NumPy array; write to wo.zeros(...)")
            if operand.target is not None:
                active.check_write(name, operand.target)
    if active is None and not any(operand.start for operand in operands):
        _run_in_place(dispatch, operands)
    elif any(operand.target is not None for operand in operands):
        _run_as_op(dispatch, operands)


def _run_in_place(dispatch: Dispatch, operands: Sequence[Operand]) -> None:
    device = device_of(dispatch.shader.label, [operand.data for operand in operands])
    written = [operand.data for operand in operands if operand.writable]
    arrays, bindings = [], []
    for slot, operand in enumerate(operands):
        array = operand.data
        if isinstance(array, np.ndarray):
            array = Array(device.upload(np.ascontiguousarray(array)), dense(array.shape, array.dtype))
        elif not _is_bindable(array.view) or (
            not is_sole_holder(array) if operand.writable else any(array is other for other in written)
        ):
            array = contiguous_now(array)
        arrays.append(array)
        bindings.append(Binding(slot, array.view.offset * array.dtype.itemsize, operand.size, operand.writable))
    device.run(_launches(dispatch, tuple(bindings), device.capabilities), [array.storage for array in arrays])
    for operand, array in zip(operands, arrays, strict=True):
        if operand.target is not None:
            array.storage.packed.clear()
            _deliver(operand, array)


def _run_as_op(dispatch: Dispatch, operands: Sequence[Operand]) -> None:
    regions, end = [], 0
    for last in {operand.binding: operand for operand in operands}.values():
        regions.append(Region(last.start + last.size, end if last.writable else None))
        end += round_up(regions[-1].size, _ALIGNMENT) * last.writable
    places = tuple(Place(operand.binding, operand.start) for operand in operands)
    result = apply(
        KERNEL, *(operand.data for operand in operands), dispatch=dispatch, places=places, regions=tuple(regions)
    )
    written = [operand for operand in operands if operand.writable]
    for operand in written:
        if operand.target is not None:
            start = (regions[operand.binding].output_offset or 0) + operand.start
            part = {"start": start, "shape": operand.data.shape, "dtype": operand.data.dtype}
            _deliver(operand, result if len(written) == 1 else apply(KERNEL_OUTPUT, result, **part))


def _deliver(operand: Operand, result: Array) -> None:
    if isinstance(operand.target, Array):
        if result.dtype != operand.target.dtype:
            result = astype(result, operand.target.dtype)
        operand.target.storage, operand.target.view = result.storage, result.view
    else:
        write_back(operand, result.numpy().reshape(-1).view(np.uint8))


def _is_bindable(view: View) -> bool:
    return view.is_contiguous and view.offset * view.dtype.itemsize % _ALIGNMENT == 0


_launches = functools.lru_cache(maxsize=1024)(Dispatch.launches)


def _check_kernel(*inputs: View, dispatch: Dispatch, places: Sequence[Place], regions: Sequence[Region]) -> View:
    """The one array that is written or, since an op has one output, all of them end to end."""
    written = [view for view, place in zip(inputs, places, strict=True) if regions[place.binding][1] is not None]
    if len(written) == 1:
        return dense(written[0].shape, written[0].dtype)
    return dense((max(offset + size for size, offset in regions if offset is not None) // 4,), _WORD)


def _lower_kernel(
    builder: Builder, sink: Sink, *inputs: View, dispatch: Dispatch, places: Sequence[Place], regions: Sequence[Region]
) -> None:
    own = _check_kernel(*inputs, dispatch=dispatch, places=places, regions=regions)
    is_direct = sink == Sink.into(own._replace(slot=sink.view.slot))
    output = sink.view if is_direct else builder.reserve(own)
    bindings = []
    for index, (size, output_offset) in enumerate(regions):
        parts = [(view, place.start) for view, place in zip(inputs, places, strict=True) if place.binding == index]
        first = parts[0][0]
        if output_offset is None and len(parts) == 1 and _is_bindable(first):
            bindings.append(Binding(first.slot, first.offset * first.dtype.itemsize, size, False))
            continue
        slot = builder.scratch((size // 4,), _WORD).slot if output_offset is None else output.slot
        bindings.append(Binding(slot, output_offset or 0, size, output_offset is not None))
        for view, start in parts:
            compute(builder, Sink.into(_view_at(slot, bindings[-1].offset + start, view.shape, view.dtype)), view)
    builder.launches += dispatch.launches(tuple(bindings), builder.capabilities)
    if not is_direct:
        compute(builder, sink, output)


def _lower_output(builder: Builder, sink: Sink, words: View, *, start: int, shape: Shape, dtype: DType) -> None:
    compute(builder, sink, _view_at(words.slot, 4 * words.offset + start, shape, dtype))


def _view_at(slot: int, start: int, shape: Shape, dtype: DType) -> View:
    return dense(shape, dtype)._replace(slot=slot, offset=start // dtype.itemsize)


KERNEL = Op("kernel", _check_kernel, _lower_kernel)
KERNEL_OUTPUT = Op("kernel_output", lambda words, start, shape, dtype: dense(shape, dtype), _lower_output)
