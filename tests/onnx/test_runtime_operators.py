"""ONNX Runtime's own operators, against ONNX Runtime.

Drawn cases go through the ops' float64 definitions, which takes no compiling. Some of each kind run on the device too.
"""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

import wgpuops as wo
from support.onnx_models import assert_near, check, i64, model_of, node_model, normal, one_node, runtime_results
from wgpuops.graph import interpret, trace
from wgpuops.onnx import UnsupportedModelError

GROUPED, MULTI_HEAD = "com.microsoft.GroupQueryAttention", "com.microsoft.MultiHeadAttention"
PROJECTED = "com.microsoft.Attention"
FLAGS = st.integers(0, 1)


def by_definition(proto, inputs):
    model = wo.load_onnx(proto)
    arrays = [each for name, each in inputs.items() if name not in model._settings]
    return interpret(trace(model, **inputs), arrays)


def agree(op, inputs, outputs="y", **attributes):
    proto, named = node_model(op, inputs, outputs, **attributes)
    for actual, expected in zip(by_definition(proto, named), runtime_results(proto, named), strict=True):
        assert_near(actual, expected, 1e-4)


def maybe(data, value):
    return value if data.draw(st.booleans()) else None


def one_of(data, *values):
    return data.draw(st.sampled_from(values))


@pytest.mark.parametrize("op", ["Gelu", "BiasGelu", "FastGelu", "QuickGelu"])
def test_gelus(op):
    check(f"com.microsoft.{op}", [normal(2, 4), *[normal(4)] * (op in ("BiasGelu", "FastGelu"))])


def test_norms():
    inputs = [normal(1, 2, 8), normal(1, 2, 8, seed=1), normal(8), normal(8, seed=1)]
    check("com.microsoft.SkipLayerNormalization", [*inputs, normal(8, seed=2)], "y   sum", epsilon=1e-5)
    check("com.microsoft.SkipSimplifiedLayerNormalization", inputs, "y   sum", epsilon=1e-5)
    agree("SimplifiedLayerNormalization", [normal(2, 3, 4), normal(3, 4)], "y factor", axis=1)


@given(st.data())
def test_norms_of_a_sum(data):
    is_simple, skip = data.draw(st.booleans()), normal(*one_of(data, (2, 3, 8), (1, 3, 8), (3, 8)), seed=1)
    inputs = [normal(2, 3, 8), skip, normal(8), *[maybe(data, normal(8, seed=each)) for each in range(2 - is_simple)]]
    op = f"com.microsoft.Skip{'Simplified' * is_simple}LayerNormalization"
    agree(op, inputs, one_of(data, "y", "y   sum"), epsilon=one_of(data, None, 0.5))


@given(st.data())
def test_embeddings_and_their_norm(data):
    has_segments, ids = data.draw(st.booleans()), i64([1, 4, 0], [2, 2, 3]).astype(np.int32)
    segments, table = (ids % 2, normal(2, 8)) if has_segments else (None, None)
    inputs = [ids, segments, normal(5, 8), normal(6, 8), table, normal(8), normal(8, seed=1)]
    inputs += [maybe(data, np.int32([[1, 1, 0], [1, 1, 1]])), one_of(data, None, ids + 1, ids[:1])]
    agree("com.microsoft.EmbedLayerNormalization", inputs, one_of(data, "y lengths", "y lengths sum"))


@given(st.data())
def test_products_of_transposed_operands(data):
    attributes, operands = {"alpha": one_of(data, 1.0, -0.3)}, []
    for side, x in (("A", normal(2, 3, 4, 5)), ("B", normal(2, 3, 5, 6))):
        attributes |= {f"trans{side}": (turned := data.draw(FLAGS)), f"transBatch{side}": (inside := data.draw(FLAGS))}
        x = x.swapaxes(2, 3) if turned else x
        operands.append(np.ascontiguousarray(np.moveaxis(x, 2, 0) if inside else x))
    agree("com.microsoft.FusedMatMul", operands, **attributes)


def test_a_float16_product_is_scaled_before_it_is_rounded():
    x = np.full((1, 4), 200, np.float16)
    proto, named = node_model("com.microsoft.FusedMatMul", [x, x], alpha=1 / 16, transB=1)
    np.testing.assert_array_equal(wo.load_onnx(proto)(**named)[0].numpy(), np.float16([[10_000]]), strict=True)


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "Tanh", "Softplus"])
def test_a_product_with_its_activation(activation):
    settings = {"activation_alpha": 0.3, "activation_beta": 0.4, "transB": 1, "beta": 2.0}
    agree("com.microsoft.FusedGemm", [normal(2, 3), normal(4, 3), normal(4)], activation=activation, **settings)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_products_of_8_bit_weights(dtype, rng):
    weight, scales, bias = rng.integers(60, size=(16, 3)).astype(dtype), np.float32([0.5, 1, 2]), normal(3)
    zeros, codes = np.array([3, 0, 40], dtype), rng.integers(256, size=(2, 16), dtype=np.uint8)
    for op, x, others in (
        ("com.microsoft.DynamicQuantizeMatMul", normal(2, 16), (weight, scales, zeros, bias)),
        ("com.microsoft.MatMulIntegerToFloat", codes, (weight, np.float32([0.1]), scales, np.uint8([7]), zeros, bias)),
    ):
        agree(op, [x, *others])
        proto = one_node(op, x, *others)
        assert "quantized_linear" in [node.op.name for node in trace(wo.load_onnx(proto), x).nodes]
        assert_near(by_definition(proto, {"x": x})[0], runtime_results(proto, {"x": x})[0])


def table_model(data, scales, zeros, indices, **attributes):
    constants = {"data": data, "scales": scales} | ({} if zeros is None else {"zeros": zeros})
    inputs = ["data", "x", *list(constants)[1:]]
    node = helper.make_node("GatherBlockQuantized", inputs, ["y"], domain="com.microsoft", block_size=16, **attributes)
    return model_of([node], {"x": indices}, constants)


@given(st.data())
def test_tables_quantised_in_blocks(data):
    rng, dtype = np.random.default_rng(0), one_of(data, np.uint8, ml_dtypes.int4, ml_dtypes.uint4)
    shape = one_of(data, (5, 32), (5, 48), (20, 24), (5, 3, 32))
    bits, axis, blocked = one_of(data, 4, 8), 0, len(shape) - 1
    if dtype != np.uint8:
        bits, axis, blocked = 4, *(data.draw(st.integers(-len(shape), len(shape) - 1)) for _ in range(2))
    blocks = list(shape)
    blocks[blocked] = -(-shape[blocked] // 16)

    def codes(shape):
        if dtype == np.uint8:
            return rng.integers(256, size=(*shape[:-1], -(-shape[-1] * bits // 8)), dtype=dtype)
        return (rng.integers(16, size=shape) - 8 * (dtype == ml_dtypes.int4)).astype(dtype)

    indices, scales = one_of(data, i64([2, -1], [0, 2]), np.array(1), np.int32([-3])), normal(*blocks)
    settings = {"bits": bits, "gather_axis": axis, "quantize_axis": blocked}
    proto = table_model(codes(shape), scales, maybe(data, codes(blocks)), indices, **settings)
    assert_near(by_definition(proto, {"x": indices})[0], runtime_results(proto, {"x": indices})[0])


def test_a_quantised_table_gives_zeros_out_of_range_and_its_scales_dtype():
    indices, scales = i64(1, 2, -2, -3), np.float16([[0.5], [2]])
    model = wo.load_onnx(table_model(np.full((2, 8), 0xB9, np.uint8), scales, None, indices))
    expected = np.float16([[2, 6], [0, 0], [0.5, 1.5], [0, 0]])
    np.testing.assert_array_equal(model(indices)[0].numpy(), np.tile(expected, 8), strict=True)


@given(st.data())
def test_rotary_embedding(data):
    x, width = one_of(data, normal(2, 3, 32), normal(2, 2, 3, 16)), one_of(data, 0, 8, 16)
    positions, tables = one_of(data, i64(2), i64([0, 4, 2], [5, 1, 1])), normal(2, 6, width // 2 or 8)
    settings = {"interleaved": data.draw(FLAGS), "rotary_embedding_dim": width, "num_heads": 2 if width else 0}
    agree("com.microsoft.RotaryEmbedding", [x, positions, *tables], **settings)


@pytest.mark.parametrize("positions", [i64(4), i64([0, -1, 2])])
def test_a_position_outside_the_table_raises(positions):
    with pytest.raises(IndexError, match=r"position (6|-1) is out of range"):
        check("com.microsoft.RotaryEmbedding", [normal(1, 3, 16), positions, normal(6, 4), normal(6, 4, seed=1)])


@pytest.mark.parametrize("positions", [i64([2]), i64(0, 1, 2)])
def test_positions_are_one_offset_or_one_for_each_token(positions):
    with pytest.raises(ValueError, match=r"position_ids must be one offset or have shape \(1, 3\)"):
        check("com.microsoft.RotaryEmbedding", [normal(1, 3, 16), positions, normal(6, 4), normal(6, 4, seed=1)])


def test_a_negative_position_raises_in_the_standards_rotary_embedding_too():
    with pytest.raises(IndexError, match="position -1 is out of range"):
        check("RotaryEmbedding", [normal(1, 2, 3, 8), *normal(2, 6, 4), i64([0, -1, 2])], opset=23)


def grouped_inputs(past, count, packed=False, batch=1, spare=0):
    parts = [normal(batch, count, 64), normal(batch, count, 32), normal(batch, count, 32, seed=1)]
    parts = [np.concatenate(parts, 2), None, None] if packed else parts
    caches = np.pad(normal(2, batch, 2, past, 16), [(0, 0)] * 3 + [(0, spare), (0, 0)])
    return [*parts, *caches, np.full(batch, past + count - 1, np.int32), np.array(past + count, np.int32)]


@given(st.data())
def test_grouped_query_attention(data):
    past, count, batch = one_of(data, (0, 1, 2), (0, 3, 2), (4, 1, 2), (4, 1, 1), (4, 2, 1))
    inputs = grouped_inputs(past, count, data.draw(st.booleans()), batch, one_of(data, 0, 0, 5))
    if batch > 1 and past and data.draw(st.booleans()):  # The second sample's prompt was shorter.
        inputs[5][1] -= 2
        inputs[3][1, :, 2:] = inputs[4][1, :, 2:] = 0
    rotary, causal = data.draw(FLAGS), one_of(data, None, None, 0)
    tables = normal(2, 12, 8) if rotary else (None, None)
    positions = maybe(data, np.arange(batch * count).reshape(batch, count) * 2 + 1) if rotary else None
    bias = maybe(data, normal(one_of(data, 1, batch), one_of(data, 1, 4), count, past + count))
    settings = {
        "do_rotary": rotary,
        "rotary_interleaved": data.draw(FLAGS),
        "causal": causal,
        "local_window_size": None if causal == 0 else one_of(data, -1, 1, 2),
        "scale": one_of(data, None, 0.5),
        "softcap": one_of(data, 0.0, 0.0, 3.0),
        "smooth_softmax": one_of(data, 0, 0, 1),
    }
    inputs += [*tables, positions, bias, one_of(data, None, None, normal(4))]
    agree(GROUPED, inputs, "y k v", num_heads=4, kv_num_heads=2, **settings)


@pytest.mark.parametrize(
    ("sizes", "attributes"),
    [
        ((0, 3), {"do_rotary": 1}),
        ((4, 1, True, 2, 3), {"do_rotary": 1, "softcap": 3.0}),
        ((4, 2), {"local_window_size": 2}),
    ],
)
def test_grouped_query_attention_on_the_device(sizes, attributes):
    inputs = [*grouped_inputs(*sizes), *list(normal(2, 9, 8)) * ("do_rotary" in attributes)]
    check(GROUPED, inputs, "y k v", 1e-4, num_heads=4, kv_num_heads=2, **attributes)


@given(st.data())
def test_a_sliding_cache(data):
    window, size = one_of(data, (1, 1), (3, 3), (3, 5))
    past, count, batch = data.draw(st.integers(0, 12)), *one_of(data, (1, 2), (1, 1), (2, 1), (7, 1))
    inputs = grouped_inputs(past, count, batch=batch)
    inputs[3:5] = normal(2, batch, 2, size, 16)
    inputs[5][1:] -= min(past, 2)
    inputs += [*normal(2, 20, 8), None, maybe(data, normal(1, 4, count, past + count))]
    settings = {"sliding_window_cache": 1, "local_window_size": window, "softcap": one_of(data, 0.0, 3.0)}
    proto, named = node_model(GROUPED, inputs, "y k v", num_heads=4, kv_num_heads=2, do_rotary=1, **settings)
    (y, *caches), (expected, *theirs) = by_definition(proto, named), runtime_results(proto, named)
    assert_near(y, expected, 1e-4)
    for sample, held in enumerate(inputs[5] + 1):
        while held > size:
            held -= size - window + 1
        for actual, wanted in zip(caches, theirs, strict=True):
            assert_near(actual[sample, :, :held], wanted[sample, :, :held])


@pytest.mark.parametrize("last", [-1, 5])
def test_a_last_position_outside_the_cache_raises(last):
    inputs = grouped_inputs(4, 1)
    inputs[5][0] = last
    proto, named = node_model(GROUPED, inputs, "y k v", num_heads=4, kv_num_heads=2)
    with pytest.raises(IndexError, match=r"GroupQueryAttention node .* is out of range"):
        wo.load_onnx(proto)(**named)[0].numpy()


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_layer_that_shares_anothers_cache(count):
    inputs = grouped_inputs(5 - count, count)
    inputs[1:5] = *normal(2, 1, 0, 32), *normal(2, 1, 2, 5, 16)
    agree(GROUPED, [*inputs, *normal(2, 9, 8)], "y k v", num_heads=4, kv_num_heads=2, do_rotary=1)


def test_a_first_prompt_is_padded_on_the_right():
    inputs = grouped_inputs(0, 4, batch=2)
    inputs[5][0] = 1
    proto, named = node_model(GROUPED, [*inputs, *normal(2, 9, 8)], "y k v", num_heads=4, kv_num_heads=2, do_rotary=1)
    for actual, expected in zip(by_definition(proto, named), runtime_results(proto, named), strict=True):
        assert_near(actual[0, ..., :2, :], expected[0, ..., :2, :])
        assert_near(actual[1], expected[1])


def test_grouped_query_attention_normalises_each_head():
    """ONNX Runtime does this only on GPUs, so it gets the heads normalised."""
    inputs, gains = [*grouped_inputs(4, 2), *normal(2, 9, 8)], normal(2, 16)
    settings = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    ours = node_model(GROUPED, [*inputs, *[None] * 5, *gains], "y k v", qk_norm_epsilon=0.5, **settings)
    for place, gain in enumerate(gains):
        heads = inputs[place].reshape(1, 2, -1, 16)
        inputs[place] = (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 0.5) * gain).reshape(1, 2, -1)
    for pair in zip(
        by_definition(*ours), runtime_results(*node_model(GROUPED, inputs, "y k v", **settings)), strict=True
    ):
        assert_near(*pair)


def padding_masks(queries, keys):
    kept = np.random.default_rng(0).integers(2, size=(2, queries, keys), dtype=np.int32)
    kept[..., 0] = 1
    return None, np.int32([keys, 1]), kept[:, 0].copy(), kept


@given(st.data())
def test_multi_head_attention(data):
    (past, queries, new), depth = one_of(data, (0, 3, 3), (0, 3, 5), (0, 1, 4), (4, 1, 1), (4, 2, 2)), 8
    is_split = not past and data.draw(st.booleans())
    width = depth if past or is_split else one_of(data, depth, 4)
    pair = [
        normal(2, 2, new, each, seed=1) if is_split else normal(2, new, 2 * each, seed=1) for each in (depth, width)
    ]
    bias = maybe(data, normal(one_of(data, 1, 2), one_of(data, 1, 2), queries, past + new))
    inputs = [normal(2, queries, 16), *pair, maybe(data, normal(32 + 2 * width))]
    inputs += [
        one_of(data, *padding_masks(queries, past + new)),
        bias,
        *list(normal(2, 2, 2, past, depth)) * (past > 0),
    ]
    settings = {"scale": one_of(data, None, 0.5), "mask_filter_value": one_of(data, None, -2.0)}
    causal, outputs = (
        data.draw(FLAGS) * (queries in (1, new)),
        "y" if is_split else one_of(data, "y k v", "y k v" if past else "y"),
    )
    agree(MULTI_HEAD, inputs, outputs, num_heads=2, unidirectional=causal, **settings)


def test_causal_attention_needs_a_key_for_each_query():
    with pytest.raises(ValueError, match="a new key for each query"):
        check(MULTI_HEAD, [normal(1, 2, 8), *normal(2, 1, 3, 8)], num_heads=2, unidirectional=1)


def test_multi_head_attention_gives_its_scores():
    inputs = [*normal(3, 2, 3, 16), None, np.int32([5, 2]), normal(1, 2, 3, 5), *normal(2, 2, 2, 2, 8)]
    proto, named = node_model(MULTI_HEAD, inputs, "y k v scores", num_heads=2, mask_filter_value=-3.0)
    proto.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    for pair in zip(wo.load_onnx(proto)(**named), runtime_results(proto, named), strict=True):
        assert_near(*pair)


def test_multi_head_attention_on_packed_inputs():
    """ONNX Runtime takes these only on GPUs, so it gets them apart."""
    packed, shifts = normal(2, 3, 2, 3, 8), normal(48)
    apart = [packed[:, :, :, part].reshape(2, 3, 16) for part in range(3)]
    (expected,) = runtime_results(*node_model(MULTI_HEAD, [*apart, shifts], num_heads=2))
    for inputs in ([packed, None], [apart[0], packed[:, :, :, 1:].copy()]):
        assert_near(by_definition(*node_model(MULTI_HEAD, [*inputs, None, shifts], num_heads=2))[0], expected)


@given(st.data())
def test_attention_with_its_own_product(data):
    past, queries = one_of(data, (None, 3), (0, 3), (4, 1), (4, 2))
    keys, widths = (past or 0) + queries, one_of(data, None, [16, 16, 8]) if past is None else None
    mask = one_of(data, *padding_masks(queries, keys), np.int32([keys, keys - 1, 0, 0]))
    inputs = [normal(2, queries, 12), normal(12, sum(widths or [48])) / 3, normal(sum(widths or [48])), mask]
    inputs += [None, maybe(data, normal(2, 1, queries, keys))] if past is None else [normal(2, 2, 2, past, 8)]
    settings = {"unidirectional": data.draw(FLAGS), "qkv_hidden_sizes": widths, "scale": one_of(data, None, 0.5)}
    agree(PROJECTED, inputs, "y" if past is None else "y present", num_heads=2, **settings)


@pytest.mark.parametrize(
    ("op", "later", "attributes", "message"),
    [
        (GROUPED, [*[None] * 5, normal(1)], {}, "the input k_scale"),
        (GROUPED, [*[None] * 9, np.int32([1])], {}, "the input query_seqlens"),
        (GROUPED, [*[None] * 10, normal(1)], {}, "more than 17 inputs"),
        (GROUPED, [], {"k_quant_type": "PER_TENSOR"}, "k_quant_type='PER_TENSOR'"),
        (GROUPED, [], {"local_window_size": 0}, "local_window_size=0"),
        (GROUPED, [], {"qk_output": 1}, "qk_output=1"),
        (MULTI_HEAD, [None, np.int32([1])], {}, "the input past_sequence_length"),
        (PROJECTED, [], {"do_rotary": 1}, "do_rotary=1"),
    ],
)
def test_what_is_not_supported_is_refused_at_load(op, later, attributes, message):
    heads = {"num_heads": 4} | ({"kv_num_heads": 2} if op == GROUPED else {})
    with pytest.raises(UnsupportedModelError, match=message):
        wo.load_onnx(node_model(op, [*grouped_inputs(1, 1), *later], **heads, **attributes)[0])


def test_a_node_that_lacks_what_it_needs_fails_to_load():
    with pytest.raises(ValueError, match="GroupQueryAttention needs seqlens_k, total_sequence_length, kv_num_heads"):
        wo.load_onnx(node_model(GROUPED, grouped_inputs(1, 1)[:5], num_heads=4)[0])
