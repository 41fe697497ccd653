"""Attention over a cache, rotary embedding and the choice of a token."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgpuops as wo
from support.calls import Call, assert_close, f32, sample
from support.running import check, checked_device, layouts, place, widths
from wgpuops.reference import DEFINITIONS

ATTENTION = "scaled_dot_product_attention"


@st.composite
def cached_attentions(draw):
    """What lies past each sample's length is NaN."""
    queries, keys = draw(st.sampled_from([1, 1, 3, 37])), draw(st.sampled_from([70, 1, 9, 600]))
    size, value_size = draw(st.sampled_from([(64, 64), (8, 20), (136, 4), (6, 6), (260, 8)]))
    heads, shared = draw(st.sampled_from([(2, 3), (1, 5), (2, 1)]))
    dtype = draw(st.sampled_from([np.float16, np.float32]))
    key, value = sample((2, heads, keys, size), dtype, 1), sample((2, heads, keys, value_size), dtype, 2)
    options = {"is_causal": draw(st.sampled_from(["end", False, True])), "enable_gqa": True}
    if shape := draw(st.sampled_from([(2, 1), (1,), None])):
        lengths = options["key_lengths"] = np.array([draw(st.integers(0, keys)) for _ in range(shape[0])]).reshape(
            shape
        )
        key, value = (np.where(np.arange(keys)[:, None] < lengths[..., None, None], x, np.nan) for x in (key, value))
    if kind := draw(st.sampled_from([None, np.bool_, np.float32])):
        options["attn_mask"] = sample((heads * shared, queries, keys), kind, 3)
    return Call(ATTENTION, sample((2, heads * shared, queries, size)), key, value, **options)


def check_cached_attention(data):
    limits = data.draw(widths) | data.draw(st.sampled_from([{}, {"f16": False, "subgroup_size": 1}]))
    with wo.use(checked_device(**limits)):
        check(data.draw(cached_attentions()), *(data.draw(layouts) for _ in range(3)))


@settings(max_examples=settings().max_examples // 5)
@given(st.data())
def test_a_few_attentions_over_a_cache(data):
    check_cached_attention(data)


@pytest.mark.slow
@given(st.data())
def test_any_attention_over_a_cache(data):
    check_cached_attention(data)


@pytest.mark.parametrize("lengths", [None, 11])
@pytest.mark.parametrize("causal", [False, True, "end"])
def test_a_cache_in_separate_steps(causal, lengths):
    query, key, value = sample((2, 5, 260)), sample((1, 14, 260), seed=1), sample((1, 14, 3), seed=2)
    key[:, lengths or 14 :] = value[:, lengths or 14 :] = np.nan
    check(Call(ATTENTION, query, key, value, is_causal=causal, key_lengths=lengths))


def test_the_definition_is_pytorchs_on_the_valid_keys():
    torch = pytest.importorskip("torch")
    query, key, value = sample((2, 3, 8)), sample((2, 9, 8), seed=1), sample((2, 9, 8), seed=2)
    valid = map(torch.tensor, (query, key[:, :7], value[:, :7]))
    expected = torch.nn.functional.scaled_dot_product_attention(*valid, torch.ones(3, 7, dtype=bool).tril(4))
    assert_close(expected.numpy(), DEFINITIONS[ATTENTION](query, key, value, is_causal="end", key_lengths=7))


@pytest.mark.parametrize("length", [-1, 6, 2**32 + 1])
@pytest.mark.parametrize("held", [int, wo.array])
def test_a_length_outside_the_cache_raises(length, held):
    x = wo.ones((5, 4))
    with pytest.raises(IndexError, match=f"key length {length} is out of range.* below 6"):
        wo.scaled_dot_product_attention(x[:1], x, x, key_lengths=held(length)).numpy()


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("dtype", "pairs", "layout"), [(np.float32, 8, "transposed"), (np.float16, 3, "inset")])
def test_rotary_embedding(interleaved, dtype, pairs, layout):
    x, angles = sample((2, 3, 5, 16), dtype), sample((2, 1, 5, pairs))
    check(Call("rotary_embedding", x, np.cos(angles), np.sin(angles), interleaved=interleaved), layout, dtype=dtype)


def test_rotary_embedding_multiplies_complex_numbers():
    x, angles = sample((5, 8)), sample((5, 4))
    turned = wo.rotary_embedding(x, np.cos(angles), np.sin(angles), interleaved=True)
    assert_close(turned, (x.view(np.complex64) * np.exp(1j * angles)).view(np.float32))


def assert_drawn_by(weights, logits, draws=4000, **options):
    drawn = wo.sample_logits(wo.broadcast_to(logits, (draws, 5)), **options, seed=1).numpy()
    shares, chances = np.bincount(drawn, minlength=5) / draws, np.divide(weights, sum(weights))
    assert np.all(np.abs(shares - chances) <= 4 * np.sqrt(chances * (1 - chances) / draws))


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [1, 4, 0, 3, 2]),
        ({"temperature": 0.5}, [1, 16, 0, 9, 4]),
        ({"top_k": 3}, [0, 4, 0, 3, 2]),
        ({"top_p": 0.65}, [0, 4, 0, 3, 0]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4, 0, 3, 0]),
        ({"top_p": 0.0}, [0, 1, 0, 0, 0]),
        ({"temperature": 0.0, "top_p": 0.9}, [0, 1, 0, 0, 0]),
    ],
)
@pytest.mark.parametrize("held", [float, wo.array])
def test_tokens_are_drawn_as_often_as_their_probabilities_say(options, weights, held):
    with np.errstate(divide="ignore"):
        logits = np.log(f32(1, 4, 0, 3, 2)) + 30
    options = {name: value if name == "top_k" else held(value) for name, value in options.items()}
    assert_drawn_by(weights, logits, **options)


@pytest.mark.parametrize("options", [{}, {"top_k": 4}, {"top_p": 0.999}])
@pytest.mark.parametrize(("shift", "temperature"), [(20, 1e-6), (1e7, 1.0), (-1e9, 1.0)])
def test_draws_do_not_depend_on_how_far_the_logits_are_from_zero(options, shift, temperature):
    logits = f32(0, 2, -np.inf, 2, 1) + np.float32(shift)
    weights = np.exp((logits.astype(np.float64) - logits.max()) / temperature)
    assert_drawn_by(weights, logits, temperature=temperature, **options)


@pytest.mark.parametrize("options", [{}, {"top_k": 4}, {"top_p": 0.999}])
def test_the_first_nan_or_else_infinity_is_drawn(options):
    logits = f32([0, np.inf, 2, np.nan, np.nan], [0, 1, np.inf, 2, np.inf], [-np.inf] * 5)
    assert wo.sample_logits(logits, **options, seed=1).tolist() == logits.argmax(1).tolist()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (Call(ATTENTION, *[sample((2, 3, 4))] * 3, key_lengths=1.0), TypeError, "key_lengths must be integers"),
        (Call(ATTENTION, *[sample((2, 3, 4))] * 3, key_lengths=[[1], [1]]), ValueError, "key_lengths of shape"),
        (Call(ATTENTION, *[sample((2, 3, 4))] * 3, is_causal="start"), TypeError, "is_causal must be"),
        (Call("rotary_embedding", *[sample((3, 4))] * 3), ValueError, "at most D / 2"),
        (Call("rotary_embedding", sample((3, 4)), *[sample((2, 1, 2))] * 2), ValueError, "do not broadcast"),
        (Call("sample_logits", sample((3,)), -1, seed=0), ValueError, "temperature must be from 0"),
        (Call("sample_logits", sample((3,)), top_p=np.nan, seed=0), ValueError, "top_p must be from 0 to 1"),
        (Call("sample_logits", sample((3,)), top_k=0, seed=0), ValueError, "top_k must be at least 1"),
        (Call("sample_logits", sample((3, 0)), seed=0), ValueError, "at least one class"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=f"{call.op}: .*{message}"):
        call.apply(getattr(wo, call.op))


@pytest.mark.parametrize(("bits", "limits"), [(4, {}), (8, {"max_binding_bytes": 2048, "binding_alignment": 256})])
def test_rows_of_a_quantized_table(bits, limits):
    table, indices = wo.quantize(sample((70, 45)), bits, 16, scale_dtype=np.float16), np.array([[69, 0], [-1, 17]])
    with wo.use(checked_device(**limits)):
        rows = table.dequantize().numpy()
        assert_close(wo.take(table, place(indices, "transposed"), 0), rows[indices])
        assert_close(wo.compile(lambda ids: wo.embedding(ids, table) * 2)(np.array(33)), rows[33] * 2)
        assert wo.verify(lambda ids: wo.take(table, ids, 0), indices)
        with pytest.raises(IndexError, match="take: index 70 is out of range"):
            wo.take(table, wo.array([70]), 0).numpy()
        with pytest.raises(ValueError, match="axis must be 0"):
            wo.take(table, [0], 1)


@pytest.mark.parametrize("temperature", [np.nan, -1.0])
def test_a_temperature_on_the_gpu_that_is_out_of_range_gives_the_likeliest(temperature):
    assert wo.sample_logits(wo.array([1.0, 9.0, 8.9]), wo.array(temperature), seed=0).item() == 1
