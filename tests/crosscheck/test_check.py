"""`wgpuops check` with no originals at hand: that it passes, and that it can fail."""

import json
import re

import numpy as np
import pytest

import wgpuops as wo
from support.original_backends import require_backend
from wgpuops.cli import main
from wgpuops.crosscheck import backends
from wgpuops.crosscheck.check import check, select
from wgpuops.crosscheck.comparison import compare
from wgpuops.crosscheck.recordings import Recordings, record
from wgpuops.crosscheck.trials import Originals


@pytest.fixture(autouse=True)
def no_originals(monkeypatch):
    monkeypatch.delenv("WGPUOPS_ORIGINALS", raising=False)


@pytest.fixture
def command(capsys):
    def run(*arguments):
        status = main(["check", *map(str, arguments)])
        printed = capsys.readouterr()
        return status, json.loads(printed.out)["kernels"] if "--json" in arguments else printed.out or printed.err

    return run


def test_all_66_pass_from_the_recordings(command):
    status, kernels = command("--json")
    assert [(kernel["kernel"], kernel["op"]) for kernel in kernels if kernel["op"]["status"] != "pass"] == []
    assert (status, len(kernels)) == (0, 66)
    for kernel in kernels:
        assert kernel["file"] and kernel["backend"] and kernel["live"] is False
        assert kernel["op"]["max_error"] >= 0
        assert kernel["translation"]["status"] == "skip" and "--originals" in kernel["translation"]["reason"]
        assert all(defect["seen"] for defect in kernel["defects"])


def test_the_table_has_a_row_for_each_match_and_defects_never_count_as_passes(command):
    status, text = command("ELTWISE_add", "resize_cubic", "--defects")
    assert status == 0
    assert re.search(r"eltwise_add +Metal +recorded +add +0 +\S+ +pass +skip", text)
    assert re.search(r"resize_cubic +Metal +recorded +interpolate .* pass\* ", text)
    assert "the index truncates while the fraction floors" in text
    assert "Ops: 2 of 2 pass (6 comparisons agree)." in text


def test_bad_usage_names_its_cause(command, tmp_path):
    status, text = command("absent")
    assert status == 2 and "no original matches 'absent'" in text
    status, text = command("--originals", tmp_path)
    assert status == 2 and "AllShader.cpp is missing; `wgpuops originals" in text


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (lambda a, b: wo.subtract(a, b), "21 of 21 values differ by more than 1e-05; at the worst"),
        (lambda a, b: wo.array(np.roll(a + b, 1)), "21 of 21 values differ"),
        (lambda a, b: wo.array(np.where(np.arange(21).reshape(3, 7) == 20, 0, a + b)), "[2, 6], the op gives 0.0 and"),
        (lambda a, b: wo.array((a + b) * (1 + 3e-5)), "values differ by more than 1e-05"),
        (lambda a, b: wo.array((a + b).ravel()), "the op has shape (21,) and the original has (3, 7)"),
        (lambda a, b: wo.array((a + b).astype(np.float32)), "the op gives float32, not float16"),
        (lambda a, b: wo.matmul(a, b), "matmul"),
    ],
    ids=["changed sign", "off by one", "unwritten", "slightly off", "shape", "dtype", "raises"],
)
def test_a_broken_op_is_caught(broken, reason, command, monkeypatch):
    monkeypatch.setattr(wo, "add", broken)
    status, (kernel,) = command("eltwise_add", "--json")
    assert (status, kernel["op"]["status"]) == (1, "fail")
    assert reason in kernel["op"]["reason"]


def test_an_op_that_copies_a_defect_fails(command, monkeypatch):
    (original,) = select(["ROI_pooling"])
    case = original.cases[-1]
    faulty, right = Recordings().result(original, case, original.trial(case)).values, wo.roi_pool
    monkeypatch.setattr(wo, "roi_pool", lambda x, *rest: wo.array(faulty) if x.size == 8 else right(x, *rest))
    status, text = command("ROI_pooling")
    assert status == 1 and "the op gives 7.0 and the definition gives 6.0" in text


def test_a_mismatch_is_located():
    expected = np.float32([[1, 2], [3, 100]])
    error, mismatch = compare(np.float32([[1, 2.5], [4, 100]]), expected, 1e-3, elementwise=False, names=("A", "B"))
    assert error == pytest.approx(0.01)
    assert mismatch == "2 of 4 values differ by more than 0.001; at the worst, [1, 0], A gives 4.0 and B gives 3.0"


def stand_in_for_eltwise_add(folder, body):
    """A folder of originals whose one kernel is our own, so that it can be broken on purpose."""
    (folder / "mnn").mkdir(exist_ok=True)
    (folder / "mnn/AllShader.cpp").write_text(f"""
        const char* shader_MetalDefine_metal = "using namespace metal;\\n";
        const char* shader_MetalConvolutionActivation_metal = "\\n";
        const char* shader_MetalEltwise_metal = R"(
        typedef conditional_t<MNN_METAL_FULL_PRECISION, float, half> T;
        kernel void eltwise_add(device T* a, device T* b, device T* y, constant int4& n,
                                uint i [[thread_position_in_grid]])
        {{ {body}; }}
        )";""")
    return folder


RIGHT = "if (i < n.x) y[i] = a[i] + b[i]"


@pytest.fixture
def metal_on_the_cpu():
    if "CPU" not in require_backend("metal"):
        pytest.skip("these kernels fault on purpose, and use a type trait that Apple's compiler may lack")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (RIGHT, None),
        ("if (i < n.x) y[i] = a[i] - b[i]", "21 of 21 values differ"),
        ("if (i < n.x) y[i] = a[i + 1] + b[i]", "21 of 21 values differ"),
        ("if (i < n.x - 1) y[i] = a[i] + b[i]", "1 of 21 values differ by more than 1e-05; at the worst, [2, 6]"),
        (f"{RIGHT}; y[n.x] = 0", "the original wrote 1 value(s) past the end of y (index 21 to 21 of 21)"),
        ("y[1 << 22] = 0", "crashed"),
        ("y[i] = undeclared", "does not compile"),
    ],
    ids=["right", "changed sign", "off by one", "unwritten", "stray write", "crash", "compile error"],
)
def test_a_broken_original_is_caught_live(body, reason, metal_on_the_cpu, tmp_path):
    (row,) = check(select(["eltwise_add"]), Originals(stand_in_for_eltwise_add(tmp_path, body)), seed=7)
    assert row.live and row.note == "mnn/AllShader.cpp differs from the pinned version"
    if reason is None:
        assert (row.op.status, row.op.passes) == ("pass", 4)
    else:
        assert row.op.status == "fail" and reason in row.op.reason
        assert len(row.op.failures) == 1 or "21 values (--seed 7): " in row.op.reason


def test_a_translation_is_held_to_the_original(metal_on_the_cpu, tmp_path):
    def off_by_one(dispatch, arguments):
        a, b, y, _ = arguments
        y[...] = np.roll(a + b, 1)
        return ()

    (row,) = check(
        select(["eltwise_add"]), Originals(stand_in_for_eltwise_add(tmp_path, RIGHT)), translations=off_by_one
    )
    assert (row.op.status, row.translation.status) == ("pass", "fail")
    assert "the translation gives" in row.translation.reason


def test_what_is_recorded_reads_back(metal_on_the_cpu, tmp_path):
    (original,) = select(["eltwise_add"])
    originals = Originals(stand_in_for_eltwise_add(tmp_path, RIGHT))
    record([original], originals, tmp_path / "recordings")
    recordings, trial = Recordings(tmp_path / "recordings"), original.trial(original.cases[0])
    np.testing.assert_array_equal(
        recordings.result(original, original.cases[0], trial).values, sum(trial.equivalent.args)
    )
    assert recordings.backend(original.file) == backends.backend_name("metal")
    assert recordings.fingerprint(original.file) == originals.fingerprint(original.file)


def test_without_its_backend_a_pinned_original_uses_the_recording_and_an_edited_one_is_skipped(monkeypatch, tmp_path):
    def unavailable(language):
        raise backends.BackendUnavailable("install clang")

    monkeypatch.setattr(backends, "backend_name", unavailable)
    originals = Originals(stand_in_for_eltwise_add(tmp_path, RIGHT))
    (row,) = check(select(["eltwise_add"]), originals)
    assert row.op.status == "skip" and "install clang" in row.op.reason
    monkeypatch.setattr(originals, "fingerprint", Recordings().fingerprint)
    (row,) = check(select(["eltwise_add"]), originals)
    assert (row.op.status, row.live, row.note) == ("pass", False, "used the recordings for metal: install clang")


def test_an_overflow_that_both_sides_share_hides_no_other_difference():
    found = compare(np.float16([np.inf, 1.5]), np.array([1e6, 1.0]), 2e-3, elementwise=False, names=("A", "B"))
    assert found.mismatch.startswith("1 of 2 values differ")
