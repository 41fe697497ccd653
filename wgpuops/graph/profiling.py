"""`wo.profile`: where a compiled function's time goes on the GPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

from wgpuops.graph.compiled import Compiled, compile
from wgpuops.graph.tables import table

# Each dispatch is repeated until the slowest has run for about this long.
_SECONDS = 2e-3
_MAX_REPEATS = 50


class Dispatch(NamedTuple):
    ops: str
    shader: str
    shape: tuple[int, ...]
    seconds: float
    # Each bound byte counts once, however often the shader reads it.
    nbytes: int
    flops: int

    @property
    def bytes_per_second(self) -> float:
        return self.nbytes / self.seconds

    @property
    def flops_per_second(self) -> float:
        return self.flops / self.seconds


class Profile(tuple[Dispatch, ...]):
    """One row for each dispatch, in the order that they run."""

    @property
    def seconds(self) -> float:
        return sum(row.seconds for row in self)

    def __repr__(self) -> str:
        total = self.seconds
        rows = [
            (
                str(index),
                row.ops,
                row.shader,
                "x".join(map(str, row.shape)),
                f"{row.seconds * 1e6:,.1f}",
                f"{row.seconds / total:.1%}",
                f"{row.bytes_per_second / 1e9:,.1f}",
                f"{row.flops_per_second / 1e9:,.1f}" if row.flops else "",
            )
            for index, row in enumerate(self)
        ]
        header = ("#", "ops", "shader", "result", "us", "share", "GB/s", "GFLOP/s")
        return table([header, *rows, ("", "total", "", "", f"{total * 1e6:,.1f}", "", "", "")], "><<<>>>>")


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Profile:
    """Time each dispatch of a call on the GPU. A function that is not yet compiled is compiled first.

    What the function writes in place is left as it was.
    """
    compiled = function if isinstance(function, Compiled) else compile(function)
    executable, replay, inputs = compiled.prepare(args, kwargs)
    device, launches = executable.device, executable.launches
    storages = executable.rehearsal(replay, inputs)
    with device.open().lock:
        device.run(launches, storages)
        device.wait()  # Raises for an index out of range.
        device.warm_up(launches, storages)
        times = device.time(launches, storages)
        repeats = min(_MAX_REPEATS, int(_SECONDS / max(times, default=1)) + 1)
        times = device.time(launches, storages, repeats)
    return Profile(
        Dispatch(origin.ops, launch.shader.label, origin.shape, seconds, launch.bytes_bound, launch.flops)
        for launch, origin, seconds in zip(launches, executable.origins, times, strict=True)
    )
