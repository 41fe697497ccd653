"""Parses statements, and with that, whole sources."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from wgpuops.translator import limits
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import syntax
from wgpuops.translator.front.declarations import DeclarationParser
from wgpuops.translator.front.syntax import Expression, Statement
from wgpuops.translator.front.tokens import Token


class Parser(DeclarationParser):
    blocks = 0

    def _body_at(self, position: int, names: syntax.Names) -> syntax.Body:
        parser = Parser(self.tokens, self.dialect, names)
        parser.position = position
        parser.depth, initialisers = self.depth, []
        while parser.accept(":") or parser.accept(","):
            initialisers.append((parser.name(is_template=parser.peek(1) == "<"), parser.initialiser()))
        try:
            statements = parser._substatement()
        except TranslationError as error:
            raise parser.explained(error, position) from None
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

    def _test(self, closer: str) -> tuple[list[Statement], Expression]:
        """A condition, and the variable that it declares."""
        if not (self.dialect.is_cpp and self._at_declaration()):
            return [], self._enclosed(closer)
        qualifiers: set[str] = set()
        self.modifiers(qualifiers, {})
        base = self.base_type()
        self.modifiers(qualifiers, {})
        variable = self._declared(base, qualifiers, {}, "", local=True)
        self.expect(closer)
        return [variable], syntax.Name(self.tokens[self.position - 1], variable.name)

    def _head(self) -> tuple[list[Statement], Expression]:
        """What stands in the brackets of an `if` or a `switch`."""
        start = self.position
        self.skip_brackets()
        has_start = any(token.text == ";" for token in self.tokens[start : self.position])
        self.position = start
        self.expect("(")
        first = self._bare_statement() if has_start and self.dialect.is_cpp else []
        declared, condition = self._test(")")
        return first + declared, condition

    def _statement(self) -> list[Statement]:
        start = self.position
        found = self._bare_statement()
        if found:
            is_compound = isinstance(found[0], syntax.Block | syntax.If | syntax.Loop | syntax.Switch)
            own = self.tokens[start : min(self.position, start + 200) if is_compound else self.position]
            if is_compound:  # the rest belongs to the statements inside it
                is_head = (token.text == "{" and own[i - 1].text in (")", "do") for i, token in enumerate(own))
                end = next((i for i, ends in enumerate(is_head) if ends), 0)
                own = own[: end + 1] if sum(token.text == ";" for token in own[:end]) in (0, 2) else own[:1]
            notes = [(token.comment, token.remark) for token in own if token.comment or token.remark]
            if notes:
                found[0].comment = "".join(comment for comment, _ in notes).strip("\n")
                found[0].remark = "\n".join(remark for _, remark in notes if remark)
        return found

    def _bare_statement(self) -> list[Statement]:
        start = self.position
        if self.peek() == "__attribute__" or self.peek() == self.peek(1) == "[":
            self.modifiers(set(), attributes := dict[str, list[Expression]]())
            if self._at_declaration() and self.peek() != ";":
                self.position = start
                return list(self._declaration(local=True))
            if attributes:
                raise self.tokens[start].error(f"'{min(attributes)}' is not supported on a statement")
        at = self.token
        if at.text == "{":
            return [syntax.Block(at, self._substatement())]
        if self.accept("if"):
            return self._if(at)
        if self.accept("for"):
            return [self._for(at)]
        if self.accept("while"):
            self.expect("(")
            with self._scope():
                test = self._test(")")
                return [_loop(at, [], test, None, self._substatement())]
        if self.accept("do"):
            body = self._substatement()
            self.expect("while")
            self.expect("(")
            return self._ended(syntax.Loop(at, [], self._enclosed(")"), None, body, tests_last=True))
        if self.accept("switch"):
            with self._scope():
                declared, selector = self._head()
                return _enclosing(declared, self._switch(at, selector))
        if at.text in ("break", "continue", "return"):
            self.take()
            has_value = at.text == "return" and self.peek() != ";"
            return self._ended(syntax.Jump(at, at.text, self.expression() if has_value else None))
        if at.text in ("asm", "__asm__", "__asm") and at.text in self.dialect.refused:  # but only if it is reached
            while self.take().text != ";":
                pass
            return [syntax.Evaluate(at, syntax.Name(at, at.text))]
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

    def _if(self, at: Token) -> list[Statement]:
        is_constexpr = self.accept("constexpr")
        with self._scope():
            (declared, condition), then, otherwise = self._head(), self._substatement(), []
            if self.accept("else"):
                otherwise = self._statement() if self.peek() == "if" else self._substatement()
        return _enclosing(declared, syntax.If(at, condition, then, otherwise, is_constexpr))

    def _ended(self, statement: Statement) -> list[Statement]:
        self.expect(";")
        return [statement]

    def _at_declaration(self) -> bool:
        if self.peek() in (";", "using", "static_assert", "_Static_assert", "namespace", "alignas"):
            return True
        length = self.after_name()[1]
        with suppress(IndexError):
            after = self.tokens[self.position + length]
            if length and after.kind == "name" and self.peek() not in ("sizeof", "operator"):
                return True
            if self.peek(length - 2) == "::" and after.text in ("*", "&") and self.peek(length + 2) == "=":
                return True
        return self.at_type() and (
            self.peek(length) not in ("(", "{")
            or self.peek(length + 1) in ("*", "&")
            or self.peek() in ("struct", "union", "enum", *self.qualifier_words, "decltype", "typeof", "__typeof__")
        )

    def _for(self, at: Token) -> syntax.Loop:
        self.expect("(")
        with self._scope():
            if self._at_range():
                return self._for_each(at)
            start = self._bare_statement()
            test = ([], None) if self.accept(";") else self._test(";")
            step = None if self.peek() == ")" else self.expression()
            self.expect(")")
            return _loop(at, start, test, step, self._substatement())

    def _at_range(self) -> bool:
        texts = (self.peek(ahead) for ahead in range(16))
        return self.dialect.is_cpp and next((x for x in texts if x in (":", "=", ";", "?")), "") == ":"

    def _for_each(self, at: Token) -> syntax.Loop:
        """`for (T x : items)`, as a loop over indices."""
        qualifiers: set[str] = set()
        self.modifiers(qualifiers, {})
        base = self.base_type()
        self.modifiers(qualifiers, {})
        name, type_ = self.declarator(base, qualifiers, {})
        if name is None:
            raise self.unexpected("a name")
        self.expect(":")
        written = self._enclosed(")")
        items, index = syntax.Name(at, f"{name.text} items"), syntax.Name(at, f"{name.text} index")
        any_reference = syntax.ReferenceTo(at, syntax.NamedType(at, syntax.Name(at, "auto")), rvalue=True)
        self.names.declare(name.text)
        start = syntax.Variable(at, index.text, syntax.NamedType(at, syntax.Name(at, "int")), syntax.Number(at, 0))
        count = syntax.Call(at, syntax.Member(at, items, syntax.Name(at, "#length")), [])
        body = [syntax.Variable(name.at, name.text, type_, syntax.Subscript(at, items, index)), *self._substatement()]
        kept = syntax.Variable(at, items.text, any_reference, written)
        return syntax.Loop(at, [kept, start], syntax.Binary(at, "<", index, count), syntax.Unary(at, "++", index), body)

    def _switch(self, at: Token, selector: Expression) -> syntax.Switch:
        switch, starts = syntax.Switch(at, selector, [], []), []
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


def _enclosing(declared: list[Statement], statement: Statement) -> list[Statement]:
    return [syntax.Block(statement.at, [*declared, statement])] if declared else [statement]


def _loop(
    at: Token,
    start: list[Statement],
    test: tuple[list[Statement], Expression | None],
    step: Expression | None,
    body: list[Statement],
) -> syntax.Loop:
    declared, condition = test
    if not declared or condition is None:
        return syntax.Loop(at, start, condition, step, body)
    if step and declared[0].at.text in syntax.names_in(step):
        raise step.at.error("a loop's step cannot use a variable that its condition declares")
    leave = syntax.If(at, condition, [], [syntax.Jump(at, "break")])
    return syntax.Loop(at, start, None, step, [*declared, leave, syntax.Block(at, body)])


def _jumped_over(declaration: syntax.Declaration) -> syntax.Declaration:
    """A jump past a variable leaves it declared, but does not run its initialiser."""
    if isinstance(declaration, syntax.Variable) and declaration.qualifiers.isdisjoint(("static", "constexpr")):
        return replace(declaration, initial=None)
    return declaration
