"""Every op can be traced, interpreted and verified, and can carry an epilogue."""

import numpy as np
import pytest

import wgpuops as wo
from support.calls import assert_close, assert_result
from support.every_op import EVERYDAY_NAMES, every_op
from support.running import checked_device
from wgpuops.graph import interpret, plan, trace
from wgpuops.reference import ELEMENTWISE
from wgpuops.runtime import Capabilities

CALLS = list(every_op().values())
# The elementwise ops are all one kernel, which the random graphs cover.
KERNELS = [
    pytest.param(call, marks=[pytest.mark.slow] * (call.op in EVERYDAY_NAMES))
    for call in CALLS
    if call.op not in ELEMENTWISE
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.op)
def test_an_op_plans_and_interprets_without_a_device(call):
    graph = trace(getattr(wo, call.op), *call.args, **call.kwargs)
    assert plan(graph, Capabilities()).launches
    assert_result(call, interpret(graph, call.arrays)[0])


@pytest.mark.parametrize("call", KERNELS, ids=lambda call: call.op)
def test_an_op_compiles_with_constant_operands_and_an_epilogue(call):
    first, expected = call.arrays[0], call.expected()
    shift = np.linspace(-1, 1, expected.size, dtype=np.float32).reshape(expected.shape)

    def f(x):
        result = call.map_arrays(lambda each: x if each is first else each).apply(getattr(wo, call.op))
        return wo.maximum(result, shift) * 2

    with wo.use(checked_device()):
        assert_close(wo.compile(f)(first), np.maximum(expected, shift) * 2, winograd="algorithm" in call.kwargs)
        report = wo.verify(f, first)
    assert report.ok, report
    assert all(check.error is not None for check in report)
