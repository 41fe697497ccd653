"""Where in a user's code or model the present op comes from."""

import sys
from contextvars import ContextVar

_LIBRARIES = ("wgpuops.", "numpy.", "jinja2.")

# Set by code that can say better than a file and line where an op comes from, as a model can name its node.
place: ContextVar[str | None] = ContextVar("place", default=None)


def levels_to_caller() -> int:
    """The user's frame, counted as `warnings.warn` counts from the function that asks."""
    frame, levels = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame, levels = frame.f_back, levels + 1
    return levels


def caller() -> str:
    frame = sys._getframe(levels_to_caller() - 1)
    return place.get() or f"{frame.f_code.co_filename}:{frame.f_lineno}"
