"""A GPU: its memory, and the launches that run on it."""

import ctypes
import os
import threading
import time
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from wgpuops.runtime import adapters
from wgpuops.runtime.capabilities import Capabilities
from wgpuops.runtime.commands import Command
from wgpuops.runtime.errors import DeviceError, DeviceLostError
from wgpuops.runtime.faults import MAX_WAITING, Record
from wgpuops.runtime.launch import FAULT_BYTES, Binding, Launch, Shader
from wgpuops.runtime.memory import Storage, size_class
from wgpuops.runtime.pipelines import Compilation
from wgpuops.sizes import round_up

if TYPE_CHECKING:
    from wgpuops.runtime.opened import OpenDevice

FORKED = (
    "this process was forked after wgpuops first used the GPU, and GPU drivers do not survive a fork."
    " Start workers with multiprocessing's 'spawn' or 'forkserver' method."
)
WARM_UP_SECONDS = 0.3

_every_device: "weakref.WeakSet[Device]" = weakref.WeakSet()


class MemoryUse(NamedTuple):
    """Bytes that arrays hold now, and those plus the idle ones kept for reuse."""

    used: int
    reserved: int


class Device:
    """One adapter, opened when first used. Any thread may call it; work runs in the order of the calls."""

    _always_check = False

    def __init__(self, adapter: Any, capabilities: Capabilities | None = None, wgpu_device: Any = None) -> None:
        self.name: str = adapter.info["device"]
        self.backend: str = adapter.info["backend_type"]
        self.driver: str = adapter.info["description"]
        # "discrete", "integrated", "software" or "other".
        self.kind = adapters.kind_of(adapter)
        # For the layers above to cache in.
        self.lowered: dict[Any, Any] = {}
        self.adapter = adapter
        self._limited_to = capabilities
        self._wgpu_device = wgpu_device
        self._opening = threading.Lock()
        self._opened: OpenDevice | None = None
        # None until the device is opened, and again once it has failed.
        self._live: OpenDevice | None = None
        self._failure: str | None = None
        self._never_dropped: set[Shader] = set()
        _every_device.add(self)

    def __repr__(self) -> str:
        return f"Device({self.name!r}, {self.backend})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Device cannot be pickled; pass its name, and call wgpuops.use(name) in the other process")

    def open(self) -> "OpenDevice":
        if self._failure is not None:
            raise DeviceLostError(f"{self.name}: {self._failure}")
        if self._live is not None:
            return self._live
        with self._opening:
            if self._live is None:
                from wgpuops.runtime.opened import OpenDevice

                device = self._wgpu_device or adapters.open_adapter(self.adapter, self._limited_to)
                capabilities = self._limited_to or adapters.measure_capabilities(device)
                self._live = self._opened = OpenDevice(device, capabilities, always_check=self._always_check)
                self._live.gpu.on_loss = self._fail
            return self._live

    def _fail(self, reason: str) -> None:
        self._failure, self._live = reason, None

    @property
    def capabilities(self) -> Capabilities:
        return (self._opened or self.open()).capabilities

    @property
    def wgpu(self) -> Any:
        """The wgpu.GPUDevice, for other wgpu-py code to share."""
        return self.open().gpu.public

    @property
    def memory(self) -> MemoryUse:
        pool = self.open().pool
        return MemoryUse(pool.reserved - pool.idle_bytes, pool.reserved)

    @property
    def pipelines_built(self) -> int:
        return self.open().pipelines.built

    def allocate(self, nbytes: int) -> Storage:
        """Memory with unspecified contents."""
        live = self._live or self.open()
        idle = live.pool.idle[capacity := size_class(nbytes, live.capabilities.max_buffer_bytes)]
        try:
            buffer = idle.pop()
        except IndexError:
            with live.lock:
                buffer = live.new_buffer(capacity)
        return Storage(self, nbytes, buffer, capacity, live.on_drop(buffer, idle.append))

    def upload(self, data: NDArray[Any]) -> Storage:
        """A copy of a C-contiguous array. The array may be changed as soon as this returns."""
        live = self._live or self.open()
        idle = live.pool.idle[capacity := size_class(data.nbytes, live.capabilities.max_buffer_bytes)]
        with live.lock:
            buffer = live.buffer_for_upload(capacity, idle)
            storage = Storage(self, data.nbytes, buffer, capacity, live.on_drop(buffer, idle.append))
            live.with_room(data.nbytes, live.stream.write, storage.buffer, as_bytes(data))
        return storage

    def uniforms(self, nbytes: int) -> Storage:
        """Memory for the parameters of launches that have `params_at`."""
        from wgpuops.runtime.native import UNIFORM_USAGE

        live = self.open()
        with live.lock:
            return Storage(self, nbytes, live.with_room(nbytes, live.gpu.buffer, nbytes, UNIFORM_USAGE), nbytes, None)

    def run(self, launches: Iterable[Launch], storages: Sequence[Storage | None], results: Iterable[int] = ()) -> None:
        """Queue the launches, in order. A binding's slot is an index into `storages`, as is each of the `results`."""
        live = self._live or self.open()
        launches = tuple(launches)
        key = (launches, *[each and each.buffer for each in storages])
        with live.lock:
            record, known = None, live.binder.runs.get(key)
            if known is None and any(launch.fault for launch in launches):
                record = live.faults.open_record() or self.expect_faults(self.clean_record())
                assert record.storage is not None
                key, storages = (*key, record.storage.buffer), [*storages, record.storage]
                known = live.binder.runs.get(key)
            if known is not None:
                live.stream.extend(known)
            elif commands := self._bind_and_queue(launches, storages):
                live.binder.keep(key, commands)
            if live.faults.unsettled:
                live.faults.follow(storages, [storages[slot] for slot in results], record)

    def submitted(self, launches: Sequence[Launch], storages: Sequence[Storage | None]) -> None:
        """Told of launches that were bound ahead and submitted without `run`."""

    def clean_record(self) -> Storage:
        """A buffer for launches to report a fault in."""
        clean = self.open().faults.clean
        return clean.pop() if clean else self.upload(np.zeros(FAULT_BYTES, np.uint8))

    def expect_faults(self, storage: Storage) -> Record:
        """Have the next read or wait look in this buffer."""
        faults = self.open().faults
        if len(faults.unsettled) >= MAX_WAITING and len(faults.unread) >= MAX_WAITING // 2:
            faults.collect(self._record_bytes, MAX_WAITING // 2)
        return faults.add(storage)

    def _record_bytes(self, storage: Storage) -> bytes:
        return self._read(storage, 0, FAULT_BYTES).tobytes()

    def _send_for_faults(self, live: "OpenDevice") -> None:
        if waiting := [storage for storage in live.faults.unread if not storage.readback]:
            live.stream.start_reading(waiting)

    def _raise_faults(self, live: "OpenDevice", doubts: tuple[Record, ...]) -> None:
        live.faults.collect(self._record_bytes, len(live.faults.unsettled))
        live.faults.raise_for(doubts)

    def _bind_and_queue(self, launches: Sequence[Launch], storages: Sequence[Storage | None]) -> list[Command] | None:
        """The commands, if queuing them again is all that a repeat of this call needs."""
        live, commands = self.open(), []
        shares = any(each and each.shared for each in storages)
        for launch in launches:
            if launch.fault:
                live.faults.learn(launch.fault)
            if launch.watched and self.must_watch(launch):
                self._run_watched(launch, launch.watched, storages)
            else:
                bound = self._padded(launch, storages) if shares else storages
                commands.append(live.binder.command(self, launch, bound))
                live.stream.add(commands[-1])
        return commands if len(commands) == len(launches) and not shares else None

    def _padded(self, launch: Launch, storages: Sequence[Storage | None]) -> list[Storage | None]:
        """The library may read a last vector that hangs over a borrowed buffer's end, so it gets a longer copy."""
        live, padded = self.open(), list(storages)
        for slot, offset, size, writable in launch.bindings if launch.shader.trusted else ():
            if (short := padded[slot]) and short.shared and not writable and offset + size > short.capacity:
                live.gpu.check_usable(short.buffer)
                copy = padded[slot] = self.allocate(round_up(short.capacity, 16))
                live.stream.flush([(short.buffer, 0, copy.buffer, 0, short.capacity)])
        return padded

    def must_watch(self, launch: Launch) -> bool:
        """Whether `run` may have to wait for the launch, to learn if the driver left it undone."""
        return launch.watched is not None and (self.kind == "software" or self.capabilities.drops_dispatches)

    def _run_watched(self, launch: Launch, shader: Shader, storages: Sequence[Storage | None]) -> None:
        # The trips that the shader's last loop should make, whether it made fewer, and whether it ran at all.
        watch = self.upload(np.array([2, 0, 0], np.uint32))
        bindings = (*launch.bindings, Binding(len(storages), 0, watch.nbytes, True))
        self.run([replace(launch, shader=shader, bindings=bindings, watched=None)], [*storages, watch])
        if 0 in launch.grid or shader in self._never_dropped:
            return
        was_cut, has_run = self.read(watch, 4, 8).view(np.uint32)
        if not has_run:
            raise DeviceError(
                f"{shader.label}: {self.name} did not run this kernel, which needs too many registers for its workgroup"
                f" size; use workgroups of at most {self.capabilities.heavy_invocations} threads"
            )
        if not self.capabilities.may_cut_loops:
            self._never_dropped.add(shader)
        if was_cut:
            raise DeviceError(
                f"{shader.label}: a thread's loops pass 65,535 iterations in all, where this version of {self.name}"
                " ends them; give each thread less work, or use a newer Mesa or a GPU"
            )

    def bind(self, launches: Iterable[Launch], storages: Sequence[Storage | None]) -> list[Command]:
        """If any launch has a fault to report, the last storage is the record for it."""
        live, commands = self.open(), []
        with live.lock:
            for launch in launches:
                if launch.fault:
                    live.faults.learn(launch.fault)
                commands.append(live.binder.command(self, launch, storages))
        return commands

    def read(self, storage: Storage, offset: int, nbytes: int) -> NDArray[np.uint8]:
        """A new array of these bytes, as they are after all the work queued so far. A fault in that work raises."""
        live = self._live or self.open()
        if storage.device is not self:
            raise ValueError(f"read: {storage!r} is not on {self!r}")
        if nbytes and not 0 <= offset <= offset + nbytes <= storage.capacity:
            raise ValueError(f"read: {nbytes} bytes at offset {offset} are outside {storage!r}")
        with live.lock:
            if not live.faults.unsettled:
                return self._read(storage, offset, nbytes)
            self._send_for_faults(live)
            result = self._read(storage, offset, nbytes)
            self._raise_faults(live, storage.doubts)
            return result

    def _read(self, storage: Storage, offset: int, nbytes: int) -> NDArray[np.uint8]:
        live = self._live or self.open()
        result = live.results.take(nbytes)
        if nbytes:
            if storage.shared:
                live.gpu.check_usable(storage.buffer)
            readback, storage.readback = storage.readback, None
            if readback is not None and offset + nbytes <= storage.nbytes:
                readback[0].read_into(result, offset)
            else:
                live.with_room(nbytes, live.stream.read, storage.buffer, offset, result)
        return result

    def flush(self) -> None:
        """Start the queued work, without waiting for it."""
        live = self.open()
        with live.lock:
            live.stream.flush()

    def wait(self) -> None:
        """Block until the queued work is done. A fault in it raises."""
        live = self.open()
        with live.lock:
            self._send_for_faults(live)
            live.stream.wait()
            self._raise_faults(live, ())

    def trim(self) -> None:
        """Give the idle memory that is kept for reuse back to the driver."""
        live = self.open()
        with live.lock:
            live.trim()

    def compiling(self) -> Compilation:
        live = self.open()
        return Compilation(live.pipelines, live.lock)

    def prepare(self, launches: Iterable[Launch]) -> object:
        """Compile the launches' shaders now, in parallel. They stay compiled while the result is held."""
        with self.compiling() as compilation:
            return compilation.finish(list(launches))

    def time(self, launches: Sequence[Launch], storages: Sequence[Storage | None], repeats: int = 1) -> list[float]:
        """Seconds on the device for each launch: the mean of up to `repeats` runs, back to back."""
        live = self.open()
        with live.lock:
            return [live.stream.time([command], repeats) for command in self._bind_for_timing(launches, storages)]

    def time_together(self, launches: Sequence[Launch], storages: Sequence[Storage | None], repeats: int = 1) -> float:
        """Seconds on the device for the launches in order, switching between them included."""
        live = self.open()
        with live.lock:
            return live.stream.time(self._bind_for_timing(launches, storages), repeats) if launches else 0.0

    def _bind_for_timing(self, launches: Sequence[Launch], storages: Sequence[Storage | None]) -> list[Command]:
        """The results are thrown away, and so are any faults."""
        return self.bind(launches, [*storages, self.allocate(FAULT_BYTES)])

    def warm_up(self, launches: Sequence[Launch], storages: Sequence[Storage | None]) -> None:
        """Repeat the launches until an idle GPU has had time to raise its clock."""
        deadline = time.perf_counter() + (WARM_UP_SECONDS if launches and self.kind != "software" else 0)
        while time.perf_counter() < deadline:
            seconds = self.time_together(launches, storages)
            self.time_together(launches, storages, min(1000 // len(launches), int(WARM_UP_SECONDS / 30 / seconds)))

    def lend(self, storage: Storage) -> Any:
        """The storage as a wgpu.GPUBuffer, without a copy. Work queued on it is submitted first."""
        live = self.open()
        with live.lock:
            if storage.doubts:
                self.read(storage, 0, 0)  # Other code would never learn of a fault.
            live.stream.flush()
            if not storage.shared:
                # Other code may keep the buffer in a bind group, so it never returns to the pool.
                live.on_drop(storage.lease, None)
                live.pool.disown(storage.buffer, storage.capacity)
                live.binder.forget()
                storage.changed()
                storage.shared = True
            return live.gpu.lend(storage.buffer, storage.capacity)

    def borrow(self, buffer: Any) -> Storage:
        """A wgpu.GPUBuffer of this device as a storage, without a copy."""
        handle = self.open().gpu.borrow(buffer)
        storage = Storage(self, buffer.size, handle, buffer.size // 4 * 4, None)
        storage.shared = True
        return storage


def as_bytes(data: NDArray[Any]) -> NDArray[np.uint8]:
    return data.reshape(-1).view(np.uint8)


def _abandon_devices() -> None:
    """In a forked child even releasing a device hangs, so each is kept for good and refuses all work."""
    for device in _every_device:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(device))
        device._fail(FORKED)
    if _every_device and _on_exit is not None:
        # Drivers' exit handlers wait for threads that the child does not have. This one runs first and skips them.
        _on_exit(_libc._exit, None)


if hasattr(os, "register_at_fork"):
    _libc = ctypes.CDLL(None)
    _on_exit = getattr(_libc, "on_exit", None)
    os.register_at_fork(after_in_child=_abandon_devices)
