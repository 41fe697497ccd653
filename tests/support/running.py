"""Runs a call through the public API, with its arrays laid out in any of the ways that users' arrays are."""

import functools

import numpy as np
from hypothesis import strategies as st

import wgpuops as wo
from support.calls import assert_result
from wgpuops.runtime.selection import default_device, reopen


@functools.cache
def checked_device(**limits):
    """The default adapter with poisoned memory and guard zones, and with any of its capabilities changed.

    With `checks=False` the shaders have no bounds checks, as users get them.
    """
    return reopen(default_device(), poison=True, **limits)


def _view_into_larger(x, key, shape):
    """The cells around the view hold NaN, or a large integer, so that reading one spoils the result."""
    base = np.full(shape, np.nan if x.dtype.kind == "f" else 111, x.dtype)
    base[key] = x
    return wo.array(base)[key]


def _permuted(x, order):
    return wo.array(x.transpose(order).copy()).transpose(tuple(np.argsort(order).tolist()))


def _sliced(x, step, margin):
    """Along the last axis, which is negative steps' and odd offsets' hardest case."""
    size = x.shape[-1] * abs(step)
    key = np.s_[..., margin : margin + size : step] if step > 0 else np.s_[..., margin + size : margin : step]
    return _view_into_larger(x, key, (*x.shape[:-1], size + 2 * margin))


LAYOUTS = {
    "dense": wo.array,
    "channels last": lambda x: _permuted(x, (*range(x.ndim - 3), -2 % x.ndim, x.ndim - 1, x.ndim - 3)),
    "transposed": lambda x: _permuted(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)),
    "numpy": lambda x: x,
    "strided numpy": lambda x: np.asfortranarray(np.repeat(x[::-1], 2, axis=0))[::-2],
    "offset": lambda x: _view_into_larger(x, 1, (3, *x.shape)),
    "inset": lambda x: _sliced(x, 1, 1),
    "aligned inset": lambda x: _sliced(x, 1, 4),
    "backwards": lambda x: _sliced(x, -2, 1),
}
layouts = st.sampled_from(list(LAYOUTS))


def place(x, layout):
    fewest_axes = {"channels last": 3, "transposed": 2, "offset": 0, "numpy": 0}.get(layout, 1)
    return LAYOUTS[layout if x.ndim >= fewest_axes else "dense"](x)


def result_dtype(call, expected):
    if expected.dtype.kind != "f":
        return expected.dtype
    floats = [x.dtype for x in call.arrays if x.dtype.kind == "f"]
    return np.result_type(*floats or [np.float32])


def check(call, *arrangement, dtype=None):
    """Assert that the op agrees with its definition. The arrays take the layouts named, in turn; the rest are dense."""
    names = iter(arrangement)
    result = call.map_arrays(lambda x: place(x, next(names, "dense"))).apply(getattr(wo, call.op))
    expected = call.expected()
    assert isinstance(result, wo.Array)
    assert result.dtype == (dtype or result_dtype(call, expected)), call
    assert_result(call, result.numpy(), expected)
    return result


# Kernels are chosen by a device's width, so any adapter can run those of a far narrower or wider one.
widths = st.sampled_from([{}, {"parallel_threads": 1 << 17}, {"parallel_threads": 16}])


def check_drawn(data, calls, dtype=None, **limits):
    """Check one call from a strategy, with its arrays' layouts, the device's width and bounds checks drawn too."""
    call = data.draw(calls)
    with wo.use(checked_device(**data.draw(widths), checks=data.draw(st.booleans()), **limits)):
        check(call, *(data.draw(layouts) for _ in call.arrays[:3]), dtype=dtype)
