"""Driving exported sites in a Playwright page."""

import json

import numpy as np

from support.backends import ROOT, missing, require_program

TYPED_ARRAYS = {"f": "Float32Array", "b": "Uint8Array", "i": "Int32Array", "u": "Int32Array"}


def read_plan(site):
    return json.loads((site / "plan.json").read_bytes())


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def npm_program(name):
    require_program("node")
    program = ROOT / "node_modules" / ".bin" / name
    return program if program.exists() else missing("the npm packages are not installed; run `npm ci`")


def with_model(page, body, argument=None, site="site"):
    """Runs JavaScript that has `load`, `model`, `argument`, and `failure(work)` for the message that `work` throws."""
    return page.evaluate(
        f"""async (argument) => {{
            const {{ load }} = await import("/{site}/model.js");
            const model = await load();
            const failure = (work) => work().then(() => "no error", (e) => `${{e.name}}: ${{e.message}}`);
            try {{ {body} }} finally {{ model.dispose(); }}
        }}""",
        argument,
    )


def run_in_browser(page, *inputs):
    given = [[TYPED_ARRAYS[x.dtype.kind], x.ravel().tolist(), x.shape] for x in inputs]
    body = """
        const inputs = argument.map(([type, data, shape]) => ({ data: new self[type](data), shape }));
        const outputs = await model.run(...inputs);
        return model.outputs.map((port, i) => [{ ...port, shape: outputs[i].shape }, [...outputs[i]]]);"""
    return [np.array(values, port["dtype"]).reshape(port["shape"]) for port, values in with_model(page, body, given)]


def visit(page, url):
    """Opens a demo page, and returns its state once it has finished."""
    page.goto(url)
    return page.wait_for_selector("body:not([data-state=loading])", timeout=600_000).get_attribute("data-state")


def choose(page, path):
    page.locator("input[type=file]").first.set_input_files(path)


def wait_for_pixel(page, *colour, side="outputs"):
    """Until the middle of the first canvas on that side has this colour."""
    script = """([side, colour]) => {
        const [canvas, copy] = [document.querySelector(`#${side} canvas`), new OffscreenCanvas(1, 1).getContext("2d")];
        copy.drawImage(canvas, canvas.width >> 1, canvas.height >> 1, 1, 1, 0, 0, 1, 1);
        return copy.getImageData(0, 0, 1, 1).data.slice(0, 3).join() === colour.join();
    }"""
    page.wait_for_function(script, arg=[side, colour])


def pose_as(page, vendor):
    """From the next page on, the software adapter is given the build for this maker's GPUs."""
    page.add_init_script(f"Object.defineProperty(GPUAdapterInfo.prototype, 'vendor', {{ get: () => '{vendor}' }})")
