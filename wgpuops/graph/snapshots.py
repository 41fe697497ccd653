"""The Python values that a function can read, kept so that a later call can tell quickly whether any has changed."""

import hashlib
import operator
import random
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph import trees
from wgpuops.graph.reach import Reach, is_atom
from wgpuops.ops.arrays import Array

# A larger NumPy array is made read-only instead of compared.
MAX_COMPARED_BYTES = 32 << 10
# Memory may still be written through an older view or by another library, so this many elements are compared anyway.
_SAMPLES = 16


class Snapshot:
    """By default it follows what a plan depends on. A `whole` one also digests large arrays, and freezes none."""

    def __init__(self, function: object, settings: Iterable[object], *, whole: bool = False) -> None:
        roots = [
            (getattr(function, "__name__", "the function"), function),
            *(("an argument", each) for each in settings),
        ]
        reach = self._reach = Reach(roots)
        self._slots = [(slot, slot.read()) for slot in reach.slots.values()]
        self._reads = [slot.read for slot, _ in self._slots if slot.is_read]
        self._values = [value for slot, value in self._slots if slot.is_read]
        self._containers = [(name, each, _items(each)) for name, each in reach.containers]
        self._live = [part for _, each in reach.containers for part in _parts(each)]
        self._lengths, self._items = list(map(len, self._live)), list(chain.from_iterable(self._live))
        self._large: list[NDArray[Any]] = []
        # Each gives a value that is equal for as long as an array's contents are.
        self._probes = [(name, probe) for name, array in reach.arrays for probe in self._probes_of(array, whole)]
        self._probes += [(name, partial(_state_of, generator)) for name, generator in reach.generators]
        self._probed = [probe() for _, probe in self._probes]
        self._measures = [probe for _, probe in self._probes]
        self._random_state = _shared_random_state() if reach.has_code else None
        self._unrepeatable = reach.unrepeatable[:1]

    def _probes_of(self, array: Any, whole: bool) -> list[Callable[[], object]]:
        if isinstance(array, Array):
            return [partial(getattr, array.storage, "version", None)] * whole
        if not isinstance(array, np.ndarray):  # A PyTorch tensor; writes through its `data` leave the version alone.
            probes: list[Callable[[], object]] = [array.data_ptr] if hasattr(array, "data_ptr") else []
            with suppress(RuntimeError, AttributeError):
                probes += [partial(getattr, array, "_version")] * (array._version >= 0)
            with suppress(RuntimeError, AttributeError, TypeError):
                probes.append(_comparison(array.detach().numpy(), whole))
            return probes
        if array.nbytes > MAX_COMPARED_BYTES and not whole:
            self._large.append(array)
        return [_comparison(array, whole)]

    def freeze(self) -> None:
        """Make the large NumPy arrays read-only until `thaw` is called or this is collected."""
        arrays = [each for array in self._large for each in _with_bases(array)]
        _freezer.hold(arrays)
        self.thaw = weakref.finalize(self, _freezer.release, arrays)
        for array in self._large:
            # Its owner may make it writable again, which then counts as a change.
            self._probes.append(("a large NumPy array", partial(_is_writable, array)))
            self._measures.append(self._probes[-1][1])
            self._probed.append(False)

    def restore_where(self, is_stranded: Callable[[object], bool]) -> str | None:
        """After the trace: undo each change that keeps a value with no meaning outside it, and name the first."""
        if self._reach.has_code and self._random_state != _shared_random_state():
            self._unrepeatable = ["the state of the global random number generator"]
        names = []
        for slot, old in self._slots:
            if (new := slot.read()) is not old and _holds(new, is_stranded):
                slot.write(old)
                names.append(slot.name)
        for name, container, old in self._containers:
            known = set(map(id, old.values() if isinstance(old, dict) else old))
            items = container.values() if isinstance(container, dict) else container
            if any(id(item) not in known and _holds(item, is_stranded) for item in items):
                container.clear()
                (container.extend if hasattr(container, "extend") else container.update)(old)
                names.append(f"an item of {name}")
        return names[0] if names else None

    def change(self) -> str | None:
        """The name of something that has changed, if anything has."""
        if (
            not self._unrepeatable
            and all(map(operator.is_, map(operator.call, self._reads), self._values))
            and list(map(len, self._live)) == self._lengths
            and all(map(operator.is_, chain.from_iterable(self._live), self._items))
            and list(map(operator.call, self._measures)) == self._probed
        ):
            return None
        changed = chain(
            self._unrepeatable,
            (slot.name for slot, old in self._slots if slot.is_read and not _is_same(slot.read(), old)),
            (name for name, container, old in self._containers if not _has_same_items(container, old)),
            (name for (name, probe), old in zip(self._probes, self._probed, strict=True) if probe() != old),
        )
        name = next(changed, None)
        if name is None:  # Equal numbers have taken the place of others.
            self._values, self._items = [read() for read in self._reads], list(chain.from_iterable(self._live))
        return name


def _parts(container: Any) -> tuple[Any, ...]:
    return (container.keys(), container.values()) if isinstance(container, dict) else (container,)


def _items(container: Any) -> Any:
    return dict(container) if isinstance(container, dict) else list(container)


def _is_same(new: object, old: object) -> bool:
    if type(new) is tuple and type(old) is tuple:
        return len(new) == len(old) and all(map(_is_same, new, old))
    return new is old or (is_atom(new) and trees.exact(new) == trees.exact(old))


def _has_same_items(container: Any, old: Any) -> bool:
    return _is_same(*(tuple(map(tuple, _parts(each))) for each in (container, old)))


def _holds(value: Any, test: Callable[[object], bool], depth: int = 4) -> bool:
    if test(value) or not depth or is_atom(value) or isinstance(value, type):
        return test(value)
    inner = value if isinstance(value, dict | list | tuple | set) else getattr(value, "__dict__", ())
    return any(_holds(item, test, depth - 1) for item in list(inner.values() if isinstance(inner, dict) else inner))


def _comparison(array: NDArray[Any], whole: bool) -> Callable[[], object]:
    if array.nbytes <= MAX_COMPARED_BYTES:
        return array.tobytes
    if whole:
        return lambda: hashlib.sha1(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).digest()
    steps = [max(size // (_SAMPLES if size == max(array.shape) else 1), 1) for size in array.shape]
    return array[tuple(slice(None, None, step) for step in steps)].tobytes


def _is_writable(array: NDArray[Any]) -> bool:
    return array.flags.writeable


def _state_of(generator: Any) -> object:
    if isinstance(generator, random.Random):
        return object() if isinstance(generator, random.SystemRandom) else generator.getstate()
    state = generator.bit_generator.state if isinstance(generator, np.random.Generator) else generator.get_state(False)
    return repr({key: np.asarray(value).tolist() for key, value in state["state"].items()}), state.get("has_uint32")


def _shared_random_state() -> object:
    torch = sys.modules.get("torch")
    torch_state = torch.get_rng_state().numpy().tobytes() if hasattr(torch, "get_rng_state") and torch else None
    return random.getstate(), _state_of(np.random), torch_state


def _with_bases(array: NDArray[Any]) -> list[NDArray[Any]]:
    """The array that owns the memory first, since a view can be writable only if that is."""
    return [*_with_bases(array.base), array] if isinstance(array.base, np.ndarray) else [array]


class _Freezer:
    """Counts the holders of each array that was writable, so that the last can make it so again."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holders: dict[int, int] = {}

    def hold(self, arrays: list[NDArray[Any]]) -> None:
        """Leaves in the list only the arrays that it has counted."""
        with self._lock:
            arrays[:] = [each for each in arrays if each.flags.writeable or id(each) in self._holders]
            for array in arrays:
                self._holders[id(array)] = self._holders.get(id(array), 0) + 1
                array.flags.writeable = False

    def release(self, arrays: list[NDArray[Any]]) -> None:
        with self._lock:
            for array in arrays:
                self._holders[id(array)] -= 1
                if not self._holders[id(array)]:
                    del self._holders[id(array)]
                    with suppress(ValueError):  # Its base is still held.
                        array.flags.writeable = True


_freezer = _Freezer()
