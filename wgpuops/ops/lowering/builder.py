"""Collects the launches and scratch buffers of an op being lowered."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from wgpuops.ops.dtypes import DType
from wgpuops.ops.view import View, dense
from wgpuops.runtime.capabilities import Capabilities
from wgpuops.runtime.errors import DeviceError
from wgpuops.runtime.launch import Launch

Candidate = TypeVar("Candidate")


class Pack(NamedTuple):
    """Launches that rearrange one input, whose result can be kept for as long as that input is unchanged."""

    source: int
    key: Hashable
    slot: int
    launches: tuple[Launch, ...]
    sizes: dict[int, int]


class Builder:
    def __init__(
        self, capabilities: Capabilities, first_slot: int, op: str, choices: Mapping[str, str] | None = None
    ) -> None:
        """A plan gives `choices`, even if it has none to make; an eager call does not."""
        self.capabilities = capabilities
        self.planned = choices is not None
        self.op = op
        self.launches: list[Launch] = []
        # Bytes of each buffer asked for, by slot, counting up from first_slot.
        self.sizes: dict[int, int] = {}
        self.packs: list[Pack] = []
        # For each decision met, the candidates that a tuner may name in `choices`, the default first.
        self.options: dict[str, list[str]] = {}
        self._choices = choices or {}
        self._first_slot = first_slot

    @property
    def next_slot(self) -> int:
        return self._first_slot + len(self.sizes)

    def adopt(self, other: "Builder") -> None:
        """Take over the work of a builder that began at `next_slot`."""
        self.launches += other.launches
        self.sizes |= other.sizes

    def reserve(self, view: View) -> View:
        """Give `view` a new buffer."""
        nbytes, limit = view.span[1] * view.dtype.itemsize, self.capabilities.max_buffer_bytes
        if nbytes > limit:
            raise DeviceError(
                f"{self.op}: an array of shape {view.shape} needs {nbytes:,} bytes, "
                f"and this device's largest buffer is {limit:,} bytes"
            )
        slot = self.next_slot
        self.sizes[slot] = nbytes
        return view._replace(slot=slot)

    def scratch(self, shape: Sequence[int], dtype: DType, order: Sequence[int] | None = None) -> View:
        return self.reserve(dense(shape, dtype, order))

    def packed(self, source: View, form: Hashable, make: Callable[[], View]) -> View:
        """The result of `make`, which reads only `source` and must give the same layout for the same `form`."""
        launch_count, slot_count = len(self.launches), len(self.sizes)
        result = make()
        if source.slot < self._first_slot:
            sizes = dict(list(self.sizes.items())[slot_count:])
            key = (form, source._replace(slot=0))
            self.packs.append(Pack(source.slot, key, result.slot, tuple(self.launches[launch_count:]), sizes))
        return result

    def choose(self, decision: str, candidates: Sequence[Candidate]) -> Candidate:
        """The first candidate, unless a tuner has named another. All must give the same result."""
        names = self.options[decision] = [str(candidate) for candidate in candidates]
        wanted = self._choices.get(decision)
        return candidates[names.index(wanted)] if wanted in names else candidates[0]
