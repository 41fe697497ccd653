"""The launches that a call would make, worked out with no device."""

import wgpuops as wo
from wgpuops.ops import dispatch
from wgpuops.ops.interception import interceptor
from wgpuops.ops.node import lower_alone
from wgpuops.runtime import Capabilities


class _Lowerer:
    def __init__(self, capabilities):
        self.capabilities, self.launches = capabilities, []

    def apply(self, op, operands, attributes):
        output, builder = lower_alone(op, dispatch.describe(operands), attributes, self.capabilities)
        self.launches += builder.launches
        return wo.Array(None, output)

    def constant(self, data):
        return wo.Array(None, dispatch.host_view(data))


def lower(call, capabilities=None):
    """The call's result, which has a shape but no values, and its launches."""
    lowerer = _Lowerer(capabilities or Capabilities())
    token = interceptor.set(lowerer)
    try:
        return call.apply(getattr(wo, call.op)), lowerer.launches
    finally:
        interceptor.reset(token)
