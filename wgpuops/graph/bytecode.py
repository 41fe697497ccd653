"""The names that a function's code uses, which bound what it can reach."""

import dis
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import dropwhile, takewhile
from types import CodeType
from typing import NamedTuple

_VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FROM_DICT_OR_GLOBALS", "LOAD_FROM_DICT_OR_DEREF")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
_APPENDING = ("append", "appendleft", "extend", "add")
_MEASURES = ("shape", "dtype", "ndim", "size")
_BY_NAME = ("getattr", "hasattr", "setattr")
_REFLECTIVE = (*_BY_NAME, "vars", "globals", "__dict__", "attrgetter", "methodcaller", "asdict", "astuple")
# Called with no seed, these draw one from the system.
_SEEDED = ("default_rng", "RandomState", "Random", "SeedSequence")
_UNREPEATABLE = ("urandom", "uuid4", "utcnow", "now", "today")


class Uses(NamedTuple):
    read: frozenset[str] = frozenset()
    # Loaded only as in `calls += 1`, `calls[0] += 1` or `log.append(x)`, which tell the function nothing.
    tallied: frozenset[str] = frozenset()
    # Loaded only as in `frame.shape`.
    measured: frozenset[str] = frozenset()
    stored: frozenset[str] = frozenset()


class Names(NamedTuple):
    variables: Uses
    attributes: Uses
    # A relative one starts with its dots.
    imports: frozenset[str]
    # Whether it can reach attributes that it does not name.
    is_reflective: bool
    # A call in it that gives something new each time.
    unrepeatable: str | None


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """Of the code and of all that is nested in it. A string counts as an attribute, for getattr and its kin."""
    variables, attributes = ({use: set[str]() for use in Uses._fields} for _ in range(2))
    imports, is_reflective, unrepeatable = set(), False, None
    for each in _nested(code):
        steps = [step for step in dis.get_instructions(each) if step.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
        for position, step in enumerate(steps):
            operation, name, following = step.opname, step.argval, steps[position + 1 : position + 12]
            if operation.endswith("_DEREF") and name not in code.co_freevars:
                continue  # A local that a nested function shares, and not the global of that name.
            if operation in _VARIABLE_LOADS or operation in _ATTRIBUTE_LOADS:
                (variables if operation in _VARIABLE_LOADS else attributes)[_use(following)].add(name)
                is_reflective |= name in _REFLECTIVE and not (name in _BY_NAME and _spells_its_name(following))
                if (name in _SEEDED or name in _UNREPEATABLE) and following and "CALL" in following[0].opname:
                    unrepeatable = f"{name}()"
            elif operation in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"):
                (attributes if operation == "STORE_ATTR" else variables)["stored"].add(name)
            elif operation == "IMPORT_NAME":
                imports.add("." * steps[position - 2].argval + name)
        attributes["read"].update(text for text in each.co_consts if isinstance(text, str) and text.isidentifier())
    uses = (Uses(*map(frozenset, found.values())) for found in (variables, attributes))
    return Names(next(uses), next(uses), frozenset(imports), is_reflective, unrepeatable)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _use(following: Sequence[dis.Instruction]) -> str:
    if following and following[0].opname in _ATTRIBUTE_LOADS:
        name = following[0].argval
        return "tallied" if name in _APPENDING else "measured" if name in _MEASURES else "read"
    is_item = [step.opname for step in following[1:3]] == ["COPY", "COPY"]
    rest = following[4:6] if is_item else following[:2]
    adds_constant = len(rest) == 2 and rest[0].opname in _CONSTANT_LOADS and rest[1].opname == "BINARY_OP"
    return "tallied" if adds_constant and rest[1].argrepr.endswith("=") else "read"


def _spells_its_name(following: Sequence[dis.Instruction]) -> bool:
    """Whether the call is like `getattr(a.b, "c", d)`, with nothing in it but loads."""
    call = list(takewhile(lambda step: "CALL" not in step.opname, following))
    rest = list(dropwhile(lambda step: step.opname == "LOAD_ATTR", call[1:]))
    only_loads = len(call) < len(following) and all(step.opname.startswith("LOAD_") for step in call)
    return only_loads and bool(rest) and rest[0].opname == "LOAD_CONST" and isinstance(rest[0].argval, str)
