"""ONNX models on inputs whose sizes keep changing, beside ONNX Runtime. Each library starts cold, in a new process."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tools.benchmark.contenders import CONTENDERS
from tools.benchmark.contenders.trial import Unsupported, onnx_path
from tools.benchmark.results import ERROR_LIMITS
from tools.benchmark.row import Tensor, sample
from wgpuops.reference import max_error

Inputs = dict[str, Tensor]
Model = Callable[[Inputs], Tensor]
Sizes = tuple[int, ...]

REPEATS = 5


class Job(NamedTuple):
    name: str
    warm_up: Sizes
    unseen: list[Sizes]
    # This many of those, spread over their range, are also checked, and timed with a plan each.
    singled_out: int

    @property
    def samples(self) -> list[Sizes]:
        ordered = sorted(self.unseen, key=np.prod)
        return [ordered[round(place)] for place in np.linspace(0, len(ordered) - 1, self.singled_out)]

    def inputs(self, sizes: Sizes) -> Inputs:
        generator = np.random.default_rng(sizes)
        if len(sizes) == 2:
            return {"image": generator.random((1, 3, *sizes), np.float32)}
        words = generator.integers(30_000, size=(1, *sizes))
        return {"input_ids": words, "attention_mask": np.ones_like(words), "token_type_ids": np.zeros_like(words)}


def jobs() -> list[Job]:
    generator = np.random.default_rng(0)
    warm_up, *lengths = map(tuple, generator.permutation(range(4, 201))[:101, None].tolist())
    first, *sides = map(tuple, generator.integers(240, 801, (21, 2)).tolist())
    return [Job("MiniLM-L6", warm_up, lengths, 4), Job("Segmenter", first, sides, 2)]


def _export(job: Job, folder: Path) -> list[Tensor]:
    """Write the file, and give PyTorch's results at the sizes that are checked."""
    from tools.benchmark.onnx_models import export_for_any_size

    return list(map(sample, export_for_any_size(job.name, folder, [job.inputs(sizes) for sizes in job.samples])))


def _ours(path: Path) -> Model:
    import wgpuops as wo

    model = wo.load_onnx(path)
    return lambda inputs: model(**inputs)[0].numpy()


def _peer(path: Path) -> Model:
    from tools.benchmark.contenders import ort

    session = ort._session(str(path), capture=False)  # A captured graph has one size.
    return lambda inputs: session.run(None, inputs)[0]


def _times(calls: Sequence[tuple[Model, Inputs]]) -> list[float]:
    times = []
    for model, inputs in calls:
        start = time.perf_counter()
        model(inputs)
        times.append(time.perf_counter() - start)
    return times


def _medians(calls: Sequence[tuple[Model, Inputs]]) -> list[float]:
    return [statistics.median(each) for each in zip(*(_times(calls) for _ in range(REPEATS)), strict=True)]


def _run(job: Job, folder: Path, expected: list[Tensor], contender: str) -> dict[str, float]:
    os.environ.update(CONTENDERS[contender].environment, __GL_SHADER_DISK_CACHE="0", MESA_SHADER_CACHE_DISABLE="true")
    load, path = _peer if contender == "ort" else _ours, onnx_path(job.name, folder)
    model = load(path)
    model(job.inputs(job.warm_up))
    calls = [(model, job.inputs(sizes)) for sizes in job.unseen]
    unseen, again = sum(_times(calls)), sum(_times(calls))
    figures = {"unseen": unseen, "again": again}
    for sizes, wanted in zip(job.samples, expected, strict=True):
        if (error := max_error(sample(model(job.inputs(sizes))), wanted)) > ERROR_LIMITS["float32"]:
            raise RuntimeError(f"{contender} is wrong by {error:.1e} on {job.name} at {sizes}")
    if load is _ours:
        figures["against a plan each"] = _against_a_plan_each(job, calls, {sizes: load(path) for sizes in job.samples})
    return figures


def _against_a_plan_each(job: Job, calls: Sequence[tuple[Model, Inputs]], own: dict[Sizes, Model]) -> float:
    """A model that only ever sees one size takes its turn among the others, so both find the caches as cold."""
    mixed = list(zip(job.unseen, calls, strict=True))
    for sizes, model in own.items():
        half_way_round = (job.unseen.index(sizes) + len(calls) // 2) % len(calls)
        mixed.insert(half_way_round, (sizes, (model, job.inputs(sizes))))
    _medians([call for _, call in mixed])
    totals = {True: 0.0, False: 0.0}
    for (sizes, (model, _)), seconds in zip(mixed, _medians([call for _, call in mixed]), strict=True):
        totals[model is own.get(sizes)] += seconds * (sizes in own)
    return totals[False] / totals[True]


def measure(scratch: Path) -> dict[str, float]:
    if not all(CONTENDERS[name].installed() for name in ("ort", "pytorch")):
        raise Unsupported("needs ONNX Runtime's WebGPU provider and PyTorch")
    (folder := scratch / "any-size").mkdir(exist_ok=True)
    figures: dict[str, float] = {}
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        exports: list[Any] = list(pool.map(_export, jobs(), [folder] * 2))
        for job, expected in zip(jobs(), exports, strict=True):
            for contender in ("wgpuops", "ort"):
                found = pool.submit(_run, job, folder, expected, contender).result()
                figures |= {f"{job.name} {contender} {name}": figure for name, figure in found.items()}
    return figures
