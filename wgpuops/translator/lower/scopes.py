"""What each name means at one point of the source."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from wgpuops.translator.dialects import LIBRARY, Dialect
from wgpuops.translator.front import syntax
from wgpuops.translator.lower.values import Value
from wgpuops.translator.types import Opaque, Struct, Written

END = sys.maxsize


@dataclass(eq=False, slots=True)
class Declared:
    """A declaration that is resolved when something first uses it."""

    declaration: syntax.Declaration
    scope: Scope


@dataclass(frozen=True)
class Overloads:
    """A template's argument that names functions or another template, and the arguments that it was named with."""

    candidates: tuple[Declared, ...]
    given: tuple[Entity, ...] | None = None


@dataclass(frozen=True)
class Pack:
    items: tuple[Entity, ...]


@dataclass(frozen=True)
class Dependent(Opaque):
    """A type or value in a template that has no arguments yet.

    It is a parameter of the declaration `owner`; or the template `owner` with `arguments`; or, with no owner,
    something that says nothing about the parameters, such as `T::type`.
    """

    owner: Hashable = None
    arguments: tuple[Entity, ...] | None = None
    # It is followed by `...`.
    repeats: bool = False


class NotYetKnown(Exception):
    """Something needed the value of a Dependent."""


@dataclass(eq=False)
class Match:
    """A function with all of its template's arguments."""

    declared: Declared
    declaration: syntax.Function
    # Holds the template's parameters.
    scope: Scope
    arguments: tuple[Entity, ...]
    # Each parameter's type and declaration. Those of a pack share a declaration.
    parameters: list[Written]
    sources: list[syntax.Variable]
    result: Written
    # A standard function of halves or bfloats works in float, and its result is rounded to this.
    rounds_to: Written | None = None


class Scope:
    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        # Each entity with the index of the token that declares it.
        self.names: dict[str, list[tuple[int, Entity]]] = {}
        self.usings: list[tuple[int, Scope]] = []
        self.records: dict[syntax.Declaration, Declared] = {}
        self.dialect: Dialect = parent.dialect if parent else LIBRARY
        self.in_library: bool = parent.in_library if parent else True
        # Of the enclosing function: the names it assigns to, its object, and the frame that holds its variables.
        self.assigned: set[str] = parent.assigned if parent else set()
        self.this: Value | None = parent.this if parent else None
        self.frame: object = None
        # The class whose members these are, and its base's scope, which a template's own code cannot see into.
        self.struct: Struct | None = None
        self.base: Scope | None = None
        self.hides_base = False
        # The standard library, if this namespace adds to it.
        self.extends: Scope | None = None
        self.is_namespace = False
        # The arguments of the template that this is the scope of.
        self.arguments: tuple[Entity, ...] = ()

    def bind(self, name: str, entity: Entity, position: int = -1) -> None:
        is_template = isinstance(entity, Overloads) and entity.given is None
        entities = entity.candidates if isinstance(entity, Overloads) and is_template else [entity]
        self.names[name] = [(position, each) for each in entities]

    def own(self, name: str, position: int = END) -> list[Entity]:
        entries = self.names.get(name)
        found = [] if entries is None else [entity for declared_at, entity in entries if declared_at <= position]
        if self.extends is None:
            return found
        competes = name in self.dialect.functions or (self.dialect.exports and functions_in(found))
        return found + self.extends.find(name) if not found or competes or _are_special(found) else found

    def _shown(self, name: str, position: int) -> list[Entity]:
        """What `using namespace` brings in. The rest of the library is found last, and so never clashes."""
        return self.own(name, position) if name in self.names or name in self.dialect.functions else []

    def members(self, name: str, position: int = END, seen: tuple[Scope, ...] = ()) -> list[Entity]:
        """What `scope::name` means."""
        if found := self.own(name, position):
            return found
        if self.base is not None:
            return self.base.members(name)
        used = [each for at, each in self.usings if at <= position and each not in seen]
        return list(dict.fromkeys(entity for each in used for entity in each.members(name, position, (*seen, self))))

    def find(self, name: str, position: int = END) -> list[Entity]:
        return self.search(name, position)[0]

    def search(self, name: str, position: int = END) -> tuple[list[Entity], Scope]:
        """What `name` means here, and the scope that says so."""
        scope, used = self, list[Scope]()
        while True:
            found = scope.own(name, position) if name in scope.names or scope.extends else []
            if not found and scope.base is not None and not scope.hides_base:
                found = scope.base.members(name)
            if scope.usings:
                scope._note_usings(position, used)
            # A namespace's names appear in the nearest one that encloses both it and the `using`.
            if used and scope.is_namespace:
                inside = [x for x in used if x is not scope and (x._is_inside(scope) or scope.parent is None)]
                used = [each for each in used if each not in inside]
                if extra := [entity for each in inside for entity in each._shown(name, position)]:
                    found = list(dict.fromkeys(found + extra))
            if found or scope.parent is None:
                return found, scope
            scope = scope.parent

    def _note_usings(self, position: int, used: list[Scope]) -> None:
        for at, each in self.usings:
            if at <= position and each not in used:
                used.append(each)
                each._note_usings(position, used)

    def _is_inside(self, outer: Scope) -> bool:
        return outer in self.chain()

    def chain(self) -> list[Scope]:
        """This scope and those around it."""
        found = [self]
        while (parent := found[-1].parent) is not None:
            found.append(parent)
        return found

    def declare(self, declarations: Iterable[syntax.Declaration]) -> None:
        """A class's members and the library's functions are visible from the start."""
        for each in declarations:
            position = -1 if self.in_library or self.struct else each.at.index
            if isinstance(each, syntax.Namespace):
                self.namespace(each.name).declare(each.members)
                continue
            if isinstance(each, syntax.Using) and self.struct is None:
                self._use(each, position)
                continue
            declared = Declared(each, self)
            if isinstance(each, syntax.Broken) and each.opens:
                opened = (
                    x for x in self._through_namespaces(each.opens, END) if isinstance(x, Scope) and not x.extends
                )
                for name in [name for scope in opened for name in scope.names]:
                    self.names.setdefault(name, []).append((position, declared))
            self.names.setdefault(listed_as(each), []).append((position, declared))
            self.records[each] = declared
            if isinstance(each, syntax.Enumeration) and "scoped" not in each.qualifiers:
                self.declare(each.members)
            elif isinstance(each, syntax.Variable) and not each.name and isinstance(each.type, syntax.Record):
                for member in each.type.members or ():  # a GLSL block or a union, with no name of its own
                    self.bind(member.name, declared)

    def namespace(self, name: str) -> Scope:
        found = next((each for _, each in self.names.get(name, []) if isinstance(each, Scope)), None)
        if found is None:
            found = Scope(self)
            found.is_namespace = True
            self.bind(name, found)
        return found

    def _use(self, using: syntax.Using, position: int) -> None:
        found = self._through_namespaces(using.target, using.target.at.index)
        if using.name:
            self.names.setdefault(using.name, []).extend((position, each) for each in found)
        else:
            self.usings += [(position, each) for each in found if isinstance(each, Scope)]

    def _through_namespaces(self, name: syntax.Name, position: int) -> list[Entity]:
        if name.qualifier is None:
            return self.find(name.text, position)
        outer = self._through_namespaces(name.qualifier, position) if name.qualifier.text else [self.root()]
        return [each for scope in outer if isinstance(scope, Scope) for each in scope.members(name.text, position)]

    def root(self) -> Scope:
        return [each for each in self.chain() if each.in_library == self.in_library][-1]


def listed_as(declaration: syntax.Declaration) -> str:
    """Ordinary lookup must not find a friend, a member that is defined outside its class, or an instance."""
    if declaration.owner is not None:
        return f"{declaration.owner.text}::{declaration.name}"
    if isinstance(declaration, syntax.Instance | syntax.StaticAssert):
        return f"#{type(declaration).__name__}"
    return f"friend {declaration.name}" if "friend" in declaration.qualifiers else declaration.name


def _are_special(found: list[Entity]) -> bool:
    return all(isinstance(each, Declared) and each.declaration.pattern is not None for each in found)


def functions_in(entities: Iterable[Entity]) -> list[Declared]:
    return [each for each in entities if isinstance(each, Declared) and isinstance(each.declaration, syntax.Function)]


Entity = Declared | Overloads | Pack | Scope | Written | Value
# A template's parameters, by name.
Bindings = dict[str, Entity]
