"""The state of a device once it is open. Importing this loads wgpu."""

import gc
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from wgpuops.runtime import native
from wgpuops.runtime.binder import Binder
from wgpuops.runtime.capabilities import Capabilities
from wgpuops.runtime.commands import Handle
from wgpuops.runtime.errors import OutOfMemoryError
from wgpuops.runtime.faults import Faults
from wgpuops.runtime.memory import Pool
from wgpuops.runtime.pipelines import Pipelines
from wgpuops.runtime.results import HostResults
from wgpuops.runtime.stream import Stream

# wgpu aborts when a thread waits long for OpenGL's one context, so those devices take turns here.
_OPENGL_LOCK = threading.RLock()
# For a buffer this large, submitting the batch that uses an idle one is cheaper than making another.
_WORTH_A_SUBMISSION = 1 << 20


class OpenDevice:
    def __init__(self, device: Any, capabilities: Capabilities, *, always_check: bool) -> None:
        self.capabilities = capabilities
        self.is_opengl = device.adapter.info["backend_type"].startswith("OpenGL")
        self.lock = _OPENGL_LOCK if self.is_opengl else threading.RLock()
        self.gpu = native.Gpu(device)
        self.pool = Pool()
        self.pipelines = Pipelines(self.gpu, always_check=always_check, is_opengl=self.is_opengl)
        self.binder = Binder(self.gpu, capabilities, self.pipelines)
        self.stream = Stream(self.gpu, capabilities.max_work)
        self.faults = Faults()
        self.results = HostResults()
        self.on_drop = native.on_drop

    def new_buffer(self, capacity: int) -> Handle:
        if self.pool.is_hoarding(capacity):
            self.trim()
        buffer = self.with_room(capacity, self.gpu.buffer, capacity, native.ARRAY_USAGE)
        self.pool.adopt(buffer, capacity)
        return buffer

    def with_room(self, nbytes: int, function: Callable[..., Any], *args: object) -> Any:
        """Call the function; if memory runs out, free all that can be freed and call it again."""
        try:
            return function(*args)
        except OutOfMemoryError:
            gc.collect()
            self.trim()
            self.stream.drop_stagings()
        try:
            return function(*args)
        except OutOfMemoryError:
            raise OutOfMemoryError(
                f"the device has no room for {nbytes:,} more bytes beside the {self.pool.reserved:,} in use"
            ) from None

    def buffer_for_upload(self, capacity: int, idle: deque[Handle]) -> Handle:
        """The buffer that has been idle longest, which the waiting batch is least likely to use."""
        try:
            buffer = idle.popleft()
        except IndexError:
            return self.new_buffer(capacity)
        if capacity < _WORTH_A_SUBMISSION and buffer in self.stream.busy:
            idle.append(buffer)
            return self.new_buffer(capacity)
        return buffer

    def trim(self) -> None:
        self.stream.wait()
        self.faults.clean.clear()
        self.pipelines.forget_unused()
        self.binder.forget()
        self.pool.drop_idle()
        self.results.clear()
