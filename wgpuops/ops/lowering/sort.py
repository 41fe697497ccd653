"""A stable merge sort of integer keys along the last axis, and binary search among them."""

from typing import Any, NamedTuple

from wgpuops.ops.dtypes import INT32, wgsl_type
from wgpuops.ops.expression import Result, Sink, Term, plus, rearrange, views
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import launch_moves
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import bound_range, launch
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.view import View
from wgpuops.sizes import ceil_div, next_power_of_two

_THREADS = 128


def _items(builder: Builder) -> int:
    """Keys for each thread. An odd share spreads a tile over the banks, and a long one repays the search before it."""
    return 5 if builder.capabilities.slow_to_clear else 9


class _Keys(NamedTuple):
    """Keys, and where each stood at first. While no pass has moved them, that is their positions."""

    keys: Term
    places: View | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return views(self.keys)[0].shape


class _Target(NamedTuple):
    keys: Sink | None
    places: Sink | None


def sort(builder: Builder, sink: Sink, keys: Term, *, places: bool) -> None:
    """The sink gets the least keys of each line in order, as many as it holds, or else their int32 `places`."""
    source, wanted, tile = _Keys(keys), sink.view.shape[-1], _THREADS * _items(builder)
    result = _Target(None, sink) if places else _Target(sink, None)

    def scratch(length: int) -> tuple[_Keys, _Target]:
        shape = (*source.shape[:-1], length)
        held, beside = builder.scratch(shape, keys.dtype), builder.scratch(shape, INT32) if places else None
        return _Keys(held, beside), _Target(Sink.into(held), beside and Sink.into(beside))

    # Only the least of each tile can be among the least of all.
    while wanted <= tile // 4 and source.shape[-1] > tile:
        tiles, rest = divmod(source.shape[-1], tile)
        fewer, target = scratch(tiles * wanted + min(rest, wanted))
        _sort_tiles(builder, target, source, wanted)
        source = fewer
    length = source.shape[-1]
    if length <= tile:
        _sort_tiles(builder, result, source, wanted)
        return
    runs, target = scratch(length)
    _sort_tiles(builder, target, source, tile)
    cuts, run = builder.scratch((*source.shape[:-1], ceil_div(length, tile)), INT32), tile
    spare = scratch(length) if length > 2 * tile else None
    while spare and 2 * run < length:
        _merge(builder, spare[1], runs, cuts, run)
        (runs, target), spare, run = spare, (runs, target), 2 * run
    _merge(builder, result, runs, cuts, run)


def _operands(**items: tuple[Term | Sink | None, str]) -> Operands:
    """Each array's last axis has the label given, and the others count the lines."""
    found = Operands.of(**items)
    return Operands(
        {
            name: each.rearrange(lambda view: view.insert(0), "o" * each.views[0].ndim + each.labels)
            for name, each in found.items()
        }
    ).merged()


def _moving(
    builder: Builder, target: _Target, source: _Keys, cuts: View | None = None
) -> tuple[Operands, dict[str, Any]]:
    operands = _operands(
        keys=(source.keys, "r"),
        places=(source.places, "r"),
        cuts=(cuts, "t"),
        out_keys=(target.keys, "k"),
        out_places=(target.places, "k"),
    )
    return operands, {
        "threads": _THREADS,
        "type": wgsl_type(source.keys.dtype),
        "items": _items(builder),
        "paired": target.places is not None,
        "sinks": tuple(name for name in operands if name.startswith("out")),
    }


def _sort_tiles(builder: Builder, target: _Target, source: _Keys, kept: int) -> None:
    operands, settings = _moving(builder, target, source)
    length, items = source.shape[-1], _items(builder)
    tile = _THREADS * items
    team, pieces = next_power_of_two(ceil_div(min(length, tile), items)), ceil_div(length, tile)
    for part in windows(builder, operands, "o"):
        launch(
            builder,
            "sort/tiles",
            part,
            groups=ceil_div(part.size("o") * pieces, _THREADS // team),
            params={"team": team, "pieces": pieces, "kept": kept},
            placed=source.places is not None,
            **settings,
        )


def _merge(builder: Builder, target: _Target, source: _Keys, cuts: View, run: int) -> None:
    operands, settings = _moving(builder, target, source, cuts)
    for part in windows(builder, _operands(keys=(source.keys, "r"), cuts=(Sink.into(cuts), "t")), "o"):
        groups = ceil_div(part.view("cuts").size, _THREADS)
        finding = {"threads": _THREADS, "type": settings["type"], "tile": _THREADS * _items(builder)}
        launch(builder, "sort/cuts", part, groups=groups, params={"length": run}, **finding)
    for part in windows(builder, operands, "o"):
        launch(builder, "sort/merge", part, groups=part.view("cuts").size, params={"length": run}, **settings)


def search(builder: Builder, sink: Sink, table: Term, sought: Term, side: str) -> None:
    """For each key sought, the int32 count of the table's that are less or, on the "right" side, no greater."""
    limits, (entries,) = builder.capabilities, views(table)
    if bound_range(entries, limits)[1] > limits.max_binding_bytes and entries.size > 1:
        middle, earlier = entries.size // 2, builder.scratch(sink.view.shape, INT32, sink.view.order)
        search(builder, Sink.into(earlier), rearrange(table, lambda view: view.slice(0, 0, middle)), sought, side)
        later = rearrange(table, lambda view: view.slice(0, middle, None))
        search(builder, sink.after(plus(Result(INT32), earlier)), later, sought, side)
        return

    def walk(view: View) -> View:
        return view.transpose(sink.view.order).insert(0)

    labels = "i" * (sink.view.ndim + 1)
    operands = Operands.of(
        table=(table, "t"), sought=(rearrange(sought, walk), labels), out=(sink.rearrange(walk), labels)
    )
    for part in windows(builder, operands.merged(), "i"):
        launch_moves(builder, "sort/search", part.merged(), 1, type=wgsl_type(table.dtype), side=side)
