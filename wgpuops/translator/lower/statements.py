"""Lowers statements."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from wgpuops.translator import ir, types
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import (
    arithmetic,
    calls,
    classes,
    constants,
    construction,
    declarations,
    expressions,
    memory,
    pointers,
    regions,
    resolve,
    vectors,
)
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.values import NOTHING, Closure, FunctionValue, Place, Value
from wgpuops.translator.types import I32, VOID, Pointer, Reference, Scalar


def block(cx: Context, nodes: Sequence[syntax.Statement]) -> None:
    """In the present scope. WGSL refuses some unreachable code, so none is kept."""
    for node in nodes:
        if not ir.falls_through(cx.block):
            return
        first = len(cx.block)
        _statement(cx, node)
        if (node.comment or node.remark) and not cx.scope.in_library and len(cx.block) > first:
            own = cx.block[first]
            own.comment = "\n".join(filter(None, [node.comment, own.comment]))
            cx.block[-1].remark = node.remark or cx.block[-1].remark


def _nested(cx: Context, nodes: Sequence[syntax.Statement]) -> list[ir.Statement]:
    with cx.within(), cx.writing() as inner:
        block(cx, nodes)
    return inner


def _condition(cx: Context, node: syntax.Expression) -> ir.Expression:
    return expressions.condition_of(cx, expressions.evaluate(cx, node))


def _statement(cx: Context, node: syntax.Statement) -> None:
    cx.visit(node)
    match node:
        case syntax.Evaluate():
            expressions.evaluate(cx, node.expression, discarded=True)
        case syntax.Variable():
            cx.scope.bind(node.name, declarations.local_variable(cx, node), node.at.index)
        case syntax.Alias():
            cx.scope.bind(node.name, resolve.aliased(cx, node), node.at.index)
        case syntax.StaticAssert():
            classes.check(cx, node)
        case syntax.Declaration():
            cx.scope.declare([node])
        case syntax.Block():
            cx.block += _nested(cx, node.statements)
        case syntax.If():
            is_constexpr = node.is_constexpr
            condition = (
                cx.constant(node.condition, "this condition") if is_constexpr else _condition(cx, node.condition)
            )
            if (known := constants.known(condition)) is not None:
                cx.block += _nested(cx, node.then if known else node.otherwise)
            else:
                cx.emit(ir.If([condition], [_nested(cx, node.then), _nested(cx, node.otherwise)]))
        case syntax.Loop():
            with cx.within():
                _loop(cx, node)
        case syntax.Switch():
            _switch(cx, node)
        case syntax.Jump(keyword="return"):
            _return(cx, node)
        case syntax.Jump():
            if not cx.frame.breakable or (node.keyword == "continue" and "loop" not in cx.frame.breakable):
                raise cx.fail(f"this '{node.keyword}' is not inside a loop")
            cx.emit(ir.Break() if node.keyword == "break" else ir.Continue())


@contextmanager
def _inside(cx: Context, kind: str) -> Iterator[None]:
    cx.frame.breakable.append(kind)
    try:
        yield
    finally:
        cx.frame.breakable.pop()


def _loop(cx: Context, node: syntax.Loop) -> None:
    block(cx, node.start)
    last = cx.block[-1] if node.start and cx.block else None
    counter = last.variable if isinstance(last, ir.Declare) and isinstance(node.start[-1], syntax.Variable) else None
    with cx.writing() as test:
        condition = _condition(cx, node.condition) if node.condition else constants.literal(types.BOOL, 1)
    known = constants.known(condition)
    if known == 0 and not node.tests_last:
        cx.block += test
        return
    with _inside(cx, "loop"):
        body = _nested(cx, node.body)
    with cx.within(), cx.writing() as step:
        if node.step:
            expressions.evaluate(cx, node.step, discarded=True)
    if cx.dialect.has_lockstep_volatiles and known is None and not (body or step or _changes_own(test)):
        cx.visit(node)
        raise cx.fail("this loop waits for another thread, which WGSL does not promise to run")
    leave = [] if known else [ir.If([arithmetic.negation(cx, condition)], [[ir.Break()], []])]
    if node.tests_last and known == 0 and not ir.escapes(body, (ir.Break, ir.Continue)):
        cx.block += body + test * ir.falls_through(body)
    elif node.tests_last:
        cx.emit(ir.Loop([], [body, [*test, *leave]]))
    elif test or known:
        cx.emit(ir.Loop([], [[*test, *leave, *body], step], counter))
    else:
        cx.emit(ir.Loop([condition], [body, step], counter))
    if known and not ir.escapes(body, (ir.Break, ir.Return)):
        cx.visit(node)
        raise cx.fail("this loop never ends, which WGSL does not allow")


def _changes_own(steps: list[ir.Statement]) -> bool:
    """Whether they may change any of the thread's own variables."""
    assigned = [each.values[0] for each in ir.statements(steps) if isinstance(each, ir.Assign)]
    passed = [x.operands[0] for x in ir.expressions_in(steps) if isinstance(x, ir.Operator) and ir.is_address(x)]
    return any((root := ir.root(each)) and root.space not in ("storage", "workgroup") for each in assigned + passed)


def _switch(cx: Context, node: syntax.Switch) -> None:
    selector = memory.read(cx, calls.operand(cx, cx.evaluate(node.selector)))
    if not isinstance(selector.type, Scalar) or selector.type.kind == "float":
        raise cx.fail(f"a switch needs an integer, not {selector.type}")
    if selector.type.bits == 64:
        return _switch_by_position(cx, node, selector)
    return _cases(
        cx, node, regions.as_index(cx, selector) if selector.type.bits == 32 else arithmetic.convert(cx, selector, I32)
    )


def _switch_by_position(cx: Context, node: syntax.Switch, selector: ir.Expression) -> None:
    """WGSL switches on 32 bits, so this finds which label it is, and switches on that."""
    selector = vectors.share(cx, selector)
    numbered: dict[syntax.Expression, syntax.Expression] = {}
    found: ir.Expression = constants.integer(-1)
    for label in (each for labels, _ in node.cases for each in labels if each):
        is_it = arithmetic.binary(
            cx, "==", selector, arithmetic.convert(cx, cx.constant(label, "a case"), selector.type)
        )
        found = vectors.snapshot(cx, vectors.select(cx, is_it, constants.integer(len(numbered)), found), "position")
        numbered[label] = syntax.Number(label.at.but("number", ""), len(numbered))
    cases = [([each and numbered[each] for each in labels], body) for labels, body in node.cases]
    _cases(cx, replace(node, cases=cases), found)


def _cases(cx: Context, node: syntax.Switch, selector: ir.Expression) -> None:
    switch = ir.Switch([selector])
    seen: set[int | float | None] = set()
    for i, (written, _) in enumerate(node.cases):
        labels: list[ir.Expression | None] = []
        for each in written:
            labels.append(label := arithmetic.convert(cx, cx.constant(each, "a case"), selector.type) if each else None)
            value = None if label is None else constants.known(label)
            if value in seen:
                raise cx.fail("this case appears twice")
            seen.add(value)
        # WGSL has no falling through, so a case takes a copy of those that it runs into.
        with cx.within(), cx.writing() as body, _inside(cx, "switch"):
            block(cx, node.skipped[i])
            for _, statements in node.cases[i:]:
                if not ir.falls_through(body):
                    break
                block(cx, statements)
        switch.labels.append(labels)
        switch.blocks.append(body[:-1] if body and isinstance(body[-1], ir.Break) else body)
    if None not in seen:
        switch.labels.append([None])
        switch.blocks.append([])
    cx.emit(switch)


def _return(cx: Context, node: syntax.Jump) -> None:
    frame, choice = cx.frame, node.value
    if isinstance(choice, syntax.Conditional) and frame.name in syntax.names_in([choice.then, choice.otherwise]):
        # So that a call to itself is the function's last act.
        with cx.pretending():
            type_ = cx.evaluate(choice).type
        if type_ == frame.result:
            then, otherwise = (syntax.Jump(node.at, "return", each) for each in (choice.then, choice.otherwise))
            return _statement(cx, syntax.If(node.at, choice.condition, [then], [otherwise]))
    value = cx.evaluate(node.value) if node.value else NOTHING
    cx.visit(node)
    frame.result = result = declarations.deduced(cx, frame.result, value)
    if (value.type == VOID) != (result == VOID):
        raise cx.fail(f"this function returns {result}")
    if isinstance(result, Reference):
        if isinstance(result.target, Pointer):
            raise cx.fail("a function cannot return a reference to a pointer")
        address = memory.address_of(cx, construction.referred(cx, value, result, node))
        cx.emit(ir.Return([pointers.aim(cx, frame.returned, address)]))
    elif isinstance(result, Pointer):
        address = pointers.convert(cx, construction.coerce(cx, value, result), result)
        cx.emit(ir.Return([pointers.aim(cx, frame.returned, address)]))
    elif isinstance(value, Closure | FunctionValue):
        raise cx.fail("a function can return a lambda only if that is all it does")
    elif result == VOID:
        cx.emit(ir.Return())
    else:
        made = construction.to_value(cx, _elided(cx, node, value), types.split(result)[0])
        cx.emit(ir.Return([] if types.is_empty(made.type) else [made]))


def _elided(cx: Context, node: syntax.Jump, value: Value) -> Value:
    """Compilers make a returned variable in the caller's place, without copying it, if every return names it."""
    if not construction.has_special(cx, value.type, assigning=False) or value.type != cx.frame.result:
        return value
    entries = (
        cx.scope.search(node.value.text)[1].names.get(node.value.text) if isinstance(node.value, syntax.Name) else None
    )
    is_own = bool(entries and entries[0][0] >= 0 and isinstance(value, Place) and isinstance(node.value, syntax.Name))
    is_own = is_own and isinstance(node.value, syntax.Name) and not cx.scope.find(f"type of {node.value.text}")
    cx.frame.returned_variables.add(entries[0][0] if entries and is_own else None)
    if len(cx.frame.returned_variables) > 1:
        raise cx.fail("whether this return runs a copy constructor is up to the compiler; return one variable")
    return memory.read(cx, value) if is_own else value
