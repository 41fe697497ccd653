"""Parses declarations."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from types import MappingProxyType

from wgpuops.translator import dialects
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import headers, host, syntax
from wgpuops.translator.front.expressions import ExpressionParser
from wgpuops.translator.front.syntax import Declaration, Expression, TypeSyntax
from wgpuops.translator.front.tokens import Token, heading, numbered

_ACCESS = ("public", "private", "protected")
_LONGEST_HEAD = 200


def host_name(attributes: syntax.Attributes) -> str | None:
    given = attributes.get("host_name")
    return given[0].value if given and isinstance(given[0], syntax.Text) else None


class DeclarationParser(ExpressionParser, ABC):
    # By the position of the token after each.
    left_out: Mapping[int, headers.LeftOut] = MappingProxyType({})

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
        found = self._left_out()
        while self.peek() not in (closer, ""):
            start = self.position
            try:
                parsed = self._declaration()
                if doubted := self._doubted(parsed, start):
                    found += headers.in_doubt(parsed, doubted.doubt, self.dialect.types)
                    raise doubted.error(doubted.doubt)
                found += self._commented(parsed, start)
            except TranslationError as error:
                explained = self.explained(error, start)
                self.position, self._half_of_shift_taken = start, False
                found += self._specialised(explained)
                found.append(self._skip_broken(explained))
            found += self._left_out()
        return found

    def _left_out(self) -> list[Declaration]:
        """Errors for the names that the code skipped just here would declare."""
        skipped = self.left_out.get(self.position)
        if skipped is None or not skipped.tokens:
            return []
        tokens = numbered(skipped.tokens, skipped.tokens[0].source)
        if tokens[-2].kind == "name" or tokens[-2].text in ("*", ">"):  # It would start the next declaration.
            self.token.doubt = skipped.reason
        parser = type(self)(tokens, self.dialect, syntax.Names(self.names))
        return list(headers.in_doubt(parser.declarations(), skipped.reason, self.dialect.types))

    def _specialised(self, error: TranslationError) -> list[Declaration]:
        """If what fails to parse here is a specialisation, its template must not quietly take its place."""
        if not self.dialect.has_host_code or [self.peek(i) for i in range(3)] != ["template", "<", ">"]:
            return []
        path: list[Token] = []
        depth = 0
        for before, token in pairwise(self.tokens[self.position + 2 : self.position + _LONGEST_HEAD]):
            if not depth and token.text in ("(", "{", ":", "=", ";") and not before.text.endswith("__"):
                break
            if not depth and token.kind == "name":
                path = [*path, token] if before.text == "::" else [token]
            depth += {"<": 1, ">": -1, ">>": -2}.get(token.text, 0)
        if not path:
            return []
        end = next((i for i, each in enumerate(path) if self.names.kind(each.text)[0]), len(path) - 1)
        found: Declaration = syntax.Broken(path[end].but("name", path[end].text), path[end].text, error)
        for each in reversed(path[:end]):
            found = syntax.Namespace(each, each.text, [found])
        return [found]

    def _doubted(self, found: list[Declaration], start: int) -> Token | None:
        """A doubt on the last token is about what follows the declaration."""
        opening = [token.text for token in self.tokens[start : start + 3]]
        holds_others = opening[1:] == ['"C"', "{"] or any(isinstance(each, syntax.Namespace) for each in found)
        if not found or not self.dialect.has_host_code or holds_others:
            return None
        return next((token for token in self.tokens[start : self.position - 1] if token.doubt), None)

    def _commented(self, found: list[Declaration], start: int) -> list[Declaration]:
        for each in found[-1:]:
            each.comment = heading(self.tokens[start]) or self.tokens[self.position - 1].remark
        return found

    def _skip_broken(self, error: TranslationError) -> syntax.Broken:
        at, name, named, qualifiers = self.token, "", False, set()
        if at.text == "template" and self.peek(1) == "<":
            depth, qualifiers = 0, {"template"}
            while self.peek() not in ("", "{", ";") and (depth or self.peek() in ("template", "<")):
                depth += {"<": 1, ">": -1, ">>": -2}.get(self.take().text, 0)
        while self.peek():
            token = self.token
            if token.text == "operator" and not named:
                name, named = f"operator{self.peek(1)}" + {"(": ")", "[": "]"}.get(self.peek(1), ""), True
            if token.text == "[" and self.peek(1) == "[":
                words = [self.peek(2), self.peek(3), self.peek(4)]
                qualifiers |= {"kernel"} & {words[0]}
                if words[0] == "host_name":
                    name, named = words[2].strip('"'), True
            if token.text not in ("(", "[", "{"):
                self.take()
                qualifiers.add(self.qualifier_words.get(token.text, ""))
                named |= token.text in ("=", ":") or (token.text == "<" and self.peek(-3) in ("struct", "class"))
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
            if token.text == "{" and at.text != "typedef" and ";" not in (self.peek(), self.peek(1)):
                break
        name = "" if name in self.dialect.types or self.peek(-3) == "namespace" else name
        return syntax.Broken(at, name, error, qualifiers=frozenset(qualifiers))

    def _declaration(self, owner: str = "", local: bool = False) -> list[Declaration]:
        at, cpp = self.token, self.dialect.is_cpp
        if self.accept(";"):
            return []
        if self.dialect.has_host_code and not local and (skipped := host.skip(self)) is not None:
            return skipped
        if at.text == "precision" and not self.dialect.is_c:
            while self.take().text != ";":
                pass
            return []
        if at.text in ("static_assert", "_Static_assert"):
            self.position += 1
            self.expect("(")
            arguments = self.arguments(")") or [self.expression()]
            self.expect(";")
            message = arguments[-1].value if isinstance(arguments[-1], syntax.Text) else ""
            return [syntax.StaticAssert(at, "", arguments[0], message)]
        if cpp and at.text == "extern" and self.peek(1) == '"C"':
            self.position += 2
            return self._members() if self.peek() == "{" else self._declaration()
        if cpp and (at.text == "namespace" or (at.text == "inline" and self.peek(1) == "namespace")):
            return self._namespace()
        if cpp and self.accept("template"):
            return self._templated(owner) if self.peek() == "<" else self._instance()
        if cpp and self.accept("using"):
            return [self._using()]
        if cpp and at.text == "friend" and self.peek(1) in ("struct", "class"):
            self.position += 2
            befriended = syntax.Using(at, "friend", self.name())
            self.expect(";")
            return [befriended]
        return self._declarators(owner, local)

    def _members(self) -> list[Declaration]:
        self.expect("{")
        with self.nested():
            members = self.declarations("}")
        self.expect("}")
        return members

    def _namespace(self) -> list[Declaration]:
        is_inline, at = self.accept("inline"), self.take()
        name = None if self.peek() == "{" else self.name()
        if name and self.accept("="):
            alias = syntax.Using(name.at, name.text, self.name())
            self.expect(";")
            return [alias]
        found = self._members()
        opened: list[Declaration] = [syntax.Using(at, "", name)] if is_inline and name else []
        while name is not None:
            found, name = [syntax.Namespace(at, name.text, found)], name.qualifier
        return found + opened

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

    def _template_parameters(self) -> list[syntax.TemplateParameter]:
        self.expect("<")
        parameters: list[syntax.TemplateParameter] = []
        while self.peek() not in (">", ">>"):
            if parameters:
                self.expect(",")
            parameters.append(self._template_parameter())
        self.close_angle()
        return parameters

    def _templated(self, owner: str) -> list[Declaration]:
        outer = self.names
        with self._scope():
            parameters = self._template_parameters()
            if self.peek() in ("struct", "class", "union"):
                self.names.declare(self.peek(1), is_type=True, is_template=True)
            for each in (found := self._declaration(owner)):
                if each.owner is not None and each.owner.arguments is not None:
                    # Of two lists the outer is the class's, and so is an only one.
                    each.template, each.owner_template = each.owner_template, parameters
                    continue
                each.template = parameters
                for names in (self.names, outer):
                    names.declare(each.name, is_type=isinstance(each, syntax.Record | syntax.Alias), is_template=True)
        return found

    def _template_parameter(self) -> syntax.TemplateParameter:
        at = self.token
        type_: TypeSyntax | None = None
        is_template = self.accept("template")
        if is_template:
            with self._scope():
                self._template_parameters()
        if self.peek() in ("typename", "class") and self.peek(2) not in ("::", "<"):
            self.take()
            is_pack = self.accept("...")
            text = self.take().text if self.token.kind == "name" else ""
        else:
            qualifiers: set[str] = set()
            self.modifiers(qualifiers, {})
            type_ = self.base_type()
            self.modifiers(qualifiers, {})
            name, type_ = self.declarator(type_, qualifiers, {})
            if self.peek() == "(":
                type_ = syntax.FunctionOf(at, type_, self.parameters())
            text, is_pack = name.text if name else "", isinstance(type_, syntax.Expansion)
            if isinstance(type_, syntax.Expansion) and isinstance(type_.pattern, TypeSyntax):
                type_ = type_.pattern
        text = text or f"#{self.position}"
        default = self.template_argument() if self.accept("=") else None
        self.names.declare(text, is_type=type_ is None, is_template=is_template)
        return syntax.TemplateParameter(at, text, type_, default, is_pack)

    def _instance(self) -> list[Declaration]:
        qualifiers: set[str] = set()
        attributes: syntax.Attributes = {}
        self.modifiers(qualifiers, attributes)
        type_ = self.base_type()
        if self.accept(";"):  # of a class
            return []
        self.modifiers(qualifiers, attributes)
        type_, function = self.pointers(type_, qualifiers, attributes), self.name()
        if self.peek() == "(":
            with self._scope():
                type_ = syntax.FunctionOf(function.at, type_, self.parameters())
        self.expect(";")
        name = host_name(attributes) or function.text
        return [syntax.Instance(function.at, name, function, type_, attributes=attributes)]

    def _declarators(self, owner: str, local: bool) -> list[Declaration]:
        qualifiers: set[str] = set()
        attributes: syntax.Attributes = {}
        self.modifiers(qualifiers, attributes)
        at, has_blocks = self.token, self.dialect.arguments == "blocks"
        if has_blocks and self.accept(";"):  # layout(local_size_x = 64) in;
            return [syntax.Variable(at, "", self._void(), qualifiers=frozenset(qualifiers), attributes=attributes)]
        if self.dialect.is_cpp and not local and (special := self._special_member(owner, qualifiers, attributes)):
            return [special]
        is_block = has_blocks and self.peek(1) == "{" and not qualifiers.isdisjoint(("buffer", "uniform"))
        base = self._record(at, self.take().text, {}) if is_block else self._defined_type()
        found: list[Declaration] = [base] if isinstance(base, Declaration) and not is_block else []
        if isinstance(base, syntax.Record) and self.peek() == ";" and (is_block or (owner and not base.name)):
            found = [syntax.Variable(at, "", base, qualifiers=frozenset(qualifiers), attributes=attributes)]
        elif found and attributes and self.peek() == ";":
            raise at.error(f"'{min(attributes)}' must follow the word '{at.text}' to apply to the type")
        base = base if self.dialect.is_c else self.dimensions(base)
        self.modifiers(qualifiers, attributes)
        while not self.accept(";"):
            found.append(self._declared(base, set(qualifiers), dict(attributes), owner, local))
            if isinstance(found[-1], syntax.Function):
                break
            if self.peek() != ";" and not self.accept(","):
                raise self.unexpected("';'")
        return found

    def _special_member(self, owner: str, qualifiers: set[str], attributes: syntax.Attributes) -> Declaration | None:
        """A constructor, destructor or conversion, none of which starts with a type."""
        at, (last, length) = self.token, self.after_name()
        if owner and self.accept("~"):
            destructor = self._function(self.name(), "#destructor", self._void(), qualifiers, attributes)
            if "defaulted" not in destructor.qualifiers and (not destructor.parse_body or destructor.body.statements):
                raise at.error("destructors are not supported")
            return destructor
        if owner and self.accept("operator"):
            own: set[str] = set()
            self.modifiers(own, {})
            result = self.base_type()
            self.modifiers(own, {})
            result = self.pointers(result, own, {})
            return self._function(syntax.Name(at, ""), "#conversion", result, qualifiers, attributes)
        if self.peek(length) == "(" and (last == owner or self.peek(length - 2) == "::"):
            start, name = self.position, self.name()
            if name.text == (name.qualifier.text if name.qualifier else owner):
                name.arguments = None
                return self._function(name, "#constructor", self._void(), qualifiers, attributes)
            self.position = start
        return None

    def _declared(
        self, base: TypeSyntax, qualifiers: set[str], attributes: syntax.Attributes, owner: str, local: bool
    ) -> Declaration:
        name, type_ = self.declarator(base, qualifiers, attributes)
        if name is None and isinstance(type_, syntax.ArrayOf) and self.dialect.is_cpp:
            raise type_.at.error("structured bindings are not supported; name each member")
        if name is None:
            raise self.unexpected("a name")
        at = name.at
        if "typedef" in qualifiers and self.peek() == "(":
            with self._scope():
                type_ = syntax.FunctionOf(at, type_, self.parameters())
        if self.peek() == "(" and not local and (owner or not self._at_constructor_arguments()):
            qualifiers |= {"kernel"} & attributes.keys()
            self.names.declare(name.text, is_template=self.names.kind(name.text) == (False, True))
            return self._function(name, name.text, type_, qualifiers, attributes)
        self.modifiers(set(), attributes)
        self.names.declare(name.text, is_type="typedef" in qualifiers)
        if "typedef" in qualifiers:
            if isinstance(type_, syntax.Record) and not type_.name:
                type_.name = name.text
            return syntax.Alias(at, name.text, type_, attributes=attributes)
        if "ext_vector_type" in attributes:
            raise at.error("'ext_vector_type' is supported only on a typedef")
        if self.peek() == ":" and owner:
            raise self.token.error("bit fields are not supported")
        if self.peek() == "(" and self.peek(1) == ")":
            raise at.error("this declares a function; leave the brackets out")
        initial = self.assignment() if self.accept("=") else self.initialiser() if self.peek() in ("(", "{") else None
        variable = syntax.Variable(at, name.text, type_, initial, qualifiers=frozenset(qualifiers))
        variable.pattern, variable.owner, variable.attributes = name.arguments, name.qualifier, attributes
        return variable

    def initialiser(self) -> Expression:
        at = self.token
        if at.text == "{":
            return self._braces(is_direct=True)
        self.expect("(")
        return syntax.Parenthesised(at, self.arguments(")"))

    def _at_constructor_arguments(self) -> bool:
        """Tells `sampler s(filter::linear);` from a function's parameters."""
        start = self.position
        self.skip_brackets()
        ends, self.position = self.peek() in (";", ","), start + 1
        length = self.after_name()[1]
        after = self.tokens[self.position + length]
        is_value = not self.at_type() and not (length and (after.kind == "name" or after.text in ("*", "&")))
        is_value = (is_value or (length > 0 and after.text == "(")) and self.peek() not in (")", "[")
        self.position = start
        return self.dialect.is_cpp and ends and is_value

    def _defined_type(self) -> TypeSyntax:
        """A type that may be a struct or enum defined on the spot."""
        at, start = self.token, self.position
        if at.text not in ("struct", "union", "enum") and (at.text != "class" or not self.dialect.is_cpp):
            return self.base_type()
        self.take()
        scoped = at.text == "enum" and (self.accept("class") or self.accept("struct"))
        attributes: syntax.Attributes = {}
        self.modifiers(set(), attributes)
        named = self.token if self.token.kind == "name" else at
        name = self.identifier() if named is not at else ""
        pattern = self.template_arguments() if self.peek() == "<" else None
        self.accept("final")
        if self.peek() == ";" and name and at.text != "enum":
            self.names.declare(name, is_type=True, is_template=self.names.kind(name)[1])
            return syntax.Record(named, name, None, pattern=pattern)
        if self.peek() not in ("{", ":"):
            self.position = start
            return self.base_type()
        if at.text == "enum":
            enumeration = self._enumeration(at, name, scoped)
            if attributes or self.peek() == "__attribute__":
                raise at.error("attributes on an enum are not supported")
            return enumeration
        self.names.declare(name, is_type=True, is_template=self.names.kind(name)[1])
        record = self._record(at, name, attributes)
        record.pattern = pattern
        return record

    def _record(self, at: Token, name: str, attributes: syntax.Attributes) -> syntax.Record:
        members: list[Declaration] = []
        record = syntax.Record(at, name, members, at.text == "union", attributes=attributes)
        access = "private" if at.text == "class" else "public"
        if self.accept(":"):
            record.qualifiers = frozenset([self.take().text if self.peek() in _ACCESS else access])
            record.base = None if self.peek() == "virtual" else self.name(is_template=self.peek(1) == "<")
            if self.peek() != "{":
                raise self.token.error("a class may have only one base, which is not virtual")
        self.expect("{")
        outer = self.names
        with self._scope():
            while not self.accept("}"):
                start = self.position
                if self.peek() in _ACCESS and self.peek(1) == ":" and self.dialect.is_cpp:
                    access, self.position = self.peek(), start + 2
                elif self.peek() == "virtual":
                    raise self.token.error("virtual functions are not supported")
                else:
                    for member in self._commented(self._declaration(owner=name or "#"), start):
                        member.qualifiers |= {access}
                        members.append(member)
        for member in members:
            if member.template and (outer.kind(member.name) == (False, False) or isinstance(member, syntax.Function)):
                outer.declare(member.name, is_type=outer.kind(member.name)[0], is_template=True)
        if self.peek() == "__attribute__":
            self.modifiers(set(), attributes)
        return record

    def _enumeration(self, at: Token, name: str, scoped: bool) -> syntax.Enumeration:
        self.names.declare(name, is_type=True)
        underlying = self.base_type() if self.accept(":") else None
        self.expect("{")
        enumeration = syntax.Enumeration(at, name, underlying, [], qualifiers=frozenset(["scoped"] * scoped))
        base, step = None, 0
        while not self.accept("}"):
            token = self.token
            text = self.identifier()
            if not scoped:
                self.names.declare(text)
            if self.accept("="):
                base, step = self.conditional(), 0
            enumeration.members.append(syntax.Enumerator(token, token.text, base, step, enumeration))
            step += 1
            if self.peek() != "}":
                self.expect(",")
        return enumeration

    def parameters(self) -> list[syntax.Variable]:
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
            if start.text == "...":
                raise start.error("functions that take `...` are not supported; use a parameter pack")
            base = self.base_type() if self.dialect.is_c else self.dimensions(self.base_type())
            self.modifiers(qualifiers, attributes)
            named, type_ = self.declarator(base, qualifiers, attributes)
            at = named.at if named else None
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
        self, named: syntax.Name, name: str, result: TypeSyntax, qualifiers: set[str], attributes: syntax.Attributes
    ) -> syntax.Function:
        with self._scope():
            parameters = self.parameters()
            trailing: set[str] = set()
            self.modifiers(trailing, attributes)
            if self.peek() in ("&", "&&"):
                qualifiers.add(self.take().text)
            if self.accept("noexcept") and self.peek() == "(":
                self.skip_brackets()
            if self.accept("->"):
                result = self.type_name()
            self.modifiers(trailing, attributes)
            parse_body = None
            if self.peek() in ("{", ":"):
                parse_body = partial(self._body_at, self.position, self.names)
                while self.accept(":") or self.accept(","):
                    self.name(is_template=self.peek(1) == "<")
                    self.skip_brackets()
                self.skip_brackets()
            else:
                if self.accept("="):
                    if self.peek() not in ("default", "delete"):
                        raise self.unexpected("'default' or 'delete'")
                    qualifiers.add("defaulted" if self.take().text == "default" else "deleted")
                self.expect(";")
        function = syntax.Function(named.at, name, result, parameters, parse_body, dialects.type_qualifiers(trailing))
        function.qualifiers, function.attributes = frozenset(qualifiers), attributes
        function.pattern, function.owner = named.arguments, named.qualifier
        return function

    def _lambda(self) -> Expression:
        at, default = self.take(), ""
        captures: list[tuple[str, bool, Expression | None]] = []
        while not self.accept("]"):
            if self.peek() in ("&", "=") and self.peek(1) in (",", "]"):
                default = self.take().text
            else:
                by_reference, name = self.accept("&"), self.identifier()
                captures.append((name, by_reference, self.assignment() if self.accept("=") else None))
            if self.peek() != "]":
                self.expect(",")
        with self._scope():
            for name, _, _ in captures:
                self.names.declare(name)
            qualifiers: set[str] = {"constexpr"}
            self.modifiers(qualifiers, {})
            parameters = self.parameters() if self.peek() == "(" else []
            self.modifiers(qualifiers, {})
            self.accept("noexcept")
            result = self.type_name() if self.accept("->") else syntax.NamedType(at, syntax.Name(at, "auto"))
            body = self._body_at(self.position, self.names)
            self.skip_brackets()
        self.assigned |= body.assigned
        function = syntax.Function(at, "operator()", result, parameters, lambda: body, qualifiers=frozenset(qualifiers))
        function.object = dialects.type_qualifiers({"const"})
        for parameter in parameters:  # each `auto` is a template's parameter
            inner: object = parameter.type
            while not isinstance(inner, syntax.Name | None):
                inner = next((vars(inner)[key] for key in ("target", "pattern", "name") if key in vars(inner)), None)
            if inner is not None and inner.text == "auto":
                inner.text = f"auto {parameter.name}"
                is_pack = isinstance(parameter.type, syntax.Expansion)
                function.template = [
                    *(function.template or ()),
                    syntax.TemplateParameter(at, inner.text, None, None, is_pack),
                ]
        return syntax.Lambda(at, default, captures, function)
