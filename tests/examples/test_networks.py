"""The example networks against timm's, which share no code with them."""

import runpy
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import wgpuops as wo
from support.backends import ROOT, require_module
from tools.benchmark.networks import random_weights
from wgpuops.reference import max_error

pytestmark = pytest.mark.slow
TIMM_NAMES = {"resnet18": "resnet18", "mobilenetv2": "mobilenetv2_100"}


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def assert_matches_timm(name, weights, x):
    torch, timm = require_module("torch"), require_module("timm")
    model = timm.create_model(TIMM_NAMES[name]).eval()
    model.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
    with torch.no_grad():
        expected = model(torch.from_numpy(x)).numpy()
    forward = partial(example(name)["forward"], weights)
    for run in (forward, wo.compile(forward)):
        logits = run(x).numpy()
        assert max_error(logits, expected) <= 1e-4
        assert np.array_equal(np.argsort(-logits)[:, :5], np.argsort(-expected)[:, :5])


@pytest.mark.parametrize("name", TIMM_NAMES)
def test_random_weights(name, rng):
    assert_matches_timm(name, random_weights(name), rng.standard_normal((1, 3, 224, 224), np.float32))


@pytest.mark.parametrize("name", TIMM_NAMES)
def test_real_weights(name):
    require_module("skimage")
    imagenet, network = example("imagenet"), example(name)
    x = imagenet["preprocess"](imagenet["load_photo"](), network["CROP"])
    assert_matches_timm(name, imagenet["load_weights"](network["REPOSITORY"]), x)


def run_example(name, *arguments):
    require_module("skimage")
    command = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("name", TIMM_NAMES)
def test_the_default_photo_shows_a_cat(name):
    result = run_example(name)
    assert result.returncode == 0, result.stderr
    assert "cat" in result.stdout.splitlines()[0]


def test_local_files(tmp_path):
    weights = random_weights("mobilenetv2")
    weights["classifier.bias"][7] = 1000
    require_module("safetensors.numpy").save_file(weights, tmp_path / "my weights.safetensors")
    require_module("PIL.Image").new("LA", (50, 30)).save(tmp_path / "grey.PNG")
    (tmp_path / "labels.txt").write_text("".join(f"classe né {i}\r\n" for i in range(1000)), "utf-8-sig", newline="")
    files = tmp_path / "grey.PNG", "--weights", tmp_path / "my weights.safetensors", "--labels", tmp_path / "labels.txt"

    assert run_example("mobilenetv2", *files).stdout.splitlines()[0] == "100.0%  classe né 7"
    mismatched = run_example("resnet18", *files)
    assert mismatched.returncode == 2
    assert "has no tensor 'conv1.weight'" in mismatched.stderr
