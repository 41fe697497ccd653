"""Times each step's candidates on a device, and keeps the winners on disk."""

import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs
from numpy.typing import NDArray

from wgpuops.graph.fusion import Step
from wgpuops.graph.planning import bound_slots, digest, recipe, split_setup
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.templates import specialised
from wgpuops.ops.view import View
from wgpuops.reference import max_error, tolerance
from wgpuops.runtime import Device, DeviceError, DeviceLostError, Launch, Storage

# Each version has a folder of its own, so releases that differ share a cache folder in peace.
CACHE_VERSION = 1
# A candidate is timed for about this long in each round, and its best round counts.
ROUND_SECONDS = 5e-4
ROUNDS = 3
MAX_REPEATS = 50
# A candidate must win by more than the noise to displace the one before it.
MARGIN = 0.97
# What a dispatch costs among others beyond its time when repeated alone.
SWITCH_SECONDS = 1e-6
# A prime, so that repeating the random values lines up with no tile.
_RANDOM_VALUES = 100_003


class _Candidate(NamedTuple):
    choices: dict[str, str]
    builder: Builder
    setup: list[Launch]
    launches: list[Launch]


def cache_folder() -> Path:
    root = os.environ.get("WGPUOPS_CACHE") or platformdirs.user_cache_dir("wgpuops", appauthor=False)
    return Path(root, f"tuning-v{CACHE_VERSION}")


def tune_steps(steps: list[Step], varying: set[int], device: Device) -> list[dict[str, str]]:
    """The best choices for each step. Packing the slots that are not `varying` costs a call nothing."""
    tuners = [_Tuner(step, varying, device) for step in steps]
    distinct = {tuner.key: tuner for tuner in tuners if tuner.has_options}
    winners = {key: found for key in distinct if (found := _recall(key)) is not None}
    missing = [key for key in distinct if key not in winners]
    for done, key in enumerate(missing):
        step = distinct[key].step
        _show_progress(f"tuning {done + 1} of {len(missing)}: {step.name} {step.output.shape}")
        winners[key] = distinct[key].search()
        _store(key, winners[key])
    if missing and sys.stderr is not None and sys.stderr.isatty():
        _show_progress("")
    return [winners.get(tuner.key, {}) for tuner in tuners]


class _Tuner:
    def __init__(self, step: Step, varying: set[int], device: Device) -> None:
        self.step = step
        self._device = device
        made = {node.output.slot for node in step.nodes}
        self._inputs = [
            view for node in step.nodes for view in node.inputs if isinstance(view, View) and view.slot not in made
        ]
        self._views = [*self._inputs, *(node.output for node in step.nodes)]
        self._varying = ({view.slot for view in self._inputs} & varying) | {step.output.slot}
        self._default = default = self._lower({})
        options = default.builder.options
        self.has_options = step.output.slot in varying and any(len(names) > 1 for names in options.values())
        recipes = [list(map(recipe, launches)) for launches in (default.setup, default.launches)]
        self.key = digest(device.name, device.backend, device.driver, device.capabilities, recipes, options)

    def search(self) -> dict[str, str]:
        """Settle one decision at a time. A choice may bring new decisions with it."""
        inputs = {view.slot: self._device.upload(self._random(view)) for view in self._inputs}
        best = self._default
        storages = self._run(best, inputs)
        expected, seconds = self._result(storages), self._time(best, storages)
        settled: set[str] = set()
        while decision := next((name for name in best.builder.options if name not in settled), None):
            settled.add(decision)
            rivals = []
            for name in best.builder.options[decision][1:]:
                with suppress(DeviceError):
                    rivals.append(self._lower({**best.choices, decision: name}))
            with suppress(DeviceError):
                self._device.prepare([launch for rival in rivals for launch in rival.setup + rival.launches])
            for rival in rivals:
                try:
                    storages = self._run(rival, inputs)
                    error = max_error(self._result(storages), expected)
                    if error <= tolerance(expected.dtype, winograd=True):
                        taken = self._time(rival, storages, give_up=2 * seconds)
                        if taken < MARGIN * seconds:
                            best, seconds = rival, taken
                except DeviceLostError:
                    raise
                except DeviceError:
                    continue  # It needs more memory or registers than this device has.
        return best.choices

    def _lower(self, choices: dict[str, str]) -> _Candidate:
        builder = self.step.lower(self._device.capabilities, max(view.slot for view in self._views) + 1, choices)
        setup, launches = split_setup(builder.launches, self._varying)
        return _Candidate(choices, builder, setup, list(map(specialised, launches)))

    def _nbytes(self, slot: int) -> int:
        return max(view.span[1] * view.dtype.itemsize for view in self._views if view.slot == slot)

    def _random(self, view: View) -> NDArray[Any]:
        values = np.random.default_rng(view.slot).uniform(-1, 1, _RANDOM_VALUES)
        if view.dtype.kind != "f":
            values = np.abs(100 * values).round()
        return np.resize(values.astype(view.dtype), -(-self._nbytes(view.slot) // view.dtype.itemsize))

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

    def _time(self, candidate: _Candidate, storages: list[Storage | None], give_up: float = np.inf) -> float:
        seconds = sum(self._device.time(candidate.launches, storages, 2))
        repeats = min(MAX_REPEATS, int(ROUND_SECONDS / seconds) + 1)
        for _ in range(ROUNDS):
            seconds = min(seconds, sum(self._device.time(candidate.launches, storages, repeats)))
            if seconds > give_up:
                break
        return seconds + SWITCH_SECONDS * len(candidate.launches)


def _recall(key: str) -> dict[str, str] | None:
    """None if the entry is missing or damaged. A name that is no candidate is harmless: it gives the default."""
    try:
        choices = json.loads((cache_folder() / f"{key}.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return choices if isinstance(choices, dict) and all(isinstance(name, str) for name in choices.values()) else None


def _store(key: str, choices: dict[str, str]) -> None:
    """One file for each entry, renamed into place, so that processes cannot undo each other's work."""
    folder = cache_folder()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder, suffix=".tmp", delete=False) as file:
            json.dump(choices, file)
        os.replace(file.name, folder / f"{key}.json")


def _show_progress(text: str) -> None:
    if sys.stderr is not None:
        print(f"\r\x1b[K{text[:79]}" if sys.stderr.isatty() else f"{text}\n", end="", file=sys.stderr, flush=True)
