"""From a library's import to an ONNX model's first result: with every cache empty, and then in a later process.

Run as a script, this is that process. So at the top it imports nothing that either library would have to.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

MODELS = ("MiniLM-L6", "Segmenter")
_CACHE_VARIABLES = ("WGPUOPS_CACHE", "XDG_CACHE_HOME", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH")


def _ours(path: str, inputs: dict[str, Any]) -> Any:
    import wgpuops as wo

    return wo.load_onnx(path)(**inputs)[0].numpy()


def _peer(path: str, inputs: dict[str, Any]) -> Any:
    import onnxruntime as ort
    import onnxruntime_ep_webgpu as webgpu

    ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
    options = ort.SessionOptions()
    device = next(each for each in ort.get_ep_devices() if each.ep_name == webgpu.get_ep_name())
    options.add_provider_for_devices([device], {"enableInt64": "1"})
    return ort.InferenceSession(path, options, enable_fallback=False).run(None, inputs)[0]


def _main(contender: str, path: str) -> None:
    inputs = dict(np.load(f"{path}.inputs.npz"))
    start = time.perf_counter()
    result = (_peer if contender == "ort" else _ours)(path, inputs)
    seconds = time.perf_counter() - start
    np.savez(f"{path}.outcome.npz", result=result, seconds=seconds)


def measure(scratch: Path) -> dict[str, float]:
    from tools.benchmark.contenders import CONTENDERS
    from tools.benchmark.contenders.trial import Unsupported, onnx_inputs, onnx_path
    from tools.benchmark.results import ERROR_LIMITS
    from wgpuops.reference import max_error

    if not all(CONTENDERS[name].installed() for name in ("ort", "pytorch")):
        raise Unsupported("needs ONNX Runtime's WebGPU provider and PyTorch")
    from tools.benchmark.onnx_models import export

    (folder := scratch / "first-results").mkdir(exist_ok=True)
    figures = {}
    for model in MODELS:
        expected, path = export(model, folder), onnx_path(model, folder)
        np.savez(f"{path}.inputs.npz", **onnx_inputs(model))  # type: ignore[arg-type]
        for contender in ("wgpuops", "ort"):
            environment = {**os.environ, **dict(CONTENDERS[contender].environment)}
            environment |= dict.fromkeys(_CACHE_VARIABLES, tempfile.mkdtemp(dir=folder))
            environment |= {"__GL_SHADER_DISK_CACHE": "1", "MESA_SHADER_CACHE_DISABLE": "false"}
            for process in ("first", "later"):
                subprocess.run([sys.executable, "-P", __file__, contender, str(path)], env=environment, check=True)
                outcome = dict(np.load(f"{path}.outcome.npz"))
                if (error := max_error(outcome["result"], expected)) > ERROR_LIMITS["float32"]:
                    raise RuntimeError(f"{contender} is wrong by {error:.1e} on {model}")
                figures[f"{model} {contender} {process}"] = float(outcome["seconds"])
    return figures


if __name__ == "__main__":
    _main(*sys.argv[1:])
