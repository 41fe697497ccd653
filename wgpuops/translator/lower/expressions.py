"""Lowers expressions. Side effects become statements, in order, so that what is left is pure."""

from collections.abc import Sequence
from dataclasses import replace

from wgpuops.translator import ir, layout, types
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import (
    access,
    arithmetic,
    calls,
    constants,
    construction,
    long_integers,
    memory,
    pointers,
    resolve,
    vectors,
)
from wgpuops.translator.lower.builder import Builder
from wgpuops.translator.lower.values import Address, Cursor, Place, Raw, Typed, Value
from wgpuops.translator.types import BOOL, F16, F32, I32, I64, U32, U64, Array, Pointer, Scalar, Struct, Type, Vector

# Drivers limit how deep an expression may be, so a longer chain of operators is cut into pieces.
_LONGEST_CHAIN = 48


def evaluate(b: Builder, node: syntax.Expression, discarded: bool = False) -> Value:
    b.visit(node)
    match node:
        case syntax.Name():
            return access.name(b, node)
        case syntax.Number():
            return _number(b, node)
        case syntax.Binary():
            return _chain(b, node, discarded)
        case syntax.Member():
            base = evaluate(b, node.base)
            b.visit(node)
            return access.member(b, base, node.name.text)
        case syntax.Subscript():
            base, index = evaluate(b, node.base), evaluate(b, node.index)
            b.visit(node)
            return access.subscript(b, base, index)
        case syntax.Call():
            return calls.evaluate_call(b, node)
        case syntax.Assignment():
            value = evaluate(b, node.value)
            target = evaluate(b, node.target)
            b.visit(node)
            return assign(b, node.operator, target, value, discarded)
        case syntax.Unary(operator="*", operand=syntax.Name(text="this")) if b.scope.this is not None:
            return b.scope.this
        case syntax.Unary():
            operand = evaluate(b, node.operand)
            b.visit(node)
            return _unary(b, node, operand, discarded)
        case syntax.Cast():
            type_, values = resolve.type_of(b, node.type), evaluate_all(b, node.arguments)
            b.visit(node)
            if isinstance(node.type, syntax.ReferenceTo) and len(values) == 1 and isinstance(values[0], Place):
                return memory.target_of(b, replace(memory.address_of(b, values[0]), type=Pointer(type_)))
            return construction.construct(b, type_, values)
        case syntax.Conditional():
            return _conditional(b, node)
        case syntax.Braces():
            return construction.listed(b, node)
        case syntax.SizeOf():
            type_ = resolve.type_of(b, node.type)
            return constants.literal(types.SIZE, 8 if isinstance(type_, Pointer) else layout.size(type_, "c"))
    raise b.fail("WGSL has no strings")


def read(b: Builder, value: Value) -> ir.Expression:
    if isinstance(value, Place):
        return memory.load(b, value)
    if not isinstance(value, ir.Expression) or value.type == types.VOID:
        raise b.fail(f"expected a value, but this is a {value.type}")
    return value


def value_of(b: Builder, node: syntax.Expression) -> ir.Expression:
    return read(b, evaluate(b, node))


def evaluate_all(b: Builder, nodes: Sequence[syntax.Expression]) -> list[Value]:
    values: list[Value] = []
    for node in nodes:
        with b.writing() as steps:
            value = evaluate(b, node)
        if _has_effects(steps):
            values = [_kept(b, each, "value") if _would_change(b, each, steps) else each for each in values]
        b.block += steps
        values.append(value)
    return values


def _would_change(b: Builder, value: Value, steps: list[ir.Statement]) -> bool:
    """A place may be meant as a reference, and only GLSL promises to read arguments from left to right."""
    if isinstance(value, Typed | Raw) and b.scope.language == "glsl":
        assigned = [ir.root(each.values[0]) for each in ir.statements(steps) if isinstance(each, ir.Assign)]
        return value.region.variable in assigned
    return isinstance(value, ir.Expression)


def _has_effects(steps: list[ir.Statement]) -> bool:
    return any(not isinstance(each, ir.Declare) or any(map(ir.has_effect, each.values)) for each in steps)


def condition_of(b: Builder, value: Value) -> ir.Expression:
    if isinstance(value.type, Pointer | Array):
        return pointers.is_present(b, value)
    return construction.to_value(b, value, BOOL)


def _number(b: Builder, node: syntax.Number) -> ir.Expression:
    if isinstance(node.value, float):
        if node.suffix == "lf":
            raise b.fail("WGSL has no double; use float")
        return constants.literal(F16 if node.suffix in ("h", "hf") else F32, node.value)
    options = [I32, I64, U64] if node.decimal else [I32, U32, I64, U64]
    if "s" in node.suffix:
        options = [types.U16 if "u" in node.suffix else types.I16]
    elif "u" in node.suffix:
        options = [U32, U64]
    elif b.scope.language == "glsl" and "l" not in node.suffix and node.value < 2**32:
        return constants.literal(I32, node.value)
    for scalar in options:
        if ("l" not in node.suffix or scalar.bits == 64) and constants.literal(scalar, node.value).value == node.value:
            return ir.Literal(scalar, node.value)
    raise b.fail("this number is too large for any integer type")


def _truths(b: Builder, condition: ir.Expression, operand: Type) -> ir.Expression:
    scalar = types.scalar_of(operand)
    return arithmetic.mask(b, condition, scalar.bits) if b.scope.language == "opencl" and scalar else condition


def _unary(b: Builder, node: syntax.Unary, operand: Value, discarded: bool) -> Value:
    symbol = node.operator
    if symbol == "&":
        if isinstance(operand, ir.Expression):
            operand = memory.new_local(b, node, "addressed", operand.type, read(b, operand))
        return memory.address_of(b, operand)
    marker = [constants.integer(0)] * node.postfix
    if (result := calls.user_operator(b, symbol, [operand, *marker])) is not None:
        return result
    if symbol == "*":
        address = memory.as_address(b, operand)
        if address is None:
            raise b.fail(f"a {operand.type} is not a pointer")
        return memory.target_of(b, address)
    if symbol in ("++", "--"):
        before = _kept(b, operand, "before") if node.postfix and not discarded else None
        after = assign(b, symbol[0], operand, constants.integer(1), discarded or node.postfix)
        return before or after
    if symbol != "!":
        return arithmetic.unary(b, symbol, read(b, operand))
    if isinstance(operand.type, Vector):
        return _truths(b, arithmetic.negation(b, arithmetic.with_lanes(b, read(b, operand), BOOL)), operand.type)
    return arithmetic.negation(b, condition_of(b, operand))


def _kept(b: Builder, value: Value, name: str) -> Value:
    """The value now, safe from later assignments."""
    if isinstance(value, Cursor | Address) and (address := memory.as_address(b, value)):
        return replace(address, offset=vectors.snapshot(b, address.offset, name))
    return vectors.snapshot(b, read(b, value), name)


def assign(b: Builder, symbol: str, target: Value, value: Value, discarded: bool = True) -> Value:
    if (result := calls.user_operator(b, f"{symbol}=", [target, value])) is not None:
        return result
    if isinstance(target, Cursor):
        pointers.assign(b, target, binary(b, symbol, target, value) if symbol else value)
        return target
    if not isinstance(target, Place):
        raise b.fail("this cannot be assigned to")
    new = construction.to_value(b, binary(b, symbol, target, value) if symbol else value, target.type)
    new = new if discarded else vectors.snapshot(b, new)
    memory.store(b, target, new)
    return new


def _chain(b: Builder, node: syntax.Binary, discarded: bool) -> Value:
    chain = [node]
    while isinstance(chain[-1].left, syntax.Binary):
        chain.append(chain[-1].left)
    left = evaluate(b, chain[-1].left, discarded=chain[-1].operator == ",")
    for count, link in enumerate(reversed(chain), 1):
        if link.operator == ",":
            left = evaluate(b, link.right, discarded or (link is not node and chain[-count - 1].operator == ","))
            continue
        if count % _LONGEST_CHAIN == 0 and isinstance(left, ir.Expression):
            left = vectors.snapshot(b, left, "partial")
        with b.writing() as steps:
            right = evaluate(b, link.right) if not _is_decided(link.operator, left) else constants.integer(0)
            if isinstance(right, Place) and isinstance(right.type, Scalar):
                right = read(b, right)
        b.visit(link)
        if link.operator in ("&&", "||", "^^"):
            left = _logical(b, link.operator, left, right, steps)
            continue
        if _has_effects(steps) and isinstance(left.type, Scalar | Vector):
            left = _kept(b, left, "left")
        b.block += steps
        left = binary(b, link.operator, left, right)
    return left


def _is_decided(symbol: str, left: Value) -> bool:
    """Whether the right of `&&` or `||` never runs, as with `p && p[0]` for a null p."""
    if isinstance(left, ir.Expression) and left.type == BOOL:
        return (symbol, constants.known(left)) in (("&&", 0), ("||", 1))
    return symbol == "&&" and isinstance(left, Address) and left.region is None


def _logical(b: Builder, symbol: str, left: Value, right: Value, steps: list[ir.Statement]) -> ir.Expression:
    if symbol == "^^" or isinstance(left.type, Vector) or isinstance(right.type, Vector):
        b.block += steps
        x, y = (arithmetic.with_lanes(b, read(b, each), BOOL) for each in (left, right))
        shape = left.type if isinstance(left.type, Vector) else right.type
        return _truths(b, arithmetic.binary(b, symbol[0], x, y), shape)
    first = condition_of(b, left)
    with b.writing(steps):
        second = condition_of(b, right)
    if (known := constants.known(first)) is not None:
        if bool(known) == (symbol == "||"):
            return first
        b.block += steps
        return second
    if all(isinstance(each, ir.Declare) and not _is_costly(each.values) for each in steps):
        b.block += steps
        return ir.Operator(BOOL, (first, second), symbol)
    result = ir.name(b.temporary(BOOL, "holds", first))
    b.emit(
        ir.If([result if symbol == "&&" else arithmetic.opposite(result)], [[*steps, ir.Assign([result, second])], []])
    )
    return result


def binary(b: Builder, symbol: str, left: Value, right: Value) -> Value:
    if (result := calls.user_operator(b, symbol, [left, right])) is not None:
        return result
    if b.scope.language == "glsl" and symbol in ("==", "!=") and not isinstance(left.type, Scalar):
        return access.all_equal(b, read(b, left), read(b, right), negate=symbol == "!=")
    if isinstance(left.type, Pointer | Array) or isinstance(right.type, Pointer | Array):
        return pointers.operator(b, symbol, left, right)
    x, y = (
        construction.to_value(b, each, other.type) if isinstance(each.type, Struct) else read(b, each)
        for each, other in ((left, right), (right, left))
    )
    value = arithmetic.binary(b, symbol, x, y)
    if symbol in constants.COMPARISONS:
        return _truths(b, value, x.type if isinstance(x.type, Vector) else y.type)
    return value


def _is_costly(values: Sequence[ir.Expression]) -> bool:
    """Whether these should run only when the source runs them: a read at an index may be out of bounds."""
    return any(
        (isinstance(each, ir.Index) and not isinstance(each.operands[1], ir.Literal))
        or (isinstance(each, ir.Call) and isinstance(each.function, ir.Function) and not each.function.is_brief)
        or ir.has_effect(each)
        for each in ir.subexpressions(values)
    )


def _branch_type(b: Builder, then: Type, otherwise: Type) -> Type:
    if isinstance(then, Scalar) and isinstance(otherwise, Scalar) and then != otherwise and b.scope.language != "glsl":
        then, otherwise = (I32 if s.bits < 32 and s.kind != "float" else s for s in (then, otherwise))
    if isinstance(then, types.Matrix) or isinstance(otherwise, types.Matrix):
        return then if isinstance(then, types.Matrix) else otherwise
    return arithmetic.common_type(b, then, otherwise)


def _conditional(b: Builder, node: syntax.Conditional) -> Value:
    chooser = evaluate(b, node.condition)
    if isinstance(chooser.type, Vector):
        lanes = arithmetic.chooses(b, read(b, chooser))
        x, y = (read(b, each) for each in evaluate_all(b, [node.then, node.otherwise]))
        b.visit(node)
        shape = types.with_scalar(chooser.type, arithmetic.scalar_in(b, x))
        type_ = arithmetic.common_type(b, x.type, y.type)
        type_ = types.with_scalar(shape, type_) if isinstance(type_, Scalar) else type_
        if types.width_of(type_) != chooser.type.width:
            raise b.fail(f"a {chooser.type} cannot choose between values of {type_}")
        return vectors.select(b, lanes, arithmetic.convert(b, x, type_), arithmetic.convert(b, y, type_))

    condition = condition_of(b, chooser)
    known = constants.known(condition)
    if known is not None and b.scope.in_library:
        return evaluate(b, node.then if known else node.otherwise)
    blocks: list[list[ir.Statement]] = [[], []]
    sides = []
    for block, side in zip(blocks, (node.then, node.otherwise), strict=True):
        is_reached = known is None or bool(known) == (side is node.then)
        try:
            with b.writing(block), b.following(b.inlining, b.unreached if is_reached else b.inlining):
                sides.append(evaluate(b, side))
        except TranslationError:
            if is_reached:
                raise
            return evaluate(b, node.then if known else node.otherwise)  # as in `p ? *p : 0` for a null p
    b.visit(node)
    is_pointer = any(isinstance(each.type, Pointer | Array) for each in sides) and b.scope.language != "glsl"
    if known is not None and (is_pointer or sides[0].type == sides[1].type):
        b.block += blocks[not known]
        return sides[not known]
    if types.VOID in (sides[0].type, sides[1].type):
        b.emit(ir.If([condition], blocks))
        return calls.NOTHING
    if is_pointer:
        first, second = (pointers.convert(b, each, pointers.ANY) for each in sides)
        offset = _choose(b, condition, [pointers.offset_of(b, each) for each in (first, second)], blocks)
        region = pointers.same_region(b, first.region, second.region)
        return Address(
            (first if first.region else second).type, region, offset, first.may_be_null or second.may_be_null
        )
    type_ = _branch_type(b, sides[0].type, sides[1].type)
    values = []
    for block, value in zip(blocks, sides, strict=True):
        with b.writing(block):
            values.append(construction.to_value(b, value, type_))
    if known is not None:
        b.block += blocks[not known]
        return values[not known]
    return _choose(b, condition, values, blocks)


def _choose(
    b: Builder, condition: ir.Expression, values: list[ir.Expression], blocks: list[list[ir.Statement]]
) -> ir.Expression:
    steps = blocks[0] + blocks[1]
    is_cheap = all(isinstance(each, ir.Declare) and not _is_costly(each.values) for each in steps)
    if is_cheap and isinstance(values[0].type, Scalar | Vector) and not _is_costly(values):
        b.block += steps
        return vectors.select(b, condition, *values)
    result = b.temporary(values[0].type, "chosen")
    result.overflows = not all(map(long_integers.fits, values))
    for block, value in zip(blocks, values, strict=True):
        block.append(ir.Assign([ir.name(result), value]))
    b.emit(ir.If([condition], blocks))
    return ir.name(result)
