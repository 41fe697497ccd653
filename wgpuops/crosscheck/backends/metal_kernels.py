"""Finds the kernels in preprocessed Metal, and what their parameters' attributes say."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wgpuops.crosscheck.backends.cpp_tokens import Declaration, Tokens, is_attribute

# In the order of the table in scheduler.c.
BUILTINS = (
    "thread_position_in_grid", "thread_position_in_threadgroup", "threadgroup_position_in_grid", "threads_per_grid",
    "threads_per_threadgroup", "threadgroups_per_grid", "thread_index_in_threadgroup", "thread_index_in_simdgroup",
    "simdgroup_index_in_threadgroup", "threads_per_simdgroup", "simdgroups_per_threadgroup",
    "thread_index_in_quadgroup", "quadgroup_index_in_threadgroup", "quadgroups_per_threadgroup", "grid_origin",
)  # fmt: skip
# In the order in which a caller gives them.
RESOURCES = ("buffer", "texture", "threadgroup")
_SYNONYMS = {"thread_execution_width": "threads_per_simdgroup", "grid_size": "threads_per_grid"}
_IGNORED = ("maybe_unused", "function_constant", "raster_order_group")


class Parameter(NamedTuple):
    name: str
    kind: str
    """One of RESOURCES or BUILTINS, or an attribute that the CPU backend does not know."""
    slot: str = "-1"
    """Its attribute's index as a C++ expression, since it may name the source's constants."""


class MetalKernel(NamedTuple):
    namespaces: tuple[str, ...]
    function: range
    """The tokens of its name, with any template arguments."""
    type: list[int]
    """For an instance of a template, the tokens of its type, which may settle arguments that the name leaves out."""
    parameters: tuple[Parameter, ...]


def attributes(tokens: Tokens, indices: Sequence[int]) -> dict[str, str]:
    """The attributes among these tokens, each with the text in its parentheses."""
    found = {}
    for word in filter(is_attribute, (tokens.words[index] for index in indices)):
        inner = Tokens(word.strip("[] \t\n"))
        for part in inner.split(0, inner.words.index("")):
            found[inner.words[part.start]] = " ".join(inner.words[part.start + 2 : part.stop - 1])
    return found


def is_instantiation(tokens: Tokens, declaration: Declaration) -> bool:
    return tokens.words[declaration.start] == "template" and tokens.words[declaration.start + 1] != "<"


def find_kernels(tokens: Tokens, declarations: Sequence[Declaration]) -> Iterator[tuple[str, MetalKernel]]:
    """Each kernel by the name that a host would ask for, which for a template's instance is its `host_name`."""
    words = tokens.words
    templates: dict[str, list[tuple[Parameter, ...]]] = {}
    for declaration in declarations:
        if declaration.struct is not None:
            continue
        head = list(tokens.outer(declaration.start, declaration.body or declaration.end - 1))
        if is_instantiation(tokens, declaration):
            if name := next((index for index in head if words[index] in templates), None):
                yield _instance(tokens, declaration, name, templates[words[name]])
            continue
        if not any(words[index] == "kernel" or "kernel" in attributes(tokens, [index]) for index in head):
            continue
        opening = tokens.parameter_list(declaration.start, declaration.body or declaration.end)
        if opening is None or declaration.body is None:
            continue
        parameters = tuple(_parameters(tokens, opening))
        function = range(opening - 1, opening)
        if words[declaration.start] == "template":
            if words[declaration.start + 2] != ">":
                templates.setdefault(words[opening - 1], []).append(parameters)
                continue
            function = range(next((index for index in head if words[index] in templates), opening - 1), opening)
        yield _host_name(tokens, head, function), MetalKernel(declaration.namespaces, function, [], parameters)


def _instance(
    tokens: Tokens, declaration: Declaration, name: int, overloads: Sequence[tuple[Parameter, ...]]
) -> tuple[str, MetalKernel]:
    end = declaration.end - 1
    opening = tokens.partner[end - 1] if tokens.words[end - 1] == ")" else end
    count = len(list(tokens.split(opening + 1, end - 1)))
    parameters = next((each for each in overloads if len(each) == count), overloads[-1])
    kind = [index for index in range(declaration.start + 1, name) if tokens.words[index] != "kernel"]
    kernel = MetalKernel(declaration.namespaces, range(name, opening), [*kind, *range(opening, end)], parameters)
    return _host_name(tokens, range(declaration.start, name), kernel.function), kernel


def _host_name(tokens: Tokens, head: Sequence[int], function: range) -> str:
    given = "".join(re.findall(r'"([^"]*)"', attributes(tokens, head).get("host_name", "")))
    return given or tokens.words[function.start]


def _parameters(tokens: Tokens, opening: int) -> Iterator[Parameter]:
    for part in tokens.split(opening + 1, tokens.partner[opening]):
        outer = list(tokens.outer(part.start, part.stop))
        names = [tokens.words[index] for index in outer if tokens.words[index].isidentifier()]
        marks = {name: index for name, index in attributes(tokens, outer).items() if name not in _IGNORED}
        if marks:
            kind = next((name for name in marks if name in RESOURCES), next(iter(marks)))
            yield Parameter(names[-1], _SYNONYMS.get(kind, kind.removeprefix("dispatch_")), marks[kind] or "-1")
        elif [tokens.words[index] for index in part] != ["void"]:
            is_texture = any(re.fullmatch(r"texture(\dd(_array)?|_buffer)", name) for name in names[:-1])
            yield Parameter(
                names[-1], "threadgroup" if "threadgroup" in names else "texture" if is_texture else "buffer"
            )
