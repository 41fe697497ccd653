"""Turns a missing optional dependency into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that only work with `wgpuops[extra]` installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed; it comes with the '{extra}' extra. "
            f'In a clone of wgpuops, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
