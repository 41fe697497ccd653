"""Lays an export out as a folder or as one page."""

import json
import re
from pathlib import Path

from wgpuops.web.destination import write_page, write_site
from wgpuops.web.files import File, Files, Json, add_file, as_json, digest_of
from wgpuops.web.pages import render

# Browsers hold a whole page as text, a third larger than this.
MAX_SINGLE_FILE_BYTES = 256 << 20


def write_single_file(path: Path, plan: Json, files: Files, heading: Json, demo: Json) -> None:
    files = files | {"plan.json": File.of(as_json(plan))}
    if (total := sum(file.size for file in files.values())) > MAX_SINGLE_FILE_BYTES:
        raise ValueError(f"export: {total:,} bytes pass a single file's limit of {MAX_SINGLE_FILE_BYTES:,}")
    write_page(path, render("demo.html", demo=demo, embedded=files, **heading))


def write_folder(folder: Path, plan: Json, files: Files, heading: Json, demo: Json | None) -> None:
    names = [name for name in files if not name.startswith("demo/")]
    parts = dict(files)

    def module(plan_name: str) -> File:
        return File.of(render("model.js.jinja", paths={"plan.json": plan_name} | {name: name for name in names}))

    def page(module_name: str, holder: Files) -> Files:
        if demo is None:
            return {}
        code = render("demo.js.jinja", module=module_name, version=version)
        script = add_file(holder, "demo/demo", ".js", File.of(code))
        style = add_file(parts, "demo/page", ".css", File.of(render("page.css")))
        html = render("demo.html", demo=demo, embedded=None, script=script["file"], style=style["file"], **heading)
        return {"index.html": File.of(html)}

    model = {"plan.json": File.of(as_json(plan)), "model.js": module("plan.json")}
    version = digest_of("".join(file.digest for file in model.values()).encode())
    entries = {
        **model,
        "model.d.ts": File.of(render("model.d.ts.jinja", **plan)),
        "package.json": _package(**heading),
        **page("model.js", parts),
    }
    bridge: Files = {}
    bridging_module = module(add_file(bridge, "plan", ".json", entries["plan.json"])["file"])
    bridge |= page(add_file(bridge, "model", ".js", bridging_module)["file"], bridge)
    write_site(folder, parts, entries, bridge | {"model.js": bridging_module})


def _package(title: str, description: str) -> File:
    package = {
        "name": "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:100] or "model",
        "version": "0.0.0",
        "description": description or title,
        "type": "module",
        "exports": {".": {"types": "./model.d.ts", "default": "./model.js"}},
        "files": ["model.js", "model.d.ts", "plan*.json", "shaders", "weights-*.bin"],
        "sideEffects": False,
    }
    return File.of(json.dumps(package, indent=2).encode() + b"\n")
