"""Times each step's candidates on a device."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph import tuning_cache
from wgpuops.graph.fusion import FusedStep
from wgpuops.graph.graphs import Graph
from wgpuops.graph.planning import bound_slots, digest, plan, recipe, split_setup
from wgpuops.graph.racing import is_quicker, made_up
from wgpuops.ops.dtypes import FLOAT32
from wgpuops.ops.expression import Scalar, Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.lowering.templates import specialised
from wgpuops.ops.view import View
from wgpuops.reference import max_error, tolerance
from wgpuops.runtime import Capabilities, Device, DeviceError, DeviceLostError, Launch, Storage

# Candidates take turns, so that a changing clock favours none. Each one's best round counts.
ROUNDS = 6
ROUND_SECONDS = 1e-3
MAX_REPEATS = 50
# After two rounds, a candidate this much slower than the best drops out.
HOPELESS = 1.3
# A candidate must win by more than the noise to displace the default.
MARGIN = 0.97
# Steps whose shaders are compiled together, between spells of timing.
STEPS_AT_ONCE = 16


class _Candidate(NamedTuple):
    choices: dict[str, str]
    builder: Builder
    setup: list[Launch]
    launches: list[Launch]


def tune_steps(steps: list[FusedStep], graph: Graph, device: Device, limits: Capabilities) -> list[dict[str, str]]:
    """The best choices for each step, unless the whole graph is no quicker with them than with the defaults."""
    varying = graph.varying
    tuners = [_Tuner(step, varying, device, limits) for step in steps]
    choices = _best_alone(tuners, device)
    if len(steps) == 1 or not any(choices):
        return choices
    key = digest([tuner.key for tuner in tuners], choices)
    if (verdict := tuning_cache.recall(key)) is None:
        plans = plan(graph, limits, lambda _: choices), plan(graph, limits)
        verdict = {"plan": "default"}
        with _if_it_fits():
            verdict = {"plan": "tuned" if is_quicker(*plans, device) else "default"}
            tuning_cache.store(key, verdict)
        device.trim()
    return choices if verdict.get("plan") == "tuned" else [{}] * len(steps)


def _best_alone(tuners: list["_Tuner"], device: Device) -> list[dict[str, str]]:
    distinct = {tuner.key: tuner for tuner in tuners if tuner.has_options}
    winners = {key: found for key in distinct if (found := tuning_cache.recall(key)) is not None}
    missing = [tuner for key, tuner in distinct.items() if key not in winners]
    compiled = None
    for done, tuner in enumerate(missing):
        _show_progress(f"tuning {done + 1} of {len(missing)}: {tuner.step.name} {tuner.step.output.shape}")
        after_compiling = done % STEPS_AT_ONCE == 0
        if after_compiling:
            compiled = _prepare(
                device, [each for later in missing[done : done + STEPS_AT_ONCE] for each in later.first_field()]
            )
        winners[tuner.key] = tuner.search(warm_up=after_compiling)
        tuning_cache.store(tuner.key, winners[tuner.key])
    del compiled
    if missing:
        device.trim()
        if sys.stderr is not None and sys.stderr.isatty():
            _show_progress("")
    return [winners.get(tuner.key, {}) for tuner in tuners]


class _Tuner:
    def __init__(self, step: FusedStep, varying: set[int], device: Device, limits: Capabilities) -> None:
        """Packing the slots that are not `varying` costs a call nothing."""
        self.step = step
        self._device, self._limits = device, limits
        self._pipelines: object = None
        made = {node.output.slot for node in step.nodes}
        read = [view for node in step.nodes for view in node.inputs if isinstance(view, View)]
        self._inputs = [view for view in read if view.slot not in made]
        self._views = [*self._inputs, *(node.output for node in step.nodes)]
        self._varying = ({view.slot for view in self._inputs} & varying) | {step.output.slot}
        self._default = default = self._lower({})
        options = default.builder.options
        # Candidates are compared by a dense output, which a write in place does not have.
        is_timed = step.output.slot in varying and not step.nodes[-1].op.overwrites
        self.has_options = is_timed and any(len(names) > 1 for names in options.values())
        recipes = [list(map(recipe, launches)) for launches in (default.setup, default.launches)]
        self.key = digest(device.name, device.backend, device.driver, limits, recipes, options)

    def first_field(self) -> list[_Candidate]:
        return [self._default, *self._rivals(self._default, next(iter(self._default.builder.options)))]

    def search(self, *, warm_up: bool) -> dict[str, str]:
        """Settle one decision at a time. A choice may bring new decisions with it."""
        inputs = {
            view.slot: self._device.upload(made_up(view.dtype, self._nbytes(view.slot), view.slot))
            for view in self._inputs
        }
        best, storages = self._default, self._run(self._default, inputs)
        expected = self._result(storages)
        limit = tolerance(expected.dtype, winograd=True, fast=self._limits.fast)
        settled: set[str] = set()
        while decision := next((name for name in best.builder.options if name not in settled), None):
            settled.add(decision)
            field, rivals = [(best, storages)], self._rivals(best, decision)
            self._pipelines = _prepare(self._device, rivals)
            for rival in rivals:
                with _if_it_fits():
                    own = self._run(rival, inputs)
                    if max_error(self._result(own), expected) <= limit:
                        own[self.step.output.slot] = storages[self.step.output.slot]
                        field.append((rival, own))
            if warm_up:
                self._device.warm_up(best.launches, storages)
                warm_up = False
            best, storages = field[self._race(field)]
        self._pipelines = None
        return best.choices

    def _race(self, field: list[tuple[_Candidate, list[Storage | None]]]) -> int:
        """The winner's position. The first in the field holds the title."""

        def time(position: int, repeats: int) -> float:
            candidate, storages = field[position]
            return self._device.time_together(candidate.launches, storages, repeats)

        repeats = min(MAX_REPEATS, int(ROUND_SECONDS / time(0, 1)) + 1)
        seconds = dict.fromkeys(range(len(field)), np.inf)
        for round_ in range(ROUNDS):
            seconds = {position: min(taken, time(position, repeats)) for position, taken in seconds.items()}
            if round_:
                fastest = min(seconds.values())
                seconds = {position: taken for position, taken in seconds.items() if taken <= HOPELESS * fastest}
            if len(seconds) == 1:
                break
        return min(seconds, key=lambda position: seconds[position] * (1 if position else MARGIN))

    def _rivals(self, holder: _Candidate, decision: str) -> list[_Candidate]:
        rivals = []
        for name in holder.builder.options[decision][1:]:
            with _if_it_fits():
                rivals.append(self._lower({**holder.choices, decision: name}))
        return rivals

    def _lower(self, choices: dict[str, str]) -> _Candidate:
        builder = self.step.lower(self._limits, max(view.slot for view in self._views) + 1, choices)
        setup, launches = split_setup(builder.launches, self._varying)
        # In a model another shader runs between two uses of this one, and the switch has a cost.
        compute(builder, Sink.into(builder.scratch((4,), FLOAT32)), Scalar.of(0))
        return _Candidate(choices, builder, setup, [*map(specialised, launches), builder.launches[-1]])

    def _nbytes(self, slot: int) -> int:
        return max(view.span[1] * view.dtype.itemsize for view in self._views if view.slot == slot)

    def _run(self, candidate: _Candidate, inputs: dict[int, Storage]) -> list[Storage | None]:
        launches, sizes = candidate.setup + candidate.launches, candidate.builder.sizes
        storages: list[Storage | None] = [None] * (max(bound_slots(launches)) + 1)
        for slot in bound_slots(launches):
            if slot == self.step.output.slot:
                # Reused memory might still hold the right answer, which would excuse a candidate that skips some.
                storages[slot] = self._device.upload(np.full(self._nbytes(slot), 0xFF, np.uint8))
            else:
                storages[slot] = inputs.get(slot) or self._device.allocate(
                    sizes[slot] if slot in sizes else self._nbytes(slot)
                )
        self._device.run(launches, storages)
        return storages

    def _result(self, storages: list[Storage | None]) -> NDArray[Any]:
        output = self.step.output
        storage = storages[output.slot]
        assert storage is not None
        return self._device.read(storage, 0, output.nbytes).view(output.dtype)


@contextmanager
def _if_it_fits() -> Iterator[None]:
    """Pass over a candidate that needs more than this device has."""
    try:
        yield
    except DeviceLostError:
        raise
    except DeviceError:
        pass


def _prepare(device: Device, candidates: list[_Candidate]) -> object:
    with _if_it_fits():
        return device.prepare([launch for candidate in candidates for launch in candidate.setup + candidate.launches])
    return None


def _show_progress(text: str) -> None:
    if sys.stderr is not None:
        print(f"\r\x1b[K{text[:79]}" if sys.stderr.isatty() else f"{text}\n", end="", file=sys.stderr, flush=True)
