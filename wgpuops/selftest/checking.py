"""Runs the cases on the current device."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import wgpuops as wo
from wgpuops.reference import ELEMENTWISE, max_error, tolerance
from wgpuops.selftest.cases import Case, cases

# Each thread takes its mirror image's number.
_MIRROR = """
@group(0) @binding(0) var<storage, read_write> numbers: array<f32>;
var<workgroup> held: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    held[thread] = numbers[thread];
    workgroupBarrier();
    numbers[thread] = held[THREADS - 1 - thread];
}
"""


class Outcome(NamedTuple):
    family: str
    name: str
    mode: str
    # None if the result is right.
    problem: str | None


def check_all() -> Iterator[Outcome]:
    limits = wo.current_device().capabilities
    for case in cases(limits):
        yield from check(case)
    for threads in sorted({64, limits.max_invocations}):
        yield Outcome("kernels", f"a workgroup of {threads}", "eager", _attempt(partial(_mirror_problem, threads)))


def check(case: Case) -> Iterator[Outcome]:
    compiled = wo.compile(lambda *xs: case.run(*xs), precision="fast" if case.fast else "exact")
    modes = {"compiled": compiled} if case.fast else {"eager": case.run, "compiled": compiled}
    # Each mode has numbers of its own, or a dispatch that never ran could find the right answer in reused memory.
    for seed, (mode, function) in enumerate(modes.items()):
        yield Outcome(case.family, case.name, mode, _attempt(partial(_problem, case, function, seed)))


def _attempt(find_problem: Callable[[], str | None]) -> str | None:
    try:
        return find_problem()
    except wo.DeviceError as error:
        return f"{type(error).__name__}: {error}"


def _problem(case: Case, function: Callable[..., wo.Array], seed: int) -> str | None:
    rng = np.random.default_rng([seed, *case.name.encode()])
    inputs = [each.drawn(rng) for each in case.inputs]
    actual = function(*map(wo.array, inputs)).numpy()
    error = max_error(actual, case.expected(*inputs), elementwise=case.op in ELEMENTWISE)
    limit = tolerance(actual.dtype, winograd="Winograd" in case.name, fast=case.fast)
    if error <= limit:
        return None
    return f"error {error:.1e}, over the limit of {limit:g}" if np.isfinite(error) else "a NaN or infinity is misplaced"


def _mirror_problem(threads: int) -> str | None:
    numbers = wo.array(np.arange(threads, dtype=np.float32))
    wo.kernel(_MIRROR.replace("THREADS", str(threads)))(numbers, grid=threads)
    return None if np.array_equal(numbers.numpy(), np.arange(threads)[::-1]) else "the numbers were not exchanged"
