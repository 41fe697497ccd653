"""One ordinary call of every op, and a strategy for the calls of each family."""

import numpy as np
from hypothesis import strategies as st

from support import elementwise_cases as sweeps
from support import image_strategies, strategies
from support.calls import Call, i32, sample


def _operands(dtype, batch):
    def values(*shape, seed=0):
        return sample(shape, dtype, seed)

    boxes = np.array([[0, 1, 0, 5, 4]] * min(batch, 2), dtype).reshape(-1, 5)
    return values, values(batch, 4, 6, 7), values(batch, 5, 12), values(4), boxes


def _everyday(dtype=np.float32, batch=2):
    values, x, rows, channel, boxes = _operands(dtype, batch)
    levels = np.round(rows)
    picks = sample(rows.shape, np.uint8).astype(np.int64) % 5
    volumes, corners = values(batch, 4, 3, 4, 5), np.abs(rows.reshape(-1, 4)).cumsum(1, dtype=rows.dtype)
    return [
        *(Call(op, picks - 2, picks[:, ::-1]) for op in ("left_shift", "right_shift")),
        *(Call(op, rows, levels) for op in ("nextafter", "isclose", "allclose")),
        *(Call(op, levels, axis=1) for op in ("argmin", "all", "any", "count_nonzero", "sort", "argsort")),
        *(Call(op, rows, axis=1) for op in ("var", "std", "norm", "vector_norm", "cumprod", "diff")),
        *(Call(op, rows, axis=1, include_initial=True) for op in ("cumulative_sum", "cumulative_prod")),
        Call("topk", rows, 3),
        Call("searchsorted", np.sort(rows, None), values(12)),
        Call("isin", levels, values(3).round()),
        *(Call(op, levels, size=20) for op in ("nonzero", "flatnonzero")),
        *(Call(f"unique_{what}", levels, size=2 * batch) for what in ("values", "counts", "inverse", "all")),
        Call("take_along_axis", rows, picks, 1),
        Call("embedding", picks[:, 0], values(5, 12)),
        *(Call(op, rows, 1, picks, levels) for op in ("scatter", "scatter_add")),
        Call("scatter_reduce", rows, 1, picks, levels, "amax"),
        Call("index_add", rows, 1, i32(4, 0, 4, 1, 1), levels),
        Call("bincount", picks.ravel(), size=6),
        Call("histogram", rows, 8, (-2, 2)),
        Call("stack", [rows, levels], 1),
        Call("tile", rows, (2, 1)),
        Call("repeat", rows, 2, 1),
        Call("roll", rows, 2, 1),
        *(Call(op, rows, 1) for op in ("tril", "triu")),
        Call("einsum", "bij,kj->bik", rows, values(9, 12)),
        *(Call(op, rows, values(12)) for op in ("dot", "vecdot")),
        Call("tensordot", rows, values(5, 12, 3)),
        Call("normalize", rows),
        Call("group_norm", x, 2, channel, values(4, seed=1)),
        Call("instance_norm", x, weight=channel),
        Call("pixel_shuffle", x, 2),
        Call("pixel_unshuffle", x[..., :6], 3),
        Call("conv1d", rows, values(4, 5, 3), channel, padding=1),
        Call("conv3d", volumes, values(4, 4, 2, 3, 3), channel, padding=1),
        Call("conv_transpose1d", rows, values(5, 4, 4), channel, stride=2),
        Call("conv_transpose3d", volumes, values(4, 4, 2, 2, 2), channel, stride=2),
        *(Call(f"{kind}_pool1d", rows, 3) for kind in ("max", "avg", "adaptive_avg")),
        *(Call(f"{kind}_pool3d", volumes, 2) for kind in ("max", "avg", "adaptive_avg")),
        Call("grid_sample", x, values(batch, 3, 5, 2)),
        Call("roi_align", x, boxes, 2),
        Call("rotary_embedding", rows, values(5, 6), values(5, 6, seed=1)),
        Call("sample_logits", rows, 0.8, top_k=8, top_p=0.9, seed=3),
        Call("nms", corners, values(len(corners)), 0.2, size=12),
    ]


def every_op(dtype=np.float32, batch=2):
    """The first operand of each call has `batch` along its first axis."""
    values, x, rows, channel, boxes = _operands(dtype, batch)
    calls = [
        *(Call(op, np.resize(sweeps.unary_sweep(op, dtype).args[0][::7], rows.shape)) for op in sweeps.UNARY),
        *(Call(op, np.abs(rows), np.abs(values(12)) + 1) for op in sweeps.BINARY),
        *(Call(op, rows > 0, values(12) > 0) for op in sweeps.BITWISE),
        Call("invert", rows > 0),
        Call("where", rows > 0, rows, values(12)),
        Call("clip", rows, -0.5, 1.0),
        Call("astype", rows * 9, np.int32),
        *(Call(op, rows, axis=1) for op in ("sum", "mean", "min", "max", "prod", "argmax")),
        Call("cumsum", rows, axis=1),
        Call("matmul", rows, values(12, 9)),
        Call("linear", rows, values(9, 12), values(9)),
        Call("reshape", rows, (batch, 60)),
        Call("transpose", rows),
        Call("broadcast_to", rows, (3, *rows.shape)),
        Call("concatenate", [rows, values(batch, 2, 12)], axis=1),
        Call("take", rows, i32(4, -1, 0), axis=1),
        Call("copy", rows),
        Call("prelu", x, channel),
        Call("scale", x, channel, values(4, seed=1)),
        Call("batch_norm", x, channel, np.abs(channel) + 1),
        Call("conv2d", x, values(8, 4, 3, 3), values(8), padding=1),
        Call("conv_transpose2d", x, values(4, 3, 3, 3), values(3), stride=2),
        Call("max_pool2d", x, 3, 2, 1),
        Call("avg_pool2d", x, 3, 2, 1),
        Call("adaptive_avg_pool2d", x, (4, 3)),
        Call("roi_pool", x, boxes, 2),
        Call("interpolate", x, size=(9, 5), mode="bilinear"),
        Call("pad", x, (1, 2, 2, 0), mode="reflect"),
        Call("softmax", rows),
        Call("log_softmax", rows),
        Call("layer_norm", rows, (12,), values(12), values(12, seed=1)),
        Call("rms_norm", rows, (12,), values(12)),
        Call("scaled_dot_product_attention", rows, values(batch, 7, 12), values(batch, 7, 12, seed=1)),
        Call("pack", x, "NC4HW4"),
        Call("unpack", values(batch, 1, 6, 7, 16), "NC16HW16", (batch, 5, 6, 7)),
        *_everyday(dtype, batch),
    ]
    return {call.op: call for call in calls}


OP_NAMES = list(every_op())
# Many of these take several shaders, so the tests that build them again are marked slow.
EVERYDAY_NAMES = {call.op for call in _everyday()}
# The ops that take no array.
MAKERS = [
    Call("arange", -3, 40, 7),
    Call("linspace", -1, 2, 9),
    Call("eye", 3, 5, 1),
    Call("random_uniform", (3, 4), -1, 3, seed=7),
    Call("random_normal", (3, 5), 1, 2, seed=-7),
]

FAMILIES = {
    "broadcast": strategies.broadcasts(),
    "per channel": strategies.per_channel_calls(),
    **{op: strategies.reductions(op) for op in ("sum", "mean", "min", "max", "prod", "argmax")},
    "softmax": strategies.softmaxes(),
    "norm": strategies.norms(),
    "matmul": strategies.matmuls(),
    "linear": strategies.linears(),
    "attention": strategies.attentions(),
    "conv": image_strategies.convolutions() | image_strategies.convolutions(depthwise=True),
    "transposed conv": image_strategies.transposed_convolutions() | image_strategies.transposed_convolutions(True),
    **{op: image_strategies.pools(op) for op in ("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d")},
    "roi_pool": image_strategies.roi_pools(),
    "interpolate": image_strategies.resizes(),
    "movement": strategies.movements(),
    "pack": image_strategies.packings(),
    "winograd": image_strategies.convolutions(st.sampled_from([(3, 3), (5, 5)]), algorithm="winograd"),
    "pad": image_strategies.pads(),
}
