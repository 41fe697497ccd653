"""What exporters spell out becomes the fused op, and what only looks like it does not."""

import numpy as np
import pytest

import wgpuops as wo
from support.onnx_models import assert_matches_runtime, i64, model_of, normal
from wgpuops.graph import plan, trace
from wgpuops.runtime import Capabilities

LOWEST = np.finfo(np.float32).min
NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "eps": 1e-5, "root2": 2**0.5, "rroot2": 0.5**0.5}
NUMBERS |= {"outer": 0.7978845608, "cubic": 0.044715, "lowest": LOWEST, "minus_inf": -np.inf}
ATTENTION = "scaled_dot_product_attention"


def ops_of(text, inputs, opset=17, outputs="y", **constants):
    numbers = {name: np.float32(value) for name, value in NUMBERS.items()}
    return assert_matches_runtime(model_of(text, inputs, numbers | constants, opset, outputs), inputs)


GELU = "s = Div(x, root2) e = Erf(s) g = Add(e, one) p = Mul(x, g) y = Mul(p, half)"


@pytest.mark.parametrize(
    "text",
    [
        GELU,
        "h = Mul(half, x) s = Mul(rroot2, x) e = Erf(s) g = Add(one, e) y = Mul(h, g)",
        "s = Div(x, root2) e = Erf(s) g = Add(e, one) p = Mul(half, g) y = Mul(x, p)",
        """h = Mul(x, half) c = Pow(x, three) d = Mul(c, cubic) s = Add(x, d) a = Mul(s, outer) t = Tanh(a)
        g = Add(t, one) y = Mul(h, g)""",
        """h = Mul(x, half) a = Mul(x, outer) b = Mul(x, cubic) c = Mul(b, x) d = Add(c, one) s = Mul(a, d) t = Tanh(s)
        g = Add(t, one) y = Mul(h, g)""",
    ],
)
def test_gelu(text):
    assert ops_of(text, {"x": normal(3, 8)}) == ["gelu"]


@pytest.mark.parametrize("change", [("root2", "two"), ("one", "two"), ("half", "two"), ("Mul(x, g)", "Mul(s, g)")])
def test_near_misses_of_gelu(change):
    assert "gelu" not in ops_of(GELU.replace(*change), {"x": normal(3, 8)})


LAYER_NORM = """m = ReduceMean <axes = [-1]> (x) d = Sub(x, m) p = Pow(d, two) v = ReduceMean <axes = [2]> (p)
    e = Add(v, eps) r = Sqrt(e) y = Div(d, r)"""


@pytest.mark.parametrize(
    "text",
    [
        LAYER_NORM,
        LAYER_NORM.replace("Pow(d, two)", "Mul(d, d)"),
        LAYER_NORM.replace("y = Div(d, r)", "again = Sub(x, m) i = Reciprocal(r) y = Mul(again, i)"),
        LAYER_NORM.replace("p = Pow(d", "c = Cast <to = 1> (d) p = Pow(c"),
        LAYER_NORM.replace("[-1]", "[1]").replace("[2]", "[1]"),
    ],
)
def test_layer_norm(text):
    assert ops_of(text, {"x": normal(2, 3, 8) + 2}) == ["layer_norm"]


def test_rms_norm():
    text = "p = Pow(x, two) v = ReduceMean(p, last) e = Add(v, eps) r = Sqrt(e) i = Div(one, r) y = Mul(x, i)"
    assert ops_of(text, {"x": normal(2, 3, 8)}, opset=18, last=i64(-1)) == ["rms_norm"]


@pytest.mark.parametrize(
    ("gain", "names"), [(normal(8), ["rms_norm"]), (normal(3, 1), ["rms_norm", "multiply"])], ids=["rows", "columns"]
)
def test_an_rms_norm_takes_in_a_gain_for_its_rows(gain, names):
    text = "p = Pow(x, two) v = ReduceMean(p, last) e = Add(v, eps) r = Sqrt(e) n = Div(x, r) y = Mul(gain, n)"
    assert ops_of(text, {"x": normal(2, 3, 8)}, opset=18, last=i64(-1), gain=gain) == names


@pytest.mark.parametrize(("joined", "is_turn"), [("n, a", True), ("n, b", False), ("m, b", False), ("a, n", False)])
def test_the_turn_of_rotary_embedding(joined, is_turn):
    text = f"a, b = Split <axis = -1> (x) n = Neg(b) m = Neg(a) y = Concat <axis = 2> ({joined})"
    assert ("concatenate" not in ops_of(text, {"x": normal(2, 3, 8)})) == is_turn


@pytest.mark.parametrize("change", [("[-1]", "[1]"), ("Div(d, r)", "Div(x, r)"), ("Sub(x, m)", "Sub(m, x)")])
def test_near_misses_of_layer_norm(change):
    assert "layer_norm" not in ops_of(LAYER_NORM.replace(*change), {"x": normal(2, 3, 8) + 2})


def test_a_float16_layer_norm_does_not_overflow_when_it_squares():
    x = np.float16([[[800, -800]]])
    model = wo.load_onnx(model_of(LAYER_NORM, {"x": x}, {"two": np.float16(2), "eps": np.float16(1e-5)}, 17))
    np.testing.assert_array_equal(model(x)[0], np.float16([[[1, -1]]]), strict=True)
    assert wo.verify(model, x).ok


def attention_inputs():
    keep = np.arange(5) < np.array([3, 0]).reshape(2, 1, 1, 1)
    inputs = {"q": normal(2, 3, 4, 8), "k": normal(2, 3, 8, 5), "v": normal(2, 3, 5, 8), "keep": keep}
    return inputs | {"mask": np.where(keep, 0, LOWEST).astype(np.float32), "bias": normal(3, 4, 5)}


WEIGHTED = "w = Softmax <axis = -1> (s) y = MatMul(w, v)"


@pytest.mark.parametrize(
    "text",
    [
        f"s = MatMul(q, k) {WEIGHTED}",
        f"p = MatMul(q, k) d = Div(p, three) s = Add(d, mask) {WEIGHTED}",
        f"a = Mul(q, half) b = Mul(k, rroot2) p = MatMul(a, b) c = Add(bias, p) s = Add(c, mask) {WEIGHTED}",
        f"p = MatMul(q, k) c = Add(p, bias) s = Where(keep, c, lowest) {WEIGHTED}",
        f"p = MatMul(q, k) s = Where(keep, p, zero) {WEIGHTED}",
        f"p = MatMul(q, k) s = Where(keep, p, minus_inf) {WEIGHTED}",
        f"p = MatMul(q, k) m = Where(keep, zero, minus_inf) s = Add(p, m) {WEIGHTED}",
        f"""p = MatMul(q, k) a = Where(keep, p, one) b = Add(a, bias) c = Less(bias, zero)
        s = Where(c, two, b) {WEIGHTED}""",
        f"p = MatMul(q, k) drop = Not(keep) s = Where(drop, lowest, p) {WEIGHTED}",
        """p = MatMul(q, k) m = Where(keep, zero, minus_inf) s = Add(p, m) w = Softmax <axis = 3> (s) n = IsNaN(w)
        z = Where(n, zero, w) y = MatMul(z, v)""",
    ],
)
def test_attention_even_where_a_row_is_wholly_masked(text):
    names = ops_of(text, attention_inputs())
    assert ATTENTION in names
    assert not {"matmul", "softmax", "multiply", "divide"} & set(names)


@pytest.mark.parametrize(
    "text",
    [
        f"s = MatMul(q, k) {WEIGHTED.replace('-1', '2')}",
        f"p = MatMul(q, k) c = Add(p, bias) s = Mul(c, two) {WEIGHTED}",
    ],
)
def test_near_misses_of_attention(text):
    assert ATTENTION not in ops_of(text, attention_inputs())


@pytest.mark.parametrize(
    "scores",
    [
        "t = Transpose <perm = [0, 1, 3, 2]> (k4) h = Mul(t, half) s = MatMul(q, h)",
        "s = com.microsoft.FusedMatMul <transB = 1, alpha = 0.5> (q, k4)",
    ],
)
@pytest.mark.parametrize(("keys_at", "values_at"), [(2, 2), (1, 1), (2, 1)])
def test_heads_that_are_repeated_in_runs_are_shared(scores, keys_at, values_at):
    text = f"""k2 = Unsqueeze(k, keys_at) k3 = Expand(k2, apart) k4 = Reshape(k3, merged)
        v2 = Unsqueeze(v1, values_at) v3 = Expand(v2, apart) v = Reshape(v3, merged) {scores} {WEIGHTED}"""
    inputs = {"q": normal(1, 4, 3, 8), "k": normal(1, 2, 5, 8), "v1": normal(1, 2, 5, 8, seed=1)}
    axes = {
        "keys_at": i64(keys_at),
        "values_at": i64(values_at),
        "apart": i64(1, 2, 2, 5, 8),
        "merged": i64(1, 4, 5, 8),
    }
    names = ops_of(text, inputs, **axes)
    assert (names[-1], len(names) == 1) == (ATTENTION, keys_at == values_at == 2)


@pytest.mark.parametrize("masking", ["s = Where(keep, p, lowest)", "s = Add(p, mask)"])
def test_a_masked_nan_is_hidden_by_a_choice_and_not_by_a_sum(masking):
    inputs = attention_inputs()
    inputs["k"][..., 4] = np.nan
    assert ATTENTION in ops_of(f"p = MatMul(q, k) {masking} {WEIGHTED}", inputs)


def test_a_norm_that_widens_float16_does_not_round_to_it():
    text = (
        "c = Cast <to = 1> (x) p = Mul(c, c) v = ReduceMean <axes = [1]> (p) e = Add(v, eps) r = Sqrt(e) y = Div(c, r)"
    )
    assert "rms_norm" in ops_of(text, {"x": normal(2, 8, dtype=np.float16)})


def test_attention_weights_can_still_be_an_output():
    assert "softmax" in ops_of(f"s = MatMul(q, k) {WEIGHTED}", attention_inputs(), outputs="y w")


@pytest.mark.parametrize(
    "keys",
    [
        "k = Transpose <perm = [0, 2, 3, 1]> (k1)",
        """k2 = Transpose <perm = [0, 2, 1, 3]> (k1) k3 = Reshape(k2, three_axes) k4 = Transpose <perm = [0, 2, 1]> (k3)
        k5 = Reshape(k4, four_axes) k = Mul(k5, half)""",
    ],
)
def test_self_attention_is_two_dispatches(keys):
    text = f"""
        q0 = MatMul(x, wq) q1 = Add(bq, q0) q2 = Mul(q1, half) q3 = Reshape(q2, heads)
        k0 = MatMul(x, wk) k1 = Reshape(k0, heads)
        v0 = MatMul(x, wv) v1 = Add(v0, bv) v2 = Reshape(v1, heads)
        q = Transpose <perm = [0, 2, 1, 3]> (q3) {keys}
        v = Transpose <perm = [0, 2, 1, 3]> (v2)
        s = MatMul(q, k) w = Softmax(s) a = MatMul(w, v) t = Transpose <perm = [0, 2, 1, 3]> (a) y = Reshape(t, rows)
    """
    weights = {name: normal(16, 16, seed=seed) / 4 for seed, name in enumerate(("wq", "wk", "wv"))}
    weights |= {"bq": normal(16), "bv": normal(16, seed=1), "heads": i64(0, 0, 2, 8), "rows": i64(0, 0, 16)}
    weights |= {"three_axes": i64(-1, 12, 8), "four_axes": i64(2, 2, 8, 12)}
    inputs = {"x": normal(2, 12, 16)}
    model = model_of(text, inputs, weights | {"half": np.float32(0.5)})
    assert_matches_runtime(model, inputs)
    origins = plan(trace(wo.load_onnx(model), **inputs), Capabilities()).origins
    assert [each.ops for each in origins] == ["linear", ATTENTION]
