import json
import shutil

import numpy as np
import pytest

import wgpuops as wo
from support.backends import ROOT, require_module, require_program
from support.original_backends import require_backend
from tools.browser import CHROMIUM_NAMES
from tools.corpus import compilers, inputs
from tools.corpus.__main__ import main
from wgpuops.crosscheck.backends import Program

SAXPY = ROOT / "examples/kernels/saxpy.cl"


def test_every_entry_point_is_counted_and_failures_are_grouped(tmp_path, capsys):
    require_backend("opencl")
    shutil.copy(SAXPY, tmp_path)
    (tmp_path / "wide.cl").write_text("__kernel void a(__global double* x) { *x += 1; }")
    (tmp_path / "unread.cl").write_text('#include "lost.h"\n__kernel void b() {}\n__kernel void c() {}')
    (tmp_path / "shared.glsl").write_text("float twice(float x) { return 2.0 * x; }")
    assert main([str(tmp_path), "--match", "--json", str(tmp_path / "report.json"), "--compilers"]) == 0
    rows = json.loads((tmp_path / "report.json").read_text())["kernels"]
    statuses = {row["kernel"]: row["status"] for row in rows}
    assert statuses == {"saxpy": "match", "a": "refused", "b": "refused", "c": "refused"}
    printed = capsys.readouterr().out
    assert "4 kernels, 1 translate" in printed and "2 refused: cannot find" in printed


def test_a_wrong_translation_is_a_mismatch():
    require_backend("opencl")
    other = Program.of("opencl", SAXPY.read_text().replace("+ y[i]", "- y[i]"))
    assert inputs.compare(wo.translate(SAXPY)["saxpy"], other).status == "mismatch"


@pytest.mark.slow
def test_the_compilers_complain_of_what_they_should():
    require_program("naga")
    require_program(*CHROMIUM_NAMES)
    require_module("playwright")
    head = "@compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32)"
    shaders = [f"{head} {{ {body} }}" for body in ("", "let x: u32 = 1.5;", "if i == 0 { workgroupBarrier(); }")]
    assert np.not_equal(compilers.naga(shaders), None).tolist() == [False, True, False]
    assert np.not_equal(compilers.chromium(shaders), None).tolist() == [False, True, True]
