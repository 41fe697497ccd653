"""Compile every shader in a folder in Dawn, and in Chromium unless it needs a feature that Chromium's adapter lacks.

example: npm ci && WGPUOPS_DUMP_SHADERS=/tmp/shaders make test && python -m tools.browser /tmp/shaders
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.browser import chromium
from wgpuops.web.shaders import features_of, for_browsers

HERE = Path(__file__).parent
IN_PAGE = """async ([module, shaders, needs]) => {
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice({ requiredFeatures: [...adapter.features] });
    const able = Object.entries(shaders).filter(([name]) => needs[name].every((each) => device.features.has(each)));
    const { complaints } = await import(`data:text/javascript,${encodeURIComponent(module)}`);
    return [able.length, await complaints(device, Object.fromEntries(able))];
}"""


def in_dawn(shaders: dict[str, str]) -> tuple[int, dict[str, str]]:
    """How many shaders were tried, and the complaints by name."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "complaints.json")
        subprocess.run(
            ["node", HERE / "dawn.js", report],
            input=json.dumps(shaders).encode(),
            check=True,
            stdout=subprocess.DEVNULL,
        )
        return len(shaders), json.loads(report.read_bytes())


def in_chromium(shaders: dict[str, str]) -> tuple[int, dict[str, str]]:
    module = HERE / "compile.js"
    needs = {name: sorted(features_of(source)) for name, source in shaders.items()}
    with chromium() as browser:
        page = browser.new_page()
        page.goto(module.resolve().as_uri())  # Any file will do: WebGPU needs a secure context.
        count, complaints = page.evaluate(IN_PAGE, [module.read_text("utf-8"), shaders, needs])
    return count, complaints


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    shaders = {path.name: for_browsers(path.read_text("utf-8")) for path in sorted(folder.glob("*.wgsl"))}
    if not shaders:
        parser.error(f"{folder} holds no .wgsl files")
    failed = False
    for name, compiler in (("Dawn", in_dawn), ("Chromium", in_chromium)):
        count, complaints = compiler(shaders)
        for shader, complaint in complaints.items():
            print(f"{folder / shader}:\n{complaint}")
        print(f"{name}: {count - len(complaints)} of {count} shaders compile")
        failed |= bool(complaints) or not count
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
