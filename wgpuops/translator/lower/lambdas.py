"""A lambda is a function, and the values that it captured, which travel with it as arguments."""

from collections.abc import Hashable
from dataclasses import replace

from wgpuops.translator import ir
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import constants, construction, conversions, memory, pointers
from wgpuops.translator.lower.context import Class, Context
from wgpuops.translator.lower.scopes import Declared, Pack, Scope
from wgpuops.translator.lower.values import Closure, Fixed, Place, Value
from wgpuops.translator.types import THREAD, Pointer, Struct


def closure(cx: Context, node: syntax.Lambda) -> Closure:
    wanted = {name: (by_reference, start) for name, by_reference, start in node.captures}
    if node.default:
        own = {each.name for each in node.function.parameters}
        wanted = {name: (node.default == "&", None) for name in node.function.body.mentions if name not in own} | wanted
    captures: list[tuple[str, Value]] = []
    copied = set()
    for name, (by_reference, start) in wanted.items():
        found, home = cx.scope.search(name)
        value = cx.evaluate(start) if start else found[0] if found and home.frame is not None else None
        if isinstance(value, Pack) and any(isinstance(each, Value) for each in value.items):
            raise cx.fail("a lambda cannot capture a parameter pack")
        if isinstance(value, Value):
            is_changed = "mutable" in node.function.qualifiers
            captures.append((name, value if by_reference else _copy(cx, node, name, value, is_changed)))
            copied |= set() if by_reference else {name}
    if cx.scope.this is not None and (node.default or "this" in wanted):
        captures.append(("#this", cx.scope.this))
    type_, scope = Struct("lambda"), Scope(cx.scope)
    scope.declare([node.function])
    origin = Declared(syntax.Record(node.at, "lambda", []), cx.scope)
    cx.known.classes[type_] = Class(origin, (), None, scope, None, is_complete=True)
    return Closure(type_, tuple(captures), frozenset(copied), "mutable" in node.function.qualifiers)


def _copy(cx: Context, key: Hashable, name: str, value: Value, is_changed: bool) -> Value:
    if isinstance(value, Closure):
        return copy(cx, key, value)
    if isinstance(value.type, Pointer) and (address := memory.as_address(cx, value)):
        return pointers.cursor(cx, name, address)
    if (
        isinstance(value, Fixed)
        and constants.is_static(value.value)
        and not construction.has_special(cx, value.type, False)
    ):
        return replace(value, qualifiers=replace(value.qualifiers, const=value.qualifiers.const or not is_changed))
    if not isinstance(value, Place | ir.Expression):
        return value
    place = memory.new_local(cx, (key, name), name, value.type, construction.to_value(cx, value, value.type))
    return replace(place, qualifiers=replace(THREAD, const=not is_changed or conversions.qualifiers_of(value).const))


def copy(cx: Context, key: Hashable, value: Closure) -> Closure:
    """Only what a mutable lambda can change, or what has a copy constructor, needs a copy of its own."""
    captures = []
    for name, each in value.captures:
        is_needed = value.is_mutable or construction.has_special(cx, each.type, assigning=False)
        is_copied = is_needed and name in value.copied and not value.is_temporary
        captures.append((name, _copy(cx, key, name, each, value.is_mutable) if is_copied else each))
    return replace(value, captures=tuple(captures), is_temporary=False)
