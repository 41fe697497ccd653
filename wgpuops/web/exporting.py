"""`wo.export`."""

import functools
import inspect
import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wgpuops.ops.view import View
from wgpuops.reference import tolerance
from wgpuops.web.destination import write_page, write_site
from wgpuops.web.displays import Show, displays
from wgpuops.web.pages import add_example, render
from wgpuops.web.plan_files import Files, Json, as_json, plan_files
from wgpuops.web.recording import Recording, record

# Browsers hold a whole page as text, a third larger than this.
MAX_SINGLE_FILE_BYTES = 256 << 20
# Errors add up over a model's ops, so a page allows this many times one op's.
_OPS_OF_ERROR = 10


def export(
    function: Callable[..., Any],
    /,
    *example: Any,
    path: str | os.PathLike[str],
    title: str | None = None,
    description: str = "",
    labels: Sequence[str] | None = None,
    show: Show | None = None,
    single_file: bool = False,
    demo: bool = True,
    **named: Any,
) -> Path:
    """Write `function`, traced on `example` and `named`, as a static site in the folder `path`. No GPU is needed.

    The demo page publishes the example and its outputs; `demo=False` leaves all three out. `labels` names the classes
    of a row of scores, and `show` maps input and output names to the displays in `wgpuops.web`. `single_file` writes
    the page alone, as one HTML file. Returns the folder, or that file.
    """
    if not callable(function):
        raise TypeError(f"export: expected a function, got {type(function).__name__}")
    if not isinstance(title, str | None) or not isinstance(description, str):
        raise TypeError("export: title and description must be strings")
    if single_file and not demo:
        raise ValueError("export: a single file is the demo page, so it cannot go with demo=False")
    target = Path(path).expanduser()
    names_page = target.suffix.lower() in (".html", ".htm") and not target.is_dir()
    if names_page and not single_file:
        raise ValueError(f"export: {target} names a page; give a folder, or ask for a single file")

    recording = record(function, example, named)
    plan, files = plan_files(recording)
    files["plan.json"] = as_json(plan)
    page = {"title": title or _name_of(function), "description": description}
    if single_file:
        shown = _demo(recording, files, show or {}, labels)
        if (total := sum(map(len, files.values()))) > MAX_SINGLE_FILE_BYTES:
            raise ValueError(f"export: {total:,} bytes pass a single file's limit of {MAX_SINGLE_FILE_BYTES:,}")
        target = target if names_page else target / "index.html"
        write_page(target, render("demo.html", demo=shown, embedded=files, **page))
        return target

    files |= _module(plan, list(files), page["title"], description)
    if demo:
        shown = _demo(recording, files, show or {}, labels)
        files["demo/demo.js"] = render("demo.js.jinja")
        files["demo/page.css"] = render("page.css")
        files["index.html"] = render("demo.html", demo=shown, embedded=None, **page)
    write_site(target, files)
    return target


def _name_of(function: Any) -> str:
    function = inspect.unwrap(function)
    while isinstance(function, functools.partial):
        function = inspect.unwrap(function.func)
    name = str(getattr(function, "__name__", type(function).__name__))
    return "model" if name == "<lambda>" else name


def _module(plan: Json, names: list[str], title: str, description: str) -> Files:
    package = {
        "name": "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:100] or "model",
        "version": "0.0.0",
        "description": description or title,
        "type": "module",
        "exports": {".": {"types": "./model.d.ts", "default": "./model.js"}},
        "files": ["model.js", "model.d.ts", "plan.json", "shaders", "weights-*.bin"],
        "sideEffects": False,
    }
    return {
        "model.js": render("model.js.jinja", names=names),
        "model.d.ts": render("model.d.ts.jinja", inputs=plan["inputs"], outputs=plan["outputs"]),
        "package.json": json.dumps(package, indent=2).encode() + b"\n",
    }


def _demo(recording: Recording, files: Files, show: Show, labels: Sequence[str] | None) -> Json:
    """What the page shows and checks. The example's arrays are added to `files`."""
    expected, source = recording.expected()
    inputs, outputs = displays(recording, expected, show, labels)
    views = [each for node in recording.graph.nodes for each in (*node.inputs, node.output) if isinstance(each, View)]
    limit = _OPS_OF_ERROR * max(tolerance(np.float32), *(tolerance(view.dtype) for view in views))
    for port in outputs:
        is_float = np.dtype(port["dtype"]).kind == "f"
        # GPUs round differently, which can move a pixel to the next level.
        is_pixels = port["display"]["kind"] == "image" and port["dtype"] == "uint8"
        port["check"] = {"relative": is_float, "limit": limit if is_float else int(is_pixels)}
    stored = inputs + outputs if expected else inputs
    example = add_example(files, "demo/example", stored, recording.inputs + (expected or []))
    return {"inputs": inputs, "outputs": outputs, "example": example, "expectedFrom": source if expected else None}
