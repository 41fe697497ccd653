import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support.backends import ROOT, require_module, require_program
from support.original_backends import require_backend
from tools.browser import CHROMIUM_NAMES
from tools.corpus import compilers
from tools.corpus.__main__ import main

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


def test_the_checkout_does_not_hide_an_installed_wgpuops(tmp_path):
    for source, target in (("wgpuops", ""), ("reference", "reference"), ("wgsl", "wgsl")):
        shutil.copytree(ROOT / source, tmp_path / "wgpuops" / target)
    # Without the site module, the hook of an editable install is not loaded.
    path = [str(tmp_path), *(entry for entry in sys.path if "-packages" in entry)]
    command = [sys.executable, "-S", "-m", "tools.corpus", str(SAXPY), "--compilers"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert "1 kernels, 1 translate" in done.stdout, done.stderr


@pytest.mark.slow
def test_the_compilers_complain_of_what_they_should():
    require_program("naga")
    require_program(*CHROMIUM_NAMES)
    require_module("playwright")
    head = "@compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32)"
    shaders = [f"{head} {{ {body} }}" for body in ("", "let x: u32 = 1.5;", "if i == 0 { workgroupBarrier(); }")]
    assert np.not_equal(compilers.naga(shaders), None).tolist() == [False, True, False]
    assert np.not_equal(compilers.chromium(shaders), None).tolist() == [False, True, True]
