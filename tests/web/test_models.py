"""The browser examples and a real ONNX model, in Chromium."""

import subprocess
import sys

import numpy as np
import pytest

from support.backends import ROOT, require_module, require_program
from support.sites import choose, pose_as, visit, wait_for_pixel, with_model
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
    require_module("PIL.Image").new("RGB", (2048, 2048), (64, 255, 0)).save(tmp_path / "photo.png")
    choose(page, tmp_path / "photo.png")
    page.locator("#outputs").get_by_text("float32[1, 3, 2048, 2048]").wait_for()
    wait_for_pixel(page, 128, 255, 0)


def test_the_translated_kernel_from_disk(page, tmp_path):
    run_example("browser_kernel", tmp_path / "page.html")
    assert visit(page, (tmp_path / "page.html").as_uri()) == "passed"
    assert page.inner_text("#status-detail") == "Exactly, on the example; Python ran the same kernels"


def gray_scott(cells, feed, kill):
    weights = {(dy, dx): (-1, 0.2, 0.05)[abs(dy) + abs(dx)] for dy in (-1, 0, 1) for dx in (-1, 0, 1)}
    spread = sum(weight * np.roll(cells, shift, (0, 1)) for shift, weight in weights.items())
    food, eater = cells.transpose(2, 0, 1)
    eaten = food * eater**2
    return cells + spread * [1, 0.5] + np.stack([feed * (1 - food) - eaten, eaten - (feed + kill) * eater], axis=-1)


def test_the_simulation_follows_numpy_and_moves(page, tmp_path):
    from examples import browser_simulation as simulation

    run_example("browser_simulation", tmp_path / "site")
    body = """const rates = argument.map((rate) => Float32Array.of(rate));
        model.enqueue(...rates);
        return (await model.run(...rates))[0].filter((_, i) => i % 3 === 0).join();"""
    red = np.array(with_model(page, body, [0.04, 0.06]).split(","), float)
    cells = simulation.first_cells().numpy().astype(np.float64)
    for _ in range(2 * simulation.STEPS_A_FRAME):
        cells = gray_scott(cells, 0.04, 0.06)
    wanted = np.interp(3 * cells[..., 1], [0, 1], [simulation.DEEP[0], simulation.BRIGHT[0]])
    assert max_error(red, wanted.ravel()) <= 1e-4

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
    pose_as(page, "nvidia")
    assert visit(page, "site/") == "passed"
    assert page.locator(".label").all_inner_texts() == in_python


def test_one_minilm_export_gives_onnxruntimes_states_from_1_to_512_tokens(page, tmp_path, rng):
    model = require_module("huggingface_hub").hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    sizes = "--dim", "batch_size=1..2", "--dim", "sequence_length=1..512"
    assert main(["export", model, *sizes, "--no-demo", "-o", str(tmp_path / "site")]) == 0

    calls = [rng.integers(1000, 30000, shape) for shape in [(2, 13), (1, 1), (1, 512)]]
    calls[0][1, 4:] = 0
    body = """const results = [];
        for (const [ids, shape] of argument) {
            const data = Int32Array.from(ids);
            const [states] = await model.run({ data, shape }, data.map(Math.sign), data.map(() => 0));
            results.push([[...states], states.shape]);
        }
        return results;"""
    results = with_model(page, body, [[ids.ravel().tolist(), ids.shape] for ids in calls])
    session = require_module("onnxruntime").InferenceSession(model)
    for ids, (states, shape) in zip(calls, results, strict=True):
        [expected] = session.run(None, {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids})
        assert max_error(np.reshape(states, shape), expected) <= 1e-4


def test_search_follows_what_is_typed(page, tmp_path):
    require_program("npm")
    (tmp_path / "texts.txt").write_text("Boil the <b>pasta</b>.\r\nA puppy barks.\r\nTrains run late.\r\n", "utf-8-sig")
    run_example("browser_search", tmp_path / "site", "--texts", tmp_path / "texts.txt")
    pose_as(page, "nvidia")
    page.goto("site/")
    best = page.locator("ol[aria-busy=false] li:first-child")
    best.get_by_text("Boil the <b>pasta</b>.").wait_for(timeout=600_000)
    page.get_by_role("searchbox").fill("")
    page.get_by_role("searchbox").press_sequentially("dog")
    best.get_by_text("A puppy barks.").wait_for()
