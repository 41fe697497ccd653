import json
import re
from dataclasses import replace

import numpy as np
import pytest

from support.backends import ROOT
from wgpuops.cli import main
from wgpuops.graph import plan, trace
from wgpuops.ops.lowering.tiles import usable_tiles
from wgpuops.runtime import Capabilities, Device
from wgpuops.selftest import checking, report
from wgpuops.selftest.cases import cases
from wgpuops.selftest.timing import Timing

LARGE_GPU = Capabilities(
    max_invocations=1024, workgroup_bytes=48 << 10, parallel_threads=65_536, registers=255, heavy_invocations=1024
)


def shaders_of(limits):
    """The label and workgroup size of each."""
    shaders = set()
    for case in cases(limits):
        graph = trace(case.run, *(np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in case.inputs))
        own = replace(limits, fast=True, f16=True, byte_products=True) if case.fast else limits
        launches = plan(graph, own).launches
        assert case.fast == any(launch.shader.label.endswith(("halves", "bytes")) for launch in launches), case.name
        shaders |= {launch.shader for launch in launches}
    return {(shader.label, int(re.search(r"@workgroup_size\((\d+)", shader.source)[1])) for shader in shaders}


def test_the_cases_reach_every_kernel_and_workgroup_size():
    shaders = shaders_of(LARGE_GPU)
    templates = ROOT / "wgsl"
    kernels = [path for path in templates.rglob("*.wgsl") if re.search(r"^fn run\(", path.read_text("utf-8"), re.M)]
    assert {label.split()[0] for label, _ in shaders} == {
        path.relative_to(templates).with_suffix("").as_posix() for path in kernels
    }
    assert {("rows", 1024), ("quantized/rows", 128), ("quantized/rows", 256)} <= shaders
    assert {("gemm/core", tile.threads) for tile in usable_tiles(LARGE_GPU)} <= shaders


def test_a_mac_is_given_no_workgroup_that_it_might_drop():
    assert max(threads for _, threads in shaders_of(replace(LARGE_GPU, heavy_invocations=256))) == 256


@pytest.fixture
def two_cases(monkeypatch):
    chosen = ("softmax of 3", "avg_pool2d")
    monkeypatch.setattr(checking, "cases", lambda limits: [case for case in cases(limits) if case.name in chosen])
    monkeypatch.setattr(report, "time_all", lambda: [Timing("add", 2.0, 1234.5, "GB/s")])


def test_a_sound_device_passes(two_cases, capsys):
    assert main(["devices", "--test"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"rows +2 of 2 right", printed) and "1,234.5 GB/s" in printed and "WRONG" not in printed


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_a_dispatch_that_never_runs_fails_it(two_cases, monkeypatch, capsys, mode):
    run = Device.run

    def dropping(device, launches, *rest):
        def is_kept(launch):
            return launch.shader.label != "stencil" or ("fn p_" in launch.shader.source) != (mode == "compiled")

        run(device, filter(is_kept, launches), *rest)

    monkeypatch.setattr(Device, "run", dropping)
    assert main(["devices", "--test", "--json"]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert [(check["name"], check["mode"]) for check in printed["checks"] if check["problem"]] == [("avg_pool2d", mode)]
    assert not printed["ok"] and printed["device"]["default"]


@pytest.mark.slow
def test_the_whole_of_it(capsys):
    assert main(["devices", "--test"]) == 0, capsys.readouterr().out
