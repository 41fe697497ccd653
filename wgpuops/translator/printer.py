"""Prints the IR as WGSL."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from wgpuops.sizes import round_up
from wgpuops.translator import helpers, ir, layout, types
from wgpuops.translator.ir import opposite
from wgpuops.translator.lower import constants
from wgpuops.translator.names import Namer
from wgpuops.translator.types import Array, Matrix, Scalar, Struct, Type, Vector

_WIDTH = 120
_SCALARS = {"bool": "bool", "int": "i32", "uint": "u32", "float": "f32"}
_ARITHMETIC = {"*": 3, "/": 3, "%": 3, "+": 2, "-": 2}
_ENDS_ITEM = re.compile(r", (?!\w+>)")


def print_module(module: ir.Module) -> str:
    return _Printer(module).text()


@lru_cache(maxsize=1024)
def _float(value: float) -> str:
    single = np.float32(value)
    if abs(value) > 3.4e38:  # the shortest decimal would round past the largest float
        mantissa, exponent = float(single).hex().split("p")
        return f"{mantissa.rstrip('0')}p{exponent}f"
    if value == 0 or 1e-4 <= abs(value) < 1e9:
        return np.format_float_positional(single, trim="0")
    return np.format_float_scientific(single, trim="-", exp_digits=1).replace("+", "")


def _literal(scalar: Scalar, value: int | float) -> str:
    if scalar.kind == "bool":
        return "true" if value else "false"
    if scalar.kind == "float":
        return "-" * (math.copysign(1, value) < 0) + _float(abs(value))
    if scalar.bits == 64:
        return f"vec2u({_literal(types.U32, value)}, {_literal(types.U32, int(value) >> 32)})"
    value = int(constants.literal(types.held_in(scalar), value).value)
    digits = f"{value:#x}" if value >= 2**24 or (value >= 255 and value & (value + 1) == 0) else str(value)
    return f"{digits}u" if scalar.kind == "uint" else "i32(-0x80000000)" if value == -(2**31) else digits


def _wrapped(line: str) -> list[str]:
    """Breaks a long line at spaces, as far outside brackets as it can."""
    indent = " " * (len(line) - len(line.lstrip()) + 8)
    lines, start, prefix = [], 0, ""
    while len(prefix) + len(line) - start > _WIDTH:
        depth, breaks = 0, []
        for i in range(start, start + max(_WIDTH - len(prefix), 40)):
            depth += (line[i : i + 1] in ("(", "[")) - (line[i : i + 1] in (")", "]"))
            is_operator = line[i + 1 : i + 3] in ("+ ", "- ", "* ", "/ ", "&&", "||", "| ")
            if line[i : i + 1] == " " and i - start > 30 and (_ENDS_ITEM.match(line, i - 1) or is_operator):
                breaks.append((-depth, line[i + 1] not in "*/", i))
        if not breaks:
            break
        end = max(breaks)[2]
        lines.append(prefix + line[start:end])
        start, prefix = end + 1, indent
    return [*lines, prefix + line[start:]]


def _comment(text: str) -> list[str]:
    return [f"// {line}".rstrip() if line else "" for line in text.splitlines()]


class _Printer:
    def __init__(self, module: ir.Module) -> None:
        self.module = module
        self.functions = module.functions
        self.globals = [each for each in ir.variables_in(module.functions, module.workgroup) if not each.is_local]
        self.namer = Namer()
        self.namer.taken = set(module.names)
        self.names: dict[ir.Variable, str] = {}
        self.structs: dict[Struct, str] = {}
        self.constants: dict[ir.Named, str] = {}
        self.definitions: dict[str, list[str]] = {"struct": [], "const": []}
        self.helpers: set[str] = set()
        self.lines: list[str] = []
        self.depth = 0
        self.scope: list[str] = []

    def text(self) -> str:
        functions = [self._function(each) for each in self.functions]
        sections = []
        for spaces in (("const",), ("override",), ("storage", "uniform"), ("workgroup", "private")):
            chosen = sorted((v for v in self.globals if v.space in spaces), key=lambda v: v.binding or 0)
            sections.append("\n".join(x for v in chosen for x in (*_comment(v.comment), *_wrapped(self._global(v)))))
        parts = ["\n".join(self.definitions["const"]), *self.definitions["struct"], *sections]
        return "\n\n".join(filter(None, [*parts, *helpers.texts(self.helpers), *functions])) + "\n"

    def type(self, type_: Type) -> str:
        match type_:
            case Scalar():
                return "vec2u" if type_.bits == 64 else _SCALARS[type_.kind]
            case Vector() if types.is_long(type_):
                return f"array<vec2u, {type_.width}>"
            case types.Pointer():  # an offset
                return "i32"
            case Vector() if type_.width > 4:
                return f"array<{self.type(Vector(type_.scalar, 4))}, {type_.width // 4}>"
            case Vector():
                return f"vec{type_.width}" + ("<bool>" if type_.scalar.kind == "bool" else type_.scalar.kind[0])
            case Matrix():
                return f"mat{type_.columns}x{type_.rows}f"
            case Array():
                return f"array<{self.type(type_.element)}{f', {self._length(type_)}' if type_.length else ''}>"
            case Struct() if type_.is_vector and isinstance(lane := type_.fields[0].type, Scalar):
                return self.type(Vector(lane, len(type_.fields)))
        assert isinstance(type_, Struct)
        if type_ not in self.structs:
            self.structs[type_] = name = self.namer.claim(type_.name)
            lines = []
            for each in type_.fields:
                lines += [
                    *_comment(each.comment),
                    f"{self._placement(type_, each)}{each.wgsl_name}: {self.type(each.type)},",
                ]
            inside = [f"    {line}" for line in lines or ["unused: u32,"]]
            self.definitions["struct"].append("\n".join([f"struct {name} {{", *inside, "}"]))
        return self.structs[type_]

    def _length(self, array: Array) -> object:
        written = array.written_length
        return (
            self.expression(written)
            if isinstance(written, ir.Literal) and written.type in (types.I32, types.U32)
            else array.length
        )

    def _constant(self, named: ir.Named) -> str:
        if named not in self.constants:
            value = self.expression(named.definition)
            self.constants[named] = name = self.namer.claim(named.name)
            self.definitions["const"] += [*_comment(named.comment), f"const {name}: {self.type(named.type)} = {value};"]
        return self.constants[named]

    def _placement(self, struct: Struct, field: types.Field) -> str:
        if not (struct.is_uniform and isinstance(field.type, Struct)):
            return ""
        size = layout.size(field.type, "wgsl")
        return "@align(16) " + (f"@size({round_up(size, 16)}) " if size % 16 else "")

    def _global(self, variable: ir.Variable) -> str:
        type_ = variable.type
        written = self.type(type_)
        if isinstance(type_, Array):
            element = f"atomic<{self.type(type_.element)}>" if variable.atomic else self.type(type_.element)
            length = variable.length.name if variable.length else self._length(type_)
            written = f"array<{element}, {length}>" if length else f"array<{element}>"
        initial = f" = {self.expression(variable.initial)}" if variable.initial else ""
        if variable.space in ("const", "override"):
            return f"{variable.space} {variable.name}: {written}{initial};"
        binding = "" if variable.binding is None else f"@group(0) @binding({variable.binding}) "
        access = "" if variable.space != "storage" else ", read_write" if variable.written else ", read"
        return f"{binding}var<{variable.space}{access}> {variable.name}: {written}{initial};"

    # Functions and statements

    @contextmanager
    def _scoped(self, indent: int = 1) -> Iterator[None]:
        outer, self.scope = self.scope, []
        self.depth += indent
        yield
        self.depth -= indent
        self.namer.taken -= set(self.scope)
        self.scope = outer

    def _declare(self, variable: ir.Variable) -> str:
        """No name hides another, so blocks can be merged and code moved without capturing one."""
        self.names[variable] = name = self.namer.claim(variable.name)
        self.scope.append(name)
        return name

    def _line(self, text: str) -> None:
        line = "    " * self.depth + text
        self.lines += _wrapped(line) if len(line) > _WIDTH else [line]

    def _function(self, function: ir.Function) -> str:
        self.lines = _comment(function.comment)
        if function is self.module.entry:
            self._line(f"@compute @workgroup_size({', '.join(self._sizes())})")
        with self._scoped(indent=0):
            parameters = []
            for each in function.parameters:
                type_ = f"ptr<function, {self.type(each.type)}>" if each.space == "pointer" else self.type(each.type)
                parameters.append(
                    f"{f'@builtin({each.builtin}) ' if each.builtin else ''}{self._declare(each)}: {type_}"
                )
            result = "" if function.result == types.VOID else f" -> {self.type(function.result)}"
            self._line(f"fn {function.name}({', '.join(parameters)}){result} {{")
            self._block(function.body)
        return "\n".join([*self.lines, "}"])

    def _sizes(self) -> list[str]:
        sizes = self.module.workgroup
        is_mixed = len({each.type for each in sizes if isinstance(each, ir.Name)}) > 1
        return [
            str(x.value)
            if isinstance(x, ir.Literal)
            else f"u32({self.expression(x)})"
            if is_mixed
            else self.expression(x)
            for x in sizes
        ]

    def _block(self, block: Sequence[ir.Statement]) -> None:
        with self._scoped():
            self._statements(block)

    def _statements(self, block: Sequence[ir.Statement]) -> None:
        for i, statement in enumerate(block):
            following = block[i + 1] if i + 1 < len(block) else None
            if not self._starts(statement, following):
                start = block[i - 1] if i and self._starts(block[i - 1], statement) else None
                remarks = statement.remark.splitlines()
                above = [(start or statement).comment, *remarks[len(remarks) == 1 :]]
                self.lines += [("    " * self.depth + line).rstrip() for each in above for line in _comment(each)]
                first = len(self.lines)
                self._statement(statement, start)
                if len(remarks) == 1:
                    self.lines[first if statement.blocks else -1] += f" // {remarks[0]}"

    def _starts(self, statement: ir.Statement, loop: ir.Statement | None) -> bool:
        """Whether the statement goes in the head of a `for`."""
        return (
            isinstance(loop, ir.Loop)
            and isinstance(statement, ir.Declare)
            and statement.variable is loop.counter
            and _is_for(loop)
        )

    def _statement(self, statement: ir.Statement, start: ir.Statement | None) -> None:
        match statement:
            case ir.If():
                self._if(statement)
            case ir.Loop():
                self._loop(statement, start)
            case ir.Switch():
                self._line(f"switch {self.expression(statement.values[0])} {{")
                self.depth += 1
                for labels, block in zip(statement.labels, statement.blocks, strict=True):
                    written = ", ".join("default" if each is None else self.expression(each) for each in labels)
                    self._line(f"{'' if written == 'default' else 'case '}{written}: {{")
                    self._block(block)
                    self._line("}")
                self.depth -= 1
                self._line("}")
            case ir.Barrier():
                # Kernels that read what they write often rely on this order without asking for it.
                outputs = [each for each in self.globals if each.space == "storage" and each.written]
                is_implied = any(self.module.orders_buffers or each.read for each in outputs)
                if is_implied if statement.orders_buffers is None else statement.orders_buffers:
                    self._line("storageBarrier();")
                self._line("workgroupBarrier();")
            case _:
                self._line(f"{self._simple(statement)};")

    def _simple(self, statement: ir.Statement) -> str:
        values = [self.expression(each) for each in statement.values]
        if isinstance(statement, ir.Declare):
            variable = statement.variable
            if not values:
                return f"var {self._declare(variable)}: {self.type(variable.type)}"
            # Indexing an array value at run time makes a copy of it each time.
            keyword = "var" if variable.written or isinstance(variable.type, Array) else "let"
            return f"{keyword} {self._declare(variable)} = {values[0]}"
        if isinstance(statement, ir.Assign):
            target, value = statement.values
            values[0] = values[0][1:-1] if isinstance(target, ir.Name) and values[0][0] == "(" else values[0]
            if isinstance(value, ir.Operator) and len(value.operands) == 2 and value.operands[0] == target:
                is_step = isinstance(value.type, Scalar) and value.type.is_integer and value.symbol in "+-"
                if is_step and value.operands[1] == ir.Literal(value.type, 1) and values[0][0] != "*":
                    return values[0] + value.symbol * 2
                if value.symbol in (*_ARITHMETIC, "&", "|", "^", "<<", ">>"):
                    return f"{values[0]} {value.symbol}= {self.expression(value.operands[1])}"
            return f"{values[0]} = {values[1]}"
        if isinstance(statement, ir.Evaluate):
            return "_ = " * bool(re.match("subgroup[A-Z]", values[0])) + values[0]
        return " ".join([type(statement).__name__.lower(), *values])

    def _if(self, statement: ir.Statement) -> None:
        opening = "if"
        while True:
            condition, (then, otherwise) = statement.values[0], statement.blocks
            if not then:
                condition, then, otherwise = opposite(condition), otherwise, then
            self._line(f"{opening} {self.expression(condition)} {{")
            self._block(then)
            if len(otherwise) != 1 or not isinstance(otherwise[0], ir.If):
                break
            statement, opening = otherwise[0], "} else if"
        if otherwise:
            self._line("} else {")
            self._block(otherwise)
        self._line("}")

    def _loop(self, loop: ir.Loop, start: ir.Statement | None) -> None:
        body, step = loop.blocks
        with self._scoped(indent=0):
            first = self._simple(start) if start else ""
            if _is_for(loop):
                condition = self.expression(loop.values[0])
                last = self._simple(step[0]) if step else ""
                self._line(f"for ({first}; {condition}; {last}) {{" if first or last else f"while {condition} {{")
                self._block(body)
                self._line("}")
                return
        self._line("loop {")
        with self._scoped():
            self._statements([*(ir.If([opposite(each)], [[ir.Break()], []]) for each in loop.values), *body])
            if step:
                leaves = step[-1].blocks and ir.escapes(step[-1:], (ir.Break,))
                self._line("continuing {")
                with self._scoped():
                    self._statements(step[:-1] if leaves else step)
                    if leaves:
                        self._line(f"break if {self.expression(step[-1].values[0])};")
                self._line("}")
        self._line("}")

    # Expressions

    def expression(self, value: ir.Expression) -> str:
        value = _visible(value)
        match value:
            case ir.Literal():
                assert isinstance(value.type, Scalar)
                return _literal(value.type, value.value)
            case ir.Named():
                return self._constant(value)
            case ir.Name():
                name = self.names.get(value.variable, value.variable.name)
                return f"(*{name})" if value.variable.space == "pointer" else name
            case ir.Member():
                return f"{self._tight(value.operands[0], postfix=True)}.{value.name}"
            case ir.Index():
                return f"{self._tight(value.operands[0], postfix=True)}[{self.expression(value.operands[1])}]"
            case ir.Operator(operands=(operand,)):
                text = self._tight(operand, postfix=True)
                return text[2:-1] if value.symbol == "&" and text.startswith("(*") else value.symbol + text
            case ir.Operator(operands=(left, right)):
                symbol = value.symbol
                return f"{self._operand(left, symbol, True)} {symbol} {self._operand(right, symbol, False)}"
            case ir.Call(function=ir.Function() as function):
                return f"{function.name}({self._list(value.operands)})"
            case ir.Call(function=str(name)):
                self.helpers.add(name)
                name = f"bitcast<{self.type(value.type)}>" if name == "bitcast" else name
                return f"{name}({self._list(value.operands)})"
        assert isinstance(value, ir.Construct | ir.Convert)
        return f"{self.type(value.type)}({self._list(value.operands)})"

    def _list(self, values: Sequence[ir.Expression]) -> str:
        texts = [self.expression(each) for each in values]
        # WGSL would read `a < b, c > d` as a template's arguments.
        last = max((i for i, text in enumerate(texts) if " >" in text), default=-1)
        return ", ".join(f"({text})" if i < last and " <" in text else text for i, text in enumerate(texts))

    def _tight(self, value: ir.Expression, postfix: bool = False) -> str:
        value, text = _visible(value), self.expression(value)
        is_loose = isinstance(value, ir.Operator) and (postfix or len(value.operands) == 2)
        return f"({text})" if is_loose or (postfix and text[0] == "-") else text

    def _operand(self, value: ir.Expression, outer: str, is_left: bool) -> str:
        """WGSL gives no order between bit operators, shifts and the rest, or between `&&` and `||`."""
        value = _visible(value)
        inner = value.symbol if isinstance(value, ir.Operator) and len(value.operands) == 2 else ""
        if inner in _ARITHMETIC and outer in _ARITHMETIC:
            is_bare = _ARITHMETIC[inner] + is_left > _ARITHMETIC[outer]
        elif outer in ("&&", "||"):
            is_bare = inner in constants.COMPARISONS or (inner == outer and is_left)
        else:
            is_bare = inner in _ARITHMETIC if outer in constants.COMPARISONS else inner == outer in "&|^" and is_left
        return self.expression(value) if is_bare else self._tight(value)


def _is_for(loop: ir.Loop) -> bool:
    step = loop.blocks[1]
    return bool(loop.values) and len(step) <= 1 and all(isinstance(each, ir.Assign | ir.Evaluate) for each in step)


def _visible(value: ir.Expression) -> ir.Expression:
    """As the source spells it, without the conversions that change nothing in WGSL."""
    if isinstance(value, ir.Literal) and value.written and not types.is_long(value.type):
        value = ir.Convert(value.type, (value.written,))
    while isinstance(value, ir.Convert):
        source, target = (_kind(each) for each in (value.operands[0].type, value.type))
        if source is None or source != target:
            break
        value = value.operands[0]
        if isinstance(value, ir.Literal):
            return _visible(value)
    return value


def _kind(type_: Type) -> str | None:
    scalar = types.scalar_of(type_)
    return None if scalar is None else "uint" if scalar.bits == 64 else scalar.kind
