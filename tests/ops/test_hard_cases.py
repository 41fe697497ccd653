"""Faults that other GPU libraries shipped, each with the report that describes it."""

import numpy as np
import pytest

import wgpuops as wo
from support.calls import assert_close, f32, i32
from support.running import checked_device
from wgpuops.runtime import Capabilities
from wgpuops.runtime.selection import reopen

CASES = {
    "tracel-ai/burn#520": (lambda: wo.tanh(f32(44, 45, 1000, -1000)), [1, 1, 1, -1]),
    "ggml-org/llama.cpp#5243": (lambda: wo.gelu(f32(20.625, -13.24), approximate="tanh"), [20.625, 0]),
    "praeclarum/webgpu-torch#11": (lambda: wo.power(f32(-2, -1.5, -2), f32(2, 2, 3)), [4, 2.25, -8]),
    "microsoft/onnxruntime#31626": (lambda: wo.layer_norm(np.array([800, -800], np.float16), (2,)), [1, -1]),
    "gfx-rs/wgpu#8191": (lambda: wo.mod(i32(-1, -5, -768, -769), i32(768)), [767, 763, 0, 767]),
    "pygfx/wgpu-py#473": (lambda: wo.isnan(f32(np.nan, np.inf, 0, 1)), [True, False, False, False]),
    "tracel-ai/cubecl#86": (lambda: wo.exp(np.empty((0, 1))), np.empty((0, 1))),
}


@pytest.mark.parametrize("report", CASES)
def test_value(report):
    compute, expected = CASES[report]
    assert_close(compute(), expected, elementwise=True)


def test_concatenating_more_arrays_than_there_are_bindings():
    """microsoft/onnxruntime#25390"""
    with wo.use(checked_device(max_storage_buffers=8)):
        assert wo.concatenate([f32(i) for i in range(12)]).tolist() == list(range(12))


def test_more_workgroups_than_one_axis_of_a_grid_holds():
    """ggml-org/llama.cpp#23750. On a device this wide, each thread takes one element of a strided array."""
    with wo.use(checked_device(parallel_threads=1 << 30)):
        zeros = wo.broadcast_to(wo.zeros(3), (65_535 * 256 // 3 + 1, 3))
        assert ((zeros + 1).numpy() == 1).all()


def test_an_array_larger_than_the_default_binding():
    """softwiredtech/stable-diffusion-webgpu#1"""
    with wo.use(reopen(wo.current_device(), Capabilities())):
        assert ((wo.zeros(2**25 + 1) + 1).numpy() == 1).all()


@pytest.mark.slow
def test_a_long_chain_of_products_is_not_lost_to_a_watchdog(rng):
    """ggml-org/llama.cpp#21724"""
    size, count = (512, 60) if wo.current_device().kind == "software" else (4096, 600)
    start = rng.standard_normal((size, size), np.float32)
    with wo.use(reopen(wo.current_device())):
        x, identity = wo.array(start), wo.array(np.eye(size))
        for _ in range(count):
            x = x @ identity
        np.testing.assert_array_equal(x.numpy(), start)
