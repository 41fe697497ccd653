"""How pointers, references and images cross into a WGSL function."""

from collections.abc import Hashable
from dataclasses import astuple, replace

from wgpuops.translator import ir, layout
from wgpuops.translator.lower import (
    arithmetic,
    constants,
    long_integers,
    pointers,
    regions,
)
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.values import Address, Raw, Region, Typed, Value
from wgpuops.translator.types import I32


class Signature:
    """Splits arguments into what is known while translating, which picks the instance, and what is passed."""

    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self.key: list[Hashable] = []
        self.parameters: list[ir.Variable] = []
        self.operands: list[ir.Expression] = []
        # The caller's local variables, and what the function knows them as.
        self.regions: dict[Region, Region] = {}

    def value(self, name: str, value: ir.Expression) -> ir.Expression:
        variable = ir.Variable(name, value.type, "parameter", overflows=not long_integers.fits(value))
        self.key.append(variable.overflows)
        self.parameters.append(variable)
        self.operands.append(value)
        return ir.name(variable)

    def _offset(self, name: str, offset: ir.Expression) -> ir.Expression:
        if constants.known(offset) == 0:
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
            variable = ir.Variable(name, held.type, "pointer", overflows=held.overflows)
            self.regions[region] = replace(region, variable=variable)
            self.parameters.append(variable)
            self.operands.append(ir.Operator(held.type, (ir.name(held),), "&"))
        self.key.append((list(self.regions).index(region), region.type, astuple(region.form)))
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
        if isinstance(value, ir.Expression):
            return self.value(name, value)
        if isinstance(value, Typed):
            region = self._region(name, value.region)
            return Typed(value.type, region, self._reference(name, value.reference, region))
        if isinstance(value, Raw | Address) and value.region is not None:
            target = value.type.target if isinstance(value, Address) else value.type
            self.key.append((layout.alignment(target, "c"), isinstance(value, Address) and value.may_be_null))
            return replace(value, region=self._region(name, value.region), offset=self._offset(name, value.offset))
        if isinstance(value, Address):
            value = pointers.null(value.type)
        self.key.append(value)
        return value
