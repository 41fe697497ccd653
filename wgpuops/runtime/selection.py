"""Which device the next array goes to."""

import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, Token
from dataclasses import replace
from typing import Any

from wgpuops.runtime import adapters
from wgpuops.runtime.capabilities import Capabilities
from wgpuops.runtime.device import FORKED, Device
from wgpuops.runtime.errors import DeviceError
from wgpuops.runtime.poison import PoisonedDevice

_lock = threading.RLock()
_devices: list[Device] = []
_devices_pid: int | None = None
_adopted: dict[Any, Device] = {}
# The latest is the process's device. Several are kept because `with use(...)` withdraws its own.
_choices: "deque[Choice]" = deque(maxlen=256)
_scoped: ContextVar[Device | None] = ContextVar("wgpuops.device", default=None)


class Choice:
    """What `use` returns. As a context manager it confines the choice to the block, in this thread."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._tokens: list[Token[Device | None]] = []

    def __repr__(self) -> str:
        return f"use({self.device!r})"

    def __enter__(self) -> Device:
        with _lock, suppress(ValueError):
            _choices.remove(self)
        self._tokens.append(_scoped.set(self.device))
        return self.device

    def __exit__(self, *exception: object) -> None:
        _scoped.reset(self._tokens.pop())


def devices() -> list[Device]:
    """Every adapter that a driver offers, the one likely to be fastest first."""
    global _devices_pid
    if _devices_pid not in (None, os.getpid()):
        raise DeviceError(FORKED)
    with _lock:
        if _devices_pid is None:
            kind = PoisonedDevice if _is_set("WGPUOPS_POISON") else Device
            _devices[:] = [
                kind(adapter, adapters.portable_capabilities(adapter) if _is_set("WGPUOPS_PORTABLE") else None)
                for adapter in adapters.find_adapters()
            ]
            _devices_pid = os.getpid()
        return list(_devices)


def use(device: Any) -> Choice:
    """Make a device the current one: for the process or, in a `with` statement, for that block.

    It is given as a Device, an index into `devices()`, words from its name, backend or kind, or a wgpu.GPUDevice.
    """
    choice = Choice(find_device(device))
    with _lock:
        _choices.append(choice)
    return choice


@contextmanager
def on_device(device: Any) -> Iterator[None]:
    """`with use(device)` for the library's own code: other threads never see the choice, even for an instant."""
    token = _scoped.set(find_device(device))
    try:
        yield
    finally:
        _scoped.reset(token)


def current_device() -> Device:
    """The device of the innermost `with use(...)`, else of the last `use`, else the default."""
    scoped = _scoped.get()
    if scoped is not None:
        return scoped
    try:
        return _choices[-1].device
    except IndexError:
        pass
    device = default_device()
    with _lock:
        first = not _choices
        if first:
            _choices.append(Choice(device))
    if first and device.kind == "software" and not os.environ.get("WGPUOPS_DEVICE"):
        refused = "".join(f" ({_refusal(each)})" for each in devices()[: devices().index(device)])
        warnings.warn(
            f"no GPU was found{refused}, so wgpuops runs on the CPU through {device.name}, which is slow."
            " Set WGPUOPS_DEVICE=software to choose that without this warning.",
            RuntimeWarning,
            stacklevel=2,
        )
    return device


def default_device() -> Device:
    """That of WGPUOPS_DEVICE, else the fastest that opens."""
    wanted = os.environ.get("WGPUOPS_DEVICE", "").strip()
    if not wanted:
        return _first_that_opens(devices())
    try:
        return find_device(wanted)
    except DeviceError as error:
        raise type(error)(f"WGPUOPS_DEVICE: {error}") from None


def _first_that_opens(candidates: list[Device]) -> Device:
    """A driver may list an adapter and then refuse it. If all do, the first is left to say why when it is used."""
    if not candidates:
        raise adapters.no_adapter()
    if len(candidates) == 1:
        return candidates[0]
    return next((device for device in candidates if _refusal(device) is None), candidates[0])


def _refusal(device: Device) -> DeviceError | None:
    try:
        device.open()
    except DeviceError as error:
        return error
    return None


def find_device(wanted: Any) -> Device:
    if isinstance(wanted, Device):
        return wanted
    if not isinstance(wanted, str | int):
        return _adopt(wanted)
    found = devices()
    if not found:
        raise adapters.no_adapter()
    words = str(wanted).lower().split()
    by_index = str(wanted).isdecimal() and int(wanted) < len(found)
    if by_index:
        return found[int(wanted)]
    # A number may be part of a name, such as 4090, but a single digit is an index.
    if isinstance(wanted, str) and len(wanted) > 1 and words:
        described = {device: f"{device.name} {device.backend} {device.kind}".lower() for device in found}
        if matching := [device for device, text in described.items() if all(word in text for word in words)]:
            return _first_that_opens(matching)
    listing = "; ".join(f"{index}: {device.name} ({device.backend})" for index, device in enumerate(found))
    raise DeviceError(f"no device matches {wanted!r}. The devices are {listing}")


def reopen(
    device: Device,
    capabilities: Capabilities | None = None,
    *,
    poison: bool = False,
    checks: bool = True,
    **changes: Any,
) -> Device:
    """A separate device on the same adapter that keeps to the given capabilities.

    With `poison`, new memory reads as NaN and a write past the end of an array raises; with `checks` too, the library's
    shaders keep their bounds checks.
    """
    limited_to = replace(capabilities or device.capabilities, **changes)
    return PoisonedDevice(device.adapter, limited_to, checks=checks) if poison else Device(device.adapter, limited_to)


def compiler_of(source: str) -> Callable[[str], bool] | None:
    """A test of whether WGSL is valid, from a device that has the features for `source`. None if that is invalid."""
    in_use = (current_device().open(), *(device._opened for device in (*_devices, *_adopted.values())))
    return next((live.gpu.compiles for live in in_use if live and live.gpu.compiles(source)), None)


def _adopt(wgpu_device: Any) -> Device:
    import wgpu

    if not isinstance(wgpu_device, wgpu.GPUDevice):
        raise TypeError(f"expected a Device, its name or index, or a wgpu.GPUDevice; got {type(wgpu_device).__name__}")
    with _lock:
        for device in _devices:
            if device._opened is not None and device._opened.gpu.public is wgpu_device:
                return device
        if wgpu_device not in _adopted:
            _adopted[wgpu_device] = Device(wgpu_device.adapter, wgpu_device=wgpu_device)
        return _adopted[wgpu_device]


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no", "off")
