"""Finds what a name or a written type stands for."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from wgpuops.sizes import round_up
from wgpuops.translator import ir, layout, types
from wgpuops.translator.front import dialects, syntax
from wgpuops.translator.lower import arithmetic, constants, declarations, expressions, overloads, templates
from wgpuops.translator.lower.builder import Builder, StructOrigin
from wgpuops.translator.lower.scopes import Declared, Entity, Functions, Scope
from wgpuops.translator.names import KEYWORDS, Namer
from wgpuops.translator.types import Array, Field, Image, Matrix, Pointer, Scalar, Struct, Type, Vector

_TYPE_DECLARATIONS = (syntax.Record, syntax.Alias, syntax.Enumeration)


def lookup(b: Builder, name: syntax.Name) -> list[Entity]:
    if name.qualifier is None:
        found = b.scope.find(name.text)
    elif not name.qualifier.text:
        root = b.scope
        while root.parent is not None and root.parent.in_library == root.in_library:
            root = root.parent
        found = root.find(name.text)
    else:
        found = _scope_named(b, name.qualifier).members(name.text)
    for each in found:
        if isinstance(each, Declared) and isinstance(each.declaration, syntax.Broken):
            raise each.declaration.error
    return found


def unknown(b: Builder, name: syntax.Name, what: str) -> Exception:
    if name.text in dialects.REFUSED_TYPES:
        return b.fail(dialects.REFUSED_TYPES[name.text])
    hint = "; if the host defines it, pass it with -D or defines, or choose a profile" if name.text.isupper() else ""
    return b.fail(f"unknown {what} '{name.text}'{hint}")


def _scope_named(b: Builder, name: syntax.Name) -> Scope:
    for each in lookup(b, name):
        if isinstance(each, Scope):
            return each
        if isinstance(each, Declared) and isinstance(each.declaration, syntax.Enumeration):
            if each not in b.resolved:
                b.resolved[each] = members = Scope(each.scope)
                members.declare(each.declaration.members)
            return _expect_scope(b.resolved[each])
    type_ = named_type(b, name)
    if not isinstance(type_, Struct):
        raise b.fail(f"'{name.text}' has no members")
    return b.structs[type_].scope


def _expect_scope(entity: Entity) -> Scope:
    assert isinstance(entity, Scope)
    return entity


def names_type(b: Builder, name: syntax.Name) -> bool:
    found = lookup(b, name)
    if not found:
        return name.text in dialects.TYPES[b.scope.language] or _is_builtin_template(b, name)
    return any(
        isinstance(each, Type) or (isinstance(each, Declared) and isinstance(each.declaration, _TYPE_DECLARATIONS))
        for each in found
    )


def _is_builtin_template(b: Builder, name: syntax.Name) -> bool:
    return b.scope.language == "metal" and name.text in (*dialects.METAL_TYPE_TEMPLATES, *dialects.METAL_TEXTURES)


def type_of(b: Builder, written: syntax.TypeSyntax) -> Type:
    """A reference resolves to the type that it refers to."""
    b.visit(written)
    match written:
        case syntax.NamedType():
            return named_type(b, written.name)
        case syntax.PointerTo():
            target = type_of(b, written.target)
            if isinstance(target, Pointer):
                raise b.fail("WGSL has no pointers to pointers")
            return Pointer(target, written.space)
        case syntax.ReferenceTo():
            return type_of(b, written.target)
        case syntax.ArrayOf():
            length = None if written.length is None else integer(b, written.length, "an array's length")
            return _array(b, type_of(b, written.element), length)
        case syntax.FunctionPointer():
            raise b.fail("WGSL has no function pointers; make the function a template's argument")
        case syntax.TypeOf():
            with b.writing():
                return expressions.evaluate(b, written.expression).type
    assert isinstance(written, syntax.Record | syntax.Enumeration)
    scope = b.scope
    while not any(e == Declared(written, scope) for e in scope.names.get(written.name, ())) and scope.parent:
        scope = scope.parent
    return _declared_type(b, [Declared(written, scope if scope.parent else b.scope)], None)


def _array(b: Builder, element: Type, length: int | None) -> Array:
    if isinstance(element, Image | types.Opaque) or (
        isinstance(element, Array) and isinstance(element.element, Pointer)
    ):
        raise b.fail(f"WGSL has no arrays of {element}")
    if length is not None and not 0 < length * layout.size(element, "wgsl") < 2**31:
        raise b.fail(f"an array cannot have {length} elements")
    return Array(element, length)


def named_type(b: Builder, name: syntax.Name) -> Type:
    found = lookup(b, name)
    if found and isinstance(found[0], Type):
        return found[0]
    declared = [e for e in found if isinstance(e, Declared) and isinstance(e.declaration, _TYPE_DECLARATIONS)]
    if declared:
        return _declared_type(b, declared, template_arguments(b, name))
    if _is_builtin_template(b, name):
        return _builtin_template(b, name.text, template_arguments(b, name) or [])
    type_ = types.AUTO if name.text == "auto" else builtin_type(b, name.text)
    if type_ is None:
        raise unknown(b, name, "type")
    return type_


def builtin_type(b: Builder, name: str) -> Type | None:
    type_ = dialects.TYPES[b.scope.language].get(name)
    if type_ is not None and types.scalar_of(type_) == types.DOUBLE:
        raise b.fail("WGSL has no double; use float")
    return type_


def template_arguments(b: Builder, name: syntax.Name) -> list[Entity] | None:
    return None if name.arguments is None else [template_argument(b, each) for each in name.arguments]


def template_argument(b: Builder, written: syntax.Expression | syntax.TypeSyntax) -> Entity:
    if isinstance(written, syntax.TypeSyntax):
        return type_of(b, written)
    if isinstance(written, syntax.Name) and names_type(b, written):
        return named_type(b, written)
    if isinstance(written, syntax.Name) and (functions := overloads.functions(lookup(b, written))):
        given = template_arguments(b, written)
        return Functions(tuple(each if given is None else replace(each, arguments=tuple(given)) for each in functions))
    return constant(b, written, "a template's argument")


def _builtin_template(b: Builder, name: str, arguments: Sequence[Entity]) -> Type:
    match name, [int(each.value) if isinstance(each, ir.Literal) else each for each in arguments]:
        case "vec" | "packed_vec", [Scalar() as scalar, 1 | 2 | 3 | 4 | 8 | 16 as width] if isinstance(width, int):
            return scalar if width == 1 else Vector(scalar, width, packed=name != "vec")
        case "matrix", [Scalar(kind="float") as scalar, int(columns), int(rows)] if {columns, rows} <= {2, 3, 4}:
            return Matrix(scalar, columns, rows)
        case "array", [element, int(length)] if isinstance(element, Type):
            return _array(b, element, length)
        case "atomic", [Scalar() as scalar]:
            return scalar
        case "__like", [Scalar() as scalar, Scalar() | Vector() as shape]:
            return types.with_scalar(shape, scalar)
        case "__scalar", [Scalar() | Vector() | Image() as shape]:
            return shape if isinstance(shape, Scalar) else shape.scalar or types.F32
        case _, [Scalar() as scalar, *_] if name in dialects.METAL_TEXTURES:
            return Image(dialects.METAL_TEXTURES[name], scalar, layered=name.endswith("array"))
    raise b.fail(f"these are not valid arguments for '{name}'")


def _declared_type(b: Builder, candidates: list[Declared], arguments: list[Entity] | None) -> Type:
    # `typedef struct S {...} S;` declares the name twice.
    candidates = [each for each in candidates if not isinstance(each.declaration, syntax.Alias)] or candidates
    chosen, scope, complete = templates.instantiate(b, candidates, arguments)
    declaration = chosen.declaration
    key: Hashable = (chosen, tuple(complete))
    if key not in b.resolved:
        with b.resolving(key, f"'{declaration.name}' is defined in terms of itself"), b.within(scope):
            if isinstance(declaration, syntax.Record):
                b.resolved[key] = _struct(b, declaration, complete)
            elif isinstance(declaration, syntax.Enumeration):
                b.resolved[key] = type_of(b, declaration.underlying) if declaration.underlying else types.I32
            else:
                assert isinstance(declaration, syntax.Alias)
                b.resolved[key] = type_of(b, declaration.type)
                if (width := attribute(b, declaration.attributes, "ext_vector_type")) is not None:
                    b.resolved[key] = _builtin_template(b, "vec", [b.resolved[key], constants.integer(width)])
    type_ = b.resolved[key]
    assert isinstance(type_, Type)
    return type_


def is_field(declaration: syntax.Declaration) -> bool:
    return isinstance(declaration, syntax.Variable) and "static" not in declaration.qualifiers


def _struct(b: Builder, record: syntax.Record, arguments: list[Entity]) -> Struct:
    struct = Struct(record.name or "Anonymous", packed="packed" in record.attributes)
    struct.alignment = attribute(b, record.attributes, "aligned") or 0
    namer = Namer(KEYWORDS)
    with b.within() as scope:
        b.structs[struct] = StructOrigin(record, scope, arguments)
        scope.declare(record.members)
        for member in record.members:
            if isinstance(member, syntax.Variable) and is_field(member):
                struct.fields.append(_field(b, member, namer))
        scope.bind(record.name, struct)
    if record.union and struct.fields:
        struct.overlay = struct.fields
        struct.alignment = max(layout.alignment(field.type, "c") for field in struct.overlay)
        size = round_up(max(layout.size(field.type, "c") for field in struct.overlay), struct.alignment)
        unit = types.integer(8 * min(struct.alignment, 4), signed=False)
        struct.fields = [Field("words", Array(unit, size * 8 // unit.bits), "words")]
    struct.wgsl_name = b.namer.claim(struct.name)
    return struct


def _field(b: Builder, member: syntax.Variable, namer: Namer) -> Field:
    type_ = type_of(b, member.type)
    b.visit(member)
    holds_pointers = isinstance(type_, Array) and isinstance(type_.element, Pointer)
    if isinstance(type_, Image | types.Opaque) or holds_pointers:
        raise b.fail("a struct cannot hold an image or an array of pointers")
    if isinstance(member.type, syntax.ReferenceTo):
        return Field(member.name, Pointer(type_), namer.claim(member.name), is_reference=True)
    if unsupported := {"row_major", "packed"} & member.attributes.keys():
        raise b.fail(f"'{min(unsupported)}' is not supported on a member")
    alignment = attribute(b, member.attributes, "aligned") or attribute(b, member.attributes, "align") or 0
    return Field(
        member.name, type_, namer.claim(member.name or "unnamed"), alignment, attribute(b, member.attributes, "offset")
    )


def attribute(b: Builder, attributes: syntax.Attributes, name: str) -> int | None:
    if not attributes.get(name):
        return None
    value = integer(b, attributes[name][0], f"'{name}'")
    if value < 0:
        raise b.fail(f"'{name}' cannot be negative")
    return value


def constant(b: Builder, node: syntax.Expression, what: str) -> ir.Literal:
    with b.writing() as steps:
        value = expressions.value_of(b, node)
    if isinstance(defined := constants.definition(value), ir.Literal):
        return defined
    waiting = [value, *(each for statement in ir.statements(steps) for each in statement.values)]
    seen: set[ir.Variable] = set()
    while waiting:
        for each in ir.subexpressions([waiting.pop()]):
            if isinstance(each, ir.Name) and each.variable not in seen:
                seen.add(each.variable)
                waiting += [each.variable.initial] if each.variable.initial else []
    if needed := {b.overrides[variable] for variable in seen if variable in b.overrides} - b.facts.baked:
        b.facts.baked |= needed
        b.revise()
        return constants.integer(1)
    b.visit(node)
    raise b.fail(f"{what} must be known when the kernel is translated")


def integer(b: Builder, node: syntax.Expression, what: str) -> int:
    value = constant(b, node, what)
    if isinstance(value.value, float):
        raise b.fail(f"{what} must be an integer")
    return value.value


def declared_value(b: Builder, candidates: list[Declared], name: syntax.Name) -> Entity:
    """An enumerator, or a variable declared outside any function."""
    chosen, scope, complete = templates.instantiate(b, candidates, template_arguments(b, name))
    declaration = chosen.declaration
    key = (chosen, tuple(complete))
    if key in b.resolved:
        return b.resolved[key]
    with b.resolving(key, f"'{name.text}' is defined in terms of itself"), b.within(scope):
        if isinstance(declaration, syntax.Variable):
            return declarations.global_variable(b, declaration, key)
        if not isinstance(declaration, syntax.Enumerator):
            raise b.fail(f"'{name.text}' is not a value")
        base = constant(b, declaration.base, "an enumerator") if declaration.base else constants.integer(0)
        value = arithmetic.binary(b, "+", base, constants.integer(declaration.step))
        if not scope.in_library:
            value = ir.name(ir.Variable(b.namer.claim(name.text), value.type, "const", value, value))
        b.resolved[key] = value
        return value
