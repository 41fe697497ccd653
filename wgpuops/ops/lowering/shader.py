"""Makes a launch from a template and labelled operands. wgsl/core/shader.wgsl lists what the template is given."""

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
from wgpuops.runtime.launch import FAULT_BYTES, FAULT_SLOT, MAX_GRID, VARYING_COLUMNS, Binding, Fault, Launch
from wgpuops.sizes import ceil_div, float_bits, greatest, least, round_up, varies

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
    # The binding's number, and the name of the first array that is reached through it.
    binding: int
    buffer: str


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
    stop = round_up(stop, 16)
    # A binding that starts at the same place for every size can be made once.
    start = 0 if varies(start) and stop <= limits.max_binding_bytes else start
    start -= start % max(limits.binding_alignment, 16)
    return start, greatest(stop - start, 16)


def _is_target(view: View, each: Labelled) -> bool:
    return isinstance(each.item, Sink) and view.slot == each.item.view.slot and view == each.item.view


class _Interface:
    """The bindings, parameters and generated functions of one launch."""

    def __init__(self, limits: Capabilities, operands: Operands, lanes: Mapping[str, str], shares: bool) -> None:
        """If it `shares`, views of one buffer that are read alike have one binding, from the buffer's start."""
        self.limits, self._shares = limits, shares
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
        offset = 0 if self._shares and not writable else bound_range(view, self.limits)[0]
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
        stop = view.span[1] if view.size else view.offset + 1
        reach = round_up(stop, 4 if mode == "vector" else 1) * view.dtype.itemsize
        binding = Binding(view.slot, offset, round_up(reach, 4) - offset, writable)
        number, buffer = len(self.bindings), name
        if self._shares and not writable and (first := self._read_alike(view, mode)):
            number, buffer = first.binding, first.buffer
            binding = binding._replace(size=greatest(binding.size, self.bindings[number].size))
        self.bindings[number : number + 1] = [binding]
        form = view.dtype.name, wgsl_type(view.dtype), 8 * view.dtype.itemsize
        self.accesses.append(Access(name, *form, mode, writable, readable, number, buffer))

    def _read_alike(self, view: View, mode: str) -> Access | None:
        wanted = view.slot, view.dtype.name, mode == "vector", False
        for each in self.accesses:
            if (self.bindings[each.binding].slot, each.dtype, each.mode == "vector", each.writable) == wanted:
                return each
        return None

    def _function(self, name: str, each: Labelled, lane_label: str | None) -> Function:
        target = result_type = None
        if isinstance(each.item, Sink):
            term, target = each.item.value, name
            is_read = any(_is_target(view, each) for view in views(term))
            self._bind(name, each.item.view, each, lane_label, writable=True, readable=is_read)
            result_type = next((wgsl_type(leaf.dtype) for leaf in leaves(term) if isinstance(leaf, Result)), None)
        else:
            term = each.item
        read = views(term)
        array_names = [name] if isinstance(each.item, View) else [f"{name}_in{number}" for number in range(len(read))]
        for number, view in enumerate(read):
            if _is_target(view, each):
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
    interface = _Interface(limits, operands, lanes or {}, shares=False)
    if len(interface.bindings) + bool(fault) > limits.max_storage_buffers:
        interface = _Interface(limits, operands, lanes or {}, shares=True)
    if fault:
        interface.bindings.append(Binding(FAULT_SLOT, 0, FAULT_BYTES, True))
        interface.params["fault"] = fault.code
    for needed, limit, what in (
        (trips, limits.max_loop_trips, "loop iterations in one thread"),
        (len(interface.bindings), limits.max_storage_buffers, "buffers in one shader"),
        *((binding.size, limits.max_binding_bytes, "bytes in one binding") for binding in interface.bindings),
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
    shader, names, reads = render(template, len(interface.bindings), tuple(variables.items()))
    if varies(groups):
        fold, grid = VARYING_COLUMNS, (least(groups, VARYING_COLUMNS), ceil_div(groups, VARYING_COLUMNS), 1)
    else:
        rows = ceil_div(groups, MAX_GRID)
        fold = ceil_div(groups, rows)
        grid = (fold, rows, 1)
    if grid[1] > MAX_GRID:
        raise DeviceError(f"{builder.op}: this needs {groups:,} workgroups, more than one grid holds")
    values = {**interface.params, "groups": groups, "grid_columns": fold, "zero": 0, **(params or {})}
    words = {name: _word(values[name]) for name in names}
    builder.launches.append(Launch(shader, tuple(interface.bindings), words, grid, flops, fault=fault, reads=reads))


def _word(value: float) -> int:
    if isinstance(value, float):
        return float_bits(value)
    return value if varies(value) else int(value) & 0xFFFFFFFF
