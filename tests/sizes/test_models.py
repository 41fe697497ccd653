"""ONNX models whose dimensions vary, against ONNX Runtime."""

import numpy as np
import pytest

import wgpuops as wo
from support.onnx_models import assert_near, i64, model_of, normal, runtime_results
from support.running import checked_device
from support.sized_programs import plans_for

CONSTANTS = {
    "zero": np.int64(0), "one": np.int64(1), "two": np.int64(2), "three": np.int64(3), "least": i64(-1),
    "zeros": i64(0), "ones": i64(1), "twos": i64(2), "threes": i64(3), "fours": i64(4), "end": i64(2**63 - 1),
    "weight": normal(4, 4, 3, 3), "half": np.float32(0.5), "doubling": np.float32([1, 1, 2, 2]),
    "uneven": np.float32([1, 1, 1.5, 0.75]), "margins": i64(0, 0, 1, 2, 0, 0, 2, 1), "six": np.zeros(6, np.int64),
    "channels": normal(4), "table": normal(4, 64),
}  # fmt: skip
# Each may use s, the shape of x; h and w, its sides; and hs and ws, those as vectors.
PRELUDE = "s = Shape(x) h = Gather(s, two) w = Gather(s, three) hs = Unsqueeze(h, zeros) ws = Slice(s, threes, end) "
LARGER = "n = Slice(s, zeros, twos) a = Add(hs, threes) b = Mul(ws, twos) size = Concat<axis=0>(n, a, b) "
MODELS = {
    "reshape": "area = Mul(hs, ws) t = Concat<axis=0>(least, area) y = Reshape(x, t)",
    "flatten": "n = ReduceProd(s) y = Reshape(x, n)",
    "positions": "r = Range(zero, w, one) f = Cast<to=1>(r) y = Add(x, f)",
    "float positions": "f = Cast<to=1>(w) r = Range(half, f, half) y = Sin(r)",
    "causal mask": "r = Range(zero, w, one) c = Unsqueeze(r, ones) y = LessOrEqual(r, c)",
    "rows of a table": "t = Slice(table, zeros, ws, ones) u = Unsqueeze(t, ones) y = Add(x, u)",
    "expand": "t = Concat<axis=0>(hs, least) e = Equal(t, least) u = Where(e, ones, t) y = Expand(channels, u)",
    "filled": "z = ConstantOfShape<value = float[1] {2}>(s) y = Mul(x, z)",
    "triangle": "t = Concat<axis=0>(hs, ws) z = ConstantOfShape<value = float[1] {2}>(t) y = Trilu(z)",
    "scale by size": "f = Cast<to=1>(w) r = Sqrt(f) y = Div(x, r)",
    "shape as a result": "y = Div(s, twos)",
    "first and last": "a = Gather<axis=3>(x, zero) k = Sub(w, one) b = Gather<axis=3>(x, k) y = Add(a, b)",
    "halves": "m = Div(ws, twos) y = Slice(x, m, end, threes)",
    "pad": 'y = Pad<mode="edge">(x, margins)',
    "pad to a multiple": "m = Mod(s, fours) d = Sub(fours, m) e = Mod(d, fours) t = Slice(e, twos, end)"
    " p = Concat<axis=0>(six, t) y = Pad(x, p)",
    "same padding": 'y = Conv<auto_pad="SAME_UPPER", strides=[2, 2]>(x, weight)',
    "pools": "p = MaxPool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1>(x) y = GlobalAveragePool(p)",
    "norms": "i = InstanceNormalization(x, channels, channels) y = Softmax<axis=2>(i)",
    "upsample": 'y = Resize<mode="nearest", nearest_mode="floor", coordinate_transformation_mode="asymmetric">'
    "(x, , doubling)",
    "uneven scale": 'y = Resize<mode="linear">(x, , uneven)',
    "nearest to a size": LARGER + 'y = Resize<mode="nearest", nearest_mode="floor", '
    'coordinate_transformation_mode="asymmetric">(x, , , size)',
    "rounded to a size": LARGER + 'y = Resize<mode="nearest">(x, , , size)',
    "corners to a size": LARGER
    + 'y = Resize<mode="cubic", coordinate_transformation_mode="align_corners">(x, , , size)',
    "size from floats": "f = Cast<to=1>(s) g = Mul(f, uneven) k = Floor(g) size = Cast<to=7>(k)"
    ' y = Resize<mode="linear">(x, , , size)',
}
SIDES = [(9, 14), (17, 23), (4, 31), (16, 8), (3, 3)]


def model(name):
    made = model_of(PRELUDE + name, {"x": normal(2, 4, 5, 5)}, CONSTANTS)
    for dimension, label in zip(made.graph.input[0].type.tensor_type.shape.dim[2:], ("height", "width"), strict=True):
        dimension.dim_param = label
    return made


def assert_right_at_each_size(made, loaded):
    with wo.use(checked_device()):
        for sides in SIDES:
            inputs = {"x": normal(2, 4, *sides)}
            assert_near(loaded(**inputs)[0], runtime_results(made, inputs)[0])


@pytest.mark.parametrize("name", MODELS)
def test_a_model_follows_its_sizes_with_few_plans(name):
    made, sizes = model(MODELS[name]), {"height": wo.Size(3, 64), "width": wo.Size(3, 64)}
    loaded = wo.load_onnx(made)
    assert len(plans_for(loaded, sizes, x=normal(2, 4, 9, 9))) <= 4
    assert_right_at_each_size(made, wo.compile(loaded, sizes=sizes))


@pytest.mark.parametrize(
    "nodes",
    [
        # The host's float64, a shape from what had to move to the GPU, and an operator that needs the number.
        "r = Range(zero, w, one) d = Cast<to=11>(r) e = Exp(d) f = Mul(e, e) g = Mul(f, f) l = Log(g)"
        " y = Cast<to=1>(l)",
        "r = Range(zero, w, one) m = ReduceMax(r) y = Slice(x, zeros, m, threes)",
        "t = Concat<axis=0>(hs, ws) z = ConstantOfShape(t) y = EyeLike<k=0>(z)",
        # Floats that Python's own functions would treat otherwise.
        "f = Cast<to=1>(w) z = Sub(half, half) nan = Div(z, z) y = Max(f, nan)",
        "f = Cast<to=1>(w) n = Neg(half) q = Div(n, f) z = Ceil(q) y = Reciprocal(z)",
    ],
)
def test_what_cannot_follow_the_sizes_is_still_right(nodes):
    assert_right_at_each_size(model(nodes), wo.load_onnx(model(nodes)))


def test_a_dimension_is_checked_by_its_name():
    compiled = wo.compile(wo.load_onnx(model(MODELS["reshape"])), sizes={"width": wo.Size(4, 8)})
    with pytest.raises(ValueError, match="axis 3 of input 'x' is 9, and must be from 4 to 8"):
        compiled(normal(2, 4, 5, 9))
    with pytest.raises(ValueError, match="no dimension 'length'; there are height, width"):
        wo.compile(compiled.function, sizes={"length": wo.Size(4, 8)})(normal(2, 4, 5, 5))


@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel"])
@pytest.mark.parametrize("rounding", ["floor", "round_prefer_floor"])
def test_the_nearest_pixel_is_the_runtimes_even_where_float32_decides(coordinates, rounding):
    settings = f'mode="nearest", nearest_mode="{rounding}", coordinate_transformation_mode="{coordinates}"'
    made = model_of(f"size = Shape(like) y = Resize<{settings}>(x, , , size)", {"x": normal(5), "like": normal(7)})
    for port in made.graph.input:
        port.type.tensor_type.shape.dim[0].dim_param = port.name + "s"
    loaded = wo.compile(wo.load_onnx(made), sizes={"xs": wo.Size(2, 4000), "likes": wo.Size(2, 4000)})
    for old, new in [(7, 9), (2, 82), (6, 74), (26, 22), (14, 46), (1200, 3300), (3999, 141), (300, 451), (98, 21)]:
        inputs = {"x": np.arange(old, dtype=np.float32), "like": normal(new)}
        np.testing.assert_array_equal(loaded(**inputs)[0].numpy(), runtime_results(made, inputs)[0])
    assert len(loaded._plans.kept) == 1
