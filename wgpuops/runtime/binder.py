"""Turning a launch and its storages into a command.

wgpu reports several faults only when a whole batch is encoded, and aborts the process on others. All of them are
caught here, at the call that made them.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wgpuops.runtime.capabilities import Capabilities
from wgpuops.runtime.commands import Command, Handle, Range, Run
from wgpuops.runtime.errors import DeviceError, DeviceLostError, OutOfMemoryError, ShaderError
from wgpuops.runtime.launch import MAX_GRID, Binding, Launch
from wgpuops.runtime.memory import Storage
from wgpuops.runtime.pipelines import MAX_UNUSED, Pipeline, Pipelines
from wgpuops.sizes import round_up

if TYPE_CHECKING:
    from wgpuops.runtime.device import Device
    from wgpuops.runtime.native import Gpu

MAX_COMMANDS = 4096
# The buffers and commands that the kept runs list between them.
MAX_RUN_ENTRIES = 8 * MAX_COMMANDS
# WebGPU's default limits on a uniform binding.
MAX_PARAMS_BYTES = 64 << 10
PARAMS_ALIGNMENT = 256
EMPTY_BINDING_BYTES = 256


class Binder:
    def __init__(self, gpu: "Gpu", capabilities: Capabilities, pipelines: Pipelines) -> None:
        from wgpuops.runtime import native

        # Keyed by the launch and its buffers. The key keeps the buffers' addresses from being reused.
        self.commands: dict[tuple[object, ...], Command] = {}
        # Likewise for all the launches of a call, which makes a repeated call one lookup.
        self.runs: dict[tuple[object, ...], Run] = {}
        self._run_entries = 0
        self._pipelines_gone = 0
        self._gpu = gpu
        self._capabilities = capabilities
        self._pipelines = pipelines
        self._params: dict[bytes, Range] = {}
        self._params_usage = native.UNIFORM_USAGE
        self._params_buffer: Handle = None
        self._params_end = MAX_PARAMS_BYTES
        # Binding zero bytes aborts, so these stand in: one to read, one to write.
        self._empty = [gpu.buffer(EMPTY_BINDING_BYTES, native.ARRAY_USAGE) for _ in range(2)]

    def forget(self) -> None:
        """Let go of every buffer that is held for reuse."""
        self.commands.clear()
        self.runs.clear()
        self._run_entries = 0
        self._pipelines_gone = self._pipelines.gone

    def keep(self, key: tuple[object, ...], commands: list[Command]) -> None:
        if self._run_entries >= MAX_RUN_ENTRIES:
            self.forget()
        self._run_entries += len(key) + len(commands)
        self.runs[key] = Run.of(commands)

    def command(self, device: "Device", launch: Launch, storages: Sequence[Any]) -> Command:
        try:
            return self.commands[launch, *[storages[binding[0]].buffer for binding in launch.bindings]]
        except (KeyError, AttributeError):
            pass
        return self._bind(device, launch, storages)

    def _bind(self, device: "Device", launch: Launch, storages: Sequence[Storage | None]) -> Command:
        self._check_launch(launch)
        bound = [self._checked_storage(device, launch, binding, storages) for binding in launch.bindings]
        # Only a borrowed buffer can end short of a multiple of 16.
        ranges = [
            (storage.buffer, binding.offset, min(round_up(binding.size, 4), storage.capacity - binding.offset))
            if binding.size
            else (self._empty[binding.writable], 0, EMPTY_BINDING_BYTES)
            for binding, storage in zip(launch.bindings, bound, strict=True)
        ]
        written = {range_[0] for binding, range_ in zip(launch.bindings, ranges, strict=True) if binding.writable}
        for binding, range_ in zip(launch.bindings, ranges, strict=True):
            if not binding.writable and range_[0] in written:
                raise ValueError(f"{launch.shader.label}: one buffer is bound both read-only and writable")
        used = buffers = tuple([storage.buffer for storage in bound])
        if launch.params_at:
            slot, offset = launch.params_at
            used = (*buffers, storages[slot].buffer)  # type: ignore[union-attr]
            ranges.append((used[-1], offset, 4 * len(launch.words)))
        elif params := launch.packed:
            ranges.append(self._params.get(params) or self._store_params(params))

        pipeline = self._pipelines.get(launch)
        group = self._gpu.bind_group(pipeline.group_layout, ranges)
        self._check_sizes(launch, pipeline, group, [size for _, _, size in ranges])
        if any(storage.shared for storage in bound):
            # Other code may use or destroy its buffer next, so the command fills its batch and is not kept.
            return Command(pipeline.handle, group, *launch.grid, self._capabilities.max_work, used)
        command = Command(pipeline.handle, group, *launch.grid, launch.work, used)
        # A kept command also keeps the driver's pipeline, after the plan that it belonged to has gone.
        if len(self.commands) >= MAX_COMMANDS or self._pipelines.gone > self._pipelines_gone + MAX_UNUSED:
            self.forget()
        self.commands[launch, *buffers] = command
        return command

    def _check_launch(self, launch: Launch) -> None:
        label, most = launch.shader.label, self._capabilities.max_storage_buffers
        if min(launch.grid) < 0 or max(launch.grid) > MAX_GRID:
            raise DeviceError(f"{label}: a grid of {launch.grid} workgroups is outside the limit of {MAX_GRID} a side")
        if len(launch.bindings) - launch.shader.is_watched > most:
            raise DeviceError(f"{label}: {len(launch.bindings)} buffers are bound, and the device's limit is {most}")
        if len(launch.params) > MAX_PARAMS_BYTES:
            raise DeviceError(f"{label}: {len(launch.params)} bytes of parameters pass the limit of {MAX_PARAMS_BYTES}")

    def _checked_storage(
        self, device: "Device", launch: Launch, binding: Binding, storages: Sequence[Storage | None]
    ) -> Storage:
        label, limits, storage = launch.shader.label, self._capabilities, storages[binding.slot]
        if storage is None:
            raise ValueError(f"{label}: slot {binding.slot} is bound but holds no storage")
        if storage.device is not device:
            raise ValueError(f"{label}: an array is on {storage.device!r}, but the call runs on another, {device!r}")
        if binding.size > limits.max_binding_bytes:
            raise DeviceError(
                f"{label}: a binding of {binding.size} bytes passes the device's limit of {limits.max_binding_bytes}"
            )
        if binding.size and (
            min(binding.offset, binding.size) < 0
            or binding.offset % limits.binding_alignment
            or binding.offset + binding.size > round_up(storage.capacity, 16)
        ):
            raise ValueError(
                f"{label}: {binding} must start at a multiple of {limits.binding_alignment}"
                f" and lie within its {storage.nbytes} bytes"
            )
        return storage

    def _store_params(self, params: bytes) -> Range:
        """Parameters go to fresh space: a write would overtake the dispatches that wait to be submitted."""
        size = round_up(len(params), 16)
        if self._params_end + size > MAX_PARAMS_BYTES:
            self._params_buffer, self._params_end = self._gpu.buffer(MAX_PARAMS_BYTES, self._params_usage), 0
        offset = self._params_end
        self._params_end += round_up(size, PARAMS_ALIGNMENT)
        self._gpu.write(self._params_buffer, offset, params.ljust(size, b"\0"))
        if len(self._params) >= MAX_COMMANDS:
            self._params.clear()
        return self._params.setdefault(params, (self._params_buffer, offset, size))

    def _check_sizes(self, launch: Launch, pipeline: Pipeline, group: Handle, sizes: list[int]) -> None:
        """Only encoding a dispatch shows whether the bindings are as large as the shader's types."""
        accepted = pipeline.accepted_sizes
        if accepted is not None and all(map(int.__ge__, sizes, accepted)):
            return
        try:
            trial = self._gpu.encode([Command(pipeline.handle, group, 0, 0, 0, 0, ())])
        except (DeviceLostError, OutOfMemoryError):
            raise
        except DeviceError as error:
            raise ShaderError(f"{launch.shader.label}: the arguments do not fit the shader:\n{error}") from None
        # A command buffer that is never submitted keeps its memory.
        self._gpu.submit(trial, [])
        pipeline.accepted_sizes = list(map(min, sizes, accepted or sizes))
