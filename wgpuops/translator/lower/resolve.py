"""Finds what a name or a written type stands for."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from wgpuops.sizes import round_up
from wgpuops.translator import dialects, ir, layout, types
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import (
    arithmetic,
    constants,
    declarations,
    expressions,
    overloads,
    templates,
)
from wgpuops.translator.lower.context import Context, StructOrigin
from wgpuops.translator.lower.scopes import Declared, Entity, Functions, Scope
from wgpuops.translator.names import KEYWORDS, Namer
from wgpuops.translator.types import Array, Field, Image, Matrix, Pointer, Scalar, Struct, Type, Vector

_TYPE_DECLARATIONS = (syntax.Record, syntax.Alias, syntax.Enumeration)


def lookup(cx: Context, name: syntax.Name) -> list[Entity]:
    if name.qualifier is None:
        found = cx.scope.find(name.text)
    elif not name.qualifier.text:
        root = cx.scope
        while root.parent is not None and root.parent.in_library == root.in_library:
            root = root.parent
        found = root.find(name.text)
    else:
        found = _scope_named(cx, name.qualifier).members(name.text)
    for each in found:
        if isinstance(each, Declared) and isinstance(each.declaration, syntax.Broken):
            raise each.declaration.error
    return found


def unknown(cx: Context, name: syntax.Name, what: str) -> Exception:
    if name.text in dialects.REFUSED_TYPES:
        return cx.fail(dialects.REFUSED_TYPES[name.text])
    hint = "; if the host defines it, pass it with -D or defines, or choose a profile" if name.text.isupper() else ""
    return cx.fail(f"unknown {what} '{name.text}'{hint}")


def _scope_named(cx: Context, name: syntax.Name) -> Scope:
    for each in lookup(cx, name):
        if isinstance(each, Scope):
            return each
        if isinstance(each, Declared) and isinstance(each.declaration, syntax.Enumeration):
            if each not in cx.resolved:
                cx.resolved[each] = members = Scope(each.scope)
                members.declare(each.declaration.members)
            return _expect_scope(cx.resolved[each])
    type_ = named_type(cx, name)
    if not isinstance(type_, Struct):
        raise cx.fail(f"'{name.text}' has no members")
    return cx.structs[type_].scope


def _expect_scope(entity: Entity) -> Scope:
    assert isinstance(entity, Scope)
    return entity


def names_type(cx: Context, name: syntax.Name) -> bool:
    found = lookup(cx, name)
    if not found:
        return name.text in cx.dialect.types or _is_builtin_template(cx, name)
    return any(
        isinstance(each, Type) or (isinstance(each, Declared) and isinstance(each.declaration, _TYPE_DECLARATIONS))
        for each in found
    )


def _is_builtin_template(cx: Context, name: syntax.Name) -> bool:
    return cx.dialect.is_cpp and name.text in cx.dialect.type_templates


def type_of(cx: Context, written: syntax.TypeSyntax) -> Type:
    """A reference resolves to the type that it refers to."""
    cx.visit(written)
    match written:
        case syntax.NamedType():
            return named_type(cx, written.name)
        case syntax.PointerTo():
            target = type_of(cx, written.target)
            if isinstance(target, Pointer):
                raise cx.fail("WGSL has no pointers to pointers")
            return Pointer(target, written.space)
        case syntax.ReferenceTo():
            return type_of(cx, written.target)
        case syntax.ArrayOf():
            length = None if written.length is None else integer(cx, written.length, "an array's length")
            return _array(cx, type_of(cx, written.element), length)
        case syntax.FunctionPointer():
            raise cx.fail("WGSL has no function pointers; make the function a template's argument")
        case syntax.TypeOf():
            with cx.writing():
                return expressions.evaluate(cx, written.expression).type
    assert isinstance(written, syntax.Record | syntax.Enumeration)
    scope = cx.scope
    while not any(e == Declared(written, scope) for e in scope.names.get(written.name, ())) and scope.parent:
        scope = scope.parent
    return _declared_type(cx, [Declared(written, scope if scope.parent else cx.scope)], None)


def _array(cx: Context, element: Type, length: int | None) -> Array:
    if isinstance(element, Image | types.Opaque) or (
        isinstance(element, Array) and isinstance(element.element, Pointer)
    ):
        raise cx.fail(f"WGSL has no arrays of {element}")
    if length is not None and not 0 < length * layout.size(element, "wgsl") < 2**31:
        raise cx.fail(f"an array cannot have {length} elements")
    return Array(element, length)


def named_type(cx: Context, name: syntax.Name) -> Type:
    found = lookup(cx, name)
    if found and isinstance(found[0], Type):
        return found[0]
    declared = [e for e in found if isinstance(e, Declared) and isinstance(e.declaration, _TYPE_DECLARATIONS)]
    if declared:
        return _declared_type(cx, declared, template_arguments(cx, name))
    if _is_builtin_template(cx, name):
        return _builtin_template(cx, name.text, template_arguments(cx, name) or [])
    type_ = types.AUTO if name.text == "auto" else builtin_type(cx, name.text)
    if type_ is None:
        raise unknown(cx, name, "type")
    return type_


def builtin_type(cx: Context, name: str) -> Type | None:
    type_ = cx.dialect.types.get(name)
    if type_ is not None and types.scalar_of(type_) == types.DOUBLE:
        raise cx.fail("WGSL has no double; use float")
    return type_


def template_arguments(cx: Context, name: syntax.Name) -> list[Entity] | None:
    return None if name.arguments is None else [template_argument(cx, each) for each in name.arguments]


def template_argument(cx: Context, written: syntax.Expression | syntax.TypeSyntax) -> Entity:
    if isinstance(written, syntax.TypeSyntax):
        return type_of(cx, written)
    if isinstance(written, syntax.Name) and names_type(cx, written):
        return named_type(cx, written)
    if isinstance(written, syntax.Name) and (functions := overloads.functions(lookup(cx, written))):
        given = template_arguments(cx, written)
        return Functions(tuple(each if given is None else replace(each, arguments=tuple(given)) for each in functions))
    return constant(cx, written, "a template's argument")


def _builtin_template(cx: Context, name: str, arguments: Sequence[Entity]) -> Type:
    match name, [int(each.value) if isinstance(each, ir.Literal) else each for each in arguments]:
        case "vec" | "packed_vec", [Scalar() as scalar, 1 | 2 | 3 | 4 | 8 | 16 as width] if isinstance(width, int):
            return scalar if width == 1 else Vector(scalar, width, packed=name != "vec")
        case "matrix", [Scalar(kind="float") as scalar, int(columns), int(rows)] if {columns, rows} <= {2, 3, 4}:
            return Matrix(scalar, columns, rows)
        case "array", [element, int(length)] if isinstance(element, Type):
            return _array(cx, element, length)
        case "atomic", [Scalar() as scalar]:
            return scalar
        case "__like", [Scalar() as scalar, Scalar() | Vector() as shape]:
            return types.with_scalar(shape, scalar)
        case "__scalar", [Scalar() | Vector() | Image() as shape]:
            return shape if isinstance(shape, Scalar) else shape.scalar or types.F32
        case _, [Scalar() as scalar, *_] if name in dialects.METAL_TEXTURES:
            return Image(dialects.METAL_TEXTURES[name], scalar, layered=name.endswith("array"))
    raise cx.fail(f"these are not valid arguments for '{name}'")


def _declared_type(cx: Context, candidates: list[Declared], arguments: list[Entity] | None) -> Type:
    # `typedef struct S {...} S;` declares the name twice.
    candidates = [each for each in candidates if not isinstance(each.declaration, syntax.Alias)] or candidates
    chosen, scope, complete = templates.instantiate(cx, candidates, arguments)
    declaration = chosen.declaration
    key: Hashable = (chosen, tuple(complete))
    if key not in cx.resolved:
        with cx.resolving(key, f"'{declaration.name}' is defined in terms of itself"), cx.within(scope):
            if isinstance(declaration, syntax.Record):
                cx.resolved[key] = _struct(cx, declaration, complete)
            elif isinstance(declaration, syntax.Enumeration):
                cx.resolved[key] = type_of(cx, declaration.underlying) if declaration.underlying else types.I32
            else:
                assert isinstance(declaration, syntax.Alias)
                cx.resolved[key] = type_of(cx, declaration.type)
                if (width := attribute(cx, declaration.attributes, "ext_vector_type")) is not None:
                    cx.resolved[key] = _builtin_template(cx, "vec", [cx.resolved[key], constants.integer(width)])
    type_ = cx.resolved[key]
    assert isinstance(type_, Type)
    return type_


def is_field(declaration: syntax.Declaration) -> bool:
    return isinstance(declaration, syntax.Variable) and "static" not in declaration.qualifiers


def _struct(cx: Context, record: syntax.Record, arguments: list[Entity]) -> Struct:
    struct = Struct(record.name or "Anonymous", packed="packed" in record.attributes)
    struct.alignment = attribute(cx, record.attributes, "aligned") or 0
    namer = Namer(KEYWORDS)
    with cx.within() as scope:
        cx.structs[struct] = StructOrigin(record, scope, arguments)
        scope.declare(record.members)
        for member in record.members:
            if isinstance(member, syntax.Variable) and is_field(member):
                struct.fields.append(_field(cx, member, namer))
        scope.bind(record.name, struct)
    if record.union and struct.fields:
        struct.overlay = struct.fields
        struct.alignment = max(layout.alignment(field.type, "c") for field in struct.overlay)
        size = round_up(max(layout.size(field.type, "c") for field in struct.overlay), struct.alignment)
        unit = types.integer(8 * min(struct.alignment, 4), signed=False)
        struct.fields = [Field("words", Array(unit, size * 8 // unit.bits), "words")]
    struct.wgsl_name = cx.namer.claim(struct.name)
    return struct


def _field(cx: Context, member: syntax.Variable, namer: Namer) -> Field:
    type_ = type_of(cx, member.type)
    cx.visit(member)
    holds_pointers = isinstance(type_, Array) and isinstance(type_.element, Pointer)
    if isinstance(type_, Image | types.Opaque) or holds_pointers:
        raise cx.fail("a struct cannot hold an image or an array of pointers")
    if isinstance(member.type, syntax.ReferenceTo):
        return Field(member.name, Pointer(type_), namer.claim(member.name), is_reference=True)
    if unsupported := {"row_major", "packed"} & member.attributes.keys():
        raise cx.fail(f"'{min(unsupported)}' is not supported on a member")
    alignment = attribute(cx, member.attributes, "aligned") or attribute(cx, member.attributes, "align") or 0
    return Field(
        member.name, type_, namer.claim(member.name or "unnamed"), alignment, attribute(cx, member.attributes, "offset")
    )


def attribute(cx: Context, attributes: syntax.Attributes, name: str) -> int | None:
    if not attributes.get(name):
        return None
    value = integer(cx, attributes[name][0], f"'{name}'")
    if value < 0:
        raise cx.fail(f"'{name}' cannot be negative")
    return value


def constant(cx: Context, node: syntax.Expression, what: str) -> ir.Literal:
    with cx.writing() as steps:
        value = expressions.value_of(cx, node)
    if isinstance(defined := constants.definition(value), ir.Literal):
        return defined
    waiting = [value, *(each for statement in ir.statements(steps) for each in statement.values)]
    seen: set[ir.Variable] = set()
    while waiting:
        for each in ir.subexpressions([waiting.pop()]):
            if isinstance(each, ir.Name) and each.variable not in seen:
                seen.add(each.variable)
                waiting += [each.variable.initial] if each.variable.initial else []
    if needed := {cx.overrides[variable] for variable in seen if variable in cx.overrides} - cx.facts.baked:
        cx.facts.baked |= needed
        cx.revise()
        return constants.integer(1)
    cx.visit(node)
    raise cx.fail(f"{what} must be known when the kernel is translated")


def integer(cx: Context, node: syntax.Expression, what: str) -> int:
    value = constant(cx, node, what)
    if isinstance(value.value, float):
        raise cx.fail(f"{what} must be an integer")
    return value.value


def declared_value(cx: Context, candidates: list[Declared], name: syntax.Name) -> Entity:
    """An enumerator, or a variable declared outside any function."""
    chosen, scope, complete = templates.instantiate(cx, candidates, template_arguments(cx, name))
    declaration = chosen.declaration
    key = (chosen, tuple(complete))
    if key in cx.resolved:
        return cx.resolved[key]
    with cx.resolving(key, f"'{name.text}' is defined in terms of itself"), cx.within(scope):
        if isinstance(declaration, syntax.Variable):
            return declarations.global_variable(cx, declaration, key)
        if not isinstance(declaration, syntax.Enumerator):
            raise cx.fail(f"'{name.text}' is not a value")
        base = constant(cx, declaration.base, "an enumerator") if declaration.base else constants.integer(0)
        value = arithmetic.binary(cx, "+", base, constants.integer(declaration.step))
        if not scope.in_library:
            value = ir.name(ir.Variable(cx.namer.claim(name.text), value.type, "const", value, value))
        cx.resolved[key] = value
        return value
