"""Kernels: translated or written in WGSL, and called with their own arguments."""

import functools
import json
import os
import struct
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from wgpuops.ops import kernel_running
from wgpuops.ops.kernel_arguments import Local as Local
from wgpuops.ops.kernel_arguments import alias_groups, bind, one_per_argument
from wgpuops.ops.kernel_dispatch import (
    Dispatch,
    Size,
    as_axes,
    constant_values,
    specialise,
    three_axes,
    workgroup_values,
)
from wgpuops.ops.kernel_interface import Interface
from wgpuops.ops.kernel_reflection import reflect
from wgpuops.ops.view import ceil_div
from wgpuops.runtime.launch import Shader

# Given groups of argument positions that hold one array, the shader and interface to use.
Aliased = Callable[[tuple[tuple[int, ...], ...]], tuple[str, Interface]]
Axes = int | Sequence[int]


class Kernel:
    """A compute shader and how to call it. `wo.translate` and `wo.kernel` make these."""

    def __init__(
        self, wgsl: str, interface: Interface, aliased: Aliased | None = None, *, renumbered: str | None = None
    ) -> None:
        self.name = interface.name
        self.wgsl = wgsl
        self.interface = interface
        self._source = renumbered or wgsl
        self._aliased = aliased and functools.cache(aliased)
        self._specialise = functools.lru_cache(maxsize=256)(specialise)

    def __repr__(self) -> str:
        return f"Kernel({self.name}({', '.join(argument.name for argument in self.interface.arguments)}))"

    def __call__(
        self, *arguments: Any, grid: Axes, workgroup: Axes | None = None, constants: Mapping[Any, Any] | None = None
    ) -> None:
        """Run `grid` threads, rounded up to whole workgroups. Arrays that the kernel writes change in place.

        Without `workgroup`, a kernel that leaves the size open gets one that divides the grid.
        `constants` sets specialisation constants or overrides, by name or by id.
        """
        source, interface = self._source, self.interface
        given = one_per_argument(interface, arguments)
        if groups := alias_groups(interface, given):
            if self._aliased is None:
                names = " and ".join(interface.arguments[position].name for position in groups[0])
                raise ValueError(f"{self.name}: {names} are one array, which this WGSL does not allow for")
            source, interface = self._aliased(groups)
        bound = bind(interface, given)
        axes = as_axes(grid, 0, f"{self.name}: grid")
        shader, size, workgroup_bytes = self._shader(source, interface, axes, workgroup, constants, bound.lengths)
        counts = three_axes([ceil_div(*pair) for pair in zip(three_axes(axes), size, strict=True)])
        if interface.group_count_at is not None:
            struct.pack_into("<3I", bound.params, interface.group_count_at, *counts)
        if interface.axes_at is not None:
            struct.pack_into("<I", bound.params, interface.axes_at, len(axes))
        dispatch = Dispatch(
            shader, bytes(bound.params), counts, size, workgroup_bytes, interface.features, interface.first_group_at
        )
        if all(counts):
            kernel_running.run(dispatch, bound.operands)

    def workgroup_for(
        self, grid: Axes, workgroup: Axes | None = None, constants: Mapping[Any, Any] | None = None
    ) -> Size:
        """The workgroup size that a call with these keywords would use."""
        axes = as_axes(grid, 0, f"{self.name}: grid")
        return self._shader(self._source, self.interface, axes, workgroup, constants, {})[1]

    def _shader(
        self,
        source: str,
        interface: Interface,
        grid: Sequence[int],
        workgroup: Axes | None,
        constants: Mapping[Any, Any] | None,
        lengths: Mapping[str, str],
    ) -> tuple[Shader, Size, int]:
        wanted = None if workgroup is None else three_axes(as_axes(workgroup, 1, f"{self.name}: workgroup"))
        values = {**constant_values(interface, constants or {}), **lengths}
        values |= workgroup_values(interface, three_axes(grid), wanted, values)
        shader, size, workgroup_bytes = self._specialise(source, interface.entry_point, tuple(values.items()))
        if wanted not in (None, size):
            raise ValueError(f"{self.name}: the kernel fixes its workgroup size at {size}, but was given {workgroup}")
        return shader._replace(label=self.name), size, workgroup_bytes or interface.workgroup_bytes


def kernel(wgsl: str | os.PathLike[str], entry_point: str | None = None) -> Kernel:
    """A Kernel from WGSL text, or from the path of a file.

    Its arguments are the shader's bindings, in order of group and binding. A file that `wgpuops translate` wrote,
    edited or not, takes the original's arguments instead, as long as its JSON description lies beside it.
    """
    if isinstance(wgsl, os.PathLike) or (isinstance(wgsl, str) and wgsl.lower().endswith(".wgsl") and "{" not in wgsl):
        path = Path(wgsl)
        wgsl = path.read_text(encoding="utf-8-sig")
        if (description := path.with_suffix(".json")).is_file():
            return Kernel(wgsl, Interface.from_json(json.loads(description.read_bytes())))
    if not isinstance(wgsl, str):
        raise TypeError(f"kernel: expected WGSL text or a path, got {type(wgsl).__name__}")
    renumbered, interface = reflect(wgsl.removeprefix("\ufeff"), entry_point)
    # WGSL's bindings never alias: one that is only read sees the array as it was before the call.
    return Kernel(wgsl, interface, lambda groups: (renumbered, interface), renumbered=renumbered)
