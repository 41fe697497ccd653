"""`wgpuops export --gallery`: one site that runs every op in the visitor's browser and checks it."""

import re
from pathlib import Path

from wgpuops.graph import interpret
from wgpuops.reference import tolerance
from wgpuops.web.destination import write_site
from wgpuops.web.displays import Image, describe
from wgpuops.web.files import File, Files, Json, add_file, as_json
from wgpuops.web.gallery_families import Family, families
from wgpuops.web.pages import add_example, bundle, render
from wgpuops.web.plan_files import plan_files, ports
from wgpuops.web.recording import record

TITLE = "wgpuops op gallery"
DESCRIPTION = (
    "Every op, running on your GPU. Under each result is its largest error against the op's float64 definition,"
    " relative to the largest value. Choose one to read its shaders."
)


def export_gallery(folder: Path) -> Path:
    files: Files = {}
    script = add_file(files, "gallery", ".js", File.of(bundle("gallery.js").encode()))["file"]
    style = add_file(files, "page", ".css", File.of(render("page.css")))["file"]
    described = [_add_family(files, family) for family in families()]
    page = render("gallery.html", title=TITLE, description=DESCRIPTION, families=described, script=script, style=style)
    write_site(folder, files, {"index.html": File.of(page)})
    return folder


def _add_family(files: Files, family: Family) -> Json:
    recording = record(family.function, family.inputs, {})
    graph, stem = recording.graph, re.sub(r"\W+", "_", family.title.lower())
    plan, named = plan_files(recording, for_reading=True)
    files |= named
    inputs, outputs = ports(recording.input_names, graph.inputs), ports(recording.output_names, graph.outputs)
    for index, (port, view) in enumerate(zip(outputs, graph.outputs, strict=True)):
        port["shaders"] = list(dict.fromkeys(file for build in plan["builds"] for file in _shaders(plan, build, index)))
        limit = tolerance(view.dtype, winograd="Winograd" in port["name"])
        port["check"] = {"relative": view.dtype.kind == "f", "limit": limit}
        if view.ndim == 4 and view.shape[:2] == (1, 3):
            port["display"] = describe(Image(), port["name"], view, is_input=False)
    arrays = recording.inputs + interpret(graph, recording.inputs)
    return {
        "title": family.title,
        "plan": add_file(files, f"plans/{stem}", ".json", File.of(as_json(plan)))["file"],
        "files": list(named),
        "inputs": inputs,
        "outputs": outputs,
        "example": add_example(files, f"examples/{stem}", inputs + outputs, arrays),
    }


def _shaders(plan: Json, build: Json, output: int) -> list[str]:
    """The files of the shaders that an output comes from, the last to run first."""
    needed, written, files = {build["outputs"][output]}, set[int](), []
    for launch in reversed([*build["setup"], *build["cases"][0]["launches"]]):
        pipeline = plan["pipelines"][launch["pipeline"]]
        kinds = dict(zip((buffer for buffer, *_ in launch["ranges"]), pipeline["bindings"], strict=False))
        writes = {buffer for buffer, kind in kinds.items() if kind == "storage"} - {build["record"]}
        reads = kinds.keys() - writes - {build["record"]}
        if writes & needed:
            files.append(plan["shaders"][pipeline["shader"]]["file"])
            needed, written = needed | reads, (written | writes) - reads
        else:  # Before the writes that count, the buffer held another op's values.
            needed -= reads & written
    return files
