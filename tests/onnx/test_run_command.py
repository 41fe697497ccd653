import json

import numpy as np
import onnx
import pytest

from support.lowering import prefer_packed_arithmetic
from support.onnx_models import assert_near, model_of, normal
from wgpuops.cli import main
from wgpuops.runtime import current_device

A, B = normal(3, 4), normal(3, 4, seed=1)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "(float[rows, 4] a, float[rows, 4] b) => (float[rows, 4] file, int64[1, 4] top)"
    text = f'<ir_version: 10, opset_import: ["": 17]> g {text} {{ file = Sub(a, b) top = ArgMax(file) }}'
    onnx.save(onnx.parser.parse_model(text), "model.onnx")
    np.save("a.npy", A)
    np.save("b=1 é.npy", B)
    np.savez("named.npz", b=B, a=A)
    np.savez("numbered.npz", A, B)


@pytest.mark.parametrize(
    "inputs",
    [["a.npy", "b=1 é.npy"], ["b=b=1 é.npy", "a=a.npy"], ["named.npz"], ["numbered.npz"], ["a.npy", "b=named.npz"]],
)
def test_inputs_from_files_and_outputs_to_one(inputs, capsys):
    assert main(["run", "model.onnx", "-i", *inputs, "-o", "OUT.NPZ"]) == 0
    with np.load("OUT.NPZ") as saved:
        assert_near(saved["file"], A - B)
        np.testing.assert_array_equal(saved["top"], (A - B).argmax(0)[None], strict=True)
    assert f"output file: float32[3, 4], from {(A - B).min():.6g} to {(A - B).max():.6g}" in capsys.readouterr().out


def test_random_inputs_with_profile_and_verify(capsys):
    assert main(["run", "model.onnx", "--dim", "rows=5", "--profile", "--verify", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["random_inputs"] and report["verify"]["ok"] and report["seconds"] > 0
    assert [each["shape"] for each in report["outputs"]] == [[5, 4], [1, 4]]
    assert [row["ops"] for row in report["profile"]] == ["subtract", "argmax"]


def test_the_fast_precision_is_profiled_and_verified(monkeypatch, capsys):
    prefer_packed_arithmetic(monkeypatch)
    onnx.save(model_of("y = MatMul(x, x)", {"x": normal(32, 32).astype(np.float16)}), "square.onnx")
    assert main(["run", "square.onnx", "--precision", "fast", "--profile", "--verify", "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["profile"]
    assert row["shader"].endswith("in halves") == current_device().capabilities.f16


def test_random_inputs_take_their_sizes_from_those_given(capsys):
    assert main(["run", "model.onnx", "--random", "-i", "a.npy"]) == 0
    assert "input  b: float32[3, 4]" in capsys.readouterr().out


def test_a_failed_check_names_the_node_and_exits_1(capsys):
    onnx.save(model_of("[root] y = Sqrt(x)", {"x": A}), "root.onnx")
    assert main(["run", "root.onnx", "-i", "a.npy", "--verify", "-o", "y.npy"]) == 1
    output = capsys.readouterr().out
    assert "sqrt at node 'root'" in output and f"{(A < 0).sum()} NaN or infinite" in output
    assert np.array_equal(np.isnan(np.load("y.npy")), A < 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.onnx", "No such file"),
        ("a.npy", "not an ONNX model"),
        ("model.onnx -i a.npy", "missing input 'b'"),
        ("model.onnx -i c=a.npy", "there is no input named 'c'"),
        ("model.onnx -i c=a.npy --random", "there is no input named 'c'"),
        ("model.onnx -i a.npy named.npz", "input 'a' is given twice"),
        ("model.onnx -i a.npy a.npy a.npy", "one too many"),
        ("model.onnx -i model.onnx", "model.onnx is not a whole .npy or .npz file"),
        ("model.onnx --dim columns=2", "no input has a dimension named 'columns'"),
        ("model.onnx -i named.npz --dim rows=2", "--dim sizes random inputs"),
        ("model.onnx -o out.npy", "has 2 outputs, so out.npy must end in .npz"),
        ("model.onnx -o absent/out.npz", "absent is not a folder"),
        ("model.onnx -i named.npz -o named.npz", "is one of the inputs"),
    ],
)
def test_bad_usage(arguments, message, capsys):
    assert main(["run", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
