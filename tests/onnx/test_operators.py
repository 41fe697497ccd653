"""Attributes and old opsets that ONNX's node tests leave out, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import wgpuops as wo
from support.onnx_models import (
    IS_OLD_ONNX,
    assert_matches_runtime,
    assert_near,
    i64,
    model_of,
    normal,
    one_node,
    runtime_results,
)
from wgpuops.graph import interpret, trace

# These test the mapping, not the kernels, so they run on the float64 definitions, and can be many.
many = settings(max_examples=max(settings().max_examples, 150))


def interpreted(model, x):
    return interpret(trace(wo.load_onnx(model), x), [x])[0]


def check(op, x, *constants, **attributes):
    model = one_node(op, x, *constants, **attributes)
    assert_near(interpreted(model, x), runtime_results(model, {"x": x})[0])


def sizes(draw, count, least, most):
    return draw(st.lists(st.integers(least, most), min_size=count, max_size=count))


@st.composite
def windows(draw, most_axes=2):
    rank = draw(st.integers(1, most_axes))
    kernel, auto_pad = sizes(draw, rank, 1, 3), draw(st.sampled_from([None, None, "VALID", "SAME_UPPER", "SAME_LOWER"]))
    attributes = {"kernel_shape": kernel, "strides": sizes(draw, rank, 1, 3), "auto_pad": auto_pad}
    # ONNX Runtime leaves dilation out of automatic padding, and does not keep that above zero.
    if auto_pad is None:
        attributes["pads"] = [draw(st.integers(0, size - 1)) for size in kernel * 2]
        attributes["dilations"] = sizes(draw, rank, 1, 2)
    elif auto_pad != "VALID":
        attributes["strides"] = list(map(min, attributes["strides"], kernel))
    return normal(2, 4, *sizes(draw, rank, 5, 8)), attributes


@many
@given(windows(), st.sampled_from([1, 2, 4]))
def test_conv(window, group):
    x, attributes = window
    check("Conv", x, normal(8, 4 // group, *attributes["kernel_shape"]), normal(8), group=group, **attributes)


@many
@given(windows(), st.sampled_from([1, 2]), st.data())
def test_conv_transpose(window, group, data):
    x, attributes = window
    if attributes["auto_pad"] is None:
        attributes["output_padding"] = [data.draw(st.integers(0, stride - 1)) for stride in attributes["strides"]]
        if data.draw(st.booleans()):
            del attributes["pads"]
            pairs = zip(x.shape[2:], attributes["strides"], strict=True)
            attributes["output_shape"] = [(size - 1) * stride + data.draw(st.integers(-1, 1)) for size, stride in pairs]
    check("ConvTranspose", x, normal(4, 3, *attributes["kernel_shape"]), normal(3 * group), group=group, **attributes)


@many
@given(windows(3), st.booleans(), st.sampled_from([None, 0, 1]))
def test_pools(window, ceil_mode, count_include_pad):
    x, attributes = window
    op, ceil_mode = "MaxPool" if count_include_pad is None else "AveragePool", ceil_mode and not attributes["auto_pad"]
    check(op, x, ceil_mode=int(ceil_mode), count_include_pad=count_include_pad, **attributes)


@many
@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    st.booleans(),
    st.booleans(),
    st.data(),
)
def test_resize(mode, coordinates, rounding, antialias, exclude_outside, data):
    x, scales, size = normal(1, 2, *sizes(data.draw, 2, 2, 9)), None, None
    if data.draw(st.booleans()):
        scales = np.float32([1, 1, *(data.draw(st.sampled_from([0.5, 0.625, 1, 1.25, 2, 3])) for _ in range(2))])
    else:
        size = i64(1, 2, *(data.draw(st.sampled_from([1, 2, 4, 8])) * old // 2 for old in x.shape[2:]))
    assume(not (IS_OLD_ONNX and coordinates in ("align_corners", "pytorch_half_pixel")))
    # Where the ratio is not exact in binary, rounding decides the reference's ties.
    assume(mode != "nearest" or size is None or all(old % 2 == 0 for old in x.shape[2:]))
    exclude_outside = exclude_outside and (antialias or mode == "cubic")
    filters = {"antialias": int(antialias), "exclude_outside": int(exclude_outside)} if mode != "nearest" else {}
    model = one_node(
        "Resize",
        x,
        None,
        scales,
        size,
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode=rounding,
        **filters,
    )
    # In this mode ONNX's reference shifts its taps by one when a position rounds to just above a whole number.
    # And it resamples an image that keeps its size, which ONNX Runtime copies.
    if coordinates == "half_pixel_symmetric" or interpreted(model, x).shape == x.shape:
        (expected,) = runtime_results(model, {"x": x})
    else:
        (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    assert_near(interpreted(model, x), expected)


@pytest.mark.parametrize(
    ("op", "opset", "mode", "scale"),
    [
        ("Upsample", 9, "nearest", 2.5),
        ("Upsample", 9, "linear", 2),
        ("Resize", 10, "nearest", 0.6),
        ("Resize", 10, "linear", 3),
    ],
)
def test_resize_before_opset_11(op, opset, mode, scale):
    check(op, normal(1, 2, 5, 7), np.float32([1, 1, scale, scale]), opset=opset, mode=mode)


@pytest.mark.parametrize("scale", [2, 3, 1 / 3])
def test_pytorchs_nearest_resize_is_one_op(scale):
    x, attributes = normal(1, 4, 9, 300), {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    model = one_node("Resize", x, None, np.float32([1, 1, scale, scale]), **attributes)
    assert assert_matches_runtime(model, {"x": x}) == ["interpolate"]


@many
@given(st.data())
def test_slice(data):
    ends = st.integers(-7, 7) | st.sampled_from([-(2**63), 2**62])
    stops = ends | st.sampled_from([2**31 - 1, 2**63 - 1])
    steps = st.sampled_from([1, 2, -1, -3, 2**40, -(2**40)])
    check("Slice", normal(3, 5), *(i64(data.draw(each)) for each in (ends, stops, st.integers(-2, 1), steps)))


@many
@given(st.sampled_from(["constant", "edge", "reflect", "wrap"]), st.data())
def test_pad(mode, data):
    x, pads = normal(4, 5), i64(*sizes(data.draw, 4, -1, 9))
    cropped = x[tuple(slice(max(-pads[axis], 0), x.shape[axis] + min(pads[axis + 2], 0)) for axis in range(2))]
    expected = np.pad(cropped, np.maximum(pads, 0).reshape(2, 2).T, mode)
    assert_near(interpreted(one_node("Pad", x, pads, mode=mode), x), expected)


@pytest.mark.parametrize(
    "equation",
    ["bhid,bhjd->bhij", "ij,jk,kl->li", "...i,...i", "i...j,j->...", "iij,kj", "ab,cd->dacb", "ab,b->", "oi,ij->oj"],
)
def test_einsum(equation):
    length = dict(zip("abcdhijklo", (2, 3, 4, 5, 2, 3, 4, 5, 2, 1), strict=True)) | {".": 2}
    terms = equation.partition("->")[0].split(",")
    inputs = {f"x{seed}": normal(*map(length.get, term), seed=seed) for seed, term in enumerate(terms)}
    if equation == "i...j,j->...":
        inputs["x1"] = normal(1)
    model = model_of(f'y = Einsum <equation = "{equation}"> ({", ".join(inputs)})', inputs)
    assert_near(wo.load_onnx(model)(**inputs)[0], np.einsum(equation, *inputs.values()))


@pytest.mark.parametrize(
    ("op", "opset", "constants", "attributes"),
    [
        ("Softmax", 9, (), {}),
        ("LogSoftmax", 11, (), {"axis": 2}),
        ("Hardmax", 11, (), {"axis": 1}),
        ("Clip", 9, (), {"min": -0.5}),
        ("Pad", 9, (), {"pads": [0, 0, 1, 2, 0, 1, 0, 1], "value": 3.0}),
        ("Slice", 9, (), {"starts": [1, -2], "ends": [100, -1], "axes": [1, 3]}),
        ("Squeeze", 9, (), {}),
        ("Unsqueeze", 11, (), {"axes": [-1, 1]}),
        ("ReduceMean", 9, (), {"axes": [1, 3], "keepdims": 0}),
        ("ReduceL2", 13, (), {}),
        ("Dropout", 9, (), {"ratio": 0.3}),
        ("DepthToSpace", 9, (), {"blocksize": 2}),
        ("LRN", 9, (), {"size": 3, "alpha": 0.5}),
        ("PRelu", 9, (normal(4, 1, 1),), {}),
        ("BatchNormalization", 7, [np.abs(normal(4, seed=seed)) for seed in range(4)], {"spatial": 1}),
        ("GroupNormalization", 21, (normal(4), normal(4, seed=1)), {"num_groups": 2}),
        ("MaxRoiPool", 9, (np.float32([[0, 0, 0, 3, 1]]),), {"pooled_shape": [2, 2]}),
        ("Gather", 9, (i64([-1, 0], [1, 2]),), {"axis": 2}),
        ("Gather", 9, (i64([-2], [-1]),), {"axis": 2}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_older_forms(op, opset, constants, attributes):
    check(op, normal(1, 4, 3, 5), *constants, opset=opset, **attributes)


def test_group_normalization_of_opset_18_scales_whole_groups():
    x, scale, bias = normal(2, 6, 3), normal(2), normal(2, seed=1)
    groups = x.reshape(2, 2, -1)
    expected = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    model = one_node("GroupNormalization", x, scale, bias, opset=18, num_groups=2)
    assert_near(interpreted(model, x), (expected * scale[:, None] + bias[:, None]).reshape(x.shape))


def test_attention_with_grouped_heads_a_past_and_a_mask():
    inputs = {"q": normal(2, 3, 16), "k": normal(2, 3, 8), "v": normal(2, 3, 8, seed=1), "mask": normal(3, 7)}
    inputs |= {"pk": normal(2, 2, 4, 4), "pv": normal(2, 2, 4, 4, seed=1)}
    text = "y, keys, values = Attention <q_num_heads = 4, kv_num_heads = 2, is_causal = 1> (q, k, v, mask, pk, pv)"
    names = assert_matches_runtime(model_of(text, inputs, opset=23, outputs="y keys values"), inputs)
    assert "scaled_dot_product_attention" in names


def test_integer_division_and_remainder_round_toward_zero():
    inputs = {"a": np.int32([7, -7, 7, -7, -(2**31), 6]), "b": np.int32([2, 2, -2, -2, 3, -3])}
    quotient, remainder = wo.load_onnx(model_of("y = Div(a, b) r = Mod <fmod = 1> (a, b)", inputs, outputs="y r"))(
        **inputs
    )
    assert (quotient.tolist(), remainder.tolist()) == ([3, -3, -3, 3, -715827882, -2], [1, -1, 1, -1, -2, 0])


@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
@pytest.mark.parametrize("mode", ["linear", "cubic", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
def test_resize_by_awkward_scales(mode, coordinates):
    options = {"mode": mode} if mode in ("linear", "cubic") else {"nearest_mode": mode}
    for old, scale in itertools.product((3, 6, 10, 30), (0.6, 0.7, 1.1, 1.3, 2.1, 10 / 3)):
        for scales, size in ((np.float32([1, 1, 1.1, scale]), None), (None, i64(1, 1, 4, int(old * scale)))):
            x = normal(1, 1, 4, old)
            check("Resize", x, None, scales, size, coordinate_transformation_mode=coordinates, **options)


def test_float16_formulas_do_not_overflow_on_the_way():
    x = np.float16([[600, -800]])
    assert wo.load_onnx(one_node("ReduceL2", x))(x)[0].tolist() == [[1000]]
