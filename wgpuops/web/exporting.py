"""`wo.export`."""

import functools
import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wgpuops.graph import Compiled
from wgpuops.graph.declarations import Sizes
from wgpuops.graph.precision import Precision, is_fast
from wgpuops.ops.view import View
from wgpuops.reference import tolerance
from wgpuops.web.displays import Show, displays
from wgpuops.web.expectation import expectation
from wgpuops.web.files import Files, Json
from wgpuops.web.pages import add_example
from wgpuops.web.plan_files import may_round, plan_files
from wgpuops.web.recording import Recording, record
from wgpuops.web.sites import write_folder, write_single_file

# Errors add up over a model's ops, so a page allows this many times one op's.
_OPS_OF_ERROR = 10
# What it allows where products may round their terms.
_FAST_LIMIT = 0.05


def export(
    function: Callable[..., Any],
    /,
    *example: Any,
    path: str | os.PathLike[str],
    sizes: Sizes | None = None,
    precision: Precision | None = None,
    title: str | None = None,
    description: str = "",
    labels: Sequence[str] | None = None,
    show: Show | None = None,
    single_file: bool = False,
    demo: bool = True,
    **named: Any,
) -> Path:
    """Write `function`, traced on `example` and `named`, as a static site in the folder `path`. No GPU is needed.

    `sizes` and `precision` are as in `wo.compile`, and by default a compiled function's own. The demo page publishes
    the example and its outputs; `demo=False` leaves all three out. `labels` names the classes of a row of scores, and
    `show` maps input and output names to the displays in `wgpuops.web`. `single_file` writes the page alone, as one
    HTML file. Returns the folder, or that file.
    """
    if not callable(function):
        raise TypeError(f"export: expected a function, got {type(function).__name__}")
    if not isinstance(title, str | None) or not isinstance(description, str):
        raise TypeError("export: title and description must be strings")
    if single_file and not demo:
        raise ValueError("export: a single file is the demo page, so it cannot go with demo=False")
    fast = is_fast("export", precision if precision is not None else _precision_of(function))
    target = Path(path).expanduser()
    names_page = target.suffix.lower() in (".html", ".htm") and not target.is_dir()
    if names_page and not single_file:
        raise ValueError(f"export: {target} names a page; give a folder, or ask for a single file")

    recording = record(
        function, example, named, function.sizes if sizes is None and isinstance(function, Compiled) else sizes
    )
    plan, files = plan_files(recording, fast=fast)
    heading = {"title": title or _name_of(function), "description": description}
    shown = _demo(recording, plan, files, show or {}, labels) if demo else None
    if shown and single_file:
        target = target if names_page else target / "index.html"
        write_single_file(target, plan, files, heading, shown)
    else:
        write_folder(target, plan, files, heading, shown)
    return target


def _precision_of(function: Any) -> Precision:
    return function.precision if isinstance(function, Compiled) else "exact"


def _name_of(function: Any) -> str:
    function = inspect.unwrap(function)
    while isinstance(function, functools.partial):
        function = inspect.unwrap(function.func)
    name = str(getattr(function, "__name__", type(function).__name__))
    return "model" if name == "<lambda>" else name


def _demo(recording: Recording, plan: Json, files: Files, show: Show, labels: Sequence[str] | None) -> Json:
    """What the page shows and checks. The example's arrays are added to `files`."""
    expected, device = expectation(recording.graph, recording.inputs) or (None, None)
    inputs, outputs = displays(recording, expected, show, labels)
    views = [each for node in recording.graph.nodes for each in (*node.inputs, node.output) if isinstance(each, View)]
    limit = _OPS_OF_ERROR * max(tolerance(np.float32), *(tolerance(view.dtype) for view in views))
    limit = _FAST_LIMIT if may_round(plan) else limit
    for port in outputs:
        is_float = np.dtype(port["dtype"]).kind == "f"
        # GPUs round differently, which can move a pixel to the next level.
        is_pixels = port["display"]["kind"] == "image" and port["dtype"] == "uint8"
        port["check"] = {"relative": is_float, "limit": limit if is_float else int(is_pixels)}
    stored = inputs + outputs if expected else inputs
    example = add_example(files, "demo/example", stored, recording.inputs + (expected or []))
    return {
        "inputs": inputs,
        "outputs": outputs,
        "example": example,
        "kernelsRanOn": device,
        "hasState": bool(recording.graph.state),
        "weightBytes": sum(shard["bytes"] for shard in plan["weights"]),
    }
