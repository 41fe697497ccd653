"""What a contender hands over to be timed, and how it is timed."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tools.benchmark.row import Data, Tensor, values

TOKENS = 128
WARM_UP_SECONDS = 0.4


class Unsupported(Exception):
    """The library has no GPU kernel for this row."""


class Settings(NamedTuple):
    scratch: Path
    logs: Path
    # The longest that a peer may search for one row's kernels.
    search_seconds: float
    tune: bool


@dataclass
class Trial:
    # Runs the row that many times, waits for the GPU, and gives the seconds taken.
    run: Callable[[int], float]
    output: Tensor
    # How often one run does the row's work.
    copies: int = 1
    # A library that waits for the GPU in coarse steps needs longer samples.
    stretch: float = 1.0
    # Which of its samples counts. A stall can only add to a time, unless that is the difference of two.
    pick: Callable[[list[float]], float] = min


Variants = dict[str, Callable[[], Trial]]


def stream(call: Callable[[], object], wait: Callable[[], object] = lambda: None) -> Callable[[int], float]:
    def run(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return time.perf_counter() - start

    return run


def from_host(call: Callable[[], Tensor]) -> Trial:
    """For a call that takes NumPy arrays and waits for a NumPy result."""
    call()
    return Trial(stream(call), call())


def samples_of(run: Callable[[int], float], least: float) -> Iterator[list[float]]:
    """Takes a sample of at least `least` seconds each time, and gives the seconds per run in each so far."""
    # The first run after a pause may allocate memory or wake the driver.
    run(count := 1)
    for _ in range(8):
        if (taken := run(count)) >= least:
            break
        count = math.ceil(count * min(1.25 * least / max(taken, 1e-9), 30))
    else:
        taken = run(count)
    samples = [taken / count]
    while True:
        yield samples
        samples.append(run(count) / count)


def seconds_per_run(run: Callable[[int], float], least: float = 0.01) -> float:
    """The median of three samples."""
    return statistics.median(next(itertools.islice(samples_of(run, least), 2, None)))


def onnx_path(name: str, folder: Path) -> Path:
    return folder / f"{name}.onnx"


def onnx_inputs(name: str) -> dict[str, Tensor]:
    if name != "MiniLM-L6":
        return {"image": values(Data((1, 3, 224, 224), dtype="float32"))}
    words = np.random.default_rng(0).integers(30_000, size=(1, TOKENS))
    padded = (np.arange(TOKENS)[None] < TOKENS - 11).astype(np.int64)
    return {"input_ids": words, "attention_mask": padded, "token_type_ids": np.zeros_like(words)}
