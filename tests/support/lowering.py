"""The launches that a call would make, worked out with no device."""

import wgpuops as wo
from wgpuops.ops import dispatch
from wgpuops.ops.interception import interceptor
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.node import lower_alone, lower_in_place
from wgpuops.ops.view import View
from wgpuops.runtime import Capabilities


class _Lowerer:
    def __init__(self, capabilities):
        self.capabilities, self.launches = capabilities, []

    def apply(self, op, operands, attributes):
        output, builder = lower_alone(op, dispatch.describe(operands), attributes, self.capabilities)
        self.launches += builder.launches
        return wo.Array(object(), output)

    def write(self, op, operands, attributes):
        inputs = enumerate(dispatch.describe(operands))
        placed = tuple(each._replace(slot=slot) if isinstance(each, View) else each for slot, each in inputs)
        self.launches += lower_in_place(op, placed, attributes, self.capabilities).launches

    def constant(self, data, key=None):
        return wo.Array(object(), dispatch.host_view(data))


def lower(call, capabilities=None):
    """The call's result, which has a shape but no values, and its launches."""
    lowerer = _Lowerer(capabilities or Capabilities())
    token = interceptor.set(lowerer)
    try:
        return call.apply(getattr(wo, call.op)), lowerer.launches
    finally:
        interceptor.reset(token)


def prefer_packed_arithmetic(monkeypatch):
    """With `precision="fast"`, products as small as a test's are otherwise left exact."""
    choose = Builder.choose

    def packed_first(builder, decision, candidates):
        if decision == "arithmetic":
            candidates = sorted(candidates, key=lambda each: not each.carried)
        return choose(builder, decision, candidates)

    monkeypatch.setattr(Builder, "choose", packed_first)
