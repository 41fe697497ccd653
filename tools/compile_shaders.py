"""Validate every shader in a folder with naga-cli, and compile each on to MSL, HLSL and SPIR-V.

example: WGPUOPS_DUMP_SHADERS=/tmp/shaders make test && python tools/compile_shaders.py /tmp/shaders
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wgpuops.web.shaders import features_of

# The oldest versions that have both float16 and subgroups.
VERSIONS = ["--metal-version", "2.4", "--spirv-version", "1.3"]


def complaint(shader: Path) -> str | None:
    # Without those features, a shader must also suit FXC, which is all that wgpu-py has for Direct3D 12.
    model = "62" if features_of(shader.read_text("utf-8")) else "51"
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"{folder}/shader.{suffix}" for suffix in ("metal", "hlsl", "spv")]
        result = subprocess.run(
            ["naga", *VERSIONS, "--shader-model", model, shader, *outputs], capture_output=True, text=True
        )
    return f"{shader}:\n{result.stderr}" if result.returncode else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    shaders = sorted(folder.glob("*.wgsl"))
    if not shaders:
        parser.error(f"{folder} holds no .wgsl files")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        complaints = list(filter(None, pool.map(complaint, shaders)))
    print(*complaints, f"{len(shaders) - len(complaints)} of {len(shaders)} shaders compile", sep="\n")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
