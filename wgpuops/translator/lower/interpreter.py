"""Runs lowered code whose inputs are all known, as C++ does for a constant expression."""

from collections.abc import Callable, Sequence
from typing import Any

from wgpuops.translator import ir, layout, limits, types
from wgpuops.translator.lower import constants, vectors
from wgpuops.translator.types import I32, Array, Matrix, Pointer, Scalar, Struct, Type, Vector


class _Unknown(Exception):
    pass


def evaluate(steps: Sequence[ir.Statement], value: ir.Expression) -> ir.Expression | None:
    """The value after these steps, if they read nothing unknown and change nothing but their own variables."""
    machine = _Machine()
    try:
        machine.run(steps)
        return _expression(value.type, machine.value(value))
    except (_Unknown, IndexError, TypeError):
        return None


def _expression(type_: Type, value: Any) -> ir.Expression:
    if isinstance(type_, Scalar):
        return constants.literal(type_, value)
    if isinstance(type_, Vector):
        return vectors.constant(type_, value)
    if not isinstance(type_, Struct | Array) or any(isinstance(each, Pointer) for each in _inner(type_)):
        raise _Unknown
    return ir.Construct(type_, tuple(map(_expression, _inner(type_), value)))


def _inner(type_: Type) -> list[Type]:
    if isinstance(type_, Matrix) or (isinstance(type_, Vector) and vectors.is_wide(type_)):
        raise _Unknown
    return [each for _, each in layout.children(type_, "c")]


def _zero(type_: Type) -> Any:
    return 0 if isinstance(type_, Scalar | Pointer) else [_zero(each) for each in _inner(type_)]


def _copy(value: Any) -> Any:
    return [_copy(each) for each in value] if isinstance(value, list) else value


def _lanewise(function: Callable[..., Any], *operands: Any) -> Any:
    width = max((len(each) for each in operands if isinstance(each, list)), default=0)
    spread = (each if isinstance(each, list) else [each] * width for each in operands)
    return list(map(function, *spread)) if width else function(*operands)


def _held(type_: Type, number: Any) -> Any:
    """As WGSL holds it: narrow types are brought into range by operations of their own."""
    scalar = types.scalar_of(type_) or I32
    if number is None:
        raise _Unknown
    is_wide = scalar.bits == 64 or scalar is types.STRAY_DOUBLE
    return constants.literal(scalar if is_wide else types.held_in(scalar), number).value


class _Machine:
    def __init__(self) -> None:
        # Each variable is a list and a position in it, as is a pointer to one.
        self.variables: dict[ir.Variable, tuple[list[Any], int]] = {}
        self.result: Any = None
        self.steps = 0

    def run(self, block: Sequence[ir.Statement]) -> type[ir.Statement] | None:
        """Gives the kind of jump that left the block."""
        for statement in block:
            self.steps += 1
            if self.steps > limits.CONSTANT_STEPS:
                raise _Unknown
            if jump := self._statement(statement):
                return jump
        return None

    def _statement(self, statement: ir.Statement) -> type[ir.Statement] | None:
        values, blocks = statement.values, statement.blocks
        match statement:
            case ir.Declare():
                start = _copy(self.value(values[0])) if values else _zero(statement.variable.type)
                self.variables[statement.variable] = ([start], 0)
            case ir.Assign():
                new, (holder, position) = _copy(self.value(values[1])), self._place(values[0])
                holder[position] = new
            case ir.Evaluate():
                self.value(values[0])
            case ir.If():
                return self.run(blocks[not self.value(values[0])])
            case ir.Loop():
                while not values or self.value(values[0]):
                    self.steps += 1
                    jump = self.run(blocks[0])
                    jump = self.run(blocks[1]) if jump in (None, ir.Continue) else jump
                    if jump or self.steps > limits.CONSTANT_STEPS:
                        return self._ended(jump)
            case ir.Switch():
                labels = [[each and self.value(each) for each in case] for case in statement.labels]
                selector = self.value(values[0])
                chosen = selector if any(selector in each for each in labels) else None
                return self._ended(self.run(blocks[[chosen in each for each in labels].index(True)]) or ir.Break)
            case ir.Return() | ir.Break() | ir.Continue():
                self.result = self.value(values[0]) if values else None
                return type(statement)
            case _:
                raise _Unknown
        return None

    def _ended(self, jump: type[ir.Statement] | None) -> type[ir.Statement] | None:
        if jump is None:
            raise _Unknown
        return None if jump is ir.Break else jump

    def _place(self, reference: ir.Expression) -> tuple[list[Any], int]:
        if isinstance(reference, ir.Name) and reference.variable in self.variables:
            return self.variables[reference.variable]
        if not isinstance(reference, ir.Member | ir.Index) or ir.root(reference) not in self.variables:
            raise _Unknown
        return self.value(reference.operands[0]), self._positions(reference)[0]

    def _positions(self, part: ir.Member | ir.Index) -> list[int]:
        whole = part.operands[0].type
        if isinstance(part, ir.Index):
            if (position := self.value(part.operands[1])) < 0:
                raise _Unknown
            return [position]
        if isinstance(whole, Struct):
            return [[each.wgsl_name for each in whole.fields].index(part.name)]
        return ["xyzw".index(letter) for letter in part.name]

    def value(self, value: ir.Expression) -> Any:
        if isinstance(value, ir.Literal):
            return value.value
        if isinstance(value, ir.Name):
            variable = value.variable
            is_table = variable.space == "private" and not variable.written
            if variable not in self.variables and (known := variable.initial if is_table else variable.constant):
                return self.value(known)
            holder, position = self._place(value)
            return holder[position]
        assert isinstance(value, ir.Operation)
        if ir.is_address(value):
            return self._place(value.operands[0])
        if isinstance(value, ir.Member | ir.Index):
            whole = self.value(value.operands[0])
            picked = [whole[each] for each in self._positions(value)]
            return picked if len(picked) > 1 else picked[0]
        if isinstance(value, ir.Operator) and value.symbol in ("&&", "||"):
            first = self.value(value.operands[0])
            return first if bool(first) == (value.symbol == "||") else self.value(value.operands[1])
        operands = [self.value(each) for each in value.operands]
        if isinstance(value, ir.Call) and isinstance(value.function, ir.Function):
            return self._call(value.function, operands)
        if isinstance(value, ir.Construct):
            if not operands or not isinstance(value.type, Vector):
                return _copy(operands) if operands and _inner(value.type) else _zero(value.type)
            lanes = [lane for each in operands for lane in (each if isinstance(each, list) else [each])]
            return lanes * (len(_inner(value.type)) // len(lanes))
        if any(isinstance(each.type, Matrix) for each in value.operands) or (
            isinstance(value, ir.Convert) and types.width_of(value.type) != types.width_of(value.operands[0].type)
        ):
            raise _Unknown
        return _lanewise(lambda *lanes: _held(value.type, _operate(value, lanes)), *operands)

    def _call(self, function: ir.Function, operands: list[Any]) -> Any:
        if not function.name:  # it is still being written
            raise _Unknown
        outer = self.variables
        pairs = zip(function.parameters, operands, strict=True)
        self.variables = {each: given if each.space == "pointer" else ([given], 0) for each, given in pairs}
        self.run(function.body)
        self.variables = outer
        return self.result


def _operate(operation: ir.Operation, lanes: Sequence[Any]) -> Any:
    """On one lane. None if the result is not defined, or not worked out here."""
    source, result = types.scalar_of(operation.operands[0].type) or I32, types.scalar_of(operation.type) or I32
    match operation:
        case ir.Convert():
            return lanes[0]
        case ir.Operator(operands=(_,)):
            return not lanes[0] if operation.symbol == "!" else -lanes[0] if operation.symbol == "-" else ~lanes[0]
        case ir.Operator():
            count = lanes[1] % max(source.bits, 32) if operation.symbol in ("<<", ">>") else lanes[1]
            return constants.fold(operation.symbol, source, lanes[0], count)
        case ir.Call(function="select"):
            return lanes[bool(lanes[2])]
        case ir.Call(function="extractBits"):
            bits = lanes[0] >> lanes[1] & (1 << lanes[2]) - 1
            return bits - (result.kind == "int" and bits >> lanes[2] - 1 << lanes[2])
        case ir.Call(function="bitcast"):
            folded = constants.reinterpret(lanes[0], source, result)
        case _:
            assert isinstance(operation, ir.Call) and isinstance(operation.function, str)
            folded = constants.fold_call(operation.function, result, list(lanes))
    return None if folded is None else folded.value
