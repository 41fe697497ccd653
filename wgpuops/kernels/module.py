"""Reads the module-level declarations of WGSL text: enough to bind it, size it and set its overrides."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from wgpuops.kernels.interface import Layout, Member, Record, Repeated
from wgpuops.kernels.tokens import Token, closing, spelling, split, tokenize
from wgpuops.sizes import round_up

SCALARS = {"f32": "float32", "f16": "float16", "i32": "int32", "u32": "uint32", "bool": "bool"}
_SUFFIXES = {"f": "f32", "h": "f16", "i": "i32", "u": "u32"}
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: lambda value, count: value << (count & 31),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
}
_FUNCTIONS: dict[str, Callable[..., int]] = {"u32": int, "i32": int, "min": min, "max": max}
# Beside a later one of these, a literal of an earlier one takes that type.
_GIVING_WAY = ("bool", "i32", "u32", "f32", "f16")
_LITERAL = re.compile(r"(0[xX][\da-fA-F.]+(?:[pP][-+]?\d+)?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)([fhiu]?)")
_SUBGROUP_WORD = re.compile(r"subgroup[A-Z]\w*|quad(?:Broadcast|Swap\w+)")
_SUBGROUP_BUILTIN = re.compile(r"subgroup_\w+|num_subgroups")
_KEYWORDS = ("var", "fn", "struct", "alias", "const", "override")
_PYTHON_WORDS = {"!": "not", "&&": "and", "||": "or"}


@dataclass(frozen=True)
class Declaration:
    keyword: str
    name: str
    attributes: Mapping[str, str]
    # What stands in `var<...>`.
    space: tuple[str, ...]
    # What follows the name, and where that and the whole declaration lie in the text.
    rest: str
    start: int
    rest_start: int
    end: int
    # All of its tokens, and the position among them of the first after the name.
    tokens: Sequence[Token]
    after_name: int

    @cached_property
    def words(self) -> frozenset[str]:
        """Its tokens, other than the names of members after a dot."""
        return frozenset(token.text for before, token in pairwise(self.tokens) if before.text != ".")

    @property
    def type(self) -> str:
        return self.rest.partition("=")[0].strip(":; \t\r\n")

    @property
    def initialiser(self) -> str:
        return self.rest.partition("=")[2].strip("; \t\r\n")

    @property
    def fields(self) -> list[tuple[dict[str, str], str, str]]:
        """The attributes, name and type of each of a struct's members or a function's parameters."""
        rest, fields = self.tokens[self.after_name :], []
        for item in split(rest[1 : closing(rest, 0)] if rest[0].text in ("(", "{") else []):
            attributes, position = _attributes(item)
            name, _, type_text = spelling(item[position:]).partition(":")
            fields.append((attributes, name.strip(), type_text.strip()))
        return fields


@dataclass(frozen=True)
class Shape:
    """A type's layout. A run-time-sized array counts as having no elements."""

    layout: Layout
    size: int
    alignment: int


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens, self.code = tokenize(text)
        items = list(_items(self.tokens, self.code))
        self.directives = [spelling(item[1:-1]) for item in items if item[0].text == "enable"]
        self.declarations = {found.name: found for item in items if (found := _declaration(item, self.code))}
        self._shapes: dict[str, Shape] = {}
        self._integers: dict[str, int] = {}
        self._types: dict[str, str] = {}

    def used_by(self, name: str) -> list[Declaration]:
        """Every declaration that `name` may depend on, in the module's order."""
        seen, pending = {name}, [name]
        while pending:
            found = {word for word in self.declarations[pending.pop()].words if word in self.declarations} - seen
            seen |= found
            pending += found
        return [declaration for declaration in self.declarations.values() if declaration.name in seen]

    def workgroup_size(self, entry_point: str) -> list[str]:
        """The three expressions in `@workgroup_size`."""
        sizes = _split(self.declarations[entry_point].attributes.get("workgroup_size", ""))
        if not 1 <= len(sizes) <= 3:
            raise ValueError(f"{entry_point} needs a @workgroup_size with one to three sizes")
        return [*sizes, "1", "1"][:3]

    def workgroup_bytes(self, entry_point: str) -> int:
        shared = [found for found in self.used_by(entry_point) if found.space == ("workgroup",)]
        return sum(round_up(self.shape(found.type).size, 16) for found in shared)

    def has_custom_layout(self) -> bool:
        """Whether @align or @size places a buffer's member anywhere but where GLSL's std140 or std430 would."""
        return any(
            attributes.keys() & {"align", "size"}
            and not (buffer.space == ("uniform",) and self._is_std140(attributes, type_text))
            for buffer in self.declarations.values()
            if buffer.space[:1] in (("uniform",), ("storage",))
            for struct in self.used_by(buffer.name)
            if struct.keyword == "struct"
            for attributes, _, type_text in struct.fields
        )

    def _is_std140(self, attributes: Mapping[str, str], type_text: str) -> bool:
        """It aligns a nested struct to 16 bytes, and pads it to a multiple of that."""
        shape = self.shape(type_text)
        size = self.integer(attributes["size"]) if "size" in attributes else shape.size
        aligned = isinstance(shape.layout, Record) and self.integer(attributes.get("align", "0")) == 16
        return aligned and size == round_up(shape.size, 16)

    def with_values(self, values: Mapping[str, str]) -> str:
        """The text with these initialisers for its overrides and constants."""
        edits = {}
        for name, value in values.items():
            if found := self.declarations.get(name):
                type_text = self.type_of(found) if found.keyword == "override" else found.type
                edits[found.rest_start, found.end] = f": {type_text} = {value};" if type_text else f" = {value};"
        return self.edited(edits)

    def without_overrides(self) -> str:
        """The text with constants in place of its overrides, if each has a value."""
        overrides = [found for found in self.declarations.values() if found.keyword == "override"]
        if not all(found.initialiser for found in overrides):
            return self.text
        return self.edited({(found.start, found.rest_start): f"const {found.name}" for found in overrides})

    def type_of(self, found: Declaration) -> str:
        """The type that is written, or else that of the scalar initialiser."""
        if found.type:
            return found.type
        if found.name not in self._types:
            text = _as_python(found.initialiser, _literal_type)
            try:
                self._types[found.name] = self._scalar_type(ast.parse(text, mode="eval").body)
            except (SyntaxError, KeyError, ValueError, RecursionError):
                raise ValueError(f"cannot work out the type of {found.name}; write it out") from None
        return self._types[found.name]

    def _scalar_type(self, node: ast.expr) -> str:
        match node:
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Name(id="true" | "false"):
                return "bool"
            case ast.Name(id=name) | ast.Call(func=ast.Name(id=name)) if name in SCALARS:
                return name
            case ast.Name(id=name):
                return self.type_of(self.declarations[name])
            case ast.UnaryOp(operand=first) | ast.BinOp(left=first, op=ast.LShift() | ast.RShift()):
                return self._scalar_type(first)
            case ast.BinOp(left=left, right=right):
                return max(map(self._scalar_type, (left, right)), key=_GIVING_WAY.index)
            case ast.Call(args=arguments):
                return max(map(self._scalar_type, arguments[:2]), key=_GIVING_WAY.index)
        raise KeyError(node)

    def uses_subgroups(self, declarations: Iterable[Declaration]) -> bool:
        return any(
            (after.text == "(" and _SUBGROUP_WORD.fullmatch(token.text) and token.text not in self.declarations)
            or (token.text == "builtin" and _SUBGROUP_BUILTIN.fullmatch(next_.text))
            for each in declarations
            if "subgroup" in each.rest or "quad" in each.rest
            for token, after, next_ in zip(each.tokens, each.tokens[1:], each.tokens[2:], strict=False)
        )

    def edited(self, replacements: Mapping[tuple[int, int], str]) -> str:
        """The text with each (start, end) span replaced. Lines keep their numbers."""
        pieces, position = [], 0
        for (start, end), replacement in sorted(replacements.items()):
            pieces += [self.text[position:start], "\n" * self.text.count("\n", start, end), replacement]
            position = end
        return "".join([*pieces, self.text[position:]])

    def integer(self, expression: str) -> int:
        python = _as_python(expression, lambda literal: literal[1] if literal[2] in "iu" else literal[0])
        try:
            return self._evaluate(ast.parse(python, mode="eval").body)
        except (SyntaxError, KeyError, TypeError, ZeroDivisionError, RecursionError):
            raise ValueError(f"cannot work out the size `{expression}`; use integer arithmetic on constants") from None

    def _evaluate(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(value)):
                return value
            case ast.Name(id=name):
                if name not in self._integers:
                    self._integers[name] = self.integer(self.declarations[name].initialiser)
                return self._integers[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._evaluate(operand)
            case ast.BinOp(left=left, op=op, right=right):
                return _OPERATORS[type(op)](self._evaluate(left), self._evaluate(right))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return _FUNCTIONS[name](*map(self._evaluate, arguments))
        raise KeyError(node)

    def shape(self, type_text: str) -> Shape:
        if type_text not in self._shapes:
            try:
                self._shapes[type_text] = self._find_shape(type_text.strip())
            except RecursionError:
                raise ValueError(f"the type {type_text} contains itself, or is nested too deeply") from None
        return self._shapes[type_text]

    def _find_shape(self, type_text: str) -> Shape:
        name, arguments = split_type(type_text)
        declared = self.declarations.get(name)
        if declared and declared.keyword in ("alias", "struct"):
            return self.shape(declared.initialiser) if declared.keyword == "alias" else self._struct_shape(declared)
        if name in SCALARS:
            return Shape(SCALARS[name], *[2 if name == "f16" else 4] * 2)
        if name == "atomic" and arguments:
            return self.shape(arguments[0])
        if name == "array" and arguments:
            return _array_shape(self.shape(arguments[0]), self.integer(arguments[1]) if arguments[1:] else 0)
        match = re.fullmatch(r"(?:vec|mat([234])x)([234])([fhiu]?)", name)
        if not match or not (match[3] or arguments):
            raise ValueError(f"a kernel cannot be given a `{type_text}`; it takes storage and uniform buffers")
        lane, lanes = self.shape(_SUFFIXES.get(match[3]) or arguments[0]), int(match[2])
        vector = Shape(Repeated(lane.layout, lanes, lane.size), lanes * lane.size, round_up(lanes, 2) * lane.size)
        return _array_shape(vector, int(match[1])) if match[1] else vector

    def _struct_shape(self, struct: Declaration) -> Shape:
        members, end, alignment = [], 0, 1
        for attributes, name, type_text in struct.fields:
            shape = self.shape(type_text)
            member_alignment = max(1, self.integer(attributes["align"])) if "align" in attributes else shape.alignment
            members.append(Member(name, round_up(end, member_alignment), shape.layout))
            end = members[-1].offset + (self.integer(attributes["size"]) if "size" in attributes else shape.size)
            alignment = max(alignment, member_alignment)
        return Shape(Record(tuple(members), round_up(end, alignment)), round_up(end, alignment), alignment)


def split_type(type_text: str) -> tuple[str, list[str]]:
    """A type's name, and what stands in its angle brackets."""
    name, _, inner = type_text.strip().removesuffix(">").partition("<")
    return name.strip(), _split(inner)


def _array_shape(element: Shape, count: int) -> Shape:
    stride = round_up(element.size, element.alignment)
    return Shape(Repeated(element.layout, count, stride), count * stride, element.alignment)


def _items(tokens: Sequence[Token], code: str) -> Iterator[Sequence[Token]]:
    """The tokens of each directive and declaration."""
    start = depth = 0
    for position, token in enumerate(tokens):
        if token.text in "{};":
            depth += {"{": 1, "}": -1, ";": 0}[token.text]
            if depth == 0:
                yield tokens[start : position + 1]
                start = position + 1
    if start < len(tokens):
        line = code.count("\n", 0, tokens[start].start) + 1
        raise ValueError(f"the WGSL declaration that starts on line {line} is never closed")


def _declaration(tokens: Sequence[Token], code: str) -> Declaration | None:
    attributes, position = _attributes(tokens)
    if position + 2 >= len(tokens) or (keyword := tokens[position].text) not in _KEYWORDS:
        return None
    name, space = position + 1, []
    if tokens[name].text == "<":
        name = next((i + 1 for i in range(name, len(tokens) - 2) if tokens[i].text == ">"), name)
        space = [spelling(item) for item in split(tokens[position + 2 : name - 1])]
    start, rest, end = tokens[0].start, tokens[name].end, tokens[-1].end
    return Declaration(
        keyword, tokens[name].text, attributes, tuple(space), code[rest:end], start, rest, end, tokens, name + 1
    )


def _attributes(tokens: Sequence[Token]) -> tuple[dict[str, str], int]:
    """Those that the tokens start with, and the position after them."""
    attributes, position = {}, 0
    while position + 2 < len(tokens) and tokens[position].text == "@":
        end = closing(tokens, position + 2) if tokens[position + 2].text == "(" else position + 1
        attributes[tokens[position + 1].text] = spelling(tokens[position + 3 : end])
        position = end + 1
    return attributes, position


def _split(text: str) -> list[str]:
    return [spelling(item) for item in split(tokenize(text)[0])]


def _as_python(expression: str, literal: Callable[[re.Match[str]], str]) -> str:
    """A constant expression in Python's syntax, with `bitcast<T>` as `T`."""
    words = [
        literal(number) if (number := _LITERAL.fullmatch(text)) else _PYTHON_WORDS.get(text, text)
        for text, _, _ in tokenize(expression)[0]
    ]
    return re.sub(r"bitcast < (\w+) >", r"\1", " ".join(words)).replace("> >", ">>").replace("> =", ">=")


def _literal_type(literal: re.Match[str]) -> str:
    is_whole = re.fullmatch(r"\d+|0[xX][\da-fA-F]+", literal[1])
    return _SUFFIXES.get(literal[2], "i32" if is_whole else "f32")
