"""Lowers statements."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from wgpuops.translator import ir, types
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import (
    arithmetic,
    constants,
    construction,
    declarations,
    expressions,
    long_integers,
    pointers,
    regions,
    resolve,
)
from wgpuops.translator.lower.context import Context
from wgpuops.translator.types import VOID, Array, Pointer


def block(cx: Context, nodes: Sequence[syntax.Statement]) -> None:
    """In the present scope. WGSL refuses some unreachable code, so none is kept."""
    for node in nodes:
        if not ir.falls_through(cx.block):
            return
        _statement(cx, node)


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
            cx.scope.bind(node.name, declarations.local_variable(cx, node))
        case syntax.Alias(type=syntax.NamedType()) if not node.attributes:  # it may hide the name that it stands for
            cx.scope.bind(node.name, resolve.type_of(cx, node.type))
        case syntax.Declaration():
            cx.scope.declare([node])
        case syntax.Block():
            cx.block += _nested(cx, node.statements)
        case syntax.If():
            condition = _condition(cx, node.condition)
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
        cx.stepping = True
        if node.step:
            expressions.evaluate(cx, node.step, discarded=True)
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


def _switch(cx: Context, node: syntax.Switch) -> None:
    selector = expressions.value_of(cx, node.selector)
    long_integers.require_fit(cx, selector, "a switch")
    selector = regions.as_index(cx, arithmetic.unary(cx, "+", selector))
    switch = ir.Switch([selector])
    seen: set[int | float | None] = set()
    for i, (written, _) in enumerate(node.cases):
        labels: list[ir.Expression | None] = []
        for each in written:
            labels.append(label := _label(cx, each, selector.type) if each else None)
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


def _label(cx: Context, node: syntax.Expression, type_: types.Type) -> ir.Expression:
    number = arithmetic.convert(cx, regions.as_index(cx, resolve.constant(cx, node, "a case")), type_)
    with cx.writing():
        named = expressions.value_of(cx, node)
    return named if isinstance(named, ir.Name) and named.variable.space == "const" and named.type == type_ else number


def _return(cx: Context, node: syntax.Jump) -> None:
    frame = cx.frame
    value = expressions.evaluate(cx, node.value) if node.value else None
    cx.visit(node)
    if frame.result == types.AUTO:
        found = VOID if value is None else value.type
        frame.result = Pointer(found.element) if isinstance(found, Array) else found
    if (value is None or value.type == VOID) != (frame.result == VOID):
        raise cx.fail(f"this function returns {frame.result}")
    if value is None or frame.result == VOID:
        cx.emit(ir.Return())
    elif isinstance(frame.result, Pointer):
        cx.emit(ir.Return([pointers.aim(cx, frame.returned, pointers.convert(cx, value, frame.result))]))
    else:
        result = construction.to_value(cx, value, frame.result)
        frame.function.overflows |= not long_integers.fits(result)
        cx.emit(ir.Return([result]))
