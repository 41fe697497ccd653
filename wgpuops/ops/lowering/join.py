"""Concatenation: several arrays to a dispatch, so that the output is written in order."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from wgpuops.ops.dtypes import DType, wgsl_type
from wgpuops.ops.expression import Sink, cast
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import SMALL, compute, launch_moves
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.windows import MAX_INDEX, oversized
from wgpuops.ops.view import View
from wgpuops.sizes import ceil_div, divides, exceeds, same, typical

# Each thread tests its position against every array of a dispatch.
MOST_ARRAYS = 7


def join(builder: Builder, sink: Sink, arrays: Sequence[View], axis: int, dtype: DType) -> None:
    arrays = [each for each in arrays if each.size]
    if len(arrays) == 1:
        compute(builder, sink, cast(arrays[0], dtype))
        return
    if len(arrays) <= MOST_ARRAYS:
        operands = _operands(sink, arrays, axis)
        if _suits_one_dispatch(builder, operands, dtype):
            _launch(builder, operands, dtype)
            return
    step = MOST_ARRAYS if len(arrays) > MOST_ARRAYS else ceil_div(len(arrays), 2)
    edges = [0, *accumulate(each.shape[axis] for each in arrays)]
    for first in range(0, len(arrays), step):
        cut = partial(View.slice, axis=axis, start=edges[first], stop=edges[min(first + step, len(arrays))])
        join(builder, sink.rearrange(cut), arrays[first : first + step], axis, dtype)


def _operands(sink: Sink, arrays: Sequence[View], axis: int) -> Operands:
    order = sink.view.order

    def walk(view: View) -> View:
        return view.transpose(order).insert(view.ndim).insert(0)

    labels = "b" * (order.index(axis) + 1) + "{}" + "c" * (len(order) - order.index(axis))
    sources = {f"x{number}": (walk(each), labels.format("K")) for number, each in enumerate(arrays)}
    return Operands.of(**sources, out=(sink.rearrange(walk), labels.format("k"))).merged()


def _sources(operands: Operands) -> list[View]:
    return [operands.view(name) for name in operands if name != "out"]


def _suits_one_dispatch(builder: Builder, operands: Operands, dtype: DType) -> bool:
    """Arrays that need a cast, a transpose or several windows are left to the elementwise kernel."""
    out, sources = operands.view("out"), _sources(operands)
    in_order = typical(out.size) <= SMALL or all(each.order == tuple(range(each.ndim)) for each in sources)
    bindings = sum(len(each.views) for each in operands.values())
    fits = bindings <= builder.capabilities.max_storage_buffers and not exceeds(out.size, MAX_INDEX)
    return in_order and fits and all(each.dtype == dtype for each in sources) and not oversized(builder, operands)


def _launch(builder: Builder, operands: Operands, dtype: DType) -> None:
    count, sources, joined = operands.view("out").size, _sources(operands), operands["out"].axes("k")[0]
    lane_label, lanes = None, {}
    if operands.lanes("c") == 4:
        lane_label, lanes = "c", dict.fromkeys(operands, "c")
    elif same(operands.size("c"), 1) and all(divides(4, each.shape[joined]) for each in sources):
        lane_label, lanes = "k", dict.fromkeys(operands, "K") | {"out": "k"}
    launch_moves(
        builder,
        "join",
        operands,
        4 if lanes else 1,
        lanes=lanes,
        params={"count": count},
        type=wgsl_type(dtype),
        count=len(sources),
        lane_label=lane_label,
    )
