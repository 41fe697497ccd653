"""Wide integers, float16, float64 and indices out of range: the right number, or an error."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import wgpuops as wo
from support.onnx_models import assert_matches_runtime, i64, model_of, normal, one_node, runtime_results
from wgpuops.graph import interpret, trace
from wgpuops.onnx import UnsupportedModelError, backend

INTEGER_NODES = {
    "add": "Add(a, b)", "sub": "Sub(a, b)", "mul": "Mul(a, b)", "div": "Div(a, b)", "mod": "Mod(a, b)",
    "least": "Min(a, b)", "less": "Less(a, b)", "flipped": "BitwiseNot(a)", "clipped": "Clip(a, , top)",
    "first": "ArgMin <axis = 1> (a)", "most": "ReduceMax(a)", "picked": "Where(less, a, b)", "size": "Abs(a)",
    "narrow": "Cast <to = 6> (a)", "joined": "Concat <axis = 0> (a, b)",
}  # fmt: skip


@pytest.mark.parametrize("on_host", [False, True])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_every_integer_type_to_its_limits(dtype, on_host):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    a, b = np.array([[high, low + 1, high // 3, 7]], dtype), np.array([[3, 5, high // 7, high]], dtype)
    inputs, constants = {"a": a, "b": b}, {"top": np.array(high - 1, dtype)}
    inputs, constants = ({}, inputs | constants) if on_host else (inputs, constants)
    text = " ".join(f"{name} = {node}" for name, node in INTEGER_NODES.items())
    model = model_of(text, inputs, constants, outputs=" ".join(INTEGER_NODES))
    expected = dict(zip(INTEGER_NODES, ReferenceEvaluator(model).run(None, inputs), strict=True))
    expected["div"] = np.array(
        [[abs(x) // y * (1 if x > 0 else -1) for x, y in zip(*a.tolist(), *b.tolist(), strict=True)]], dtype
    )
    for name, actual in zip(INTEGER_NODES, wo.load_onnx(model)(**inputs), strict=True):
        np.testing.assert_array_equal(actual, expected[name], name, strict=True)


def test_int64_in_formulas():
    inputs = {"x": i64([3 * 10**8, 4 * 10**8], [-7, 1]), "f": np.float32([-7.9, 3e9, -5e9]), "e": i64(2, -1)}
    text = """sum = ReduceSum(x) mean = ReduceMean(x) squares = ReduceSumSquare(x) length = ReduceL2(x, one)
        running = CumSum(x, one) product = MatMul(x, x) whole = Cast <to = 7> (f) power = Pow(x, e) far = Mul(x, big)"""
    names = "sum mean squares length running product whole power far"
    assert_matches_runtime(model_of(text, inputs, {"one": i64(1), "big": i64(2**33)}, outputs=names), inputs)


@pytest.mark.parametrize("index", [3, -4, 2**32, 2**63 - 1])
@pytest.mark.parametrize(
    ("node", "shape"),
    [
        ("Gather <axis = 1> (x, at)", (2,)),
        ("GatherElements <axis = 1> (x, at)", (2, 1)),
        ("GatherND(x, at)", (1, 2)),
        ("ScatterND(x, at, one)", (1, 2)),
    ],
)
def test_an_index_out_of_range_names_its_node(node, shape, index):
    inputs = {"x": normal(2, 3), "i": i64(0, 1).reshape(shape)}
    proto = model_of(f"at = Identity(i) [culprit] y = {node}", inputs, {"one": normal(1)})
    assert_matches_runtime(proto, inputs)
    with pytest.raises(
        IndexError, match=f"node 'culprit': .*index {index} is out of range for axis 1, whose size is 3"
    ):
        wo.load_onnx(proto)(inputs["x"], i64(0, index).reshape(shape))[0].numpy()


def half(*values):
    return np.array(values, np.float16)


@pytest.mark.parametrize(
    ("op", "x", "constants", "attributes", "expected"),
    [
        ("Gemm", half([300]), [half([300])], {"alpha": 0.01}, [[900]]),
        ("Gemm", half([300]), [half([300]), half(-60000)], {}, [[30000]]),
        ("Gemm", half([300]), [half([300]), half([-30000])], {"beta": 2.0}, [[30000]]),
        ("Sum", half(60000), [half(60000), half(-60000)], {}, [60000]),
        ("Einsum", half(300), [half(300), half(1 / 256)], {"equation": "i,i,i->i"}, [351.5]),
        ("Einsum", half([60000, 60000]), [half(0.25)], {"equation": "ij,i->i"}, [30000]),
        ("ThresholdedRelu", half(2050), [], {"alpha": 2049.5}, [2050]),
        ("Shrink", half(2050), [], {"bias": 2049.0}, [1]),
        (
            "LayerNormalization",
            half([1, -1]),
            [half(4096, 4096), half(-4096, 4096)],
            {"epsilon": 2.0**-13},
            [[-0.25, 0.25]],
        ),
        (
            "InstanceNormalization",
            half([[1, -1]]),
            [half(4096), half(-4096)],
            {"epsilon": 2.0**-13},
            [[[-0.25, -8192]]],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_float16_rounds_only_at_the_end(op, x, constants, attributes, expected):
    (y,) = wo.load_onnx(one_node(op, x, *constants, **attributes))(x)
    np.testing.assert_allclose(y, np.float16(expected), 4e-3, strict=True)


def test_merged_float16_gemms_add_their_bias_before_rounding():
    x, constants = half([300]), {"w": half([300]), "v": half([301]), "b": half(-60000)}
    text = "a = Gemm(x, w, b) c = Gemm(x, v, b) y = Transpose(a) z = Transpose(c)"
    graph = trace(wo.load_onnx(model_of(text, {"x": x}, constants, outputs="y z")), x)
    assert [each.item() for each in interpret(graph, [x])] == [30000, 30304]


@pytest.mark.parametrize("node", ["Max(k, nan)", "Ceil(k)", "Round(k)"])
def test_arithmetic_on_a_shape_keeps_nan_and_the_sign_of_zero(node):
    text = f"s = Shape(x) d = Sub(s, five) f = Cast <to = 1> (d) k = Mul(f, tenth) g = {node} y = Reciprocal(g)"
    constants = {"five": i64(5), "tenth": np.float32([0.1]), "nan": np.float32([np.nan])}
    proto = model_of(text, {"x": normal(8)}, constants)
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "length"
    model = wo.load_onnx(proto)
    for length in (8, 7, 6, 5, 4):
        np.testing.assert_array_equal(model(normal(length))[0], runtime_results(proto, {"x": normal(length)})[0])


def test_batch_norm_with_a_large_mean():
    x = 1e4 + normal(1, 1, 8) / 100
    (y,) = wo.load_onnx(one_node("BatchNormalization", x, *np.float32([[1], [0], [1e4], [1e-4]])))(x)
    np.testing.assert_allclose(y, (x - 1e4) / np.sqrt(1.1e-4), 1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "y = Sub(d, start)",
        "y = Less(d, start)",
        "y = Identity(d)",
        "y = Cast <to = 7> (d)",
        "t = Transpose(d) y = ReduceSum(t)",
        "w = Cast <to = 11> (x) s = Mul(w, w) y = Cast <to = 1> (s)",
        "w = CastLike(x, start) y = Exp(w)",
    ],
)
def test_float64_arithmetic_must_be_asked_for(text):
    inputs = {"d": np.float64([3, 5]), "x": normal(2)}
    model = model_of(text, inputs, {"start": np.float64(4)})
    with pytest.raises(UnsupportedModelError, match=r'float64 on the GPU \(float64="float32" accepts'):
        wo.load_onnx(model)
    assert not backend.is_compatible(model)
    (expected,) = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(wo.load_onnx(model, float64="float32")(**inputs)[0], expected, 1e-6)


def test_float64_that_loses_nothing_is_taken():
    inputs = {"d": np.float64([1 / 3, 5])}
    text = """n = Size(d) c = Cast <to = 11> (n) a = Add(c, start) b = Sub(a, start) s = Cast <to = 1> (b)
        t = Transpose(d) x = Cast <to = 1> (t) y = Mul(x, s)"""
    assert_matches_runtime(model_of(text, inputs, {"start": np.float64(1e12)}), inputs)
