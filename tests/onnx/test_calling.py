"""A loaded model as a function."""

import pickle

import numpy as np
import onnx
import pytest

import wgpuops as wo
from support.onnx_models import assert_matches_runtime, assert_near, i64, model_of, normal, one_node, runtime_results
from wgpuops.graph import trace
from wgpuops.onnx import Port

TABLE = normal(1200, 4)


@pytest.fixture(scope="module")
def proto():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 17]>
        embed (int64[batch, length] ids, float[batch, length, 4] extra)
            => (float[batch, ?] flat, int64[batch, length] best)
        <int64[1] rest = {-1}> {
            [look_up] rows = Gather(table, ids)
            [join] sum = Add(rows, extra)
            first = Shape <end = 1> (sum)
            shape = Concat <axis = 0> (first, rest)
            flat = Reshape(sum, shape)
            best = ArgMax <axis = 2, keepdims = 0> (sum)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    return model


@pytest.fixture(scope="module")
def model(proto):
    return wo.load_onnx(proto)


def inputs_of(batch, length):
    return {"ids": np.arange(batch * length).reshape(batch, length) * 7 - 3, "extra": normal(batch, length, 4)}


def test_it_describes_itself(model):
    assert model.inputs[0] == Port("ids", ("batch", "length"), np.dtype(np.int64))
    assert repr(model) == (
        "model(ids: int64[batch, length], extra: float32[batch, length, 4])"
        " -> (flat: float32[batch, ?], best: int64[batch, length])"
    )


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (2, 0)])
def test_dynamic_dimensions(proto, shape):
    assert_matches_runtime(proto, inputs_of(*shape))


def test_every_way_to_pass_inputs(proto, model):
    inputs = inputs_of(3, 5)
    ids, extra = inputs.values()
    expected = runtime_results(proto, inputs)[0]
    for flat, _ in [
        model(ids, extra),
        model(ids, extra=extra),
        model(extra=extra.astype(np.float64), ids=ids.tolist()),
        model(wo.array(ids), np.asfortranarray(extra)),
        wo.compile(model)(ids.astype(np.int16), extra),
        wo.compile(lambda ids, half: model(ids, half * 2))(ids, extra / 2),
        pickle.loads(pickle.dumps(model))(**inputs),
    ]:
        assert_near(flat, expected)


def test_profile_and_verify_take_a_model(model):
    inputs = inputs_of(3, 5)
    assert [row.ops for row in wo.profile(model, **inputs)] == ["take + add", "argmax"]
    checks = wo.verify(model, **inputs)
    assert checks.ok
    assert [each.where for each in checks] == ["node 'look_up'", "node 'join'", "node making 'best'"]


def test_weights_are_not_copied_for_each_trace(model):
    first, second = (trace(model, **inputs_of(1, length)).constants.values() for length in (2, 3))
    assert [np.shares_memory(a.data(), b.data()) for a, b in zip(first, second, strict=True)] == [True]


def test_tied_weights_share_a_buffer():
    inputs, text = {"ids": i64(3, 1)}, "rows = Gather(table, ids) turned = Transpose(table) y = MatMul(rows, turned)"
    proto = model_of(text, inputs, {"table": TABLE})
    assert_matches_runtime(proto, inputs)
    assert len(trace(wo.load_onnx(proto), **inputs).constants) == 1


def test_outputs_are_separate_arrays():
    x = wo.array(normal(2, 3))
    text = "y = Identity(x) a = Neg(x) b = Transpose(a) c = Identity(w) d = Expand(a, s)"
    model = wo.load_onnx(model_of(text, {"x": x}, {"w": normal(3), "s": i64(2, 2, 3)}, outputs="y a b c d"))
    before = [each.numpy() for each in (x, *model(x))]

    def changed(x):
        results = model(x)
        for each in results:
            each += 1
        return results

    for function in (changed, wo.compile(changed)):
        for actual, expected in zip(function(x), before[1:], strict=True):
            assert_near(actual, expected + 1)
    assert all(np.array_equal(a.numpy(), b) for a, b in zip((x, *model(x)), before, strict=True))


IDS, EXTRA = inputs_of(2, 3).values()


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((IDS,), {}, TypeError, r"missing input 'extra'; the model's inputs are ids: int64\[batch, length\], extra"),
        ((IDS,), {"other": EXTRA}, TypeError, "there is no input named 'other'"),
        ((IDS, EXTRA, IDS), {}, TypeError, "expected 2 inputs, got 3"),
        ((IDS, EXTRA), {"ids": IDS}, TypeError, "input 'ids' is given twice"),
        (({"ids": IDS, "extra": EXTRA},), {}, TypeError, r"model\(\*\*inputs\)"),
        ((IDS[0], EXTRA), {}, ValueError, r"input is ids: int64\[batch, length\], got shape \(3,\)"),
        ((IDS, EXTRA[..., :1]), {}, ValueError, r"float32\[batch, length, 4\], got shape \(2, 3, 1\)"),
        ((IDS, EXTRA[:, :2]), {}, ValueError, "length is 3 in input 'ids' but 2 in input 'extra'; Add node 'join'"),
        ((IDS / 2, EXTRA), {}, TypeError, "input is ids: .*, got dtype float"),
        (("text", EXTRA), {}, TypeError, "input 'ids': expected an array of real numbers"),
        ((IDS * 0 + 2**40, EXTRA), {}, IndexError, "input 'ids' holds the index 1099511627776"),
        ((IDS * 0 + 1200, EXTRA), {}, ValueError, "input 'ids' holds the index 1200, and its table has 1200 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_inputs(model, args, kwargs, error, message):
    for function in (model, wo.compile(model)):
        with pytest.raises(error, match=message):
            function(*args, **kwargs)


def test_a_shape_that_is_an_input_joins_the_key():
    x = normal(2, 6)
    model = wo.load_onnx(
        model_of("twice = Mul(s, two) y = Reshape(x, twice)", {"x": x, "s": i64(1, 3)}, {"two": i64(2)})
    )
    for function in (model, wo.compile(model)):
        assert [function(x, s)[0].shape for s in (i64(1, 3), wo.array([3, 1]), [1, 3])] == [(2, 6), (6, 2), (2, 6)]
    wrapped = wo.compile(lambda x, s: model(x, s))
    assert wrapped(x, [3, 1])[0].shape == (6, 2)
    with pytest.raises(TypeError, match="input 's' decides a shape"):
        wrapped(x, i64(3, 1))


def test_shape_arithmetic_is_exact_in_int64():
    x, text = normal(3, 4), "n = Size(x) big = Mul(n, huge) more = Add(big, n) y = Mod(more, huge)"
    assert wo.load_onnx(model_of(text, {"x": x}, {"huge": np.int64(2**55)}))(x)[0].item() == 12


def test_a_float16_model_takes_float32_and_gives_float16():
    x, weight = normal(1, 3, 8, 8), normal(4, 3, 3, 3, dtype=np.float16)
    proto = one_node("Conv", x.astype(np.float16), weight)
    (y,) = wo.load_onnx(proto)(x)
    assert y.dtype == np.float16
    assert_near(y, runtime_results(proto, {"x": x.astype(np.float16)})[0], 2e-3)


def test_example_inputs_suit_the_model(model):
    inputs = model.example_inputs({"batch": 2})
    assert [(each.shape, each.dtype) for each in inputs.values()] == [((2, 128), np.int64), ((2, 128, 4), np.float32)]
    assert 1000 < inputs["ids"].max() < 1200
    assert model.example_inputs(extra=EXTRA)["ids"].shape == (2, 3)
    with pytest.raises(ValueError, match="no input has a dimension named 'size'; there are batch, length"):
        model.example_inputs({"size": 2})
