"""Feeding a model's `present` back as its `past`."""

import pickle
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgpuops as wo
from support.backends import ROOT, require_module
from support.onnx_models import IR_VERSION, assert_near, normal, runtime_results, runtime_session
from support.running import checked_device
from tools.benchmark.onnx_decoders import built_llama, step_inputs
from tools.benchmark.row import Shape
from wgpuops.graph import trace
from wgpuops.graph.executable import Executable
from wgpuops.onnx.decoding import FIRST_ROOM

LLAMA = Shape(layers=2, heads=4, key_heads=2, head_size=16, hidden=96, vocabulary=80, positions=2 * FIRST_ROOM)
GPT2 = LLAMA._replace(key_heads=4)


@pytest.fixture
def plans(monkeypatch):
    """Those that are made from now on."""
    made, original = [], Executable.__init__

    def counted(self, *args, **kwargs):
        made.append(self)
        original(self, *args, **kwargs)

    monkeypatch.setattr(Executable, "__init__", counted)
    return made


class Pair:
    """A model here and in ONNX Runtime, each given its own cache back."""

    def __init__(self, source, shape, batch=1):
        self.model, self.session = wo.load_onnx(source), runtime_session(source)
        self.names = [port.name for port in self.model.inputs]
        self.shape, self.batch = shape, batch
        self.restart()

    def restart(self):
        self.length, self.ours, self.theirs = 0, *[self.shape.empty_cache(self.batch)] * 2

    def step(self, tokens, **others):
        """Gives the next tokens, which both must choose."""
        inputs = step_inputs(self.names, tokens, self.length) | others
        logits, *self.ours = self.model(*inputs.values(), *self.ours)
        given = dict(zip(self.names, [*inputs.values(), *self.theirs], strict=True))
        expected, *self.theirs = self.session.run(None, given)
        assert_near(logits, expected, 1e-4)
        self.length += np.shape(tokens)[1]
        chosen = logits.numpy()[:, -1:].argmax(-1)
        np.testing.assert_array_equal(chosen, expected[:, -1:].argmax(-1))
        return chosen

    def decode(self, tokens, count):
        for _ in range(count):
            tokens = self.step(tokens)
        for actual, expected in zip(self.ours, self.theirs, strict=True):
            assert_near(actual, expected, 1e-4)
        return tokens


def assert_decodes_without_compiling(pair, plans):
    device = wo.current_device()
    tokens = pair.decode([[3, 9, 50, 7, 1]], 2)
    buffers, pipelines = [each._storage for each in pair.ours], device.pipelines_built
    tokens = pair.decode(tokens, 12)
    assert [each._storage for each in pair.ours] == buffers
    assert (len(plans), device.pipelines_built) == (2, pipelines)

    pair.restart()
    pair.decode([range(11)], 2)
    assert (len(plans), device.pipelines_built) == (2, pipelines)


def test_a_model_from_onnx_runtimes_builder(plans):
    pair = Pair(built_llama(LLAMA), LLAMA)
    assert_decodes_without_compiling(pair, plans)
    while pair.length < FIRST_ROOM - 3:
        tokens = pair.step(np.ones((1, min(60, FIRST_ROOM - 3 - pair.length)), int))
    count = len(plans)
    pair.decode(tokens, 6)
    assert (len(plans), pair.ours[0]._storage.nbytes) == (count, 2 * FIRST_ROOM * pair.ours[0][:, :, 0].nbytes)


def test_the_loop_in_the_docs():
    names, pair = {"np": np}, Pair(built_llama(shape := LLAMA._replace(layers=1)), shape)
    exec(re.search(r"^def generate.*?(?=^```)", (ROOT / "docs/onnx.md").read_text("utf-8"), re.M | re.S)[0], names)
    first = pair.step([[3, 9]])
    assert names["generate"](pair.model, [3, 9], 2, 2, 16) == [3, 9, first.item(), pair.step(first).item()]


def test_the_weights_are_on_the_device_once(plans):
    pair = Pair(built_llama(LLAMA._replace(layers=1, vocabulary=4096)), LLAMA._replace(layers=1))
    tokens = pair.decode([[3, 9]], 2)
    pair.step(tokens, attention_mask=np.int64([[1, 1, 1, 0]]))
    tables = {each for plan in plans for each in plan.resident.values() if each.nbytes >= 4096 * LLAMA.width // 2}
    assert (len(plans), len(tables)) == (3, 1)


def test_samples_of_different_lengths_and_caches_with_room_to_spare():
    pair = Pair(built_llama(shape := LLAMA._replace(layers=1)), shape, batch=2)
    tokens = pair.step([[3, 9, 50], [7, 1, 2]])
    before, kept = pair.ours[0], pair.ours[0].numpy()
    # The second sample goes on from its first token, and so writes over its second.
    tokens = pair.step(tokens, attention_mask=np.int64([[1, 1, 1, 1], [1, 1, 0, 0]]))
    np.testing.assert_array_equal(before, kept)
    pair.length -= 1
    pair.step(tokens, attention_mask=np.int64([[1, 1, 1, 1], [1, 1, 1, 0]]))
    assert pair.ours[0].shape == (2, 2, 4, 16)


@pytest.mark.parametrize("held", [0, 2])
def test_a_mask_that_is_longer_than_the_past_and_the_tokens_raises(held):
    model = wo.load_onnx(built_llama(LLAMA._replace(layers=1)))
    cache = np.zeros((1, LLAMA.key_heads, held, LLAMA.head_size), np.float32)
    with pytest.raises(IndexError, match=f"seqlens_k.* position 3 is out of range.* below {held + 1}"):
        model(np.int64([[3]]), np.ones((1, 4), np.int64), cache, cache)[0].numpy()


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: {IR_VERSION}, opset_import: ["": 23, "com.microsoft": 1]> {text}')


SUMS_TEXT = """g (float[1, count, 4] x, float[1, past, 4] cache) => (float[1, 1, 4] y, float[1, total, 4] present) {
    present = Concat <axis = 1> (cache, x) axes = Constant <value_ints = [1]> () y = ReduceSum(present, axes) }"""
SUMS = parsed(SUMS_TEXT)


@pytest.fixture(scope="module")
def sums():
    return wo.load_onnx(SUMS)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([1, 1, 3, FIRST_ROOM]), st.integers(0, 5)), max_size=8))
def test_no_cache_that_was_given_out_ever_changes(sums, calls):
    """Each call goes on from one of the last caches: whole, cut short, or read to the host."""
    held = [(np.zeros((1, 0, 4), np.float32),) * 2]
    for back, count, way in calls:
        past, values = held[max(len(held) - 1 - back, 0)]
        past, values = (past[:, :-1], values[:, :-1]) if way == 4 else (np.asarray(past) if way == 5 else past, values)
        x = normal(1, count, 4, seed=len(held))
        y, present = sums(x, past)
        held.append((present, np.concatenate([values, x], 1)))
        assert_near(y, held[-1][1].sum(1, keepdims=True), 1e-4)
    for present, values in held:
        np.testing.assert_array_equal(present, values, strict=True)


def test_a_cache_is_read_only_and_works_anywhere_else(sums):
    x = normal(1, 2, 4)
    _, present = sums(x, normal(1, 3, 4))
    with pytest.raises(ValueError, match="a model's cache is read-only"):
        present[:, 0] = 0
    expected = runtime_results(SUMS, {"x": x, "cache": present.numpy()})
    for function in (wo.compile(sums), pickle.loads(pickle.dumps(sums)), sums):
        for pair in zip(function(x, present), expected, strict=True):
            assert_near(*pair)
    assert_near(sums(newest := sums(x, present)[1], newest)[1], np.concatenate([expected[1]] * 2, 1))
    with pytest.raises(ValueError, match=r"the model's input is cache: .* got shape \(1, 5, 2\)"):
        sums(x, present[..., :2])


def test_more_new_positions_than_the_inputs_suggest():
    repeats = 2 * FIRST_ROOM
    proto = parsed(f"""g (float[1, 1, 4] x, float[1, past, 4] cache) => (float[1, n, 4] y, float[1, n, 4] z) {{
        times = Constant <value_ints = [1, {repeats}, 1]> () new = Tile(x, times)
        z = Concat <axis = -2> (cache, new) y = Neg(z) }}""")
    inputs = {"x": normal(1, 1, 4), "cache": normal(1, 2, 4)}
    for pair in zip(wo.load_onnx(proto)(**inputs), runtime_results(proto, inputs), strict=True):
        assert_near(*pair)


def test_a_large_batch_gets_no_more_room_than_it_needs():
    model = wo.load_onnx(parsed(SUMS_TEXT.replace("float[1,", "float[batch,")))
    x = normal(1 << 17, 9, 4)
    _, present = model(x, x[:, :0])
    assert present._storage.nbytes <= 2 * x.nbytes
    np.testing.assert_array_equal(present, x)


def test_caches_larger_than_a_binding():
    shape = LLAMA._replace(layers=1)
    with wo.use(checked_device(max_binding_bytes=shape.head_size * 4 * FIRST_ROOM)):
        Pair(built_llama(shape._replace(positions=16)), shape).decode([[3]], 3)


def test_a_model_with_and_without_a_past_in_two_branches():
    proto = parsed("""g (float[1, count, 4] x, float[1, past, 4] cache, bool[1] has_past)
        => (float[1, total, 4] y, float[1, total, 4] present) {
        y, present = If(has_past) <
            then_branch = with () => (a, b) { b = Concat <axis = 1> (cache, x) a = Neg(b) },
            else_branch = without () => (c, d) { d = Identity(x) c = Neg(d) }> }""")
    model, parts, cache = wo.load_onnx(proto), normal(4, 1, 1, 4), normal(1, 1, 4)
    caches = []
    for count, x in enumerate(parts, 1):
        y, cache = model(x, cache, np.array([count > 1]))
        caches.append(cache._storage)
        np.testing.assert_array_equal(y, -parts[:count].reshape(1, count, 4))
    assert len(set(caches[1:])) == 1


PASTS = "float[1, 2, past, 16] a, float[1, 2, past, 16] b"
PRESENTS = "float[1, count, 32] y, float[1, 2, total, 16] c, float[1, 2, total, 16] d"


@pytest.mark.parametrize(
    "text",
    [
        f"""g (float[1, count, 32] x, {PASTS}) => ({PRESENTS}) {{
        y, c, d = Attention <is_causal = 1, q_num_heads = 2, kv_num_heads = 2> (x, x, x, "", a, b) }}""",
        f"""g (float[1, count, 32] x, {PASTS}) => ({PRESENTS}) {{
        y, c, d = com.microsoft.MultiHeadAttention <unidirectional = 1, num_heads = 2>
            (x, x, x, "", "", "", a, b) }}""",
        f"""g (float[1, count, 32] x, int32[1] last, int32 total, {PASTS}) => ({PRESENTS}) {{
        y, c, d = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 2, local_window_size = 4>
            (x, x, x, a, b, last, total) }}""",
        """g (float[1, count, 32] x, float[32, 96] w, float[96] shifts, float[2, 1, 2, past, 16] a)
            => (float[1, count, 32] y, float[2, 1, 2, total, 16] c) {
        y, c = com.microsoft.Attention <unidirectional = 1, num_heads = 2> (x, w, shifts, "", a) }""",
    ],
    ids=["Attention", "MultiHeadAttention", "lengths as inputs", "keys and values in one"],
)
def test_each_operator_with_a_cache_adds_to_it_in_place(text, plans):
    model, session = wo.load_onnx(proto := parsed(text)), runtime_session(proto)
    names, ports = [port.name for port in model.inputs], [port for port in model.inputs if port.name in ("a", "b")]
    ours = theirs = [np.zeros([0 if size == "past" else size for size in port.shape], np.float32) for port in ports]
    buffers = set()
    for total in range(3, 8):
        known = {"x": normal(1, 3 if total == 3 else 1, 32, seed=total), "w": normal(32, 96) / 6, "shifts": normal(96)}
        known |= {"last": np.int32([total - 1]), "total": np.array(total, np.int32)}
        inputs = [known[name] for name in names if name in known]
        y, *ours = model(*inputs, *ours)
        expected, *theirs = session.run(None, dict(zip(names, inputs + theirs, strict=True)))
        for pair in zip((y, *ours), (expected, *theirs), strict=True):
            assert_near(*pair, 1e-4)
        buffers.add(ours[0]._storage)
    assert (len(plans), len(buffers)) == (2, 1)


SCRIPT = """
import pathlib, sys
from tools.benchmark.onnx_decoder_exports import Shape, export, optimise, quantise

for kind, shape in {shapes}.items():
    files = [pathlib.Path(sys.argv[1], f"{{kind}} {{form}}.onnx") for form in ("exported", "optimised", "quantised")]
    export(kind, shape, files[0])
    optimise(files[0], shape, files[1])
    quantise(files[1], files[2])
"""


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    require_module("onnxscript")
    folder, script = tmp_path_factory.mktemp("decoders"), SCRIPT.format(shapes={"Llama": LLAMA, "GPT-2": GPT2})
    # Importing Triton, as the exporter does, crashes a process in which OpenGL has loaded Mesa's LLVM.
    subprocess.run([sys.executable, "-c", script, folder], cwd=ROOT, check=True)
    for kind in ("Llama", "GPT-2"):
        runtime_session(folder / f"{kind} exported.onnx", save_to=folder / f"{kind} saved by a session.onnx")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("form", ["exported", "saved by a session", "quantised"])
@pytest.mark.parametrize(("kind", "shape"), [("Llama", LLAMA), ("GPT-2", GPT2)])
def test_exports_of_pytorch(kind, shape, form, exports, plans):
    pair = Pair(exports / f"{kind} {form}.onnx", shape)
    assert_decodes_without_compiling(pair, plans)
    nodes = trace(pair.model, *step_inputs(pair.names, [[1]], pair.length).values(), *pair.theirs).nodes
    grouped = [node.attributes["enable_gqa"] for node in nodes if node.op.name == "scaled_dot_product_attention"]
    assert grouped == [kind == "Llama"] * shape.layers
