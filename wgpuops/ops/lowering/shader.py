"""Makes a launch from a template and labelled operands. wgsl/core/shader.wgsl lists what the template is given."""

import struct
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from wgpuops.ops.dtypes import FLOAT16, LONG, wgsl_type
from wgpuops.ops.expression import Expr, Result, Scalar, Sink, Term, leaves, views
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.operands import Labelled, Operands
from wgpuops.ops.lowering.templates import render
from wgpuops.ops.view import View
from wgpuops.runtime.capabilities import Capabilities
from wgpuops.runtime.errors import DeviceError
from wgpuops.runtime.launch import FAULT_BYTES, FAULT_SLOT, MAX_GRID, Binding, Fault, Launch
from wgpuops.sizes import ceil_div, round_up

THREADS = 256
_SCALARS = {"f32": "from_bits(p.{0})", "i32": "i32(p.{0})", "bool": "p.{0} != 0u", LONG: "vec2(p.{0}, p.{0}_high)"}


class Access(NamedTuple):
    """How a shader reaches one array."""

    name: str
    dtype: str
    type: str
    bits: int
    # "scalar" moves one element. The others move four: an aligned "vector", a "splat" of one, or "strided" ones.
    mode: str
    writable: bool
    # An array that is written may be read too, at the element that is about to change.
    readable: bool


class Function(NamedTuple):
    """A term or sink as WGSL: `steps` and `value` compute one element from the arrays' values."""

    name: str
    lanes: int
    arrays: tuple[tuple[str, str], ...]
    steps: tuple[str, ...]
    value: str
    type: str
    # For a sink: the array written, and the type of the kernel's result if the sink takes one.
    target: str | None
    result_type: str | None


class Axis(NamedTuple):
    label: str
    rank: int
    arrays: tuple[str, ...]


def bound_range(view: View, limits: Capabilities) -> tuple[int, int]:
    """The offset and size in bytes of the binding that covers a view."""
    start, stop = (index * view.dtype.itemsize for index in view.span)
    start -= start % max(limits.binding_alignment, 16)
    return start, max(round_up(stop, 16) - start, 16)


class _Interface:
    """The bindings, parameters and generated functions of one launch."""

    def __init__(self, limits: Capabilities, operands: Operands, lanes: Mapping[str, str]) -> None:
        self.limits = limits
        self.bindings: list[Binding] = []
        self.accesses: list[Access] = []
        self.params: dict[str, int] = {}
        self._arrays_along: dict[str, list[str]] = {}
        self.functions = tuple(self._function(name, each, lanes.get(name)) for name, each in operands.items())
        self.axes = tuple(
            Axis(label, len(operands.sizes(label)), tuple(arrays)) for label, arrays in self._arrays_along.items()
        )
        for label in self._arrays_along:
            self.params[label] = operands.size(label)
            self.params |= {f"{label}_size{position}": size for position, size in enumerate(operands.sizes(label))}

    def _bind(
        self, name: str, view: View, each: Labelled, lane_label: str | None, writable: bool, readable: bool = True
    ) -> None:
        offset, _ = bound_range(view, self.limits)
        self.params[f"{name}_offset"] = view.offset - offset // view.dtype.itemsize
        for label in dict.fromkeys(each.labels):
            axes = each.axes(label)
            if label.islower():
                self._arrays_along.setdefault(label, []).append(name)
                self.params |= {f"{name}_{label}{position}": view.strides[axis] for position, axis in enumerate(axes)}
            else:
                self.params |= {f"{name}_{label}": view.strides[axes[0]], f"{name}_size_{label}": view.shape[axes[0]]}
        mode = "scalar"
        if lane_label:
            axis = each.axes(lane_label)[-1]
            mode = "vector" if view.holds_vectors(axis) else "strided" if view.strides[axis] else "splat"
            self.params[f"{name}_lane"] = view.strides[axis]
        # Just what the shader reaches, so that the runtime sees when that passes the end of a borrowed buffer.
        reach = round_up(max(view.span[1], view.span[0] + 1), 4 if mode == "vector" else 1) * view.dtype.itemsize
        self.bindings.append(Binding(view.slot, offset, round_up(reach, 4) - offset, writable))
        self.accesses.append(
            Access(name, view.dtype.name, wgsl_type(view.dtype), 8 * view.dtype.itemsize, mode, writable, readable)
        )

    def _function(self, name: str, each: Labelled, lane_label: str | None) -> Function:
        target = result_type = None
        if isinstance(each.item, Sink):
            term, target = each.item.value, name
            self._bind(name, each.item.view, each, lane_label, writable=True, readable=each.item.view in views(term))
            result_type = next((wgsl_type(leaf.dtype) for leaf in leaves(term) if isinstance(leaf, Result)), None)
        else:
            term = each.item
        read = views(term)
        array_names = [name] if isinstance(each.item, View) else [f"{name}_in{number}" for number in range(len(read))]
        for number, view in enumerate(read):
            if isinstance(each.item, Sink) and view == each.item.view:
                array_names[number] = name  # WebGPU cannot bind one buffer both read-only and writable.
            else:
                self._bind(array_names[number], view, each, lane_label, writable=False)
        known: dict[Term, str] = {view: f"x{number}" for number, view in enumerate(read)}
        steps: list[str] = []

        def spell(part: Term) -> str:
            if isinstance(part, Result):
                return "result"
            if isinstance(part, Scalar):
                parameter = f"{name}_constant{len(steps)}"
                self.params |= {parameter: part.bits, f"{parameter}_high": part.bits >> 32}
                text = _SCALARS[wgsl_type(part.dtype)].format(parameter)
            elif isinstance(part, Expr) and part not in known:
                text = part.formula.format(*map(spell, part.args))
            else:
                return known[part]
            known[part] = f"v{len(steps)}"
            steps.append(f"let {known[part]} = {text};")
            return known[part]

        value = spell(term)
        arrays = tuple((array_name, wgsl_type(view.dtype)) for array_name, view in zip(array_names, read, strict=True))
        return Function(
            name, 4 if lane_label else 1, arrays, tuple(steps), value, wgsl_type(term.dtype), target, result_type
        )


def launch(
    builder: Builder,
    template: str,
    operands: Operands,
    *,
    groups: int,
    threads: int = THREADS,
    lanes: Mapping[str, str] | None = None,
    params: Mapping[str, float] | None = None,
    flops: int = 0,
    trips: int = 0,
    fault: Fault | None = None,
    atomic: str | None = None,
    **constants: Hashable,
) -> None:
    """Add a launch of wgsl/<template>.wgsl over operands that fit the device.

    `lanes` names the operands that move four elements at a time, and along which label. `params` reach the shader
    at run time as u32 (floats as their bits); `constants` reach the template, and each new set builds a pipeline.
    `trips` is the most loop iterations that one thread makes. With a `fault`, the template may call report_fault.
    The sink named by `atomic` is an array of atomics, which the template reaches by itself.
    """
    limits = builder.capabilities
    interface = _Interface(limits, operands, lanes or {})
    if fault:
        interface.bindings.append(Binding(FAULT_SLOT, 0, FAULT_BYTES, True))
        interface.params["fault"] = fault.code
    for needed, limit, what in (
        (trips, limits.max_loop_trips, "loop iterations in one thread"),
        (len(interface.bindings), limits.max_storage_buffers, "buffers in one shader"),
        (max(binding.size for binding in interface.bindings), limits.max_binding_bytes, "bytes in one binding"),
    ):
        if needed > limit:
            raise DeviceError(f"{builder.op}: this needs {needed:,} {what}, and the device allows {limit:,}")
    variables = {
        "accesses": tuple(interface.accesses),
        "functions": interface.functions,
        "axes": interface.axes,
        "threads": threads,
        "reports": fault is not None,
        "atomic": atomic,
        "subgroup_size": limits.subgroup_size,
        "native_half": limits.f16 and any(access.dtype == FLOAT16.name for access in interface.accesses),
        **constants,
    }
    shader, names = render(template, len(interface.bindings), tuple(variables.items()))
    rows = ceil_div(groups, MAX_GRID)
    columns = ceil_div(groups, rows)
    values = {**interface.params, "groups": groups, "grid_columns": columns, "zero": 0, **(params or {})}
    # Negative strides and offsets wrap, and so does the arithmetic on them.
    words = [
        Scalar.of(value).bits if isinstance(value, float) else value & 0xFFFFFFFF
        for value in map(values.__getitem__, names)
    ]
    packed = struct.pack(f"<{len(words)}I", *words).ljust(round_up(4 * len(words), 16), b"\0")
    builder.launches.append(Launch(shader, tuple(interface.bindings), packed, (columns, rows, 1), flops, fault=fault))
