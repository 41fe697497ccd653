"""Compiling shaders, once each."""

import hashlib
import os
import re
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from wgpuops.runtime.commands import Handle
from wgpuops.runtime.errors import ShaderError
from wgpuops.runtime.launch import Launch, Shader

if TYPE_CHECKING:
    from wgpuops.runtime.native import Gpu

# Pipelines that single calls have asked for, and those that outlive their plans in case the same plans are made again.
MAX_PIPELINES = 2048
MAX_UNUSED = 64

# Which bindings are writable, and whether a uniform follows them.
Signature = tuple[tuple[bool, ...], bool]
Key = tuple[Shader, Signature]


@dataclass(slots=True, weakref_slot=True)
class Pipeline:
    handle: Handle
    group_layout: Handle
    # The smallest size that wgpu has accepted for each binding.
    accepted_sizes: list[int] | None = None


class Pipelines:
    def __init__(self, gpu: "Gpu", *, always_check: bool, is_opengl: bool) -> None:
        self.built = 0
        self._gpu = gpu
        self._always_check = always_check
        self._is_opengl = is_opengl
        self._layouts: dict[Signature, tuple[Handle, Handle]] = {}
        self._alive: weakref.WeakValueDictionary[Key, Pipeline] = weakref.WeakValueDictionary()
        self._on_demand: deque[Pipeline] = deque(maxlen=MAX_PIPELINES)
        self._prepared: deque[Pipeline] = deque(maxlen=MAX_UNUSED)

    @property
    def gone(self) -> int:
        return self.built - len(self._alive)

    def get(self, launch: Launch) -> Pipeline:
        key = _key(launch)
        return self._alive.get(key) or self._keep(key, self._build(key), self._on_demand)

    def forget_unused(self) -> None:
        self._prepared.clear()

    def _keep(self, key: Key, pipeline: Pipeline, holder: deque[Pipeline]) -> Pipeline:
        self._alive[key] = pipeline
        holder.append(pipeline)
        self.built += 1
        return pipeline

    def _build(self, key: Key) -> Pipeline:
        shader, signature = key
        if self._is_opengl and shader.custom_layout:
            raise ShaderError(
                f"{shader.label}: wgpu's OpenGL backend ignores @align and @size, so it would misread this shader's "
                "structs; use a Vulkan, Metal or Direct3D 12 device"
            )
        group, layout = self._layouts.get(signature) or self._layouts.setdefault(
            signature, self._gpu.layout(*signature)
        )
        try:
            handle = self._gpu.pipeline(shader, layout, checks=self._always_check or not shader.trusted)
        except ShaderError as error:
            raise ShaderError(f"{shader.label}: the shader does not compile:\n{error}") from None
        if folder := os.environ.get("WGPUOPS_DUMP_SHADERS"):
            _dump(shader, Path(folder))
        return Pipeline(handle, group)


class Compilation:
    """Shaders that compile on other threads while this one goes on. Leaving its `with` block stops them."""

    def __init__(self, pipelines: Pipelines, lock: AbstractContextManager[object]) -> None:
        self._pipelines = pipelines
        self._lock = lock
        self._pool = None if pipelines._is_opengl else ThreadPoolExecutor(os.cpu_count(), "wgpuops-compile")
        self._started: dict[Key, Future[Pipeline]] = {}
        # Those that were compiled already, which must not go while the others are waited for.
        self._found: dict[Key, Pipeline] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def start(self, launches: Iterable[Launch]) -> None:
        """One that is never asked for raises nothing, and is not kept."""
        for key in map(_key, launches):
            if pipeline := self._pipelines._alive.get(key):
                self._found[key] = pipeline
            elif self._pool and key not in self._started:
                with suppress(RuntimeError):  # Python starts no threads once it has begun to exit.
                    self._started[key] = self._pool.submit(self._pipelines._build, key)

    def settle_on(self, launches: Sequence[Launch]) -> None:
        """Start these, and drop the others that have not begun."""
        for key in self._started.keys() - set(map(_key, launches)):
            self._started.pop(key).cancel()
        self.start(launches)

    def finish(self, launches: Sequence[Launch]) -> list[Pipeline]:
        """The pipelines last as long as the caller holds them."""
        self.start(launches)
        return [self._found.get(key) or self._finished(key) for key in dict.fromkeys(map(_key, launches))]

    def _finished(self, key: Key) -> Pipeline:
        pipelines = self._pipelines
        built = self._started[key].result() if key in self._started else None
        with self._lock:
            return pipelines._alive.get(key) or pipelines._keep(
                key, built or pipelines._build(key), pipelines._prepared
            )


def _key(launch: Launch) -> Key:
    return launch.shader, (tuple([binding.writable for binding in launch.bindings]), bool(launch.params))


def _dump(shader: Shader, folder: Path) -> None:
    source = shader.source.encode()
    name = re.sub(r"\W+", "_", shader.label, flags=re.ASCII)[:60]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}-{hashlib.sha256(source).hexdigest()[:12]}.wgsl").write_bytes(source)
    except OSError as error:
        raise OSError(f"WGPUOPS_DUMP_SHADERS must name a folder that can be written: {error}") from None
