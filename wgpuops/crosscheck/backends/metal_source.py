"""Rewrites preprocessed Metal as C++ for the headers in metal_shim/, and finds its kernels' parameters."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# In the order of the table in scheduler.c.
BUILTINS = (
    "thread_position_in_grid", "thread_position_in_threadgroup", "threadgroup_position_in_grid", "threads_per_grid",
    "threads_per_threadgroup", "threadgroups_per_grid", "thread_index_in_threadgroup", "thread_index_in_simdgroup",
    "simdgroup_index_in_threadgroup", "threads_per_simdgroup", "simdgroups_per_threadgroup",
    "thread_index_in_quadgroup", "quadgroup_index_in_threadgroup",
)  # fmt: skip
RESOURCES = ("buffer", "texture", "threadgroup")
_SYNONYMS = {
    "thread_execution_width": "threads_per_simdgroup",
    "dispatch_threads_per_threadgroup": "threads_per_threadgroup",
    "dispatch_simdgroups_per_threadgroup": "simdgroups_per_threadgroup",
}

_ATTRIBUTE = r"\[\[(?:(?!\]\]).)*\]\]"
_LINE_MARKER = re.compile(r"^#.*$", re.MULTILINE)
_KERNEL = re.compile(rf"(?:\bkernel\b|\[\[\s*kernel\s*\]\])(?:\s|{_ATTRIBUTE})*void\s+(\w+)\s*\(")
_INSTANTIATION = re.compile(r"\btemplate\s*(?:\[\[|kernel\b)[^;{]*;")
_HOST_NAME = re.compile(r'host_name\s*\(((?:\s*"[^"]*")+)')
_FUNCTION_CONSTANT = re.compile(r"(\w+)\s*\[\[\s*function_constant\s*\(([^\]]*)\)\s*\]\]\s*;")
# A line marker or string, which stays as it is, or a number.
_LITERAL = re.compile(r'^#.*$|"(?:[^"\\\n]|\\.)*"|(?<![\w.])(\.?\d(?:[eEpP][-+]|[\w.])*)', re.MULTILINE)
_SHARED_VARIABLE = re.compile(
    r"([;{}](?>(?:\s|^#.*$|\bvolatile\b)*))threadgroup\b(?=[\w\s:<>,]+(?:;|\[(?!\[)))", re.MULTILINE
)
_MEMBER_SPACE = re.compile(r"(\)(?:\s*const)?)\s*\b(device|threadgroup|constant)\b(\s*const\b)?(?=\s*[{;:])")
# Members that differ only in address space must still differ in C++. Clang picks the one with most conditions.
_MEMBER_CONDITIONS = {"device": 3, "constant": 2, "threadgroup": 1}
_CONDITION = ' __attribute__((enable_if(true, "")))'
_QUALIFIER = re.compile(r"(^#.*$)|\b(?:kernel|device|thread|threadgroup|(constant))\b", re.MULTILINE)
_NOT_MEMBERS = frozenset({"const", "default", "delete", "operator", "device", "threadgroup", "thread", "constant"})


class Parameter(NamedTuple):
    name: str
    kind: str
    """One of RESOURCES or BUILTINS, or an attribute that the CPU backend does not know."""
    slot: int = 0


@dataclass(frozen=True)
class MetalKernel:
    function: str
    """A C++ expression for it."""
    parameters: tuple[Parameter, ...]

    def argument_order(self) -> list[int]:
        """The parameters that the caller supplies: buffers by index, then textures, then threadgroup memory."""
        supplied = [(RESOURCES.index(p.kind), p.slot, i) for i, p in enumerate(self.parameters) if p.kind in RESOURCES]
        return [position for _, _, position in sorted(supplied)]


def find_kernels(text: str) -> dict[str, MetalKernel]:
    """Each kernel by the name that a host would ask for, which for a template's instance is its `host_name`."""
    text = _LINE_MARKER.sub("", text)
    instances = _INSTANTIATION.findall(text)
    text = _INSTANTIATION.sub("", text)
    kernels, declared = {}, {}
    for found in _KERNEL.finditer(text):
        name = found[1]
        declared[name] = _parameters(_enclosed(text, found.end() - 1))
        head = text[max(text.rfind(mark, 0, found.start()) for mark in ";}") + 1 : found.end()]
        if not re.search(r"\btemplate\b", head):
            kernels[_host_name(head) or name] = MetalKernel(f"::{name}", declared[name])
    for instance in instances:
        bare = re.sub(rf"{_ATTRIBUTE}|\b(?:template|kernel)\b|;", " ", instance)
        if decltype := re.search(r"\bdecltype\s*\(", bare):
            bare = bare[decltype.end() + len(_enclosed(bare, decltype.end() - 1)) + 1 :]
        target = next((word for word in re.finditer(r"\w+", bare) if word[0] in declared), None)
        if target and (host_name := _host_name(instance)):
            function = bare[target.start() :].strip()
            if function.endswith(")"):
                opening = next(i for i, mark in enumerate(function) if mark == "(" and _closes_at_end(function, i))
                function = f"static_cast<void (*){function[opening:]}>({function[:opening]})"
            kernels[host_name] = MetalKernel(_plain_cpp(function), declared[target[0]])
    return kernels


def to_cpp(text: str, kernels: Mapping[str, MetalKernel], constants: Mapping[str | int, float]) -> str:
    """One translation unit that exports `shim_run_<n>` and `shim_describe_<n>` for the nth kernel."""
    bare = _LINE_MARKER.sub("", text)
    body = _INSTANTIATION.sub(lambda found: "\n" * found[0].count("\n"), text)
    members = "".join(
        f'    if constexpr (requires {{ &value.{name}; }}) describe("{name}", value.{name});\n'
        for name in dict.fromkeys(_member_names(bare))
    )
    exports = "".join(
        f'extern "C" void shim_run_{n}(void** slots) {{ metal::shim::call({kernel.function}, slots); }}\n'
        f'extern "C" void shim_describe_{n}(metal::shim::Report r) {{ metal::shim::describe({kernel.function}, r); }}\n'
        for n, kernel in enumerate(kernels.values())
    )
    return (
        f"#define SHIM_SWIZZLES {' '.join(_swizzles(bare))}\n"
        '#include "harness.h"\n'
        f"{_plain_cpp(_set_constants(body, constants))}\n"
        '#line 1 "harness"\n'
        f"template <class T> void metal::shim::Describer::members(const T& value) {{\n{members}}}\n{exports}"
    )


def _plain_cpp(text: str) -> str:
    text = re.sub(_ATTRIBUTE, "", text)
    text = _SHARED_VARIABLE.sub(r"\1static", text)
    text = _MEMBER_SPACE.sub(lambda m: m[1] + (m[3] or "") + _CONDITION * _MEMBER_CONDITIONS[m[2]], text)
    text = _QUALIFIER.sub(lambda found: found[1] or ("const" if found[2] else ""), text)
    return _LITERAL.sub(lambda found: _metal_number(found[1]) if found[1] else found[0], text)


def _metal_number(number: str) -> str:
    """Metal has no double: a bare literal is float, and one that ends in h is half."""
    if not re.search(r"p" if number.lower().startswith("0x") else r"[.e]", number.lower()):
        return f"{number[:-1]}.f16" if re.fullmatch(r"\d+[hH]", number) else number
    return number[:-1] + "f16" if number[-1] in "hH" else number if number[-1] in "fF" else number + "f"


def _set_constants(text: str, constants: Mapping[str | int, float]) -> str:
    unused, defined = set(constants), set()

    def assign(found: re.Match[str]) -> str:
        key = found[1] if found[1] in constants else _index(found[2])
        if key in constants:
            unused.discard(key)
            defined.add(found[1])
        value = constants.get(key, 0)
        literal = int(value) if float(value).is_integer() else f"as_type<float>({_float_bits(value)}u)"
        return f"{found[1]} = {literal};"

    text = _FUNCTION_CONSTANT.sub(assign, text)
    if unused:
        raise ValueError(f"the source has no function constant {', '.join(map(repr, unused))}")
    return re.sub(r"\bis_function_constant_defined\s*\(\s*(\w+)\s*\)", lambda m: str(m[1] in defined).lower(), text)


def _float_bits(value: float) -> int:
    return int(np.float32(value).view(np.uint32))


def _index(expression: str) -> int:
    """An attribute's index, which macros often leave as a sum."""
    terms = re.sub(r"[\s()uU]", "", expression).split("+")
    if not all(term.isdecimal() for term in terms):
        raise ValueError(f"the CPU backend for Metal needs attribute indices to be numbers, not {expression!r}")
    return sum(map(int, terms))


def _parameters(declarations: str) -> tuple[Parameter, ...]:
    parameters, unnumbered = [], []
    for declaration in _split(declarations):
        attributes = " ".join(re.findall(_ATTRIBUTE, declaration))
        plain = re.sub(_ATTRIBUTE, "", declaration)
        name = re.findall(r"[A-Za-z_]\w*", plain)[-1]
        words = [_SYNONYMS.get(word, word) for word in re.findall(r"[A-Za-z_]\w*", attributes)]
        if resource := re.search(rf"\b({'|'.join(RESOURCES)})\s*\(([^\],]*)\)", attributes):
            parameters.append(Parameter(name, resource[1], _index(resource[2])))
        elif words:
            parameters.append(Parameter(name, next((word for word in words if word in BUILTINS), words[0])))
        elif plain.strip() != "void":
            kind = (
                "threadgroup"
                if re.search(r"\bthreadgroup\b", plain)
                else "texture"
                if "texture2d" in plain
                else "buffer"
            )
            unnumbered.append(len(parameters))
            parameters.append(Parameter(name, kind, -1))
    # As in Metal, a resource without an index takes the first that is free.
    for position in unnumbered:
        taken = {p.slot for p in parameters if p.kind == parameters[position].kind}
        parameters[position] = parameters[position]._replace(slot=min(set(range(len(taken) + 1)) - taken))
    return tuple(parameters)


def _host_name(text: str) -> str | None:
    found = _HOST_NAME.search(text)
    return found and "".join(re.findall(r'"([^"]*)"', found[1]))


def _enclosed(text: str, opening: int) -> str:
    """What lies between the bracket at `opening` and its partner."""
    depth = 0
    for bracket in re.compile(r"[(){}]").finditer(text, opening):
        depth += 1 if bracket[0] in "({" else -1
        if depth == 0:
            return text[opening + 1 : bracket.start()]
    return text[opening + 1 :]


def _closes_at_end(text: str, opening: int) -> bool:
    return opening + len(_enclosed(text, opening)) + 2 == len(text)


def _split(declarations: str) -> Iterator[str]:
    depth = start = 0
    for index, mark in enumerate(declarations + ","):
        depth += (mark in "(<[") - (mark in ")>]")
        if mark == "," and depth == 0:
            if declarations[start:index].strip():
                yield declarations[start:index]
            start = index + 1


def _member_names(text: str) -> Iterator[str]:
    """Every name that may be a struct's field; the compiler decides which are."""
    for found in re.finditer(r"\b(?:struct|class|union)\b[^;{}]*\{", text):
        body = _enclosed(text, found.end() - 1)
        while (flat := re.sub(r"\{[^{}]*\}|\([^()]*\)|<[^<>;]*>|=[^;,{}()]*", " ", body)) != body:
            body = flat
        names = re.findall(r"\b([A-Za-z_]\w*)\s*(?=[;,\[])", body)
        yield from (name for name in names if name not in _NOT_MEMBERS)


def _swizzles(text: str) -> Iterator[str]:
    for name in sorted(set(re.findall(r"(?:\.|->)\s*([xyzw]{2,4}|[rgba]{2,4})\b", text))):
        lanes = ", ".join(str("xyzwrgba".index(letter) % 4) for letter in name)
        yield f"SHIM_SWIZZLE({name}, {len(name)}, {lanes})"
