"""The shaders and pipelines of an export, which its launches refer to by index."""

import re
from collections import defaultdict

from wgpuops.ops.lowering.templates import overridable
from wgpuops.runtime import Launch
from wgpuops.runtime.launch import Shader
from wgpuops.web.files import File, Files, Json, add_file, as_json
from wgpuops.web.shaders import features_of, for_browsers

# Past this many, the variants of each library kernel share a file, where they compress to a third of their size apart.
MAX_SEPARATE_SHADERS = 12
SHADER_SEPARATOR = "\n// ======== Another shader starts here. ========\n\n"


class Pipelines:
    def __init__(self, *, specialises: bool) -> None:
        self.table: list[Json] = []
        self._specialises = specialises
        self._indices: dict[bytes, int] = {}
        self._shaders: dict[Shader, int] = {}
        self._required: set[Shader] = set()

    @property
    def features(self) -> list[str]:
        """What the Kernels cannot run without."""
        return sorted({feature for shader in self._required for feature in features_of(shader.source)})

    def add(self, launch: Launch, *, specialise: bool) -> tuple[int, Launch]:
        """The pipeline's index, and the launch with the parameters that are left for its uniform."""
        launch, constants = overridable(launch) if specialise and self._specialises else (launch, {})
        shader = launch.shader
        if not shader.trusted:
            self._required.add(shader)
        storage = ["storage" if each.writable else "read-only-storage" for each in launch.bindings]
        pipeline = {
            "shader": self._index(shader),
            "entryPoint": shader.entry_point,
            "bindings": storage + ["uniform"] * bool(launch.params),
            "constants": constants,
        }
        if shader.with_subgroups:
            width, source = shader.with_subgroups
            native = Shader(f"{shader.label} for subgroups of {width}", source)
            pipeline["withSubgroups"] = {"width": width, "shader": self._index(native)}
        index = self._indices.setdefault(as_json(pipeline), len(self.table))
        if index == len(self.table):
            self.table.append(pipeline)
        return index, launch

    def shader_files(self, files: Files, *, apart: bool) -> list[Json]:
        """Where each shader is: a file, and which `part` of it if the file holds several."""
        shares = not apart and len(self._shaders) > MAX_SEPARATE_SHADERS
        groups: defaultdict[object, list[Shader]] = defaultdict(list)
        for shader in self._shaders:
            groups[shader.label if shader.trusted and shares else shader].append(shader)
        places: dict[Shader, Json] = {}
        for group in groups.values():
            # Like next to like, within reach of gzip's window.
            group.sort(key=lambda shader: shader.source)
            stem = re.sub(r"\W+", "_", group[0].label, flags=re.ASCII).strip("_")[:40].lower() or "kernel"
            text = SHADER_SEPARATOR.join(for_browsers(each.source) for each in group)
            file = add_file(files, f"shaders/{stem}", ".wgsl", File.of(text.encode()))
            places |= {shader: file | {"part": part} if len(group) > 1 else file for part, shader in enumerate(group)}
        return [places[shader] for shader in self._shaders]

    def _index(self, shader: Shader) -> int:
        return self._shaders.setdefault(shader, len(self._shaders))
