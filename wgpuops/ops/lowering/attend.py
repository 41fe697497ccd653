"""Attention as one fused kernel, or as two products around a softmax with a bounded share of the scores at a time."""

from collections.abc import Iterator
from typing import NamedTuple

from wgpuops.ops.dtypes import BOOL, FLOAT32
from wgpuops.ops.expression import RESULT, Expr, Scalar, Sink, Term, times
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.lowering.gemm import multiply
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.rows import normalize_rows
from wgpuops.ops.lowering.shader import launch
from wgpuops.ops.lowering.windows import halves, oversized, windows
from wgpuops.ops.view import View, dense
from wgpuops.sizes import ceil_div

_TEAM, _CHUNK = 8, 32
# A longer run of keys in one thread costs accuracy; a larger head runs short of registers.
_MOST_KEYS, _LARGEST_HEAD = 16_384, 256
# Up to this many keys, even a few workgroups finish sooner than three dispatches.
_FEW_KEYS = 256
_SCORE_BYTES = 64 << 20


class ScoreTile(NamedTuple):
    """The scores that each thread of the fused kernel holds."""

    queries: int
    keys: int
    threads: int = 128

    @property
    def rows(self) -> int:
        return self.queries * self.threads // _TEAM

    def workgroup_bytes(self, key_chunks: int) -> int:
        vectors = self.rows * (_TEAM * key_chunks + 2 * self.keys + 2) + _TEAM * self.keys * 9
        return 16 * vectors + 4 * self.threads * self.queries

    def __str__(self) -> str:
        return "x".join(map(str, self))


# The first is quickest once it gives the device enough workgroups, and the second until then.
_TILES = (ScoreTile(2, 4), ScoreTile(1, 4), ScoreTile(4, 8), ScoreTile(1, 8))


def attend(
    builder: Builder, sink: Sink, query: View, key: View, value: View, mask: View | None, causal: bool, scale: float
) -> None:
    """All have the sink's leading axes, and the mask is [..., queries, keys]. There is at least one key."""
    batch = "b" * (query.ndim - 1)
    added: Term | None = mask and mask.insert(0)
    if added is not None and added.dtype == BOOL:
        added = Expr("select(minus_infinity(), 0.0, {0})", (added,), FLOAT32)
    operands = Operands.of(
        query=(query.insert(0), batch + "iD"),
        key=(key.insert(0), batch + "jD"),
        value=(value.insert(0), batch + "jD"),
        mask=(added, batch + "ij"),
        out=(sink.rearrange(lambda view: view.insert(0)), batch + "ie"),
    ).merged()
    tile = builder.choose("attention", _candidates(builder, operands, causal))
    if tile is None:
        _in_steps(builder, operands, causal, scale)
        return
    for part in windows(builder, operands, "b", _work):
        vectors = tuple(name for name in ("query", "key", "value") if part.view(name).shape[-1] % 4 == 0)
        key_chunks, value_chunks = _chunks(part)
        launch(
            builder,
            "attention",
            part,
            groups=part.size("b") * ceil_div(part.size("i"), tile.rows),
            threads=tile.threads,
            lanes=dict.fromkeys(vectors, "D") | ({"out": "e"} if part.lanes("e") == 4 else {}),
            params={"scale": scale, "team": _TEAM, "team_stride": 2},
            flops=_work(part),
            tile=tile,
            key_chunks=key_chunks,
            value_chunks=value_chunks,
            vectors=vectors,
            masked=mask is not None,
            causal=causal,
            width=part.lanes("e"),
        )


def _work(operands: Operands) -> int:
    pairs = operands.size("b") * operands.size("i") * operands.size("j")
    return 2 * pairs * (operands.view("key").shape[-1] + operands.size("e"))


def _chunks(operands: Operands) -> tuple[int, int]:
    return ceil_div(operands.view("key").shape[-1], _CHUNK), ceil_div(operands.size("e"), _CHUNK)


def _candidates(builder: Builder, operands: Operands, causal: bool) -> list[ScoreTile | None]:
    """Tiles for the fused kernel and None for separate steps, the likely winner first."""
    limits, chunks = builder.capabilities, _chunks(operands)
    heads, queries, keys = map(operands.size, "bij")
    one_head = operands
    for position in range(len(operands.sizes("b"))):
        one_head = one_head.slice("b", position, 0, 1)
    trips = ceil_div(keys, _CHUNK) * (sum(chunks) + 2) * (_TEAM + 1)
    too_large = keys > _MOST_KEYS or max(chunks) * _CHUNK > _LARGEST_HEAD or trips > limits.max_loop_trips
    if too_large or _work(one_head) > limits.max_work or oversized(builder, one_head):
        return [None]
    tiles = [tile for tile in _TILES if tile.workgroup_bytes(chunks[0]) <= limits.workgroup_bytes]
    rows = _TILES[0].rows
    busy = 2 * queries > rows and 8 * heads * ceil_div(queries, rows) * _TILES[0].threads >= limits.parallel_threads
    if not busy:
        tiles.sort(key=lambda tile: tile.queries)
    # The GEMM core is quicker on large heads, unless a causal mask lets the fused kernel skip half the keys.
    fused_wins = keys <= _FEW_KEYS or (busy and (max(chunks) <= 2 or causal))
    return [*tiles, None] if fused_wins else [None, *tiles]


def _causal_mask(builder: Builder, queries: int, keys: int) -> View:
    """Each row is the one above moved right by one, so all are views of one line."""
    line = builder.scratch((queries + keys,), FLOAT32)
    compute(builder, Sink.into(line.slice(0, 0, queries)), Scalar.of(0.0))
    compute(builder, Sink.into(line.slice(0, queries, None)), Scalar.of(float("-inf")))
    return line._replace(shape=(queries, keys), strides=(-1, 1), offset=queries - 1)


def _shares(operands: Operands, most_scores: int) -> Iterator[Operands]:
    cuts = [(label, position) for label in "bi" for position, size in enumerate(operands.sizes(label)) if size > 1]
    if not cuts or operands.size("b") * operands.size("i") * operands.size("j") <= most_scores:
        yield operands
    else:
        for half in halves(operands, *cuts[0]):
            yield from _shares(half, most_scores)


def _in_steps(builder: Builder, operands: Operands, causal: bool, scale: float) -> None:
    if causal:
        shape = (*operands.sizes("b"), operands.size("i"), operands.size("j"))
        triangle = _causal_mask(builder, *shape[-2:]).broadcast_to(shape)
        operands = Operands(operands | Operands.of(triangle=(triangle, "b" * (len(shape) - 2) + "ij")))
    shares = list(_shares(operands, min(_SCORE_BYTES, builder.capabilities.max_binding_bytes) // 4))
    largest = max(share.size("b") * share.size("i") * share.size("j") for share in shares)
    slots = [builder.scratch((largest,), FLOAT32).slot for _ in range(2)]
    for share in shares:
        shape = (*share.sizes("b"), share.size("i"), share.size("j"))
        scores, weights = (dense(shape, FLOAT32)._replace(slot=slot) for slot in slots)
        score = times(RESULT, Scalar.of(scale))
        for name in ("mask", "triangle"):
            if name in share:
                formula = "select({0} + {1}, {1}, bitcast<u32>({1}) == 0xff800000u)"
                score = Expr(formula, (score, share.term(name)), FLOAT32)
        multiply(builder, Sink(scores, score), share.view("query"), share.view("key").swap(-1, -2))
        normalize_rows(builder, Sink.into(weights), scores, [len(shape) - 1], "masked_softmax")
        multiply(builder, share.sink(), weights, share.view("value"))
