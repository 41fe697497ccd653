"""Files as they come, and what is wrong with them."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import wgpuops as wo
from support.onnx_models import assert_matches_runtime, assert_near, i64, model_of, normal, one_node, runtime_results
from wgpuops.graph import trace
from wgpuops.onnx import UnsupportedModelError

X, WEIGHT = normal(2, 40), normal(40, 30)


def product():
    return one_node("MatMul", X, WEIGHT)


def save_apart(folder):
    folder.mkdir()
    onnx.save(product(), folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    return folder / "model.onnx"


def test_one_message_lists_everything_that_is_missing():
    text = """
        [first] a = Det(x) [second] b = Det(a) [volume] c = Conv(b, kernel)
        [stretch] d = Resize <mode = "area"> (c, , scales) [custom] e = my.Thing(d) [odd] f = Relu <leak = 1> (e)
        [narrow] y = Cast <to = 16> (f) [dead] unused = Det(x)
    """
    model = model_of(text, {"x": X, "n": np.complex64([1])}, {"kernel": normal(1, 1, 2, 2, 2, 2), "scales": normal(2)})
    with pytest.raises(UnsupportedModelError) as caught:
        wo.load_onnx(model)
    assert str(caught.value).splitlines() == [
        "this model needs what wgpuops does not support:",
        "  the type complex64: input 'n'",
        "  Det: node 'first', node 'second'",
        "  Resize with mode='area': node 'stretch'",
        "  my.Thing: node 'custom'",
        "  Relu with the attribute leak: node 'odd'",
        "  Conv with 4 spatial axes: node 'volume'",
        "  Cast with the type bfloat16: node 'narrow'",
    ]


def test_an_operator_from_before_numpy_broadcasting_is_refused():
    with pytest.raises(UnsupportedModelError, match="PRelu of opset 6"):
        wo.load_onnx(one_node("PRelu", X, normal(2), opset=6))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (model_of("y = Add(x, w)", {"x": X}), "node making 'y' needs the value 'w', which nothing defines"),
        (model_of("a = Add(x, y) y = Relu(a)", {"x": X}), "depends on its own result"),
        (model_of("x = Relu(y) y = Relu(w)", {"x": X, "w": X}, outputs="x"), "'x' is defined twice"),
        (model_of("y = Add(x)", {"x": X}), "node making 'y' is not valid"),
        (model_of("y = Sum(x, , x)", {"x": X}), "needs the value '', which nothing defines"),
        (model_of("y = Concat(x, x)", {"x": X}), "is not valid.*axis"),
        (model_of("y = Reshape(w, s)", {}, {"w": X, "s": i64(7)}), "Reshape node making 'y': cannot reshape"),
        (model_of("y = ConstantOfShape(s)", {}, {"s": i64(2**30, 2**30)}), r"at most .* 2\*\*40 elements"),
        (model_of("y = Relu(x)", {"x": X}, opset=99), "it has opset 99"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_model_says_why(model, message):
    with pytest.raises(ValueError, match=f"cannot load the model: .*{message}"):
        wo.load_onnx(model)


@pytest.mark.parametrize("contents", [b"", b"version https://git-lfs.github.com/spec/v1\n", b"PK\3\4" + bytes(99)])
def test_a_file_that_is_no_model(tmp_path, contents):
    (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(ValueError, match=r"cannot load .*model\.onnx: .*not (an|a whole) ONNX model"):
        wo.load_onnx(tmp_path / "model.onnx")


def test_a_file_cut_short_anywhere(tmp_path):
    model = one_node("Add", normal(2), normal(2))
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for length in range(len(whole)):
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"not (an|a whole) ONNX model"):
            wo.load_onnx(tmp_path / "cut.onnx")


DAMAGED_TEXT = """c = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, w) p = MaxPool <kernel_shape = [2, 2]> (c)
    s = Shape <end = 1> (p) t = Concat <axis = 0> (s, rest) r = Reshape(p, t) h = Cast <to = 10> (r) y = Softmax(h)"""


@settings(max_examples=max(settings().max_examples, 300))
@given(st.data())
def test_a_damaged_file_traces_or_gives_a_clear_error(tmp_path_factory, data):
    x, path = normal(1, 1, 6, 6), tmp_path_factory.getbasetemp() / "damaged.onnx"
    contents = bytearray(
        model_of(DAMAGED_TEXT, {"x": x}, {"w": normal(1, 1, 1, 1), "rest": i64(-1)}).SerializeToString()
    )
    contents[data.draw(st.integers(0, len(contents) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(contents)
    try:
        assert trace(wo.load_onnx(path), x).outputs
    except (ValueError, TypeError) as error:
        assert any(word in str(error) for word in ("cannot load", "does not support", " node ", "input"))


def test_a_missing_file_and_a_wrong_argument(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        wo.load_onnx(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match=r"expected a path or an onnx\.ModelProto, got bytes"):
        wo.load_onnx(product().SerializeToString())


@pytest.mark.parametrize("name", ["MODEL.ONNX", "modèle 1.onnx", "model.json", "model"])
def test_the_files_name_does_not_matter(tmp_path, name):
    (tmp_path / name).write_bytes(product().SerializeToString())
    assert_near(wo.load_onnx(str(tmp_path / name))(X)[0], X @ WEIGHT)


def test_external_data_beside_the_model(tmp_path, monkeypatch):
    path = save_apart(tmp_path / "mes modèles")
    assert path.stat().st_size < WEIGHT.nbytes
    assert_near(wo.load_onnx(path)(X)[0], X @ WEIGHT)
    monkeypatch.chdir(path.parent)
    assert_near(wo.load_onnx("model.onnx")(X)[0], X @ WEIGHT)
    with pytest.raises(ValueError, match="is in another file; give the model's path"):
        wo.load_onnx(onnx.load(path, load_external_data=False))


@pytest.mark.parametrize("how", ["parent", "absolute", "link", "missing", "short"])
def test_external_data_that_is_elsewhere_or_incomplete(tmp_path, how):
    path = save_apart(tmp_path / "model")
    inside, outside = path.with_name("weights.bin"), tmp_path / "weights.bin"
    inside.rename(outside)
    if how == "link":
        inside.symlink_to(outside)
    elif how == "short":
        inside.write_bytes(outside.read_bytes()[:-4])
    elif how != "missing":
        model = onnx.load(path, load_external_data=False)
        location = next(each for each in model.graph.initializer[0].external_data if each.key == "location")
        location.value = "../weights.bin" if how == "parent" else str(outside)
        path.write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match="tensor 'c0' cannot be read"):
        wo.load_onnx(path)


@pytest.mark.parametrize("how", ["inside", "apart", "no temporary folder"])
def test_large_weights_outlive_their_file(tmp_path, monkeypatch, how):
    weights = {"a": normal(40, 2001), "small": normal(2001), "h": normal(2001, 80, dtype=np.float16)}
    text = "p = MatMul(x, a) q = Add(p, small) w = Cast <to = 1> (h) r = MatMul(q, w) y = MatMul(r, c)"
    proto = model_of(text, {"x": X}, weights)
    proto.graph.node.insert(0, helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(normal(80, 999))))
    (expected,) = runtime_results(proto, {"x": X})
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=how == "apart")
    if how == "no temporary folder":
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    model = wo.load_onnx(tmp_path / "model.onnx")
    whole = (tmp_path / "model.onnx").read_bytes()
    for path in tmp_path.iterdir():
        path.write_bytes(whole[: len(whole) // 2])
    assert_near(model(X)[0], expected)
    with pytest.raises(ValueError, match="not an ONNX model"):
        wo.load_onnx(tmp_path / "model.onnx")


def test_nodes_out_of_order_and_weights_listed_as_inputs():
    model = model_of("y = Relu(p) p = MatMul(x, w)", {"x": X, "w": WEIGHT}, {"w": WEIGHT})
    assert_near(wo.load_onnx(model)(X)[0], np.maximum(X @ WEIGHT, 0))


def test_a_models_own_functions():
    model = model_of("y = local.Scaled <factor = 3.0> (x)", {"x": X})
    model.opset_import.append(helper.make_opsetid("local", 1))
    text = """<domain: "local", opset_import: ["": 21]> Scaled <factor> (a) => (b) {
        f = Constant <value_float: float = @factor> () b = Mul(a, f) }"""
    model.functions.append(onnx.parser.parse_function(text))
    assert_near(wo.load_onnx(model)(X)[0], 3 * X)


def test_sparse_weights():
    model = model_of("y = Add(x, w)", {"x": normal(2, 3)})
    parts = numpy_helper.from_array(np.float32([5, 7]), "w"), numpy_helper.from_array(i64([0, 1], [1, 2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert wo.load_onnx(model)(np.zeros((2, 3)))[0].tolist() == [[0, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize("width", [1, 3])
def test_an_if_on_a_shape_runs_only_its_branch(width):
    text = """n = Shape <start = 1> (x) single = Equal(n, one) [branch] z = If (single) <
        then_branch = g () => (float[] t) { t = Squeeze(x, one) },
        else_branch = g () => (float[] t) { u = Reshape(x, six) t = Exp(u) }> y = Neg(z)"""
    model, x = model_of(text, {"x": normal(2, 1)}, {"one": i64(1), "six": i64(6)}), normal(2, width)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "width"
    assert ("exp" in assert_matches_runtime(model, {"x": x})) == (width == 3)


def test_loading_and_tracing_need_no_device(tmp_path):
    onnx.save(product(), tmp_path / "model.onnx")
    script = """
import sys, wgpuops as wo
from wgpuops.graph import plan, trace
from wgpuops.runtime import Capabilities
model = wo.load_onnx("model.onnx")
print(len(plan(trace(model, **model.example_inputs()), Capabilities()).launches), "wgpu" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "1 False\n", result.stderr
