"""Picks the device code that one kernel needs out of a CUDA file, leaving out host code and missing headers.

What is picked stays as it was written. Names alone decide, so a little more may be picked than the kernel uses.
"""

import difflib
import functools
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wgpuops.crosscheck.backends.compilers import Compiler
from wgpuops.crosscheck.backends.cpp_tokens import KEYWORDS, Declaration, Tokens, member_names, without_pragmas
from wgpuops.crosscheck.backends.includes import copied
from wgpuops.crosscheck.backends.interface import Program

SHIM = Path(__file__).with_name("cuda_shim")

_DEVICE_FUNCTION = frozenset({"__device__", "__global__", "constexpr", "default", "delete"})
_DEVICE_VARIABLE = frozenset({"__device__", "__constant__", "__managed__", "__shared__", "const", "constexpr"})
_TYPE_WORDS = frozenset({"class", "enum", "struct", "typedef", "union", "using", "namespace"})
_NO_NAMES = KEYWORDS | _DEVICE_VARIABLE | _TYPE_WORDS
# nvcc compiles C++17, where these are free to use as names.
_LATER_KEYWORDS = frozenset({"concept", "requires", "consteval", "constinit", "char8_t"})
_PREPROCESS = "-E", "-xc++", "-std=c++17", "-nostdinc", "-undef"
_DEFINITION = re.compile(r"^#(?:define|undef) .*", re.MULTILINE)
_LINE_MARKER = re.compile(r'^# (\d+) "(?:[^"\n]*/)?([^"\n]*)".*$', re.MULTILINE)
_DOUBLE = re.compile(r"(?:\d*\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+|0x[\da-f.]+p[-+]?\d+)(?<!^\.)", re.IGNORECASE)
_KERNELS_NAMED = 12
# Of CUDA's own structs.
_MEMBERS = (*"xyzw", "width", "height", "depth", "ptr", "pitch", "xsize", "ysize")


class DeviceCode(NamedTuple):
    """One kernel and all that it needs."""

    tokens: Tokens
    address: str
    """The C++ for a pointer to the kernel."""
    parameters: tuple[str, ...]
    members: tuple[str, ...]
    """Every name that may be a struct's field."""

    @property
    def uses_double(self) -> bool:
        return any(map(is_double, self.tokens.words))


def is_double(word: str) -> bool:
    """Whether this is a number such as 0.5."""
    return bool(_DOUBLE.fullmatch(word))


class Sources:
    """Reads each program once."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._read = functools.lru_cache(4)(self._preprocess)
        self.device_code = functools.lru_cache(64)(self._device_code)

    def _device_code(self, program: Program, kernel: str, variables: tuple[str, ...]) -> DeviceCode:
        file, macros = self._read(program)
        if any(re.search(rf"define {word}\b", macros) for word in re.findall(r"\w+", kernel.partition("<")[2])):
            kernel = self._compiler.run(kernel, *_PREPROCESS, "-P", "-", text=f"{macros}\n{kernel}\n").strip()
        return file.device_code(kernel, variables)

    def _preprocess(self, program: Program) -> "tuple[_CudaFile, str]":
        """With its macros' definitions, since an instance's name may use them."""
        with tempfile.TemporaryDirectory(dir=self._compiler.scratch) as folder:
            text = copied(program.text_with_defines(), program.include_dirs, Path(folder), {}, drops_missing=True)
            flags = "-dD", "-include", str(SHIM / "macros.h"), *(f"-I{each}" for each in program.include_dirs)
            text = self._compiler.run(program.name, *_PREPROCESS, *flags, "-", text=text)
        code = without_pragmas(_DEFINITION.sub("", text))
        code = _LINE_MARKER.sub(lambda mark: f'#line {max(int(mark[1]), 1)} "{mark[2]}"', code)
        return _CudaFile(program.name, code), "\n".join(_DEFINITION.findall(text))


class _CudaFile:
    def __init__(self, name: str, text: str) -> None:
        self._name, self._tokens = name, Tokens(text)
        words = self._tokens.words
        words[:] = [f"{word}_" if word in _LATER_KEYWORDS else word for word in words]
        self._declarations = list(self._tokens.declarations())
        self._by_name: dict[str, list[Declaration]] = defaultdict(list)
        self._kernels: dict[str, list[Declaration]] = defaultdict(list)
        self._namespaces = {"std", "cooperative_groups"}.union(*(each.namespaces for each in self._declarations))
        # Nothing names an operator or a `using namespace`.
        self._operators: list[Declaration] = []
        self._directives: list[Declaration] = []
        for declaration in self._declarations:
            if declaration.struct is None:
                self._file(declaration)
            elif self._is_host_function(declaration):
                words[declaration.start : declaration.end] = [" "] * (declaration.end - declaration.start)

    def device_code(self, kernel: str, variables: Sequence[str]) -> DeviceCode:
        """`kernel` is C++, such as `sums::reduce<float, 256>`, with its parameters' types if it is overloaded."""
        spelt = Tokens(kernel)
        end = spelt.words.index("")
        opening = spelt.partner[end - 1] if spelt.words[end - 1] == ")" and end - 1 in spelt.partner else end
        function, types = (_joined(spelt, part) for part in (range(opening), range(opening, end)))
        name = function.partition("<")[0].rpartition("::")[2].strip()
        if name not in self._kernels:
            known = difflib.get_close_matches(name, self._kernels, _KERNELS_NAMED, cutoff=0)
            raise ValueError(f"{self._name} has no kernel {kernel!r}; it has {', '.join(known) or 'none'}")
        kept = self._reached(self._kernels[name], [*spelt.words, *re.findall(r"\w+", " ".join(variables))])
        tokens = Tokens(self._text(kept))
        return DeviceCode(
            tokens,
            f"static_cast<void (*){types}>(&{function})" if types else f"&{function}",
            tuple(self._parameter_names(self._kernels[name][-1])),
            tuple(dict.fromkeys([*_MEMBERS, *member_names(tokens, tokens.declarations(), ())])),
        )

    def _head(self, declaration: Declaration) -> list[int]:
        """Its outer tokens after any `template <...>`, up to its body or its initialiser."""
        words, depth = self._tokens.words, 0
        head: list[int] = []
        for index in self._tokens.outer(declaration.start, declaration.body or declaration.end):
            if depth or (words[index] == "<" and words[index - 1] == "template"):
                depth += (words[index] == "<") - (words[index] == ">")
            elif words[index] == "=" and all(words[each] != "operator" for each in head):
                break
            elif words[index] != "template":
                head.append(index)
        return head

    def _parameter_list(self, declaration: Declaration, head: Sequence[int]) -> int | None:
        """None unless it declares a function."""
        tokens, words = self._tokens, self._tokens.words
        if not head or words[head[0]] in ("typedef", "using"):
            return None
        if declaration.body is not None and tokens.defined_type(declaration.start, declaration.body):
            return None
        opening = tokens.parameter_list(head[0], head[-1] + 1)
        is_pointer = any(words[index] == "(" and words[index + 1] == "*" for index in head)
        in_arguments = opening is not None and any(words[index] == ">" for index in head if index > opening)
        return None if declaration.body is None and (is_pointer or in_arguments) else opening

    def _said(self, declaration: Declaration) -> set[str]:
        outer = self._tokens.outer(declaration.start, declaration.body or declaration.end)
        return {self._tokens.words[index] for index in outer}

    def _is_host_function(self, declaration: Declaration) -> bool:
        is_function = self._parameter_list(declaration, self._head(declaration)) is not None
        return is_function and self._said(declaration).isdisjoint(_DEVICE_FUNCTION)

    def _file(self, declaration: Declaration) -> None:
        """Puts a declaration under the names by which device code could reach it."""
        words, head, said = self._tokens.words, self._head(declaration), self._said(declaration)
        first, second = words[declaration.start : declaration.start + 2]
        is_instantiation = (first == "template" and second != "<") or (first, second) == ("extern", "template")
        if not head or first == "static_assert" or is_instantiation or self._is_host_function(declaration):
            return
        if (first, second) == ("using", "namespace"):
            self._directives += [declaration] * (words[declaration.end - 2] in self._namespaces)
        elif (opening := self._parameter_list(declaration, head)) is not None:
            *before, name = self._tokens.declarator(range(head[0], opening))
            if "operator" in said:
                self._operators.append(declaration)
            elif "__global__" in said:
                self._kernels[name].append(declaration)
            else:
                # A method that is defined outside its struct comes with that.
                owner = before[-2] if before[-1:] == ["::"] and before[-2] not in self._namespaces else name
                self._by_name[owner].append(declaration)
        elif not said.isdisjoint(_TYPE_WORDS | _DEVICE_VARIABLE):
            for name in set(filter(str.isidentifier, self._declared_names(declaration, head))) - _NO_NAMES:
                self._by_name[name].append(declaration)
            if first == "namespace" and words[declaration.end - 2] in self._namespaces:
                self._namespaces.add(second)

    def _declared_names(self, declaration: Declaration, head: Sequence[int]) -> Iterator[str]:
        tokens, words, start = self._tokens, self._tokens.words, head[0]
        if declaration.body is not None and (defined := tokens.defined_type(declaration.start, declaration.body)):
            yield defined[1]
            start = tokens.partner.get(declaration.body, declaration.body) + 1
            if defined[0] == "enum":
                yield from (words[index] for index in range(declaration.body, start) if words[index - 1] in "{,")
        for part in tokens.split(start, declaration.end - 1):
            pointers = [
                index for index in tokens.outer(part.start, part.stop) if words[index : index + 2] == ["(", "*"]
            ]
            yield from (words[tokens.partner.get(index, index) - 1] for index in pointers[:1])
            yield from [word for word in tokens.declarator(part) if word.isidentifier()][-1:]

    def _used(self, start: int, end: int) -> set[str]:
        words = self._tokens.words
        return {words[index] for index in range(start, end) if words[index - 1] != "."}

    def _reached(self, kernels: Sequence[Declaration], names: Iterable[str]) -> set[Declaration]:
        kept: set[Declaration] = set()
        seen = set(names)
        waiting = [*kernels, *self._directives, *(each for name in seen for each in self._by_name.get(name, ()))]
        while waiting:
            kept.update(waiting)
            fresh = set().union(*(self._used(each.start, each.end) for each in waiting)) - seen
            seen |= fresh
            waiting = [each for name in fresh for each in self._by_name.get(name, ()) if each not in kept]
            waiting = waiting or [each for each in self._operators if each not in kept and self._applies(each, seen)]
        return kept

    def _applies(self, operator: Declaration, seen: set[str]) -> bool:
        """Whether every type that the source declares, and that this operator takes, is in use."""
        named = self._used(operator.start, operator.body or operator.end) - seen
        return not any(self._said(each) & _TYPE_WORDS for name in named for each in self._by_name.get(name, ()))

    def _text(self, kept: set[Declaration]) -> str:
        """Every token stays on its line."""
        words = self._tokens.words.copy()
        for each in self._declarations:
            if each.struct is None and each not in kept:
                words[each.start : each.end] = ["\n" * word.count("\n") for word in words[each.start : each.end]]
        return "".join(map(str.__add__, self._tokens.gaps, words))

    def _parameter_names(self, kernel: Declaration) -> Iterator[str]:
        opening = self._parameter_list(kernel, self._head(kernel)) or 0
        for part in self._tokens.split(opening + 1, self._tokens.partner.get(opening, 0)):
            yield ["?", *filter(str.isidentifier, self._tokens.declarator(part))][-1]


def _joined(tokens: Tokens, indices: Iterable[int]) -> str:
    return "".join(tokens.gaps[index] + tokens.words[index] for index in indices)
