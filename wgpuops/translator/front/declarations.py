"""Parses declarations."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from wgpuops.translator import dialects
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import syntax
from wgpuops.translator.front.expressions import ExpressionParser
from wgpuops.translator.front.syntax import Declaration, Expression, TypeSyntax
from wgpuops.translator.front.tokens import Token


class DeclarationParser(ExpressionParser, ABC):
    @abstractmethod
    def _body_at(self, position: int, names: syntax.Names) -> syntax.Body:
        """Parses the function body that starts there."""

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer, self.names = self.names, syntax.Names(self.names)
        try:
            with self.nested():
                yield
        finally:
            self.names = outer

    def _void(self) -> TypeSyntax:
        return syntax.NamedType(self.token, syntax.Name(self.token, "void"))

    def declarations(self, closer: str = "") -> list[Declaration]:
        """Everything up to `closer`. One that does not parse is kept as `Broken`."""
        found: list[Declaration] = []
        while self.peek() not in (closer, ""):
            start = self.position
            try:
                found += self._declaration()
            except TranslationError as error:
                self.position = start
                found.append(self._skip_broken(error))
        return found

    def _skip_broken(self, error: TranslationError) -> syntax.Broken:
        at, name, named, qualifiers = self.token, "", False, set()
        while self.peek():
            token = self.token
            if token.text not in ("(", "[", "{"):
                self.take()
                qualifiers.add(self.qualifier_words.get(token.text, ""))
                named |= token.text in ("=", ":") and "template" not in at.text
                if token.kind == "name" and not named and token.text not in ("layout", "__attribute__"):
                    name = token.text
                if token.text in (";", "}"):
                    break
                continue
            previous = self.peek(-1)
            named |= token.text != "[" and previous == name and at.text != "typedef"
            try:
                self.skip_brackets()
            except TranslationError:
                break
            if token.text == "{" and at.text != "typedef" and self.peek(1) != ";":
                break
        name = "" if name in self.dialect.types else name
        return syntax.Broken(at, name, error, qualifiers=frozenset(qualifiers))

    def _declaration(self, owner: str = "", local: bool = False) -> list[Declaration]:
        at, cpp = self.token, self.dialect.is_cpp
        if self.accept(";"):
            return []
        if at.text in ("static_assert", "_Static_assert") or (
            at.text == "precision" and self.dialect.arguments == "blocks"
        ):
            while self.take().text != ";":
                pass
            return []
        if cpp and self.accept("namespace"):
            name = "" if self.peek() == "{" else self.identifier()
            self.expect("{")
            with self.nested():
                members = self.declarations("}")
            self.expect("}")
            return [syntax.Namespace(at, name, members)] if name else members
        if cpp and self.accept("template"):
            return self._templated(owner) if self.peek() == "<" else [self._instance()]
        if cpp and self.accept("using"):
            return [self._using()]
        return self._declarators(owner, local)

    def _using(self) -> Declaration:
        at = self.token
        found: Declaration
        if self.accept("namespace"):
            found = syntax.Using(at, "", self.name())
        elif self.peek(1) == "=":
            self.position += 2
            found = syntax.Alias(at, at.text, self.type_name())
            self.names.declare(at.text, is_type=True)
        else:
            target = self.name()
            found = syntax.Using(at, target.text, target)
        self.expect(";")
        return found

    def _templated(self, owner: str) -> list[Declaration]:
        outer = self.names
        with self._scope():
            self.expect("<")
            parameters: list[syntax.TemplateParameter] = []
            while self.peek() not in (">", ">>"):
                if parameters:
                    self.expect(",")
                parameters.append(self._template_parameter())
            self.close_angle()
            if self.peek() in ("struct", "class"):
                self.names.declare(self.peek(1), is_type=True, is_template=True)
            for each in (found := self._declaration(owner)):
                each.template = parameters
                for names in (self.names, outer):
                    names.declare(each.name, is_type=isinstance(each, syntax.Record | syntax.Alias), is_template=True)
        return found

    def _template_parameter(self) -> syntax.TemplateParameter:
        at = self.token
        type_: TypeSyntax | None = None
        if at.text in ("typename", "class") and self.peek(2) not in ("::", "<"):
            self.take()
            name = self.take() if self.token.kind == "name" else None
        else:
            self.modifiers(set(), {})
            name, type_ = self.declarator(self.base_type(), set(), {})
        if self.peek() == "...":
            raise self.token.error("variadic templates are not supported")
        text = name.text if name else f"#{self.position}"
        self.names.declare(text, is_type=type_ is None)
        return syntax.TemplateParameter(at, text, type_, self.template_argument() if self.accept("=") else None)

    def _instance(self) -> syntax.Instance:
        qualifiers: set[str] = set()
        attributes: syntax.Attributes = {}
        self.modifiers(qualifiers, attributes)
        self.base_type()
        function = self.name()
        parameters = self._parameters() if self.peek() == "(" else []
        self.expect(";")
        host_name = (attributes.get("host_name") or [function])[0]
        name = host_name.value if isinstance(host_name, syntax.Text) else function.text
        return syntax.Instance(function.at, name, function, parameters, attributes=attributes)

    def _declarators(self, owner: str, local: bool) -> list[Declaration]:
        qualifiers: set[str] = set()
        attributes: syntax.Attributes = {}
        self.modifiers(qualifiers, attributes)
        at = self.token
        if self.dialect.arguments == "blocks" and self.accept(";"):  # layout(local_size_x = 64) in;
            return [syntax.Variable(at, "", self._void(), qualifiers=frozenset(qualifiers), attributes=attributes)]
        if owner and at.text == "~":
            raise at.error("destructors are not supported")
        if owner and at.text == owner and self.peek(self.after_name()[1]) == "(":
            return [self._function(self.name().at, "#constructor", self._void(), qualifiers, attributes)]
        if owner and self.accept("operator"):
            self.modifiers(set(), {})
            return [self._function(at, "#conversion", self.base_type(), qualifiers, attributes)]
        is_block = (
            self.dialect.arguments == "blocks"
            and self.peek(1) == "{"
            and not qualifiers.isdisjoint(("buffer", "uniform"))
        )
        base = self._record(at, self.take().text, False, attributes) if is_block else self._defined_type(attributes)
        found: list[Declaration] = [base] if isinstance(base, Declaration) and not is_block else []
        if isinstance(base, syntax.Record) and self.peek() == ";" and (is_block or (owner and not base.name)):
            found = [syntax.Variable(at, "", base, qualifiers=frozenset(qualifiers), attributes=attributes)]
        base = self.dimensions(base)
        self.modifiers(qualifiers, attributes)
        while not self.accept(";"):
            found.append(self._declared(base, set(qualifiers), dict(attributes), local))
            if isinstance(found[-1], syntax.Function):
                break
            if self.peek() != ";" and not self.accept(","):
                raise self.unexpected("';'")
        return found

    def _declared(
        self, base: TypeSyntax, qualifiers: set[str], attributes: syntax.Attributes, local: bool
    ) -> Declaration:
        is_kernel = "kernel" in qualifiers or "kernel" in attributes
        at, type_ = self.declarator(base, qualifiers, attributes)
        if at is None and self.peek() == "operator":
            return self._function(self.take(), f"operator{self.operator_symbol()}", type_, qualifiers, attributes)
        if at is None and self.peek() == "(" and self.peek(2) == ")" and self.peek(3) == "(":  # void (name)(...)
            at = self.tokens[self.position + 1]
            self.position += 3
        if at is None:
            raise self.unexpected("a name")
        if "typedef" in qualifiers and self.peek() == "(":
            self.skip_brackets()
            type_ = syntax.FunctionPointer(at)
        if self.peek() == "::":
            raise self.token.error("members must be defined inside their struct or namespace")
        pattern = self.template_arguments() if self.peek() == "<" else None
        if self.peek() == "(" and not local and not self._at_constructor_arguments():
            function = self._function(at, at.text, type_, qualifiers | ({"kernel"} if is_kernel else set()), attributes)
            function.pattern = pattern
            self.names.declare(at.text, is_template=self.names.kind(at.text) == (False, True))
            return function
        self.modifiers(set(), attributes)
        self.names.declare(at.text, is_type="typedef" in qualifiers)
        if "typedef" in qualifiers:
            if isinstance(type_, syntax.Record) and not type_.name:
                type_.name = at.text
            return syntax.Alias(at, at.text, type_, attributes=attributes)
        if self.peek() == ":":
            raise self.token.error("bit fields are not supported")
        initial: Expression | None = None
        if self.accept("("):
            initial = syntax.Cast(at, type_, self.arguments(")"))
        elif self.accept("=") or self.peek() == "{":
            initial = self.assignment()
        return syntax.Variable(
            at, at.text, type_, initial, pattern=pattern, qualifiers=frozenset(qualifiers), attributes=attributes
        )

    def _at_constructor_arguments(self) -> bool:
        """Tells `sampler s(filter::linear)` from a function's parameters."""
        first = self.tokens[self.position + 1]
        return first.kind == "number" or (self.peek(2) == "::" and self.peek(4) in (",", ")"))

    def _defined_type(self, attributes: syntax.Attributes) -> TypeSyntax:
        """A type that may be a struct or enum defined on the spot."""
        at, start = self.token, self.position
        if at.text not in ("struct", "union", "enum") and (at.text != "class" or not self.dialect.is_cpp):
            return self.base_type()
        self.take()
        scoped = at.text == "enum" and (self.accept("class") or self.accept("struct"))
        own: syntax.Attributes = {}
        self.modifiers(set(), own)
        name = self.take().text if self.token.kind == "name" else ""
        pattern = self.template_arguments() if self.peek() == "<" else None
        if self.peek() not in ("{", ":"):
            self.position = start + (at.text == "class")
            return self.base_type()
        if at.text == "enum":
            return self._enumeration(at, name, scoped)
        if self.peek() == ":":
            raise self.token.error("inheritance is not supported")
        record = self._record(at, name, at.text == "union", own | attributes)
        record.pattern = pattern
        return record

    def _record(self, at: Token, name: str, union: bool, attributes: syntax.Attributes) -> syntax.Record:
        if at.text != name:
            self.names.declare(name, is_type=True, is_template=self.names.kind(name)[1])
        self.expect("{")
        members: list[Declaration] = []
        outer = self.names
        with self._scope():
            while not self.accept("}"):
                if self.peek() in ("public", "private", "protected") and self.peek(1) == ":":
                    self.position += 2
                else:
                    members += self._declaration(owner=name or "#")
        for member in members:
            if isinstance(member, syntax.Function) and member.template:
                outer.declare(member.name, is_template=True)
        if self.peek() == "__attribute__":
            self.modifiers(set(), attributes)
        return syntax.Record(at, name, members, union, attributes=attributes)

    def _enumeration(self, at: Token, name: str, scoped: bool) -> syntax.Enumeration:
        self.names.declare(name, is_type=True)
        underlying = self.base_type() if self.accept(":") else None
        self.expect("{")
        members: list[Declaration] = []
        base, step = None, 0
        while not self.accept("}"):
            token = self.token
            text = self.identifier()
            if not scoped:
                self.names.declare(text)
            if self.accept("="):
                base, step = self.conditional(), 0
            members.append(syntax.Enumerator(token, token.text, base, step))
            step += 1
            if self.peek() != "}":
                self.expect(",")
        return syntax.Enumeration(at, name, underlying, members, qualifiers=frozenset(["scoped"] * scoped))

    def _parameters(self) -> list[syntax.Variable]:
        self.expect("(")
        if self.peek() == "void" and self.peek(1) == ")":
            self.take()
        parameters: list[syntax.Variable] = []
        while not self.accept(")"):
            if parameters and not self.accept(","):
                raise self.unexpected("',' or ')'")
            qualifiers: set[str] = set()
            attributes: syntax.Attributes = {}
            self.modifiers(qualifiers, attributes)
            start = self.token
            base = self.dimensions(self.base_type())
            self.modifiers(qualifiers, attributes)
            space = dialects.address_space(qualifiers)
            at, type_ = self.declarator(base, qualifiers, attributes)
            if isinstance(type_, syntax.ArrayOf) and self.dialect.is_c:
                type_ = syntax.PointerTo(type_.at, type_.element, space)
            self.modifiers(set(), attributes)
            name = at.text if at else f"unnamed{len(parameters)}"
            self.names.declare(name)
            default = self.assignment() if self.accept("=") else None
            parameters.append(
                syntax.Variable(
                    at or start, name, type_, default, qualifiers=frozenset(qualifiers), attributes=attributes
                )
            )
        return parameters

    def _function(
        self, at: Token, name: str, result: TypeSyntax, qualifiers: set[str], attributes: syntax.Attributes
    ) -> syntax.Function:
        with self._scope():
            parameters = self._parameters()
            trailing: set[str] = set()
            self.modifiers(trailing, attributes)
            self.accept("noexcept")
            if self.accept("->"):
                result = self.type_name()
            parse_body = None
            if self.peek() in ("{", ":"):
                parse_body = partial(self._body_at, self.position, self.names)
                while self.accept(":") or self.accept(","):
                    self.identifier()
                    self.skip_brackets()
                self.skip_brackets()
            else:
                self.position += 2 * (self.peek() == "=")  # = default, = delete
                self.expect(";")
        own = qualifiers - {"const"} | ({"const"} & trailing)
        return syntax.Function(
            at, name, result, parameters, parse_body, qualifiers=frozenset(own), attributes=attributes
        )
