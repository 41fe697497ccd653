"""The syntax tree that all three languages share. Nodes are compared by identity."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front.tokens import Token

Attributes = dict[str, list["Expression"]]


@dataclass(eq=False)
class Node:
    at: Token


class Expression(Node):
    pass


class TypeSyntax(Node):
    pass


class Statement(Node):
    pass


@dataclass(eq=False)
class Number(Expression):
    value: int | float
    suffix: str = ""
    decimal: bool = True


@dataclass(eq=False)
class Text(Expression):
    value: str


@dataclass(eq=False)
class Name(Expression):
    """`qualifier::text<arguments>`."""

    text: str
    arguments: list[Expression | TypeSyntax] | None = None
    qualifier: Name | None = None


@dataclass(eq=False)
class Unary(Expression):
    operator: str
    operand: Expression
    postfix: bool = False


@dataclass(eq=False)
class Binary(Expression):
    operator: str
    left: Expression
    right: Expression


@dataclass(eq=False)
class Assignment(Expression):
    operator: str  # empty for `=`, "+" for `+=`
    target: Expression
    value: Expression


@dataclass(eq=False)
class Conditional(Expression):
    condition: Expression
    then: Expression
    otherwise: Expression


@dataclass(eq=False)
class Call(Expression):
    callee: Expression
    arguments: list[Expression]


@dataclass(eq=False)
class Cast(Expression):
    """`(T)x`, `T(x, y)`, `T{x, y}` and the named casts."""

    type: TypeSyntax
    arguments: list[Expression]


@dataclass(eq=False)
class Subscript(Expression):
    base: Expression
    index: Expression


@dataclass(eq=False)
class Member(Expression):
    base: Expression
    name: Name


@dataclass(eq=False)
class Braces(Expression):
    items: list[Expression]
    designators: list[str | None]


@dataclass(eq=False)
class Range(Expression):
    """`[first ... last] = value`, in braces."""

    first: Expression
    last: Expression
    value: Expression


@dataclass(eq=False)
class SizeOf(Expression):
    type: TypeSyntax


@dataclass(eq=False)
class NamedType(TypeSyntax):
    name: Name


@dataclass(eq=False)
class TypeOf(TypeSyntax):
    expression: Expression


@dataclass(eq=False)
class PointerTo(TypeSyntax):
    target: TypeSyntax
    space: str


@dataclass(eq=False)
class ReferenceTo(TypeSyntax):
    target: TypeSyntax
    constant: bool = False


class FunctionPointer(TypeSyntax):
    """Only a template's parameter may have this type."""


@dataclass(eq=False)
class ArrayOf(TypeSyntax):
    element: TypeSyntax
    length: Expression | None


@dataclass(eq=False)
class TemplateParameter(Node):
    name: str
    type: TypeSyntax | None  # None for a type parameter
    default: Expression | TypeSyntax | None


@dataclass(eq=False)
class Declaration(Statement):
    name: str
    template: list[TemplateParameter] | None = field(default=None, kw_only=True)
    # The arguments after the name of a specialisation.
    pattern: list[Expression | TypeSyntax] | None = field(default=None, kw_only=True)
    qualifiers: frozenset[str] = field(default=frozenset(), kw_only=True)
    attributes: Attributes = field(default_factory=dict, kw_only=True)


@dataclass(eq=False)
class Variable(Declaration):
    type: TypeSyntax
    initial: Expression | None = None


@dataclass(eq=False)
class Alias(Declaration):
    type: TypeSyntax


@dataclass(eq=False)
class Record(Declaration, TypeSyntax):
    members: list[Declaration]
    union: bool = False


@dataclass(eq=False)
class Enumerator(Declaration):
    """Worth `base` plus `step`."""

    base: Expression | None
    step: int


@dataclass(eq=False)
class Enumeration(Declaration, TypeSyntax):
    underlying: TypeSyntax | None
    members: list[Declaration]


@dataclass(eq=False)
class Namespace(Declaration):
    members: list[Declaration]


@dataclass(eq=False)
class Using(Declaration):
    """`using target;`, or with no name, `using namespace target;`."""

    target: Name


@dataclass(eq=False)
class Broken(Declaration):
    """A declaration that did not parse. Only the kernels that need it fail."""

    error: TranslationError


@dataclass(eq=False)
class Body:
    statements: list[Statement]
    # Names that are themselves assigned to or stepped.
    assigned: set[str]
    # A constructor's `: member(arguments)` list.
    initialisers: dict[str, list[Expression]]
    mentions: Counter[str]


@dataclass(eq=False)
class Function(Declaration):
    result: TypeSyntax
    parameters: list[Variable]
    parse_body: Callable[[], Body] | None

    @cached_property
    def body(self) -> Body:
        """Parsed on first use, so that a fault in one function leaves the others alone."""
        if self.parse_body is None:
            raise self.at.error(f"'{self.name}' is declared but never defined")
        return self.parse_body()


@dataclass(eq=False)
class Instance(Declaration):
    """`template [[host_name("name")]] kernel void function<arguments>(...);`"""

    function: Name
    parameters: list[Variable]


@dataclass(eq=False)
class Block(Statement):
    statements: list[Statement]


@dataclass(eq=False)
class Evaluate(Statement):
    expression: Expression


@dataclass(eq=False)
class If(Statement):
    condition: Expression
    then: list[Statement]
    otherwise: list[Statement]


@dataclass(eq=False)
class Loop(Statement):
    start: list[Statement]
    condition: Expression | None
    step: Expression | None
    body: list[Statement]
    tests_last: bool = False


@dataclass(eq=False)
class Switch(Statement):
    selector: Expression
    # Each run of labels (None is `default`) with the statements up to the next label.
    cases: list[tuple[list[Expression | None], list[Statement]]]
    # For each case, what the cases before it declare and it may use.
    skipped: list[list[Declaration]]


@dataclass(eq=False)
class Jump(Statement):
    keyword: str
    value: Expression | None = None


class Names:
    """What the parser must know of a name: whether it is a type, and whether `<` after it opens arguments."""

    def __init__(self, parent: Names | None = None) -> None:
        self.parent = parent
        self.kinds: dict[str, tuple[bool, bool]] = {}

    def declare(self, name: str, *, is_type: bool = False, is_template: bool = False) -> None:
        if name:
            self.kinds[name] = (is_type, is_template or self.kinds.get(name, (False, False))[1])

    def kind(self, name: str) -> tuple[bool, bool]:
        names: Names | None = self
        while names is not None:
            if name in names.kinds:
                return names.kinds[name]
            names = names.parent
        return False, False
