"""Judges a translation against its original. A difference counts only if the original agrees with itself."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.crosscheck import backends
from wgpuops.crosscheck.pairing import Difference, PairedCall, holds_bfloat
from wgpuops.kernels.interface import Buffer
from wgpuops.kernels.values import scalars_in

Status = Literal["match", "match with one thread", "mismatch", "undefined", "not compared", "refused"]
# What it means if a probe changes the values in dispute.
_CAUSES: dict[backends.Probe | None, str] = {
    # This comes first, since a result that changes by itself would seem to change with every probe.
    None: "gives another result when it is run again, so it has a race or reads uninitialised memory",
    "surroundings": "reads outside its arrays: its result depends on the bytes around them",
    "order": "has a race: its result depends on the order in which its threads run",
    "memory": "reads uninitialised memory: its result depends on what its variables held before it wrote them",
    "conversions": "converts a negative float to an unsigned integer, which has no defined result",
}
_SENSITIVE = (
    "changes about as much when its inputs change in their last bit, so rounding explains the difference; "
    "try other inputs or a wider tolerance"
)
_CONFIRMATIONS = 3
_NUDGES = 4
# An error this many times what the nudges cause is no rounding.
_ROUNDING_MARGIN = 8
# Bytes may stand for anything, so their last bits can explain only an error below this.
_SMALL_ERROR = 1e-3


class Verdict(NamedTuple):
    status: Status
    detail: str = ""
    """Why it is no match. For "undefined", what the original does wrong."""
    backend: str | None = None
    differences: Sequence[Difference] = ()
    may_race: bool = False
    """A mismatch where no tool could watch the original for races."""
    inputs: str = ""
    """How they were made up, if they were."""

    @property
    def faults(self) -> list[str]:
        return [found.description for found in self.differences if not found.ok]

    @property
    def error(self) -> float | None:
        return max((found.error for found in self.differences), default=None)


def judge(
    call: PairedCall,
    actual: Mapping[int, NDArray[Any]],
    original: backends.Outcome,
    tolerance: float | None = None,
    timeout: float = backends.DEFAULT_TIMEOUT,
) -> Verdict:
    """`original` is what the call gave on its own backend, and `actual` what it gave as WGSL."""
    if original.stray_writes:
        return Verdict(
            "undefined", f"{'; '.join(original.stray_writes)}; check the grid and the sizes", original.backend
        )
    verdict = Verdict("match", "", original.backend, list(call.differences(actual, original, tolerance)))
    if not verdict.faults:
        return verdict

    def changes(other_call: PairedCall, probe: backends.Probe | None) -> Iterator[tuple[Difference, NDArray[Any]]]:
        """Each array that differs, with the errors of another run of the original at the values in dispute."""
        if other := _attempt(other_call, probe, timeout):
            # What a run did not write says nothing, though it may have been nudged.
            arrays = {
                position: _written(other.arrays.get(position, given), given, call.arguments[position])
                for position, given in enumerate(other_call.arguments)
                if position in actual
            }
            for ours, theirs in zip(verdict.differences, call.differences(arrays, original, tolerance), strict=True):
                if not ours.ok:
                    yield ours, theirs.errors[ours.errors > ours.tolerance]

    def disagrees(probe: backends.Probe | None) -> bool:
        return any((errors > ours.tolerance).any() for ours, errors in changes(call, probe))

    watched = _attempt(call, "watch", timeout)
    finding = watched.finding if watched else None
    if finding:
        return verdict._replace(status="undefined", detail=finding)
    for probe, cause in _CAUSES.items():
        if disagrees(probe):
            # A result that changes only now and then may have done so by chance.
            is_cause = probe and all(disagrees(probe) and not disagrees(None) for _ in range(_CONFIRMATIONS))
            return verdict._replace(status="undefined", detail=cause if is_cause else _CAUSES[None])
    is_small = (verdict.error or 0) < _SMALL_ERROR
    nudged = [list(changes(_nudged(call, seed, is_small), None)) for seed in range(_NUDGES)]
    if all(nudged) and all(_is_rounding(runs) for runs in zip(*nudged, strict=True)):
        return verdict._replace(status="undefined", detail=_SENSITIVE)
    return verdict._replace(status="mismatch", detail=verdict.faults[0], may_race=finding is None and call.threads > 1)


def _attempt(call: PairedCall, probe: backends.Probe | None, timeout: float) -> backends.Outcome | None:
    """A probe that cannot be run shows nothing either way."""
    try:
        return call.run_original(timeout, probe)
    except (backends.KernelFailure, backends.BackendUnavailable, ValueError, TypeError):
        return None


def _written(after: NDArray[Any], given: NDArray[Any], unnudged: NDArray[Any]) -> NDArray[Any]:
    return after if given is unnudged else np.where(after == given, unnudged, after)


def _nudged(call: PairedCall, seed: int, untyped_too: bool) -> PairedCall:
    """The call with each float in its arrays moved to a neighbour, up or down. Zeros stay."""
    rng, moved = np.random.default_rng(seed), {}
    for argument, value in zip(call.pair.kernel.interface.arguments, call.arguments, strict=True):
        if holds_bfloat(argument, value):
            moved[id(value)] = np.where(value & 0x7FFF, value + rng.choice([-1, 1], value.shape), value).astype(
                value.dtype
            )
        elif isinstance(value, np.ndarray) and value.dtype.kind == "f":
            is_typed = not isinstance(argument, Buffer) or scalars_in(argument.element) == {value.dtype.name}
            if is_typed or untyped_too:
                towards = rng.choice(np.array([-np.inf, np.inf], value.dtype), value.shape)
                moved[id(value)] = np.where(np.isfinite(value) & (value != 0), np.nextafter(value, towards), value)
    return dataclasses.replace(call, arguments=tuple(moved.get(id(value), value) for value in call.arguments))


def _is_rounding(runs: Sequence[tuple[Difference, NDArray[Any]]]) -> bool:
    """A few nudges can miss a value by chance, so it is enough that they explain most."""
    ours = runs[0][0]
    spread = np.max([errors for _, errors in runs], axis=0)
    return bool(np.mean(ours.errors[ours.errors > ours.tolerance] <= _ROUNDING_MARGIN * spread) >= 0.75)


def explain(name: str, device: str, verdict: Verdict) -> str:
    """A verdict other than a match, in full."""
    if verdict.status == "undefined":
        lines = [f"the original {name} {verdict.detail}", *verdict.faults]
        lines += [f"So the original ({verdict.backend}) cannot judge the translation on these inputs."]
    elif verdict.status == "mismatch":
        lines = [f"{name} on {device} does not match the original ({verdict.backend})", *verdict.faults]
        if "recorded" not in (verdict.backend or ""):
            lines += ["The original agrees with itself when its threads' order and its unwritten memory change."]
        if verdict.may_race and (verdict.backend or "").startswith("OpenCL"):
            lines += ["With oclgrind installed, it is also watched for races that no order shows."]
    else:
        lines = [f"{name}: {verdict.status}: {verdict.detail}"]
    return "\n  ".join(lines)
