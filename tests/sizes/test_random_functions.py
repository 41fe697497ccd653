"""Plans for many sizes against eager calls, on a device with poisoned memory and guard zones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgpuops as wo
from support.running import checked_device
from support.sized_programs import CHANNELS, STEPS, build, programs, weights
from wgpuops.graph import families
from wgpuops.reference import max_error

N, H, W = wo.Size(1, 3), wo.Size(1, 19), wo.Size(1, 40)
ENDS = [(N.high, H.high, W.high), (1, 1, 1), (2, 2, 2)]
points = st.tuples(
    st.sampled_from(N.values), *(st.sampled_from([1, 2, 3, 4, 7, 8, 13, 16, 17, each.high]) for each in (H, W))
)
# Narrow and wide devices choose other kernels, and small bindings cut arrays into windows.
DEVICES = [{}, {"parallel_threads": 1}, {"max_binding_bytes": 16 << 10, "max_work": 1 << 18}]


@pytest.fixture(autouse=True)
def no_reviews(monkeypatch):
    monkeypatch.setattr(families, "REVIEW_SECONDS", np.inf)


def check(function, calls, declares, limits):
    shape = (N, CHANNELS, H, W)
    compiled = wo.compile(function, sizes={"a": shape, "b": shape} if declares else None)
    with wo.use(checked_device(**limits)):
        first = None
        for turn, (n, h, w) in enumerate(calls):
            a, b = weights(turn, n, CHANNELS, h, w), weights(turn + 1, n, CHANNELS, h, w)
            try:
                wanted = [each.numpy() for each in function(wo.array(a), wo.array(b))]
            except wo.DeviceError:
                continue
            first = first or (n, h, w)
            # Buffers of just the size, which leave a stray access nowhere to hide; then the usual ones, with room.
            executable, replay, buffers = compiled.prepare((a, b), {})
            # A trace that goes wrong with symbols gives way to one without, which would hide the fault.
            assert executable.formulas or (not declares and (n, h, w) == first)
            exact = () if executable.has_effects else executable.result(replay.run(buffers))
            for results in (exact, compiled(a, b), compiled(wo.array(a), wo.array(b))):
                for found, expected in zip(results, wanted, strict=bool(results)):
                    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
                    small = max(1, np.abs(expected).max())
                    assert max_error(found.numpy(), expected, elementwise=True, small=small) < 2e-5, (n, h, w)


@pytest.mark.parametrize("name", sorted(STEPS))
def test_each_step_at_other_sizes_than_it_was_traced_at(name):
    check(build([(name, 1, 2, 5)]), [(2, 13, 17), ENDS[0], ENDS[2], (3, 8, 4)], True, {})


@settings(max_examples=settings().max_examples // 3)
@given(
    programs, st.lists(points, min_size=2, max_size=3), st.permutations(ENDS), st.booleans(), st.sampled_from(DEVICES)
)
def test_random_functions_at_random_sizes(program, calls, ends, declares, limits):
    check(build(program), [*calls, *ends], declares, limits)
