"""The state of one kernel's lowering.

Lowering is optimistic. When it meets something that an earlier choice cannot serve, such as a cast of a pointer
into a buffer that was given its own type, it notes that in `Facts`, and the kernel is lowered again.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from wgpuops.translator import ir, limits, types
from wgpuops.translator.dialects import Dialect
from wgpuops.translator.errors import Mismatch, TranslationError
from wgpuops.translator.front import syntax
from wgpuops.translator.front.tokens import Token
from wgpuops.translator.lower.scopes import Declared, Entity, Scope
from wgpuops.translator.lower.values import Form, Region, Target, Value
from wgpuops.translator.names import Namer
from wgpuops.translator.types import Field, Qualifiers, Scalar, Struct, Type, Written

if TYPE_CHECKING:
    from wgpuops.translator.lower.arguments import Arguments

UINT3 = types.Vector(types.U32, 3)


@dataclass
class Facts:
    forms: defaultdict[Hashable, Form] = field(default_factory=lambda: defaultdict(Form))
    # Specialisation constants whose values the translation needs.
    baked: set[str] = field(default_factory=set)
    # Function constants that the kernel may ask about, and do without.
    optional: set[str] = field(default_factory=set)
    # Argument position -> the first argument of those that lie end to end in one binding.
    packed: dict[int, int] = field(default_factory=dict)
    # Likewise for variables: each one's key -> the keys and sizes of all that share an array with it.
    pools: dict[Hashable, dict[Hashable, int]] = field(default_factory=dict)
    texels: dict[int, Scalar] = field(default_factory=dict)
    # For each of CUDA's textures: the type of a texel, and how many axes it has.
    textures: dict[Hashable, tuple[Type, int]] = field(default_factory=dict)
    # Pointer variables that a function may change through a reference.
    movable: set[Hashable] = field(default_factory=set)
    # What CUDA's dynamic shared memory is first used as, which is seldom what it is declared as.
    dynamic_element: Type | None = None
    # The variables that the host sets and the kernel uses.
    symbols: set[Declared] = field(default_factory=set)
    revision: int = 0
    steps: int = 0


@dataclass
class Frame:
    """The function being written."""

    function: ir.Function
    result: Written
    # The thread ids it uses. Outside the entry point they are parameters, which keeps them uniform.
    ids: dict[str, ir.Variable] = field(default_factory=dict)
    returned: Target = field(default_factory=Target)
    # The enclosing "loop"s and "switch"es.
    breakable: list[str] = field(default_factory=list)
    # Its name in the source, and where it first calls itself.
    name: str = ""
    recursion: Token | None = None
    # The variables that its `return`s name.
    returned_variables: set[object] = field(default_factory=set)


@dataclass
class Class:
    """Where a struct comes from. Its members are filled in when something first needs them."""

    # The template, or the struct's only declaration.
    declared: Declared
    arguments: tuple[Entity, ...]
    # The definition that those select, and the scope of its members.
    declaration: syntax.Record | None = None
    scope: Scope | None = None
    base: Struct | None = None
    is_complete: bool = False


@dataclass
class Known:
    """What has been worked out about a source's types and templates, which holds for all of its kernels."""

    classes: dict[Struct, Class] = field(default_factory=dict)
    results: dict[Hashable, Any] = field(default_factory=dict)


def _plain(name: str) -> str:
    """`reduce<float, 4>` as `reduce_float_4`."""
    return "_".join(re.findall(r"\w+", name)) if re.search(r"[<(:]", name) else name


class Context(ABC):
    arguments: Arguments

    def __init__(self, kernel: Declared, name: str, library: Scope, facts: Facts, known: Known) -> None:
        self.at: Token = kernel.declaration.at
        self.scope, self.standard, self.facts = kernel.scope, library, facts
        # The kernel's own, even while the library's code is lowered.
        self.language, self.global_scope = kernel.scope.dialect, kernel.scope.root()
        # Where float stands in for double, and what each temporary float was made from.
        self.stray_doubles: set[Token] = set()
        self.snapshots: dict[ir.Variable, ir.Expression] = {}
        self.namer = Namer()
        self.entry = self.frame = Frame(ir.Function(self.namer.claim(_plain(name)), types.VOID), types.VOID)
        # What the entry point does before the kernel's own code.
        self.prologue: list[ir.Statement] = []
        self.block = self.entry.function.body
        self.resolved: dict[Hashable, Entity] = {}
        self.known = known
        # What the pointers in each field of a struct point into.
        self.targets: defaultdict[Field, Target] = defaultdict(Target)
        self.instances: dict[Hashable, Frame] = {}
        self.pools: dict[Hashable, Region] = {}
        self.in_progress: list[Hashable] = []
        self.overrides: dict[ir.Variable, str] = {}
        self.given_constants: set[str] = set()
        self.workgroup: list[ir.Expression] = []
        self.subgroup_size = self.dialect.subgroup_size
        # The width of the device's own subgroups, if the translation may count on it.
        self.native_size = 0
        self.uses_subgroups = False
        self.device_fence: Token | None = None
        self.uses_buffer_atomics = self.orders_buffers = False
        # The buffers whose length the kernel asks for.
        self.sized: set[Region] = set()
        # In `decltype` or `sizeof`.
        self.unevaluated = False
        # The functions being inlined, and those whose calls are now on a side of `?:` that is lowered for its type
        # alone. A constexpr function's recursion ends only because those calls are not followed.
        self.inlining: frozenset[object] = frozenset()
        self.unreached: frozenset[object] = frozenset()
        self.block_type = Struct("Arguments", is_uniform=True)
        self.parameters = ir.Variable(self.namer.claim("args"), self.block_type, "uniform")
        self.active = ir.Variable(self.namer.claim("running"), types.BOOL, "private", ir.Literal(types.BOOL, 1))
        self._field_namer = Namer()
        self._fields: dict[Hashable, ir.Member] = {}

    @abstractmethod
    def call(self, name: str, *arguments: Value, given: list[Entity] | None = None) -> ir.Expression:
        """Calls a function of the standard library."""

    @abstractmethod
    def evaluate(self, node: syntax.Expression) -> Value:
        """Lowers an expression."""

    @abstractmethod
    def constant(self, node: syntax.Expression, what: str) -> ir.Literal:
        """The value of a constant expression."""

    def integer(self, node: syntax.Expression, what: str) -> int:
        value = self.constant(node, what).value
        if isinstance(value, float):
            raise self.fail(f"{what} must be an integer")
        return value

    def attribute(self, attributes: syntax.Attributes, name: str) -> int | None:
        values = [self.integer(each, f"'{name}'") for each in attributes.get(name, ())]
        if values and min(values) < 0:
            raise self.fail(f"'{name}' cannot be negative")
        return max(values, default=None)

    def inner_scope(self, parent: Scope) -> Scope:
        """One for variables of the function being written."""
        scope = Scope(parent)
        scope.frame = self.frame
        return scope

    @contextmanager
    def pretending(self, unevaluated: bool = True) -> Iterator[list[ir.Statement]]:
        """Code that is lowered only for its type, or for its constant value."""
        outer, self.unevaluated = self.unevaluated, unevaluated
        try:
            with self.writing() as steps:
                yield steps
        finally:
            self.unevaluated = outer

    def mismatch(self, reason: str) -> TranslationError:
        return self.at.error(reason, Mismatch)

    @property
    def is_native(self) -> bool:
        """Whether subgroup functions are the device's own."""
        return self.native_size == self.subgroup_size

    @property
    def dialect(self) -> Dialect:
        return self.scope.dialect

    def in_type(self, qualifiers: Qualifiers) -> Qualifiers:
        """Those of a place that show in the type of a pointer or reference to it."""
        return qualifiers if self.language.has_address_spaces else replace(qualifiers, space="")

    def barrier(self, subgroup: bool) -> None:
        self.frame.function.barrier = barrier = ir.Barrier(at=self.at, subgroup=subgroup)
        self.emit(barrier)
        self.frame.function.pure = False

    def fail(self, reason: str) -> TranslationError:
        return self.at.error(reason)

    def visit(self, node: syntax.Node) -> None:
        """Errors point at the user's code, never into the standard library."""
        if not self.scope.in_library:
            self.at = node.at
        self.facts.steps += 1
        if self.facts.steps > limits.LOWERING_STEPS:
            raise self.fail(f"this kernel expands past the limit of {limits.LOWERING_STEPS} expressions")

    def revise(self) -> None:
        self.facts.revision += 1

    def emit(self, statement: ir.Statement) -> None:
        self.block.append(statement)

    @contextmanager
    def writing(self, block: list[ir.Statement] | None = None) -> Iterator[list[ir.Statement]]:
        outer, self.block = self.block, [] if block is None else block
        try:
            yield self.block
        finally:
            self.block = outer

    @contextmanager
    def within(self, scope: Scope | None = None, frame: Frame | None = None) -> Iterator[Scope]:
        """In `scope`, or a new one inside the present one."""
        outer = self.scope, self.frame, self.at
        self.frame = frame or self.frame
        self.scope = scope or self.inner_scope(self.scope)
        try:
            yield self.scope
        finally:
            self.scope, self.frame, self.at = outer

    @contextmanager
    def resolving(self, key: Hashable, complaint: str) -> Iterator[None]:
        if key in self.in_progress:
            raise self.fail(complaint)
        if len(self.in_progress) >= limits.CALL_DEPTH:
            raise self.fail(f"calls and templates nest deeper than the limit of {limits.CALL_DEPTH}")
        self.in_progress.append(key)
        try:
            yield
        except Mismatch as error:  # an error inside a definition does not merely rule it out
            raise TranslationError(*error.args) from None
        finally:
            self.in_progress.pop()

    def temporary(self, type_: Type, name: str, value: ir.Expression | None = None) -> ir.Variable:
        variable = ir.Variable(name, type_, temporary=True)
        self.emit(ir.Declare([] if value is None else [value], variable=variable))
        if value is not None and type_ in (types.F32, types.STRAY_DOUBLE):
            self.snapshots[variable] = value
        return variable

    def thread_id(self, name: str) -> ir.Expression:
        if name not in self.frame.ids:
            type_ = types.U32 if name == "local_index" else UINT3
            self.frame.ids[name] = ir.Variable(name, type_, "parameter", is_id=True)
        return ir.name(self.frame.ids[name])

    def parameter(self, name: str, type_: Type, key: Hashable = None) -> ir.Member:
        """A field of the kernel's one uniform."""
        if (name, key) not in self._fields:
            wgsl_name = self._field_namer.claim(name)
            self.block_type.fields.append(types.Field(name, type_, wgsl_name))
            self._fields[name, key] = ir.Member(type_, (ir.name(self.parameters),), wgsl_name)
        return self._fields[name, key]

    def grid_parameter(self, name: str) -> ir.Member:
        return self.parameter(name, types.U32 if name in ("axes", "runtime_zero") else UINT3)

    @contextmanager
    def following(self, inlining: frozenset[object], unreached: frozenset[object]) -> Iterator[None]:
        outer = self.inlining, self.unreached
        self.inlining, self.unreached = inlining, unreached
        try:
            yield
        finally:
            self.inlining, self.unreached = outer

    def has_grid_parameter(self, name: str) -> bool:
        return (name, None) in self._fields

    def group_size(self) -> ir.Expression:
        sizes = [each if each.type == types.U32 else ir.Convert(types.U32, (each,)) for each in self.workgroup]
        return ir.Construct(UINT3, tuple(sizes))
