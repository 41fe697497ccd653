"""Hypothesis strategies for valid calls of the ops on images."""

import numpy as np
from hypothesis import strategies as st

from support.calls import Call
from support.strategies import floats, numbers, optional, shapes, tensors

batches = st.sampled_from([(2,), (1,), (3,), ()])
channels = st.sampled_from([4, 1, 3, 5, 8, 16, 18])
extents = st.sampled_from([5, 1, 2, 3, 4, 7, 8, 12, 13])


def pairs(strategy):
    return st.tuples(strategy, strategy)


def pads_up_to(height, width):
    vertical, horizontal = st.integers(0, height), st.integers(0, width)
    return st.tuples(vertical, horizontal) | st.tuples(pairs(vertical), pairs(horizontal))


@st.composite
def images(draw, dtype, count=None, least=(1, 1), batch=batches):
    height, width = (size - 1 + draw(extents) for size in least)
    return draw(tensors((*draw(batch), count or draw(channels), height, width), dtype))


def _span(kernel, dilation):
    return tuple((k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True))


@st.composite
def _groups_and_channels(draw, depthwise):
    if depthwise:
        return draw(channels), 1, draw(st.sampled_from([1, 1, 2]))
    return draw(st.sampled_from([1, 1, 2, 3])), draw(channels), draw(channels)


@st.composite
def convolutions(draw, kernel=None, depthwise=False, algorithm="direct"):
    dtype, is_plain = draw(floats), algorithm == "winograd"
    kernel = draw(pairs(st.integers(1, 4)) if kernel is None else kernel)
    stride, dilation = (draw(st.just((1, 1)) if is_plain else pairs(st.sampled_from([1, 1, 2, 3]))) for _ in range(2))
    groups, inputs, outputs = draw(_groups_and_channels(depthwise))
    groups = 1 if is_plain else groups
    padding = draw(pads_up_to(2, 2) | st.sampled_from([1, 0, "valid", "same" if stride == (1, 1) else 2]))
    x = draw(images(dtype, groups * inputs, _span(kernel, dilation)))
    weight = draw(tensors((groups * outputs, inputs, *kernel), dtype))
    bias = draw(optional(tensors((groups * outputs,), dtype)))
    return Call("conv2d", x, weight, bias, stride, padding, dilation, groups, algorithm=algorithm)


@st.composite
def transposed_convolutions(draw, depthwise=False):
    dtype, kernel = draw(floats), draw(pairs(st.integers(1, 4)))
    stride, dilation = draw(pairs(st.integers(1, 4))), draw(pairs(st.integers(1, 3)))
    groups, inputs, outputs = draw(_groups_and_channels(depthwise))
    padding = draw(pads_up_to(*((size - 1) // 2 for size in _span(kernel, dilation))))
    extra = tuple(draw(st.integers(0, max(s, d) - 1)) for s, d in zip(stride, dilation, strict=True))
    x, weight = draw(images(dtype, groups * inputs)), draw(tensors((groups * inputs, outputs, *kernel), dtype))
    bias = draw(optional(tensors((groups * outputs,), dtype)))
    return Call("conv_transpose2d", x, weight, bias, stride, padding, extra, groups, dilation)


@st.composite
def pools(draw, op):
    if op == "adaptive_avg_pool2d":
        return Call(op, draw(images(draw(floats))), draw(pairs(optional(extents)) | extents))
    kernel, stride = draw(pairs(st.sampled_from([3, 1, 2, 4]))), draw(optional(pairs(st.integers(1, 3))))
    padding, options = draw(pads_up_to(kernel[0] // 2, kernel[1] // 2)), {"ceil_mode": draw(st.booleans())}
    if op == "max_pool2d":
        options["dilation"] = draw(pairs(st.integers(1, 2)))
    else:
        options["count_include_pad"] = draw(st.booleans())
        options["divisor_override"] = draw(st.sampled_from([None, None, 3]))
    x = draw(images(draw(floats), least=_span(kernel, options.get("dilation", (1, 1)))))
    return Call(op, x, kernel, stride, padding, **options)


@st.composite
def roi_pools(draw, bins=extents):
    x = draw(images(draw(floats), batch=st.just((2,))))
    corners = st.integers(-12, 60).map(lambda quarters: quarters / 4)
    boxes = draw(st.lists(st.tuples(st.integers(0, 1), *[corners] * 4), min_size=1, max_size=5))
    size, scale = draw(pairs(bins) | bins), draw(st.sampled_from([1.0, 0.5, 0.3]))
    return Call("roi_pool", x, np.array(boxes, x.dtype), size, scale)


@st.composite
def resizes(draw):
    mode = draw(st.sampled_from(["bilinear", "nearest", "bicubic", "nearest-exact"]))
    options = {} if mode.startswith("nearest") else {"align_corners": draw(st.booleans())}
    if draw(st.booleans()):
        options["size"] = draw(pairs(st.integers(1, 30)) | extents)
    else:
        factors = st.sampled_from([2.0, 0.5, 1.5, 0.7, 3.0, 3.3, 1.1, 2.1])
        options["scale_factor"] = draw(pairs(factors) | factors)
    if not mode.startswith("nearest") and draw(st.booleans()):
        options["antialias"] = True
    return Call("interpolate", draw(images(draw(floats), least=(2, 2), batch=st.just((2,)))), mode=mode, **options)


@st.composite
def pads(draw):
    mode = draw(st.sampled_from(["constant", "reflect", "replicate", "circular"]))
    x = draw(tensors(draw(shapes(1, 5)), draw(numbers)))
    widths = []
    for size in x.shape[::-1][: draw(st.integers(1, x.ndim))]:
        cut = (size - 1) // 2
        most = {"reflect": size - 1, "circular": size - cut}.get(mode, 4)
        widths += draw(pairs(st.integers(-min(cut, 2), min(most, 4))))
    return Call("pad", x, tuple(widths), mode, draw(st.sampled_from([None, -3])) if mode == "constant" else None)


@st.composite
def packings(draw):
    layout, dtype = draw(st.sampled_from(["NC4HW4", "NC16HW16", "pack8"])), draw(numbers)
    x = draw(tensors(draw(shapes(1, 3)), dtype) if layout == "pack8" else images(dtype, batch=st.just((2,))))
    return Call("pack", x, layout, **{"pad": draw(pairs(st.integers(0, 2)))} if layout == "NC16HW16" else {})
