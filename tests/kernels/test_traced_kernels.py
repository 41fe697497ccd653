import numpy as np
import pytest

import wgpuops as wo

accumulate = wo.kernel("""
    @group(0) @binding(0) var<storage> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> total: array<f32>;
    @compute @workgroup_size(1) fn accumulate(@builtin(global_invocation_id) id: vec3u) { total[id.x] += x[id.x]; }""")
split = wo.kernel("""
    @group(0) @binding(0) var<storage, read_write> whole: array<i32>;
    @group(0) @binding(1) var<storage, read_write> x: array<f32>;
    @compute @workgroup_size(1) fn split(@builtin(global_invocation_id) id: vec3u) {
        whole[id.x] += i32(x[id.x]);
        x[id.x] = fract(x[id.x]);
    }""")
X = np.arange(12, dtype=np.float32).reshape(3, 4) * 1.25


def running_totals(x):
    total = wo.ones((4, 3))
    before = total.reshape(12)
    accumulate(x.T, total, grid=12)
    first = total + 0
    accumulate(X, total, grid=12)
    return before, first, total * 2


def two_outputs(x):
    whole, rest = wo.ones(x.shape, np.int32), x * 2
    split(whole, rest, grid=12)
    return whole + 1, rest


@pytest.mark.parametrize("run", [lambda function: function, wo.compile], ids=["eager", "compiled"])
def test_each_write_makes_a_new_version(run):
    totals, halves = run(running_totals), run(two_outputs)
    for x in (X, X + 1):
        expected = np.ones(12), 1 + x.T, 2 * (1 + x.T + X.reshape(4, 3)), np.floor(2 * x) + 2, 2 * x % 1
        for actual, wanted in zip((*totals(wo.array(x)), *halves(wo.array(x))), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


def test_verify_passes_through_a_kernel():
    assert wo.verify(two_outputs, X).ok


def test_a_trace_may_not_write_outside_itself():
    constant = wo.zeros(12)
    with pytest.raises(ValueError, match="cannot write to an input"):
        wo.compile(lambda x: accumulate(X, x, grid=12))(X)
    with pytest.raises(ValueError, match="cannot write to a constant"):
        wo.compile(lambda x: accumulate(x, constant, grid=12))(X)
    with pytest.raises(TypeError, match="cannot write to a NumPy array"):
        wo.compile(lambda x: accumulate(x, X.copy(), grid=12))(X)


def test_a_write_drops_packed_copies_and_leaves_compiled_constants():
    weight, x = wo.ones((8, 8, 3, 3)), wo.ones((1, 8, 3, 3))
    compiled = wo.compile(lambda x: wo.conv2d(x, weight))
    assert wo.conv2d(x, weight).numpy().max() == compiled(x).numpy().max() == 72
    for step in (2, 3):
        accumulate(np.ones(weight.size, np.float32), weight, grid=weight.size)
        assert wo.conv2d(x, weight).numpy().max() == 72 * step
    assert compiled(x).numpy().max() == 72
