"""Compiling shaders, once each."""

import hashlib
import os
import re
import weakref
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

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
        self._alive: weakref.WeakValueDictionary[tuple[Shader, Signature], Pipeline] = weakref.WeakValueDictionary()
        self._on_demand: deque[Pipeline] = deque(maxlen=MAX_PIPELINES)
        self._prepared: deque[Pipeline] = deque(maxlen=MAX_UNUSED)

    @property
    def gone(self) -> int:
        return self.built - len(self._alive)

    def get(self, launch: Launch) -> Pipeline:
        key = _key(launch)
        return self._alive.get(key) or self._keep(key, self._build(key), self._on_demand)

    def prepare(self, launches: Iterable[Launch], threads: int) -> list[Pipeline]:
        """The pipelines last as long as the caller holds them."""
        found = {key: self._alive.get(key) for key in map(_key, launches)}
        missing = [key for key, pipeline in found.items() if pipeline is None]
        pool = ThreadPoolExecutor(threads)
        try:
            for key, pipeline in zip(missing, (pool.map if threads > 1 else map)(self._build, missing), strict=True):
                found[key] = self._keep(key, pipeline, self._prepared)
        finally:
            pool.shutdown(cancel_futures=True)
        return [pipeline for pipeline in found.values() if pipeline]

    def forget_unused(self) -> None:
        self._prepared.clear()

    def _keep(self, key: tuple[Shader, Signature], pipeline: Pipeline, holder: deque[Pipeline]) -> Pipeline:
        self._alive[key] = pipeline
        holder.append(pipeline)
        self.built += 1
        return pipeline

    def _build(self, key: tuple[Shader, Signature]) -> Pipeline:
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


def _key(launch: Launch) -> tuple[Shader, Signature]:
    return launch.shader, (tuple([binding.writable for binding in launch.bindings]), bool(launch.params))


def _dump(shader: Shader, folder: Path) -> None:
    source = shader.source.encode()
    name = re.sub(r"\W+", "_", shader.label, flags=re.ASCII)[:60]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}-{hashlib.sha256(source).hexdigest()[:12]}.wgsl").write_bytes(source)
