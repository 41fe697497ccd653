"""Holds each 64-bit integer in one word where that provably changes nothing, and in two elsewhere.

One word will do if only the low bits are ever used, as in an index, or if the value's range fits it. Ranges are
worked out modulo 2**64, so a `ulong` made from an `int` has that int's range.
"""

from collections import defaultdict

from wgpuops.translator import ir, types
from wgpuops.translator.lower import constants
from wgpuops.translator.types import BOOL, I32, I64, U32, WORDS, Scalar, Type

# A variable, or a function for its result.
_Cell = ir.Variable | ir.Function
_Range = tuple[int, int]
_ANY, _INT, _UINT, _INDEX = types.range_of(I64), types.range_of(I32), types.range_of(U32), (0, 2**31 - 1)
_FUNCTIONS = {"+": "long_add", "-": "long_subtract", "*": "long_multiply", "<<": "long_shift_left"}
_DEEPEST = 200


def hold_longs(module: ir.Module) -> None:
    found = [(f, each) for f in module.functions for each in ir.statements(f.body) if each.values]
    if concerned := [(f, each) for f, each in found if any(_is_long(x.type) for x in ir.subexpressions(each.values))]:
        _Widths(module, found).rewrite(concerned)


def _is_long(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.bits == 64


def _within(inner: _Range, outer: _Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _signed(value: ir.Expression) -> bool:
    return getattr(value.type, "kind", "") == "int"


def _as(value: ir.Expression, scalar: Scalar) -> ir.Expression:
    if isinstance(value, ir.Literal):
        converted = constants.literal(scalar, value.value)
        converted.written = value.written if converted.value == value.value else None
        return converted
    while isinstance(value, ir.Convert) and value.type in (I32, U32) and value.operands[0].type in (I32, U32):
        value = value.operands[0]
    return value if value.type is scalar else ir.Convert(scalar, (value,))


def _word(whole: ir.Expression, letter: str) -> ir.Expression:
    while isinstance(whole, ir.Convert):
        whole = whole.operands[0]
    if isinstance(whole, ir.Construct) and len(whole.operands) == 2:
        return whole.operands[letter == "y"]
    return ir.Member(U32, (whole,), letter)


class _Widths:
    def __init__(self, module: ir.Module, statements: list[tuple[ir.Function, ir.Statement]]) -> None:
        self.sources: defaultdict[_Cell, list[ir.Expression]] = defaultdict(list)
        # Each counter's step, and the condition that holds when it is taken.
        self.steps: dict[ir.Variable, tuple[ir.Expression, ir.Expression]] = {}
        self.addressed: set[ir.Variable | None] = set()
        self.ranges: dict[_Cell, _Range] = {}
        self.depth = 0
        self.whole_cells: set[_Cell] = set()
        self.waiting: list[_Cell] = []
        self.kinds: dict[_Cell, Type] = {f: f.result for f in module.functions}
        for function in module.functions:
            for each in ir.statements(function.body):
                if isinstance(each, ir.Declare):
                    self.sources[each.variable].append(each.values[0] if each.values else constants.integer(0))
        for function, statement in statements:
            self._note(function, statement)
        self.kinds |= {each: each.type for each in self.sources if isinstance(each, ir.Variable)}

    def _note(self, function: ir.Function, statement: ir.Statement) -> None:
        values = statement.values
        if isinstance(statement, ir.Return):
            self.sources[function].append(values[0])
        elif isinstance(statement, ir.Assign) and isinstance(values[0], ir.Name):
            self.sources[values[0].variable].append(values[1])
        elif isinstance(statement, ir.Loop) and statement.counter:
            for step in statement.blocks[1]:
                if isinstance(step, ir.Assign) and step.values[0] == ir.name(statement.counter):
                    self.steps[statement.counter] = (step.values[1], values[0])
        for each in ir.subexpressions(values):
            if isinstance(each, ir.Call) and isinstance(each.function, ir.Function):
                for parameter, operand in zip(each.function.parameters, each.operands, strict=True):
                    self.sources[parameter].append(operand)
            elif ir.is_address(each) and isinstance(each, ir.Operator):
                self.addressed.add(ir.root(each.operands[0]))

    def rewrite(self, statements: list[tuple[ir.Function, ir.Statement]]) -> None:
        for function, statement in statements:
            self._values(function, statement)
        while self.waiting:
            cell = self.waiting.pop()
            for source in self.sources[cell]:
                self._stored(cell, source)
        rewritten = [self._values(function, statement) for function, statement in statements]
        held = {cell: self._held(cell) for cell, type_ in self.kinds.items() if _is_long(type_)}
        for (_, statement), values in zip(statements, rewritten, strict=True):
            statement.values = values
        for cell, scalar in held.items():
            if scalar and isinstance(cell, ir.Function):
                cell.result = scalar
            elif scalar and isinstance(cell, ir.Variable):
                cell.type = scalar

    def _values(self, function: ir.Function, statement: ir.Statement) -> list[ir.Expression]:
        first = statement.values[0]
        if isinstance(statement, ir.Declare):
            return [self._stored(statement.variable, first)]
        if isinstance(statement, ir.Return):
            return [self._stored(function, first)]
        if isinstance(statement, ir.Assign) and isinstance(first, ir.Name) and _is_long(first.type):
            target = ir.Name(self._held(first.variable) or first.type, first.variable)
            return [target, self._stored(first.variable, statement.values[1])]
        if isinstance(statement, ir.Evaluate) and isinstance(first, ir.Operation):
            return [self._inside(first)]
        return [self._any(each) for each in statement.values]

    # Which cells take one word

    def _is_free(self, cell: _Cell) -> bool:
        """Whether all that is stored in it is known here."""
        is_own = isinstance(cell, ir.Function) or (cell.space in ("function", "parameter") and not cell.builtin)
        return is_own and bool(self.sources.get(cell)) and cell not in self.addressed

    def _held(self, cell: _Cell) -> Scalar | None:
        """The word that holds a 64-bit cell, or None if it takes two."""
        if not self._is_free(cell):
            return None
        is_signed = getattr(self.kinds[cell], "kind", "") == "int"
        if cell not in self.whole_cells:
            return I32 if is_signed else U32
        found = self._cell_range(cell)
        fitting = [scalar for scalar in (U32, I32) if _within(found, types.range_of(scalar))]
        return fitting[-1 if is_signed else 0] if fitting else None

    def _stored(self, cell: _Cell, value: ir.Expression) -> ir.Expression:
        held = self._held(cell) if _is_long(value.type) else None
        return self._low(value, held) if held else self._any(value)

    # Ranges

    def _cell_range(self, cell: _Cell) -> _Range:
        if cell not in self.ranges:
            self.ranges[cell] = _ANY  # one that depends on itself may be anything
            if self._is_free(cell):
                step = self.steps.get(cell) if isinstance(cell, ir.Variable) else None
                found = [self._range(each) for each in self.sources[cell] if not step or each is not step[0]]
                if step and isinstance(cell, ir.Variable):
                    found.append(self._counted(cell, *step, found[0]) if len(found) == 1 else _ANY)
                self.ranges[cell] = min(low for low, _ in found), max(high for _, high in found)
        return self.ranges[cell]

    def _counted(self, counter: ir.Variable, step: ir.Expression, test: ir.Expression, start: _Range) -> _Range:
        """Of the step of `for (i = start; i < bound; i += stride)`."""
        if not (isinstance(step, ir.Operator) and isinstance(test, ir.Operator)):
            return _ANY
        is_counting = step.symbol == "+" and test.symbol in ("<", "<=") and len(step.operands) == 2
        if not (is_counting and step.operands[0] == test.operands[0] == ir.name(counter)):
            return _ANY
        stride, bound = self._range(step.operands[1]), self._range(test.operands[1])
        if stride[0] < 0 or (not _signed(step) and min(bound[0], start[0]) < 0):
            return _ANY
        found = start[0], max(start[1], bound[1] - (test.symbol == "<") + stride[1])
        return found if _within(found, _ANY) else _ANY

    def _range(self, value: ir.Expression) -> _Range:
        type_ = value.type
        if not isinstance(type_, Scalar) or type_.kind == "float":
            return _ANY
        every = _ANY if type_.bits == 64 else types.range_of(type_)
        self.depth += 1
        found = self._estimate(value) if self.depth < _DEEPEST else every
        self.depth -= 1
        return found if _within(found, every) else every

    def _estimate(self, value: ir.Expression) -> _Range:
        if isinstance(value, ir.Literal):
            number = int(constants.literal(I64, value.value).value)
            return number, number
        if (variable := ir.root(value)) and variable.is_id:
            return _INDEX
        if isinstance(value, ir.Name):
            return self._cell_range(value.variable)
        if isinstance(value, ir.Call) and isinstance(value.function, ir.Function):
            return self._cell_range(value.function)
        if isinstance(value, ir.Convert):
            return self._range(value.operands[0])
        if not isinstance(value, ir.Operator | ir.Call):
            return _ANY
        symbol = value.symbol if isinstance(value, ir.Operator) else value.function
        if symbol not in ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "min", "max", "select"):
            return _ANY
        found = [self._range(each) for each in value.operands[:2]]
        (a, b), (c, d) = [(0, 0), *found][-2:]
        is_ordered = _signed(value) or min(a, c) >= 0
        match symbol:
            case "+":
                return a + c, b + d
            case "-":
                return a - d, b - c
            case "*":
                return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)
            case "<<" if c == d and 0 <= c < 64:
                return a << c, b << c
            case ">>" if a >= 0 or _signed(value):
                return (a >> c, b >> c) if c == d and 0 <= c < 64 else (min(a, 0), max(b, 0))
            case ">>" if c == d and 0 < c < 64:
                return 0, (1 << 64 - c) - 1
            case "&" if max(a, c) >= 0:
                return 0, min(high for low, high in found if low >= 0)
            case "|" | "^" if min(a, c) >= 0:
                return 0, (1 << max(b, d).bit_length()) - 1
            case "%" if c >= 0:
                return (0 if a >= 0 or not _signed(value) else -d), d
            case "/" | "%" if a >= 0 and (c >= 0 or not _signed(value)):
                return 0, b
            case "/" | "%" if _signed(value):
                return -max(-a, b), max(-a, b)
            case "min" if is_ordered:
                return min(a, c), min(b, d)
            case "min" | "max" | "select":
                return min(a, c), max(b, d)
        return _ANY

    def _common_word(self, operation: ir.Operation, symbol: object) -> Scalar | None:
        """The word in which a comparison, division or shift of these operands gives the same answer."""
        left, right = operation.operands
        x, y, is_signed = self._range(left), (0, 0) if symbol == ">>" else self._range(right), _signed(left)
        if symbol == ">>" and not _within(self._range(right), (0, 31)):
            return None
        if (
            is_signed
            and _within(x, _INT)
            and _within(y, _INT)
            and (symbol not in ("/", "%") or x[0] > _INT[0] or y[0] >= 0)
        ):
            return I32
        if _within(x, _UINT) and _within(y, _UINT):
            return U32
        # A negative int is huge as a ulong and as a uint alike.
        is_alike = _within(x, _INDEX if symbol in ("/", "%", ">>") else _INT) and _within(y, _INT)
        return U32 if is_alike and not is_signed else None

    # Expressions

    def _any(self, value: ir.Expression) -> ir.Expression:
        if ir.is_address(value):
            return self._inside(value) if isinstance(value, ir.Operation) else value
        if _is_long(value.type):
            return self._whole(value)
        if not isinstance(value, ir.Operation):
            return value
        first = value.operands[0] if value.operands else value
        if _is_long(first.type) and isinstance(value, ir.Convert):
            return self._converted(first, value.type)
        if _is_long(first.type) and isinstance(value, ir.Operator) and value.symbol in constants.COMPARISONS:
            return self._compared(value)
        return self._inside(value)

    def _inside(self, value: ir.Operation) -> ir.Operation:
        if isinstance(value, ir.Call) and isinstance(value.function, ir.Function):
            return ir.with_operands(value, tuple(map(self._stored, value.function.parameters, value.operands)))
        if ir.is_address(value) and isinstance(value.operands[0], ir.Name):
            return value
        return ir.with_operands(value, tuple([self._any(each) for each in value.operands]))

    def _converted(self, value: ir.Expression, target: Type) -> ir.Expression:
        if not isinstance(target, Scalar):
            return ir.Convert(target, (self._whole(value),))
        if target.kind != "float":
            low = self._low(value, types.held_in(target))
            return low if low.type is target else ir.Convert(target, (low,))
        for scalar in (U32, I32)[: 1 + _signed(value)]:
            if _within(self._range(value), types.range_of(scalar)):
                return ir.Convert(target, (self._low(value, scalar),))
        return ir.Call(target, (self._whole(value),), "long_to_float" if _signed(value) else "ulong_to_float")

    def _compared(self, value: ir.Operator) -> ir.Expression:
        symbol = value.symbol
        if word := self._common_word(value, symbol):
            return ir.Operator(BOOL, tuple(self._low(each, word) for each in value.operands), symbol)
        x, y = map(self._whole, value.operands)
        if symbol in ("==", "!="):
            return ir.Call(
                BOOL, (ir.Operator(types.Vector(BOOL, 2), (x, y), symbol),), "all" if symbol == "==" else "any"
            )
        less = ir.Call(
            BOOL,
            (x, y) if symbol in ("<", ">=") else (y, x),
            "long_less" if _signed(value.operands[0]) else "ulong_less",
        )
        return ir.opposite(less) if "=" in symbol else less

    def _cell(self, value: ir.Expression) -> _Cell | None:
        if isinstance(value, ir.Name):
            return value.variable
        return value.function if isinstance(value, ir.Call) and isinstance(value.function, ir.Function) else None

    def _low(self, value: ir.Expression, word: Scalar) -> ir.Expression:
        if isinstance(value, ir.Literal):
            return _as(value, word)
        if (cell := self._cell(value)) and (held := self._held(cell)):
            return _as(
                ir.Name(held, cell) if isinstance(cell, ir.Variable) else ir.Call(held, self._inside_call(value), cell),
                word,
            )
        if (
            isinstance(value, ir.Convert)
            and isinstance(source := value.operands[0].type, Scalar)
            and source.kind != "float"
        ):
            return self._low(value.operands[0], word) if source.bits == 64 else _as(self._any(value.operands[0]), word)
        if isinstance(value, ir.Call) and value.function == "select":
            sides = (self._low(each, word) for each in value.operands[:2])
            return ir.Call(word, (*sides, self._any(value.operands[2])), "select")
        if isinstance(value, ir.Operator | ir.Call) and not cell and (narrow := self._narrowed(value, word)):
            return _as(narrow, word)
        return _as(_word(self._wide(value), "x"), word)

    def _inside_call(self, value: ir.Expression) -> tuple[ir.Expression, ...]:
        assert isinstance(value, ir.Call)
        return self._inside(value).operands

    def _narrowed(self, value: ir.Operator | ir.Call, word: Scalar) -> ir.Expression | None:
        symbol, last = value.symbol if isinstance(value, ir.Operator) else value.function, value.operands[-1]
        assert isinstance(symbol, str)
        if symbol in ("+", "-", "*", "&", "|", "^", "~"):
            word = I32 if len(value.operands) == 1 else word
            return ir.Operator(word, tuple(self._low(each, word) for each in value.operands), symbol)
        if symbol == "<<" and _within(self._range(last), (0, 31)):
            return ir.Operator(U32, (self._low(value.operands[0], U32), self._any(last)), symbol)
        if symbol in ("/", "%", ">>", "min", "max") and (common := self._common_word(value, symbol)):
            x, y = (self._low(each, common) if _is_long(each.type) else self._any(each) for each in value.operands)
            if symbol in ("min", "max"):
                return ir.Call(common, (x, y), symbol)
            if symbol == "%" and common is I32:
                return ir.Call(I32, (x, y), "int_remainder")
            return ir.Operator(common, (x, y), symbol)
        if symbol == ">>" and isinstance(last, ir.Literal) and last.value >= 32:
            high = _as(_word(self._whole(value.operands[0]), "y"), I32 if _signed(value) else U32)
            return (
                ir.Operator(high.type, (high, constants.unsigned(int(last.value) - 32)), symbol)
                if last.value > 32
                else high
            )
        return None

    def _whole(self, value: ir.Expression) -> ir.Expression:
        if isinstance(value, ir.Literal):
            return ir.Literal(value.type, value.value)
        if (cell := self._cell(value)) and cell not in self.whole_cells:
            self.whole_cells.add(cell)
            self.waiting.append(cell)
        found = self._range(value)
        if _within(found, _UINT) and (not cell or self._held(cell)):
            return ir.Construct(WORDS, (self._low(value, U32), constants.unsigned(0)))
        if _within(found, _INT) and (not cell or self._held(cell)):
            return ir.Call(WORDS, (self._low(value, I32),), "long_from_int")
        return self._wide(value)

    def _wide(self, value: ir.Expression) -> ir.Expression:
        """Its last step in two words."""
        if not isinstance(value, ir.Operation):
            return value
        first, prefix = value.operands[0] if value.operands else value, "long" if _signed(value) else "ulong"
        if isinstance(value, ir.Convert):
            is_float = getattr(first.type, "kind", "") == "float"
            return ir.Call(WORDS, (self._any(first),), f"{prefix}_from_float") if is_float else self._any(first)
        inner = self._inside(value)
        if isinstance(value, ir.Call) and value.function in ("min", "max"):
            return ir.Call(WORDS, inner.operands, f"{prefix}_{value.function}")
        if not isinstance(value, ir.Operator) or value.symbol in "&|^~":
            return inner
        if value.symbol in "/%":
            both = ir.Call(types.Vector(U32, 4), inner.operands, f"{prefix}_division")
            return ir.Member(WORDS, (both,), "xy" if value.symbol == "/" else "zw")
        name = "long_negate" if len(value.operands) == 1 else _FUNCTIONS.get(value.symbol, f"{prefix}_shift_right")
        return ir.Call(WORDS, inner.operands, name)
