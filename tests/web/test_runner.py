"""The exported module, in Chromium."""

import json
import subprocess

import numpy as np
import pytest

import wgpuops as wo
from support.calls import assert_close, sample
from support.sites import npm_program, read_plan, run_in_browser, with_model
from wgpuops.web import pipelines, plan_files, weights

pytestmark = pytest.mark.slow
X = np.arange(3, dtype=np.float32)
WEIGHT = np.array([10, 20, 30], np.float32)
GOOD = "new Float32Array([1, 2, 3]), new Int32Array([2])"


@pytest.fixture
def site(tmp_path):
    return wo.export(lambda x, times: x * times + WEIGHT, X, np.array([1]), path=tmp_path / "site")


def test_a_network_in_many_shards_shader_parts_and_submissions(page, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "SHARD_BYTES", 256)
    monkeypatch.setattr(pipelines, "MAX_SEPARATE_SHADERS", 0)
    monkeypatch.setattr(plan_files, "LIMITS", wo.runtime.Capabilities(max_work=1))
    kernel, variance, table = sample((5, 1, 3, 3)), np.abs(sample((5,))) + 1, wo.array(sample((9, 5, 7)))

    def network(x, unused):
        y = wo.batch_norm(wo.conv2d(x, kernel, padding=1, groups=5), variance, variance)
        y = wo.relu(y).mean(axis=3) + table[3]
        return wo.softmax(y), y, y, x, wo.exp(table[4])

    site = wo.export(network, np.zeros((2, 5, 7, 6)), X, path=tmp_path / "site")
    plan = read_plan(site)
    assert len(plan["weights"]) > 1 and plan["maxWork"] == 1 and any("part" in s for s in plan["shaders"])
    x = sample((2, 5, 7, 6))
    for actual, expected in zip(run_in_browser(page, x, X), network(wo.array(x), X), strict=True):
        assert_close(actual, expected)


def test_long_work_is_submitted_in_parts(page, tmp_path):
    site = wo.export(lambda x: wo.cumsum(wo.cumsum(x)), X, path=tmp_path / "site", demo=False)
    body = """let count = 0;
        const { queue } = model.device, submit = queue.submit;
        queue.submit = (buffers) => submit.call(queue, (count++, buffers));
        return [[...(await model.run(Float32Array.of(1, 1, 1)))[0]], count];"""
    assert with_model(page, body) == [[1, 3, 6], 1]
    (site / "plan.json").write_text(json.dumps(read_plan(site) | {"maxWork": 1}))
    assert with_model(page, body) == [[1, 3, 6], 2]


def test_every_dtype_travels_both_ways(page, tmp_path):
    inputs = [
        sample((7,), dtype) for dtype in ["float32", "float16", "int32", "bool", "uint8", "int8", "uint16", "int16"]
    ]
    inputs += [np.array([5], np.uint32), np.array(2.5, np.float32), np.zeros((0, 3), np.float32)]
    wo.export(lambda *arrays: [x[::-1] if x.ndim else x for x in arrays], *inputs, path=tmp_path / "site")
    for actual, x in zip(run_in_browser(page, *inputs), inputs, strict=True):
        np.testing.assert_array_equal(actual, x[::-1] if x.ndim else x, strict=True)


def test_float16_rounds_as_numpy_does(page, tmp_path):
    """At every float16, every midpoint between two, and the float32 on either side of those."""
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    x = np.concatenate([halves, ties, np.nextafter(ties, np.inf), np.nextafter(ties, 0), [np.inf, np.nan, 1e30]])
    x = np.concatenate([x, -x]).astype(np.float32)
    x.tofile(tmp_path / "x")
    with np.errstate(over="ignore"):
        x.astype(np.float16).astype(np.float32).tofile(tmp_path / "y")
    (tmp_path / "arrays.js").write_text(wo.web.pages.asset("arrays.js"))
    wrong = page.evaluate("""async () => {
        const { encode, decode } = await import("/arrays.js");
        const read = async (url) => new Float32Array(await (await fetch(url)).arrayBuffer());
        const [x, y] = [await read("/x"), await read("/y")];
        const port = { dtype: "float16", shape: [x.length] };
        const rounded = decode(port, encode(port, x).buffer, 0);
        return [rounded.length, [...x.filter((_, i) => !Object.is(rounded[i], y[i])).slice(0, 5)]];
    }""")
    assert wrong == [x.size, []]


def test_calls_overlap_and_take_names(page, site):
    body = """const x = new Float32Array(5).subarray(1, 4);
        const runs = [1, 2, 3].map((n) => model.run({ times: new BigInt64Array([-2n]), x: x.fill(n) }));
        return [model.inputs, (await Promise.all(runs)).map(([y]) => [...y])];"""
    inputs, results = with_model(page, body)
    assert inputs == [
        {"name": "x", "shape": [3], "dtype": "float32"},
        {"name": "times", "shape": [1], "dtype": "int32"},
    ]
    assert results == [[8, 18, 28], [6, 16, 26], [4, 14, 24]]


def test_bad_inputs_are_refused_and_the_model_goes_on(page, site):
    calls = {
        "new Float32Array(4), times": 'RangeError: input "x" is float32[3]: expected 3 elements, got 4',
        "[1, 2, 3], times": "expected Float32Array or GPUBuffer, got Array",
        "x, new Float32Array(1)": 'TypeError: input "times" is int64[1]: expected BigInt64Array, Int32Array',
        "{ data: x, shape: [1, 3] }, times": 'input "x" is float32[3], got float32[1, 3]',
        "{ data: x, shape: [3n] }, times": "with an Array of numbers",
        "{ ...model.outputs[0] }, times": "to be an output of this model",
        "x": "expected 2 inputs (x, times), got 1",
        "{ x }": 'input "times" is missing',
        "{ x, times, y: x }": 'there is no input "y"',
        "buffer(8, GPUBufferUsage.COPY_SRC), times": "needs 12 bytes, and has 8",
        "buffer(12, GPUBufferUsage.STORAGE), times": "needs the usage COPY_SRC",
        "destroyed, times": "WebGPU reported an error",
    }
    body = f"""const [x, times] = [{GOOD}];
        const buffer = (size, usage) => model.device.createBuffer({{ size, usage }});
        const destroyed = buffer(12, GPUBufferUsage.COPY_SRC);
        destroyed.destroy();
        return [{", ".join(f"await failure(() => model.run({call}))" for call in calls)},
                [...(await model.run(x, times))[0]]];"""
    *messages, result = with_model(page, body)
    assert [message for message, wanted in zip(messages, calls.values(), strict=True) if wanted not in message] == []
    assert result == [12, 24, 36]


def test_models_chain_through_buffers_on_a_shared_device(page, site):
    body = f"""const second = await load({{ device: model.device }});
        const [x, times] = [{GOOD}];
        const [buffer] = await second.runToBuffers(x, times);
        await second.runToBuffers(new Float32Array(3), times);
        second.dispose();
        return [[...(await model.run(buffer, times))[0]], await failure(() => second.run(x, times))];"""
    assert with_model(page, body) == [[34, 68, 102], "Error: this model has been disposed"]


@pytest.mark.parametrize(("end", "message"), [("device.destroy", "device was lost"), ("dispose", "been disposed")])
def test_a_run_in_flight_rejects_when_the_model_ends(page, site, end, message):
    body = f"""const running = failure(() => model.run({GOOD}));
        model.{end}();
        return [await running, await failure(() => model.run({GOOD}))];"""
    assert [message in each for each in with_model(page, body)] == [True, True]


def test_progress_abort_and_a_custom_fetch(page, site):
    body = """const [seen, asked] = [[], []];
        const logged = (url) => asked.push(url.pathname) && fetch(url);
        (await load({ onProgress: (each) => seen.push(each), fetch: logged })).dispose();
        const stop = new AbortController();
        return [seen, asked[0], await failure(() => load({ signal: stop.signal, onProgress: () => stop.abort() }))];"""
    seen, asked, aborted = with_model(page, body)
    assert seen == [{"loaded": 0, "total": 12}, {"loaded": 12, "total": 12}]
    assert asked == "/site/plan.json"
    assert aborted.startswith("AbortError")


def test_a_bad_device_or_response_is_named(page, site):
    body = """const options = [{ device: navigator.gpu.requestAdapter() }, { fetch: () => Response.error() }];
        return Promise.all(options.map((each) => failure(() => load(each))));"""
    assert with_model(page, body) == [
        "TypeError: device must be a GPUDevice, got Promise",
        "Error: plan.json could not be downloaded (HTTP 0)",
    ]


def load_failure(page):
    return page.evaluate("import('/site/model.js').then(({ load }) => load()).then(() => 'no error', (e) => e.message)")


@pytest.mark.parametrize("pattern", ["plan.json", "weights-*", "shaders/*"])
def test_a_truncated_or_missing_file_is_named(page, site, pattern):
    path = next(site.glob(pattern))
    name = path.relative_to(site).as_posix()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert load_failure(page).startswith(f"{name} is truncated")
    path.unlink()
    assert load_failure(page) == f"{name} could not be downloaded (HTTP 404)"
    page.goto("about:blank")
    page.problems.clear()


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 3}, "has version 3"), ({"features": ["warp-drive"]}, "feature warp-drive")]
)
def test_a_plan_that_asks_too_much_is_refused(page, site, change, message):
    (site / "plan.json").write_text(json.dumps(read_plan(site) | change))
    assert message in load_failure(page)


@pytest.mark.parametrize(
    "script", ["delete Navigator.prototype.gpu", "void (navigator.gpu.requestAdapter = async () => null)"]
)
def test_without_webgpu(page, site, script):
    page.evaluate(script)
    assert load_failure(page).startswith("WebGPU is not available")


def test_own_wgsl_with_subgroups_an_empty_array_and_two_outputs(page, tmp_path):
    kernel = wo.kernel("""
        @group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @group(0) @binding(2) var<storage, read_write> counts: array<i32>;
        @group(0) @binding(3) var<storage, read> nothing: array<f32>;
        @compute @workgroup_size(3) fn spread(@builtin(local_invocation_index) i: u32) {
            y[i] = subgroupMax(x[i]);
            counts[i] += i32(i);
            _ = nothing[0];
        }""")

    def function(x):
        y, counts = wo.zeros((3,)), wo.ones((3,), np.int32)
        kernel(x, y, counts, x[:0], grid=3)
        return y, counts

    assert read_plan(wo.export(function, X, path=tmp_path / "site"))["features"] == ["subgroups"]
    body = (
        "await model.run(new Float32Array(3)); return (await model.run(Float32Array.of(4, 9, 1))).map((y) => [...y]);"
    )
    assert with_model(page, body) == [[9, 9, 9], [1, 2, 3]]


def test_in_a_worker(page, site):
    (site.parent / "worker.js").write_text(
        f'import {{ load }} from "./site/model.js"; postMessage([...(await (await load()).run({GOOD}))[0]]);'
    )
    script = """new Promise((resolve, onerror) =>
        Object.assign(new Worker("/worker.js", { type: "module" }), { onerror, onmessage: (e) => resolve(e.data) }))"""
    assert page.evaluate(script) == [12, 24, 36]


def test_as_a_package_under_vite_and_typescript(page, site, tmp_path):
    app = tmp_path / "app"
    (app / "node_modules").mkdir(parents=True)
    site.rename(app / "node_modules" / "model")
    (app / "index.html").write_text('<link rel="icon" href="data:,"><script type="module" src="main.ts"></script>')
    (app / "main.ts").write_text(f"""import {{ load }} from "model";
        const model = await load();
        const [y]: [Float32Array] = await model.run({GOOD});
        document.title = y.join();
        // @ts-expect-error
        export const wrong = () => model.run({{ x: new Int32Array(3), times: new Int32Array(1) }});""")
    options = ["--noEmit", "--strict", "--target", "es2022", "--module", "esnext", "--moduleResolution", "bundler"]
    subprocess.run([npm_program("tsc"), *options, "main.ts"], cwd=app, check=True)
    subprocess.run([npm_program("vite"), "build", "--base", "./"], cwd=app, check=True)
    page.goto("app/dist/")
    assert page.wait_for_function("document.title", timeout=60_000).json_value() == "12,24,36"
