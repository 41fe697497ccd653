"""`wo.compile`: a function traced once for each kind of call, then replayed."""

import copy
import functools
import inspect
import pkgutil
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from types import MethodType
from typing import Any, overload

from wgpuops.graph import trees
from wgpuops.graph.calls import Call, ExactCall, storages_as_before
from wgpuops.graph.declarations import Sizes, checked_sizes, declare
from wgpuops.graph.executable import Executable
from wgpuops.graph.plans import Fitted, Plans, remember
from wgpuops.graph.precision import Precision, is_fast
from wgpuops.graph.snapshots import Snapshot
from wgpuops.ops.dispatch import device_of
from wgpuops.ops.interception import interceptor
from wgpuops.runtime import Device
from wgpuops.runtime.replay import Replay

MAX_UNPICKLED = 8


class Compiled:
    """What `wo.compile` returns. Call it as you would the function."""

    def __init__(
        self,
        function: Callable[..., Any],
        tune: bool = False,
        sizes: Sizes | None = None,
        precision: Precision = "exact",
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.tune = tune
        self.precision = precision
        self.sizes = None if sizes is None else checked_sizes(sizes)
        self.arrange_arguments = getattr(function, "arrange_arguments", None)
        self._identity = uuid.uuid4().hex
        self._lock = threading.Lock()
        self._plans = Plans(function, repr(self), tune, self.sizes, is_fast("compile", precision))
        self._as_pickled: Snapshot | None = None

    def sharing_constants(self, function: Callable[..., Any], sizes: Sizes | None = None) -> "Compiled":
        """Another compiled function, whose equal constants are the same buffers as this one's."""
        other = Compiled(function, self.tune, sizes, self.precision)
        other._plans.loaded = self._plans.loaded
        return other

    def __repr__(self) -> str:
        options = ", tune=True" * self.tune + ", precision='fast'" * (self.precision == "fast")
        return f"compile({getattr(self.function, '__name__', None) or self.function!r}{options})"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if interceptor.get() is not None:
            if self.sizes:
                arguments = trees.flatten_call(self, args, kwargs, arrays := list[Any]())
                declare(self.function, arguments, self.sizes).values([each.shape for each in arrays])
            return self.function(*args, **kwargs)
        described = None
        # Comparing with the last call is several times quicker than hashing.
        if (latest := self._plans.latest) and latest[1][0].is_harmless:
            key, (executable, replay) = latest
            if kwargs or (buffers := storages_as_before(args, *key)) is None:
                device, arguments, call = described = self._describe(args, kwargs)
                buffers = call.buffers() if key == (device, arguments, call.views) else None
            if buffers is not None:
                storages = replay.run(buffers)
                if executable.change() is None:
                    self._plans.retraces = 0
                    return executable.result(storages)
        executable, replay, call = self._settle(*described or self._describe(args, kwargs))
        if executable.has_effects:
            return call.run(executable, replay.run)
        return executable.result(replay.run(call.buffers()))

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Executable, Replay, list[Any]]:
        """What runs a call with these arguments, and the buffers to give it."""
        executable, replay, call = self._settle(*self._describe(args, kwargs))
        executable.undo_first_use()
        if isinstance(replay, Fitted):
            executable = replay.fit.stretch.plan.at(replay.fit.values, wholly=True)
            replay = executable.replay()
        return executable, replay, call.buffers()

    def _describe(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Device, Any, Call]:
        arrays: list[Any] = []
        arguments = trees.flatten_call(self, args, kwargs, arrays)
        device = device_of("compile", arrays)
        device.open()  # In a forked child this raises, where the lock might hang.
        return device, arguments, Call(arrays)

    def _settle(self, device: Device, arguments: Any, call: Call) -> tuple[Executable, Replay | Fitted, Call]:
        executable, replay = self._plans.find(device, arguments, call)
        if executable.has_effects and not call.suits(executable):
            executable.undo_first_use()
            call = ExactCall(call, executable)
            executable, replay = self._plans.find(device, arguments, call)
        return executable, replay, call

    def __deepcopy__(self, memo: dict[int, Any]) -> "Compiled":
        return Compiled(copy.deepcopy(self.function, memo), self.tune, self.sizes, self.precision)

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
        return _unpickle, (self._identity, function, self.tune, self.sizes, self.precision)

    def _may_have_state(self) -> bool:
        """Copies that write their own arrays must stay apart, and only a trace shows whether they do."""
        plans = self._plans.kept
        has_arrays = self._as_pickled is not None and self._as_pickled.has_device_arrays
        return any(each.state for each in plans) if plans else has_arrays

    def _is_as_pickled(self) -> bool:
        return self._as_pickled is not None and self._as_pickled.change() is None


_unpickled: OrderedDict[str, Compiled] = OrderedDict()
_unpickling = threading.Lock()


def _unpickle(
    identity: str, function: Callable[..., Any], tune: bool, sizes: Sizes | None = None, precision: Precision = "exact"
) -> Compiled:
    """Workers receive a function again with every task, and should not trace it each time."""
    with _unpickling:
        compiled = _unpickled.get(identity)
        if compiled is None or not compiled._is_as_pickled() or compiled._may_have_state():
            compiled = Compiled(function, tune, sizes, precision)
            compiled._identity, compiled._as_pickled = identity, Snapshot(function, (), whole=True)
        remember(_unpickled, identity, compiled, MAX_UNPICKLED)
        return compiled


@overload
def compile(
    function: Callable[..., Any], *, tune: bool = False, sizes: Sizes | None = None, precision: Precision = "exact"
) -> Compiled: ...
@overload
def compile(
    *, tune: bool = False, sizes: Sizes | None = None, precision: Precision = "exact"
) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(
    function: Callable[..., Any] | None = None,
    *,
    tune: bool = False,
    sizes: Sizes | None = None,
    precision: Precision = "exact",
) -> Any:
    """Fuse a function's ops and replay them with almost no Python. Also a decorator.

    The function is traced once for each combination of its arrays' dtypes and its other arguments' values, and again
    if anything that it reads has changed. Once an axis has changed size, one plan serves many sizes. `sizes` says so
    beforehand, and sets limits: `{"x": (1, wo.Size(1, 512))}`. With `tune`, each kernel's variants are timed on this
    device, and the winners are remembered on disk. `precision="fast"` lets float16 and quantised products round their
    terms, for speed.
    """
    if function is None:
        return functools.partial(compile, tune=tune, sizes=sizes, precision=precision)
    if not callable(function):
        raise TypeError(f"compile: expected a function, got {type(function).__name__}")
    return Compiled(function, tune, sizes, precision)
