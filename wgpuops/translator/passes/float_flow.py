"""Where each float of a module may have come from, in any order of its statements and through any call."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from wgpuops.translator import ir, types
from wgpuops.translator.lower import constants, regions

# These keep the search linear in the kernel's size.
_MOST_ITEMS = 8
_MOST_ORIGINS = 128


def is_float(value: ir.Expression) -> bool:
    scalar = types.scalar_of(value.type)
    return scalar is not None and scalar.kind == "float"


def bare(value: ir.Expression) -> ir.Expression:
    """Without conversions between floats, or a scalar's spreading over lanes."""
    while isinstance(value, ir.Convert | ir.Construct) and len(value.operands) == 1 and is_float(value.operands[0]):
        value = value.operands[0]
    return constants.definition(value)


def _pointee(value: ir.Expression) -> ir.Expression:
    return value.operands[0] if isinstance(value, ir.Operator) and ir.is_address(value) else value


def _structs_in(type_: types.Type) -> set[types.Struct]:
    if isinstance(type_, types.Struct):
        return {type_}.union(*(_structs_in(each.type) for each in type_.fields))
    return _structs_in(type_.element) if isinstance(type_, types.Array) else set()


class Flow:
    def __init__(self, module: ir.Module) -> None:
        # Those that compute a float.
        self.statements: list[ir.Statement] = []
        self.definitions: defaultdict[Hashable, list[ir.Expression]] = defaultdict(list)
        # A driver hands a value stored in a buffer to the loads after it, so a store counts once there is one.
        self._unread: defaultdict[ir.Variable, list[list[ir.Expression]]] = defaultdict(list)
        self._origins_of: dict[Hashable, list[ir.Expression]] = {}
        pointers = (each for function in module.functions for each in function.parameters if each.space == "pointer")
        # One of these goes by several names, so a member of any stands for that member of all.
        self.aliased = set[types.Struct]().union(*(_structs_in(each.type) for each in pointers))
        for function in module.functions:
            for statement in ir.statements(function.body):
                self._note(function, statement)

    def key(self, value: ir.Expression) -> Hashable:
        """What stands for a variable, a member or any element of an array, or a function's result."""
        if isinstance(value, ir.Name):
            return value.variable
        if isinstance(value, ir.Member) and isinstance(struct := value.operands[0].type, types.Struct):
            owner = struct if struct in self.aliased else self.key(value.operands[0])
            return owner and (owner, value.name)
        if isinstance(value, ir.Member | ir.Index):
            return self.key(value.operands[0])
        return value.function if isinstance(value, ir.Call) and isinstance(value.function, ir.Function) else None

    def _define(self, key: Hashable, value: ir.Expression) -> None:
        """A struct defines each of its members too."""
        self.definitions[key].append(value)
        type_ = value.type
        if isinstance(type_, types.Struct) and type_ not in self.aliased:
            for each in type_.fields:
                self._define((key, each.wgsl_name), regions.field_of(value, each))
        elif isinstance(type_, types.Array) and _structs_in(type_) - self.aliased:
            first = ir.Index(type_.element, (value, constants.integer(0)))
            listed = value.operands or [constants.zero(type_.element)] if isinstance(value, ir.Construct) else [first]
            for item in listed[:_MOST_ITEMS]:
                self._define(key, item)

    def _note(self, function: ir.Function, statement: ir.Statement) -> None:
        values = statement.values
        for each in ir.subexpressions(values[1:] if isinstance(statement, ir.Assign) else values):
            if isinstance(each, ir.Name):
                for target, stored in self._unread.pop(each.variable, []):
                    self._define(self.key(target), stored)
        if isinstance(statement, ir.Declare):
            self._define(statement.variable, values[0] if values else constants.zero(statement.variable.type))
        elif isinstance(statement, ir.Return) and values:
            self._define(function, values[0])
        elif isinstance(statement, ir.Assign) and (root := ir.root(values[0])):
            if root.space == "storage":
                self._unread[root].append(values)
            else:
                self._define(self.key(values[0]), values[1])
        inside = ir.subexpressions(values)
        for each in inside:
            if isinstance(each, ir.Call) and isinstance(each.function, ir.Function):
                for parameter, operand in zip(each.function.parameters, each.operands, strict=True):
                    self._define(parameter, operand)
                    if parameter.space == "pointer" and (place := self.key(_pointee(operand))):
                        self._define(place, ir.Name(parameter.type, parameter))
        if any(is_float(each) for each in inside if not isinstance(each, ir.Name | ir.Member | ir.Index)):
            self.statements.append(statement)

    def _copied(self, value: ir.Expression) -> Sequence[ir.Expression]:
        """What it may be a copy of, or take a lane or an element from."""
        if key := self.key(value):
            return self.definitions.get(key, [])[:_MOST_ORIGINS]
        if isinstance(value, ir.Construct):
            return value.operands[:_MOST_ORIGINS]
        if isinstance(value, ir.Call) and value.function in ("select", "bitcast"):
            return value.operands[:2]
        if isinstance(value, ir.Convert) and not any(map(is_float, (value, *value.operands))):
            return value.operands
        return value.operands[:1] if isinstance(value, ir.Member | ir.Index) else ()

    def origins(self, value: ir.Expression) -> list[ir.Expression]:
        """The value, then all that it may have come from by copying alone, nearest first."""
        value = bare(value)
        key = self.key(value) or value
        if key not in self._origins_of:
            found, seen = [value], {value}
            for each in found:
                for source in map(bare, map(_pointee, self._copied(each))):
                    if source not in seen:
                        seen.add(source)
                        found.append(source)
                if len(found) > _MOST_ORIGINS:
                    break
            self._origins_of[key] = found[1:]
        return [value, *self._origins_of[key]]
