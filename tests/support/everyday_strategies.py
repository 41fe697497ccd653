"""Hypothesis strategies for valid calls of the ops that sort, search, scatter, assemble, contract and sample."""

import math

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from support.calls import FLOATS, INTEGERS, Call, sample
from support.strategies import axes, floats, optional, shapes, tensors

numbers = st.sampled_from([*FLOATS, *INTEGERS])
any_dtype = numbers | st.just(np.bool_)
flags = st.booleans()
generators = st.integers(0, 999).map(np.random.default_rng)


def one_of(*values):
    return st.sampled_from(values)


@st.composite
def with_ties(draw, shape, dtype, specials=True):
    """Values drawn from a few, or from many. Among them are the dtype's extremes."""
    rng, pool = draw(generators), sample((draw(one_of(2000, 3, 40)),), dtype)
    if np.dtype(dtype).kind in "iu":
        pool = np.append(pool, np.array([0, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))
    elif dtype != np.bool_ and specials:
        pool = np.append(pool, np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], dtype))
    return np.asarray(rng.choice(pool, shape))


@st.composite
def sorts(draw):
    # Around a thread's share, a tile, and the runs that tiles merge into.
    length = draw(one_of(100, 1, 9, 10, 1152, 1153, 2304, 2305, 3500, 7000))
    before, after = draw(one_of((), (3,), (2, 2))), draw(one_of((), (2,)))
    x, descending = draw(with_ties((*before, length, *after), draw(any_dtype))), draw(flags)
    op = draw(one_of("sort", "argsort", "topk"))
    if op == "topk":
        return Call(op, x, min(draw(one_of(50, 0, 1, 288, 289, 5000)), length), len(before), descending)
    return Call(op, x, draw(one_of(len(before), len(before) - x.ndim, None)), descending=descending)


@st.composite
def searches(draw):
    dtype, op = draw(any_dtype), draw(one_of("searchsorted", "isin"))
    table, sought = (
        draw(with_ties((draw(one_of(33, 0, 1, 2, 1500)),), dtype)),
        draw(with_ties(draw(shapes(0, 3)), dtype)),
    )
    if op == "isin":
        return Call(op, sought, table, invert=draw(flags))
    side = draw(one_of("left", "right"))
    return Call(op, table, sought, side, np.argsort(table)) if draw(flags) else Call(op, np.sort(table), sought, side)


@st.composite
def selections(draw):
    op = draw(one_of("nonzero", "flatnonzero", "unique_all", "unique_values", "unique_counts", "unique_inverse"))
    x = draw(with_ties(draw(shapes(1, 3)), draw(any_dtype)))
    if "nonzero" in op:
        x = np.where(draw(generators).random(x.shape) < draw(one_of(0.5, 0, 0.02, 1)), x, x.dtype.type(0))
        return Call(op, x, size=draw(one_of(None, 0, 7, 2 * x.size)), fill_value=draw(one_of(0, -5)))
    return Call(op, x, size=draw(one_of(None, 0, 2, x.size + 3)))


@st.composite
def scatters(draw, dtypes=numbers):
    op, rng = draw(one_of("scatter_reduce", "scatter_add", "scatter", "index_add")), draw(generators)
    shape, dtype = draw(shapes(1, 3)), draw(dtypes)
    axis, count = draw(st.integers(0, len(shape) - 1)), draw(one_of(5, 1, 0, 300))
    sent = (*shape[:axis], count, *shape[axis + 1 :])
    x, src = draw(tensors(shape, dtype)), draw(tensors(sent, dtype))
    if op == "index_add":
        return Call(op, x, axis, rng.integers(shape[axis], size=count), src)
    index = rng.integers(shape[axis], size=[max(size - draw(one_of(0, 0, 1)), min(size, 1)) for size in sent])
    if op != "scatter_reduce":
        return Call(op, x, axis, index, src)
    how = draw(one_of("amax", "amin", "prod", "mean", "sum"))
    if how == "prod" and dtype in FLOATS:
        src = np.where(src > 0, 1, -1).astype(dtype) * np.where(rng.random(sent) < 2 / max(count, 2), 1.5, 1).astype(
            dtype
        )
    return Call(op, x, axis, index, src, how, include_self=draw(flags))


@st.composite
def counts(draw):
    rng, length = draw(generators), draw(one_of(1000, 1, 0, 20_000))
    weights = draw(optional(tensors((length,), np.float32)))
    if draw(flags):
        x = rng.integers(draw(one_of(5, 1, 120)), size=length).astype(draw(one_of(np.int64, np.uint8, np.int32)))
        return Call("bincount", x, weights if length else None, draw(one_of(0, 50)), size=draw(one_of(None, 128)))
    x = draw(tensors((length,), draw(floats)) | st.just(rng.integers(-3, 14, length)))
    bins = draw(one_of(8, 1, 16, np.float32([-1, -0.25, 0, 0, 2])))
    return Call("histogram", x, bins, None if np.ndim(bins) else draw(one_of(None, (-1, 1.5), (2, 2))), weights=weights)


@st.composite
def statistics(draw):
    op = draw(one_of("var", "std", "argmin", "all", "any", "count_nonzero", "vector_norm"))
    shape = draw(shapes(1, 4))
    axis = draw(axes(len(shape)) | st.none() | (st.nothing() if op == "argmin" else hnp.valid_tuple_axes(len(shape))))
    options = {"axis": axis, "keepdims": draw(flags)}
    if op in ("var", "std"):
        x = draw(tensors(shape, draw(one_of(*FLOATS, np.int32, np.uint8, np.int64))))
        return Call(op, x, **options, correction=draw(one_of(0, 1, 0.5)))
    if op == "vector_norm":
        return Call(
            op, draw(tensors(shape, draw(floats))), **options, ord=draw(one_of(2, 1, 0, np.inf, -np.inf, 3, 1.5))
        )
    return Call(op, draw(with_ties(shape, draw(any_dtype))), **options)


@st.composite
def running(draw):
    op, shape, dtype = (
        draw(one_of("cumprod", "cumulative_prod", "cumulative_sum", "diff")),
        draw(shapes(1, 3)),
        draw(numbers),
    )
    x, axis = draw(tensors(shape, dtype)), draw(axes(len(shape)))
    if op == "diff":
        ends = {name: x.take([0], axis) for name in draw(one_of((), ("prepend",), ("prepend", "append")))}
        return Call(op, x, draw(one_of(1, 0, 2)), axis, **ends)
    if "prod" in op:  # Products that are exact, and neither overflow nor wrap to zero.
        x = np.where(x > 0, 1, -1).astype(dtype) if dtype in FLOATS else x | dtype(1)
        x.flat[:: x.size // 3 + 1] *= dtype(3)
    return Call(op, x, axis) if op == "cumprod" else Call(op, x, axis, include_initial=draw(flags))


@st.composite
def assemblies(draw):
    op = draw(one_of("take_along_axis", "repeat", "roll", "tile", "stack", "tril", "triu"))
    shape, rng = draw(shapes(2, 4)), draw(generators)
    x, axis = draw(tensors(shape, draw(any_dtype))), draw(st.integers(0, len(shape) - 1))
    if op == "take_along_axis":
        sizes = [draw(one_of(8, 3)) if each == axis else draw(one_of(size, size, 1)) for each, size in enumerate(shape)]
        return Call(op, x, rng.integers(-shape[axis], shape[axis], sizes), axis)
    if op == "repeat":
        if draw(flags):
            return Call(op, x, draw(one_of(2, 0, 3)), draw(one_of(axis, None)))
        return Call(op, x, rng.integers(3, size=shape[axis]), axis, size=draw(one_of(None, 4)))
    if op == "roll":
        return Call(op, x, *draw(one_of((1, axis), (-1000, None), ((2, -1), (0, -1)), (3, (0, 0)))))
    if op == "tile":
        return Call(op, x, draw(one_of(2, (2, 1), (1, 2, 1, 1, 2), (0,))))
    return Call(op, [x, x[::-1]], axis) if op == "stack" else Call(op, x, draw(one_of(0, 1, -2, 5000)))


EQUATIONS = [
    "ij,jk->ik",
    "ij,kj",
    "bij,bjk->bki",
    "ii",
    "ii->i",
    "ij->ji",
    "ij->",
    "i,i",
    "i,j",
    "ij,ij->ij",
    "...ij,...jk",
    "bhid,bhjd->bhij",
    "ij,jk,kl->li",
    "iij,jk->ki",
    "ij,k->i",
    "bi...,ij->b...j",
    "aB,Bc",
    "i,ij,j",
]


@st.composite
def contractions(draw):
    dtype, op = (
        draw(one_of(*FLOATS, np.int32, np.int64, np.uint8)),
        draw(one_of(*["einsum"] * 3, "dot", "tensordot", "vecdot")),
    )
    sizes = {letter: draw(one_of(3, 1, 4, 17)) for letter in "ijklabBcdh"}

    def operand(letters):
        shape = [sizes.get(letter) or draw(one_of(2, 1)) for letter in letters.replace("...", "?")]
        return np.abs(draw(tensors(shape, dtype)))

    if op == "einsum":
        equation = draw(st.sampled_from(EQUATIONS))
        return Call(op, equation, *map(operand, equation.partition("->")[0].split(",")))
    if op == "dot":
        return Call(op, *map(operand, draw(one_of(("i", "i"), ("ij", "jk"), ("aij", "bjk"), ("ij", "j"), ("", "ij")))))
    if op == "vecdot":
        return Call(op, operand("aij"), operand("ij"), axis=draw(one_of(-1, -2)))
    left, right, summed = draw(one_of(("aij", "ijb", 2), ("i", "j", 0), ("iaj", "jbi", ((0, 2), (2, 0)))))
    return Call(op, operand(left), operand(right), summed)


@st.composite
def lines_and_volumes(draw):
    kind = draw(one_of("conv", "conv_transpose", "max_pool", "avg_pool", "adaptive_avg_pool"))
    rank, dtype, groups = draw(one_of(3, 1)), draw(floats), draw(one_of(1, 2))

    def each(*values):
        return tuple(draw(st.sampled_from(values)) for _ in range(rank))

    op, channels, outputs = f"{kind}{rank}d", groups * draw(one_of(2, 1, 4)), groups * draw(one_of(3, 1))
    x = draw(tensors((*draw(one_of((2,), (1,), ())), channels, *each(7, 5, 8)), dtype))
    kernel, stride, dilation = each(3, 2, 1), each(1, 2, 3), each(1, 2)
    padding, bias = (
        tuple(draw(st.integers(0, size // 2)) for size in kernel),
        draw(optional(tensors((outputs,), dtype))),
    )
    if kind == "conv":
        stride, padding = draw(one_of((stride, padding), (stride, 2), (1, "same"), (stride, "valid")))
        return Call(
            op, x, draw(tensors((outputs, channels // groups, *kernel), dtype)), bias, stride, padding, dilation, groups
        )
    if kind == "conv_transpose":
        weight = draw(tensors((channels, outputs // groups, *kernel), dtype))
        return Call(
            op,
            x,
            weight,
            bias,
            stride,
            padding,
            tuple(draw(st.integers(0, step - 1)) for step in stride),
            groups,
            dilation,
        )
    if kind == "max_pool":
        return Call(op, x, kernel, draw(one_of(stride, None)) or kernel, padding, dilation, draw(flags))
    if kind == "avg_pool":
        return Call(op, x, kernel, stride, padding, draw(flags), draw(flags), *[draw(one_of(None, 5))] * (rank == 3))
    return Call(op, x, each(3, 1, 9))


@st.composite
def layers(draw):
    op = draw(one_of("group_norm", "instance_norm", "normalize", "embedding", "pixel_shuffle", "pixel_unshuffle"))
    dtype = draw(floats)
    x = draw(tensors((2, 36, *draw(one_of((6, 6), (6, 18), (12, 30)))), dtype))
    affine = {name: draw(optional(tensors((36,), dtype))) for name in ("weight", "bias")}
    if op == "group_norm":
        return Call(op, draw(one_of(x, x[:, :, 0], x[:, :, None])), draw(one_of(4, 1, 9, 36)), **affine)
    if op == "instance_norm":
        return Call(op, x, **affine, eps=draw(one_of(1e-5, 0.5)))
    if op == "normalize":
        return Call(op, x * (x > 0), draw(one_of(2, 1, np.inf)), draw(axes(4)), 1e-6)
    if op == "embedding":
        return Call(op, draw(generators).integers(6, size=draw(shapes(0, 2))), x[0, 0])
    return Call(op, x, draw(one_of(2, 3, 1)))


@st.composite
def grid_samples(draw):
    rank, dtype, rng = draw(one_of(2, 2, 3)), draw(floats), draw(generators)
    sides = [draw(one_of(5, 1, 8, *[700] * (axis == 0))) for axis in range(rank)][::-1]
    x, shape = draw(tensors((2, draw(one_of(3, 8)), *sides), dtype)), (2, *[3] * (rank - 1), 11, rank)
    # Eighths land on cells, on their edges and on the borders.
    grid = rng.integers(-28, 29, shape) / 8 if draw(flags) else rng.uniform(-1.3, 1.3, shape)
    mode, padding = (
        draw(one_of("bilinear", "nearest", *["bicubic"] * (rank == 2))),
        draw(one_of("zeros", "border", "reflection")),
    )
    return Call("grid_sample", x, grid.astype(dtype), mode, padding, draw(flags))


@st.composite
def box_calls(draw):
    rng = draw(generators)
    if draw(flags):
        count = draw(one_of(40, 1, 0, 256, 257, 700))
        corners = rng.integers(0, 4 * math.isqrt(count) + 1, (count, 2))
        boxes = np.hstack([corners, corners + rng.integers(0, 12, (count, 2))]).astype(np.float32)
        return Call("nms", boxes, rng.permutation(count).astype(np.float32), draw(one_of(0.5, 0.0, 0.25, 1.0)))
    x, corners = draw(tensors((2, draw(one_of(3, 8)), 9, 12), draw(floats))), rng.uniform(-4, 14, (6, 2))
    boxes = np.hstack([rng.integers(2, size=(6, 1)), corners, corners + rng.uniform(0, 14, (6, 2))]).astype(np.float32)
    return Call(
        "roi_align", x, boxes, draw(one_of((2, 3), 1, 5)), draw(one_of(1.0, 0.5)), draw(one_of(-1, 2)), draw(flags)
    )


IN_PYTORCH = {
    "scatter": scatters(one_of(np.float32, np.int64)),
    "lines and volumes": lines_and_volumes(),
    "layers": layers(),
    "grid_sample": grid_samples(),
    "boxes": box_calls(),
}
EVERYDAY = {
    "sort": sorts(),
    "search": searches(),
    "selection": selections(),
    "count": counts(),
    "statistics": statistics(),
    "running": running(),
    "assembly": assemblies(),
    "contraction": contractions(),
    **IN_PYTORCH,
    "scatter": scatters(),
}
