"""The order of work on one device: batches of commands, uploads and reads. The caller holds the device's lock."""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.runtime.commands import Command, Copy, Handle, Run
from wgpuops.runtime.memory import Storage
from wgpuops.runtime.native import Clock, Gpu, Staging, handle_of, object_of, on_drop
from wgpuops.sizes import round_up

BATCH_COMMANDS = 128
# With this much work waiting, starting the GPU is worth the cost of a submission.
BATCH_WORK = 1 << 32
# Each submission leaves the GPU idle for some 10 us, so one that follows another this soon waits for twice the work.
STILL_BUSY_SECONDS = 0.002
# An idle GPU is given this many commands to start on, and then each time half as many more while it runs those.
FIRST_PART_COMMANDS, LONGEST_PART_COMMANDS = 24, 128
# Bounds the memory that unfinished work holds, and how long Ctrl-C takes to act.
MAX_IN_FLIGHT = 32
# A submission counts once more for each this many bytes that it uploads.
IN_FLIGHT_BYTES = 512 << 10
# Transfers go in pieces, so that they need little staging memory and the host's copies overlap the device's.
PIECE_BYTES = 8 << 20
# wgpu keeps a staging buffer for each write until it is submitted.
WRITE_OVERHEAD_BYTES = 16 << 10
IDLE_STAGINGS = 64
# Larger uploads go through staging buffers of our own: when wgpu has no memory for one, it loses the device.
MAX_WRITE_BYTES = 2 << 20
UPLOAD_STAGINGS = 3

Readbacks = Sequence[tuple[Storage, Staging]]


class Stream:
    def __init__(self, gpu: Gpu, max_work: int) -> None:
        self.gpu = gpu
        self.max_work = max_work
        # Encoded only when submitted, so that Ctrl-C never leaves half a batch behind.
        self.commands: list[Command] = []
        # Buffers that those commands use. A write to one would overtake them.
        self.busy: set[Handle] = set()
        # Command buffers that were encoded ahead for a replay that is gone, each with what it uses.
        self.abandoned: list[list[Any]] = []
        self._batch_work = min(BATCH_WORK, max_work)
        self._work = self._last_work = 0
        self._last_submitted = 0.0
        self._written = 0
        self._last_readback: Staging | None = None
        self._in_flight: deque[int] = deque()
        self._stagings: defaultdict[int, deque[Handle]] = defaultdict(lambda: deque(maxlen=IDLE_STAGINGS))
        # Held here too, for the reason given at Pool.owned.
        self._leased: set[Handle] = set()
        self._returned: list[Handle] = []
        self._uploads: deque[Staging] = deque()
        self._clock: Clock | None = None

    def add(self, command: Command) -> None:
        work = self._work + command.work
        if work > self.max_work:
            self.flush()
            work = command.work
        self._work = work
        self.busy.update(command.buffers)
        self.commands.append(command)
        if len(self.commands) >= BATCH_COMMANDS or (work >= self._batch_work and not self._is_well_fed()):
            self.flush()

    def extend(self, run: Run) -> None:
        commands, work, buffers = run
        if self._work + work >= self._batch_work or len(commands) > BATCH_COMMANDS:
            for command in commands:
                self.add(command)
            return
        self._work += work
        self.busy |= buffers
        self.commands += commands
        if len(self.commands) >= BATCH_COMMANDS:
            self.flush()

    def _is_well_fed(self) -> bool:
        wanted = min(2 * self._last_work, self.max_work // 2)
        return self._work < wanted and time.perf_counter() - self._last_submitted < STILL_BUSY_SECONDS

    def flush(self, copies: Sequence[Copy] = ()) -> None:
        if self.commands or copies or self._written or self.abandoned:
            self._submit_batch(copies)

    def wait(self) -> None:
        self._submit_batch()
        self._last_work = 0
        if self.gpu.finishes_soon():
            self._in_flight.clear()
        while self._in_flight:
            self.gpu.wait(self._in_flight.popleft())

    def submit(self, encoded: Handle, spent: list[Any]) -> int:
        submission = self.gpu.submit(encoded, spent)
        self._in_flight.extend([submission] * (1 + self._written // IN_FLIGHT_BYTES))
        self._written = 0
        while len(self._in_flight) > MAX_IN_FLIGHT:
            self.gpu.wait(self._in_flight.popleft())
        return submission

    def submit_in_parts(self, commands: Sequence[Command], first: Sequence[Copy], readbacks: Readbacks) -> int:
        """Encode all but the first part while the GPU works. No batch may be waiting."""
        # A caller who has not waited for the last call is running ahead, and gains more from fewer submissions.
        is_ahead = self._last_readback is not None and self._last_readback.is_awaited
        self._last_readback = readbacks[-1][1] if readbacks else None
        start, count = 0, LONGEST_PART_COMMANDS if is_ahead else FIRST_PART_COMMANDS
        while len(commands) - start >= 2 * count:
            self.submit(self.gpu.encode(commands[start : start + count], first=first), [])
            start, count, first = start + count, min(count * 3 // 2, LONGEST_PART_COMMANDS), ()
        return self.submit(self.gpu.encode(commands[start:], self.copies_for(readbacks), first=first), [])

    def _submit_batch(self, copies: Sequence[Copy] = ()) -> int:
        submission = self.submit(self.gpu.encode(self.commands, copies), self.commands)
        self.busy.clear()
        # Whoever asks for a copy is about to wait until the device is idle.
        self._last_work, self._last_submitted = 0 if copies else self._work, time.perf_counter()
        self._work = 0
        while self.abandoned:
            if unused := self.abandoned.pop():
                self.submit(unused[0][0], [])
        return submission

    def write(self, buffer: Handle, data: NDArray[np.uint8]) -> None:
        if data.size > MAX_WRITE_BYTES:
            for start in range(0, data.size, PIECE_BYTES):
                self._write_piece(buffer, start, data[start : start + PIECE_BYTES])
        elif data.size:
            if buffer in self.busy:
                self.flush()
            self._written += data.size + WRITE_OVERHEAD_BYTES
            self.gpu.write(buffer, 0, np.append(data, np.zeros(-data.size % 4, np.uint8)) if data.size % 4 else data)
            if self._written >= PIECE_BYTES:
                self.flush()

    def _write_piece(self, buffer: Handle, offset: int, piece: NDArray[np.uint8]) -> None:
        if len(self._uploads) < UPLOAD_STAGINGS and (not self._uploads or self._uploads[0].is_awaited):
            staging = Staging(self.gpu, PIECE_BYTES, upload=True)
            staging.request(self._submit_batch())
        else:
            staging = self._uploads.popleft()
        staging.fill(piece)
        staging.request(self._submit_batch([(staging.buffer, 0, buffer, offset, round_up(piece.size, 4))]))
        self._uploads.append(staging)

    def take_staging(self, nbytes: int) -> Staging:
        size = max(4096, 1 << (nbytes - 1).bit_length())
        self._take_back_stagings()
        idle = self._stagings[size]
        if not idle or object_of(idle[0]).is_awaited:
            return Staging(self.gpu, size)
        staging: Staging = object_of(idle.popleft())
        staging.reset()
        return staging

    def lease(self, staging: Staging) -> Handle:
        """The staging buffer is reused once this is collected."""
        handle = handle_of(staging)
        self._leased.add(handle)
        return on_drop(handle, self._returned.append)

    def _take_back_stagings(self) -> None:
        while self._returned:
            handle = self._returned.pop()
            self._leased.discard(handle)
            self._stagings[object_of(handle).size].append(handle)

    def drop_stagings(self) -> None:
        self._take_back_stagings()
        self._uploads.clear()
        self._last_readback = None
        for idle in self._stagings.values():
            idle.clear()

    def read(self, buffer: Handle, offset: int, result: NDArray[np.uint8]) -> None:
        skip = offset % 4
        requested: deque[tuple[Staging, NDArray[np.uint8]]] = deque()
        for start in range(0, result.size, PIECE_BYTES - 4):
            piece = result[start : start + PIECE_BYTES - 4]
            size = round_up(skip + piece.size, 4)
            staging = self.take_staging(size)
            staging.request(self._submit_batch([(buffer, offset - skip + start, staging.buffer, 0, size)]))
            requested.append((staging, piece))
            if len(requested) > 1:
                self._collect(*requested.popleft(), skip)
        self._collect(*requested.popleft(), skip)

    def start_reading(self, storages: Sequence[Storage]) -> None:
        """Send small storages toward the host, so that reading them later takes no round trip of its own."""
        readbacks = [(storage, self.take_staging(storage.nbytes)) for storage in storages]
        self.expect(readbacks, self._submit_batch(self.copies_for(readbacks)))

    @staticmethod
    def copies_for(readbacks: Readbacks) -> list[Copy]:
        return [(storage.buffer, 0, staging.buffer, 0, round_up(storage.nbytes, 4)) for storage, staging in readbacks]

    def expect(self, readbacks: Readbacks, submission: int) -> None:
        for storage, staging in readbacks:
            staging.request(submission)
            storage.readback = staging, self.lease(staging)

    def gather(self, sources: Sequence[tuple[Handle, int]], rows: NDArray[np.uint32]) -> None:
        """Fill each row from its own buffer and offset, in one submission."""
        staging, size = self.take_staging(rows.nbytes), rows[0].nbytes
        copies = [(buffer, offset, staging.buffer, row * size, size) for row, (buffer, offset) in enumerate(sources)]
        staging.request(self._submit_batch(copies))
        self._collect(staging, rows.view(np.uint8), 0)

    def _collect(self, staging: Staging, piece: NDArray[np.uint8], skip: int) -> None:
        staging.read_into(piece, skip)
        self._stagings[staging.size].append(handle_of(staging))

    def time(self, commands: list[Command], repeats: int) -> float:
        """Seconds for one run of the commands, by the device's clock where it has a working one."""
        work = sum(command.work for command in commands)
        if work > self.max_work and len(commands) > 1:
            return sum(self.time([command], repeats) for command in commands)
        repeats = max(1, min(repeats, self.max_work // max(1, work)))
        if self._clock is None and "timestamp-query" in self.gpu.public.features:
            self._clock = Clock(self.gpu)
        encoded = self.gpu.encode(commands * repeats, clock=self._clock)
        self.wait()
        start = time.perf_counter()
        submission = self.submit(encoded, [])
        if not self.gpu.finishes_soon():
            self.gpu.wait(submission)
        elapsed = time.perf_counter() - start
        if self._clock is not None:
            self.submit(self.gpu.encode([], clock=self._clock), [])
            ticks = np.empty(2, np.int64)
            self.read(self._clock.buffer, 0, ticks.view(np.uint8))
            if 0 < (measured := int(ticks[1] - ticks[0]) * self._clock.seconds_per_tick) < 2 * elapsed:
                elapsed = measured
        return elapsed / repeats
