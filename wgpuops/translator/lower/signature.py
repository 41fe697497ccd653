"""How pointers, references and images cross into a WGSL function."""

from collections.abc import Hashable
from dataclasses import replace

from wgpuops.translator import ir, types
from wgpuops.translator.lower import arithmetic, classes, constants, memory, pointers, regions
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.values import (
    Address,
    Chosen,
    Closure,
    Cursor,
    Fixed,
    Place,
    Raw,
    Region,
    Target,
    Typed,
    Value,
)
from wgpuops.translator.types import I32


class Signature:
    """Splits arguments into what is known while translating, which picks the instance, and what is passed."""

    def __init__(self, cx: Context, may_recur: bool) -> None:
        # A function that calls itself must get the same instance for a pointer that has moved.
        self._may_recur = may_recur
        self.cx = cx
        self.key: list[Hashable] = []
        self.parameters: list[ir.Variable] = []
        self.operands: list[ir.Expression] = []
        # The caller's local variables, and what the function knows them as.
        self.regions: dict[Region, Region] = {}

    def value(self, name: str, value: ir.Expression) -> ir.Expression:
        variable = ir.Variable(name, value.type, "parameter")
        self.parameters.append(variable)
        self.operands.append(value)
        return ir.name(variable)

    def _offset(self, name: str, offset: ir.Expression) -> ir.Expression:
        if constants.known(offset) == 0 and not self._may_recur:
            self.key.append("zero")
            return regions.ZERO
        return self.value(f"{name}_offset", arithmetic.convert(self.cx, offset, I32))

    def _region(self, name: str, region: Region) -> Region:
        if not region.variable.is_local:
            self.key.append(region)
            return region
        if region not in self.regions:
            held = region.variable
            held.written = True
            variable = ir.Variable(name, held.type, "pointer")
            self.regions[region] = replace(region, variable=variable)
            self.parameters.append(variable)
            self.operands.append(ir.Operator(held.type, (ir.name(held),), "&"))
        self.key.append((list(self.regions).index(region), region.type, *vars(region.form).values()))
        return self.regions[region]

    def _reference(self, name: str, reference: ir.Expression, region: Region) -> ir.Expression:
        if not isinstance(reference, ir.Member | ir.Index):
            return ir.name(region.variable)
        self.key.append(reference.name if isinstance(reference, ir.Member) else "[]")
        base, *index = reference.operands
        inner = self._reference(name, base, region)
        indices = [self.value(f"{name}_index", arithmetic.convert(self.cx, each, I32)) for each in index]
        return replace(reference, operands=(inner, *indices))

    def add(self, name: str, value: Value) -> Value:
        """The argument as the function sees it."""
        self.key.append(type(value).__name__ if not isinstance(value, ir.Expression) else "value")
        is_located = isinstance(value, Raw) and classes.stands_for_heir(self.cx, value.type)
        if isinstance(value, ir.Expression | Place) and types.is_empty(value.type) and not is_located:
            self.key[-1] = "empty"
            zero = constants.zero(value.type)
            return zero if isinstance(value, ir.Expression) else Fixed(value.type, zero, value.qualifiers)
        if isinstance(value, ir.Expression):
            return self.value(name, value)
        if isinstance(value, Closure):
            return replace(value, captures=tuple((key, self.add(key, each)) for key, each in value.captures))
        if isinstance(value, Fixed) and constants.is_static(value.value):
            self.key.append(value)
            return value
        if isinstance(value, Fixed):
            return replace(value, value=self.value(name, value.value))
        if isinstance(value, Chosen):
            return self.add(name, memory.target_of(self.cx, memory.address_of(self.cx, value)))
        if isinstance(value, Cursor):
            holder, target = self._region(name, value.holder), value.target
            if target.region is not None and target.region.variable.is_local:
                target = Target(self._region(name, target.region))
            self.key.append(None if target is not value.target else target.region or target)
            return Cursor(value.type, target, self._reference(name, value.offset, holder), holder)
        if isinstance(value, Typed):
            region = self._region(name, value.region)
            return Typed(value.type, region, self._reference(name, value.reference, region), value.qualifiers)
        if isinstance(value, Address) and self._may_recur:
            value = replace(value, may_be_null=True)
        if isinstance(value, Raw | Address) and value.region is not None:
            pointee = value.type.target if isinstance(value, Address) else value.type
            qualifiers = value.type.qualifiers if isinstance(value, Address) else value.qualifiers
            self.key.append((pointee, qualifiers.alignment, isinstance(value, Address) and value.may_be_null))
            return replace(value, region=self._region(name, value.region), offset=self._offset(name, value.offset))
        if isinstance(value, Address):
            value = pointers.null(value.type)
        self.key.append(value)
        return value
