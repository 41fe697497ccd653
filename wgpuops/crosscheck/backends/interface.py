"""What goes into a backend and what comes out, as data that can cross to a child process."""

import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from numpy.typing import NDArray

from wgpuops.translator.sources import Language, parse_language

Extent = tuple[int, int, int]
# Ways of running a call that change nothing that a sound kernel can see. A backend does as much of each as it can.
#   order: the threads and workgroups take their turns in the opposite order.
#   memory: variables and workgroup memory hold other bytes until the kernel writes them.
#   surroundings: other bytes lie around the arrays.
#   conversions: a negative float becomes another unsigned integer.
#   watch: a tool looks for races and undefined operations, and reports in `Outcome.finding`.
# The last two do change results, as the translation of CUDA may.
#   floats: every number that is written as a double is a float.
#   unfused: `fma` rounds its product.
Probe = Literal["order", "memory", "surroundings", "conversions", "watch", "floats", "unfused"]

HUNG = "it did not finish in time"
_MACRO_HEAD = re.compile(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", re.ASCII)


class BackendUnavailable(RuntimeError):
    """A toolchain or driver is missing. The message says what to install."""


class KernelFailure(RuntimeError):
    """The kernel did not compile, crashed or ran past its time limit."""


@dataclass(frozen=True)
class Program:
    """Source text with everything needed to compile it. Backends compile each distinct program once."""

    language: Language
    text: str
    defines: tuple[tuple[str, str], ...] = ()
    include_dirs: tuple[str, ...] = ()
    name: str = "source"

    @classmethod
    def of(
        cls,
        language: str,
        text: str,
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[str | os.PathLike[str]] = (),
        name: str = "source",
    ) -> "Program":
        """A macro may take parameters, as in `{"LOAD(p, i)": "p[i]"}`; one whose value is None or True is 1."""
        macros = []
        for macro, value in (defines or {}).items():
            if not _MACRO_HEAD.fullmatch(macro):
                raise ValueError(f"{macro!r} is not a macro name")
            body = 1 if value is None else int(value) if isinstance(value, bool) else value
            macros.append((macro, " ".join(str(body).splitlines())))
        return cls(parse_language(language), text, tuple(macros), tuple(map(os.path.abspath, include_dirs)), name)

    @property
    def label(self) -> str:
        """The name as a compiler's line directive can hold it."""
        return re.sub(r"[^\w./ -]", "_", self.name, flags=re.ASCII)

    def text_with_defines(self) -> str:
        """The text for a C-like compiler, whose messages then carry the program's own name and lines."""
        macros = "".join(f"#define {macro} {body}\n" for macro, body in self.defines)
        return f'{macros}#line 1 "{self.label}"\n{self.text}\n'


class LocalMemory(NamedTuple):
    nbytes: int


class Texture(NamedTuple):
    """A CUDA texture or surface object."""

    texels: NDArray[Any]
    """Shaped ([depth,] [height,] width, channels)."""
    filter: str = "point"
    normalized: bool = False
    address: tuple[str, ...] = ("clamp",) * 3
    as_floats: bool = False
    """Whether narrow integers are read as floats from 0 or -1 to 1."""


@dataclass(frozen=True)
class Call:
    """One dispatch. `grid` counts threads."""

    kernel: str
    arguments: tuple[Any, ...]
    grid: Extent
    workgroup: Extent | None
    constants: Mapping[str | int, float]
    dimensions: int = 3
    probe: Probe | None = None
    variables: tuple[str, ...] = ()
    """In CUDA, the `__constant__` and `__device__` variables whose values follow the kernel's own arguments."""
    members: Mapping[int, str] = field(default_factory=dict)
    """A CUDA struct that holds pointers comes as its members. By position, their names, such as `matrix.rows`."""
    patience: float | None = None
    """The seconds that the kernel itself may take, where a backend can tell that from compiling."""

    def groups(self, workgroup: Extent) -> Extent:
        """How many whole workgroups cover the grid."""
        x, y, z = (-(-threads // size) for threads, size in zip(self.grid, workgroup, strict=True))
        return x, y, z


@dataclass(frozen=True)
class Outcome:
    backend: str
    arrays: dict[int, NDArray[Any]]
    """Each array argument as the kernel left it, by its position."""
    stray_writes: tuple[str, ...]
    """One sentence for each side of an array that the kernel wrote beyond."""
    finding: str | None = None
    """What the kernel was seen to do wrong, as the rest of a sentence about it: empty if nothing, None if unwatched."""
    subgroup_size: int = 0
    """The width of the subgroups that it used, if that was the driver's choice."""
    uses_double: bool = False
    """Whether its source has a number that is double, such as a bare 0.5."""
    is_apart: bool = False
    """Whether its arrays lay where a stray write cannot harm the backend."""


@contextmanager
def ending_after(seconds: float | None) -> Iterator[None]:
    """A kernel cannot be interrupted, so this ends the child process."""

    def end() -> None:
        print(HUNG, file=sys.stderr, flush=True)
        os._exit(1)

    timer = threading.Timer(seconds or threading.TIMEOUT_MAX, end)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


class Backend(Protocol):
    """Lives in the child process. Making one raises `BackendUnavailable` if it cannot work here."""

    name: str

    def run(self, program: Program, call: Call) -> Outcome: ...
