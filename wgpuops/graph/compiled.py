"""`wo.compile`: a function traced once for each kind of call, then replayed."""

import copy
import functools
import inspect
import pkgutil
import threading
import uuid
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from types import MethodType
from typing import Any, overload

from wgpuops.graph import trees
from wgpuops.graph.loading import load_constants
from wgpuops.graph.planning import plan
from wgpuops.graph.tracing import Graph, trace_views
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import contiguous_now
from wgpuops.ops.dispatch import device_of, host_buffer, host_view, interceptor, operand
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Device, Storage, on_device
from wgpuops.runtime.replay import Replay

# The most recently used kinds of call that keep their plan, and those that also keep their working memory.
MAX_PLANS = 256
MAX_REPLAYS = 4
MAX_UNPICKLED = 8


class Executable:
    """A plan whose constants are on a device."""

    def __init__(
        self, graph: Graph, device: Device, loaded: "weakref.WeakValueDictionary[str, Storage]", tune: bool
    ) -> None:
        choose = None
        if tune:
            from wgpuops.graph.tuning import tune_steps

            choose = functools.partial(tune_steps, varying=graph.varying, device=device)
        planned = plan(graph, device.capabilities, choose).specialised()
        device.prepare([*planned.launches, *planned.setup])
        self.device = device
        self.launches, self.origins = planned.launches, planned.origins
        self.result = graph.result
        self.outputs = [(view.slot, view._replace(slot=0)) for view in planned.outputs]
        self._sizes, self._scratch = planned.sizes, planned.scratch
        self._inputs = [view.slot for view in planned.inputs]
        self._resident = load_constants(planned, device, loaded)

    def replay(self) -> Replay:
        sizes = self._sizes
        storages = [
            self.device.allocate(size) if slot in self._scratch else self._resident.get(slot)
            for slot, size in enumerate(sizes)
        ]
        inputs, outputs = {slot: sizes[slot] for slot in self._inputs}, {slot: sizes[slot] for slot, _ in self.outputs}
        return Replay(self.device, self.launches, storages, inputs, outputs)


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
        self._replays: OrderedDict[Hashable, tuple[Executable, Replay]] = OrderedDict()
        # Comparing with the last call is several times quicker than hashing.
        self._latest: tuple[Hashable, tuple[Executable, Replay]] | None = None
        self._loaded: dict[Device, weakref.WeakValueDictionary[str, Storage]] = {}

    def __repr__(self) -> str:
        return f"compile({getattr(self.function, '__name__', None) or self.function!r}{', tune=True' * self.tune})"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if interceptor.get() is not None:
            return self.function(*args, **kwargs)
        executable, replay, inputs = self.prepare(args, kwargs)
        storages = replay.run(inputs)
        return trees.unflatten(
            executable.result, iter([Array(storages[slot], view) for slot, view in executable.outputs])
        )

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Executable, Replay, list[Any]]:
        """What runs a call with these arguments, and the buffers to give it."""
        arrays: list[Any] = []
        arguments = trees.flatten_call(self, args, kwargs, arrays)
        device = device_of("compile", arrays)
        device.open()  # In a forked child this raises, where the lock might hang.
        inputs = list(map(_input, arrays))
        views, buffers = [view for view, _ in inputs], [buffer for _, buffer in inputs]
        key = (device, arguments, tuple(views))
        latest = self._latest
        if latest is not None and latest[0] == key:
            return *latest[1], buffers
        with self._lock:
            found = self._replays.get(key)
            if found is None:
                executable = self._executables.get(key)
                if executable is None:
                    with on_device(device):
                        graph = trace_views(self.function, arguments, views)
                    loaded = self._loaded.setdefault(device, weakref.WeakValueDictionary())
                    executable = Executable(graph, device, loaded, self.tune)
                _remember(self._executables, key, executable, MAX_PLANS)
                found = executable, executable.replay()
            _remember(self._replays, key, found, MAX_REPLAYS)
            self._latest = key, found
        return *found, buffers

    def __deepcopy__(self, memo: dict[int, Any]) -> "Compiled":
        return Compiled(copy.deepcopy(self.function, memo), self.tune)

    def __reduce__(self) -> tuple[Any, ...]:
        function = self.function
        if inspect.isfunction(function):
            # As a decorator this took the function's name, which is how pickle looks for the function.
            with suppress(ImportError, AttributeError, ValueError):
                if pkgutil.resolve_name(f"{function.__module__}:{function.__qualname__}") is self:
                    function.__qualname__ += ".function"
        return _unpickle, (self._identity, function, self.tune)


def _input(data: Any) -> tuple[View, Any]:
    """An argument as a dense view and its buffer, so that slices of one shape share a trace."""
    array = operand("compile", data)
    if isinstance(array, Array):
        view = _as_dense(array.view)
        return (view, array.storage) if view is not None else _input(contiguous_now(array))
    if array.flags.c_contiguous:
        return _dense(array.shape, array.dtype), array
    return host_view(array), host_buffer(array)


_dense = functools.lru_cache(maxsize=1024)(dense)


@functools.lru_cache(maxsize=1024)
def _as_dense(view: View) -> View | None:
    if view.offset or not view.transpose(view.order).is_contiguous:
        return None
    return dense(view.shape, view.dtype, None if view.is_contiguous else view.order)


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
        compiled = _unpickled.get(identity) or Compiled(function, tune)
        compiled._identity = identity
        _remember(_unpickled, identity, compiled, MAX_UNPICKLED)
        return compiled


@overload
def compile(function: Callable[..., Any], *, tune: bool = False) -> Compiled: ...
@overload
def compile(*, tune: bool = False) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(function: Callable[..., Any] | None = None, *, tune: bool = False) -> Any:
    """Fuse a function's ops and replay them with almost no Python. Also a decorator.

    The function is traced once for each combination of its arrays' shapes and dtypes and its other arguments'
    values. Arrays that it closes over are copied in as constants. With `tune`, each kernel's variants are timed on
    this device, and the winners are remembered on disk.
    """
    if function is None:
        return functools.partial(compile, tune=tune)
    if not callable(function):
        raise TypeError(f"compile: expected a function, got {type(function).__name__}")
    return Compiled(function, tune)
