"""Turns a kernel's grid, workgroup size and constants into launches. Nothing here needs a device."""

import itertools
import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from wgpuops.kernels import watching
from wgpuops.kernels.interface import Constant, Interface
from wgpuops.kernels.mending import mended
from wgpuops.kernels.module import Module
from wgpuops.kernels.unrolling import unrolled
from wgpuops.kernels.values import to_scalar
from wgpuops.runtime.capabilities import Capabilities
from wgpuops.runtime.errors import DeviceError
from wgpuops.runtime.launch import MAX_GRID, Binding, Launch, Shader
from wgpuops.sizes import as_index, ceil_div, greatest, pinned, varies

Size = tuple[int, int, int]
# WebGPU's default limits, so that a chosen size is the same on every device.
_CHOSEN_THREADS = 256
_MAX_DEPTH = 64
_MAX_PARTS = 1 << 17


class Native(NamedTuple):
    """A translation's shader for a device whose subgroups are all this wide, in place of emulating them."""

    subgroup_size: int
    shader: Shader
    workgroup_bytes: int


@dataclass(frozen=True)
class Dispatch:
    """A kernel call, apart from its buffers."""

    shader: Shader
    params: bytes
    groups: Size
    workgroup: Size
    workgroup_bytes: int
    features: tuple[str, ...]
    first_group_at: int | None
    native: Native | None = None
    # The offsets of the words of `params` that follow a plan's sizes, and their values.
    varying: tuple[tuple[int, int], ...] = ()
    # What the caller asked for, whatever workgroup size was then chosen.
    outline: object = field(default=None, compare=False)

    def launches(self, bindings: tuple[Binding, ...], capabilities: Capabilities) -> list[Launch]:
        if (
            (native := self.native)
            and capabilities.fixed_subgroups
            and capabilities.subgroup_size == native.subgroup_size
        ):
            own = replace(self, shader=native.shader, workgroup_bytes=native.workgroup_bytes, native=None)
            return own.launches(bindings, capabilities)
        self._check_limits(bindings, capabilities)
        shader = mended(self.shader, capabilities.wrong_operators)
        watched = watching.watched(shader, len(bindings), math.prod(self.workgroup), capabilities)
        if native and not capabilities.fixed_subgroups:  # an export finds out the width when it runs
            shader = shader._replace(with_subgroups=(native.subgroup_size, native.shader.source))
        launches = []
        for first in itertools.product(*map(_starts, self.groups)):
            params = bytearray(self.params)
            if self.first_group_at is not None:
                struct.pack_into("<3I", params, self.first_group_at, *first)
            x, y, z = (min(count - start, MAX_GRID) for count, start in zip(self.groups, first, strict=True))
            launch = Launch(shader, bindings, bytes(params), (x, y, z), watched=watched)
            if self.varying:
                words = {4 * place: word for place, word in enumerate(launch.words)} | dict(self.varying)
                launch = replace(launch, params={f"at {offset}": word for offset, word in words.items()})
            launches.append(launch)
        return launches

    def _check_limits(self, bindings: tuple[Binding, ...], capabilities: Capabilities) -> None:
        name = self.shader.label
        limits = [
            ("threads in a workgroup", math.prod(self.workgroup), capabilities.max_invocations),
            ("threads on a workgroup's third axis", self.workgroup[2], _MAX_DEPTH),
            ("bytes of workgroup memory", self.workgroup_bytes, capabilities.workgroup_bytes),
            ("buffers", len(bindings), capabilities.max_storage_buffers),
            *(("bytes in one buffer", part.size, capabilities.max_binding_bytes) for part in bindings),
            ("dispatches for its grid", math.prod(ceil_div(count, MAX_GRID) for count in self.groups), _MAX_PARTS),
        ]
        if self.first_group_at is None:
            limits.append(("workgroups on one axis", greatest(*self.groups), MAX_GRID))
        for what, needed, limit in limits:
            if needed > limit:
                raise DeviceError(f"{name}: needs {needed} {what}; this device allows {limit}")
        if missing := self.missing_features(capabilities):
            raise DeviceError(f"{name}: needs the {missing[0]} feature, which this device does not have")

    def missing_features(self, capabilities: Capabilities) -> list[str]:
        offered = {"f16": capabilities.f16, "subgroups": capabilities.subgroup_size > 1}
        return [feature for feature in self.features if not offered[feature]]


def _starts(count: int) -> range:
    """The first workgroup of each dispatch along an axis. Only their number is fixed, if the count varies."""
    return range(0, pinned(ceil_div(count, MAX_GRID)) * MAX_GRID, MAX_GRID)


def as_axes(sizes: int | Sequence[int], smallest: int, where: str) -> tuple[int, ...]:
    try:
        axes = tuple(map(as_index, sizes if hasattr(sizes, "__len__") else [sizes]))  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"{where} must be one to three integers, not {sizes!r}") from None
    if not 1 <= len(axes) <= 3 or not all(smallest <= each < 2**32 for each in axes):
        raise ValueError(f"{where} must be one to three integers from {smallest} to 2**32 - 1, not {sizes!r}")
    return axes


def three_axes(axes: Sequence[int]) -> Size:
    x, y, z = (*axes, 1, 1)[:3]
    return x, y, z


def constant_values(interface: Interface, constants: Mapping[Any, Any]) -> dict[Constant, float]:
    """The checked values of the constants that are given by name or by id."""
    values = {}
    for key, value in constants.items():
        constant = next((found for found in interface.constants if key in (found.name, found.id)), None)
        if constant is None:
            known = ", ".join(found.name for found in interface.constants) or "none"
            raise ValueError(f"{interface.name}: there is no constant {key!r}; the kernel has {known}")
        where = f"{interface.name}: the constant {constant.name}"
        number = to_scalar(value, constant.scalar, where).item()
        if not math.isfinite(number):
            raise ValueError(f"{where} is {number}, but WGSL's constants must be finite")
        values[constant] = number
    if missing := [found.name for found in interface.constants if found.required and found not in values]:
        raise ValueError(f"{interface.name}: constants= needs a value for {', '.join(missing)}")
    return values


def workgroup_values(
    interface: Interface, grid: Size, wanted: Size | None, values: Mapping[str, str]
) -> dict[str, str]:
    """Literals for the overrides that set the workgroup size, unless `values` already has them.

    With no size wanted and none in the source, the size divides the grid, so that no surplus thread runs.
    """
    sizes = wanted or interface.default_workgroup
    budget = _CHOSEN_THREADS // math.prod(size for size in interface.workgroup if isinstance(size, int)) or 1
    chosen = {}
    for axis, name in enumerate(interface.workgroup):
        if isinstance(name, str) and name not in values:
            most = min(budget, _MAX_DEPTH) if axis == 2 else budget
            # Each size is another plan, so a grid that varies keeps to the powers of two.
            offered = (size for size in range(most, 0, -1) if not (varies(grid[axis]) and size & (size - 1)))
            size = sizes[axis] if sizes else next(size for size in offered if grid[axis] % size == 0)
            chosen[name] = str(size)
            budget = budget // size or 1
    return chosen


def specialise(
    wgsl: str, entry_point: str, values: tuple[tuple[str, str], ...], is_translation: bool = False
) -> tuple[Shader, Size, int]:
    """The shader with these overrides set, its workgroup size, and its bytes of workgroup memory if those are plain."""
    module = Module(Module(wgsl).with_values(dict(values)))
    if is_translation:  # naga can abort the process while it works overrides into a large shader
        module = Module(module.without_overrides())
    if entry_point not in module.declarations:
        raise ValueError(f"kernel: the WGSL has no entry point named {entry_point}")
    workgroup = three_axes([module.integer(size) for size in module.workgroup_size(entry_point)])
    if min(workgroup) < 1:
        raise ValueError(f"{entry_point}: the workgroup size {workgroup} must be positive")
    try:
        workgroup_bytes = module.workgroup_bytes(entry_point)
    except ValueError:
        workgroup_bytes = 0
    faster = unrolled(module, in_part=is_translation)
    source = module.text if faster == module.code else faster
    shader = Shader(entry_point, source, entry_point, custom_layout=module.has_custom_layout())
    return shader, workgroup, workgroup_bytes
