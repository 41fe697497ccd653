"""A parser's place in its tokens."""

from collections.abc import Iterator
from contextlib import contextmanager

from wgpuops.translator import dialects, limits
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import syntax
from wgpuops.translator.front.tokens import Token

_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class TokenStream:
    """`tokens` ends with a token of kind "end"."""

    def __init__(self, tokens: list[Token], dialect: dialects.Dialect, names: syntax.Names) -> None:
        self.tokens, self.dialect, self.names = tokens, dialect, names
        self.position = self.depth = 0
        self.assigned: set[str] = set()
        self.qualifier_words = dialect.qualifiers
        self._in_template_arguments = False
        self._half_of_shift_taken = False
        # Where a `<` has turned out to be a comparison.
        self._comparisons: set[int] = set()

    @property
    def token(self) -> Token:
        return self.tokens[self.position]

    def peek(self, ahead: int = 0) -> str:
        at = self.position + ahead
        return self.tokens[at].text if at < len(self.tokens) else ""

    def take(self) -> Token:
        token = self.tokens[self.position]
        if token.kind == "end":
            raise token.error("the source ends too early")
        self.position += 1
        return token

    def accept(self, text: str) -> bool:
        found = self.tokens[self.position].text == text
        self.position += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(f"'{text}'" if text else "the end of the line")

    def unexpected(self, wanted: str) -> TranslationError:
        found = f"'{self.token.text}'" if self.token.text else "nothing"
        return self.token.error(f"expected {wanted}, but found {found}")

    def explained(self, error: TranslationError, start: int) -> TranslationError:
        """A name that is refused, or in a missing header, trips the parser, and is the better thing to report."""
        if not self.dialect.has_host_code or not error.reason.startswith(("expected", "unexpected")):
            return error
        read = self.tokens[start : self.position + 1]
        statement = read[max((i for i, token in enumerate(read) if token.text == ";"), default=0) :]
        for token in statement:
            if token.text in self.dialect.refused:
                return token.error(self.dialect.refused[token.text])
        for owner, colons, token, angle in zip(statement, statement[1:], statement[2:], statement[3:], strict=False):
            if (colons.text, angle.text) == ("::", "<") and not self.names.kind(token.text)[1]:
                return token.error(f"unknown template '{owner.text}::{token.text}'")
        return error

    def identifier(self) -> str:
        if self.token.kind != "name":
            raise self.unexpected("a name")
        return self.take().text

    def skip_brackets(self) -> None:
        if self.peek() not in _CLOSERS:
            raise self.unexpected("a bracket")
        opening = self.take()
        closer, depth = _CLOSERS[opening.text], 1
        while depth:
            token = self.tokens[self.position]
            if token.kind == "end":
                raise opening.error(f"this '{opening.text}' is never closed")
            depth += (token.text == opening.text) - (token.text == closer)
            self.position += 1

    @contextmanager
    def nested(self, in_template_arguments: bool = False) -> Iterator[None]:
        if self.depth >= limits.EXPRESSION_DEPTH:
            raise self.token.error(f"this nests deeper than the limit of {limits.EXPRESSION_DEPTH}")
        outer, self._in_template_arguments = self._in_template_arguments, in_template_arguments
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1
            self._in_template_arguments = outer
