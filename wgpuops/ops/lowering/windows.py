"""Splits work whose arrays are larger than one binding, or which would run long enough to trip a watchdog."""

from collections.abc import Callable, Iterator
from math import prod

from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.operands import Labelled, Operands
from wgpuops.ops.lowering.shader import bound_range
from wgpuops.ops.view import View
from wgpuops.runtime.errors import DeviceError
from wgpuops.sizes import ceil_div, exceeds, round_up, typical

# Shaders count in 32 bits, with room to round up.
MAX_INDEX = 1 << 30


def oversized(builder: Builder, operands: Operands) -> tuple[Labelled, View] | None:
    """The array that is furthest from fitting one binding, if any does not."""
    limits = builder.capabilities
    found = [(bound_range(view, limits)[1], each, view) for each in operands.values() for view in each.views]
    too_large = [entry for entry in found if exceeds(entry[0], limits.max_binding_bytes)]
    return max(too_large, key=lambda entry: typical(entry[0]))[1:] if too_large else None


def widest_axis(view: View, axes: list[int]) -> int | None:
    """Of `axes`, the one that accounts for most of the memory that the view spans."""
    moving = [axis for axis in axes if view.shape[axis] > 1 and view.strides[axis]]
    view = typical(view)
    return max(moving, key=lambda axis: abs(view.strides[axis]) * (view.shape[axis] - 1), default=None)


def halves(operands: Operands, label: str, position: int) -> tuple[Operands, Operands]:
    size = operands.sizes(label)[position]
    # Cutting at a multiple of four keeps both parts' vectors aligned.
    middle = round_up(size // 2, 4) if size > 4 else ceil_div(size, 2)
    return operands.slice(label, position, 0, middle), operands.slice(label, position, middle, size)


def windows(
    builder: Builder, operands: Operands, independent: str, work: Callable[[Operands], int] | None = None
) -> Iterator[Operands]:
    """Parts that each fit the device, cut along the `independent` labels. Launch each before taking the next."""
    cut: tuple[str, int] | None = None
    if found := oversized(builder, operands):
        each, view = found
        axis = widest_axis(view, [axis for axis, label in enumerate(each.labels) if label in independent])
        fits_if_dense = view.unbroadcast().nbytes + 16 <= builder.capabilities.max_binding_bytes
        if fits_if_dense and axis != widest_axis(view, list(range(view.ndim))):
            yield from _through_dense_copy(builder, operands, view, independent, work)
            return
        if axis is None:
            raise DeviceError(
                f"{builder.op}: one step needs {view.unbroadcast().nbytes:,} bytes of an array at once, "
                f"and this device binds at most {builder.capabilities.max_binding_bytes:,}"
            )
        cut = each.labels[axis], each.labels[:axis].count(each.labels[axis])
    elif exceeds(prod(map(operands.size, independent)), MAX_INDEX) or (
        work and exceeds(work(operands), builder.capabilities.max_work)
    ):
        axes = [(size, label, position) for label in independent for position, size in enumerate(operands.sizes(label))]
        size, label, position = max(axes, key=typical)
        cut = (label, position) if size > 1 else None
    if cut is None:
        yield operands
    else:
        for half in halves(operands, *cut):
            yield from windows(builder, half, independent, work)


def _through_dense_copy(
    builder: Builder, operands: Operands, view: View, independent: str, work: Callable[[Operands], int] | None
) -> Iterator[Operands]:
    """Stand a dense copy in for an array whose few elements lie too far apart."""
    from wgpuops.ops.lowering.elementwise import compute  # It windows its own copies with this module.

    distinct = view.unbroadcast()
    dense = builder.scratch(distinct.shape, view.dtype, view.order)
    written = any(isinstance(each.item, Sink) and each.item.view == view for each in operands.values())
    # Even an array that is written may be read too, or written only in part.
    compute(builder, Sink.into(dense), distinct)
    stand_in = dense.broadcast_to(view.shape)
    replaced = {name: each.rearrange(lambda old: stand_in if old == view else old) for name, each in operands.items()}
    yield from windows(builder, Operands(replaced), independent, work)
    if written:
        compute(builder, Sink.into(distinct), dense)
