"""Other people's WGSL compilers, as judges of ours. Each gives one complaint, or None, for each shader."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools import browser
from wgpuops.kernels.module import Module

_COMPILE_ALL = """async (shaders) => {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const complaints = [];
  for (const code of shaders) {
    device.pushErrorScope("validation");
    const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
    await device.popErrorScope();
    const error = messages.find((message) => message.type === "error");
    complaints.push(error ? `${error.message}\\n${error.lineNum}: ${code.split("\\n")[error.lineNum - 1]}` : null);
  }
  return complaints;
}"""


def naga(shaders: Sequence[str]) -> list[str | None]:
    """naga-cli must take each shader on to SPIR-V, Metal and HLSL."""
    program = _find("naga", "cargo install naga-cli")
    complaints = []
    with tempfile.TemporaryDirectory() as folder:
        for shader in shaders:
            Path(folder, "k.wgsl").write_text(_with_values(shader), encoding="utf-8")
            command = [
                program,
                "--metal-version",
                "2.4",
                "--shader-model",
                "60",
                "k.wgsl",
                "k.spv",
                "k.metal",
                "k.hlsl",
            ]
            done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
            text = re.sub(r"\x1b\[[\d;]*m|Could not parse WGSL:\n", "", done.stderr).strip()
            complaints.append(text if done.returncode else None)
    return complaints


def _with_values(shader: str) -> str:
    """naga goes no further while an override has no value."""
    module = Module(shader)
    unset = [found for found in module.declarations.values() if found.keyword == "override" and not found.initialiser]
    values = {found.name: "true" if found.type == "bool" else "4" for found in unset}
    return Module(module.with_values(values)).without_overrides()


def chromium(shaders: Sequence[str]) -> list[str | None]:
    """Chromium's compiler, which unlike naga checks that barriers are in uniform control flow."""
    with tempfile.TemporaryDirectory() as folder, browser.chromium() as running:
        # WebGPU is offered only to secure pages, which a file is and about:blank is not.
        (blank := Path(folder, "blank.html")).touch()
        page = running.new_page()
        page.goto(blank.as_uri())
        return list(page.evaluate(_COMPILE_ALL, list(shaders)))


def _find(name: str, remedy: str) -> str:
    if path := shutil.which(name):
        return path
    raise FileNotFoundError(f"{name} is not on PATH; {remedy}")
