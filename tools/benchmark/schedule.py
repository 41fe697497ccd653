"""Rounds of two steps: every process prepares rows at once, and then each has the GPU and the CPU to itself."""

import re
import shutil
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from tools.benchmark.contenders import CONTENDERS, EXPECTED, OURS, PORTABLE, SEARCHING_PEER
from tools.benchmark.contenders.trial import WARM_UP_SECONDS, Settings
from tools.benchmark.results import Results
from tools.benchmark.row import ONNX_FILE, Row
from tools.benchmark.worker import Worker

ROUND_SECONDS = 4
# What one process may keep on the GPU until its turn.
HELD_BYTES = 3 << 30
# That is an estimate, and cuDNN's workspaces alone can pass it, so a round also ends when the GPU is this full.
FULL_SHARE = 0.6
MOST_FALSE_STARTS = 8
ROW_TIMEOUT, SHORTEST_TIMEOUT, GRACE_SECONDS = 240, 90, 15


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
        self.is_full = False
        self.false_starts: Counter[str] = Counter()
        self.retried: set[tuple[str, str]] = set()
        self.preparing: dict[Worker, Row] = {}

    def run(self, jobs: int, seconds: float, progress: Callable[[str], None]) -> None:
        self.deadline = time.monotonic() + seconds
        # One process that hangs should not use up the whole run.
        self.timeout = min(ROW_TIMEOUT, max(seconds / 3, SHORTEST_TIMEOUT))
        heater = Worker(OURS, self.settings)
        pool = ThreadPoolExecutor(jobs + len(self.queues))
        try:
            while any(self.queues.values()) and time.monotonic() < self.deadline:
                progress(self._round(pool, jobs, heater))
            # Out of time, what has been timed is still worth checking.
            self.queues = {EXPECTED: [row for row in self.queues[EXPECTED] if self.results.is_unchecked(row)]}
            self.deadline = time.monotonic() + GRACE_SECONDS
            while self.queues[EXPECTED] and time.monotonic() < self.deadline:
                progress(self._round(pool, jobs, heater))
        finally:
            self.queues.clear()
            for worker in (heater, *self.workers):
                worker.stop()
            pool.shutdown()

    def _round(self, pool: ThreadPoolExecutor, jobs: int, heater: Worker) -> str:
        began = time.monotonic()
        self.round_end, self.is_full = began + ROUND_SECONDS, False
        self._staff(jobs)
        batches = [pool.submit(self._prepare, worker) for worker in self.workers]
        while wait(batches, timeout=0.5).not_done:
            self.is_full = self.is_full or _share_of_memory_used() > FULL_SHARE
        prepared = time.monotonic()
        self._ask(heater, "heat", WARM_UP_SECONDS)
        for worker, batch in zip(self.workers, batches, strict=True):
            if batch.result():
                # The last batch may have been too light to hold the clock rate up.
                self._ask(heater, "heat", WARM_UP_SECONDS / 10)
                self._time(worker, batch.result())
        # Now, rather than when its next round starts, since the first to start would find the GPU still full.
        list(pool.map(lambda worker: self._ask(worker, "release"), self.workers))
        self.results.save()
        left = ", ".join(f"{name} {len(queue)}" for name, queue in self.queues.items() if queue) or "none"
        prepared_for = f"{prepared - began:.0f} s" + " (GPU memory full)" * self.is_full
        return f"prepared for {prepared_for}, timed for {time.monotonic() - prepared:.0f} s; rows left: {left}"

    def _staff(self, jobs: int) -> None:
        """At least one process for each contender with rows left, and the rest where most work waits."""
        for worker in self.workers:
            if not self.queues.get(worker.contender):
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
            if now > self.deadline or ((round_is_over or self.is_full) and not first):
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
        name, batch, held = worker.contender, list[Row](), 0.0
        description = self._ask(worker, "describe")
        self.results.add_contender(name, description)
        if "version" not in description:
            worker.stop()
            self.false_starts[name] += 1
            if "unsupported" in description or self.false_starts[name] > MOST_FALSE_STARTS:
                self.queues[name] = []
        while worker.alive and held < HELD_BYTES:
            if (row := self._next(worker, first=not batch)) is None:
                break
            answer = self._ask(worker, "expect" if name == EXPECTED else "prepare", row)
            batch.append(row)
            if name == EXPECTED:
                self.results.add_expected(row, answer)
                continue
            held = max(answer.pop("held", 0), CONTENDERS[name].holds * sum(each.footprint for each in batch))
            self.results.forget(row, name)
            self.results.add(row, name, answer)
            if self.results.has_failed(row, name):
                break
        with self.lock:
            self.preparing.pop(worker, None)
        return batch if name != EXPECTED else []

    def _time(self, worker: Worker, batch: list[Row]) -> None:
        """A row's samples are taken in separate passes, so that one hiccup of the machine cannot spoil them all."""
        name = worker.contender
        for turn in range(max(row.sampling.samples for row in batch)):
            for row in batch:
                if worker.alive and turn < row.sampling.samples:
                    self.results.add(row, name, self._ask(worker, "time", row))
        failed = [row for row in batch if self.results.has_failed(row, name)]
        # A failure may come from what others did to the GPU's memory, so it gets one more try, in a new process.
        again = [
            row for row in batch if (not worker.alive if row not in failed else (name, row.name) not in self.retried)
        ]
        self.retried |= {(name, row.name) for row in failed}
        self.queues.setdefault(name, [])[:0] = again
        if failed:
            worker.stop()


def _share_of_memory_used() -> float:
    """Zero unless the GPU is NVIDIA's: Vulkan tells a process little about the others."""
    if not shutil.which("nvidia-smi"):
        return 0
    command = ["nvidia-smi", "--query-gpu=memory.used,memory.total", "--format=csv,noheader,nounits"]
    numbers = re.findall(r"^(\d+), (\d+)", subprocess.run(command, capture_output=True, text=True).stdout, re.MULTILINE)
    return max((int(used) / int(total) for used, total in numbers), default=0)


def _turn(row: Row) -> tuple[bool, ...]:
    """The slowest to prepare go first, so that they overlap. What a run short of time can best spare goes last."""
    slowest = row.op != ONNX_FILE, not row.tune, not row.is_model, row.group not in ("headline", "extra")
    spare = row.group == "repeats" or (row.dtype != "float32" and row.size != "large")
    return *slowest, spare, row.dtype != "float32", row.is_large, row.size == "awkward"


def _is_slow(row: Row) -> bool:
    """While such a row is being prepared, the other processes may as well go on."""
    return row.tune or row.is_model
