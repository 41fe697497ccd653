"""Renders the Jinja2 templates in wgsl/ to shaders that hold only what they use."""

import re
import struct
from collections.abc import Hashable
from dataclasses import replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from wgpuops.runtime.launch import Launch, Shader

if TYPE_CHECKING:
    import jinja2

# A function with the comment above it. It is one line, or ends at a brace in the first column.
_FUNCTION = re.compile(r"^(?://.*\n)*fn (\w+)\((?:.*\}\n|(?s:.*?)^\}\n)", re.MULTILINE)
_CALL = re.compile(r"\b(\w+)\(")
_PARAMETER = re.compile(r"\bp\.(\w+)")
_INTEGER_PARAMETER = re.compile(r"(?<!from_bits\()\bp\.(\w+)")
_PARAMETERS_START = "struct Params {"


@cache
def _environment() -> "jinja2.Environment":
    import jinja2  # A third of the package's import time, and not needed until an op runs.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wgpuops.wgsl", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters["lanes"] = _lanes
    return environment


def _lanes(element: str, count: int = 4) -> str:
    """The type of `count` elements that move together. A vector cannot hold vectors, which 64-bit integers are."""
    return element if count == 1 else f"array<{element}, {count}>" if "<" in element else f"vec{count}<{element}>"


def _without_unused_functions(source: str) -> str:
    functions = {found[1]: found[0] for found in _FUNCTION.finditer(source)}
    used = {"main"}
    pending = [functions["main"]]
    while pending:
        called = (set(_CALL.findall(pending.pop())) & functions.keys()) - used
        used |= called
        pending += [functions[name] for name in called]
    kept = _FUNCTION.sub(lambda found: found[0] if found[1] in used else "", source)
    return re.sub(r"\n{3,}", "\n\n", kept).strip()


@lru_cache(maxsize=1024)
def render(
    template: str, binding_count: int, variables: tuple[tuple[str, Hashable], ...]
) -> tuple[Shader, tuple[str, ...]]:
    """The shader, and the names of the u32 parameters that it reads as `p.name`, in the order that it wants them."""
    source = _environment().get_template("core/shader.wgsl").render(variables, kernel=f"{template}.wgsl")
    source = _without_unused_functions(source)
    names = tuple(sorted(set(_PARAMETER.findall(source))))
    members = "".join(f"    {name}: u32,\n" for name in names)
    source += f"\n\n{_PARAMETERS_START}\n{members}}}\n@group(0) @binding({binding_count}) var<uniform> p: Params;\n"
    return Shader(template, source, trusted=True), names


def specialised(launch: Launch) -> Launch:
    """A library launch with its sizes and strides written into the shader, so that the driver can fold them.

    Floats stay parameters: drivers fold `x * 0.0` and `(x + c) - c` as if they were exact arithmetic.
    """
    # Functions rather than constants: WGSL rejects a constant expression that overflows, even in dead code.
    return _with_getters(launch, "fn p_{name}() -> u32 {{ return {value}u; }}\n")[0]


def overridable(launch: Launch) -> tuple[Launch, dict[str, int]]:
    """Like `specialised`, but as `override`s and their values, so that launches of different sizes share one text."""
    launch, values = _with_getters(launch, "override P_{name}: u32; fn p_{name}() -> u32 {{ return P_{name}; }}\n")
    return launch, {f"P_{name}": value for name, value in values.items()}


def _with_getters(launch: Launch, getter: str) -> tuple[Launch, dict[str, int]]:
    if not (launch.shader.trusted and launch.params):
        return launch, {}
    body, _, declaration = launch.shader.source.rpartition(_PARAMETERS_START)
    names = re.findall(r"(\w+): u32,", declaration)
    values = struct.unpack_from(f"<{len(names)}I", launch.params)
    integers = set(_INTEGER_PARAMETER.findall(body))
    fixed = {name: value for name, value in zip(names, values, strict=True) if name in integers}
    getters = "".join(getter.format(name=name, value=value) for name, value in fixed.items())
    source = _INTEGER_PARAMETER.sub(r"p_\1()", body) + getters
    if _PARAMETER.search(source):
        return replace(launch, shader=launch.shader._replace(source=source + _PARAMETERS_START + declaration)), fixed
    return replace(launch, shader=launch.shader._replace(source=source), params=b""), fixed
