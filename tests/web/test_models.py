"""The browser examples and a real ONNX model, in Chromium."""

import subprocess
import sys

import numpy as np
import pytest

from support.backends import ROOT, require_module
from support.sites import choose, run_in_browser, visit, wait_for_pixel
from wgpuops.cli import main
from wgpuops.reference import max_error
from wgpuops.testing import assert_matches_original

pytestmark = pytest.mark.slow


def run_example(name, *arguments):
    require_module("skimage")
    command = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_image_filter(page, tmp_path):
    run_example("browser_filter", tmp_path / "site")
    assert visit(page, "site/") == "passed"
    require_module("PIL.Image").new("RGB", (2048, 1500), (64, 255, 0)).save(tmp_path / "photo.png")
    choose(page, tmp_path / "photo.png")
    page.locator("#outputs").get_by_text("float32[1, 3, 1500, 2048]").wait_for()
    wait_for_pixel(page, 128, 255, 0)


def test_the_translated_kernel_from_disk(page, tmp_path):
    run_example("browser_kernel", tmp_path / "page.html")
    assert visit(page, (tmp_path / "page.html").as_uri()) == "passed"
    assert page.inner_text("#status-detail").startswith("Exactly")


def test_the_simulation_moves(page, tmp_path):
    run_example("browser_simulation", tmp_path / "site")
    assert visit(page, "site/") == "passed"
    picture = "document.querySelector('#outputs canvas').toDataURL()"
    page.wait_for_function(f"(before) => {picture} !== before", arg=page.evaluate(picture))


def test_the_translated_kernel_matches_opencl(rng):
    photo = rng.integers(256, size=(13, 21, 4), dtype=np.uint8)
    arguments = photo, np.zeros_like(photo), np.array([12], np.int32), 21, 13
    source = ROOT / "examples" / "kernels" / "oil_paint.cl"
    assert_matches_original(source, "oil_paint", *arguments, grid=(24, 16), workgroup=(8, 8))


def test_resnet18_gives_pythons_top_five(page, tmp_path):
    run_example("browser_resnet18", tmp_path / "site")
    in_python = [line.split(None, 1)[1] for line in run_example("resnet18").splitlines()[:5]]
    assert visit(page, "site/") == "passed"
    assert page.locator(".label").all_inner_texts() == in_python


def test_minilm_gives_onnxruntimes_embedding(page, tmp_path):
    model = require_module("huggingface_hub").hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    sizes = "--dim", "batch_size=2", "--dim", "sequence_length=8"
    assert main(["export", model, *sizes, "--no-demo", "-o", str(tmp_path / "site")]) == 0

    ids = np.array([[101, 2023, 2003, 2019, 2742, 6251, 1012, 102], [101, 7592, 2088, 102, 0, 0, 0, 0]])
    inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
    [expected] = require_module("onnxruntime").InferenceSession(model).run(None, inputs)
    [actual] = run_in_browser(page, *inputs.values())
    assert max_error(actual, expected) <= 1e-4

    def embedding(states):
        total = (states * np.sign(ids)[..., None]).sum(axis=1)
        return total / np.linalg.norm(total, axis=1, keepdims=True)

    assert max_error(embedding(actual), embedding(expected)) <= 1e-4
