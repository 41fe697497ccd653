"""`wo.compile`: a function traced once for each kind of call, then replayed."""

import copy
import functools
import inspect
import pkgutil
import threading
import uuid
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from types import MethodType
from typing import Any, overload

from wgpuops.graph import trees
from wgpuops.graph.calls import Call, ExactCall
from wgpuops.graph.executable import Executable
from wgpuops.graph.snapshots import Snapshot
from wgpuops.graph.tracing import trace_views
from wgpuops.ops.dispatch import device_of
from wgpuops.ops.interception import interceptor
from wgpuops.runtime import Device, Storage, on_device
from wgpuops.runtime.replay import Replay

# The most recently used kinds of call that keep their plan, and those that also keep their working memory.
MAX_PLANS = 256
MAX_REPLAYS = 4
MAX_UNPICKLED = 8
# This many calls in a row that each trace again are worth a warning.
RETRACES_TO_WARN = 8

Found = tuple[Executable, Replay]


class Compiled:
    """What `wo.compile` returns. Call it as you would the function."""

    def __init__(self, function: Callable[..., Any], tune: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.tune = tune
        self.arrange_arguments = getattr(function, "arrange_arguments", None)
        self._identity = uuid.uuid4().hex
        self._lock = threading.RLock()
        self._executables: OrderedDict[Hashable, Executable] = OrderedDict()
        self._replays: OrderedDict[Hashable, Found] = OrderedDict()
        self._latest: tuple[Hashable, Found] | None = None
        self._loaded: dict[Device, weakref.WeakValueDictionary[str, Storage]] = {}
        # A closed-over array that changes once is packed again. One that changes twice is read afresh by every call.
        self._changed_once: weakref.WeakSet[Storage] = weakref.WeakSet()
        self._changing: weakref.WeakSet[Storage] = weakref.WeakSet()
        self._retraces = 0
        self._as_pickled: Snapshot | None = None

    def __repr__(self) -> str:
        return f"compile({getattr(self.function, '__name__', None) or self.function!r}{', tune=True' * self.tune})"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if interceptor.get() is not None:
            return self.function(*args, **kwargs)
        device, arguments, call = self._describe(args, kwargs)
        # Comparing with the last call is several times quicker than hashing.
        if (latest := self._latest) and latest[0] == (device, arguments, call.views) and latest[1][0].is_harmless:
            executable, replay = latest[1]
            storages = replay.run(call.buffers())
            if executable.change() is None:
                self._retraces = 0
                return executable.result(storages)
        executable, replay, call = self._settle(device, arguments, call)
        return call.run(executable, replay) if executable.has_effects else executable.result(replay.run(call.buffers()))

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Executable, Replay, list[Any]]:
        """What runs a call with these arguments, and the buffers to give it."""
        executable, replay, call = self._settle(*self._describe(args, kwargs))
        executable.undo_first_use()
        return executable, replay, call.buffers()

    def _describe(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Device, Any, Call]:
        arrays: list[Any] = []
        arguments = trees.flatten_call(self, args, kwargs, arrays)
        device = device_of("compile", arrays)
        device.open()  # In a forked child this raises, where the lock might hang.
        return device, arguments, Call(arrays)

    def _settle(self, device: Device, arguments: Any, call: Call) -> tuple[Executable, Replay, Call]:
        executable, replay = self._fresh(device, arguments, call)
        if executable.has_effects and not call.suits(executable):
            executable.undo_first_use()
            call = ExactCall(call, executable)
            executable, replay = self._fresh(device, arguments, call)
        return executable, replay, call

    def _fresh(self, device: Device, arguments: Any, call: Call) -> Found:
        key = (device, arguments, call.key)
        if (latest := self._latest) and latest[0] == key and latest[1][0].change() is None:
            self._retraces = 0
            return latest[1]
        with self._lock:
            found = self._replays.get(key)
            executable = found[0] if found else self._executables.get(key)
            if executable is not None and (change := executable.change()):
                self._forget(key, executable, change)
                found = executable = latest = None
            else:
                self._retraces = 0
            executable = executable or self._build(device, arguments, call)
            found = found or (executable, executable.replay())
            _remember(self._executables, key, executable, MAX_PLANS)
            _remember(self._replays, key, found, MAX_REPLAYS)
            self._latest = key, found
            return found

    def _forget(self, key: Hashable, stale: Executable, change: str) -> None:
        self._latest = None
        self._executables.pop(key, None)
        self._replays.pop(key, None)
        for storage in set(stale.changed_storages()):
            (self._changing if storage in self._changed_once else self._changed_once).add(storage)
        self._retraces += 1
        if self._retraces == RETRACES_TO_WARN:
            message = f"{self!r} is traced again for every call, because {change} keeps changing"
            warnings.warn(
                f"{message}; work that out before the call, and pass it in as an array", RuntimeWarning, stacklevel=5
            )

    def _build(self, device: Device, arguments: Any, call: Call) -> Executable:
        snapshot = Snapshot(self.function, trees.settings(arguments))
        snapshot.freeze()
        try:
            with on_device(device):
                graph = trace_views(
                    self.function,
                    arguments,
                    call.views,
                    arrays=call.arrays,
                    snapshot=snapshot,
                    changing=self._changing,
                    aliases=True,
                )
            loaded = self._loaded.setdefault(device, weakref.WeakValueDictionary())
            return Executable(graph, device, loaded, self.tune, snapshot)
        except BaseException:
            snapshot.thaw()  # The traceback would keep it.
            raise

    def __deepcopy__(self, memo: dict[int, Any]) -> "Compiled":
        return Compiled(copy.deepcopy(self.function, memo), self.tune)

    def __reduce__(self) -> tuple[Any, ...]:
        function = self.function
        if inspect.isfunction(function):
            # As a decorator this took the function's name, which is how pickle looks for the function.
            with suppress(ImportError, AttributeError, ValueError):
                if pkgutil.resolve_name(f"{function.__module__}:{function.__qualname__}") is self:
                    function.__qualname__ += ".function"
        with self._lock:
            if not self._is_as_pickled():
                self._identity, self._as_pickled = uuid.uuid4().hex, Snapshot(function, (), whole=True)
        return _unpickle, (self._identity, function, self.tune)

    def _may_have_state(self) -> bool:
        """Copies that write their own arrays must stay apart, and only a trace shows whether they do."""
        plans = list(self._executables.values())
        has_arrays = self._as_pickled is not None and self._as_pickled.has_device_arrays
        return any(each.state for each in plans) if plans else has_arrays

    def _is_as_pickled(self) -> bool:
        return self._as_pickled is not None and self._as_pickled.change() is None


def _remember(cache: OrderedDict[Any, Any], key: Hashable, value: object, limit: int) -> None:
    cache[key] = value
    cache.move_to_end(key)
    if len(cache) > limit:
        cache.popitem(last=False)


_unpickled: OrderedDict[str, Compiled] = OrderedDict()
_unpickling = threading.Lock()


def _unpickle(identity: str, function: Callable[..., Any], tune: bool) -> Compiled:
    """Workers receive a function again with every task, and should not trace it each time."""
    with _unpickling:
        compiled = _unpickled.get(identity)
        if compiled is None or not compiled._is_as_pickled() or compiled._may_have_state():
            compiled = Compiled(function, tune)
            compiled._identity, compiled._as_pickled = identity, Snapshot(function, (), whole=True)
        _remember(_unpickled, identity, compiled, MAX_UNPICKLED)
        return compiled


@overload
def compile(function: Callable[..., Any], *, tune: bool = False) -> Compiled: ...
@overload
def compile(*, tune: bool = False) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(function: Callable[..., Any] | None = None, *, tune: bool = False) -> Any:
    """Fuse a function's ops and replay them with almost no Python. Also a decorator.

    The function is traced once for each combination of its arrays' shapes and dtypes and its other arguments'
    values, and again if anything that it reads has changed. With `tune`, each kernel's variants are timed on
    this device, and the winners are remembered on disk.
    """
    if function is None:
        return functools.partial(compile, tune=tune)
    if not callable(function):
        raise TypeError(f"compile: expected a function, got {type(function).__name__}")
    return Compiled(function, tune)
