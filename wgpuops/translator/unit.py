"""One source, parsed beside its language's standard library, and the path from each of its kernels to WGSL."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from wgpuops.kernels.interface import Interface
from wgpuops.translator import dialects, ir, limits
from wgpuops.translator.dialects import Dialect
from wgpuops.translator.front import syntax
from wgpuops.translator.front.parser import Parser
from wgpuops.translator.front.preprocess import Macro, Preprocessor
from wgpuops.translator.front.tokens import Token, start_of
from wgpuops.translator.lower import entry
from wgpuops.translator.lower.scopes import Declared, Scope
from wgpuops.translator.passes.barriers import make_uniform
from wgpuops.translator.passes.chains import cut_chains
from wgpuops.translator.passes.tidy import tidy
from wgpuops.translator.printer import print_module
from wgpuops.translator.sources import Source, read_text

_LIBRARY = Path(__file__).with_name("library")
_COMMON_FILES = ("core", "integers", "long_integers", "trigonometry", "maths", "atomics", "images", "subgroups")
_LEADING_COMMENTS = re.compile(r"(?>(?:\s*+(?://[^\n]*|/\*.*?\*/|#version[^\n]*))*)", re.DOTALL)
_LICENCE_WORDS = re.compile(r"copyright|licen[cs]e|\(c\)|©|SPDX", re.IGNORECASE)
# Python frames for source nested up to the limits.
_STACK_DEPTH = 12_000


@contextmanager
def _deep_stack(at: Token) -> Iterator[None]:
    outer = sys.getrecursionlimit()
    sys.setrecursionlimit(max(outer, _STACK_DEPTH))
    try:
        yield
    except RecursionError:
        raise at.error(f"this nests deeper than the limit of {limits.EXPRESSION_DEPTH}") from None
    finally:
        sys.setrecursionlimit(outer)


def _builtin_names(dialect: Dialect) -> syntax.Names:
    names = syntax.Names()
    for name in (*dialect.types, *["auto"] * dialect.is_cpp):
        names.declare(name, is_type=True)
    for name in dialect.type_templates:
        names.declare(name, is_type=True, is_template=True)
    for name in dialect.function_templates:
        names.declare(name, is_template=True)
    return names


def _parse(tokens: list[Token], dialect: Dialect, names: syntax.Names, source: Source) -> list[syntax.Declaration]:
    end = tokens[-1]._replace(kind="end", text="") if tokens else start_of(source)
    return Parser([*tokens, end], dialect, names).declarations()


def _library_source(name: str) -> Source:
    path = _LIBRARY / f"{name}.h"
    return Source(str(path), name, "metal", read_text(path))


def _library_scope(files: Sequence[str], names: syntax.Names, scope: Scope) -> Scope:
    preprocessor = Preprocessor()
    for name in ("macros", "shorthand", *files):
        preprocessor.read(source := _library_source(name))
    scope.declare(_parse(preprocessor.tokens, dialects.LIBRARY, names, source))
    return scope


@cache
def _common_library() -> tuple[Scope, syntax.Names]:
    names = _builtin_names(dialects.LIBRARY)
    return _library_scope(_COMMON_FILES, names, Scope()), names


@cache
def _library(dialect: Dialect) -> tuple[Scope, syntax.Names, dict[str, Macro]]:
    """The standard functions, which are written in Metal's dialect, and the predefined macros."""
    common, common_names = _common_library()
    scope, names = Scope(), syntax.Names(common_names)
    scope.usings.append(common)
    _library_scope(dialect.library, names, scope)
    for name in dialect.namespaces:
        scope.bind(name, scope)
    preprocessor = Preprocessor()
    preprocessor.read(Source("", "", dialect.name, f"#define __{dialect.name.upper()}__"))
    preprocessor.read(_library_source("macros"))
    return scope, names if dialect.is_cpp else _builtin_names(dialect), preprocessor.macros


def _definitions(defines: Mapping[str, object]) -> Source:
    lines = []
    for name, value in defines.items():
        text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
        if not re.fullmatch(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", name):
            raise ValueError(f"cannot define {name!r}: it is not a macro's name")
        lines.append(f"#define {name} {' '.join(text.splitlines()).removesuffix(chr(92))}")
    return Source("<defines>", "defines", None, "\n".join(lines))


class Unit:
    def __init__(
        self, source: Source, preludes: Sequence[Source], defines: Mapping[str, object], include_dirs: Sequence[Path]
    ) -> None:
        assert source.language is not None
        self.source, self.dialect = source, dialects.DIALECTS[source.language]
        comments = _LEADING_COMMENTS.match(read_text(source.path) if source.lines else source.text)
        self._notice = comments[0] if comments and _LICENCE_WORDS.search(comments[0]) else ""
        self._library, names, macros = _library(self.dialect)
        preprocessor = Preprocessor(include_dirs, macros)
        with _deep_stack(start_of(source)):
            for each in (_definitions(defines), *preludes, source):
                preprocessor.read(each)
            declarations = _parse(preprocessor.tokens, self.dialect, syntax.Names(names), source)
        scope = Scope(self._library)
        scope.dialect, scope.in_library = self.dialect, False
        scope.declare(declarations)
        self._globals = list(_flattened(declarations, scope))
        self.kernels = {each.declaration.name: each for each in self._globals if self._is_kernel(each)}
        broken = [each.declaration for each in self._globals if isinstance(each.declaration, syntax.Broken)]
        if broken and not self.kernels:
            raise broken[0].error

    def _is_kernel(self, declared: Declared) -> bool:
        declaration = declared.declaration
        if isinstance(declaration, syntax.Instance):
            templates = [
                each.declaration for each in self._globals if each.declaration.name == declaration.function.text
            ]
            return any("kernel" in each.qualifiers for each in templates)
        is_defined = isinstance(declaration, syntax.Function) and declaration.parse_body and not declaration.template
        if not is_defined and not (isinstance(declaration, syntax.Broken) and declaration.at.text != "template"):
            return False
        return declaration.name == "main" if self.dialect.arguments == "blocks" else "kernel" in declaration.qualifiers

    def translate(
        self, name: str, constants: Mapping[str | int, int | float], aliases: Sequence[Sequence[int]] = ()
    ) -> tuple[str, Interface]:
        kernel = self.kernels[name]
        with _deep_stack(kernel.declaration.at):
            lowering = entry.lower(entry.Request(kernel, name, self._library, self._globals, constants, aliases))
            module = lowering.module()
            for function in ir.functions_from(module.entry):
                cut_chains(function.body)
            make_uniform(module)
            for function in ir.functions_from(module.entry):
                tidy(function)
            interface = lowering.interface()
            return self._header(name) + print_module(module), interface

    def _header(self, name: str) -> str:
        lines = [f"The kernel {name} of {Path(self.source.path).name}, translated by wgpuops."]
        if self._notice:
            notice = [line for line in self._notice.splitlines() if not line.lstrip().startswith("#version")]
            lines += ["", *(re.sub(r"^\s*(//+|/\*+|\*+(?!/)) ?|\s*\*+/\s*$", "", line) for line in notice)]
        # WGSL ends a line at more characters than C does; splitlines knows them all.
        return "".join(f"// {line}".rstrip() + "\n" for line in "\n".join(lines).strip().splitlines()) + "\n"


def _flattened(declarations: Sequence[syntax.Declaration], scope: Scope) -> Iterator[Declared]:
    for each in declarations:
        if isinstance(each, syntax.Namespace):
            yield from _flattened(each.members, scope.namespace(each.name))
        else:
            yield Declared(each, scope)
