"""One contender in a process of its own, so that its threads, its memory and its crashes are its own."""

import gc
import importlib
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tools.benchmark.contenders import CONTENDERS
from tools.benchmark.contenders.trial import Settings, Trial, Unsupported, samples_of
from tools.benchmark.row import Row, sample

# There is a process to each core already.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def attempt(action: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return action()
    except Unsupported as reason:
        return {"unsupported": str(reason)}
    except Exception as error:
        traceback.print_exc()
        return {"failure": f"{type(error).__name__}: {error}"[:300]}


class Service:
    """The requests that a worker's process answers."""

    def __init__(self, contender: str, settings: Settings) -> None:
        self.contender, self.settings = CONTENDERS[contender], settings
        self.ready: dict[str, dict[str, tuple[Trial, Iterator[list[float]]]]] = {}

    @property
    def module(self) -> Any:
        return importlib.import_module(f"tools.benchmark.contenders.{self.contender.module}")

    def describe(self) -> dict[str, Any]:
        return {"version": self.module.describe()}

    def expect(self, row: Row) -> dict[str, Any]:
        return {"expected": self.module.expect(row, self.settings)}

    def probe(self, name: str) -> dict[str, Any]:
        from tools.benchmark import probes

        return {"figures": getattr(probes, name)(self.settings.scratch)}

    def heat(self, seconds: float) -> dict[str, Any]:
        from tools.benchmark.floors import heat

        heat(seconds)
        return {}

    def prepare(self, row: Row) -> dict[str, Any]:
        """Each variant's output, or why it has none."""
        trials = self.ready[row.name] = {}

        def start(variant: str, make: Callable[[], Trial]) -> dict[str, Any]:
            began = time.perf_counter()
            trial = make()
            trials[variant] = trial, samples_of(trial.run, row.sampling.seconds * trial.stretch)
            output, trial.output = trial.output, np.empty(0)
            return {"shape": output.shape, "sample": sample(output), "preparation": time.perf_counter() - began}

        variants = self.module.variants(row, self.settings)
        started = {name: attempt(partial(start, name, make)) for name, make in variants.items()}
        return {"variants": started, "held": getattr(self.module, "held_bytes", int)()}

    def time(self, row: Row) -> dict[str, Any]:
        """Take one more sample of each variant."""

        def measure(trial: Trial, times: Iterator[list[float]]) -> dict[str, Any]:
            samples = next(times)
            seconds = trial.pick(samples)
            return {
                "seconds": seconds / trial.copies,
                "spread": (max(samples) - min(samples)) / max(abs(seconds), 1e-12),
            }

        return {"variants": {name: attempt(partial(measure, *each)) for name, each in self.ready[row.name].items()}}

    def release(self) -> dict[str, Any]:
        self.ready.clear()
        gc.collect()
        getattr(self.module, "release", int)()
        return {}


def _serve(connection: Any, contender: str, settings: Settings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(CONTENDERS[contender].environment)
    # Drivers and peers write a great deal to the terminal, from C.
    with (settings.logs / f"{contender}.log").open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    service = Service(contender, settings)
    with suppress(EOFError):
        while True:
            request, arguments = connection.recv()
            connection.send(attempt(partial(getattr(service, request), *arguments)))


class Worker:
    def __init__(self, contender: str, settings: Settings) -> None:
        self.contender = contender
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        os.environ.update(ONE_THREAD)
        self._process = context.Process(target=_serve, args=(theirs, contender, settings))
        self._process.start()
        theirs.close()

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def ask(self, request: str, *arguments: Any, timeout: float) -> dict[str, Any]:
        """The answer, or a failure if the process dies or runs out of time, after which it is no longer alive."""
        try:
            self._connection.send((request, arguments))
            if self._connection.poll(max(timeout, 0)):
                answer: dict[str, Any] = self._connection.recv()
                return answer
            reason = f"no answer in {timeout:.0f} s"
        except (EOFError, OSError):
            self._process.join(1)
            reason = f"the process ended with status {self._process.exitcode}"
        self.stop()
        return {"failure": reason}

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
