"""Parses expressions and the types inside them."""

from __future__ import annotations

from wgpuops.translator import dialects, limits
from wgpuops.translator.front import syntax
from wgpuops.translator.front.numbers import read_number
from wgpuops.translator.front.stream import TokenStream
from wgpuops.translator.front.syntax import Expression, TypeSyntax
from wgpuops.translator.front.tokens import Token

_LEVELS = ("||", "^^", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS, 1) for symbol in symbols.split()}
_ASSIGNMENTS = frozenset(("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="))
_PREFIXES = frozenset(("-", "+", "!", "~", "*", "&", "++", "--"))
_NAMED_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_TYPE_KEYWORDS = frozenset(("struct", "union", "enum", "decltype", "__typeof__", "typeof", "signed", "unsigned"))
# Attributes whose arguments are not expressions, or mean nothing here.
_SKIPPED_ATTRIBUTES = ("vec_type_hint", "availability", "deprecated")


class ExpressionParser(TokenStream):
    # Names and types

    def name(self, is_template: bool = False) -> syntax.Name:
        qualifier = syntax.Name(self.token, "") if self.accept("::") else None
        while True:
            is_template |= self.dialect.is_cpp and self.accept("template")
            at = self.token
            name = syntax.Name(at, self.identifier(), None, qualifier)
            if self.peek() == "<" and (is_template or self.names.kind(name.text)[1]):
                name.arguments = self.template_arguments()
            if not self.accept("::"):
                return name
            qualifier, is_template = name, False

    def template_arguments(self) -> list[Expression | TypeSyntax]:
        self.expect("<")
        arguments: list[Expression | TypeSyntax] = []
        while self.peek() not in (">", ">>"):
            if arguments:
                self.expect(",")
            arguments.append(self.template_argument())
        self.close_angle()
        return arguments

    def template_argument(self) -> Expression | TypeSyntax:
        with self.nested(in_template_arguments=True):
            if self.peek() in self.qualifier_words or self.peek() in (*_TYPE_KEYWORDS, *dialects.INTEGER_WORDS):
                return self.type_name()
            if self.token.kind == "name" and self.peek(1) == "*" and self.peek(2) in (",", ">", ">>"):
                return self.type_name()
            return self.conditional()  # a bare name may still turn out to be a type

    def close_angle(self) -> None:
        if self.peek() == ">>":
            self.position += self._half_of_shift_taken
            self._half_of_shift_taken = not self._half_of_shift_taken
        else:
            self.expect(">")

    def after_name(self) -> tuple[str, int]:
        """The last part of the qualified name ahead, and how many tokens the name takes."""
        ahead, last = int(self.peek() == "::"), ""
        while self.position + ahead < len(self.tokens) and self.tokens[self.position + ahead].kind == "name":
            last = self.peek(ahead)
            ahead += 1
            depth = int(self.peek(ahead) == "<" and self.names.kind(last)[1])
            ahead += depth
            while depth > 0 and self.peek(ahead) not in ("", ";"):
                depth += {"<": 1, ">": -1, ">>": -2}.get(self.peek(ahead), 0)
                ahead += 1
            if self.peek(ahead) != "::":
                break
            ahead += 1
        return last, ahead

    def at_type(self) -> bool:
        text = self.peek()
        if text in self.qualifier_words or text in _TYPE_KEYWORDS:
            return True
        return self.names.kind(self.after_name()[0])[0]

    def modifiers(self, qualifiers: set[str], attributes: syntax.Attributes) -> None:
        """Adds any qualifiers and attributes ahead."""
        while True:
            text = self.peek()
            if text in self.qualifier_words:
                qualifiers.add(self.qualifier_words[self.take().text])
            elif text == "[" and self.peek(1) == "[":
                self.position += 2
                self._attribute_list(attributes, "]")
                self.expect("]")
            elif text == "__attribute__" and self.peek(1) == self.peek(2) == "(":
                self.position += 3
                self._attribute_list(attributes, ")")
                self.expect(")")
            elif text == "layout" and self.dialect.arguments == "blocks" and self.peek(1) == "(":
                self.position += 2
                self._attribute_list(attributes, ")")
            elif text == "alignas" and self.peek(1) == "(":
                self.position += 2
                attributes["aligned"] = self.arguments(")")
            else:
                return

    def _attribute_list(self, attributes: syntax.Attributes, closer: str) -> None:
        while not self.accept(closer):
            name = self.name().text.strip("_")
            attributes[name] = []
            if name in _SKIPPED_ATTRIBUTES and self.peek() == "(":
                self.skip_brackets()
            elif self.accept("("):
                attributes[name] = self.arguments(")")
            elif self.accept("="):
                attributes[name] = [self.conditional()]
            self.accept(",")

    def base_type(self) -> TypeSyntax:
        at = self.token
        if at.text in ("decltype", "typeof", "__typeof__"):
            self.take()
            self.expect("(")
            return syntax.TypeOf(at, self._enclosed(")"))
        if at.text in dialects.INTEGER_WORDS and self.dialect.is_c:
            words = []
            while self.peek() in dialects.INTEGER_WORDS:
                words.append(self.take().text)
            size = next((word for word in ("char", "short", "long") if word in words), "int")
            return syntax.NamedType(at, syntax.Name(at, "u" * ("unsigned" in words) + size))
        if at.text in ("struct", "union", "enum"):
            self.take()
        elif self._is_implicit_int():
            return syntax.NamedType(at, syntax.Name(at, "int"))
        if self.token.kind != "name" and self.peek() != "::":
            raise self.unexpected("a type")
        return syntax.NamedType(at, self.name(is_template=self.peek(1) == "<"))

    def _is_implicit_int(self) -> bool:
        """OpenCL compilers still take C89's `const count`."""
        if not self.dialect.has_implicit_int or self.token.kind != "name" or self.peek(-1) != "const":
            return False
        return self.peek(1) in (",", ")", "=") and not self.at_type()

    def pointers(self, type_: TypeSyntax, qualifiers: set[str], attributes: syntax.Attributes) -> TypeSyntax:
        """Applies `*` and `&`. `qualifiers` is left holding those of the declared thing itself."""
        while self.peek() in ("*", "&", "&&"):
            at = self.take()
            if at.text == "*":
                space = dialects.address_space(qualifiers)
                type_ = syntax.PointerTo(at, type_, space)
                qualifiers -= {"const", *dialects.ADDRESS_SPACES}
            else:
                type_ = syntax.ReferenceTo(at, type_, not qualifiers.isdisjoint(("const", "constant")))
            self.modifiers(qualifiers, attributes)
        return type_

    def dimensions(self, element: TypeSyntax) -> TypeSyntax:
        lengths = []
        while self.peek() == "[" and self.peek(1) != "[":
            lengths.append((self.take(), None if self.accept("]") else self._enclosed("]")))
        for at, length in reversed(lengths):
            element = syntax.ArrayOf(at, element, length)
        return element

    def declarator(
        self, type_: TypeSyntax, qualifiers: set[str], attributes: syntax.Attributes
    ) -> tuple[Token | None, TypeSyntax]:
        """The declared name, if there is one, and its whole type."""
        space = dialects.address_space(qualifiers)
        type_ = self.pointers(type_, qualifiers, attributes)
        if self.peek() == "(" and self.peek(1) in ("*", "&"):
            self.take()
            sign = self.take()
            self.modifiers(set(), attributes)
            name = self.take() if self.token.kind == "name" else None
            self.expect(")")
            if self.peek() == "(":
                self.skip_brackets()
                return name, syntax.FunctionPointer(sign)
            type_ = self.dimensions(type_)
            if sign.text == "&":
                return name, syntax.ReferenceTo(sign, type_)
            qualifiers -= {"const", *dialects.ADDRESS_SPACES}
            return name, syntax.PointerTo(sign, type_, space)
        name = self.take() if self.token.kind == "name" and self.peek() != "operator" else None
        if name is not None and name.text in dialects.INTEGER_WORDS and self.dialect.is_c:
            raise name.error(f"expected a name, but found '{name.text}'")
        if self.peek() == "[":
            self.modifiers(set(), attributes)
        return name, self.dimensions(type_)

    def type_name(self) -> TypeSyntax:
        qualifiers: set[str] = set()
        self.modifiers(qualifiers, {})
        type_ = self.base_type()
        self.modifiers(qualifiers, {})
        name, type_ = self.declarator(type_, qualifiers, {})
        if name is not None:
            raise name.error(f"unexpected '{name.text}' in a type")
        return type_

    # Expressions

    def expression(self) -> Expression:
        left = self.assignment()
        while self.peek() == ",":
            left = syntax.Binary(self.take(), ",", left, self.assignment())
        return left

    def assignment(self) -> Expression:
        if self.peek() == "{":
            return self._braces()
        left = self.conditional()
        if self.peek() not in _ASSIGNMENTS:
            return left
        at = self.take()
        with self.nested():
            return syntax.Assignment(at, at.text[:-1], self._note_assigned(left), self.assignment())

    def conditional(self) -> Expression:
        condition = self._binary(1)
        if self.peek() != "?":
            return condition
        at = self.take()
        then = self._enclosed(":")
        with self.nested(self._in_template_arguments):
            return syntax.Conditional(at, condition, then, self.assignment())

    def arguments(self, closer: str) -> list[Expression]:
        arguments: list[Expression] = []
        with self.nested():
            while not self.accept(closer):
                if arguments and not self.accept(","):
                    raise self.unexpected(f"',' or '{closer}'")
                arguments.append(self.assignment())
        return arguments

    def _enclosed(self, closer: str) -> Expression:
        with self.nested():
            inside = self.expression()
        self.expect(closer)
        return inside

    def _note_assigned(self, target: Expression) -> Expression:
        if isinstance(target, syntax.Name):
            self.assigned.add(target.text)
        return target

    def _braces(self) -> syntax.Braces:
        braces = syntax.Braces(self.take(), [], [])
        with self.nested():
            while not self.accept("}"):
                if self.peek() == "[":
                    braces.designators.append(None)
                    braces.items.append(self._range())
                    self.accept(",")
                    continue
                designator = self.identifier() if self.accept(".") else None
                if designator:
                    self.expect("=")
                braces.designators.append(designator)
                braces.items.append(self.assignment())
                if self.peek() != "}":
                    self.expect(",")
        return braces

    def _range(self) -> syntax.Range:
        at, first = self.take(), self.conditional()
        last = self.conditional() if self.accept("...") else first
        self.expect("]")
        self.expect("=")
        return syntax.Range(at, first, last, self.assignment())

    def _binary(self, lowest: int) -> Expression:
        left = self._unary()
        while (level := _PRECEDENCE.get(self.token.text, 0)) >= lowest:
            if self._in_template_arguments and self.peek() in (">", ">>"):
                break
            at = self.take()
            left = syntax.Binary(at, at.text, left, self._binary(level + 1))
        return left

    def _unary(self) -> Expression:
        at = self.token
        if at.text in _PREFIXES:
            self.take()
            operand = self._operand()
            return syntax.Unary(at, at.text, self._note_assigned(operand) if at.text in ("++", "--") else operand)
        if at.text == "sizeof" and self.dialect.is_c:
            self.take()
            return syntax.SizeOf(at, self._parenthesised_type() or syntax.TypeOf(at, self._operand()))
        if at.text == "(" and self.dialect.is_c and (type_ := self._parenthesised_type()):
            if self.peek() == "{":
                return self._postfix(syntax.Cast(at, type_, [self._braces()]))
            if self.peek() == "(" and self.dialect.has_vector_literals and self._holds_comma():
                self.take()
                return self._postfix(syntax.Cast(at, type_, self.arguments(")")))
            return syntax.Cast(at, type_, [self._operand()])
        return self._postfix(self._primary())

    def _operand(self) -> Expression:
        with self.nested(self._in_template_arguments):
            return self._unary()

    def _holds_comma(self) -> bool:
        depth = 0
        for position in range(self.position, len(self.tokens)):
            text = self.tokens[position].text
            depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))
            if depth == 0 or (depth == 1 and text == ","):
                break
        return depth == 1

    def _parenthesised_type(self) -> TypeSyntax | None:
        start = self.position
        if not self.accept("("):
            return None
        length = self.after_name()[1]
        after = self.peek(length)
        # `(T)x` and `(T *)` are casts even if T is unknown, which is then the error worth reporting.
        follower = self.tokens[min(self.position + length + 1, len(self.tokens) - 1)]
        looks_like_cast = length and (after + follower.text == "*)" or (after == ")" and follower.kind == "name"))
        is_call = length and after in ("(", "{") and self.peek(length + 1) != "*"
        is_call = is_call or (after == "(" and self.peek(length + 2) != ")")
        if looks_like_cast or (self.at_type() and (not is_call or self.peek() in _TYPE_KEYWORDS)):
            with self.nested():
                type_ = self.type_name()
            self.expect(")")
            return type_
        self.position = start
        return None

    def _postfix(self, value: Expression) -> Expression:
        for _ in range(limits.EXPRESSION_DEPTH):
            at = self.token
            if at.text == "[" and self.peek(1) != "[":
                self.take()
                value = syntax.Subscript(at, value, self._enclosed("]"))
            elif self.accept("("):
                value = syntax.Call(value.at, value, self.arguments(")"))
            elif self.accept(".") or self.accept("->"):
                base = syntax.Unary(at, "*", value) if at.text == "->" else value
                is_template = self.peek() == "template" or (self.peek(1) == "<" and self._calls_template())
                name = self.name() if is_template else syntax.Name(self.token, self.identifier())
                if name.text == "operator" and self.dialect.is_cpp:
                    name.text += self.operator_symbol()
                value = syntax.Member(name.at, base, name)
            elif self.accept("++") or self.accept("--"):
                value = syntax.Unary(at, at.text, self._note_assigned(value), postfix=True)
            else:
                return value
        raise self.token.error(f"this nests deeper than the limit of {limits.EXPRESSION_DEPTH}")

    def operator_symbol(self) -> str:
        symbol = self.take().text
        return symbol + self.take().text if symbol in ("(", "[") else symbol

    def _calls_template(self) -> bool:
        length = self.after_name()[1]
        return length > 1 and self.peek(length) == "("

    def _primary(self) -> Expression:
        at = self.token
        if at.kind in ("number", "character"):
            return read_number(self.take())
        if at.kind == "string":
            text = ""
            while self.token.kind == "string":
                text += self.take().text[1:-1]
            return syntax.Text(at, text)
        if self.accept("("):
            return self._enclosed(")")
        if at.text in _NAMED_CASTS:
            self.take()
            self.expect("<")
            with self.nested(in_template_arguments=True):
                type_ = self.type_name()
            self.close_angle()
            self.expect("(")
            return syntax.Cast(at, type_, [self._enclosed(")")])
        if at.text == "[" and self.dialect.is_cpp:
            raise at.error("lambdas are not supported; use a function")
        if at.kind != "name" and at.text != "::":
            raise self.unexpected("an expression")
        if self.at_type() and at.text not in self.qualifier_words:
            type_ = self.dimensions(self.base_type())
            if self.peek() == "{":
                return syntax.Cast(at, type_, [self._braces()])
            if self._in_template_arguments and self.peek() != "(" and isinstance(type_, syntax.NamedType):
                return type_.name
            self.expect("(")
            return syntax.Cast(at, type_, self.arguments(")"))
        return self.name()
