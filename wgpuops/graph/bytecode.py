"""The names that a function's code uses, which bound what it can reach."""

import dis
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FROM_DICT_OR_GLOBALS", "LOAD_FROM_DICT_OR_DEREF")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
_APPENDING = ("append", "appendleft", "extend", "add")


class Uses(NamedTuple):
    read: frozenset[str]
    # Loaded only as in `calls += 1`, `calls[0] += 1` or `log.append(x)`, which tell the function nothing.
    tallied: frozenset[str]
    stored: frozenset[str]


class Names(NamedTuple):
    variables: Uses
    attributes: Uses
    imports: frozenset[str]


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """Of the code and of all that is nested in it. A string counts as an attribute, for getattr and its kin."""
    found: dict[str, set[str]] = {f"{use} {kind}": set() for use in Uses._fields for kind in ("variable", "attribute")}
    imports = set()
    for each in _nested(code):
        instructions = [step for step in dis.get_instructions(each) if step.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
        for position, (operation, name) in enumerate((step.opname, step.argval) for step in instructions):
            if operation in _VARIABLE_LOADS or operation in _ATTRIBUTE_LOADS:
                use = "tallied" if _is_tally(instructions[position + 1 : position + 7]) else "read"
                found[f"{use} {'variable' if operation in _VARIABLE_LOADS else 'attribute'}"].add(name)
            elif operation in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"):
                found["stored attribute" if operation == "STORE_ATTR" else "stored variable"].add(name)
            elif operation == "IMPORT_NAME":
                imports.add(name)
        found["read attribute"].update(text for text in each.co_consts if isinstance(text, str) and text.isidentifier())
    variables, attributes = (
        Uses(*(frozenset(found[f"{use} {kind}"]) for use in Uses._fields)) for kind in ("variable", "attribute")
    )
    return Names(variables, attributes, frozenset(imports))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _is_tally(following: Sequence[dis.Instruction]) -> bool:
    if following and following[0].opname in _ATTRIBUTE_LOADS:
        return following[0].argval in _APPENDING
    is_item = [step.opname for step in following[1:3]] == ["COPY", "COPY"]
    rest = following[4:6] if is_item else following[:2]
    return (
        len(rest) == 2
        and rest[0].opname in _CONSTANT_LOADS
        and rest[1].opname == "BINARY_OP"
        and rest[1].argrepr.endswith("=")
    )
