"""Preprocessed C++ as tokens that can be changed in place, and enough of its grammar to tell declarations apart."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""((?:\s|^\#[^\n]*)*+)
    ( \[\s*\[.*?\]\s*\] | "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*'
    | \.?\d(?:[eEpP][-+]|'(?=\w)|[\w.])* | \w+ | :: | -> | . | \Z )""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_OPENING = frozenset("([{")
_CLOSING = frozenset(")]}")
# Words whose parentheses are no function's parameters.
_NOT_FUNCTIONS = frozenset({"__attribute__", "alignas", "alignof", "decltype", "noexcept", "sizeof", "static_assert"})
_AFTER_FUNCTION = frozenset({"}", "~", "::", ""})


class Declaration(NamedTuple):
    """Tokens from `start` up to `end`, in a namespace or a struct."""

    start: int
    end: int
    body: int | None
    """The opening brace of a function's or a struct's definition."""
    namespaces: tuple[str, ...]
    struct: str | None
    """The name of the struct that it is a member of."""
    scope: int
    """The same for the declarations between one pair of braces."""


def is_attribute(word: str) -> bool:
    return len(word) > 1 and word[0] == "["


class Tokens:
    def __init__(self, text: str) -> None:
        pairs = _TOKEN.findall(text)
        # Each token's gap is the white space and line markers before it. The last tokens are empty.
        self.gaps = [gap for gap, _ in pairs] + [""] * 3
        self.words: list[str] = [word for _, word in pairs] + [""] * 3
        self.partner: dict[int, int] = {}
        opened = []
        for index, word in enumerate(self.words):
            if word in _OPENING:
                opened.append(index)
            elif word in _CLOSING and opened:
                self.partner[index] = opened.pop()
                self.partner[self.partner[index]] = index

    def outer(self, start: int, end: int) -> Iterator[int]:
        """The tokens in this range that no bracket encloses. Of a pair of brackets, only the first is given."""
        while start < end:
            yield start
            start = max(start, self.partner.get(start, start)) + 1

    def split(self, start: int, end: int) -> Iterator[range]:
        """The parts between commas, where `<` and `>` are brackets too."""
        depth = 0
        for index in self.outer(start, end):
            word = self.words[index]
            depth = max(depth + (word == "<" and self.words[index - 1].isidentifier()) - (word == ">"), 0)
            if word == "," and depth == 0:
                yield range(start, index)
                start = index + 1
        if start < end:
            yield range(start, end)

    def parameter_list(self, start: int, end: int) -> int | None:
        """The opening parenthesis of the parameters, if this is a function's head."""
        found = None
        for index in self.outer(start, end):
            word = self.words[index]
            if found is not None and word in (":", "->"):
                break
            if word == "(" and self.words[index - 1] not in _NOT_FUNCTIONS and index in self.partner:
                found = index
        return found

    def declarations(self) -> Iterator[Declaration]:
        """Those of every namespace and struct, but not of functions. A struct's members come before it."""
        return self._declarations(0, self.words.index(""), (), None)

    def _declarations(
        self, first: int, last: int, namespaces: tuple[str, ...], struct: str | None
    ) -> Iterator[Declaration]:
        words, start, body = self.words, first, None
        for index in self.outer(first, last):
            word = words[index]
            after = self.partner.get(index, index) + 1
            if word == ":" and words[index - 1] in ("public", "private", "protected") and index == start + 1:
                start = after
            elif word == "{" and ("namespace" in words[start : start + 2] or words[index - 1] == '"C"'):
                names = (name for name in words[start:index] if name.isidentifier())
                inner = (*namespaces, *(name for name in names if name not in ("inline", "namespace", "extern")))
                yield from self._declarations(index + 1, after - 1, inner, None)
                start = after
            elif word == "{" and (defined := self._defined_type(start, index)):
                body = index
                if defined[0] != "enum":
                    yield from self._declarations(index + 1, after - 1, namespaces, defined[1])
            elif word == ";" or (word == "{" and self._ends_function(start, index, words[after])):
                yield Declaration(start, after, index if word == "{" else body, namespaces, struct, first)
                start, body = after, None

    def _ends_function(self, start: int, brace: int, following: str) -> bool:
        if following == ";":
            return self.words[brace - 1] != "=" and self.parameter_list(start, brace) is not None
        return following in _AFTER_FUNCTION or following.isidentifier() or is_attribute(following)

    def _defined_type(self, start: int, brace: int) -> tuple[str, str] | None:
        """The keyword and the name, if the brace opens a struct, class, union or enum."""
        head = [self.words[index] for index in self.outer(start, brace + 1)]
        head = [word for word in head if word not in ("(", "final", *_NOT_FUNCTIONS) and not is_attribute(word)]
        for index, word in enumerate(head):
            if word in ("struct", "class", "union", "enum"):
                name = head[index + 1] if head[index + 1].isidentifier() else ""
                if word == "enum" or head[index + 1 + bool(name)] in ("{", ":", "<", "::"):
                    return word, name
        return None
