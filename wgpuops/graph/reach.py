"""Finds the variables, attributes, containers and arrays that a function can read, without calling it.

It follows closures, globals, defaults and arguments, and of each object the attributes whose names some function that
it has reached uses. So it finds all that ordinary code reads, and leaves alone the data that lies beside that.
"""

import functools
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from numbers import Number
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from wgpuops.graph.bytecode import Uses, names_in
from wgpuops.graph.trees import is_array

MISSING: Any = object()
# Their own globals and attributes are not the user's to change, and would be thousands.
_LIBRARIES = frozenset({"numpy", "torch", "wgpuops", "_pytest", *sys.stdlib_module_names}) - {"__main__"}
_ATOMS = (Number, str, bytes, type(None), np.generic, np.dtype, range)
_CONTAINERS = (dict, list, set, deque)
# With any of these, code can reach attributes that it does not name.
_REFLECTIVE = frozenset({"getattr", "hasattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "replace"})
# What Python calls unasked, and where wrappers keep what they wrap.
_IMPLICIT = frozenset({"__wrapped__", "data", "maps"})
_CLOCKS = (time.time, time.time_ns, time.monotonic, time.perf_counter)


class Slot(NamedTuple):
    """A place that holds one value. `read` gives MISSING if it holds none."""

    name: str
    read: Callable[[], Any]
    write: Callable[[Any], object]
    # False if the function only stores to it or tallies in it.
    is_read: bool


def is_atom(value: object) -> bool:
    return isinstance(value, _ATOMS)


def _in_library(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _is_only_written(value: object) -> bool:
    """Whether counting in this value, or appending to it, can have no effect on a result."""
    items = value.values() if isinstance(value, dict) else (value,)
    return isinstance(value, list | set | deque) or all(map(is_atom, items))


def _item(name: str, items: Any, key: str, is_read: bool) -> Slot:
    def write(value: Any) -> object:
        return items.pop(key, None) if value is MISSING else items.update({key: value})

    return Slot(name, functools.partial(items.get, key, MISSING), write, is_read)


def _attribute(name: str, owner: object, key: str, read: Callable[[], Any], is_read: bool) -> Slot:
    return Slot(
        name, read, lambda value: delattr(owner, key) if value is MISSING else setattr(owner, key, value), is_read
    )


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


class Reach:
    def __init__(self, roots: Iterable[tuple[str, object]]) -> None:
        self.slots: dict[tuple[int, str], Slot] = {}
        # Each of these is a name for messages and an object.
        self.containers: list[tuple[str, Any]] = []
        self.arrays: list[tuple[str, Any]] = []
        self.generators: list[tuple[str, Any]] = []
        # Clocks and iterators, which have moved on by the next call.
        self.unrepeatable: list[str] = []
        self.has_code = False
        self._attributes = Uses(_IMPLICIT, frozenset(), frozenset())
        self._variables: set[str] = set()
        self._seen: dict[int, object] = {}
        self._owners: list[tuple[str, object]] = []
        self._iterators: list[str] = []
        self._pending = deque(roots)
        names, done = None, 0
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            # Code that is reached late may name attributes of objects that were reached early.
            if names != (names := (self._attributes, _REFLECTIVE.isdisjoint(self._variables))):
                done = 0
            for name, owner in self._owners[done:]:
                self._visit_attributes(name, owner)
            done = len(self._owners)
        self.unrepeatable += self._iterators * ("next" in self._variables)

    def _visit(self, name: str, value: Any) -> None:
        if value is MISSING or is_atom(value) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MethodType):
            self._pending += [(name, value.__func__), ("self", value.__self__)]
        elif isinstance(value, functools.partial):
            self._pending += [(name, value.func), (f"{name}.args", value.args), (f"{name}.keywords", value.keywords)]
        elif isinstance(value, property | functools.cached_property | staticmethod | classmethod):
            self._pending += [(name, getattr(value, key, None)) for key in ("fget", "fset", "func", "__func__")]
        elif isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            self.generators.append((name, value))
        elif any(value is clock for clock in _CLOCKS):
            self.unrepeatable.append(name)
        elif is_array(value) and not isinstance(value, type) and _in_library(type(value).__module__):
            self.arrays.append((name, value))
        elif isinstance(value, (*_CONTAINERS, tuple, frozenset)):
            self.containers += [(name, value)] * isinstance(value, _CONTAINERS)
            items = list(value.items() if isinstance(value, dict) else enumerate(value))
            self._pending += [(f"{name}[{key!r}]", item) for key, item in items if not is_atom(item)]
            self._owners += [(name, value)] * (not _in_library(type(value).__module__))
        elif isinstance(value, Iterator):
            self._iterators.append(name)
        else:
            self.arrays += [(name, value)] * isinstance(value, np.ndarray)
            self._owners.append((name, value))

    def _visit_function(self, function: FunctionType) -> None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if _in_library(function.__globals__.get("__name__")):
            # A library's decorator may hold the user's function.
            self._pending += [(key, item) for key, cell in cells.items() if callable(item := _contents(cell))]
            return
        self.has_code = True
        names = names_in(function.__code__)
        self._attributes = Uses(*map(frozenset.union, self._attributes, names.attributes))
        self._variables |= names.variables.read
        for key in frozenset.union(*names.variables):
            if key in cells:
                cell = cells[key]
                self._add(
                    cell,
                    key,
                    names.variables,
                    _attribute(key, cell, "cell_contents", functools.partial(_contents, cell), True),
                )
            elif key in function.__globals__ or key in names.variables.stored:
                self._add(function.__globals__, key, names.variables, _item(key, function.__globals__, key, True))
        self._pending += [(key, sys.modules.get(key)) for key in names.imports]
        self._pending += [
            (f"a default of {function.__name__}", each) for each in (function.__defaults__, function.__kwdefaults__)
        ]
        self._owners.append((function.__name__, function))

    def _visit_attributes(self, name: str, owner: Any) -> None:
        kind, uses = type(owner), self._attributes
        own = owner.__dict__ if isinstance(owner, type) else _own_attributes(owner)
        module = (
            owner.__name__ if isinstance(owner, ModuleType) else (owner if isinstance(owner, type) else kind).__module__
        )
        if isinstance(owner, ModuleType | type) and _in_library(module):
            self._pending += [(f"{name}.{key}", own[key]) for key in uses.read & own.keys() if module == "time"]
            return
        if module.startswith("wgpuops."):
            self._pending.append((name, own.get("__wrapped__")))
            return
        classes = [each for each in (owner if isinstance(owner, type) else kind).__mro__ if each is not object]
        is_open = not _REFLECTIVE.isdisjoint(self._variables | uses.read) or any(
            "__getattr__" in vars(each) for each in classes
        )
        if is_open and not isinstance(owner, ModuleType | type | FunctionType) and not _in_stdlib(module, kind):
            uses = uses._replace(read=uses.read.union(own))
        wanted = frozenset.union(*uses)
        inherited = {key for each in classes for key in wanted & vars(each).keys()}
        if not isinstance(owner, type):
            is_ours = not isinstance(owner, ModuleType | FunctionType)
            for key in (wanted & own.keys()) | (
                (uses.stored | inherited) if is_ours and hasattr(owner, "__dict__") else set()
            ):
                self._add(own, key, uses, _item(f"{name}.{key}", own, key, True))
        for each in classes:
            self._visit_class(name, owner, each, uses, inherited)

    def _visit_class(self, name: str, owner: Any, kind: type, uses: Uses, wanted: set[str]) -> None:
        if _in_library(kind.__module__):
            return
        for key, value in list(vars(kind).items()):
            is_special = key.startswith("__") and isinstance(value, FunctionType)
            if is_special and (key not in ("__init__", "__post_init__", "__repr__") or isinstance(owner, type)):
                self._pending.append((name, value))
            elif key in wanted and isinstance(value, MemberDescriptorType) and not isinstance(owner, type):
                read = functools.partial(getattr, owner, key, MISSING)
                self._add(owner, key, uses, _attribute(f"{name}.{key}", owner, key, read, True))
            elif key in wanted:
                read = functools.partial(vars(kind).get, key, MISSING)
                self._add(kind, key, uses, _attribute(f"{kind.__name__}.{key}", kind, key, read, True))

    def _add(self, holder: object, key: str, uses: Uses, slot: Slot) -> None:
        value, known = slot.read(), self.slots.get((id(holder), key))
        is_read = key in uses.read or (key in uses.tallied and not _is_only_written(value))
        if known is None or (is_read and not known.is_read):
            self.slots[id(holder), key] = slot._replace(is_read=is_read)
            self._pending += [(slot.name, value)] * is_read


def _own_attributes(owner: object) -> dict[str, Any]:
    with suppress(AttributeError):
        found: dict[str, Any] = object.__getattribute__(owner, "__dict__")
        return found
    return {}


def _in_stdlib(module: str, kind: type) -> bool:
    """Loggers, locks and the like change by themselves. A namespace is only what the user puts in it."""
    return module.partition(".")[0] in sys.stdlib_module_names and not kind.__name__.endswith("Namespace")
