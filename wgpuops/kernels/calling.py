"""The Kernel type, and wo.kernel."""

import functools
import json
import os
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from wgpuops.kernels import running
from wgpuops.kernels.arguments import alias_groups, bind, one_per_argument
from wgpuops.kernels.dispatch import (
    Dispatch,
    Size,
    as_axes,
    constant_values,
    specialise,
    three_axes,
    workgroup_values,
)
from wgpuops.kernels.interface import Interface
from wgpuops.kernels.reflection import reflect
from wgpuops.kernels.repeats import Repeats, call_key
from wgpuops.runtime.launch import Shader
from wgpuops.sizes import ceil_div

AliasGroups = tuple[tuple[int, ...], ...]
# The shader and interface for a call with one array at each group of positions, and with these constants by name.
Variant = Callable[[AliasGroups, dict[str, Any]], tuple[str, Interface]]
Axes = int | Sequence[int]


class Kernel:
    """A compute shader and how to call it. `wo.translate` and `wo.kernel` make these."""

    def __init__(
        self, wgsl: str, interface: Interface, variant: Variant | None = None, *, runs_as: str | None = None
    ) -> None:
        self.name = interface.name
        self.wgsl = wgsl
        self.interface = interface
        self._variant = variant
        self._variants: dict[object, tuple[str, Interface]] = {((), ()): (runs_as or wgsl, interface)}
        self._specialise = functools.lru_cache(maxsize=256)(specialise)
        self._repeats = Repeats()

    def __repr__(self) -> str:
        return f"Kernel({self.name}({', '.join(argument.name for argument in self.interface.arguments)}))"

    def __call__(
        self, *arguments: Any, grid: Axes, workgroup: Axes | None = None, constants: Mapping[Any, Any] | None = None
    ) -> None:
        """Run `grid` threads, rounded up to whole workgroups. Arrays that the kernel writes change in place.

        Without `workgroup`, a kernel that leaves the size open gets one that divides the grid.
        `constants` sets specialisation constants or overrides, by name or by id.
        """
        key = call_key(arguments, grid, workgroup, constants)
        if repeat := self._repeats.recall(key, arguments):
            running.run(*repeat)
            return
        given = one_per_argument(self.interface, arguments)
        source, interface, values = self._select(alias_groups(self.interface, given), constants or {})
        bound = bind(interface, given)
        axes = as_axes(grid, 0, f"{self.name}: grid")
        shader, size, workgroup_bytes = self._shader(source, interface, axes, workgroup, values | bound.lengths)
        counts = three_axes([ceil_div(*pair) for pair in zip(three_axes(axes), size, strict=True)])
        if interface.group_count_at is not None:
            struct.pack_into("<3I", bound.params, interface.group_count_at, *counts)
        if interface.axes_at is not None:
            struct.pack_into("<I", bound.params, interface.axes_at, len(axes))
        dispatch = Dispatch(
            shader, bytes(bound.params), counts, size, workgroup_bytes, interface.features, interface.first_group_at
        )
        if all(counts):
            running.run(dispatch, bound.operands)
            if key is not None:
                self._repeats.remember(key, interface, arguments, dispatch, bound.operands)

    def workgroup_for(
        self, grid: Axes, workgroup: Axes | None = None, constants: Mapping[Any, Any] | None = None
    ) -> Size:
        """The workgroup size that a call with these keywords would use."""
        source, interface, values = self._select((), constants or {})
        return self._shader(source, interface, as_axes(grid, 0, f"{self.name}: grid"), workgroup, values)[1]

    def _select(self, groups: AliasGroups, constants: Mapping[Any, Any]) -> tuple[str, Interface, dict[str, str]]:
        """The WGSL that suits a call, its interface, and literals for its overrides."""
        values = constant_values(self.interface, constants)
        baked = [constant.name for constant in values if constant.baked]
        by_name = {constant.name: value for constant, value in values.items()}
        key = groups, tuple(by_name.items()) if baked else ()
        if key not in self._variants:
            if self._variant is None:
                names = baked or [self.interface.arguments[position].name for position in groups[0]]
                change = f"setting {names[0]}" if baked else f"passing one array as {' and '.join(names)}"
                raise ValueError(f"{self.name}: {change} needs other WGSL; call the kernel that wo.translate gives")
            self._variants[key] = self._variant(groups, dict(key[1]))
        source, interface = self._variants[key]
        settable = [found for found in interface.constants if found.name in by_name]
        return source, interface, {c.wgsl_name: str(by_name[c.name]).lower() for c in settable if c.wgsl_name}

    def _shader(
        self, source: str, interface: Interface, grid: Sequence[int], workgroup: Axes | None, values: dict[str, str]
    ) -> tuple[Shader, Size, int]:
        wanted = None if workgroup is None else three_axes(as_axes(workgroup, 1, f"{self.name}: workgroup"))
        values = values | workgroup_values(interface, three_axes(grid), wanted, values)
        shader, size, workgroup_bytes = self._specialise(source, interface.entry_point, tuple(values.items()))
        if wanted not in (None, size):
            raise ValueError(f"{self.name}: the kernel fixes its workgroup size at {size}, but was given {workgroup}")
        return shader._replace(label=self.name), size, workgroup_bytes or interface.workgroup_bytes


def kernel(wgsl: str | os.PathLike[str], entry_point: str | None = None) -> Kernel:
    """A Kernel from WGSL text, or from the path of a file.

    Its arguments are the shader's bindings, in order of group and binding. A file that `wgpuops translate` wrote,
    edited or not, takes the original's arguments instead, as long as its JSON description lies beside it.
    """
    if path := wgsl_file(wgsl):
        wgsl = path.read_text(encoding="utf-8-sig")
        if (description := path.with_suffix(".json")).is_file():
            return Kernel(wgsl, Interface.from_json(json.loads(description.read_bytes())))
    if not isinstance(wgsl, str):
        raise TypeError(f"kernel: expected WGSL text or a path, got {type(wgsl).__name__}")
    runs_as, interface = reflect(wgsl.removeprefix("\ufeff"), entry_point)
    # WGSL's bindings never alias: one that is only read sees the array as it was before the call.
    return Kernel(wgsl, interface, lambda groups, constants: (runs_as, interface), runs_as=runs_as)


def edited(original: Kernel, wgsl: str) -> Kernel | None:
    """`wgsl` called as `original` is, or None if its bindings and entry point are not the same."""

    def outline(text: str) -> tuple[str, str]:
        interface = reflect(text)[1]
        return interface.entry_point, re.sub(r"name='\w*'", "", repr(interface.arguments))

    return Kernel(wgsl, original.interface) if outline(wgsl) == outline(original.wgsl) else None


def wgsl_file(wgsl: object) -> Path | None:
    """The file that `wgsl` names, or None if it is the text itself."""
    if isinstance(wgsl, os.PathLike) or (isinstance(wgsl, str) and wgsl.lower().endswith(".wgsl") and "{" not in wgsl):
        return Path(wgsl)
    return None
