"""Exports with `precision="fast"`."""

import numpy as np
import pytest

import wgpuops as wo
from support.calls import sample
from support.lowering import prefer_packed_arithmetic
from support.sites import npm_program, pose_as, read_plan, run_in_browser, visit
from tools.browser.__main__ import in_dawn
from wgpuops.cli import main
from wgpuops.reference import max_error
from wgpuops.web.pipelines import SHADER_SEPARATOR

WEIGHT = wo.quantize(sample((96, 96), seed=1), 4)
HALVES = sample((96, 96), np.float16)


@pytest.fixture(autouse=True)
def _packed_at_any_size(monkeypatch):
    prefer_packed_arithmetic(monkeypatch)


def quantized(x):
    return wo.linear(x, WEIGHT)


def needs_of(site):
    every = [build.get("needs", {}) for build in read_plan(site)["builds"]]
    return {" ".join(each["vendors"]): each["features"] + each["language"] for each in every if "language" in each}


def test_a_build_asks_only_for_what_it_uses(tmp_path):
    dots, halves = ["packed_4x8_integer_dot_product"], ["shader-f16"]
    compiled = wo.compile(quantized, precision="fast")
    for function, x, precision, expected in [
        (compiled, sample((96, 96)), None, {"amd nvidia": dots, "intel": dots}),
        (compiled, sample((96, 96)), "exact", {}),
        (lambda x: x @ x, HALVES, "fast", {"amd nvidia": halves, "apple": halves, "intel": halves}),
        (lambda x: x @ x, sample((96, 96)), "fast", {}),
    ]:
        site = wo.export(function, x, path=tmp_path, precision=precision, demo=False)
        assert (needs_of(site), read_plan(site)["features"]) == (expected, [])
    with pytest.raises(ValueError, match="export: precision must be one of 'exact', 'fast', got True"):
        wo.export(quantized, HALVES, path=tmp_path, precision=True)


def test_from_the_command_line(tmp_path):
    shapes = ["96x96:float16"] * 2
    assert main(["export", "wgpuops:matmul", *shapes, "--precision", "fast", "--no-demo", "-o", str(tmp_path)]) == 0
    assert "apple" in needs_of(tmp_path)


@pytest.mark.slow
def test_bytes_in_a_browser(page, tmp_path):
    x = sample((72, 96))
    wo.export(quantized, x, path=tmp_path / "site", precision="fast")
    pose_as(page, "intel")
    assert visit(page, "site/") == "passed"
    assert 1e-3 < max_error(run_in_browser(page, x)[0], x.astype(float) @ WEIGHT.dequantize().numpy().T) < 1e-2


@pytest.mark.slow
def test_without_float16_the_exact_build_runs(page, tmp_path):
    wo.export(lambda x: x @ x, HALVES, path=tmp_path / "site", precision="fast")
    pose_as(page, "intel")
    page.add_init_script("""const { has } = GPUSupportedFeatures.prototype;
        GPUSupportedFeatures.prototype.has = function (name) {
            return name !== "shader-f16" && has.call(this, name);
        }""")
    assert visit(page, "site/") == "passed"


@pytest.mark.slow
def test_dawn_accepts_every_build(tmp_path):
    npm_program("vite")
    wo.export(lambda x: quantized(x @ x) @ x[1:].T, HALVES, path=tmp_path, precision="fast", demo=False)
    texts = [path.read_text("utf-8") for path in tmp_path.glob("shaders/*.wgsl")]
    shaders = [source for text in texts for source in text.split(SHADER_SEPARATOR)]
    assert any("vec2<f16>" in source for source in shaders) and any("dot4I8Packed" in source for source in shaders)
    assert in_dawn({str(index): source for index, source in enumerate(shaders)})[1] == {}
