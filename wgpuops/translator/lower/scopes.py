"""What each name means at one point of the source."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from wgpuops.translator.dialects import LIBRARY, Dialect
from wgpuops.translator.front import syntax
from wgpuops.translator.lower.values import Value
from wgpuops.translator.types import Type


@dataclass(frozen=True)
class Declared:
    """A declaration that is resolved when something first uses it."""

    declaration: syntax.Declaration
    scope: Scope
    # Those that it was named with, if it is a template's argument.
    arguments: tuple[Entity, ...] | None = None


@dataclass(frozen=True)
class Functions:
    """A template's argument that names a function, with its overloads."""

    candidates: tuple[Declared, ...]


class Scope:
    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.names: dict[str, list[Entity]] = {}
        self.usings: list[Scope] = []
        self.dialect: Dialect = parent.dialect if parent else LIBRARY
        self.in_library: bool = parent.in_library if parent else True
        # Of the enclosing function: the names it assigns to, and its object.
        self.assigned: set[str] = parent.assigned if parent else set()
        self.this: Value | None = parent.this if parent else None

    def bind(self, name: str, entity: Entity) -> None:
        self.names[name] = list(entity.candidates) if isinstance(entity, Functions) else [entity]

    def members(self, name: str, seen: tuple[Scope, ...] = ()) -> list[Entity]:
        found = self.names.get(name, [])
        for used in self.usings:
            if used not in seen and not (found and self.in_library):
                found = found + used.members(name, (*seen, self))
        return found

    def find(self, name: str) -> list[Entity]:
        scope: Scope | None = self
        while scope is not None:
            if found := scope.members(name):
                return found
            scope = scope.parent
        return []

    def declare(self, declarations: Iterable[syntax.Declaration]) -> None:
        for each in declarations:
            if isinstance(each, syntax.Namespace):
                self.namespace(each.name).declare(each.members)
            elif isinstance(each, syntax.Using):
                self._use(each)
            else:
                self.names.setdefault(each.name, []).append(Declared(each, self))
            if isinstance(each, syntax.Enumeration) and "scoped" not in each.qualifiers:
                self.declare(each.members)
            elif isinstance(each, syntax.Variable) and not each.name and isinstance(each.type, syntax.Record):
                for member in each.type.members:  # a GLSL block with no instance name
                    self.bind(member.name, Declared(each, self))

    def namespace(self, name: str) -> Scope:
        found = next((each for each in self.names.get(name, []) if isinstance(each, Scope)), None)
        if found is None:
            found = Scope(self)
            found.usings = [each for each in self.find(name) if isinstance(each, Scope) and each.in_library]
            self.bind(name, found)
        return found

    def _use(self, using: syntax.Using) -> None:
        found = self._through_namespaces(using.target)
        if using.name:
            self.names.setdefault(using.name, []).extend(found)
        else:
            self.usings += [each for each in found if isinstance(each, Scope) and not each.in_library]

    def _through_namespaces(self, name: syntax.Name) -> list[Entity]:
        if name.qualifier is None or not name.qualifier.text:
            return self.find(name.text)
        outer = self._through_namespaces(name.qualifier)
        return [each for scope in outer if isinstance(scope, Scope) for each in scope.members(name.text)]


Entity = Declared | Functions | Scope | Type | Value
