import shutil
import subprocess
import sys

import numpy as np
import pytest

import wgpuops as wo
from support.backends import ROOT
from support.original_backends import require_backend
from wgpuops import testing
from wgpuops.crosscheck import backends
from wgpuops.crosscheck.pairing import difference
from wgpuops.testing import assert_matches_original

SAXPY = ROOT / "examples/kernels/saxpy.cl"
X = np.arange(100, dtype=np.float32)


def check_saxpy(y, path=SAXPY, **keywords):
    return assert_matches_original(path, "saxpy", X, y, 2.0, 100, grid=100, **keywords)


def wrong_wgsl():
    wgsl = wo.translate(SAXPY)["saxpy"].wgsl
    assert " + y[" in wgsl
    return wgsl.replace(" + y[", " - y[")


@pytest.mark.parametrize("make", [np.array, wo.array])
def test_results_are_returned_and_arguments_left_alone(make):
    require_backend("opencl")
    y = make(np.ones(100))
    np.testing.assert_array_equal(check_saxpy(y)["y"], 2 * X + 1)
    assert (np.asarray(y) == 1).all()


def test_an_edit_that_changes_the_result_is_caught():
    require_backend("opencl")
    message = r"y: 100 of 100 values differ; at \[0\] the translation gives -1.0 and the original 1.0"
    with pytest.raises(AssertionError, match=message):
        check_saxpy(np.ones_like(X), wgsl=wrong_wgsl())


def test_an_original_that_writes_out_of_bounds_is_named():
    require_backend("opencl")
    with pytest.raises(AssertionError, match=r"the original saxpy wrote 4 value\(s\) past the end of y"):
        check_saxpy(np.ones(96, np.float32))


def test_a_recording_stands_in_for_a_missing_backend(tmp_path, monkeypatch):
    require_backend("opencl")
    path, y = shutil.copy(SAXPY, tmp_path), np.ones_like(X)
    monkeypatch.setattr(testing, "_running", [testing._RunningTest(tmp_path / "recordings", records=True)])
    check_saxpy(y, path)

    def unavailable(*arguments, **keywords):
        raise backends.BackendUnavailable("no OpenCL device")

    monkeypatch.setattr(backends, "run", unavailable)
    monkeypatch.setattr(testing, "_running", [testing._RunningTest(tmp_path / "recordings", records=False)])
    monkeypatch.setenv("CI", "true")
    check_saxpy(y, path)
    with pytest.raises(AssertionError, match=r"recorded\)"):
        check_saxpy(y, path, wgsl=wrong_wgsl())
    with pytest.raises(pytest.fail.Exception, match="no OpenCL device"):
        check_saxpy(y + 1, path)
    monkeypatch.delenv("CI")
    with pytest.raises(pytest.skip.Exception, match="--record-originals"):
        check_saxpy(y, path, defines={"ANOTHER": 1})


@pytest.mark.parametrize(
    ("actual", "expected", "ok"),
    [
        ([1, np.nan, np.inf], [1, np.nan, np.inf], True),
        ([1, 2, 1e-7], [1, 2, 0], True),
        ([1, 2, np.nan], [1, 2, 3], False),
        ([1, 2, 3], [1, 2, np.inf], False),
        ([1e-9, 2e-9, 4e-9], [1e-9, 2e-9, 3e-9], False),
        ([-3e38, -3e38, 1.1], [-3e38, -3e38, 1], False),
        ([-1e9, -1e9, 123], [-1e9, -1e9, 0.5], False),
        ([0, 0, 1e-9], [0, 0, 0], False),
    ],
)
def test_what_counts_as_a_difference(actual, expected, ok):
    found = difference("y", np.zeros(3, np.float32), np.float32(actual), np.float32(expected))
    assert found.ok == ok


def test_the_examples_pass_and_record_in_a_project_of_their_own(tmp_path):
    for language in ("opencl", "metal", "glsl", "cuda"):
        require_backend(language)
    shutil.copytree(ROOT / "examples/kernels", tmp_path / "my kernels", ignore=shutil.ignore_patterns("recordings"))
    (tmp_path / "test_own_fixture.py").write_text(
        "import pytest\n@pytest.fixture\ndef gpu(): return 'mine'\ndef test_own(gpu): assert gpu == 'mine'\n"
    )
    command = [sys.executable, "-m", "pytest", "-v", "--record-originals"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout
    assert "test_own PASSED" in done.stdout and "test_saxpy[" in done.stdout
    recorded = sorted(path.name.partition("-")[0] for path in (tmp_path / "my kernels/recordings").iterdir())
    assert recorded == ["main", "oil_paint", "row_norm", "saxpy", "softmax"]


def test_a_port_written_by_hand_is_checked_too():
    require_backend("opencl")
    port = """struct Settings { a: f32, n: u32 }
        @group(0) @binding(0) var<storage> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @group(0) @binding(2) var<uniform> settings: Settings;
        @compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x < settings.n { y[id.x] += settings.a * x[id.x]; }
        }"""
    check_saxpy(np.ones_like(X), wgsl=port)
    with pytest.raises(AssertionError, match="100 of 100 values differ"):
        check_saxpy(np.ones_like(X), wgsl=port.replace("+=", "="))


@pytest.mark.parametrize("given", [str, lambda folder: folder, lambda folder: [folder]])
def test_one_include_folder_needs_no_list(tmp_path, given):
    require_backend("opencl")
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers/n.h").write_text("#define N 7\n")
    (tmp_path / "k.cl").write_text('#include "n.h"\nkernel void f(global int* out) { out[0] = N; }')
    folders = given(tmp_path / "headers")
    arrays = assert_matches_original(tmp_path / "k.cl", "f", np.zeros(1, np.int32), grid=1, include_dirs=folders)
    assert arrays["out"].tolist() == [7]
