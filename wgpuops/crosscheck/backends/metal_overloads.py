"""Declarations that differ only in address spaces, which C++ does not have.

Nearly always they have one body, and one of them can stand for all. Where they do not, C++ would pick one without a
word, so calling them is made an error.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wgpuops.crosscheck.backends.cpp_tokens import Declaration, Tokens, is_attribute

ADDRESS_SPACES = frozenset({"device", "constant", "threadgroup", "thread"})
_TYPE_WORDS = frozenset({"char", "short", "int", "long", "const"})


class _Variant(NamedTuple):
    declaration: Declaration
    head_end: int
    spaces: tuple[str, ...]
    constness: tuple[int, ...]
    """Where its head says const, counted in the words that it shares with the others."""
    body: tuple[str, ...]


class Overloads(NamedTuple):
    redundant: list[Declaration]
    undecidable: list[int]
    """For each function that must not be called, the token after its head."""


def find_overloads(tokens: Tokens, declarations: Sequence[Declaration]) -> Overloads:
    groups: dict[object, list[_Variant]] = defaultdict(list)
    for declaration in declarations:
        if declaration.struct is not None or declaration.body is not None:
            for head, variant in _variant(tokens, declaration):
                groups[declaration.namespaces, declaration.struct is not None and declaration.scope, head].append(
                    variant
                )
    found = Overloads([], [])
    for variants in groups.values():
        bodies = defaultdict(set)
        for variant in variants:
            bodies[variant.spaces].add(variant.body)
        if len(bodies) == 1:
            continue
        kept: dict[tuple[int, ...], _Variant] = {}
        are_alike = all(each <= max(bodies.values(), key=len) for each in bodies.values())
        for variant in variants:
            if (first := kept.setdefault(variant.constness, variant)) is not variant:
                found.redundant.append(variant.declaration)
                are_alike &= first.body == variant.body
        if not are_alike:
            found.undecidable.extend(variant.head_end for variant in kept.values())
    return found


def _variant(tokens: Tokens, declaration: Declaration) -> Iterator[tuple[tuple[str, ...], _Variant]]:
    """Its head without qualifiers and the names of parameters, if it is a function or a specialised struct."""
    words, head_end = tokens.words, declaration.body or declaration.end - 1
    opening = tokens.parameter_list(declaration.start, head_end)
    names: dict[str, str] = {}
    closing = head_end
    if opening is not None:
        closing = tokens.partner[opening]
        head_end = next((index for index in tokens.outer(opening, head_end) if words[index] in (":", "=")), head_end)
        for part in tokens.split(opening + 1, closing):
            last = next((index for index in part if words[index] in ("=", "[")), part.stop) - 1
            before = [word for word in words[part.start : last] if word != "const" and word not in ADDRESS_SPACES]
            if before and before[-1] != "::" and words[last].isidentifier() and words[last] not in _TYPE_WORDS:
                names[words[last]] = f"parameter {len(names)}"
    elif words[declaration.start] != "template" or declaration.body is None:
        return
    head: list[str] = []
    spaces, constness = [], set()
    for index in range(declaration.start, head_end):
        word = words[index]
        # A return type takes no part in choosing an overload.
        counts = opening is None or index > opening
        if counts and word in ADDRESS_SPACES:
            spaces.append(word)
        if word in ("const", "constant") or word in ADDRESS_SPACES:
            if counts and word in ("const", "constant") and not is_constructor_qualifier(tokens, declaration, index):
                constness.add(len(head))
        elif not is_attribute(word) and not (word in names and counts and index < closing):
            head.append(word)
    rest = words[head_end : declaration.end]
    body = tuple(names.get(word, word) for word in rest if word != "const" and word not in ADDRESS_SPACES)
    yield tuple(head), _Variant(declaration, head_end, tuple(spaces), tuple(sorted(constness)), body)


def is_constructor_qualifier(tokens: Tokens, declaration: Declaration, index: int) -> bool:
    return tokens.words[index - 1] == ")" and tokens.words[tokens.partner.get(index - 1, 1) - 1] == declaration.struct
