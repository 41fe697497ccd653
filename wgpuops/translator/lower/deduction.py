"""Deduces a template's arguments by matching the types that it writes against those that it is given."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from wgpuops.translator import ir, types
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import constants
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.scopes import Bindings, Dependent, Entity, Pack
from wgpuops.translator.types import (
    F32,
    U64,
    Array,
    FunctionType,
    Image,
    Matrix,
    Pointer,
    Qualified,
    Qualifiers,
    Reference,
    Struct,
    Type,
    Vector,
    Written,
)


def same(left: Entity | None, right: Entity | None) -> bool:
    if isinstance(left, ir.Literal) and isinstance(right, ir.Literal):
        return left.value == right.value
    if isinstance(left, Pack) and isinstance(right, Pack):
        return len(left.items) == len(right.items) and all(map(same, left.items, right.items))
    return left == right


def flattened(arguments: Iterable[Entity]) -> list[Entity]:
    return [item for each in arguments for item in (each.items if isinstance(each, Pack) else [each])]


def parts(cx: Context, entity: Entity) -> tuple[Hashable, Sequence[Entity]]:
    """The template that a type is an instance of, and its arguments."""
    match entity:
        case Vector():
            return "packed_vec" if entity.packed else "vec", (entity.scalar, constants.integer(entity.width))
        case Matrix():
            return "matrix", (entity.scalar, constants.integer(entity.columns), constants.integer(entity.rows))
        case Array():
            return "array" if entity.is_class else "[]", (entity.element, ir.Literal(U64, entity.length or 0))
        case Image():
            return f"texture{entity.dimensions - entity.layered}d{'_array' * entity.layered}", (entity.scalar or F32,)
        case Struct():
            return cx.known.classes[entity].declared, flattened(cx.known.classes[entity].arguments)
        case FunctionType():
            return "()", (entity.result, *entity.parameters)
        case Dependent(arguments=tuple(arguments)):
            return entity.owner, flattened(arguments)
    return None, ()


def parameters_in(pattern: Entity, owner: object) -> set[str]:
    """Those of this template's parameters that the pattern can deduce."""
    match pattern:
        case Dependent(arguments=None):
            return {pattern.name} if pattern.owner is owner else set()
        case Dependent(arguments=tuple(inner)) | Pack(items=inner):
            return {name for each in inner for name in parameters_in(each, owner)}
        case FunctionType():
            return parameters_in(Pack((pattern.result, *pattern.parameters)), owner)
        case Qualified():
            return parameters_in(pattern.type, owner)
        case Pointer() | Reference():
            return parameters_in(pattern.target, owner)
    return set()


class Deduction:
    """`owner` is the template's declaration. Parameters of any other template count as types like any other."""

    def __init__(self, cx: Context, owner: syntax.Declaration, found: Bindings | None = None) -> None:
        self.cx, self.owner, self.found = cx, owner, dict(found or {})
        self.given = frozenset(self.found)
        self._packs = {each.name for each in owner.template or () if each.is_pack}

    def exactly(self, pattern: Entity, actual: Entity) -> bool:
        if isinstance(pattern, Dependent) and pattern.owner is None:
            return True
        if isinstance(pattern, Dependent) and pattern.arguments is None and pattern.owner is self.owner:
            if isinstance(actual, Dependent) and actual.repeats:
                return False
            return same(self.found.setdefault(pattern.name, actual), actual)
        if isinstance(pattern, Qualified):
            if not isinstance(actual, Written) or isinstance(actual, Reference):
                return False
            return self.qualified(pattern.type, pattern.qualifiers, *types.split(actual))
        if isinstance(pattern, Pointer | Reference):
            is_alike = (
                type(actual) is type(pattern)
                and actual != types.NULLPTR
                and getattr(actual, "rvalue", 0) == getattr(pattern, "rvalue", 0)
            )
            assert isinstance(actual, Pointer | Reference) or not is_alike
            return is_alike and self.qualified(pattern.target, pattern.qualifiers, *_target(actual))
        if not isinstance(pattern, Dependent | FunctionType) or parts(self.cx, pattern)[0] is None:
            return same(pattern, actual)
        (wanted, patterns), (template, arguments) = parts(self.cx, pattern), parts(self.cx, actual)
        return wanted == template and self.each(patterns, arguments, self.exactly)

    def qualified(self, pattern: Type, asked: Qualifiers, actual: Type, has: Qualifiers, may_add: bool = False) -> bool:
        """What the pattern asks for is taken off, and the rest is deduced. A reference or pointer may add `const`."""
        if not asked.reaches(has) or not (may_add or has.includes(asked)):
            return False
        left = Qualifiers(has.const and not asked.const, has.volatile and not asked.volatile)
        return self.exactly(pattern, types.qualified(actual, left))

    def each(self, patterns: Sequence[Entity], actuals: Sequence[Any], match: Callable[[Entity, Any], bool]) -> bool:
        """A last pattern that repeats takes all that remain, and gathers what it deduces into packs."""
        last = patterns[-1] if patterns else None
        if not (isinstance(last, Dependent) and last.repeats and last.arguments):
            return len(patterns) == len(actuals) and all(map(match, patterns, actuals))
        fixed, pattern = len(patterns) - 1, last.arguments[0]
        if len(actuals) < fixed or not all(map(match, patterns[:fixed], actuals)):
            return False
        names = parameters_in(pattern, self.owner) & self._packs
        earlier = {name: self.found.pop(name, None) for name in names}
        gathered: dict[str, list[Entity]] = {name: [] for name in names}
        for position, actual in enumerate(actuals[fixed:]):
            if isinstance(actual, Dependent) and actual.repeats and actual.arguments:
                actual = actual.arguments[0]
            given = {n: p.items for n, p in earlier.items() if isinstance(p, Pack) and n in self.given}
            self.found |= {name: items[position] for name, items in given.items() if position < len(items)}
            if not (names and names <= self.found.keys() and given) and not match(pattern, actual):
                return False
            for name, items in gathered.items():
                items.append(self.found.pop(name))
        self.found |= {name: Pack(tuple(items)) for name, items in gathered.items()}
        return all(pack is None or name in self.given or same(pack, self.found[name]) for name, pack in earlier.items())


def _target(pointer: Entity) -> tuple[Type, Qualifiers]:
    assert isinstance(pointer, Pointer | Reference)
    return pointer.target, pointer.qualifiers
