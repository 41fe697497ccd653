"""One source, parsed beside its language's standard library, and the path from each of its kernels to WGSL."""

import re
import sys
import textwrap
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path

from wgpuops.kernels.interface import Buffer, Interface
from wgpuops.translator import dialects, ir, limits
from wgpuops.translator.dialects import Dialect
from wgpuops.translator.front import host, kernel_names, syntax
from wgpuops.translator.front.declarations import host_name
from wgpuops.translator.front.headers import MissingHeaders
from wgpuops.translator.front.parser import Parser
from wgpuops.translator.front.preprocess import Macro, Preprocessor
from wgpuops.translator.front.tokens import Token, comment_text, numbered, spelled, start_of
from wgpuops.translator.instances import Templates
from wgpuops.translator.lower import entry
from wgpuops.translator.lower.context import Known
from wgpuops.translator.lower.scopes import Declared, Scope
from wgpuops.translator.passes.barriers import make_uniform
from wgpuops.translator.passes.chains import cut_chains
from wgpuops.translator.passes.fences import place_fences
from wgpuops.translator.passes.floats import keep_floats
from wgpuops.translator.passes.meetings import check_meetings
from wgpuops.translator.passes.rounding import round_exactly
from wgpuops.translator.passes.tidy import tidy
from wgpuops.translator.passes.widths import hold_longs
from wgpuops.translator.printer import print_module
from wgpuops.translator.sources import Source, read_text

_LIBRARY = Path(__file__).with_name("library")
_COMMON_FILES = (
    "core",
    "integers",
    "long_integers",
    "rounding",
    "trigonometry",
    "maths",
    "atomics",
    "images",
    "subgroups",
)
_LEADING_COMMENTS = re.compile(r"(?>(?:\s*+(?://[^\n]*|/\*.*?\*/|#version[^\n]*))*)", re.DOTALL)
_LICENCE_WORDS = re.compile(r"copyright|licen[cs]e|\(c\)|©|SPDX", re.IGNORECASE)
_ARCHITECTURE = "__CUDA_ARCH__"
# Python frames for source nested up to the limits.
_STACK_DEPTH = 12_000
# Each lambda and local struct adds to what is known, and is of no use to the next kernel.
_MOST_KNOWN = 200_000
# Kernels share what is known, and the whole process shares the recursion limit.
_LOCK = threading.RLock()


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
    for name in dialect.types:
        names.declare(name, is_type=True)
    for name in dialect.type_templates:
        names.declare(name, is_type=True, is_template=True)
    for name in dialect.function_templates:
        names.declare(name, is_template=True)
    return names


def _library_source(name: str) -> Source:
    path = _LIBRARY / f"{name}.h"
    return Source(str(path), name, "metal", read_text(path))


def _library_scope(files: Sequence[str], names: syntax.Names, scope: Scope) -> Scope:
    preprocessor = Preprocessor()
    for name in ("macros", "shorthand", *files):
        preprocessor.read(source := _library_source(name))
    scope.declare(Parser(numbered(preprocessor.tokens, source), dialects.LIBRARY, names).declarations())
    return scope


@cache
def _common_library() -> tuple[Scope, syntax.Names]:
    names = _builtin_names(dialects.LIBRARY)
    return _library_scope(_COMMON_FILES, names, Scope()), names


@cache
def _library(dialect: Dialect) -> tuple[Scope, syntax.Names, dict[str, Macro]]:
    """The standard functions, which are written in Metal's dialect, and the predefined macros."""
    common, common_names = _common_library()
    scope, names = Scope(common), syntax.Names(common_names)
    _library_scope(dialect.library, names, scope)
    preprocessor = Preprocessor()
    preprocessor.read(Source("", "", dialect.name, f"#define __{dialect.name.upper()}__"))
    preprocessor.read(replace(_library_source(dialect.macros), language=None))
    visible = names if dialect.is_cpp and not dialect.exports else _builtin_names(dialect)
    for name in _names_in(scope.namespace(dialect.exports)) if dialect.exports else ():
        visible.kinds.setdefault(name, names.kind(name))
    return scope, visible, preprocessor.macros


def _names_in(namespace: Scope) -> Iterator[str]:
    for name, entries in namespace.names.items():
        yield name
        for _, each in entries:
            yield from _names_in(each) if isinstance(each, Scope) and each.parent is namespace else ()


def _global_scope(dialect: Dialect, library: Scope) -> tuple[Scope, list[Scope]]:
    """A program's outermost scope, and the namespaces in it to which the library has already added."""
    scope = Scope(None if dialect.exports else library)
    scope.dialect, scope.in_library, scope.is_namespace = dialect, False, True
    extensions = [reduce(Scope.namespace, each.split("::"), scope) for each in dialect.namespaces]
    if not dialect.exports:
        for namespace in extensions:
            namespace.extends = library
        return scope, extensions
    scope.extends = Scope()
    scope.extends.names = library.namespace(dialect.exports).names
    for name, namespace in zip(dialect.namespaces, extensions, strict=True):
        namespace.names = {key: list(each) for key, each in scope.extends.namespace(name).names.items()}
    return scope, extensions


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
        self._missing = MissingHeaders()
        preprocessor = Preprocessor(include_dirs, macros, self._missing if self.dialect.has_host_code else None)
        scope, self._extensions = _global_scope(self.dialect, self._library)
        own_names, macros = syntax.Names(names), preprocessor.macros
        with _deep_stack(start_of(source)):
            for each in (_definitions(defines), *preludes, source):
                preprocessor.read(each)
            for token in preprocessor.tokens if self.dialect.is_cpp else ():
                if token.text in dialects.OPERATOR_WORDS:
                    token.kind, token.text = "symbol", dialects.OPERATOR_WORDS[token.text]
            tokens = numbered(preprocessor.tokens, source)
            parser = Parser(tokens, self.dialect, own_names)
            parser.left_out = preprocessor.left_out()
            declarations = parser.declarations()
        if self.dialect.has_host_code:
            declarations = host.device_code(declarations, names.kinds, host.Uses(tokens, self.dialect.qualifiers))
            kernel_names.name_kernels(declarations, tokens)
        scope.declare(declarations)
        found = list(_flattened(declarations, scope))
        self._is_precise = preprocessor.is_precise or (
            "precise" in self.dialect.qualifiers and any(token.text == "precise" for token in preprocessor.tokens)
        )
        is_tested = _ARCHITECTURE in preprocessor.tested and _ARCHITECTURE in macros
        self._architecture = spelled(macros[_ARCHITECTURE].body) if is_tested else ""
        self._outside: dict[str, list[Declared]] = {}
        for declared in found:
            if declared.declaration.owner is not None:
                self._outside.setdefault(declared.declaration.name, []).append(declared)
        self._globals = [each for each in found if _concerns_every_kernel(each.declaration)]
        self._shared = self._fresh()
        templates = {each.declaration.name for each in found if "kernel" in each.declaration.qualifiers}
        self.kernels = {
            host_name(each.declaration.attributes) or each.declaration.name: each
            for each in found
            if self._is_kernel(each.declaration, templates)
        }
        broken = [each.declaration for each in found if isinstance(each.declaration, syntax.Broken)]
        self.templates = Templates(found if self.dialect.has_host_code else [], scope, own_names, preprocessor.macros)
        if self.dialect.has_host_code:
            with _deep_stack(start_of(source)):
                self.templates.list_among(self.kernels, tokens)
        elif broken and not self.kernels:
            raise broken[0].error

    def instance(self, text: str) -> str | None:
        """Adds the instance of a template that the text names, and gives its name among the kernels."""
        with _LOCK, _deep_stack(start_of(self.source)):
            found = self.templates.instance(text)
        if found is None:
            return None
        self.kernels.setdefault(found.declaration.name, found)
        return found.declaration.name

    def _is_kernel(self, declaration: syntax.Declaration, templates: set[str]) -> bool:
        if isinstance(declaration, syntax.Instance):
            return declaration.function.text in templates
        if isinstance(declaration, syntax.Broken):
            is_defined = "template" not in declaration.qualifiers
        else:
            is_defined = bool(getattr(declaration, "parse_body", None)) and not declaration.template
        is_named = (
            declaration.name == "main" if self.dialect.arguments == "blocks" else "kernel" in declaration.qualifiers
        )
        return is_defined and is_named

    def _fresh(self) -> Known:
        return Known(results={"extensions": self._extensions, "outside": self._outside})

    def _known(self) -> Known:
        """GLSL's constants can size its types, so nothing about those holds from one translation to the next."""
        if not self.dialect.is_cpp or len(self._shared.results) > _MOST_KNOWN:
            self._shared = self._fresh()
        return self._shared

    def translate(
        self,
        name: str,
        constants: Mapping[str | int, int | float],
        aliases: Sequence[Sequence[int]] = (),
        native_size: int = 0,
    ) -> tuple[str, Interface, int]:
        """The WGSL, its interface, and the width of the subgroups that it emulates, if it has any."""
        kernel = self.kernels[name]
        request = entry.Request(
            kernel, name, self._library, self._globals, constants, aliases, self._known, self._is_precise, native_size
        )
        with _LOCK, _deep_stack(kernel.declaration.at), self._missing.blamed():
            lowering = entry.lower(request)
            module = lowering.module()
            check_meetings(module)
            for function in module.functions:
                cut_chains(function.body)
            make_uniform(module)
            for function in module.functions:
                tidy(function)
            module.functions = ir.functions_from(module.entry)
            if self.dialect.barriers_are_fences and module.entry.synchronises:
                place_fences(module)
            hold_longs(module)
            keep_floats(module)
            if self.dialect.rounds_exactly:
                round_exactly(module)
            interface = lowering.interface(module)
            self._refuse_if_left_out(kernel, interface)
            wgsl = self._header(name, lowering.cx.stray_doubles) + print_module(module)
            return wgsl, interface, lowering.cx.subgroup_size * lowering.cx.uses_subgroups

    def _refuse_if_left_out(self, kernel: Declared, interface: Interface) -> None:
        """A kernel for a later architecture is often empty on an earlier one."""
        buffers = [each for each in interface.arguments if isinstance(each, Buffer)]
        if self._architecture and buffers and all(each.binding is None for each in buffers):
            definition = self.templates.named.get(interface.name.partition("<")[0], kernel).declaration
            raise definition.at.error(
                f"this kernel does nothing where {_ARCHITECTURE} is {self._architecture}; define it as a later one"
            )

    def _header(self, name: str, stray_doubles: set[Token]) -> str:
        lines = [f"The kernel {name} of {Path(self.source.path).name}, translated by wgpuops."]
        places = sorted({(Path(each.source.path).name, each.error("").line) for each in stray_doubles})
        if places:
            listed = ", ".join(f"{file}:{line}" for file, line in places)
            lines += textwrap.wrap(f"It computes in float what the original computes in double at {listed}.", 117)
        if self._notice:
            notice = [line for line in self._notice.splitlines() if not line.lstrip().startswith("#version")]
            lines += ["", comment_text("\n".join(notice))]
        # WGSL ends a line at more characters than C does; splitlines knows them all.
        return "".join(f"// {line}".rstrip() + "\n" for line in "\n".join(lines).strip().splitlines()) + "\n"


def _concerns_every_kernel(declaration: syntax.Declaration) -> bool:
    is_marked = declaration.attributes or not declaration.qualifiers.isdisjoint(("buffer", "uniform", "in"))
    return isinstance(declaration, syntax.StaticAssert) or (
        isinstance(declaration, syntax.Variable | syntax.Broken) and bool(is_marked)
    )


def _flattened(declarations: Sequence[syntax.Declaration], scope: Scope) -> Iterator[Declared]:
    for each in declarations:
        if isinstance(each, syntax.Namespace):
            yield from _flattened(each.members, scope.namespace(each.name))
        else:
            yield scope.records.get(each) or Declared(each, scope)
