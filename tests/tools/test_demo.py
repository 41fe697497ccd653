import os
import subprocess
import sys

import pytest

from support.backends import ROOT


@pytest.mark.slow
def test_the_demo_fits_one_screen_and_needs_no_toolchain(tmp_path):
    bare = os.environ | {"PATH": str(tmp_path), "WGPUOPS_OPENCL_DEVICE": "no such device", "WGPUOPS_ORIGINALS": ""}
    command = [sys.executable, ROOT / "tools/demo.py", tmp_path]
    done = subprocess.run(command, env=bare, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("matches, recorded") == 5 and "All 66 pass" in done.stdout
    assert len(done.stdout.splitlines()) <= 24 and (tmp_path / "oil_paint.html").is_file()
