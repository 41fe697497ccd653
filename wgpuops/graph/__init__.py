"""Whole functions: trace, fuse, plan, tune, replay, profile and verify.

`trace`, `plan` and `interpret` need no device.
"""

from wgpuops.graph.compiled import Compiled, compile
from wgpuops.graph.covering import cover
from wgpuops.graph.declarations import declare
from wgpuops.graph.graphs import Constant, Graph
from wgpuops.graph.interpreter import interpret
from wgpuops.graph.planning import Plan, plan
from wgpuops.graph.profiling import profile
from wgpuops.graph.tracing import trace
from wgpuops.graph.verification import verify

__all__ = [
    "Compiled",
    "Constant",
    "Graph",
    "Plan",
    "compile",
    "cover",
    "declare",
    "interpret",
    "plan",
    "profile",
    "trace",
    "verify",
]
