"""What decoding fuses: sibling products, norms and gates in a product, and a cache's writes in its attention."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgpuops as wo
from support.calls import assert_close, sample
from support.running import checked_device, widths
from wgpuops.graph import interpret, plan, trace
from wgpuops.runtime import Capabilities

PLAIN = {"f16": False, "subgroup_size": 1, "fixed_subgroups": False, "max_storage_buffers": 8, "registers": 104}
devices = st.builds(lambda a, b: a | b, widths, st.sampled_from([{}, PLAIN]))


def dispatches(function, *inputs, limits=None):
    return len(plan(trace(function, *inputs), limits or Capabilities()).launches)


def check(function, *inputs, count=None, **limits):
    """Against the float64 definitions, which know nothing of fusion."""
    with wo.use(checked_device(**limits)) as device:
        expected = interpret(trace(function, *inputs), inputs)
        if count is not None:
            assert dispatches(function, *inputs, limits=device.capabilities) == count
        results = wo.compile(function)(*(x.copy() for x in inputs))
        for result, wanted in zip(results if isinstance(results, tuple) else [results], expected, strict=True):
            assert_close(result, wanted)


def weight(kind, outputs, inputs, seed):
    values = sample((outputs, inputs), seed=seed) / 8
    if kind in ("rows", "columns"):
        return np.asarray(values, np.float16, "C" if kind == "rows" else "F")
    return wo.quantize(values, int(kind[0]), 16, symmetric=kind.endswith("s"), scale_dtype=np.float16)


@st.composite
def gated_rows(draw):
    kind = draw(st.sampled_from(["4s", "rows", "8", "columns", "4", "8s"]))
    outputs = draw(st.sampled_from([40, 4] if kind == "columns" else [40, 1, 19]))
    inputs = draw(st.sampled_from([64, 2500, 12] + [67] * kind[0].isdigit()))
    gain, bias = (draw(st.sampled_from([sample((size,), seed=5), None])) for size in (inputs, outputs))
    gate, up = (weight(kind, outputs, inputs, seed) for seed in (1, 2))
    x = sample(draw(st.sampled_from([(1, inputs), (inputs,), (1, 1, inputs)])))

    shift, mean = draw(st.sampled_from([(None, None), (sample((inputs,), seed=6), 1000), (None, 0)]))

    def function(x):
        normal = wo.rms_norm(x, inputs, gain, 1e-3) if mean is None else wo.layer_norm(x, inputs, gain, shift)
        return wo.silu(wo.linear(normal, gate, bias)) * wo.linear(normal, up)

    return function, x + (mean or 0)


def check_gated_row(data):
    limits = data.draw(devices)
    check(*data.draw(gated_rows()), count=None if "registers" in limits else 1, **limits)


@settings(max_examples=settings().max_examples // 5)
@given(st.data())
def test_a_few_normed_and_gated_rows(data):
    check_gated_row(data)


@pytest.mark.slow
@given(st.data())
def test_any_normed_and_gated_row(data):
    check_gated_row(data)


W, OTHER = weight("rows", 32, 32, 1), weight("rows", 32, 32, 2)


def _read_elsewhere(x):
    normal = wo.rms_norm(x, 32)
    return wo.linear(normal, W), normal.sum()


def _written_between(x):
    normal = wo.rms_norm(x, 32)
    x[0, :5] = 9
    return wo.linear(normal, W), x * 1


def _stored_over_its_input(x):
    x[...] = wo.linear(wo.rms_norm(x, 32), W)
    return x * 1


def _written_between_a_pair(x):
    gate = wo.relu(wo.linear(x, W))
    x[0, :5] = 9
    return gate * wo.linear(x, OTHER)


def _added_to_its_norm(x):
    normal = wo.rms_norm(x, 32)
    return wo.linear(normal, W) + normal


def _gate_is_a_result(x):
    gate = wo.linear(x, W)
    return gate * wo.linear(x, OTHER), gate


@pytest.mark.parametrize(
    "function",
    [
        _read_elsewhere,
        _written_between,
        _stored_over_its_input,
        _written_between_a_pair,
        _added_to_its_norm,
        _gate_is_a_result,
        lambda x: wo.linear(x, W)[:, ::-1] * wo.linear(x, OTHER),
        lambda x: wo.linear(wo.rms_norm(x.reshape(2, 16), 16).reshape(1, 32), W),
        lambda x: (wo.linear(x, W) > 0) * wo.linear(x, OTHER),
    ],
)
def test_what_must_not_join_a_row_is_left_alone(function):
    check(function, sample((1, 32)))


def test_each_reader_of_a_norm_takes_it_in():
    def function(x):
        normal = wo.rms_norm(x, 32)
        return wo.relu(wo.linear(normal, W)), wo.tanh(normal @ OTHER)

    check(function, sample((1, 32)), count=2)


@pytest.mark.parametrize("kind", ["rows", "4"])
def test_sibling_products_merge_for_any_number_of_rows(kind):
    first, second, third = (weight(kind, outputs, 32, seed) for seed, outputs in enumerate((32, 16, 16)))
    bias = sample((16,))

    def function(x):
        products = wo.linear(x, first), wo.linear(x, second) + bias, wo.linear(x, third, bias * 2)
        query, key, value = (each.reshape(2, x.shape[1], -1, 8).swapaxes(1, 2) for each in products)
        return wo.scaled_dot_product_attention(query, key, value, enable_gqa=True).swapaxes(1, 2)

    assert dispatches(function, sample((2, 9, 32))) == 2
    compiled = wo.compile(function, sizes={"x": (2, wo.Size(5, 64), 32)})
    for length in (9, 14):
        x = sample((2, length, 32))
        assert_close(compiled(x), interpret(trace(function, x), [x])[0])


def test_a_sibling_stays_apart_where_merging_would_cost_it_an_epilogue():
    def function(x):
        return wo.linear(x, W[:5], sample((5,))).sum(1), (x @ OTHER[:, :3]).sum(1), wo.relu(x @ W)

    check(function, sample((6, 32)), count=4)


def test_integers_that_are_added_to_siblings_are_no_bias():
    x, shifts = sample((3, 32)), np.arange(32)
    results = wo.compile(lambda x: [(wo.linear(x, each) + shifts).sum(0) for each in (W, OTHER)])(x)
    for result, each in zip(results, (W, OTHER), strict=True):
        assert_close(result, (x.astype(np.float64) @ each.T + shifts).sum(0))


def test_siblings_whose_readers_cross_their_rows_stay_apart():
    def function(x):
        return wo.cumsum(wo.linear(x, W).reshape(-1)), wo.linear(x, OTHER).sum(0), (x @ W.T[:, ::2]).max(1)

    check(function, sample((3, 32)), count=5)


def decoder(store, shape=(2, 2, 40, 16), dtype=np.float16, interleaved=False, **options):
    """`store(keys, values, key, value, position)` writes the caches, which are the halves of one argument."""
    angles = sample((shape[-1] // 2,))

    def step(query, key, value, caches, position):
        query, key = (
            wo.rotary_embedding(x, np.cos(angles), np.sin(angles), interleaved=interleaved) for x in (query, key)
        )
        keys, values = caches[0], caches[1]
        store(keys, values, key, value, position)
        settings = {"enable_gqa": True, "key_lengths": position + 1, **options}
        return wo.scaled_dot_product_attention(query, keys, values, **settings), caches * 1

    batch, heads, _, size = shape
    new = [sample((batch, count, 1, size), seed=seed) for seed, count in enumerate((3 * heads, heads, heads))]
    return step, *new, sample((2, *shape), dtype, 4)


def at_an_array(keys, values, key, value, position):
    keys[:, :, position[None]] = key
    values[:, :, position[None]] = value


def at_a_number(keys, values, key, value, position):
    keys[:, :, 7:8] = key
    values[:, :, 7] = value[:, :, 0]


def read_between(keys, values, key, value, position):
    keys[:, :, position[None]] = key
    values[:, :, position[None]] = keys.sum(2, keepdims=True) / 64


def at_two_places(keys, values, key, value, position):
    keys[:, :, position[None]] = key
    values[:, :, position[None] - 1] = value


def one_head_only(keys, values, key, value, position):
    keys[:, :1, position[None]] = key[:, :1]
    values[:, :1, position[None]] = value[:, :1]


def check_step(step, *inputs, **limits):
    """Rounding a key to float16 may go either way, so the definition attends to the cache as it was written."""
    with wo.use(checked_device(**limits)):
        result, caches = wo.compile(step)(*(x.copy() for x in inputs))
        expected, written = interpret(trace(step, *inputs), inputs)
        assert_close(caches, written)
        assert_close(result.astype(caches.dtype), expected)


@pytest.mark.parametrize(
    ("store", "joins"),
    [(at_an_array, True), (at_a_number, True), (read_between, False), (at_two_places, False), (one_head_only, False)],
)
def test_writes_join_the_attention_only_where_that_is_the_same(store, joins):
    step, *inputs = decoder(store, dtype=np.float32)
    inputs.append(np.array(12))
    check_step(step, *inputs)
    origins = plan(trace(step, *inputs), Capabilities(max_storage_buffers=32)).origins
    (ops,) = (each.ops for each in origins if "attention" in each.ops)
    assert (ops.count("scatter") + ops.count("assign"), ops.count("rotate")) == ((2, 2) if joins else (0, 1))


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(st.data(), st.sampled_from([(1, 1, 4200, 64), (2, 2, 40, 16), (1, 2, 640, 200)]), st.booleans())
def test_any_step_of_a_decoder(data, shape, interleaved):
    options = data.draw(st.sampled_from([{}, {"key_lengths": None}, {"attn_mask": sample((shape[2],), np.bool_)}]))
    dtype, store = (
        data.draw(st.sampled_from([np.float16, np.float32])),
        data.draw(st.sampled_from([at_an_array, at_a_number])),
    )
    position = np.array(data.draw(st.sampled_from([shape[2] - 1, 0, 33])))
    check_step(*decoder(store, shape, dtype, interleaved, **options), position, **data.draw(devices))


def test_a_position_past_the_cache_raises_and_writes_nothing():
    step, *new, caches = decoder(at_an_array, key_lengths=3)
    held = wo.array(caches)
    with pytest.raises(IndexError, match="index 40 is out of range"):
        wo.compile(step)(*new, held, wo.array(40))[0].numpy()
    assert np.array_equal(held.numpy(), caches)
