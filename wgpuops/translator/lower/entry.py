"""Lowers a kernel: its constants, workgroup size, arguments and body."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from wgpuops.kernels import interface as described
from wgpuops.sizes import round_up
from wgpuops.translator import dialects, ir, layout, limits, types
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import (
    arithmetic,
    calls,
    classes,
    constants,
    construction,
    declarations,
    definitions,
    expressions,
    interpreter,
    memory,
    pointers,
    resolve,
    selection,
    statements,
    symbols,
    vectors,
)
from wgpuops.translator.lower.arguments import Argument, Arguments
from wgpuops.translator.lower.context import UINT3, Context, Facts, Known
from wgpuops.translator.lower.scopes import Declared, Entity, Overloads, Scope, functions_in
from wgpuops.translator.lower.values import Address, Fixed, Raw, Typed, Value
from wgpuops.translator.types import THREAD, U32, FunctionType, Image, Pointer, Reference, Scalar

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
    # What is declared outside functions and has attributes or is a GLSL block or assertion, in order.
    globals: Sequence[Declared]
    constants: Mapping[str | int, int | float]
    # Positions of arguments that are one and the same array.
    aliases: Sequence[Sequence[int]]
    known: Callable[[], Known]
    is_precise: bool
    # The width of the device's subgroups, if the translation is to use them.
    native_size: int


class _Context(Context):
    """Lets the lower layers reach the ones that stand on them."""

    def call(self, name: str, *arguments: Value, given: list[Entity] | None = None) -> ir.Expression:
        return calls.library(self, name, *arguments, given=given)

    def evaluate(self, node: syntax.Expression) -> Value:
        return expressions.evaluate(self, node)

    def constant(self, node: syntax.Expression, what: str) -> ir.Literal:
        with self.pretending(unevaluated=False) as steps:
            value = memory.read(self, calls.operand(self, self.evaluate(node)))
        known = value if isinstance(value, ir.Literal) else interpreter.evaluate(steps, value)
        if isinstance(known, ir.Literal):
            return known
        waiting = [value, *(each for statement in ir.statements(steps) for each in statement.values)]
        seen: set[ir.Variable] = set()
        while waiting:
            for each in ir.subexpressions([waiting.pop()]):
                if isinstance(each, ir.Name) and each.variable not in seen:
                    seen.add(each.variable)
                    waiting += [each.variable.initial] if each.variable.initial else []
        needed = {self.overrides[variable] for variable in seen if variable in self.overrides} - self.facts.baked
        if needed and not self.dialect.is_cpp:
            self.facts.baked |= needed
            self.revise()
            return constants.integer(1)
        self.visit(node)
        raise self.fail(f"{what} must be known when the kernel is translated")


class Lowering:
    """One round of lowering a kernel."""

    def __init__(self, request: Request, facts: Facts) -> None:
        self.request = request
        self.cx = _Context(request.kernel, request.name, request.library, facts, request.known())
        self.cx.native_size = request.native_size
        self.arguments = self.cx.arguments = Arguments(self.cx, request.aliases)
        self.constants: list[tuple[described.Constant, ir.Variable]] = []
        self._values: dict[str, ir.Expression] = {}
        self.functions: list[ir.Function] = []
        self.default_workgroup: tuple[int, int, int] | None = None

    def run(self) -> None:
        cx = self.cx
        for declared in self.request.globals:
            self._global(declared)
        function, outer = self._function()
        cx.entry.function.comment = function.comment
        with cx.within(cx.inner_scope(outer)) as scope:
            scope.assigned = function.body.assigned
            cx.subgroup_size = cx.attribute(function.attributes, "intel_reqd_sub_group_size") or cx.subgroup_size
            if cx.dialect.arguments == "blocks":
                self._glsl_workgroup()
                self._glsl_arguments()
            else:
                self._workgroup(function.attributes)
                self._parameters(function)
                symbols.add_known(cx)
            known = {key for constant, _ in self.constants for key in (constant.name, constant.id)}
            if unknown := [key for key in self.request.constants if key not in known]:
                raise function.at.error(f"this kernel has no specialisation constant {unknown[0]!r}")
            statements.block(cx, function.body.statements)
        cx.entry.function.body[:0] = [*self._ids(), *cx.prologue]
        if cx.device_fence and cx.uses_buffer_atomics:
            raise cx.device_fence.error("WGSL has no fence that orders memory between workgroups")
        self.functions = ir.functions_from(cx.entry.function)
        self.arguments.pack_if_too_many(lambda: set(ir.variables_in(self.functions)))

    def _function(self) -> tuple[syntax.Function, Scope]:
        cx, declared = self.cx, self.request.kernel
        declaration = declared.declaration
        if isinstance(declaration, syntax.Broken):
            raise declaration.error
        if isinstance(declaration, syntax.Function):
            return declaration, declared.scope
        assert isinstance(declaration, syntax.Instance)
        found, given = (
            functions_in(resolve.lookup(cx, declaration.function)),
            resolve.template_arguments(cx, declaration.function),
        )
        if not found:
            raise resolve.unknown(cx, declaration.function, "template")
        named, is_whole = (
            Overloads(tuple(found), tuple(given or ())),
            len(given or ()) >= len(found[0].declaration.template or ()),
        )
        # Mostly the type only repeats what the template's arguments say.
        type_ = (
            None
            if len(found) == 1 and (is_whole or isinstance(declaration.type, syntax.TypeOf))
            else resolve.declared_type(cx, declaration.type)
        )
        match = definitions.definition(
            cx, selection.with_signature(cx, named, type_ if isinstance(type_, FunctionType) else None)
        )
        return match.declaration, match.scope

    def _global(self, declared: Declared) -> None:
        cx, declaration = self.cx, declared.declaration
        if isinstance(declaration, syntax.StaticAssert) and declared not in cx.known.results:
            with cx.within(declared.scope):
                classes.check(cx, declaration)
            cx.known.results[declared] = True
        marker = next((key for key in ("constant_id", "function_constant") if key in declaration.attributes), None)
        if marker is None or not isinstance(declaration, syntax.Variable):
            return
        with cx.within(declared.scope):
            number, type_ = cx.attribute(declaration.attributes, marker), resolve.type_of(cx, declaration.type)
            if not isinstance(type_, Scalar):
                raise cx.fail("WGSL's overrides are scalars")
            default = None
            if declaration.initial is not None:
                default = cx.constant(declaration.initial, "a constant's default").value
        self._values[declaration.name] = value = self._override(declaration.name, number, type_, default)
        cx.resolved[declared, ()] = Fixed(type_, value)

    def _override(self, name: str, number: int | None, type_: Scalar, default: int | float | None) -> ir.Expression:
        cx, given = self.cx, self.request.constants
        value = given.get(name, given.get(number, default) if number is not None else default)
        cx.given_constants |= set() if value is None else {name}
        value = 0 if value is None and name in cx.facts.optional else value
        held = types.held_in(type_) if type_.bits == 64 else type_
        initial = None if value is None else constants.literal(type_, value)
        variable = ir.Variable(
            cx.namer.claim(name), held, "override", initial and constants.literal(held, initial.value)
        )
        is_needed = (
            name in cx.facts.baked
            or name in cx.facts.optional
            or not (value is None or constants.literal(held, value).value == value or type_.bits < 64)
        )
        is_baked = initial is not None and (is_needed or not constants.is_static(initial))
        cx.overrides[variable] = name
        scalar = layout.describe(types.held_in(type_), "c")
        assert isinstance(scalar, str)
        self.constants.append((described.Constant(name, number, scalar, None, value is None, is_baked), variable))
        if initial is not None and is_baked:
            cx.namer.taken.discard(variable.name)
            return constants.named(initial, name)
        return arithmetic.convert(cx, ir.name(variable), type_)

    def _free_workgroup(self, sizes: Sequence[int]) -> None:
        self.cx.workgroup = [
            ir.name(ir.Variable(self.cx.namer.claim(f"workgroup_{axis}"), U32, "override", constants.unsigned(size)))
            for axis, size in zip("xyz", sizes, strict=True)
        ]

    def _size(self, node: syntax.Expression) -> ir.Expression:
        size = self.cx.integer(node, "a workgroup's size")
        if not 0 < size <= 2**16:
            raise self.cx.fail(f"a workgroup cannot be {size} threads across")
        return constants.unsigned(size)

    def _workgroup(self, attributes: syntax.Attributes) -> None:
        cx = self.cx
        for wave in attributes.get("qcom_reqd_sub_group_size", ()):
            if not isinstance(wave, syntax.Text) or wave.value not in dialects.WAVE_SIZES:
                raise cx.fail('a wave is "half" or "full"')
            cx.subgroup_size = dialects.WAVE_SIZES[wave.value]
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
            if (number := cx.attribute(attributes, f"local_size_{axis}_id")) is not None:
                same = [self._values[constant.name] for constant, _ in self.constants if constant.id == number]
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
                place = [cx.attribute(attributes, key) for key in ("set", "binding")]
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
        if "row_major" in declaration.attributes:
            type_ = classes.ordered(self.cx, type_, row_major=True)
        if format_ := next(
            (dialects.IMAGE_FORMATS[x] for x in declaration.attributes if x in dialects.IMAGE_FORMATS), None
        ):
            type_ = replace(type_, channels=format_[0], encoding=format_[1]) if isinstance(type_, Image) else type_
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
            written = resolve.parameter_types(cx, [parameter])[0][0]
            type_, qualifiers = resolve.complete(cx, types.split(written)[0]), types.split(written)[1]
            kind = "pointer" if isinstance(type_, Pointer) else "value"
            if isinstance(written, Reference):
                kind = "constant" if qualifiers.space == "constant" else "reference"
            if qualifiers.space == "workgroup":
                value = self.arguments.add(Argument(parameter, parameter.name, Pointer(type_, qualifiers), "pointer"))
                value = memory.target_of(cx, pointers.convert(cx, value, pointers.ANY))
            else:
                value = self.arguments.add(Argument(parameter, parameter.name, type_, kind))
            if isinstance(value, Typed | Raw):
                value = replace(value, qualifiers=qualifiers if isinstance(written, Reference) else THREAD)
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
            written = resolve.parameter_types(cx, [parameter])[0][0]
            type_ = types.split(written)[0]
            space = written.qualifiers.space or "device" if isinstance(written, Pointer | Reference) else ""
            if space or isinstance(type_, Image) or type_ == types.SAMPLER:
                kind = 1 if isinstance(type_, Image) else 2 if type_ == types.SAMPLER else 3 * (space == "workgroup")
                slots[parameter] = (kind, cx.attribute(parameter.attributes, _METAL_SLOTS[kind]))
                continue
            builtin = next((key for key in parameter.attributes if key in dialects.METAL_BUILTINS), None)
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
        cx = self.cx
        return ir.Module(
            cx.entry.function,
            self.functions,
            cx.workgroup,
            cx.active,
            cx.namer.taken,
            cx.orders_buffers,
            cx.grid_parameter("runtime_zero"),
            self.request.is_precise,
        )

    def interface(self, module: ir.Module) -> described.Interface:
        """Call this after the passes, when it is known what the shader uses."""
        cx = self.cx
        expressions_ = [each for f in module.functions for each in ir.expressions_in(f.body)]
        fields = {x.name for x in expressions_ if isinstance(x, ir.Member) and x.operands[0].type is cx.block_type}
        if cx.uses_subgroups and fields:  # so that the shader for a device's own subgroups takes the same uniform
            fields.add(cx.grid_parameter("runtime_zero").name)
        cx.block_type.fields = [field for field in cx.block_type.fields if field.wgsl_name in fields]
        used = set(ir.variables_in(module.functions, cx.workgroup))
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
