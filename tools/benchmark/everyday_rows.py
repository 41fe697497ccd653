"""Rows for the ops that sort, search, scatter, assemble, contract, sample and generate."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tools.benchmark.op_sizes import Size, case, per_channel, weight
from tools.benchmark.row import INTEGER_SCALE, Data, Row

# The rows that the peers run too.
WITH_PEERS = ("sort", "argsort", "topk")
# Copy bandwidth is no measure of these: they sort, search or sample, or are timed at less than 128 MiB.
NOT_STREAMING = """sort argsort topk searchsorted isin unique_values unique_counts unique_inverse unique_all nms
    roi_align random_normal sample_logits rotary_embedding"""


def _integers(shape: tuple[int, ...], stop: int) -> Data:
    return Data(shape, 0, stop / INTEGER_SCALE, dtype="int32")


def _writing(count: int, name: str, *args: Any, **kwargs: Any) -> Row:
    return replace(case(name, *args, **kwargs), written=count)


def _ordering(size: Size) -> Iterator[Row]:
    count, (rows, width) = size.vector, size.matrix
    yield from (case(op, Data((count,))) for op in ("sort", "argsort"))
    yield case("sort rows", Data((rows // 2, width)))
    yield case("topk 50", Data((size.vocabulary,)), 50)
    yield case("topk 50 rows", Data((64, size.vocabulary)), 50)
    yield case("sample_logits", Data((size.vocabulary,)), 0.8, top_k=50, top_p=0.9, seed=1)
    yield case("searchsorted", np.linspace(-2, 2, width, dtype=np.float32), Data((count,)))
    labels = _integers((count // 4,), 1000)
    yield replace(case("isin", labels, _integers((300,), 1000)), dtype="int32")
    for what in ("values", "counts", "inverse", "all"):
        yield replace(case(f"unique_{what}", labels, size=1000), dtype="int32")
    mask = Data((rows // 2, width), dtype="bool")
    yield from (replace(case(op, mask, size=rows * width // 4), dtype="bool") for op in ("nonzero", "flatnonzero"))


def _scattering(size: Size) -> Iterator[Row]:
    rows, width = size.matrix
    x, picks = Data((rows // 2, width)), _integers((rows // 2, width), width)
    yield case("take_along_axis", x, picks, 1)
    yield case("embedding", _integers((rows,), rows), Data(size.matrix))
    yield from (case(op, x, 1, picks, x) for op in ("scatter", "scatter_add"))
    yield case("scatter_reduce amax", x, 1, picks, x, "amax")
    points = size.vector // 32
    yield case("index_add clusters", Data((16, 32)), 0, _integers((points,), 16), Data((points, 32)))
    yield replace(case("bincount", _integers((size.vector,), 256), size=256), dtype="int32")
    yield case("histogram", Data((size.vector,)), 256, (-2, 2))


def _statistics(size: Size) -> Iterator[Row]:
    x, near_one = Data(size.matrix), Data(size.matrix, 0.99, 1.01)
    for op in ("argmin", "all", "any", "count_nonzero", "var", "std", "norm", "vector_norm", "diff", "cumulative_sum"):
        yield case(op, x, axis=1)
    yield from (case(op, near_one, axis=1) for op in ("cumprod", "cumulative_prod"))
    yield from (case(op, x, x) for op in ("isclose", "allclose", "vecdot"))
    yield case("normalize", x)
    image, channels = Data(size.image), per_channel(size.image[1])
    yield case("group_norm", image, math.gcd(size.image[1], 32), channels, channels)
    yield case("instance_norm", image)


def _assembling(size: Size) -> Iterator[Row]:
    (rows, width), (batch, channels, height, across) = size.matrix, size.image
    x, half = Data(size.matrix), Data((rows // 2, width))
    yield case("stack", [half, half], axis=1)
    yield _writing(rows * width, "tile", half, (2, 1))
    yield _writing(rows * width, "repeat", half, 2, 0)
    yield case("roll", x, 5, 1)
    yield from (case(op, x) for op in ("tril", "triu"))
    yield case("pixel_shuffle", Data((batch, channels // 4 * 4, height, across)), 2)
    yield case("pixel_unshuffle", Data((batch, channels, height // 2 * 2, across // 2 * 2)), 2)


def _generating(size: Size) -> Iterator[Row]:
    count = math.prod(size.matrix)
    yield _writing(count, "arange", 0.0, count)
    yield _writing(count, "linspace", -1, 1, count)
    yield _writing(count, "eye", *size.matrix)
    yield _writing(count, "random_uniform", size.matrix, seed=1)
    # The definition takes a Python call for each element.
    yield _writing(count // 16, "random_normal", (count // 16,), seed=1)


def _layers(size: Size) -> Iterator[Row]:
    square, (batch, channels, height, width) = Data((size.square,) * 2, -0.1, 0.1), size.feature_map
    yield case("einsum", "bhid,bhjd->bhij", *[Data(size.attention)] * 2)
    yield case("rotary_embedding", Data(size.attention), *[Data((size.attention[2], size.attention[3] // 2))] * 2)
    yield case("dot", square, square)
    yield case("tensordot", square, square, 1)
    signal, volume = Data((batch, channels, height * width)), Data((1, channels, batch + 1, height, width))
    for rank, x in ((1, signal), (3, volume)):
        yield case(f"conv{rank}d", x, weight(channels, channels, *[3] * rank), per_channel(channels), padding=1)
        upward = weight(channels, channels // 4, *[4] * rank)
        yield _writing(2**rank * math.prod(x.shape), f"conv_transpose{rank}d", x, upward, stride=2, padding=1)
    batch, channels, height, width = size.image
    for rank, shape in ((1, (batch, channels, height * width)), (3, (batch, 4, channels // 4, height, width))):
        yield from (case(f"{kind}_pool{rank}d", Data(shape), 2) for kind in ("max", "avg", "adaptive_avg"))


def _sampling(size: Size) -> Iterator[Row]:
    (batch, channels, height, width), rng = size.image, np.random.default_rng(0)
    down, across = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    turned = np.stack([0.95 * across - 0.1 * down, 0.95 * down + 0.1 * across], -1).astype(np.float32)
    yield case("grid_sample", Data((batch, channels // 2, height, width)), np.stack([turned] * batch))
    corners = rng.uniform(0, 0.8 * width, (size.square, 2))
    boxes = np.hstack([corners, corners + rng.uniform(2, 0.2 * width, corners.shape)]).astype(np.float32)
    rois = np.hstack([rng.integers(batch, size=(len(boxes), 1)).astype(np.float32), boxes])
    yield replace(case("roi_align", Data(size.image), rois, 7, sampling_ratio=2), read=0.0)
    yield case("nms", boxes, Data((len(boxes),)), 0.5, size=300)


def everyday_rows(label: str, size: Size) -> Iterator[Row]:
    for family in (_ordering, _scattering, _statistics, _assembling, _generating, _layers, _sampling):
        for row in family(size):
            group = "extra" if row.op in NOT_STREAMING.split() else "ops"
            yield replace(
                row, name=f"{row.name}, {label} {row.dtype}", group=group, size=label, peers=row.op in WITH_PEERS
            )
