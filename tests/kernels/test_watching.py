"""Work that a driver leaves undone without a word must raise."""

from dataclasses import replace

import numpy as np
import pytest

import wgpuops as wo
from wgpuops.runtime.binder import Binder
from wgpuops.runtime.selection import default_device, reopen

DOUBLE = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) { x[id.x] *= 2.0; NOTE }
"""


@pytest.fixture
def mac(monkeypatch):
    """A device whose pipelines allow 256 threads if their shader says that it is heavy, and skip larger dispatches."""
    if default_device().capabilities.max_invocations < 512:
        pytest.skip("this device has no workgroups large enough to be dropped")
    command = Binder.command

    def dropping(binder, device, launch, storages):
        is_dropped = "heavy" in launch.shader.source and "size(512)" in launch.shader.source
        return command(binder, device, replace(launch, grid=(0, 0, 0)) if is_dropped else launch, storages)

    monkeypatch.setattr(Binder, "command", dropping)
    with wo.use(
        reopen(default_device(), drops_dispatches=True, heavy_invocations=256, max_loop_trips=1 << 30)
    ) as device:
        yield device


def doubler(threads, compiled, note=""):
    kernel = wo.kernel(DOUBLE.replace("THREADS", str(threads)).replace("NOTE", note))

    def double(x):
        y = x + 0
        kernel(y, grid=512)
        return y

    return wo.compile(double) if compiled else double


@pytest.mark.parametrize("compiled", [False, True])
def test_a_dropped_dispatch_raises_every_time(mac, compiled):
    double = doubler(512, compiled, "let heavy = 1;")
    for _ in range(2):
        with pytest.raises(wo.DeviceError, match=r"did not run this kernel.*at most 256 threads"):
            double(wo.ones(512)).numpy()
    assert (doubler(256, compiled, "let heavy = 1;")(wo.ones(512)).numpy() == 2).all()


@pytest.mark.parametrize("compiled", [False, True])
def test_a_large_workgroup_that_runs_is_waited_for_once(mac, monkeypatch, compiled):
    double = doubler(512, compiled)
    x = double(wo.ones(512))
    with monkeypatch.context() as patch:
        patch.setattr(mac.open().stream, "read", None)
        x = double(double(x))
    assert (x.numpy() == 8).all()


def test_loops_are_watched_even_when_every_binding_is_taken():
    source = """
    @group(0) @binding(0) var<storage, read_write> x: array<u32>;
    @compute @workgroup_size(1) fn main() { for (var i = 0u; i < x[0]; i++) { x[1] = x[1] * x[1] + i; x[2]++; } }"""
    x = wo.array(np.uint32([100_000, 1, 0]), device=reopen(default_device(), max_storage_buffers=1))
    try:
        wo.kernel(source)(x, grid=1)
    except wo.DeviceError as error:
        assert "65,535 iterations" in str(error)
    else:
        assert x.numpy()[2] == 100_000
