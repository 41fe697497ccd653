"""Running sums and products."""

from functools import partial

from wgpuops.ops.arguments import axis_index, integer
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand
from wgpuops.ops.dtypes import FLOAT32, DType, summed_dtype, wgsl_type
from wgpuops.ops.expression import Result, Sink, Term, cast, plus, times
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.reduce import Reduction, reduce
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.node import Op
from wgpuops.ops.shaping import reshape
from wgpuops.ops.view import View, dense
from wgpuops.ops.wrappers import axis_or_dim
from wgpuops.sizes import bounds, ceil_div, next_power_of_two, typical

# Loads that a thread keeps in flight.
_ITEMS = 8
# More steps than this in one thread cost a sum its accuracy, and near Mesa 22's cap on loops.
_MOST_STEPS = 64
# Fewer than this are quicker than the extra pass over memory that splitting a line needs.
_FEW_STEPS = 8
# Lines that lie side by side are read at least this many at once, which fills a cache line.
_NEIGHBOURS = 32


def _check(name: str, x: View, axis: int) -> View:
    axis_index(name, axis, x.shape)
    return dense(x.shape, summed_dtype(x.dtype), x.order)


def _summed_in(x: View) -> DType:
    return FLOAT32 if x.dtype.kind == "f" else summed_dtype(x.dtype)


def _terms(x: View) -> Term:
    return x if x.dtype.kind == "f" else cast(x, _summed_in(x))


def _lower(how: Reduction, builder: Builder, sink: Sink, x: View, axis: int) -> None:
    axis %= x.ndim
    order = [*(each for each in x.order if each != axis), axis]
    _scan(how, builder, sink.rearrange(lambda view: view.transpose(order)), x.transpose(order))


def _scan(how: Reduction, builder: Builder, sink: Sink, x: View) -> None:
    """Along the last axis."""
    limits, length, labels = builder.capabilities, x.shape[-1], "o" * x.ndim + "r"
    operands = Operands.of(
        source=(_terms(x.insert(0)), labels), out=(sink.rearrange(lambda view: view.insert(0)), labels)
    ).merged()
    team, r_width, o_width = _team(builder, operands)
    step = team * _ITEMS * r_width
    is_idle = 4 * team * typical(operands.size("o")) // o_width < limits.parallel_threads
    arrays = [view for each in operands.values() for view in each.views]
    widest = max(abs(typical(view.strides[-1])) * view.dtype.itemsize for view in arrays)
    fitting = max(next_power_of_two(limits.max_binding_bytes // max(widest, 4)) // 4, 2)
    if length > min(fitting, step * (_FEW_STEPS if is_idle else _MOST_STEPS)):
        _in_parts(how, builder, sink, x, min(fitting, step))
        return
    for part in windows(builder, operands, "o"):
        part = part.merged()
        team, r_width, o_width = _team(builder, part)
        launch(
            builder,
            "scan",
            part,
            groups=ceil_div(part.size("o") // o_width, THREADS // team),
            lanes=dict.fromkeys(part, "r" if r_width == 4 else "o") if r_width * o_width == 4 else None,
            params={"team": team, "team_stride": THREADS // team if _side_by_side(part) else 1},
            how=how,
            type=wgsl_type(_summed_in(x)),
            r_width=r_width,
            o_width=o_width,
            items=_ITEMS,
            side_by_side=_side_by_side(part),
        )


def _side_by_side(operands: Operands) -> bool:
    return operands.view("source").fastest_axis in operands["source"].axes("o")


def _team(builder: Builder, operands: Operands) -> tuple[int, int, int]:
    """The threads for each line, and the elements that move together along a line and across lines."""
    r_width, o_width = (1, operands.lanes("o")) if _side_by_side(operands) else (operands.lanes("r"), 1)
    if operands.term("source").dtype.kind != "f":  # WGSL has no vectors of 64-bit integers to add.
        r_width = o_width = 1
    lines, length = typical(operands.size("o")) // o_width, operands.size("r")
    length = min(max(4 * typical(length), _MOST_STEPS), bounds(length)[1])
    most = THREADS // min(next_power_of_two(lines), _NEIGHBOURS // o_width) if _side_by_side(operands) else THREADS
    # A small team exchanges less, so it grows only to fill the device.
    filling = max(next_power_of_two(2 * builder.capabilities.parallel_threads // lines), most // 8)
    return min(next_power_of_two(ceil_div(length, _ITEMS * r_width)), most, filling), r_width, o_width


def _in_parts(how: Reduction, builder: Builder, sink: Sink, x: View, depth: int) -> None:
    """Each part of `depth` elements starts from the running sum of the totals before it. The first may be shorter."""
    parts, last = (x.shape[-1] - 1) // depth, x.ndim - 1
    head = x.shape[-1] - parts * depth

    def rest(view: View) -> View:
        return view.slice(last, head, None).unflatten(last, parts)

    totals, starts = (builder.scratch((*x.shape[:-1], parts), _summed_in(x), x.order) for _ in range(2))
    reduce(builder, Sink.into(totals.select(last, 0)), _terms(x.slice(last, 0, head)), [last], how)
    if parts > 1:
        reduce(builder, Sink.into(totals.slice(last, 1, None)), _terms(rest(x).slice(last, 0, -1)), [last + 1], how)
    _scan(how, builder, Sink.into(starts), totals)
    _scan(how, builder, sink.rearrange(lambda view: view.slice(last, 0, head)), x.slice(last, 0, head))
    shifted = sink.rearrange(rest).after(
        (plus if how == "sum" else times)(Result(starts.dtype), starts.insert(last + 1, depth))
    )
    _lower(how, builder, shifted, rest(x), last + 1)


CUMSUM = Op("cumsum", partial(_check, "cumsum"), partial(_lower, "sum"))
CUMPROD = Op("cumprod", partial(_check, "cumprod"), partial(_lower, "prod"))


def _running(op: Op, x: ArrayLike, axis: int | None) -> Array:
    source = operand(op.name, x)
    if axis is None:
        return apply(op, reshape(source, source.size), axis=0)
    return apply(op, source, axis=integer(op.name, "axis", axis))


@axis_or_dim
def cumsum(x: ArrayLike, axis: int | None = None) -> Array:
    """The running sum along `axis`, or along the flattened array. Integers give 64-bit integers."""
    return _running(CUMSUM, x, axis)


@axis_or_dim
def cumprod(x: ArrayLike, axis: int | None = None) -> Array:
    """The running product along `axis`, or along the flattened array. Integers give 64-bit integers."""
    return _running(CUMPROD, x, axis)
