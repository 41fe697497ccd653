"""Random programs of views, writes and ops, which run alike on NumPy's arrays and on ours.

A program is a list of steps. Each takes the list of arrays alive, and may append to it or write to some of them.
Values stay small whole numbers, so that every dtype and every order of summing gives the same ones.
"""

import operator
from functools import partial

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import wgpuops as wo

DTYPES = st.sampled_from([np.float32, np.float32, np.int32, np.int64, np.float16, np.int8])
SIDES = st.sampled_from([4, 1, 2, 3, 5, 8])


def _whole(shape, dtype, seed):
    return np.asarray(np.random.default_rng(seed).integers(-3, 4, shape), dtype)


@st.composite
def starting_arrays(draw):
    shape, dtype = tuple(draw(st.lists(SIDES, min_size=1, max_size=3))), draw(DTYPES)
    return [_whole(shape, dtype, seed) for seed in range(2)]


def _stays_array(key):
    """NumPy gives a scalar for one element, which cannot be written to."""
    key = key if isinstance(key, tuple) else (key,)
    return key if any(part is Ellipsis for part in key) else (*key, ...)


@st.composite
def _fancy_key(draw, shape):
    """Integer arrays or a mask on some axes, among slices and integers."""
    parts, length = [], draw(st.sampled_from([3, 1, 4]))
    chosen = draw(st.integers(0, len(shape) - 1))
    if draw(st.integers(0, 3)) == 0:
        count = draw(st.integers(1, len(shape) - chosen))
        return (*[slice(None)] * chosen, draw(hnp.arrays(bool, shape[chosen : chosen + count])))
    for axis, size in enumerate(shape):
        kind = "array" if axis == chosen else draw(st.sampled_from(["slice", "array", "integer"]))
        places = st.integers(-size, size - 1)
        if kind == "array":
            sizes = draw(st.sampled_from([(length,), (), (2, 1)]))
            parts.append(
                draw(hnp.arrays(draw(st.sampled_from([np.int64, np.int32])), sizes, elements=places, fill=st.nothing()))
            )
        else:
            parts.append(draw(places if kind == "integer" else st.slices(size)))
    return tuple(parts)


def _like(arrays, host):
    """Host data as the kind of array that the program is running on."""
    return host if isinstance(arrays[0], np.ndarray) else wo.array(host)


def _placed(arrays, key, on_device):
    return tuple(_like(arrays, part) if on_device and isinstance(part, np.ndarray) else part for part in key)


def _append(function, sources, arrays):
    result = function(*(arrays[each] for each in sources))
    arrays.append(np.asarray(result) if isinstance(result, np.generic) else result)


def _assign(target, key, source, source_key, on_device, arrays):
    value = source if source_key is None else arrays[source][source_key]
    if isinstance(value, np.ndarray):
        value = value.copy()  # The value is read whole before anything is written.
    arrays[target][_placed(arrays, key, on_device)] = value


def _gather(source, key, on_device, arrays):
    arrays.append(np.copy(arrays[source][_placed(arrays, key, on_device)]))


def _update(function, target, key, source, source_key, arrays):
    part = arrays[target][key]
    function(part, source if source_key is None else arrays[source][source_key])


@st.composite
def _operand(draw, arrays, shape):
    """A number, or the position of an array and a key that cuts it down to broadcast to `shape`."""
    position = draw(st.integers(0, len(arrays) - 1))
    given = arrays[position].shape
    if draw(st.integers(0, 4)) == 0 or 0 in given or 0 in shape:
        return draw(st.integers(-2, 2)), None
    key = []
    for size, wanted in zip(
        given, (None,) * (len(given) - len(shape)) + shape[max(len(shape) - len(given), 0) :], strict=True
    ):
        length = wanted if wanted and wanted <= size else 1
        start = draw(st.integers(0, size - length))
        forwards = slice(start, start + length)
        backwards = slice(start + length - 1, start - 1 if start else None, -1)
        key.append(start if wanted is None else draw(st.sampled_from([forwards, forwards, backwards])))
    return position, (*key, ...)


@st.composite
def _step(draw, arrays):
    at = draw(st.integers(0, len(arrays) - 1))
    x = arrays[at]
    kind = draw(st.sampled_from(["update", "assign", "view", "op", "scatter", "op", "view", "gather"]))
    basic = _stays_array(draw(st.just(...) | hnp.basic_indices(x.shape, allow_newaxis=True)))
    if kind in ("scatter", "gather") and x.ndim and x.size:
        key, on_device = draw(_fancy_key(x.shape)), draw(st.booleans())
        is_mask = any(getattr(part, "dtype", None) == np.dtype(bool) for part in key)
        if kind == "gather":
            return partial(_gather, at, key, on_device and not is_mask)
        value = draw(_operand(arrays, x[key].shape if isinstance(x[key], np.ndarray) else ()))
        return partial(_assign, at, key, *value, on_device and not (is_mask and value[1] is not None))
    if kind == "assign":
        return partial(_assign, at, basic, *draw(_operand(arrays, x[basic].shape)), False)
    if kind == "update":
        function = draw(st.sampled_from([operator.iadd, operator.isub, operator.imul]))
        return partial(_update, function, at, basic, *draw(_operand(arrays, x[basic].shape)))
    if kind == "view":
        views = [operator.itemgetter(basic), np.transpose, lambda x: x[..., None].squeeze(-1)]
        return partial(_append, draw(st.sampled_from(views)), [at])
    others = [each for each, y in enumerate(arrays) if (y.shape, y.dtype) == (x.shape, x.dtype)]
    ops = [
        lambda x, y: x + y,
        lambda x, y: x + 1,
        lambda x, y: np.maximum(x, y),
        lambda x, y: x.copy(),
        lambda x, y: x.astype(x.dtype),
        lambda x, y: x.flatten(),
        lambda x, y: +x,
        lambda x, y: np.zeros_like(x),
    ]
    if x.ndim and x.size:
        ops += [lambda x, y: x.max(axis=0, keepdims=True), lambda x, y: np.concatenate([x, y])]
        ops += [lambda x, y: x.cumsum(axis=-1).astype(x.dtype), lambda x, y: x[..., None] @ y[..., None, :]] * (
            x.ndim < 4
        )
    return partial(_append, draw(st.sampled_from(ops)), [at, draw(st.sampled_from(others))])


@st.composite
def programs(draw, start, repeats=1):
    """Steps that NumPy accepts on `start`, and that keep its values small for that many runs in a row."""

    def outcome(steps):
        first = [each.copy() for each in start]
        for _ in range(repeats):
            arrays = run(steps, first)
            if any(np.abs(each.astype(np.float64)).max(initial=0) > 100 for each in arrays):
                raise OverflowError
        return arrays

    steps = []
    for _ in range(draw(st.integers(3, 10))):
        step = draw(_step(outcome(steps)))
        try:
            outcome([*steps, step])
        except (OverflowError, TypeError):
            continue
        steps.append(step)
    return steps


def run(steps, arrays):
    """Every array alive at the end, the given ones first."""
    arrays = list(arrays)
    for step in steps:
        step(arrays)
    return arrays
