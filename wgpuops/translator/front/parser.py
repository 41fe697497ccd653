"""Parses statements, and with that, whole sources."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from wgpuops.translator import limits
from wgpuops.translator.front import syntax
from wgpuops.translator.front.declarations import DeclarationParser
from wgpuops.translator.front.syntax import Expression, Statement
from wgpuops.translator.front.tokens import Token


class Parser(DeclarationParser):
    blocks = 0

    def _body_at(self, position: int, names: syntax.Names) -> syntax.Body:
        parser = Parser(self.tokens, self.dialect, names)
        parser.position = position
        initialisers = {}
        while parser.accept(":") or parser.accept(","):
            member = parser.identifier()
            initialisers[member] = parser.arguments(")") if parser.accept("(") else [parser.assignment()]
        statements = parser._substatement()
        mentions = Counter(token.text for token in self.tokens[position : parser.position])
        return syntax.Body(statements, parser.assigned, initialisers, mentions)

    def _substatement(self) -> list[Statement]:
        if self.blocks >= limits.BLOCK_DEPTH:
            raise self.token.error(f"blocks nest deeper than the limit of {limits.BLOCK_DEPTH}")
        self.blocks += 1
        with self._scope():
            statements: list[Statement] = []
            if self.accept("{"):
                while not self.accept("}"):
                    statements += self._statement()
            else:
                statements = self._statement()
        self.blocks -= 1
        return statements

    def _condition(self) -> Expression:
        self.expect("(")
        return self._enclosed(")")

    def _statement(self) -> list[Statement]:
        while self.peek() == "__attribute__" or self.peek() == self.peek(1) == "[" or self.peek() == "_Pragma":
            self.position += self.peek() != "["
            self.skip_brackets()  # hints such as unrolling
        at = self.token
        if at.text == "{":
            return [syntax.Block(at, self._substatement())]
        if self.accept("if"):
            self.accept("constexpr")
            condition, then = self._condition(), self._substatement()
            if not self.accept("else"):
                return [syntax.If(at, condition, then, [])]
            with self.nested():
                otherwise = self._statement() if self.peek() == "if" else self._substatement()
            return [syntax.If(at, condition, then, otherwise)]
        if self.accept("for"):
            return [self._for(at)]
        if self.accept("while"):
            return [syntax.Loop(at, [], self._condition(), None, self._substatement())]
        if self.accept("do"):
            body = self._substatement()
            self.expect("while")
            return self._ended(syntax.Loop(at, [], self._condition(), None, body, tests_last=True))
        if self.accept("switch"):
            return [self._switch(at)]
        if at.text in ("break", "continue", "return"):
            self.take()
            has_value = at.text == "return" and self.peek() != ";"
            return self._ended(syntax.Jump(at, at.text, self.expression() if has_value else None))
        if at.text == "goto":
            raise at.error("WGSL has no goto")
        if at.text in ("case", "default") and self.peek(1) != "=":
            raise at.error(f"'{at.text}' must stand directly inside its switch")
        if at.kind == "name" and self.peek(1) == ":":
            self.position += 2  # a label, which nothing can jump to
            return [] if self.peek() in ("}", "case", "default") else self._statement()
        if self._at_declaration():
            return list(self._declaration(local=True))
        return self._ended(syntax.Evaluate(at, self.expression()))

    def _ended(self, statement: Statement) -> list[Statement]:
        self.expect(";")
        return [statement]

    def _at_declaration(self) -> bool:
        if self.peek() in (";", "using", "static_assert", "_Static_assert"):
            return True
        length = self.after_name()[1]
        with suppress(IndexError):
            if length and self.tokens[self.position + length].kind == "name":
                return True
        return self.at_type() and (
            self.peek(length) not in ("(", "{")
            or self.peek(length + 1) in ("*", "&")
            or self.peek() in ("struct", "union", "enum", "decltype", "typeof", "__typeof__")
        )

    def _for(self, at: Token) -> syntax.Loop:
        self.expect("(")
        with self._scope():
            if self._at_range():
                return self._for_each(at)
            start = self._statement()
            condition = None if self.peek() == ";" else self.expression()
            self.expect(";")
            step = None if self.peek() == ")" else self.expression()
            self.expect(")")
            return syntax.Loop(at, start, condition, step, self._substatement())

    def _at_range(self) -> bool:
        texts = (self.peek(ahead) for ahead in range(16))
        return self.dialect.is_cpp and next((x for x in texts if x in (":", "=", ";", "?")), "") == ":"

    def _for_each(self, at: Token) -> syntax.Loop:
        """`for (T x : items)`, as a loop over indices."""
        qualifiers: set[str] = set()
        self.modifiers(qualifiers, {})
        name, type_ = self.declarator(self.base_type(), qualifiers, {})
        if name is None:
            raise self.unexpected("a name")
        self.expect(":")
        items, index = self._enclosed(")"), syntax.Name(at, f"{name.text} index")
        self.names.declare(name.text)
        start = syntax.Variable(at, index.text, syntax.NamedType(at, syntax.Name(at, "int")), syntax.Number(at, 0))
        count = syntax.Call(at, syntax.Member(at, items, syntax.Name(at, "size")), [])
        body = [syntax.Variable(name, name.text, type_, syntax.Subscript(at, items, index)), *self._substatement()]
        return syntax.Loop(at, [start], syntax.Binary(at, "<", index, count), syntax.Unary(at, "++", index), body)

    def _switch(self, at: Token) -> syntax.Switch:
        switch, starts = syntax.Switch(at, self._condition(), [], []), []
        self.expect("{")
        with self._scope():
            while not self.accept("}"):
                if self.peek() in ("case", "default"):
                    label = self.conditional() if self.take().text == "case" else None
                    self.expect(":")
                    if not switch.cases or switch.cases[-1][1]:
                        switch.cases.append(([], []))
                        starts.append(self.position)
                    switch.cases[-1][0].append(label)
                elif switch.cases:
                    switch.cases[-1][1].extend(self._statement())
                else:
                    raise self.unexpected("'case'")
        last_use = {self.tokens[each].text: each for each in range(min(starts, default=self.position), self.position)}
        passed: list[syntax.Declaration] = []
        for start, (_, statements) in zip(starts, switch.cases, strict=True):
            passed = [each for each in passed if last_use.get(each.name, start) >= start]
            switch.skipped.append(passed)
            passed = [*passed, *(_jumped_over(each) for each in statements if isinstance(each, syntax.Declaration))]
        return switch


def _jumped_over(declaration: syntax.Declaration) -> syntax.Declaration:
    """A jump past a variable leaves it declared, but does not run its initialiser."""
    if isinstance(declaration, syntax.Variable) and declaration.qualifiers.isdisjoint(
        ("static", "constant", "constexpr")
    ):
        return replace(declaration, initial=None)
    return declaration
