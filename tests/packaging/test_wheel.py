"""What a user gets from `pip install`: the wheel, alone in a new environment outside the checkout."""

import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from support.backends import ROOT

pytestmark = pytest.mark.slow
INSTALLED_AS = {"wgpuops": "wgpuops", "reference": "wgpuops/reference", "wgsl": "wgpuops/wgsl"}
KERNEL = "__kernel void twice(__global float* x) { x[get_global_id(0)] *= 2; }"
CROSSCHECK = """
import numpy as np
from wgpuops.testing import assert_matches_original
assert_matches_original("twice.cl", "twice", np.ones(4, np.float32), grid=(4,))
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that an old build folder cannot supply what the settings leave out."""
    folder = tmp_path_factory.mktemp("source")
    for name in INSTALLED_AS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "."], cwd=source, check=True)
    return next(source.glob("*.whl"))


@pytest.fixture(scope="module")
def run(wheel, tmp_path_factory):
    """Runs Python in an environment that has the wheel and no extras."""
    folder = tmp_path_factory.mktemp("user")
    venv.create(folder / "venv", with_pip=True)
    python = folder / "venv" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    subprocess.run([python, "-m", "pip", "install", "-q", wheel], check=True)
    (folder / "twice.cl").write_text(KERNEL)
    (folder / "model.onnx").touch()
    return lambda code: subprocess.run([python, "-c", code], cwd=folder, capture_output=True, text=True)


def command(*arguments):
    return f"import sys; from wgpuops.cli import main; sys.argv[1:] = {list(arguments)}; sys.exit(main())"


def test_the_wheel_holds_every_file_of_the_package(source, wheel):
    wanted = {
        f"{target}/{path.relative_to(source / name).as_posix()}"
        for name, target in INSTALLED_AS.items()
        for path in (source / name).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


@pytest.mark.parametrize(
    "code",
    [
        "import wgpuops as wo; assert wo.compile(lambda x: wo.relu(x @ x))(wo.ones((2, 2))).sum().item() == 8",
        "import wgpuops as wo; assert wo.verify(wo.softmax, wo.ones(5)).ok",
        "import wgpuops as wo; wo.export(wo.relu, wo.ones(5), path='site')",
        command("--help"),
        command("translate", "twice.cl"),
        command("devices"),
        command("check", "softmax"),
    ],
)
def test_what_needs_no_extra(run, code):
    result = run(code)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        ("onnx", "import wgpuops as wo; wo.load_onnx('model.onnx')"),
        ("onnx", command("run", "model.onnx")),
        ("onnx", command("export", "model.onnx")),
        ("crosscheck", CROSSCHECK),
    ],
)
def test_a_missing_extra_names_the_command_that_installs_it(run, extra, code):
    result = run(code)
    assert result.returncode and f'pip install ".[{extra}]"' in result.stderr, result.stderr
