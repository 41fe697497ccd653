"""The reduction core: any expression, over any axes, into any sink."""

from collections.abc import Sequence
from typing import Literal

from wgpuops.ops.dtypes import FLOAT32, INT32, wgsl_type
from wgpuops.ops.expression import Expr, Result, Sink, Term, rearrange, views
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.operands import Labelled, Operands
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.lowering.windows import MAX_INDEX, halves, oversized, widest_axis, windows
from wgpuops.ops.view import View
from wgpuops.sizes import bounds, ceil_div, next_power_of_two, rely_on, round_up, typical, varies

Reduction = Literal["sum", "prod", "max", "min", "argmax", "softmax", "moments"]

# Loads that a thread keeps in flight.
_ITEMS = 4
# More loads than this in one thread cost a sum its accuracy, and near Mesa 22's cap on loops.
_MOST_LOADS = 512
# Fewer than this are quicker than the extra dispatch that splitting needs.
_FEW_LOADS = 32
_LOADS_WHEN_COMPARING = 16
_ROOM = 4
# Floats are compared as integers; see wgsl/math/bits.wgsl.
_KEYS = {"max": "rising_key({0})", "min": "falling_key({0})"}
# The fields of a state: where each comes from, and where it goes.
_FIELDS = (("source", "out"), ("second", "second_out"), ("third", "third_out"))
# For states of several fields (see wgsl/reduce.wgsl): what one element's are, unless operands give them.
_ELEMENTS = {"argmax": ("source", "position"), "softmax": ("source", "1.0"), "moments": ("source", "0.0", "1.0")}


def reduce(
    builder: Builder,
    sink: Sink | None,
    term: Term,
    axes: Sequence[int],
    how: Reduction,
    second_sink: Sink | None = None,
    second: Term | None = None,
) -> None:
    """Reduce `term`, of floats, int32 or int64, over `axes`, none of them empty.

    The sinks have the shape of the axes that remain, and take the first two fields of the state.
    """
    if sink and how in _KEYS and term.dtype.kind == "f":
        sink = sink.after(Expr(f"from_{_KEYS[how]}", (Result(INT32),), term.dtype))
        term = Expr(_KEYS[how], (term,), INT32)
    _reduce_fields(builder, (sink, second_sink), (term, second) if second else (term,), axes, how)


def _reduce_fields(
    builder: Builder, sinks: Sequence[Sink | None], terms: Sequence[Term], axes: Sequence[int], how: Reduction
) -> None:
    largest = _largest(views(terms[0]))
    kept = [axis for axis in range(largest.ndim) if axis not in axes]
    kept_order = [axis for axis in largest.order if axis not in axes]
    order = [*kept_order, *(axis for axis in largest.order if axis in axes)]

    def source(item: Term) -> tuple[Term, str]:
        arranged = rearrange(item, lambda view: view.transpose(order).insert(len(kept)).insert(0))
        return arranged, "o" * (len(kept) + 1) + "r" * (len(axes) + 1)

    def target(item: Sink | None) -> tuple[Sink | None, str]:
        positions = [kept.index(axis) for axis in kept_order]
        return item and item.rearrange(lambda view: view.transpose(positions).insert(0)), "o" * (len(kept) + 1)

    operands = Operands.of(
        **{name: source(term) for (name, _), term in zip(_FIELDS, terms, strict=False)},
        **{name: target(sink) for (_, name), sink in zip(_FIELDS, sinks, strict=False)},
    )
    _reduce(builder, operands.merged(), how, first_position=0)


def _largest(arrays: Sequence[View]) -> View:
    return max(arrays, key=lambda view: typical(view).unbroadcast().size)


def _reduce(builder: Builder, operands: Operands, how: Reduction, first_position: int) -> None:
    position = _position_to_cut(builder, operands)
    if position is None:
        for part in windows(builder, operands, "o", work=lambda part: part.size("o") * part.size("r")):
            _reduce_window(builder, part.merged(), how, first_position)
        return
    partials = _partials(builder, operands, how, 2)
    for index, half in enumerate(halves(operands, "r", position)):
        sinks = {name: view.select(0, index) for name, view in partials.items()}
        _reduce(builder, _redirected(half, sinks, ""), how, first_position)
        first_position += half.size("r")
    _finish(builder, operands, partials, how)


def _position_to_cut(builder: Builder, operands: Operands) -> int | None:
    """Which reduced axis to halve, if those axes are what makes an array too large for a binding."""
    sizes = operands.sizes("r")
    if found := oversized(builder, operands):
        each, view = found
        axis = widest_axis(view, each.axes("r"))
        if axis is not None:
            limits = builder.capabilities
            one_output = view.transpose(each.axes("r")).unbroadcast().nbytes + limits.binding_alignment + 16
            # Halving a short axis would make partial results as large as the input.
            cheap = axis == widest_axis(view, list(range(view.ndim))) and view.shape[axis] > 16
            if cheap or one_output > limits.max_binding_bytes:
                return each.axes("r").index(axis)
    return typical(sizes).index(max(typical(sizes))) if operands.size("r") > MAX_INDEX else None


def _partials(builder: Builder, operands: Operands, how: Reduction, count: int) -> dict[str, View]:
    dtype = FLOAT32 if (source := operands.term("source").dtype).kind == "f" else source
    fields = _FIELDS[: len(_fields(operands, how))]
    return {name: builder.scratch((count, *operands.sizes("o")), dtype) for _, name in fields}


def _fields(operands: Operands, how: Reduction) -> tuple[str, ...]:
    element = _ELEMENTS.get(how, ("source",))
    return tuple(name if name in operands else usual for (name, _), usual in zip(_FIELDS, element, strict=False))


def _redirected(operands: Operands, targets: dict[str, View], prefix: str) -> Operands:
    labels = prefix + "o" * len(operands.sizes("o"))
    return Operands(operands | {name: Labelled(Sink.into(view), labels) for name, view in targets.items()})


def _finish(builder: Builder, operands: Operands, partials: dict[str, View], how: Reduction) -> None:
    sinks = [operands.sink(name) if name in operands else None for _, name in _FIELDS]
    _reduce_fields(builder, sinks, list(partials.values()), [0], how)


def _team_and_parts(
    builder: Builder, how: Reduction, length: int, outputs: int, neighbours: int | None
) -> tuple[int, int]:
    """The threads for each output, and how many such teams share it. Where outputs lie side by side, so do teams."""
    wanted_threads = 2 * builder.capabilities.parallel_threads
    team = min(next_power_of_two(ceil_div(length, _ITEMS)), THREADS)
    if neighbours:
        most = THREADS // min(next_power_of_two(outputs), neighbours)
        team = min(team, most, next_power_of_two(max(wanted_threads // outputs, ceil_div(length, _MOST_LOADS))))
    elif how not in ("sum", "prod"):
        # Comparing is slow enough for a team's exchange to show, so rows that fill the device get smaller teams.
        fewest = max(ceil_div(length, _LOADS_WHEN_COMPARING), ceil_div(2 * wanted_threads, outputs), 32)
        team = min(team, next_power_of_two(fewest))
    loads = ceil_div(length, team)
    parts = ceil_div(loads, _MOST_LOADS)
    if loads > _FEW_LOADS:
        parts = max(parts, min(wanted_threads // (outputs * team), 2 * loads // _FEW_LOADS))
    return team, parts


def _reduce_window(builder: Builder, operands: Operands, how: Reduction, first_position: int) -> None:
    along_rows = _largest(operands["source"].views).fastest_axis not in operands["source"].axes("o")
    r_width, o_width = (operands.lanes("r"), 1) if along_rows else (1, operands.lanes("o"))
    length, outputs = operands.size("r") // r_width, operands.size("o") // o_width
    usual = typical(length)
    # A length that varies is planned for with room to grow.
    roomy = min(_ROOM * usual, bounds(length)[1])
    team, parts = _team_and_parts(builder, how, roomy, typical(outputs), None if along_rows else 32 // o_width)
    # Comparisons keep a thread from its next loads, so it takes more at once where each is a single element.
    is_slow = how not in ("sum", "prod") and r_width * o_width == 1 and ceil_div(usual, team) >= 4 * _ITEMS
    items = 2 * _ITEMS if is_slow else _ITEMS
    depth = round_up(ceil_div(length, parts), team * items)
    rely_on(depth <= _MOST_LOADS * team)
    # Where the length varies some parts may be empty, and give the identity.
    parts = parts if varies(depth) else ceil_div(length, depth)

    partials = _partials(builder, operands, how, parts) if parts > 1 else {}
    step = _redirected(operands, partials, "s")
    sinks = tuple(name for _, name in _FIELDS if name in step)
    if not partials:
        step |= {name: step[name].rearrange(lambda view: view.insert(0), "s" + step[name].labels) for name in sinks}
    lane_label = "r" if r_width > 1 else "o" if o_width > 1 else "?"
    launch(
        builder,
        "reduce",
        step,
        groups=ceil_div(outputs, THREADS // team) * parts,
        lanes={name: lane_label for name, each in step.items() if lane_label in each.labels},
        params={
            "team": team,
            "team_stride": 1 if along_rows else THREADS // team,
            "depth": depth * r_width,
            "first_position": first_position,
        },
        flops=operands.size("o") * operands.size("r"),
        how=how,
        type=wgsl_type(operands.term("source").dtype),
        fields=_fields(operands, how),
        sinks=sinks,
        r_width=r_width,
        o_width=o_width,
        items=items,
    )
    if partials:
        _finish(builder, operands, partials, how)
