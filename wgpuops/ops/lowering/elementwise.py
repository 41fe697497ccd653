"""The kernel behind every elementwise op, copy, cast and transpose."""

from collections.abc import Callable
from typing import Any

from wgpuops.ops.dtypes import DType, wgsl_type
from wgpuops.ops.expression import Sink, Term, cast
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.node import Input, Op
from wgpuops.ops.view import Shape, View
from wgpuops.sizes import bounds, ceil_div, divides, least, next_power_of_two, same, typical

# Below this many elements, another dispatch or a tiled walk costs more than it saves.
SMALL = 1 << 14
# Independent loads that each thread keeps in flight once the device is full.
_ITEMS = 4


def order_like(shape: Shape, *inputs: Input) -> tuple[int, ...] | None:
    """The memory order of the first input of full size, so that channels-last data stays channels-last."""
    full = (each for each in inputs if isinstance(each, View) and each.ndim == len(shape))
    return next((each.order for each in full if each.unbroadcast().shape == shape), None)


def elementwise_op(
    name: str, check: Callable[..., View], expression: Callable[..., Term], expand: Callable[..., Any] | None = None
) -> Op:
    def lower(builder: Builder, sink: Sink, *inputs: Input, **attributes: Any) -> None:
        compute(builder, sink, expression(sink.view.shape, *inputs, **attributes))

    return Op(name, check, lower, expression, expand)


def compute(builder: Builder, sink: Sink, term: Term) -> None:
    """Evaluate `term`, whose arrays have the sink's shape, into the sink."""
    if not sink.view.size:
        return
    order = sink.view.order
    walk = sink.after(term).rearrange(lambda view: view.transpose(order).insert(0))
    for part in windows(builder, Operands.of(out=(walk, "i" * walk.view.ndim)).merged(), "i"):
        _compute_window(builder, part.merged())


def dense_copy(
    builder: Builder, source: View, order: tuple[int, ...] | None = None, dtype: DType | None = None
) -> View:
    result = builder.scratch(source.shape, dtype or source.dtype, order)
    compute(builder, Sink.into(result), cast(source, result.dtype))
    return result


def _items_per_thread(builder: Builder, moves: int) -> int:
    return _ITEMS if typical(moves) >= _ITEMS * builder.capabilities.parallel_threads else 1


def launch_moves(
    builder: Builder, template: str, operands: Operands, width: int, count: int | None = None, /, **settings: Any
) -> None:
    """Launch a kernel that moves `count` elements (by default, its output) `width` at a time, `items` to a thread."""
    moves = (count or operands.view("out").size) // width
    items = _items_per_thread(builder, moves)
    launch(builder, template, operands, groups=ceil_div(moves, THREADS * items), items=items, **settings)


def _compute_window(builder: Builder, operands: Operands) -> None:
    out, *inputs = operands["out"].views
    runs = 1
    if typical(out.size) > SMALL:
        # A last axis of a few lanes fills no memory sector, so the one before it counts as well.
        for inner in (1, 2) if out.ndim > 2 and bounds(out.shape[-1])[1] <= 4 else (1,):
            seen = [view.transpose(range(out.ndim + 1 - inner)) for view in inputs]
            crossing = [view.fastest_axis for view in seen if view.strides[-1] and view.fastest_axis != view.ndim - 1]
            if crossing and crossing[0] is not None:
                _compute_tiles(builder, operands, crossing[0], inner)
                return
        if out.ndim == 1 and not divides(4, out.size):
            whole = out.size - out.size % 4
            _compute_window(builder, operands.slice("i", 0, 0, whole))
            # At a size that leaves nothing over, the last element is bound and no workgroup runs.
            operands, runs = operands.slice("i", 0, least(whole, out.size - 1), out.size), least(out.size % 4, 1)
    lanes = operands.lanes("i")
    count = operands.size("i") // lanes
    # One 16-byte move for each thread already fills the memory bus, if finding its place needs no division.
    is_plain = lanes == 4 and out.ndim == 1 and any(view.dtype.itemsize == 4 and view.strides[0] for view in inputs)
    items = 1 if is_plain else _items_per_thread(builder, count)
    launch(
        builder,
        "elementwise",
        operands,
        groups=runs * ceil_div(count, THREADS * items),
        lanes={"out": "i"} if lanes == 4 else None,
        width=lanes,
        items=items,
    )


def _compute_tiles(builder: Builder, operands: Operands, input_axis: int, inner: int) -> None:
    """An input runs fastest along none of the output's last `inner` axes, so walk tiles that are compact in both."""
    sink = operands.sink().rearrange(lambda view: view.insert(0))
    labels = "".join("j" if axis == input_axis else "b" for axis in range(-1, sink.view.ndim - 1 - inner)) + "i" * inner
    operands = Operands.of(out=(sink, labels)).merged()
    lanes = operands.lanes("i")
    width, height = operands.size("i") // lanes, operands.size("j")
    wide, high = map(next_power_of_two, typical((width, height)))
    tile_height = min(high, max(64 if lanes == 4 else 32, THREADS * _ITEMS // wide))
    # Single elements, each from a line of its own, would be too many requests for the cache.
    all_cross = not any(same(view.strides[-1], 1) for view in operands["out"].views[1:])
    is_staged = lanes == 1 and all_cross and 16 <= tile_height <= 64
    # Longer runs leave fewer sectors partly written, but take twice the workgroup memory.
    items = 2 * _ITEMS if is_staged and typical(width) >= THREADS and not builder.capabilities.slow_to_clear else _ITEMS
    tile_width = THREADS * items // tile_height
    across, down = ceil_div(width, tile_width), ceil_div(height, tile_height)
    params = {
        "run": min(32 // lanes, tile_width),
        "tile_height": tile_height,
        "tile_width": tile_width,
        "tiles_across": across,
        "tiles_down": down,
    }
    launch(
        builder,
        "transpose",
        operands,
        groups=operands.size("b") * across * down,
        lanes={"out": "i"} if lanes == 4 else None,
        params=params,
        width=lanes,
        items=items,
        staged=is_staged and wgsl_type(sink.value.dtype),
    )
