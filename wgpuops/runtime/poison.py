"""A device for tests, on which reading unwritten memory gives NaN and writing past an array's end raises."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.runtime.commands import Command
from wgpuops.runtime.device import Device, as_bytes
from wgpuops.runtime.launch import FAULT_SLOT, Binding, Launch
from wgpuops.runtime.memory import Storage
from wgpuops.sizes import round_up

# NaN as one float32 and as two float16s, and an unlikely integer.
POISON = 0x7FFF7FFF
GUARD_BYTES = 64
# Guards are checked at every read, and whenever this many wait.
MAX_UNCHECKED = 64


class PoisonedDevice(Device):
    def __init__(self, *args: Any, checks: bool = True, **kwargs: Any) -> None:
        """With bounds `checks`, a write far past the end is clamped into the guard. Users' shaders run without."""
        super().__init__(*args, **kwargs)
        self._always_check = checks
        self._unchecked: dict[Storage, str] = {}

    def allocate(self, nbytes: int) -> Storage:
        return self._poisoned(nbytes, np.empty(0, np.uint8))

    def upload(self, data: NDArray[Any]) -> Storage:
        return self._poisoned(data.nbytes, as_bytes(data))

    def _poisoned(self, nbytes: int, start: NDArray[np.uint8]) -> Storage:
        if nbytes + 16 + GUARD_BYTES > self.capabilities.max_buffer_bytes:
            return super().upload(start) if start.size else super().allocate(nbytes)
        contents = np.full((round_up(nbytes, 16) + GUARD_BYTES) // 4, POISON, np.uint32).view(np.uint8)
        contents[: start.size] = start
        storage = super().upload(contents)
        storage.nbytes = nbytes
        return storage

    def run(self, launches: Iterable[Launch], storages: Sequence[Storage | None], results: Iterable[int] = ()) -> None:
        launches = tuple(launches)
        with self.open().lock:
            super().run([self._with_guards(launch, storages) for launch in launches], storages, results)
            self.submitted(launches, storages)

    def submitted(self, launches: Sequence[Launch], storages: Sequence[Storage | None]) -> None:
        for launch in launches:
            for slot, _, _, writable in launch.bindings:
                if writable and slot != FAULT_SLOT and (storage := storages[slot]) and self._has_guard(storage):
                    self._unchecked[storage] = launch.shader.label
        if len(self._unchecked) >= MAX_UNCHECKED:
            self._check_guards()

    def bind(self, launches: Iterable[Launch], storages: Sequence[Storage | None]) -> list[Command]:
        return super().bind([self._with_guards(launch, storages) for launch in launches], storages)

    def read(self, storage: Storage, offset: int, nbytes: int) -> NDArray[np.uint8]:
        self._check_guards()
        return super().read(storage, offset, nbytes)

    def wait(self) -> None:
        self._check_guards()
        super().wait()

    def _has_guard(self, storage: Storage) -> bool:
        return not storage.shared and storage.nbytes + 16 + GUARD_BYTES <= self.capabilities.max_buffer_bytes

    def _with_guards(self, launch: Launch, storages: Sequence[Storage | None]) -> Launch:
        """Stretch the library's bindings over the guard, where their stray accesses would land with checks off."""

        def stretched(binding: Binding) -> Binding:
            storage = None if binding.slot == FAULT_SLOT else storages[binding.slot]
            if storage is None or not binding.size or not self._has_guard(storage):
                return binding
            end = round_up(storage.nbytes, 16)
            if binding.offset + binding.size > end:
                raise AssertionError(f"{launch.shader.label} binds {binding}, past the end of {storage!r}")
            size = end + GUARD_BYTES - binding.offset
            if binding.offset + binding.size < storage.nbytes or size > self.capabilities.max_binding_bytes:
                return binding
            return binding._replace(size=size) if launch.shader.trusted else binding

        return replace(launch, bindings=tuple(map(stretched, launch.bindings)))

    def _check_guards(self) -> None:
        live = self.open()
        with live.lock:
            written = [(storage, label) for storage, label in self._unchecked.items() if not storage.shared]
            self._unchecked.clear()
            if not written:
                return
            guards = np.empty((len(written), GUARD_BYTES // 4), np.uint32)
            live.stream.gather([(storage.buffer, round_up(storage.nbytes, 16)) for storage, _ in written], guards)
        for (storage, label), guard in zip(written, guards, strict=True):
            if (guard != POISON).any():
                raise AssertionError(f"{label} wrote past the end of {storage!r}")
