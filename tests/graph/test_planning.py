"""Fusion, folding and the reuse of buffers. Plans need no device."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wgpuops as wo
from support.calls import sample
from wgpuops.graph import interpret, plan, trace
from wgpuops.reference import max_error
from wgpuops.runtime import Capabilities
from wgpuops.runtime.selection import reopen

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 8, 6, 6), np.float32)
WEIGHT = RNG.standard_normal((8, 8, 3, 3), np.float32)
MATRIX = RNG.standard_normal((6, 6), np.float32)
STATISTICS = RNG.uniform(0.5, 2, (4, 8)).astype(np.float32)


def planned(function, *args):
    return plan(trace(function, *args), Capabilities())


def assert_matches_definitions(function, *args, limit=1e-5):
    (expected,) = interpret(trace(function, *args), args)
    assert max_error(wo.compile(function)(*args).numpy(), expected) <= limit


def residual_block(x):
    return wo.relu(wo.batch_norm(wo.conv2d(x, WEIGHT, STATISTICS[0], padding=1), *STATISTICS) + x)


def diamond(x):
    y = x @ MATRIX
    return y * wo.sigmoid(y) + wo.tanh(y)


@pytest.mark.parametrize(
    "function",
    [
        diamond,
        lambda x: wo.gelu(x * 2 + 1) - wo.exp(x),
        lambda x: wo.relu(wo.linear(x, MATRIX, MATRIX[0]).reshape(2, -1)) + x.reshape(2, -1),
        lambda x: wo.exp((x + 1).transpose(0, 2, 3, 1)),
        lambda x: wo.softmax(x) * wo.exp(wo.array(MATRIX) @ MATRIX / 9) + wo.ones(6),
        lambda x: (wo.softmax(x), x + 1)[1],
    ],
)
def test_these_take_one_dispatch(function):
    assert len(planned(function, X).launches) == 1
    assert_matches_definitions(function, X)


def test_conv_batch_norm_add_and_relu_take_one_dispatch():
    def three_blocks(x):
        return residual_block(residual_block(residual_block(x)))

    def convolutions(function):
        return [origin.ops for origin in planned(function, X).origins]

    assert len(convolutions(three_blocks)) - len(convolutions(residual_block)) == 2
    assert convolutions(three_blocks)[-1].startswith("conv2d + multiply + add + add + relu")
    assert_matches_definitions(three_blocks, X)


def test_batch_norm_with_statistics_as_inputs_is_one_dispatch():
    assert len(planned(wo.batch_norm, X, *STATISTICS).launches) == 1


def test_fusion_stops_at_the_limit_on_bindings():
    arrays = [np.full(5, 2.0**power, np.float32) for power in range(20)]
    result = planned(lambda *arrays: sum(arrays), *arrays)
    assert max(len(launch.bindings) for launch in result.launches) == 8
    assert len(result.launches) == 4
    with wo.use(reopen(wo.current_device(), Capabilities(), poison=True)):
        assert_array_equal(wo.compile(lambda *arrays: sum(arrays))(*arrays).numpy(), [2**20 - 1] * 5)


def test_a_value_used_twice_at_every_step_does_not_blow_up():
    def chain(x):
        for _ in range(200):
            x = (x + x) * 0.5
        return x

    assert_array_equal(wo.compile(chain)(X).numpy(), X)


def test_fusing_keeps_the_rounding_of_each_dtype():
    def f(x):
        half = x.astype(np.float16)
        return ((half + 2048) - 2048).astype(np.float32) + (x * 100).astype(np.int32).astype(np.uint8).astype(np.int32)

    assert_array_equal(wo.compile(f)(X).numpy(), f(wo.array(X)).numpy())


def test_specialising_lets_no_driver_fold_float_arithmetic():
    x = np.array([np.inf, 1e-3, -1], np.float32)
    zeroed, rounded = wo.compile(lambda x: (x * 0.0, (x + 1e6) - 1e6))(x)
    assert_array_equal(zeroed.numpy(), [np.nan, 0, 0])
    assert_array_equal(rounded.numpy(), [np.inf, 0, -1])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x - x,
        lambda x, y: x / x + -x + x,
        lambda x, y: ((x + y) - x) - y,
        lambda x, y: x * y - x * y,
        lambda x, y: x.max(axis=1) + y[:, 0] - x.max(axis=1),
    ],
)
def test_fusing_lets_no_driver_cancel_a_value_against_itself(function):
    x, y = np.float32([[0], [1], [1e8], [-np.inf]]), np.ones((4, 1), np.float32)
    with np.errstate(invalid="ignore"):
        assert_array_equal(wo.compile(function)(x, y).numpy(), function(x, y))


def test_an_array_past_the_largest_buffer_is_refused_before_it_is_lowered(monkeypatch):
    monkeypatch.setattr("wgpuops.graph.fusion.FusedStep.lower", None)
    with pytest.raises(wo.DeviceError, match="needs 4,000,000,000,000 bytes"):
        planned(lambda x: x[:, None] * x, np.ones(10**6, np.float32))


def test_buffers_are_reused_by_lifetime():
    def chain(x):
        for _ in range(20):
            x = wo.softmax(x)
        return x

    result = planned(chain, X)
    assert [result.sizes[slot] for slot in result.scratch] == [X.nbytes] * 2


def test_weights_are_packed_once_and_only_the_packed_form_stays():
    result = planned(lambda x: wo.conv2d(x, WEIGHT), X)
    assert result.setup
    assert [result.sizes[slot] for slot in result.resident] == [WEIGHT.nbytes]
    assert result.resident.isdisjoint(result.constants)


def test_arrays_larger_than_a_binding_are_windowed():
    def f(x):
        return wo.relu(residual_block(x) - 1)

    with wo.use(reopen(wo.current_device(), max_binding_bytes=2560, poison=True)):
        x = np.concatenate([X, X + 1])
        assert_allclose(wo.compile(f)(x).numpy(), interpret(trace(f, x), [x])[0], atol=1e-4)


@pytest.mark.parametrize("place", [np.asarray, wo.array])
@pytest.mark.parametrize("mean", [0.07, 1e4])
def test_a_folded_batch_norm_keeps_the_digits_of_values_near_the_mean(mean, place):
    means, variances = np.full(2, mean, np.float32), np.full(2, 1e-4, np.float32)
    x = mean + sample((1, 2, 50)) / 100
    statistics = place(means), place(variances)
    result = wo.compile(lambda x: wo.batch_norm(x, *statistics))(x).numpy()
    np.testing.assert_allclose(result, (x - means[0].astype(np.float64)) / np.sqrt(1.1e-4), atol=2e-6)
