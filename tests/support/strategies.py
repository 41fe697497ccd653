"""Hypothesis strategies for valid calls of the ops that take tensors of any rank."""

import math

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from support.calls import ALL_DTYPES, FLOATS, NUMBERS, Call, sample

floats = st.sampled_from(FLOATS)
numbers = st.sampled_from(NUMBERS)
dtypes = st.sampled_from(ALL_DTYPES)
# Around the vector width, the tile sizes and the workgroup sizes.
lengths = st.sampled_from([5, 1, 2, 3, 4, 8, 12, 16, 31, 32, 33, 64, 65, 100, 128, 130])
row_lengths = lengths | st.sampled_from([255, 256, 257, 1000, 1024, 4099])


def tensors(shape, dtype):
    return st.integers(0, 999).map(lambda seed: sample(tuple(shape), dtype, seed))


def optional(strategy):
    return strategy | st.none()


@st.composite
def shapes(draw, min_dims=0, max_dims=6):
    """Short axes and at most one long one."""
    shape = draw(st.lists(st.sampled_from([3, 1, 2, 4]), min_size=min_dims, max_size=max_dims))
    if shape:
        shape[draw(st.integers(0, len(shape) - 1))] = draw(row_lengths if math.prod(shape) < 100 else lengths)
    return tuple(shape)


@st.composite
def broadcastable(draw, shape):
    return tuple(size if draw(st.integers(0, 2)) else 1 for size in shape[draw(st.integers(0, len(shape))) :])


def axes(ndim):
    return st.integers(-ndim, ndim - 1)


@st.composite
def broadcasts(draw):
    op = draw(st.sampled_from(["subtract", "multiply", "maximum", "less", "where", "clip"]))
    shape, dtype = draw(shapes()), draw(numbers)
    operands = [dtype] * 2 if op not in ("where", "clip") else [np.bool_ if op == "where" else dtype, dtype, dtype]
    operand_shapes = draw(st.permutations([shape, *(draw(broadcastable(shape)) for _ in operands[1:])]))
    return Call(op, *(draw(tensors(*operand)) for operand in zip(operand_shapes, operands, strict=True)))


@st.composite
def per_channel_calls(draw):
    op = draw(st.sampled_from(["batch_norm", "scale", "prelu"]))
    shape, dtype = draw(shapes(2, 5)), draw(floats)
    x, channel = draw(tensors(shape, dtype)), tensors(shape[1:2], dtype)
    if op == "prelu":
        return Call(op, x, draw(channel | tensors((1,), dtype)))
    if op == "scale":
        return Call(op, x, draw(channel), draw(optional(channel)))
    affine = draw(optional(channel)), draw(optional(channel))
    return Call(op, x, draw(channel), np.abs(draw(channel)), *affine, eps=draw(st.sampled_from([1e-5, 0.1])))


@st.composite
def reductions(draw, op):
    shape, dtype = draw(shapes(1)), draw(numbers)
    x = draw(tensors(shape, dtype))
    if op == "prod":  # Products that are exact, and neither overflow nor wrap to zero.
        x = x | 1 if dtype == np.int32 else np.where(x > 0, 1, -1).astype(dtype)
        x.flat[:: x.size // 3 + 1] *= 3
    if op == "mean" and dtype == np.int32:  # Large enough that an integer sum would wrap.
        x = x & 0x7FFFFFFF
    several = st.nothing() if op == "argmax" else hnp.valid_tuple_axes(len(shape))
    return Call(op, x, axis=draw(axes(len(shape)) | several | st.none()), keepdims=draw(st.booleans()))


@st.composite
def softmaxes(draw):
    shape = draw(shapes(1, 4))
    x = draw(tensors(shape, draw(floats))) * draw(st.sampled_from([1, 30]))
    return Call(draw(st.sampled_from(["softmax", "log_softmax"])), x, dim=draw(st.just(-1) | axes(len(shape))))


@st.composite
def norms(draw):
    shape, dtype = draw(shapes(1, 4)), draw(floats)
    normalized = shape[-draw(st.integers(1, len(shape))) :]
    x, affine = draw(tensors(shape, dtype)), optional(tensors(normalized, dtype))
    if draw(st.booleans()):
        return Call("rms_norm", x, normalized, draw(affine), eps=draw(st.sampled_from([None, 1e-6, 0.5])))
    return Call("layer_norm", x, normalized, draw(affine), draw(affine), eps=draw(st.sampled_from([1e-5, 0.5])))


@st.composite
def matmuls(draw):
    rows, inner, columns, dtype = draw(lengths), draw(lengths), draw(lengths), draw(floats)
    batch = draw(st.sampled_from([(), (3,), (2, 3), (2, 1, 2)]))
    left = draw(broadcastable(batch).map(lambda shape: (*shape, rows, inner)) | st.just((*batch, rows, inner)))
    right = (*draw(broadcastable(batch) | st.just(batch)), inner, columns)
    left, right = draw(st.sampled_from([(left, right)] * 5 + [((inner,), right), (left, (inner,))]))
    return Call("matmul", draw(tensors(left, dtype)), draw(tensors(right, dtype)))


@st.composite
def linears(draw):
    inputs, outputs, dtype = draw(lengths), draw(lengths), draw(floats)
    batch = draw(st.sampled_from([(7,), (1,), (), (2, 3), (70,)]))
    x, weight = draw(tensors((*batch, inputs), dtype)), draw(tensors((outputs, inputs), dtype))
    return Call("linear", x, weight, draw(optional(tensors((outputs,), dtype))))


@st.composite
def attentions(draw):
    queries, keys, dtype = draw(lengths), draw(lengths), draw(floats)
    width, value_width = (draw(st.sampled_from([16, 3, 64])) for _ in range(2))
    batch = draw(st.sampled_from([(2, 2), (), (3,)]))
    kind = draw(st.sampled_from(["plain", "causal", "bool", "additive"]))
    options = {"is_causal": kind == "causal", "scale": draw(st.sampled_from([None, 0.2]))}
    if kind in ("bool", "additive"):
        shape = (*draw(broadcastable(batch)), draw(st.sampled_from([queries, 1])), keys)
        options["attn_mask"] = draw(tensors(shape, np.bool_ if kind == "bool" else dtype))
    operands = [(queries, width), (keys, width), (keys, value_width)]
    return Call("scaled_dot_product_attention", *(draw(tensors(batch + o, dtype)) for o in operands), **options)


@st.composite
def movements(draw):
    op = draw(st.sampled_from(["concatenate", "take", "transpose", "reshape", "broadcast_to", "copy"]))
    shape, dtype = draw(shapes(1, 5)), draw(dtypes)
    x, axis = draw(tensors(shape, dtype)), draw(st.integers(0, len(shape) - 1))
    if op == "concatenate":
        sizes = draw(st.lists(st.integers(0, 5), min_size=1, max_size=3))
        others = [draw(tensors((*shape[:axis], size, *shape[axis + 1 :]), dtype)) for size in sizes]
        return Call(op, [*others, x], axis=axis - len(shape) * draw(st.booleans()))
    if op == "take":
        axis = draw(optional(st.just(axis)))
        size = x.size if axis is None else shape[axis]
        indices = draw(tensors(draw(st.sampled_from([(5,), (), (2, 3)])), np.int32))
        return Call(op, x, np.asarray(indices % (2 * size) - size), axis=axis)
    if op == "transpose":
        return Call(op, x, draw(optional(st.permutations(range(len(shape))).map(tuple))))
    if op == "reshape":
        return Call(op, x, draw(st.sampled_from([(-1,), shape[::-1], (*shape[:axis], -1), (1, *shape, 1)])))
    if op == "broadcast_to":
        return Call(op, draw(tensors(draw(broadcastable(shape)), dtype)), shape)
    return Call(op, x)
