"""Compiled equals eager, and both equal the float64 definitions, on random graphs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgpuops as wo
from wgpuops.graph import interpret, plan, trace
from wgpuops.graph.planning import bound_slots, written_slots
from wgpuops.reference import max_error
from wgpuops.runtime import Capabilities
from wgpuops.runtime.selection import reopen


def weights(seed, *shape):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, shape).astype(np.float32)


def like(y, x):
    """y if it can be combined with x, else one of its elements."""
    if y.size == x.size:
        return y.reshape(x.shape)
    return y[(0,) * y.ndim]


def batch_norm(x, y, k):
    channels = x.shape[1]
    return wo.batch_norm(x, weights(k, channels), weights(k + 1, channels) + 1, weights(k + 2, channels) + 1)


# Each takes two earlier 4-D values and a small number, and gives a 4-D value.
STEPS = {
    "add": lambda x, y, k: x + like(y, x),
    "multiply": lambda x, y, k: x * wo.tanh(like(y, x)),
    "maximum": lambda x, y, k: wo.maximum(like(y, x), x),
    "relu": lambda x, y, k: wo.relu(x),
    "swish": lambda x, y, k: x * wo.sigmoid(x),
    "scalar": lambda x, y, k: 1.5 - x / (k + 1),
    "constant": lambda x, y, k: x + wo.exp(weights(k, *x.shape[k % 4 :])),
    "ones": lambda x, y, k: x + wo.ones(x.shape[-1:]),
    "where": lambda x, y, k: wo.where(wo.array(weights(k, *x.shape)) > 0, x, like(y, x)),
    "transpose": lambda x, y, k: x.transpose([(0, 1, 3, 2), (0, 2, 3, 1), (0, 3, 1, 2), (1, 0, 2, 3)][k % 4]),
    "reshape": lambda x, y, k: x.reshape(x.shape[::-1]),
    "flip": lambda x, y, k: x[(slice(None),) * (k % 4) + (slice(None, None, -1),)],
    "slice": lambda x, y, k: x[:, :, x.shape[2] // 2 :],
    "broadcast": lambda x, y, k: wo.broadcast_to(x[:, :1], x.shape),
    "copy": lambda x, y, k: wo.copy(x),
    "centre": lambda x, y, k: x - wo.mean(x, k % 4, keepdims=True),
    "softmax": lambda x, y, k: wo.softmax(x, k % 4),
    "linear": lambda x, y, k: wo.linear(x, weights(k, x.shape[-1], x.shape[-1]), weights(k, x.shape[-1])),
    "conv": lambda x, y, k: wo.conv2d(x, weights(k, x.shape[1], x.shape[1], 3, 3) / 2, padding=1),
    "batch_norm": batch_norm,
    "pool": lambda x, y, k: wo.max_pool2d(x, 3, 1, 1),
}

back = st.sampled_from([1, 1, 1, 2, 3, 5])
programs = st.lists(st.tuples(st.sampled_from(sorted(STEPS)), back, back, st.integers(0, 7)), min_size=3, max_size=10)
outputs = st.lists(back, max_size=2)
shapes = st.sampled_from([(1, 4, 4, 4), (2, 3, 5, 2), (1, 8, 1, 6)])


def build(program, picked):
    def function(a, b):
        values = [a, b]
        for name, first, second, k in program:
            values.append(STEPS[name](values[-first % len(values)], values[-second % len(values)], k))
        return [values[-index % len(values)] for index in [1, *picked]]

    return function


@pytest.fixture(scope="module", params=["full", "portable"])
def device(request):
    return reopen(wo.current_device(), Capabilities() if request.param == "portable" else None, poison=True)


@settings(max_examples=settings().max_examples // 2)
@given(programs, outputs, shapes)
def test_compiled_equals_eager_and_the_definitions(device, program, picked, shape):
    function = build(program, picked)
    a, b = weights(1, *shape), weights(2, *shape)
    with wo.use(device):
        eager = function(wo.array(a), wo.array(b))
        compiled = wo.compile(function)
        compiled(b, a)
        from_host, from_device = compiled(a, b), compiled(wo.array(a), wo.array(b))
    defined = interpret(trace(function, a, b), [a, b])
    for wanted, *results in zip(defined, eager, from_host, from_device, strict=True):
        for result in results:
            assert result.dtype == wanted.dtype
            assert max_error(result.numpy(), wanted, elementwise=True, small=max(1, abs(wanted).max())) < 1e-5


@settings(max_examples=settings().max_examples * 2)
@given(programs, outputs, shapes)
def test_a_plan_writes_each_buffer_before_reading_it_and_spares_its_inputs(program, picked, shape):
    planned = plan(trace(build(program, picked), weights(1, *shape), weights(2, *shape)), Capabilities())
    filled, inputs = set(planned.constants), {view.slot for view in planned.inputs}
    for launch in planned.setup + planned.launches:
        if launch is planned.launches[0]:
            filled |= inputs
        read = {binding.slot for binding in launch.bindings if not binding.writable}
        assert read <= filled
        assert read.isdisjoint(written_slots(launch))
        assert len(launch.bindings) <= 8
        assert all(each.offset + each.size <= -(-planned.sizes[each.slot] // 16) * 16 for each in launch.bindings)
        filled |= written_slots(launch)
    written_by_calls = {slot for launch in planned.launches for slot in written_slots(launch)}
    assert written_by_calls.isdisjoint(inputs | bound_slots(planned.setup) | planned.constants.keys())
    assert written_by_calls >= {view.slot for view in planned.outputs}
