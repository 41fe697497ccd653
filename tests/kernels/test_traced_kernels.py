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
    before = total.flatten()
    accumulate(x.T, total, grid=12)
    first = total + 0
    accumulate(X, total, grid=12)
    return before, first, total * 2


def two_outputs(x):
    whole, rest = wo.ones(x.shape, np.int32), x * 2
    split(whole, rest, grid=12)
    return whole + 1, rest


@pytest.mark.parametrize("run", [lambda function: function, wo.compile], ids=["eager", "compiled"])
def test_reads_before_and_after_a_write(run):
    totals, halves = run(running_totals), run(two_outputs)
    for x in (X, X + 1):
        expected = np.ones(12), 1 + x.T, 2 * (1 + x.T + X.reshape(4, 3)), np.floor(2 * x) + 2, 2 * x % 1
        for actual, wanted in zip((*totals(wo.array(x)), *halves(wo.array(x))), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


def test_verify_passes_through_a_kernel():
    assert wo.verify(two_outputs, X).ok


@pytest.mark.parametrize("run", [lambda function: function, wo.compile], ids=["eager", "compiled"])
def test_a_kernel_writes_arguments_and_closed_over_arrays_through_views(run):
    whole, given = wo.zeros((3, 12), np.int32), wo.array(np.tile(X, 2))
    step = run(lambda x: split(whole[1], x[:, ::2], grid=12))
    step(given)
    step(given)
    np.testing.assert_array_equal(whole, np.pad([np.tile(X, 2)[:, ::2].ravel() // 1], ((1, 1), (0, 0))))
    np.testing.assert_array_equal(given, np.where(np.arange(8) % 2, np.tile(X, 2), np.tile(X, 2) % 1))


def test_a_compiled_kernel_updates_state_without_copying_it():
    whole, rest = wo.zeros(12, np.int32), wo.array(X)
    assert len(wo.profile(lambda: split(whole, rest, grid=12))) == 1


def test_overlapping_arguments():
    x = wo.ones(13)
    accumulate(x[:12], x[1:], grid=12)
    assert x.tolist() == [1] + [2] * 12
    both = wo.translate(source="kernel void k(global int* a, global int* b) { a[0] = 1; b[0] = 2; }", language="opencl")
    y = wo.zeros(4, np.int32)
    both["k"](y[::2], y[1::2], grid=1)
    assert y.tolist() == [1, 2, 0, 0]
    with pytest.raises(ValueError, match="partly overlap"):
        both["k"](y[:3], y[1:], grid=1)
    with pytest.raises(ValueError, match="read-only"):
        accumulate(x, wo.broadcast_to(x, 13), grid=1)


@pytest.mark.parametrize("run", [lambda function: function, wo.compile], ids=["eager", "compiled"])
def test_a_whole_vector_stored_at_a_views_end_spares_its_neighbours(run):
    fill = wo.translate(source="kernel void k(global float4* y) { y[get_global_id(0)] = 1; }", language="opencl")["k"]
    y = wo.zeros(8)
    run(lambda part: fill(part, grid=2))(y[:6])
    assert y.tolist() == [1] * 6 + [0] * 2


def test_an_int_pointer_takes_int64_values_that_fit():
    whole = wo.array([5] * 12)
    split(whole, wo.array(X), grid=12)
    np.testing.assert_array_equal(whole, (X.ravel() // 1 + 5).astype(np.int64), strict=True)
    split(wo.array([2**31] * 12), wo.array(X), grid=12)
    with pytest.raises(ValueError, match="whole: the int64 value 2147483648 does not fit in int32"):
        whole.numpy()


def test_a_trace_may_not_write_to_a_closed_over_numpy_array():
    with pytest.raises(TypeError, match="cannot write to a NumPy array"):
        wo.compile(lambda x: accumulate(x, X.copy(), grid=12))(X)


def test_a_write_reaches_packed_copies_and_compiled_constants():
    weight, x = wo.ones((8, 8, 3, 3)), wo.ones((1, 8, 3, 3))
    compiled = wo.compile(lambda x: wo.conv2d(x, weight))
    assert wo.conv2d(x, weight).numpy().max() == compiled(x).numpy().max() == 72
    for step in (2, 3):
        accumulate(np.ones(weight.size, np.float32), weight, grid=weight.size)
        assert wo.conv2d(x, weight).numpy().max() == compiled(x).numpy().max() == 72 * step
