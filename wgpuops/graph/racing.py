"""Times a tuned plan against the default one. A kernel that wins alone, with its data in cache, may lose in a model."""

from collections.abc import MutableMapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph.loading import load_constants
from wgpuops.graph.planning import Plan, bound_slots
from wgpuops.ops.dtypes import DType
from wgpuops.runtime import Device, Launch, Storage

ROUNDS = 8
ROUND_SECONDS = 5e-3
MAX_REPEATS = 20
# The tuned plan must win by more than the noise.
MARGIN = 0.99
# A prime, so that repeating the random values lines up with no tile.
_RANDOM_VALUES = 100_003


class _Runner(NamedTuple):
    launches: list[Launch]
    storages: list[Storage | None]
    pipelines: object


def made_up(dtype: DType, nbytes: int, seed: int) -> NDArray[Any]:
    values = np.random.default_rng(seed).uniform(-1, 1, _RANDOM_VALUES)
    if dtype.kind != "f":
        values = np.abs(100 * values).round()
    return np.resize(values.astype(dtype), -(-nbytes // dtype.itemsize))


def is_quicker(tuned: Plan, default: Plan, device: Device) -> bool:
    """Both run on made-up inputs, and change nothing of the caller's."""
    loaded: dict[str, Storage] = {}
    runners = [_runner(each, device, loaded) for each in (tuned, default)]
    device.warm_up(*runners[0][:2])
    repeats = min(MAX_REPEATS, int(ROUND_SECONDS / device.time_together(*runners[1][:2])) + 1)
    rounds = [[device.time_together(*runner[:2], repeats) for runner in runners] for _ in range(ROUNDS)]
    tuned_seconds, default_seconds = np.min(rounds, axis=0)
    return bool(tuned_seconds < MARGIN * default_seconds)


def _runner(planned: Plan, device: Device, loaded: MutableMapping[str, Storage]) -> _Runner:
    sized = planned.specialised().at(planned.traced_at)
    assert sized is not None
    # A user's kernel is the same in both plans, and might never finish on made-up values.
    launches = [launch for launch in sized.launches if launch.shader.trusted]
    pipelines = device.prepare([*sized.setup, *launches])
    given = {slot: each for slot, each in load_constants(sized, device, loaded).items() if slot not in sized.changed}
    for view in sized.inputs:
        given[view.slot] = device.upload(made_up(view.dtype, sized.sizes[view.slot], view.slot))
    storages: list[Storage | None] = [None] * len(sized.sizes)
    for slot in bound_slots(launches):
        storages[slot] = given.get(slot) or device.upload(np.zeros(sized.sizes[slot], np.uint8))
    return _Runner(launches, storages, pipelines)
