"""Sizes and branches that depend on the GPU's results, loops, and random numbers."""

import pickle

import numpy as np
import pytest

import wgpuops as wo
from support.onnx_models import assert_near, i64, model_of, normal, runtime_results

NUMBERS = {"zero": np.int64(0), "one": np.int64(1), "first": i64(0), "half": np.float32(0.5), "yes": np.True_}


def check(text, *feeds, outputs="y", **constants):
    proto = model_of(text, feeds[0], NUMBERS | constants, outputs=outputs)
    model = wo.load_onnx(proto)
    for feed in feeds:
        for actual, expected in zip(model(**feed), runtime_results(proto, feed), strict=True):
            assert_near(actual, expected)
    return model


FEEDS = [{"x": x} for x in (normal(20, 6), normal(20, 6, seed=1), -np.abs(normal(20, 6)))]
PICKED = """e = Exp(x) s = ReduceMean <keepdims = 0> (x, last) m = Greater(s, half) [count] at = NonZero(m)
    rows = Squeeze(at, first) g = Gather(e, rows) w2 = Sigmoid(w) p = MatMul(g, w2) n = Shape <start = 1> (e)
    k = Shape <end = 1> (p) shape = Concat <axis = 0> (n, k) t = Transpose(p) y = Reshape(t, shape)"""


def test_a_size_from_the_gpu():
    model = check(PICKED, *FEEDS[:2], outputs="y e w2", last=i64(1), w=normal(6, 6))
    y, _, w2 = model(**FEEDS[0])
    w2 += 1
    for again in (model, pickle.loads(pickle.dumps(model))):
        assert_near(again(**FEEDS[0])[0], y.numpy())
    assert wo.verify(model, **FEEDS[0]).ok


def test_detections_from_inputs_of_changing_size_even_if_there_are_none():
    text = """s = Sigmoid(x) m = Greater(s, half) at = NonZero(m) rows = Squeeze(at, first) kept = Gather(s, rows)
        near = Compress <axis = 0> (boxes, m) n = Shape(kept) k = Min(n, five) top, order = TopK(kept, k)
        best = Gather(near, order) b = Unsqueeze(best, first) t = Unsqueeze(top, two)
        y = NonMaxSuppression(b, t, five, overlap)"""
    feeds = [
        {"x": normal(count) + shift, "boxes": normal(count, 4)} for count, shift in ((9, 0), (30, 0), (7, -9), (1, 9))
    ]
    constants = NUMBERS | {"five": i64(5), "two": i64(0, 1), "overlap": np.float32([0.2])}
    proto = model_of(text, feeds[0], constants, outputs="y best")
    for port in proto.graph.input:
        port.type.tensor_type.shape.dim[0].dim_param = "count"
    model = wo.load_onnx(proto)
    for feed in feeds:
        for actual, expected in zip(model(**feed), runtime_results(proto, feed), strict=True):
            assert_near(actual, expected)


def test_tracing_names_the_node_that_prevents_it(tmp_path):
    model = wo.load_onnx(model_of(PICKED, FEEDS[0], NUMBERS | {"last": i64(1), "w": normal(6, 6)}))
    for attempt in (wo.compile(model), lambda x: wo.export(model, x, path=tmp_path / "site")):
        with pytest.raises(ValueError, match="NonZero node 'count': what it does depends on the GPU's results"):
            attempt(FEEDS[0]["x"])


def test_data_never_runs_on_the_host_for_the_sake_of_a_shape():
    text = "p = Greater(x, half) c = Cast <to = 7> (p) n = ReduceSum <keepdims = 0> (c) y = Range(zero, n, one)"
    assert check(text, *FEEDS).waits


def test_an_if_on_the_gpus_result():
    text = """top = ReduceMax <keepdims = 0> (x) large = Greater(top, half) z = If (large) <
        then_branch = g () => (float[] t) { t = Transpose(x) },
        else_branch = g () => (float[] t) { u = Exp(x) t = ReduceSum(u, first) }> y = Neg(z)"""
    check(text, *FEEDS)


LOOP = """y, rows = Loop (most, yes, x) <
    body = g (int64 i, bool c, float[20, 6] old) => (bool more, float[20, 6] new, float[6] row) {
    row = Gather(old, i) scaled = Mul(old, half) new = Add(scaled, w) %s }>"""


def test_a_loop_that_ends_when_the_gpu_says():
    ending = "top = ReduceMax <keepdims = 0> (new) more = Greater(top, half)"
    for text in (LOOP, LOOP.replace("yes", "")):
        check(text % ending, *FEEDS, outputs="y rows", most=np.int64(20), w=normal(6) / 100)


def test_a_loop_of_known_length_unrolls_when_compiled():
    model = check(LOOP % "more = Identity(c)", *FEEDS, outputs="y rows", most=np.int64(3), w=normal(6))
    for compiled, plain in zip(wo.compile(model)(**FEEDS[0]), model(**FEEDS[0]), strict=True):
        assert_near(compiled, plain.numpy())


def test_a_loop_that_fills_a_sequence():
    text = """empty = SequenceEmpty() parts = SplitToSequence(x) n = SequenceLength(parts)
        all = Loop (n, yes, empty) <body = g (int64 i, bool c, seq(float[]) old) => (bool more, seq(float[]) new) {
            more = Identity(c) part = SequenceAt(parts, i) count = Gather(counts, i) shape = Unsqueeze(count, first)
            wide = Concat <axis = 0> (shape, six) copies = Expand(part, wide) new = SequenceInsert(old, copies) }>
        y = ConcatFromSequence <axis = 0> (all)"""
    check(text, {"x": normal(3, 6), "counts": i64(2, 1, 3)}, six=i64(6))


def test_scan_along_any_axis_in_either_direction():
    text = """y, z = Scan (start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1], scan_output_directions = [1],
        body = g (float[20] old, float[20] column) => (float[20] new, float[20] seen) {
            faded = Mul(old, half) new = Add(faded, column) seen = Tanh(new) }>"""
    check(text, FEEDS[0], outputs="y z", start=normal(20))


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormalLike <mean = 2.0, scale = 3.0, seed = 1.0> (x)", 2, 3),
        ("RandomNormal <shape = [4000], seed = 1.0> ()", 0, 1),
        ("RandomUniformLike <low = 1.0, high = 3.0, seed = 1.0> (x)", 2, 3**-0.5),
        ("RandomUniform <shape = [4000], seed = 1.0> ()", 0.5, 12**-0.5),
        ("Bernoulli <seed = 1.0> (x)", 0.2, 0.4),
        ("Multinomial <sample_size = 4000, seed = 1.0> (logits)", 0.2, 0.4),
    ],
)
def test_random_numbers_are_new_in_each_call_and_repeat_with_their_seed(node, mean, deviation):
    x = np.full(4000, 0.2, np.float32)
    proto = model_of(f"y = {node}", {"x": x}, {"logits": np.log(np.float32([[8, 2]]))})
    model = wo.load_onnx(proto)
    first, second = model(x)[0].numpy(), model(x)[0].numpy()
    assert not np.array_equal(first, second)
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=deviation / 15)
    np.testing.assert_array_equal(wo.load_onnx(proto)(x)[0], first)


def test_a_bodys_lacks_are_listed():
    with pytest.raises(ValueError, match="Det: node making 'more'"):
        wo.load_onnx(model_of(LOOP % "more = Det(new)", FEEDS[0], NUMBERS | {"most": np.int64(1), "w": normal(6)}))
