"""Lowers variables: locals, parameters, and those declared outside functions."""

from collections.abc import Hashable
from dataclasses import replace

from wgpuops.translator import ir, types
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import (
    constants,
    construction,
    expressions,
    long_integers,
    memory,
    pointers,
    regions,
    resolve,
    vectors,
)
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.values import Address, Cursor, Listed, Place, Raw, Target, Typed, Value
from wgpuops.translator.types import AUTO, I32, Array, Image, Pointer, Scalar, Type, Vector


def _is_constant(declaration: syntax.Variable) -> bool:
    return not declaration.qualifiers.isdisjoint(("const", "constant", "constexpr"))


def _start(cx: Context, declaration: syntax.Variable) -> tuple[Type, Value | None]:
    """The variable's type, and what it starts as."""
    type_ = resolve.type_of(cx, declaration.type)
    value = None if declaration.initial is None else expressions.evaluate(cx, declaration.initial)
    cx.visit(declaration)
    if isinstance(declaration.type, syntax.ReferenceTo) and isinstance(value, Place) and type_ in (AUTO, value.type):
        return value.type, memory.with_indices(value, lambda x: vectors.snapshot(cx, x, f"{declaration.name}_index"))
    if isinstance(declaration.type, syntax.ReferenceTo) and isinstance(value, Cursor):
        return value.type, value
    if value is not None:
        if type_ == AUTO or (
            type_ == types.SIZE and long_integers.is_long(value.type) and declaration.name not in cx.scope.assigned
        ):
            type_ = Pointer(AUTO) if isinstance(value.type, Array) else value.type
        value = construction.coerce(cx, value, type_)
        type_ = value.type if isinstance(type_, Pointer | Array) else type_
    elif "workgroup" not in declaration.qualifiers:
        value = construction.default(cx, type_)
    is_unsized = isinstance(type_, Array) and type_.length is None
    if is_unsized or isinstance(type_, types.Opaque) or (value is None and isinstance(type_, Image)):
        raise cx.fail(f"'{declaration.name}' cannot be a {type_}")
    return type_, value


def _cursor(cx: Context, name: str, address: Address) -> Cursor:
    offset = ir.Variable(_offset_name(name, address), I32)
    cx.emit(ir.Declare([pointers.offset_of(cx, address)], variable=offset))
    return Cursor(address.type, Target(address.region), ir.name(offset))


def _cursors(cx: Context, declaration: syntax.Variable, type_: Array) -> Cursor:
    assert isinstance(type_.element, Pointer)
    listed = expressions.evaluate(cx, declaration.initial) if declaration.initial else Listed(types.BRACES, (), ())
    if not isinstance(listed, Listed) or not 0 < (length := type_.length or len(listed.items)) >= len(listed.items):
        raise cx.fail(f"this cannot initialise a {type_}")
    target, offsets = Target(), ir.Variable(declaration.name, Array(I32, length))
    given = [pointers.aim(cx, target, pointers.convert(cx, each, type_.element)) for each in listed.items]
    start = construction.padded(cx, Array(I32, length), given, pointers.NULL)
    cx.emit(ir.Declare([start] if declaration.initial else [], variable=offsets))
    return Cursor(Array(type_.element, length), target, ir.name(offsets))


def _offset_name(name: str, address: Address) -> str:
    is_taken = address.region is not None and address.region.variable.name in (name, f"{name}_")
    return f"{name}_offset" if is_taken else name


def _pointer(cx: Context, name: str, address: Address) -> Value:
    if name in cx.scope.assigned:
        return _cursor(cx, name, address)
    if isinstance(address.offset, ir.Literal):
        return address
    offset = ir.Variable(_offset_name(name, address), address.offset.type)
    cx.emit(ir.Declare([address.offset], variable=offset))
    return replace(address, offset=ir.name(offset))


def parameter(cx: Context, declaration: syntax.Variable, value: Value) -> Value:
    """A parameter as a variable of the function's own. A later pass drops the copy if nothing changes it."""
    if isinstance(value, Address):
        return _cursor(cx, declaration.name, value) if declaration.name in cx.scope.assigned else value
    if not isinstance(value, ir.Expression):
        return value
    return _local(cx, declaration, value.type, value)


def _local(cx: Context, declaration: syntax.Variable, type_: Type, value: ir.Expression | None) -> Value:
    place = memory.new_local(cx, declaration, declaration.name, type_, value)
    variable = place.region.variable
    if value is not None and variable.is_local and declaration.name not in cx.scope.assigned:
        variable.is_id = long_integers.is_id(value)
        variable.initial = value if _is_constant(declaration) else None
    return place


def local_variable(cx: Context, declaration: syntax.Variable) -> Value:
    if "workgroup" in declaration.qualifiers and not isinstance(declaration.type, syntax.ReferenceTo):
        return global_variable(cx, declaration, declaration)
    if (
        isinstance(declaration.type, syntax.ArrayOf)
        and isinstance(array := resolve.type_of(cx, declaration.type), Array)
        and isinstance(array.element, Pointer)
    ):
        return _cursors(cx, declaration, array)
    first = len(cx.block)
    type_, value = _start(cx, declaration)
    if isinstance(type_, Pointer) and value is None:
        return _cursor(cx, declaration.name, Address(type_, None, regions.ZERO))
    if isinstance(value, Address):
        return _pointer(cx, declaration.name, value)
    if value is not None and not isinstance(value, ir.Expression):
        return value
    if value is not None and _is_constant(declaration) and constants.known_lanes(value) is not None:
        variable = ir.Variable(declaration.name, type_, constant=constants.definition(value))
        cx.emit(ir.Declare([value], variable=variable))
        return ir.name(variable)
    made = [each.variable for each in cx.block[first:] if isinstance(each, ir.Declare)]
    place = _local(cx, declaration, type_, value)
    if isinstance(value, ir.Name) and value.variable in made and value.variable.temporary:
        _adopt(cx, value.variable)
    return place


def _adopt(cx: Context, temporary: ir.Variable) -> None:
    """Lets the variable just declared take the place of the temporary that its value was built in."""
    last = cx.block[-1]
    if not isinstance(last, ir.Declare) or last.values != [ir.name(temporary)] or temporary.pinned:
        return
    if temporary in cx.long_variables:
        return
    cx.block.pop()
    start = next(i for i in reversed(range(len(cx.block))) if getattr(cx.block[i], "variable", None) is temporary)
    old, new = ir.name(temporary), ir.name(last.variable)
    for statement in ir.statements(cx.block[start:]):
        statement.values = [ir.rewrite(each, lambda x: new if x == old else x) for each in statement.values]
    cx.block[start] = ir.Declare(cx.block[start].values, variable=last.variable)


def global_variable(cx: Context, declaration: syntax.Variable, key: Hashable) -> Value:
    with cx.writing() as steps:
        type_, value = _start(cx, declaration)
    if isinstance(type_.element if isinstance(type_, Array) else type_, Pointer | Image) or not isinstance(
        value, ir.Expression | None
    ):
        raise cx.fail(f"a {type_} cannot be declared outside a function")
    is_own = cx.dialect.has_private_globals or "workgroup" in declaration.qualifiers or _is_constant(declaration)
    if not is_own or not declaration.qualifiers.isdisjoint(("device", "buffer", "uniform")):
        raise cx.fail("WGSL has no variables that outlive a dispatch; pass a buffer")
    if value is not None and _is_constant(declaration) and not isinstance(type_, Array):
        if isinstance(constants.definition(value), ir.Literal | ir.Construct) and not steps and _is_const(value):
            if not cx.scope.in_library:
                defined = constants.definition(value)
                value = ir.name(ir.Variable(cx.namer.claim(declaration.name), type_, "const", value, defined))
            cx.resolved[key] = value
            return value
        if isinstance(type_, Scalar | Vector):  # worked out again at each use, which keeps it uniform
            cx.block += steps
            return value
    space = "workgroup" if "workgroup" in declaration.qualifiers else "private"
    place: Typed | Raw | None = regions.pooled(cx, declaration, declaration.name, type_, space)
    place = place or regions.whole(regions.new_region(cx, declaration, declaration.name, type_, space))
    cx.resolved[key] = place
    if value is None or (constants.is_zero(value) and space == "private"):
        return place
    if space == "private" and not steps and isinstance(place, Typed) and _is_const(value):
        place.region.variable.initial = value
        return place
    with cx.within(cx.scope, cx.entry), cx.writing() as steps:
        _, value = _start(cx, declaration)
        assert isinstance(value, ir.Expression)
        memory.store(cx, place, value)
    cx.prologue += steps
    return place


def _is_const(value: ir.Expression) -> bool:
    uses_override = any(isinstance(x, ir.Name) and x.variable.space != "const" for x in ir.subexpressions([value]))
    return constants.is_static(value) and not uses_override
