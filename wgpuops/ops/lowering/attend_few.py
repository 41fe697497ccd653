"""Attention for one query or a few over many keys, as in decoding."""

from math import prod
from typing import NamedTuple

from wgpuops.ops.dtypes import FLOAT16, FLOAT32
from wgpuops.ops.expression import RESULT, Expr, Sink, Term, rearrange, views
from wgpuops.ops.lowering.attention_masks import Causal, Masks, ZeroRows
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.operands import Labelled, Operands
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.view import View
from wgpuops.runtime.capabilities import Capabilities
from wgpuops.sizes import bounds, ceil_div, exceeds, next_power_of_two, typical, varies

_LARGEST_HEAD = 256
# The columns of a head that one thread holds.
_COLUMNS = 8
# Up to this many rounds, one workgroup for each row finishes sooner than parts and the dispatch that merges them.
_FEW_ROUNDS = 8
# A longer run in one thread costs accuracy.
_MOST_ROUNDS = 256
_MOST_PARTS = 64
_ROOM, _LEAST_ROOM = 4, 512
_REGISTERS_FOR_FOUR = 160


class Appended(NamedTuple):
    """A key and a value that go into the cache at the int32 `place`, unless that is negative, and are attended to.

    Each has the elements of one place, in C order under any shape.
    """

    place: Term
    key: Term
    value: Term


class Layout(NamedTuple):
    threads: int
    # The rows of a workgroup, and the keys that each of its teams takes in one round.
    rows: int
    keys: int
    parts: int


def suits_few(key: View, value: View) -> bool:
    sizes = (key.shape[-1], value.shape[-1])
    return not varies(sizes) and all(0 < size <= _LARGEST_HEAD and size % 4 == 0 for size in sizes)


def few_operands(sink: Sink, query: Term, key: View, value: View, masks: Masks) -> Operands:
    """All have the sink's leading axes but the query, which has their elements in C order under any shape."""
    cached = [each for each in (key, value, masks.lengths) if each]
    own = key.ndim - 2
    while own and not any(each.strides[own - 1] and exceeds(each.shape[own - 1], 1) for each in cached):
        own -= 1
    heads, rows = "b" * (own + 1), "i" * (key.ndim - 1 - own)
    key, value = (each.transpose([*range(own), each.ndim - 2, each.ndim - 1]).insert(0) for each in (key, value))
    operands = Operands.of(
        key=(key, heads + "jD"),
        value=(value, heads + "jD"),
        out=(sink.rearrange(lambda view: view.insert(0).insert(0)), "s" + heads + rows + "e"),
    )
    return Operands(operands | masks.operands(heads + rows + "j") | {"query": _flat(query, "q")}).merged()


def _flat(term: Term, label: str) -> Labelled:
    term = rearrange(term, lambda view: view.insert(0))
    return Labelled(term, label * views(term)[0].ndim)


def attend_few(
    builder: Builder,
    operands: Operands,
    appended: Appended | None,
    *,
    queries: int,
    causal: Causal,
    scale: float,
    zero_rows: ZeroRows,
) -> None:
    if appended:
        operands = Operands(operands, new_key=_flat(appended.key, "k"), new_value=_flat(appended.value, "v"))
        operands["place"] = Labelled(rearrange(appended.place, lambda view: view.transpose([])), "")
        operands = operands.merged()
        for name in ("key", "value"):
            # A sink whose term names its own array may be read too.
            cache = operands.view(name)
            operands[name] = Labelled(Sink(cache, Expr("{0}", (RESULT, cache), FLOAT32)), operands[name].labels)
    sizes = operands.view("key").shape[-1], operands.view("value").shape[-1]
    layout = _layout(
        builder.capabilities, *typical((operands.size("b"), operands.size("i"))), operands.size("j"), sizes
    )
    settings = {"queries": queries, "scale": scale}
    if layout.parts == 1:
        _launch(builder, operands, layout, sizes, settings, causal, zero_rows, "output")
        return
    out = operands["out"]
    leading = operands.view("out").shape[1:-1]
    shares = builder.scratch((*leading, layout.parts, sizes[1] + 4), FLOAT32)
    by_part = shares.transpose([len(leading), *range(len(leading)), len(leading) + 1])
    sharing = Operands(operands, out=Labelled(Sink.into(by_part), out.labels))
    _launch(builder, sharing, layout, sizes, settings, causal, zero_rows, "share")
    heads = "b" * len(leading)
    merging = Operands.of(
        value=(shares, heads + "jD"),
        out=(operands.sink().rearrange(lambda view: view.insert(view.ndim - 1)), f"s{heads}ie"),
    )
    threads = min(max(_members(sizes[1:]) * next_power_of_two(ceil_div(layout.parts, 4)), 32), THREADS)
    _launch(builder, merging.merged(), Layout(threads, 1, 4, 1), sizes[1:], {}, False, zero_rows, "output")


def _members(sizes: tuple[int, ...]) -> int:
    return next_power_of_two(ceil_div(max(sizes), _COLUMNS))


def _shuffles(limits: Capabilities, members: int) -> bool:
    return limits.fixed_subgroups and members <= limits.subgroup_size


def _workgroup_bytes(limits: Capabilities, layout: Layout, members: int) -> int:
    exchanged = 0 if _shuffles(limits, members) else 4 * layout.keys
    published = layout.threads * layout.rows * (4 * _COLUMNS + exchanged) + 8 * layout.rows * layout.threads // members
    return published + 4 * (layout.rows + 2) * members * _COLUMNS


def _layout(limits: Capabilities, heads: int, rows: int, keys: int, sizes: tuple[int, int]) -> Layout:
    members, most = _members(sizes), 4 if limits.registers >= _REGISTERS_FOR_FOUR else 2
    # A length that varies is planned for with room to grow.
    roomy = min(max(_ROOM * typical(keys), _LEAST_ROOM), bounds(keys)[1])
    needed = max(members * next_power_of_two(ceil_div(roomy, most)), 64)
    widest = min(2 * THREADS, limits.library_invocations, needed)
    is_short = typical(keys) <= _FEW_ROUNDS * most * widest // members
    if is_short and heads * rows * widest <= limits.parallel_threads:
        options = [Layout(threads, 1, most, 1) for threads in (widest, widest // 2)]
    else:
        even = ceil_div(rows, ceil_div(rows, most))
        counts = (min(THREADS, widest), min(THREADS // 2, widest))
        shapes = [(at_once, most // 2 if 2 * at_once > most else most) for at_once in range(even, 0, -1)]
        options = [Layout(threads, *shape, 1) for shape in shapes for threads in counts]
    layout = next(each for each in options if _workgroup_bytes(limits, each, members) <= limits.workgroup_bytes)
    rounds = ceil_div(roomy * members, layout.threads * layout.keys)
    filling = limits.parallel_threads // (2 * heads * ceil_div(rows, layout.rows) * layout.threads)
    parts = 1 if is_short else max(min(filling, rounds, _MOST_PARTS), ceil_div(rounds, _MOST_ROUNDS))
    while keys > parts * _MOST_ROUNDS * layout.threads * layout.keys // members:
        parts *= 2
    return layout._replace(parts=parts)


def _launch(
    builder: Builder,
    operands: Operands,
    layout: Layout,
    sizes: tuple[int, ...],
    settings: dict[str, float],
    causal: Causal,
    zero_rows: ZeroRows,
    result: str,
) -> None:
    members, dtypes = _members(sizes), {operands.view(name).dtype for name in ("key", "value") if name in operands}
    rounds = ceil_div(operands.size("j") * members, layout.threads * layout.keys * layout.parts)
    launch(
        builder,
        "attention/few_queries",
        operands,
        groups=operands.size("b") * ceil_div(operands.size("i"), layout.rows) * layout.parts,
        threads=layout.threads,
        lanes={"key": "D", "value": "D", "out": "e"},
        params={**settings, "team": members, "team_stride": 1},
        flops=2 * prod(map(operands.size, "bij")) * sum(sizes),
        trips=(rounds + 1) * (members + 3) + 256,
        layout=layout._replace(parts=0),
        members=members,
        key_quads=ceil_div(sizes[0], 4 * members),
        value_quads=ceil_div(sizes[-1], 4 * members),
        shuffles=_shuffles(builder.capabilities, members),
        held="f16" if builder.capabilities.f16 and dtypes == {FLOAT16} else "f32",
        appends="place" in operands,
        merges="key" not in operands,
        result=result,
        masks=tuple(name for name in Masks._fields if name in operands),
        causal=causal,
        zero_rows=zero_rows,
    )
