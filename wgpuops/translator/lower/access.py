"""Lowers names, members, swizzles and subscripts."""

from wgpuops.translator import ir, types
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import (
    arithmetic,
    calls,
    constants,
    memory,
    pointers,
    regions,
    resolve,
    vectors,
    words,
)
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.scopes import Declared, Functions, Scope
from wgpuops.translator.lower.values import Cursor, Lanes, Raw, Typed, Value
from wgpuops.translator.types import BOOL, Array, Field, Matrix, Pointer, Scalar, Struct, Type, Vector

_LETTERS = ("xyzw", "rgba", "stpq")
_WORDS: dict[str, Value] = {
    "true": ir.Literal(BOOL, 1),
    "false": ir.Literal(BOOL, 0),
}


def name(cx: Context, node: syntax.Name) -> Value:
    found = resolve.lookup(cx, node)
    if not found:
        if node.text == "this" and cx.scope.this is not None:
            return memory.address_of(cx, cx.scope.this)
        if node.text == "nullptr":
            return pointers.null(Pointer(types.VOID))
        if node.text not in _WORDS:
            raise resolve.unknown(cx, node, "name")
        return _WORDS[node.text]
    entity = found[0]
    if isinstance(entity, Declared):
        declaration = entity.declaration
        if node.text.startswith("gl_") and isinstance(declaration, syntax.Function):
            return cx.call(node.text)
        this = cx.scope.this
        is_own = this is not None and isinstance(this.type, Struct) and entity.scope is cx.structs[this.type].scope
        if this is not None and is_own and resolve.is_field(declaration):
            return member(cx, this, node.text)
        entity = resolve.declared_value(cx, [each for each in found if isinstance(each, Declared)], node)
        if declaration.name != node.text and isinstance(entity, Value):
            return member(cx, entity, node.text)
    if isinstance(entity, Declared | Functions | Scope | Type):
        raise cx.fail(f"'{node.text}' is not a value")
    return entity


def _lanes_named(cx: Context, text: str, width: int) -> list[int]:
    lanes: list[int] | None = None
    if cx.dialect.has_lane_groups or cx.scope.in_library:
        half = (width + 1) // 2
        halves = {"lo": range(half), "hi": range(half, 2 * half), "even": range(0, 2 * half, 2)}
        if text in (*halves, "odd"):  # the fourth lane of a 3-vector is undefined
            return [min(lane, width - 1) for lane in halves.get(text, range(1, 2 * half, 2))]
        if text[0] in "sS" and text[1:] and all(c in "0123456789abcdef" for c in text[1:].lower()):
            lanes = [int(c, 16) for c in text[1:]]
    for letters in _LETTERS:
        if lanes is None and all(c in letters for c in text):
            lanes = [letters.index(c) for c in text]
    if lanes is None or max(lanes) >= width or len(lanes) not in (1, 2, 3, 4, 8, 16):
        raise cx.fail(f"a vector of {width} has no '{text}'")
    return lanes


def member(cx: Context, base: Value, text: str) -> Value:
    type_ = base.type
    if isinstance(type_, Vector):
        return _swizzle(cx, base, type_.scalar, _lanes_named(cx, text, type_.width))
    if isinstance(type_, Scalar) and cx.dialect.converts_vectors:
        width = len(_lanes_named(cx, text, 1))
        return base if width == 1 else vectors.splat(cx, memory.read(cx, base), width)
    if isinstance(type_, Struct):
        field = next((each for each in type_.overlay or type_.fields if each.name == text), None)
        for each in (type_.overlay or type_.fields) if field is None else ():
            if not each.name and _has_member(each.type, text):
                return member(cx, _field(cx, base, each), text)
        if field is None and any(isinstance(each, Declared) for each in cx.structs[type_].scope.members(text)):
            with cx.within(cx.structs[type_].scope):
                return name(cx, syntax.Name(cx.at, text))
        if field is not None:
            return _field(cx, base, field)
    raise cx.fail(f"{type_} has no member '{text}'")


def _has_member(type_: Type, text: str) -> bool:
    """Directly, or through a struct or union with no name."""
    fields = (type_.overlay or type_.fields) if isinstance(type_, Struct) else []
    return any(each.name == text or (not each.name and _has_member(each.type, text)) for each in fields)


def _field(cx: Context, base: Value, field: Field) -> Value:
    struct = base.type
    assert isinstance(struct, Struct)
    if isinstance(field.type, Pointer):
        pointer = pointers.member(cx, base, field)
        return memory.target_of(cx, pointers.convert(cx, pointer, field.type)) if field.is_reference else pointer
    if isinstance(base, ir.Expression) and struct.overlay:
        base = memory.new_local(cx, (cx.structs[struct].declaration, "read"), "shared_words", struct, base)
    if isinstance(base, Typed | Raw):
        return memory.member(cx, base, field)
    return regions.field_of(memory.read(cx, base), field)


def _swizzle(cx: Context, base: Value, scalar: Scalar, lanes: list[int]) -> Value:
    if isinstance(base, Lanes):
        lanes = [base.lanes[i] for i in lanes]
        base = base.vector
    if not isinstance(base, Typed | Raw):
        return vectors.swizzle(cx, memory.read(cx, base), lanes)
    if len(lanes) == 1:
        return memory.element(cx, base, constants.integer(lanes[0]))
    return Lanes(Vector(scalar, len(lanes)), base, tuple(lanes))


def subscript(cx: Context, base: Value, index: Value) -> Value:
    if (result := calls.user_operator(cx, "[]", [base, index])) is not None:
        return result
    position = regions.as_index(cx, memory.read(cx, index))
    if isinstance(base.type, Pointer) and (address := memory.as_address(cx, base)):
        return memory.target_of(cx, memory.moved(cx, address, position))
    if isinstance(base, Cursor) and isinstance(base.type, Array) and isinstance(base.type.element, Pointer):
        return Cursor(base.type.element, base.target, vectors.element(cx, base.offset, position))
    if not isinstance(base.type, Vector | Matrix | Array):
        raise cx.fail(f"a {base.type} cannot be indexed")
    if isinstance(base, Typed | Raw):
        return memory.element(cx, base, position)
    if isinstance(base, Lanes):
        return memory.element(
            cx,
            base.vector,
            vectors.element(cx, vectors.constant(Vector(types.I32, len(base.lanes)), base.lanes), position),
        )
    return vectors.element(cx, memory.read(cx, base), position)


def all_equal(cx: Context, left: ir.Expression, right: ir.Expression, negate: bool) -> ir.Expression:
    """GLSL's `==` and `!=`, which give one truth for a whole vector, matrix, array or struct."""
    symbol = "!=" if negate else "=="
    if isinstance(left.type, Vector):
        return ir.Call(BOOL, (arithmetic.binary(cx, symbol, left, right),), "any" if negate else "all")
    if left.type != right.type:
        raise cx.fail(f"cannot compare {left.type} with {right.type}")
    result = cx.temporary(BOOL, "differs" if negate else "equal", ir.Literal(BOOL, int(not negate)))
    for x, y in zip(words.scatter(cx, left), words.scatter(cx, right), strict=True):
        joined = ir.Operator(BOOL, (ir.name(result), arithmetic.binary(cx, symbol, x, y)), "||" if negate else "&&")
        cx.emit(ir.Assign([ir.name(result), joined]))
    return ir.name(result)
