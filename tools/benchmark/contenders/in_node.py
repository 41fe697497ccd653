"""Runs the scripts in node/ on Dawn, which is Chrome's WebGPU. Each trial has a process of its own."""

import json
import subprocess
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmark.contenders import NODE_MODULES
from tools.benchmark.contenders.trial import Trial, Unsupported
from tools.benchmark.row import Tensor

SERVE = Path(__file__).parent / "node" / "serve.js"
TYPED_ARRAYS = {"float32": "Float32Array", "int64": "BigInt64Array"}


class Node:
    def __init__(self, **job: Any) -> None:
        command = ["node", str(SERVE), json.dumps(job, default=str)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        weakref.finalize(self, _end, self._process)

    def answer(self) -> dict[str, Any]:
        for line in self._process.stdout or ():
            if line.startswith("answer "):
                answer: dict[str, Any] = json.loads(line.removeprefix("answer "))
                if "unsupported" in answer:
                    raise Unsupported(answer["unsupported"])
                return answer
        raise RuntimeError(f"Node ended with status {self._process.wait()}; its log says why")

    def run(self, count: int) -> float:
        print(count, file=self._process.stdin, flush=True)
        return float(self.answer()["seconds"])


def _end(process: subprocess.Popen[str]) -> None:
    with process:
        process.kill()


def version_of(package: str) -> str:
    return str(json.loads((NODE_MODULES / package / "package.json").read_bytes())["version"])


def describe_dawn() -> str:
    return f"npm webgpu {version_of('webgpu')} on {Node().answer()['device']}"


def trial_of(script: str, inputs: Mapping[str, Tensor], **job: Any) -> Trial:
    """From typed arrays in to a typed array out."""
    with tempfile.TemporaryDirectory() as folder:
        files = {}
        for index, (name, array) in enumerate(inputs.items()):
            array.tofile(path := Path(folder, str(index)))
            files[name] = {"path": path, "type": TYPED_ARRAYS[array.dtype.name], "shape": array.shape}
        node = Node(script=script, inputs=files, output=(output := Path(folder, "output")), **job)
        shape = node.answer()["shape"]
        return Trial(node.run, np.fromfile(output, np.float32).reshape(shape))
