"""Recordings of version 1, as release 0.1.0 wrote them, still open and match. These files are never recorded again."""

import runpy
from pathlib import Path

import pytest

from wgpuops import testing
from wgpuops.crosscheck import backends, check
from wgpuops.crosscheck.recordings import Recordings

STORED = Path(__file__).with_name("version_1")


@pytest.mark.parametrize("name", ["opencl", "metal", "glsl"])
def test_the_plugin_s_recordings(name, monkeypatch):
    def unavailable(*arguments, **keywords):
        raise backends.BackendUnavailable("only the recording may be used")

    monkeypatch.setattr(backends, "run", unavailable)
    monkeypatch.setenv("CI", "true")
    monkeypatch.setattr(testing, "_running", [testing._RunningTest(STORED / "recordings", records=False)])
    runpy.run_path(STORED / "calls.py")[f"test_{name}"]()


def test_the_originals_recordings(monkeypatch):
    monkeypatch.setattr(check, "Recordings", lambda: Recordings(STORED / "originals"))
    rows = list(check.check(check.select(["eltwise_add", "imageCopy"])))
    assert [row.op.status for row in rows] == ["pass", "pass"]
