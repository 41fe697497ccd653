"""Renders the Jinja2 templates in wgsl/ to shaders that hold only what they use."""

import re
from collections.abc import Hashable
from dataclasses import replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from wgpuops.runtime.launch import Launch, Reads, Shader

if TYPE_CHECKING:
    import jinja2

# A function with the comment above it. It is one line, or ends at a brace in the first column.
_FUNCTION = re.compile(r"^(?://.*\n)*fn (\w+)\((?:.*\}\n|(?s:.*?)^\}\n)", re.MULTILINE)
_CALL = re.compile(r"\b(\w+)\(")
_FLOAT_PARAMETER = re.compile(r"from_bits\(p\.(\w+)")
_INTEGER_PARAMETER = re.compile(r"(?<!from_bits\()\bp\.(\w+)")


@cache
def _environment() -> "jinja2.Environment":
    # Importing Jinja2 takes a third as long as the whole package, and it is not needed until an op runs.
    from wgpuops.ops.lowering.environment import make_environment

    return make_environment()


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


class Rendered(NamedTuple):
    shader: Shader
    # The u32 parameters that it reads as `p.name`, in the order that it wants them.
    names: tuple[str, ...]
    reads: Reads


@lru_cache(maxsize=1024)
def render(template: str, binding_count: int, variables: tuple[tuple[str, Hashable], ...]) -> Rendered:
    source = _environment().get_template("core/shader.wgsl").render(variables, kernel=f"{template}.wgsl")
    body = _without_unused_functions(source) + "\n\n"
    pieces, floats = _INTEGER_PARAMETER.split(body), _FLOAT_PARAMETER.findall(body)
    names = tuple(sorted({*pieces[1::2], *floats}))
    members = "".join(f"    {name}: u32,\n" for name in names)
    declaration = f"struct Params {{\n{members}}}\n@group(0) @binding({binding_count}) var<uniform> p: Params;\n"
    shader = Shader(template, body + declaration, trusted=True)
    return Rendered(shader, names, Reads(pieces, declaration, has_floats=bool(floats)))


def specialised(launch: Launch) -> Launch:
    """A library launch with its constant sizes and strides written into the shader, so that the driver can fold them.

    Floats stay parameters: drivers fold `x * 0.0` and `(x + c) - c` as if they were exact arithmetic.
    """
    # Functions rather than constants: WGSL rejects a constant expression that overflows, even in dead code.
    return _with_getters(launch, "fn p_{name}() -> u32 {{ return {value}u; }}\n")[0]


def overridable(launch: Launch) -> tuple[Launch, dict[str, int]]:
    """Like `specialised`, but as `override`s and their values, so that launches of different sizes share one text."""
    launch, values = _with_getters(launch, "override P_{name}: u32; fn p_{name}() -> u32 {{ return P_{name}; }}\n")
    return launch, {f"P_{name}": value for name, value in values.items()}


def _with_getters(launch: Launch, getter: str) -> tuple[Launch, dict[str, int]]:
    reads, params = launch.reads, launch.params
    if reads is None or isinstance(params, bytes):
        return launch, {}
    pieces = list(reads.pieces)
    integers = set(pieces[1::2])
    fixed = {name: value for name, value in params.items() if name in integers and type(value) is int}
    pieces[1::2] = [f"p_{name}()" if name in fixed else f"p.{name}" for name in pieces[1::2]]
    pieces += [getter.format(name=name, value=value) for name, value in fixed.items()]
    has_uniform = reads.has_floats or len(fixed) < len(integers)
    shader = launch.shader._replace(source="".join(pieces) + reads.declaration * has_uniform)
    return replace(launch, shader=shader, params=params if has_uniform else {}, reads=None), fixed
