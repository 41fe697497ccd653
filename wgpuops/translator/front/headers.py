"""The headers that a file with host code may do without, and what their absence leaves in doubt.

A name from a missing header is simply unknown. But a conditional would take a macro from one for undefined, and say
nothing, so the code that depends on such a conditional is marked, and a kernel that needs it is refused. So is
one that uses a name which such code declares, even if it was skipped: it may be a better overload or a specialisation.
"""

import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import host, syntax
from wgpuops.translator.front.tokens import Token

# What kernels use of these is in the library.
_SUPPLIED = re.compile(
    r"""[a-z_]+ | cuda/std/[a-z_]+ | cooperative_groups/\w+\.h | (sys | arpa | netinet | linux)/\w+\.h
    | ( assert | ctype | errno | fcntl | float | inttypes | limits | locale | malloc | math | memory | omp | pthread
      | dirent | dlfcn | getopt | glob | io | direct | netdb | sched | semaphore | wchar | winsock2
      | signal | stdarg | stdbool | stddef | stdint | stdio | stdlib | string | strings | time | unistd | [wW]indows
      | cuda | cuda_runtime | cuda_runtime_api | cuda_fp16 | cuda_bf16 | cuComplex | cooperative_groups | builtin_types
      | device_\w+ | vector_types | vector_functions | math_constants | math_functions | sm_\d+_\w+ ) \.h""",
    re.VERBOSE,
)
# Well-known libraries, which define no macro that a program would test unless it names them.
_KNOWN = re.compile(
    r"""(cub | cuda | thrust | torch | ATen | c10 | pybind11 | GL | opencv2 | nvtx3 | crt)/.*
    | (cu(da|blas|dnn|fft|rand|solver|sparse|file)\w* | nv\w+ | nccl | mma | mpi
      | helper_(cuda|functions|timer|string|image|gl|math))\.h""",
    re.VERBOSE,
)
_NOT_FOUND = re.compile(r"unknown |no '|no operator |'\w+' has no ")
# The compiler's and the platform's.
_RESERVED = re.compile(r"_[_A-Z]\w*|WIN32|WIN64|NDEBUG|defined|true|false")


def is_supplied(name: str) -> bool:
    return bool(_SUPPLIED.fullmatch(name))


class LeftOut(NamedTuple):
    """Code that a conditional in doubt skips, and why it is in doubt."""

    tokens: list[Token]
    reason: str


def in_doubt(
    declarations: Iterable[syntax.Declaration], reason: str, built_in: Container[str]
) -> Iterator[syntax.Declaration]:
    """For each name that these declare, an error that the whole file sees. Types such as `uint` stay as they are."""
    for each in (each for each in declarations if each.name not in built_in):
        at, error = each.at.but("name", each.name), each.at.error(reason)
        if isinstance(each, syntax.Namespace):
            yield syntax.Namespace(at, each.name, list(in_doubt(each.members, reason, built_in)))
        elif isinstance(each, syntax.Using) and not each.name:
            yield syntax.Broken(at, "", error, opens=each.target)
        elif each.name and not (host.is_host_function(each) or isinstance(each, syntax.Instance)):
            name, owner = each.name, each.owner
            while owner is not None and owner.text:
                name, owner = owner.text, owner.qualifier
            yield syntax.Broken(at, name, error)


class MissingHeaders:
    def __init__(self) -> None:
        self.names: list[str] = []
        # The macros that a conditional in doubt defines or might have, each with the reason.
        self.doubtful: dict[str, str] = {}

    def doubt(self, condition: Iterable[Token], macros: Container[str]) -> str:
        """Why a missing header might change this condition, if one might."""
        unknown = [name for name in self.names if not _KNOWN.fullmatch(name)]
        for token in condition if unknown else ():
            if reason := next((self.doubtful[x] for x in (token.text, *token.hidden) if x in self.doubtful), ""):
                return reason
            if token.kind == "name" and token.text not in macros and not _RESERVED.fullmatch(token.text):
                return (
                    f"this depends on the macro '{token.text}', which {_listed(unknown)} may define; "
                    "name the header's folder with -I or include_dirs, or define the macro"
                )
        return ""

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Names them in any error about something that was not found."""
        try:
            yield
        except TranslationError as error:
            if not self.names or not _NOT_FOUND.match(error.reason):
                raise
            raise TranslationError(
                f"{error.reason.partition(';')[0]}; it may be in {_listed(self.names)}", *error.args[1:]
            ) from None


def _listed(names: list[str]) -> str:
    *others, last = dict.fromkeys(names)
    return f"one of the missing headers {', '.join(others)} and {last}" if others else f"the missing header {last}"
