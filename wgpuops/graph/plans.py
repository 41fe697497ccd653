"""The plans that one compiled function keeps, and how a call finds or makes its own."""

import threading
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from wgpuops.graph import trees
from wgpuops.graph.calls import Call
from wgpuops.graph.declarations import Declared, Sizes, declare
from wgpuops.graph.executable import Executable
from wgpuops.graph.families import Family, Pattern, Shapes
from wgpuops.graph.rooms import Fit, Room, Rooms, Stretch
from wgpuops.graph.snapshots import Snapshot
from wgpuops.graph.tracing import trace_views
from wgpuops.places import levels_to_caller
from wgpuops.runtime import Device, DeviceLostError, Storage, on_device
from wgpuops.runtime.replay import Replay
from wgpuops.sizes.scope import Scope

# The most recently used plans that are kept, and those of each sort that also keep their working memory.
MAX_PLANS = 256
MAX_REPLAYS = 4
# This many calls in a row that each trace again are worth a warning.
RETRACES_TO_WARN = 8


class Fitted(NamedTuple):
    """Stands in for the replay of a plan for many sizes."""

    room: Room
    fit: Fit

    def run(self, inputs: Sequence[Any]) -> list[Storage | None]:
        return self.room.run_at(self.fit, inputs)


class _Choice(NamedTuple):
    family: Family
    edition: int
    shapes: Shapes
    fit: Fit


Found = tuple[Executable, Replay | Fitted]


class Plans:
    def __init__(self, function: Callable[..., Any], name: str, tune: bool, sizes: Sizes | None) -> None:
        # The last plan for a single size that was asked for, with its key.
        self.latest: tuple[Hashable, Found] | None = None
        self.retraces = 0
        self._function, self._name, self._tune, self._sizes = function, name, tune, sizes
        self._lock = threading.RLock()
        # By the kind of call, or for many sizes by the plan's Stretch.
        self._executables: OrderedDict[Hashable, Executable] = OrderedDict()
        self._replays: OrderedDict[Hashable, Found] = OrderedDict()
        self._families: OrderedDict[Hashable, Family] = OrderedDict()
        self._choices: OrderedDict[Hashable, _Choice] = OrderedDict()
        self._rooms: OrderedDict[Hashable, Rooms] = OrderedDict()
        self._loaded: dict[Device, weakref.WeakValueDictionary[str, Storage]] = {}
        # A closed-over array that changes once is packed again. One that changes twice is read afresh by every call.
        self._changed_once: weakref.WeakSet[Storage] = weakref.WeakSet()
        self._changing: weakref.WeakSet[Storage] = weakref.WeakSet()

    @property
    def kept(self) -> list[Executable]:
        return list(self._executables.values())

    def find(self, device: Device, arguments: Any, call: Call) -> Found:
        """A plan that is still true to the function."""
        key = (device, arguments, call.key)
        if (latest := self.latest) and latest[0] == key and latest[1][0].change() is None:
            self.retraces = 0
            return latest[1]
        del latest
        with self._lock:
            if key in self._replays and self._is_fresh(key):
                found = self._replays[key]
            elif call.arrays is None and (fit := self._fit(key, device, arguments, call)):
                rooms = self._rooms.get(fit.stretch) or Rooms()
                remember(self._rooms, fit.stretch, rooms, MAX_REPLAYS)
                remember(self._executables, fit.stretch, fit.stretch.plan, MAX_PLANS)
                return fit.executable, Fitted(rooms.room_for(fit), fit)
            else:
                is_kept = key in self._executables and self._is_fresh(key)
                executable = self._executables[key] if is_kept else self._build(device, arguments, call)
                found = executable, executable.replay()
            remember(self._executables, key, found[0], MAX_PLANS)
            remember(self._replays, key, found, MAX_REPLAYS)
            self.latest = key, found
            return found

    def _is_fresh(self, key: Hashable) -> bool:
        return self._is_true(key, self._replays[key][0] if key in self._replays else self._executables[key])

    def _is_true(self, key: Hashable, plan: Executable) -> bool:
        """Forgets a plan that is not."""
        if (change := plan.change()) is None:
            self.retraces = 0
            return True
        self.latest = None
        for cache in (self._executables, self._replays, self._rooms):
            cache.pop(key, None)
        for storage in set(plan.changed_storages()):
            (self._changing if storage in self._changed_once else self._changed_once).add(storage)
        self.retraces += 1
        if self.retraces == RETRACES_TO_WARN:
            message = f"{self._name} is traced again for every call, because {change} keeps changing"
            message += "; work that out before the call, and pass it in as an array"
            warnings.warn(message, RuntimeWarning, stacklevel=levels_to_caller())
        return False

    def _fit(self, key: Hashable, device: Device, arguments: Any, call: Call) -> Fit | None:
        """A plan for many sizes at this call's, unless it is better off with one of its own."""
        choice = self._choices.get(key)
        is_current = choice is not None and choice.edition == choice.family.edition
        if choice is None or not is_current or not self._keeps(choice.family, choice.fit.stretch):
            choice = None
            if (choice := self._choose(device, arguments, call)) is None:
                return None
        remember(self._choices, key, choice, MAX_PLANS)
        choice.family.count(choice.shapes, choice.fit.seconds)
        return choice.fit

    def _keeps(self, family: Family, stretch: Stretch) -> bool:
        if self._is_true(stretch, stretch.plan):
            return True
        family.remove(stretch)
        self._choices = OrderedDict(
            (key, each) for key, each in self._choices.items() if each.fit.stretch is not stretch
        )
        return False

    def _choose(self, device: Device, arguments: Any, call: Call) -> _Choice | None:
        shapes = tuple(view.shape for view in call.views)
        kind = (device, arguments, tuple((view.dtype, view.order) for view in call.views))
        if (family := self._families.get(kind)) is None:
            declared = declare(self._function, arguments, self._sizes) if self._sizes else Declared()
            family = Family(shapes, declared)
        chosen = family.choose(shapes)
        remember(self._families, kind, family, MAX_PLANS)
        while chosen and not isinstance(chosen, Pattern) and not self._keeps(family, chosen[0]):
            chosen = family.choose(shapes)
        if isinstance(chosen, Pattern):
            chosen = self._build_for_many(device, arguments, call, family, chosen)
        return chosen and _Choice(family, family.edition, shapes, Fit(*chosen))

    def _build_for_many(
        self, device: Device, arguments: Any, call: Call, family: Family, pattern: Pattern
    ) -> tuple[Stretch, list[Any]] | None:
        try:
            with Scope() as scope:
                plan = self._build(device, arguments, call, (scope, pattern))
        except DeviceLostError:
            raise
        except Exception:
            # A trace with plain numbers will either raise what the plain function does, or show that they are needed.
            family.failures += 1
            return None
        family.add(stretch := Stretch(plan), pattern)
        values = stretch.formulas.values(pattern.sizes_of(pattern.shapes) or ())
        assert values, "a plan serves the sizes that it was traced at"
        return stretch, values

    def _build(
        self, device: Device, arguments: Any, call: Call, varying: tuple[Scope, Pattern] | None = None
    ) -> Executable:
        snapshot = Snapshot(self._function, trees.settings(arguments))
        snapshot.freeze()
        try:
            with on_device(device):
                graph = trace_views(
                    self._function,
                    arguments,
                    varying[1].symbolic(varying[0], call.views) if varying else call.views,
                    arrays=call.arrays,
                    snapshot=snapshot,
                    changing=self._changing,
                    aliases=True,
                    scope=varying[0] if varying else None,
                )
            loaded = self._loaded.setdefault(device, weakref.WeakValueDictionary())
            return Executable(graph, device, loaded, self._tune, snapshot)
        except BaseException:
            if varying:  # The function is about to run again.
                snapshot.restore()
            snapshot.thaw()  # The traceback would keep it.
            raise


def remember(cache: OrderedDict[Any, Any], key: Hashable, value: object, limit: int) -> None:
    cache[key] = value
    cache.move_to_end(key)
    if len(cache) > limit:
        cache.popitem(last=False)
