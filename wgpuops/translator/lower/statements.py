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
    memory,
    pointers,
    resolve,
)
from wgpuops.translator.lower.builder import Builder
from wgpuops.translator.types import VOID, Array, Pointer


def block(b: Builder, nodes: Sequence[syntax.Statement]) -> None:
    """In the present scope. WGSL refuses some unreachable code, so none is kept."""
    for node in nodes:
        if not ir.falls_through(b.block):
            return
        _statement(b, node)


def _nested(b: Builder, nodes: Sequence[syntax.Statement]) -> list[ir.Statement]:
    with b.within(), b.writing() as inner:
        block(b, nodes)
    return inner


def _condition(b: Builder, node: syntax.Expression) -> ir.Expression:
    return expressions.condition_of(b, expressions.evaluate(b, node))


def _statement(b: Builder, node: syntax.Statement) -> None:
    b.visit(node)
    match node:
        case syntax.Evaluate():
            expressions.evaluate(b, node.expression, discarded=True)
        case syntax.Variable():
            b.scope.bind(node.name, declarations.local_variable(b, node))
        case syntax.Alias(type=syntax.NamedType()) if not node.attributes:  # it may hide the name that it stands for
            b.scope.bind(node.name, resolve.type_of(b, node.type))
        case syntax.Declaration():
            b.scope.declare([node])
        case syntax.Block():
            b.block += _nested(b, node.statements)
        case syntax.If():
            condition = _condition(b, node.condition)
            if (known := constants.known(condition)) is not None:
                b.block += _nested(b, node.then if known else node.otherwise)
            else:
                b.emit(ir.If([condition], [_nested(b, node.then), _nested(b, node.otherwise)]))
        case syntax.Loop():
            with b.within():
                _loop(b, node)
        case syntax.Switch():
            _switch(b, node)
        case syntax.Jump(keyword="return"):
            _return(b, node)
        case syntax.Jump():
            if not b.frame.breakable or (node.keyword == "continue" and "loop" not in b.frame.breakable):
                raise b.fail(f"this '{node.keyword}' is not inside a loop")
            b.emit(ir.Break() if node.keyword == "break" else ir.Continue())


@contextmanager
def _inside(b: Builder, kind: str) -> Iterator[None]:
    b.frame.breakable.append(kind)
    try:
        yield
    finally:
        b.frame.breakable.pop()


def _loop(b: Builder, node: syntax.Loop) -> None:
    block(b, node.start)
    last = b.block[-1] if node.start and b.block else None
    counter = last.variable if isinstance(last, ir.Declare) and isinstance(node.start[-1], syntax.Variable) else None
    with b.writing() as test:
        condition = _condition(b, node.condition) if node.condition else constants.literal(types.BOOL, 1)
    known = constants.known(condition)
    if known == 0 and not node.tests_last:
        b.block += test
        return
    with _inside(b, "loop"):
        body = _nested(b, node.body)
    with b.within(), b.writing() as step:
        b.stepping = True
        if node.step:
            expressions.evaluate(b, node.step, discarded=True)
    leave = [] if known else [ir.If([arithmetic.negation(b, condition)], [[ir.Break()], []])]
    if node.tests_last and known == 0 and not ir.escapes(body, (ir.Break, ir.Continue)):
        b.block += body + test * ir.falls_through(body)
    elif node.tests_last:
        b.emit(ir.Loop([], [body, [*test, *leave]]))
    elif test or known:
        b.emit(ir.Loop([], [[*test, *leave, *body], step], counter))
    else:
        b.emit(ir.Loop([condition], [body, step], counter))
    if known and not ir.escapes(body, (ir.Break, ir.Return)):
        b.visit(node)
        raise b.fail("this loop never ends, which WGSL does not allow")


def _switch(b: Builder, node: syntax.Switch) -> None:
    selector = expressions.value_of(b, node.selector)
    long_integers.require_fit(b, selector, "a switch")
    selector = memory.as_index(b, arithmetic.unary(b, "+", selector))
    switch = ir.Switch([selector])
    seen: set[int | float | None] = set()
    for i, (written, _) in enumerate(node.cases):
        labels: list[ir.Expression | None] = []
        for each in written:
            labels.append(label := _label(b, each, selector.type) if each else None)
            value = None if label is None else constants.known(label)
            if value in seen:
                raise b.fail("this case appears twice")
            seen.add(value)
        # WGSL has no falling through, so a case takes a copy of those that it runs into.
        with b.within(), b.writing() as body, _inside(b, "switch"):
            block(b, node.skipped[i])
            for _, statements in node.cases[i:]:
                if not ir.falls_through(body):
                    break
                block(b, statements)
        switch.labels.append(labels)
        switch.blocks.append(body[:-1] if body and isinstance(body[-1], ir.Break) else body)
    if None not in seen:
        switch.labels.append([None])
        switch.blocks.append([])
    b.emit(switch)


def _label(b: Builder, node: syntax.Expression, type_: types.Type) -> ir.Expression:
    number = arithmetic.convert(b, memory.as_index(b, resolve.constant(b, node, "a case")), type_)
    with b.writing():
        named = expressions.value_of(b, node)
    return named if isinstance(named, ir.Name) and named.variable.space == "const" and named.type == type_ else number


def _return(b: Builder, node: syntax.Jump) -> None:
    frame = b.frame
    value = expressions.evaluate(b, node.value) if node.value else None
    b.visit(node)
    if frame.result == types.AUTO:
        found = VOID if value is None else value.type
        frame.result = Pointer(found.element) if isinstance(found, Array) else found
    if (value is None or value.type == VOID) != (frame.result == VOID):
        raise b.fail(f"this function returns {frame.result}")
    if value is None or frame.result == VOID:
        b.emit(ir.Return())
    elif isinstance(frame.result, Pointer):
        b.emit(ir.Return([pointers.aim(b, frame.returned, pointers.convert(b, value, frame.result))]))
    else:
        result = construction.to_value(b, value, frame.result)
        frame.function.overflows |= not long_integers.fits(result)
        b.emit(ir.Return([result]))
