"""Large arrays, cached weights, and the shaders that suit the visitor's GPU."""

from dataclasses import replace

import numpy as np
import pytest

import wgpuops as wo
from support.calls import assert_close, sample
from support.sites import pose_as, read_plan, run_in_browser, visit, with_model
from wgpuops.web import plan_files, weights

pytestmark = pytest.mark.slow
X = np.arange(3, dtype=np.float32)


def test_arrays_past_the_largest_buffer_go_in_parts(page, tmp_path, monkeypatch):
    monkeypatch.setattr(plan_files, "LIMITS", replace(plan_files.LIMITS, max_buffer_bytes=8192, max_binding_bytes=4096))
    table, first = sample((301, 20), "float16"), sample((301, 9))
    ids, history = np.array([0, 150, 151, 300, 226]), wo.array(first)

    def tied(ids):
        rows = wo.take(table, ids, axis=0)
        history[...] += rows[0, :9]
        history[1::7] *= 2
        return wo.linear(rows[:2], table), history.sum(axis=1)

    [build, *_] = read_plan(wo.export(tied, ids, path=tmp_path / "site", demo=False))["builds"]
    assert max(build["buffers"]) <= 8192 < table.nbytes
    assert len(build["state"]) > 1
    logits, totals = run_in_browser(page, ids)
    first += table[0, :9]
    first[1::7] *= 2
    assert_close(logits, table[ids[:2]].astype(np.float64) @ table.T.astype(np.float64))
    assert_close(totals, first.sum(axis=1, dtype=np.float64))


def test_weights_are_downloaded_once_and_never_trusted(page, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "SHARD_BYTES", 8)
    asked = []
    page.on("request", lambda request: "weights-" in request.url and asked.append(request.url))

    def downloads(last, script="0"):
        wo.export(lambda x: x + np.float32([1, 2, last]), X, path=tmp_path / "site", demo=False)
        page.goto("site/package.json")
        page.evaluate(script)
        asked.clear()
        assert run_in_browser(page, X)[0].tolist() == [1, 3, 2 + last]
        return len(asked)

    kept = "caches.keys().then(([name]) => caches.open(name))"
    spoil = f"{kept}.then(async (cache) => cache.put((await cache.keys())[0], new Response('spoilt!!')))"
    assert [downloads(3), downloads(3), downloads(4), downloads(4, spoil)] == [2, 0, 1, 1]
    assert page.evaluate(f"{kept}.then((cache) => cache.keys()).then((keys) => keys.length)") == 2

    shard = min((tmp_path / "site").glob("weights-*"))
    shard.write_bytes(bytes(shard.stat().st_size))
    messages = with_model(
        page, "return Promise.all([{ cache: false }, { fetch }].map((how) => failure(() => load(how))));"
    )
    assert messages == [f"Error: {shard.name} is damaged: it is not what was exported"] * 2
    page.problems.clear()


def test_a_reload_runs_the_new_export_on_a_host_that_allows_caching(page, caching_host, tmp_path):
    def export(first):
        wo.export(lambda x: x + np.float32([first, 2, 3]), X, path=tmp_path)

    export(1)
    assert visit(page, caching_host) == "passed"
    export(7)
    page.reload()
    page.wait_for_selector("body:not([data-state=loading])")
    assert (page.inner_text("#status"), page.inner_text("#outputs .values")) == ("Matches Python", "7, 3, 5")
    assert len(page.evaluate("caches.keys()")) == 1


def uses_subgroups(page):
    return with_model(page, "return model.shaders.some(({ source }) => source.includes('enable subgroups'));")


@pytest.mark.parametrize(("vendor", "is_roomy"), [("apple", True), ("other", False)])
def test_a_roomy_gpu_gets_subgroups_and_the_rest_do_without(page, tmp_path, vendor, is_roomy):
    x = sample((3, 700))
    assert read_plan(wo.export(lambda x: wo.softmax(x), x, path=tmp_path / "site", demo=False))["features"] == []
    pose_as(page, vendor)
    page.goto("site/package.json")
    assert uses_subgroups(page) == is_roomy
    assert_close(run_in_browser(page, x)[0], wo.reference.DEFINITIONS["softmax"](x))
    page.problems.clear()


def test_nvidia_alone_gets_the_largest_tiles(page, tmp_path):
    a, b = sample((2048, 256)), sample((256, 2048))
    site = wo.export(lambda a: wo.matmul(a, b), a, path=tmp_path / "site", demo=False)
    vendors = [build.get("needs", {}).get("vendors") for build in read_plan(site)["builds"]]
    assert vendors == [["nvidia"], ["amd", "apple", "nvidia"], None]
    body = "return model.shaders.some(({ source }) => source.includes('TILE = vec2(128u, 128u)'));"
    for vendor in ("amd", "nvidia"):
        pose_as(page, vendor)
        page.goto("site/package.json")
        assert with_model(page, body) == (vendor == "nvidia")
    page.problems.clear()


@pytest.mark.parametrize("width", [4, 8])
def test_a_translated_kernel_gets_native_subgroups_of_just_its_width(page, tmp_path, width):
    source = f"""__attribute__((intel_reqd_sub_group_size({width}))) __kernel void total(__global float* x) {{
        x[get_global_id(0)] = sub_group_reduce_add(x[get_global_id(0)]); }}"""
    total, x = wo.translate(source=source, language="opencl")["total"], np.arange(16, dtype=np.float32)

    def function(x):
        total(y := wo.copy(x), grid=16, workgroup=16)
        return y

    assert read_plan(wo.export(function, x, path=tmp_path / "site", demo=False))["features"] == []
    widths = with_model(
        page, "const info = model.device.adapterInfo; return [info.subgroupMinSize, info.subgroupMaxSize];"
    )
    assert uses_subgroups(page) == (widths == [width, width])
    assert run_in_browser(page, x)[0].tolist() == x.reshape(-1, width).sum(axis=1).repeat(width).tolist()


def test_a_cuda_kernel_runs_in_the_browser(page, tmp_path):
    source = """__constant__ float by;
        template <class T> __global__ void k(cudaTextureObject_t x, T *y, const T *bias) {
            extern __shared__ T s[];
            s[threadIdx.x] = tex1D<T>(x, threadIdx.x + 1.0) + (bias ? *bias : 0);
            __syncthreads();
            if (threadIdx.x < 32) atomicAdd(y + threadIdx.x % 2, __shfl_xor_sync(~0u, s[threadIdx.x], 1) * by);
        }"""
    k, x = wo.translate(source=source)["k<float>"], np.arange(64, dtype=np.float32)

    def function(x):
        k(wo.Texture(x, "linear"), y := wo.zeros(2), None, 2.0, wo.Local(256), grid=64, workgroup=64)
        return y

    wo.export(function, x, path=tmp_path / "site", demo=False)
    assert run_in_browser(page, x)[0].tolist() == [2 * (x[start:32:2] + 0.5).sum() for start in (1, 0)]
