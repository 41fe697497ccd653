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
    regions,
    resolve,
    vectors,
)
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.values import Address, Cursor, Place, Raw, Typed, Value
from wgpuops.translator.types import BOOL, F16, F32, I32, I64, U32, U64, Array, Pointer, Scalar, Struct, Type, Vector

# Drivers limit how deep an expression may be, so a longer chain of operators is cut into pieces.
_LONGEST_CHAIN = 48


def evaluate(cx: Context, node: syntax.Expression, discarded: bool = False) -> Value:
    cx.visit(node)
    match node:
        case syntax.Name():
            return access.name(cx, node)
        case syntax.Number():
            return _number(cx, node)
        case syntax.Binary():
            return _chain(cx, node, discarded)
        case syntax.Member():
            base = evaluate(cx, node.base)
            cx.visit(node)
            return access.member(cx, base, node.name.text)
        case syntax.Subscript():
            base, index = evaluate(cx, node.base), evaluate(cx, node.index)
            cx.visit(node)
            return access.subscript(cx, base, index)
        case syntax.Call():
            return calls.evaluate_call(cx, node)
        case syntax.Assignment():
            value = evaluate(cx, node.value)
            target = evaluate(cx, node.target)
            cx.visit(node)
            return assign(cx, node.operator, target, value, discarded)
        case syntax.Unary(operator="*", operand=syntax.Name(text="this")) if cx.scope.this is not None:
            return cx.scope.this
        case syntax.Unary():
            operand = evaluate(cx, node.operand)
            cx.visit(node)
            return _unary(cx, node, operand, discarded)
        case syntax.Cast():
            type_, values = resolve.type_of(cx, node.type), evaluate_all(cx, node.arguments)
            cx.visit(node)
            if isinstance(node.type, syntax.ReferenceTo) and len(values) == 1 and isinstance(values[0], Place):
                return memory.target_of(cx, replace(memory.address_of(cx, values[0]), type=Pointer(type_)))
            return construction.construct(cx, type_, values)
        case syntax.Conditional():
            return _conditional(cx, node)
        case syntax.Braces():
            return construction.listed(cx, node)
        case syntax.SizeOf():
            type_ = resolve.type_of(cx, node.type)
            return constants.literal(types.SIZE, 8 if isinstance(type_, Pointer) else layout.size(type_, "c"))
    raise cx.fail("WGSL has no strings")


def value_of(cx: Context, node: syntax.Expression) -> ir.Expression:
    return memory.read(cx, evaluate(cx, node))


def evaluate_all(cx: Context, nodes: Sequence[syntax.Expression]) -> list[Value]:
    values: list[Value] = []
    for node in nodes:
        with cx.writing() as steps:
            value = evaluate(cx, node)
        if _has_effects(steps):
            values = [_kept(cx, each, "value") if _would_change(cx, each, steps) else each for each in values]
        cx.block += steps
        values.append(value)
    return values


def _would_change(cx: Context, value: Value, steps: list[ir.Statement]) -> bool:
    """A place may be meant as a reference, and only GLSL promises to read arguments from left to right."""
    if isinstance(value, Typed | Raw) and cx.dialect.evaluates_in_order:
        assigned = [ir.root(each.values[0]) for each in ir.statements(steps) if isinstance(each, ir.Assign)]
        return value.region.variable in assigned
    return isinstance(value, ir.Expression)


def _has_effects(steps: list[ir.Statement]) -> bool:
    return any(not isinstance(each, ir.Declare) or any(map(ir.has_effect, each.values)) for each in steps)


def condition_of(cx: Context, value: Value) -> ir.Expression:
    if isinstance(value.type, Pointer | Array):
        return pointers.is_present(cx, value)
    return construction.to_value(cx, value, BOOL)


def _number(cx: Context, node: syntax.Number) -> ir.Expression:
    if isinstance(node.value, float):
        if node.suffix == "lf":
            raise cx.fail("WGSL has no double; use float")
        return constants.literal(F16 if node.suffix in ("h", "hf") else F32, node.value)
    options = [I32, I64, U64] if node.decimal else [I32, U32, I64, U64]
    if "s" in node.suffix:
        options = [types.U16 if "u" in node.suffix else types.I16]
    elif "u" in node.suffix:
        options = [U32, U64]
    elif not cx.dialect.is_c and "l" not in node.suffix and node.value < 2**32:
        return constants.literal(I32, node.value)
    for scalar in options:
        if ("l" not in node.suffix or scalar.bits == 64) and constants.literal(scalar, node.value).value == node.value:
            return ir.Literal(scalar, node.value)
    raise cx.fail("this number is too large for any integer type")


def _truths(cx: Context, condition: ir.Expression, operand: Type) -> ir.Expression:
    scalar = types.scalar_of(operand)
    return arithmetic.mask(cx, condition, scalar.bits) if cx.dialect.truths_are_integers and scalar else condition


def _unary(cx: Context, node: syntax.Unary, operand: Value, discarded: bool) -> Value:
    symbol = node.operator
    if symbol == "&":
        if isinstance(operand, ir.Expression):
            operand = memory.new_local(cx, node, "addressed", operand.type, memory.read(cx, operand))
        return memory.address_of(cx, operand)
    marker = [constants.integer(0)] * node.postfix
    if (result := calls.user_operator(cx, symbol, [operand, *marker])) is not None:
        return result
    if symbol == "*":
        address = memory.as_address(cx, operand)
        if address is None:
            raise cx.fail(f"a {operand.type} is not a pointer")
        return memory.target_of(cx, address)
    if symbol in ("++", "--"):
        before = _kept(cx, operand, "before") if node.postfix and not discarded else None
        after = assign(cx, symbol[0], operand, constants.integer(1), discarded or node.postfix)
        return before or after
    if symbol != "!":
        return arithmetic.unary(cx, symbol, memory.read(cx, operand))
    if isinstance(operand.type, Vector):
        return _truths(
            cx, arithmetic.negation(cx, arithmetic.with_lanes(cx, memory.read(cx, operand), BOOL)), operand.type
        )
    return arithmetic.negation(cx, condition_of(cx, operand))


def _kept(cx: Context, value: Value, name: str) -> Value:
    """The value now, safe from later assignments."""
    if isinstance(value, Cursor | Address) and (address := memory.as_address(cx, value)):
        return replace(address, offset=vectors.snapshot(cx, address.offset, name))
    return vectors.snapshot(cx, memory.read(cx, value), name)


def assign(cx: Context, symbol: str, target: Value, value: Value, discarded: bool = True) -> Value:
    if (result := calls.user_operator(cx, f"{symbol}=", [target, value])) is not None:
        return result
    if isinstance(target, Cursor):
        pointers.assign(cx, target, binary(cx, symbol, target, value) if symbol else value)
        return target
    if not isinstance(target, Place):
        raise cx.fail("this cannot be assigned to")
    new = construction.to_value(cx, binary(cx, symbol, target, value) if symbol else value, target.type)
    new = new if discarded else vectors.snapshot(cx, new)
    memory.store(cx, target, new)
    return new


def _chain(cx: Context, node: syntax.Binary, discarded: bool) -> Value:
    chain = [node]
    while isinstance(chain[-1].left, syntax.Binary):
        chain.append(chain[-1].left)
    left = evaluate(cx, chain[-1].left, discarded=chain[-1].operator == ",")
    for count, link in enumerate(reversed(chain), 1):
        if link.operator == ",":
            left = evaluate(cx, link.right, discarded or (link is not node and chain[-count - 1].operator == ","))
            continue
        if count % _LONGEST_CHAIN == 0 and isinstance(left, ir.Expression):
            left = vectors.snapshot(cx, left, "partial")
        with cx.writing() as steps:
            right = evaluate(cx, link.right) if not _is_decided(link.operator, left) else constants.integer(0)
            if isinstance(right, Place) and isinstance(right.type, Scalar):
                right = memory.read(cx, right)
        cx.visit(link)
        if link.operator in ("&&", "||", "^^"):
            left = _logical(cx, link.operator, left, right, steps)
            continue
        if _has_effects(steps) and isinstance(left.type, Scalar | Vector):
            left = _kept(cx, left, "left")
        cx.block += steps
        left = binary(cx, link.operator, left, right)
    return left


def _is_decided(symbol: str, left: Value) -> bool:
    """Whether the right of `&&` or `||` never runs, as with `p && p[0]` for a null p."""
    if isinstance(left, ir.Expression) and left.type == BOOL:
        return (symbol, constants.known(left)) in (("&&", 0), ("||", 1))
    return symbol == "&&" and isinstance(left, Address) and left.region is None


def _logical(cx: Context, symbol: str, left: Value, right: Value, steps: list[ir.Statement]) -> ir.Expression:
    if symbol == "^^" or isinstance(left.type, Vector) or isinstance(right.type, Vector):
        cx.block += steps
        x, y = (arithmetic.with_lanes(cx, memory.read(cx, each), BOOL) for each in (left, right))
        shape = left.type if isinstance(left.type, Vector) else right.type
        return _truths(cx, arithmetic.binary(cx, symbol[0], x, y), shape)
    first = condition_of(cx, left)
    with cx.writing(steps):
        second = condition_of(cx, right)
    if (known := constants.known(first)) is not None:
        if bool(known) == (symbol == "||"):
            return first
        cx.block += steps
        return second
    if all(isinstance(each, ir.Declare) and not _is_costly(each.values) for each in steps):
        cx.block += steps
        return ir.Operator(BOOL, (first, second), symbol)
    result = ir.name(cx.temporary(BOOL, "holds", first))
    cx.emit(
        ir.If([result if symbol == "&&" else arithmetic.opposite(result)], [[*steps, ir.Assign([result, second])], []])
    )
    return result


def binary(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    if (result := calls.user_operator(cx, symbol, [left, right])) is not None:
        return result
    if cx.dialect.compares_wholes and symbol in ("==", "!=") and not isinstance(left.type, Scalar):
        return access.all_equal(cx, memory.read(cx, left), memory.read(cx, right), negate=symbol == "!=")
    if isinstance(left.type, Pointer | Array) or isinstance(right.type, Pointer | Array):
        return pointers.operator(cx, symbol, left, right)
    x, y = (
        construction.to_value(cx, each, other.type) if isinstance(each.type, Struct) else memory.read(cx, each)
        for each, other in ((left, right), (right, left))
    )
    value = arithmetic.binary(cx, symbol, x, y)
    if symbol in constants.COMPARISONS:
        return _truths(cx, value, x.type if isinstance(x.type, Vector) else y.type)
    return value


def _is_costly(values: Sequence[ir.Expression]) -> bool:
    """Whether these should run only when the source runs them: a read at an index may be out of bounds."""
    return any(
        (isinstance(each, ir.Index) and not isinstance(each.operands[1], ir.Literal))
        or (isinstance(each, ir.Call) and isinstance(each.function, ir.Function) and not each.function.is_brief)
        or ir.has_effect(each)
        for each in ir.subexpressions(values)
    )


def _branch_type(cx: Context, then: Type, otherwise: Type) -> Type:
    if isinstance(then, Scalar) and isinstance(otherwise, Scalar) and then != otherwise and cx.dialect.promotes:
        then, otherwise = (I32 if s.bits < 32 and s.kind != "float" else s for s in (then, otherwise))
    if isinstance(then, types.Matrix) or isinstance(otherwise, types.Matrix):
        return then if isinstance(then, types.Matrix) else otherwise
    return arithmetic.common_type(cx, then, otherwise)


def _conditional(cx: Context, node: syntax.Conditional) -> Value:
    chooser = evaluate(cx, node.condition)
    if isinstance(chooser.type, Vector):
        lanes = arithmetic.chooses(cx, memory.read(cx, chooser))
        x, y = (memory.read(cx, each) for each in evaluate_all(cx, [node.then, node.otherwise]))
        cx.visit(node)
        shape = types.with_scalar(chooser.type, arithmetic.scalar_in(cx, x))
        type_ = arithmetic.common_type(cx, x.type, y.type)
        type_ = types.with_scalar(shape, type_) if isinstance(type_, Scalar) else type_
        if types.width_of(type_) != chooser.type.width:
            raise cx.fail(f"a {chooser.type} cannot choose between values of {type_}")
        return vectors.select(cx, lanes, arithmetic.convert(cx, x, type_), arithmetic.convert(cx, y, type_))

    condition = condition_of(cx, chooser)
    known = constants.known(condition)
    if known is not None and cx.scope.in_library:
        return evaluate(cx, node.then if known else node.otherwise)
    blocks: list[list[ir.Statement]] = [[], []]
    sides = []
    for block, side in zip(blocks, (node.then, node.otherwise), strict=True):
        is_reached = known is None or bool(known) == (side is node.then)
        try:
            with cx.writing(block), cx.following(cx.inlining, cx.unreached if is_reached else cx.inlining):
                sides.append(evaluate(cx, side))
        except TranslationError:
            if is_reached:
                raise
            return evaluate(cx, node.then if known else node.otherwise)  # as in `p ? *p : 0` for a null p
    cx.visit(node)
    is_pointer = any(isinstance(each.type, Pointer | Array) for each in sides) and cx.dialect.is_c
    if known is not None and (is_pointer or sides[0].type == sides[1].type):
        cx.block += blocks[not known]
        return sides[not known]
    if types.VOID in (sides[0].type, sides[1].type):
        cx.emit(ir.If([condition], blocks))
        return calls.NOTHING
    if is_pointer:
        first, second = (pointers.convert(cx, each, pointers.ANY) for each in sides)
        offset = _choose(cx, condition, [pointers.offset_of(cx, each) for each in (first, second)], blocks)
        region = regions.same_region(cx, first.region, second.region)
        return Address(
            (first if first.region else second).type, region, offset, first.may_be_null or second.may_be_null
        )
    type_ = _branch_type(cx, sides[0].type, sides[1].type)
    values = []
    for block, value in zip(blocks, sides, strict=True):
        with cx.writing(block):
            values.append(construction.to_value(cx, value, type_))
    if known is not None:
        cx.block += blocks[not known]
        return values[not known]
    return _choose(cx, condition, values, blocks)


def _choose(
    cx: Context, condition: ir.Expression, values: list[ir.Expression], blocks: list[list[ir.Statement]]
) -> ir.Expression:
    steps = blocks[0] + blocks[1]
    is_cheap = all(isinstance(each, ir.Declare) and not _is_costly(each.values) for each in steps)
    if is_cheap and isinstance(values[0].type, Scalar | Vector) and not _is_costly(values):
        cx.block += steps
        return vectors.select(cx, condition, *values)
    result = cx.temporary(values[0].type, "chosen")
    result.overflows = not all(map(long_integers.fits, values))
    for block, value in zip(blocks, values, strict=True):
        block.append(ir.Assign([ir.name(result), value]))
    cx.emit(ir.If([condition], blocks))
    return ir.name(result)
