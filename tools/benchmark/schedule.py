"""Rounds of two steps: every process prepares rows at once, and then each has the GPU and the CPU to itself."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tools.benchmark.contenders import CONTENDERS, EXPECTED, OURS, PORTABLE, SEARCHING_PEER
from tools.benchmark.contenders.trial import WARM_UP_SECONDS, Settings
from tools.benchmark.results import Results
from tools.benchmark.row import ONNX_FILE, Row
from tools.benchmark.worker import Worker

ROUND_SECONDS = 4
# What one process may keep on the GPU until its turn.
HELD_BYTES = 3 << 30
LIGHT_BYTES = 8 << 20
ROW_TIMEOUT, GRACE_SECONDS = 240, 15


class Schedule:
    def __init__(self, rows: list[Row], contenders: Iterable[str], settings: Settings, results: Results) -> None:
        self.settings, self.results = settings, results
        self.queues = {name: [row for row in rows if CONTENDERS[name].takes(row)] for name in contenders}
        self.queues[EXPECTED] = list(rows)
        for queue in self.queues.values():
            queue.sort(key=_turn)
        self.workers: list[Worker] = []
        self.lock = threading.Lock()
        self.deadline = self.round_end = self.timeout = 0.0
        self.preparing: dict[Worker, Row] = {}

    def run(self, jobs: int, seconds: float, progress: Callable[[str], None]) -> None:
        self.deadline = time.monotonic() + seconds
        # One process that hangs should not use up the whole run.
        self.timeout = min(ROW_TIMEOUT, max(seconds / 2.5, GRACE_SECONDS))
        heater = Worker(OURS, self.settings)
        pool = ThreadPoolExecutor(jobs + len(self.queues))
        try:
            while any(self.queues.values()) and time.monotonic() < self.deadline:
                began = time.monotonic()
                self.round_end = began + ROUND_SECONDS
                self._staff(jobs)
                batches = list(pool.map(self._prepare, self.workers))
                prepared = time.monotonic()
                self._ask(heater, "heat", WARM_UP_SECONDS)
                for worker, batch in zip(self.workers, batches, strict=True):
                    if batch:
                        # The last batch may have been too light to hold the clock rate up.
                        self._ask(heater, "heat", WARM_UP_SECONDS / 10)
                        self._time(worker, batch)
                self.results.save()
                left = ", ".join(f"{name} {len(queue)}" for name, queue in self.queues.items() if queue) or "none"
                timed = time.monotonic() - prepared
                progress(f"prepared for {prepared - began:.0f} s, timed for {timed:.0f} s; rows left: {left}")
        finally:
            self.queues.clear()
            for worker in (heater, *self.workers):
                worker.stop()
            pool.shutdown()

    def _staff(self, jobs: int) -> None:
        """At least one process for each contender with rows left, and the rest where most work waits."""
        for worker in self.workers:
            if not self.queues[worker.contender]:
                worker.stop()
        self.workers = [worker for worker in self.workers if worker.alive]
        staff = Counter(worker.contender for worker in self.workers)
        while short := [name for name, queue in self.queues.items() if len(queue) > staff[name]]:
            name = max(short, key=lambda name: len(self.queues[name]) * CONTENDERS[name].cost / (staff[name] or 1e-9))
            if staff[name] and len(self.workers) >= jobs:
                break
            staff[name] += 1
            self.workers.append(Worker(name, self.settings))

    def _ask(self, worker: Worker, request: str, *arguments: Any) -> dict[str, Any]:
        left = max(self.deadline - time.monotonic(), 0)
        return worker.ask(request, *arguments, timeout=min(self.timeout, left + GRACE_SECONDS))

    def _next(self, worker: Worker, first: bool) -> Row | None:
        with self.lock:
            self.preparing.pop(worker, None)
            now, queue = time.monotonic(), self.queues.get(worker.contender, [])
            round_is_over = now > self.round_end and not any(map(_is_slow, self.preparing.values()))
            if now > self.deadline or (round_is_over and not first):
                return None
            for index, row in enumerate(queue):
                if self._may_start(worker.contender, row):
                    self.preparing[worker] = queue.pop(index)
                    return row
            return None

    def _may_start(self, contender: str, row: Row) -> bool:
        # An ONNX file is written along with its expected result.
        if row.op == ONNX_FILE and contender != EXPECTED and not self.results.has_expected(row):
            return False
        if contender not in (OURS, PORTABLE) or not (row.tune or row.is_model):
            return True
        # A peer's search keeps the GPU busy, and would mislead our own.
        under_way = [other for worker, other in self.preparing.items() if worker.contender == SEARCHING_PEER]
        return not any(other.is_searched for other in [*self.queues.get(SEARCHING_PEER, []), *under_way])

    def _prepare(self, worker: Worker) -> list[Row]:
        name, batch = worker.contender, list[Row]()
        self._ask(worker, "release")
        if "version" not in (description := self._ask(worker, "describe")):
            self.queues[name] = []
        self.results.add_contender(name, description)
        while worker.alive and CONTENDERS[name].holds * sum(row.operand_bytes for row in batch) < HELD_BYTES:
            if (row := self._next(worker, first=not batch)) is None:
                break
            if name == EXPECTED:
                self.results.add_expected(row, self._ask(worker, "expect", row))
            else:
                self.results.add(row, name, self._ask(worker, "prepare", row))
            batch.append(row)
        with self.lock:
            self.preparing.pop(worker, None)
        if not worker.alive and batch:
            # The last row is to blame. Those before it get another turn.
            self._put_back(name, batch[:-1])
        return batch if worker.alive and name != EXPECTED else []

    def _time(self, worker: Worker, batch: list[Row]) -> None:
        """A row's samples are taken in separate passes, so that one hiccup of the machine cannot spoil them all."""
        for turn in range(max(row.sampling.samples for row in batch)):
            for row in (row for row in batch if turn < row.sampling.samples):
                self.results.add(row, worker.contender, self._ask(worker, "time", row))
                if not worker.alive:
                    self._put_back(worker.contender, [other for other in batch if other is not row])
                    return

    def _put_back(self, contender: str, rows: list[Row]) -> None:
        with self.lock:
            self.queues.setdefault(contender, [])[:0] = rows


def _turn(row: Row) -> tuple[bool, ...]:
    """The slowest to prepare go first, so that they overlap; then those that can wait for them in little memory."""
    return row.op != ONNX_FILE, not row.tune, not row.is_model, row.group != "headline", row.operand_bytes > LIGHT_BYTES


def _is_slow(row: Row) -> bool:
    """While such a row is being prepared, the other processes may as well go on."""
    return row.tune or row.is_model
