"""Lowers a kernel: its constants, workgroup size, arguments and body."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from wgpuops.kernels import interface as described
from wgpuops.sizes import round_up
from wgpuops.translator import ir, layout, limits, types
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import (
    arithmetic,
    calls,
    constants,
    construction,
    declarations,
    overloads,
    resolve,
    statements,
    templates,
    vectors,
)
from wgpuops.translator.lower.arguments import Argument, Arguments
from wgpuops.translator.lower.context import UINT3, Context, Facts
from wgpuops.translator.lower.scopes import Declared, Entity, Scope
from wgpuops.translator.lower.values import Address, Value
from wgpuops.translator.types import U32, Image, Pointer, Scalar

_BUILTINS = {
    "global_id": "global_invocation_id",
    "local_id": "local_invocation_id",
    "group_id": "workgroup_id",
    "local_index": "local_invocation_index",
}
_METAL_SLOTS = ("buffer", "texture", "sampler", "threadgroup")
_BLOCKS = frozenset(("buffer", "uniform"))
_RULES: tuple[layout.Rule, ...] = ("std140", "std430", "scalar")


@dataclass
class Request:
    kernel: Declared
    name: str
    library: Scope
    # Everything declared outside functions, in order.
    globals: Sequence[Declared]
    constants: Mapping[str | int, int | float]
    # Positions of arguments that are one and the same array.
    aliases: Sequence[Sequence[int]] = ()


class _Context(Context):
    """Lets the lower layers reach the ones that stand on them."""

    def call(self, name: str, *arguments: Value, given: list[Entity] | None = None) -> ir.Expression:
        return calls.library(self, name, *arguments, given=given)


class Lowering:
    """One round of lowering a kernel."""

    def __init__(self, request: Request, facts: Facts) -> None:
        self.request = request
        self.cx = _Context(request.kernel, request.name, request.library, facts)
        self.arguments = Arguments(self.cx, request.aliases)
        self.constants: list[tuple[described.Constant, ir.Variable]] = []
        self.default_workgroup: tuple[int, int, int] | None = None

    def run(self) -> None:
        cx = self.cx
        function, scope = self._function()
        with cx.within(scope):
            scope.assigned = function.body.assigned
            for declared in self.request.globals:
                self._constant(declared)
            if cx.dialect.arguments == "blocks":
                self._glsl_workgroup()
                self._glsl_arguments()
            else:
                self._workgroup(function.attributes)
                self._parameters(function)
            known = {key for constant, _ in self.constants for key in (constant.name, constant.id)}
            if unknown := [key for key in self.request.constants if key not in known]:
                raise function.at.error(f"this kernel has no specialisation constant {unknown[0]!r}")
            statements.block(cx, function.body.statements)
        cx.entry.function.body[:0] = [*self._ids(), *cx.prologue]
        if cx.device_fence and cx.uses_buffer_atomics:
            raise cx.device_fence.error("WGSL has no fence that orders memory between workgroups")
        self.arguments.pack_if_too_many(set(ir.variables_in(cx.entry.function)))

    def _function(self) -> tuple[syntax.Function, Scope]:
        cx, declared = self.cx, self.request.kernel
        declaration = declared.declaration
        if isinstance(declaration, syntax.Broken):
            raise declaration.error
        if isinstance(declaration, syntax.Function):
            return declaration, Scope(declared.scope)
        assert isinstance(declaration, syntax.Instance)
        for candidate in overloads.functions(resolve.lookup(cx, declaration.function)):
            function = candidate.declaration
            assert isinstance(function, syntax.Function)
            found = templates.unbound(function, resolve.template_arguments(cx, declaration.function) or [])
            for pattern, given in zip(function.parameters, declaration.parameters, strict=False):
                templates.deduce(cx, pattern.type, resolve.type_of(cx, given.type), found)
            return function, Scope(templates.bound_scope(cx, candidate, found)[0])
        raise resolve.unknown(cx, declaration.function, "template")

    def _constant(self, declared: Declared) -> None:
        cx, declaration = self.cx, declared.declaration
        marker = next((key for key in ("constant_id", "function_constant") if key in declaration.attributes), None)
        if marker is None or not isinstance(declaration, syntax.Variable):
            return
        with cx.within(declared.scope):
            number, type_ = resolve.attribute(cx, declaration.attributes, marker), resolve.type_of(cx, declaration.type)
            if not isinstance(type_, Scalar):
                raise cx.fail("WGSL's overrides are scalars")
            default = None
            if declaration.initial is not None:
                default = resolve.constant(cx, declaration.initial, "a constant's default").value
        cx.resolved[declared, ()] = self._override(declaration.name, number, type_, default)

    def _override(self, name: str, number: int | None, type_: Scalar, default: int | float | None) -> ir.Expression:
        cx, given = self.cx, self.request.constants
        value = given.get(name, given.get(number, default) if number is not None else default)
        initial = None if value is None else constants.literal(type_, value)
        variable = ir.Variable(cx.namer.claim(name), type_, "override", initial)
        is_baked = initial is not None and (name in cx.facts.baked or not constants.is_static(initial))
        cx.overrides[variable] = name
        scalar = layout.describe(types.held_in(type_), "c")
        assert isinstance(scalar, str)
        self.constants.append((described.Constant(name, number, scalar, None, value is None, is_baked), variable))
        if is_baked:
            variable.space, variable.constant = "const", initial
        return initial if initial is not None and not constants.is_static(initial) else ir.name(variable)

    def _free_workgroup(self, sizes: Sequence[int]) -> None:
        self.cx.workgroup = [
            ir.name(ir.Variable(self.cx.namer.claim(f"workgroup_{axis}"), U32, "override", constants.unsigned(size)))
            for axis, size in zip("xyz", sizes, strict=True)
        ]

    def _size(self, node: syntax.Expression) -> ir.Expression:
        size = resolve.integer(self.cx, node, "a workgroup's size")
        if not 0 < size <= 2**16:
            raise self.cx.fail(f"a workgroup cannot be {size} threads across")
        return constants.unsigned(size)

    def _workgroup(self, attributes: syntax.Attributes) -> None:
        cx = self.cx
        cx.subgroup_size = resolve.attribute(cx, attributes, "intel_reqd_sub_group_size") or cx.subgroup_size
        if len(required := attributes.get("reqd_work_group_size", [])) == 3:
            cx.workgroup = [self._size(each) for each in required]
        else:
            self._free_workgroup((64, 1, 1))

    def _glsl_workgroup(self) -> None:
        cx = self.cx
        layouts = [each.declaration for each in self.request.globals if "in" in each.declaration.qualifiers]
        attributes = {key: value for each in layouts for key, value in each.attributes.items() if value}
        if not any(key.startswith("local_size_") for key in attributes):
            self._free_workgroup((1, 1, 1))  # the host patches a size in
            self.default_workgroup = (1, 1, 1)
            return
        defaults = []
        for axis in "xyz":
            written = attributes.get(f"local_size_{axis}")
            size = self._size(written[0]) if written else constants.unsigned(1)
            if (number := resolve.attribute(cx, attributes, f"local_size_{axis}_id")) is not None:
                same = [ir.name(variable) for constant, variable in self.constants if constant.id == number]
                size = same[0] if same else self._override(f"workgroup_{axis}", number, U32, constants.known(size))
            default = size.variable.initial if isinstance(size, ir.Name) else size
            defaults.append(int(constants.known(default or size) or 0))
            cx.workgroup.append(size)
        if min(defaults) < 1:
            raise cx.fail("the workgroup's size is 0 by default; give its constant a value")
        self.default_workgroup = (defaults[0], defaults[1], defaults[2])

    def _glsl_arguments(self) -> None:
        cx = self.cx
        found: list[tuple[tuple[int, int, int], Declared]] = []
        defaults: dict[frozenset[str], syntax.Attributes] = {}
        for declared in self.request.globals:
            declaration = declared.declaration
            if isinstance(declaration, syntax.Variable) and _is_default_layout(declaration):
                kind = declaration.qualifiers & _BLOCKS
                defaults[kind] = _with_defaults(declaration.attributes, defaults.get(kind, {}))
                continue
            if isinstance(declaration, syntax.Broken) and declaration.qualifiers & _BLOCKS:
                raise declaration.error
            if isinstance(declaration, syntax.Variable) and declaration.qualifiers & _BLOCKS:
                cx.visit(declaration)
                attributes = declaration.attributes
                attributes |= _with_defaults(attributes, defaults.get(declaration.qualifiers & _BLOCKS, {}))
                if "buffer_reference" in attributes or "row_major" in attributes:
                    raise cx.fail("WGSL has no buffer references or row-major matrices")
                place = [resolve.attribute(cx, attributes, key) for key in ("set", "binding")]
                slot = (1, 0, len(found)) if place[1] is None else (0, place[0] or 0, place[1])
                found.append(((2, 0, 0) if "push_constant" in attributes else slot, declared))
        taken: dict[tuple[int, int, int], Value] = {}
        for slot, declared in sorted(found, key=lambda pair: pair[0]):
            assert isinstance(declared.declaration, syntax.Variable)
            argument = self._glsl_argument(declared.declaration)
            value = self.arguments.view(argument, taken[slot]) if slot in taken else self.arguments.add(argument)
            cx.resolved[declared, ()] = taken[slot] = value

    def _glsl_argument(self, declaration: syntax.Variable) -> Argument:
        type_ = resolve.type_of(self.cx, declaration.type)
        if isinstance(declaration.type, syntax.ArrayOf):
            raise self.cx.fail("WGSL has no arrays of bindings")
        is_buffer = "buffer" in declaration.qualifiers
        rule: layout.Rule = "std430" if is_buffer or "push_constant" in declaration.attributes else "std140"
        rule = next((each for each in _RULES if each in declaration.attributes), rule)
        name = declaration.name
        if not name and isinstance(type_, types.Struct):
            name = type_.fields[0].name if len(type_.fields) == 1 and is_buffer else type_.name
        return Argument(declaration, name, type_, "reference" if is_buffer else "constant", rule)

    def _parameters(self, function: syntax.Function) -> None:
        cx = self.cx
        for parameter in self._in_call_order(function):
            type_ = resolve.type_of(cx, parameter.type)
            kind = "pointer" if isinstance(type_, Pointer) else "value"
            if isinstance(parameter.type, syntax.ReferenceTo):
                kind = "constant" if "constant" in parameter.qualifiers else "reference"
            value = self.arguments.add(Argument(parameter, parameter.name, type_, kind))
            cx.scope.bind(
                parameter.name, declarations.parameter(cx, parameter, value) if isinstance(value, Address) else value
            )

    def _in_call_order(self, function: syntax.Function) -> Iterator[syntax.Variable]:
        """Metal's go by buffer index, then textures, samplers and threadgroup memory. Its built-ins are bound here."""
        cx = self.cx
        if cx.dialect.arguments == "parameters":
            yield from function.parameters
            return
        slots: dict[syntax.Variable, tuple[int, int | None]] = {}
        for parameter in function.parameters:
            cx.visit(parameter)
            type_ = resolve.type_of(cx, parameter.type)
            space = type_.space if isinstance(type_, Pointer) else ""
            if (
                space
                or isinstance(parameter.type, syntax.ReferenceTo)
                or isinstance(type_, Image)
                or type_ == types.SAMPLER
            ):
                kind = 1 if isinstance(type_, Image) else 2 if type_ == types.SAMPLER else 3 * (space == "workgroup")
                slots[parameter] = (kind, resolve.attribute(cx, parameter.attributes, _METAL_SLOTS[kind]))
                continue
            builtin = next((key for key in parameter.attributes if cx.standard.find(f"attribute_{key}")), None)
            if builtin is None:
                raise cx.fail(f"'{parameter.name}' is neither a buffer nor a built-in that WGSL has")
            value = cx.call(f"attribute_{builtin}")
            if isinstance(value.type, types.Vector):
                value = vectors.swizzle(cx, value, range(min(types.width_of(type_), 3)))
            value = construction.to_value(cx, value, type_)
            if isinstance(value, ir.Name) and value.variable.is_id and parameter.name not in cx.scope.assigned:
                value.variable.name = parameter.name
            cx.scope.bind(parameter.name, declarations.parameter(cx, parameter, value))
        for parameter, (kind, index) in slots.items():
            if index is None:  # the first that is free
                slots[parameter] = next((kind, i) for i in range(len(slots) + 1) if (kind, i) not in slots.values())
        yield from sorted(slots, key=lambda parameter: slots[parameter])

    def _ids(self) -> list[ir.Statement]:
        """The entry point's built-ins. A large grid runs in parts, so two of them are counted from the part's start."""
        cx = self.cx
        with cx.writing() as steps:
            for name, variable in cx.entry.ids.items():
                if name.startswith("local"):
                    variable.builtin = _BUILTINS[name]
                    cx.entry.function.parameters.append(variable)
                    continue
                builtin = ir.Variable(_BUILTINS[name], UINT3, "parameter", builtin=_BUILTINS[name])
                cx.entry.function.parameters.append(builtin)
                start: ir.Expression = cx.grid_parameter("first_group")
                if name == "global_id":
                    start = arithmetic.binary(cx, "*", start, cx.group_size())
                variable.space = "function"
                cx.emit(ir.Declare([arithmetic.binary(cx, "+", ir.name(builtin), start)], variable=variable))
        return steps

    def module(self) -> ir.Module:
        return ir.Module(
            self.cx.entry.function, self.cx.workgroup, self.cx.active, self.cx.namer.taken, self.cx.orders_buffers
        )

    def interface(self) -> described.Interface:
        """Call this after the passes, when it is known what the shader uses."""
        cx = self.cx
        expressions_ = [each for f in ir.functions_from(cx.entry.function) for each in ir.expressions_in(f.body)]
        fields = {x.name for x in expressions_ if isinstance(x, ir.Member) and x.operands[0].type is cx.block_type}
        cx.block_type.fields = [field for field in cx.block_type.fields if field.wgsl_name in fields]
        used = set(ir.variables_in(cx.entry.function, cx.workgroup))
        arguments = self.arguments.describe(used)
        sizes = [
            x.variable.name
            if isinstance(x, ir.Name) and x.variable.space == "override"
            else int(constants.known(x) or 1)
            for x in cx.workgroup
        ]
        fixed = [each for each in used if each.space == "workgroup" and each.length is None]

        def at(name: str) -> int | None:
            return self.arguments.offsets.get(cx.grid_parameter(name).name) if cx.has_grid_parameter(name) else None

        return described.Interface(
            name=self.request.name,
            entry_point=cx.entry.function.name,
            arguments=arguments,
            parameter_bytes=round_up(layout.size(cx.block_type, "wgsl"), 16) if fields else 0,
            constants=tuple(
                replace(constant, wgsl_name=variable.name)
                if variable in used and not constant.baked
                else replace(constant, required=False)
                for constant, variable in self.constants
            ),
            workgroup=(sizes[0], sizes[1], sizes[2]),
            default_workgroup=self.default_workgroup,
            workgroup_bytes=sum(round_up(layout.size(each.type, "wgsl"), 16) for each in fixed),
            group_count_at=at("group_count"),
            first_group_at=at("first_group"),
            axes_at=at("axes"),
        )


def _with_defaults(own: syntax.Attributes, defaults: syntax.Attributes) -> syntax.Attributes:
    """The packing and the order of matrices are each inherited unless given. Push constants have their own packing."""
    choices = ({*_RULES, "push_constant"}, {"row_major", "column_major"})
    replaced = {name for names in choices if not names.isdisjoint(own) for name in names}
    return {name: value for name, value in defaults.items() if name not in replaced} | own


def _is_default_layout(declaration: syntax.Variable) -> bool:
    """As in `layout(scalar) buffer;`."""
    return not declaration.name and isinstance(declaration.type, syntax.NamedType)


def lower(request: Request) -> Lowering:
    """Lowers the kernel until a round learns nothing new."""
    facts = Facts()
    while True:
        revision, lowering = facts.revision, Lowering(request, facts)
        try:
            lowering.run()
        except TranslationError:
            if facts.revision == revision or facts.steps > limits.LOWERING_STEPS:
                raise
        if facts.revision == revision:
            return lowering
