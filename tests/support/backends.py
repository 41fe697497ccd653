"""What a test does when something it needs is not installed: skip with the reason, except in CI, where it fails."""

import importlib
import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must have every backend: {reason}", pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def require_module(name):
    if importlib.util.find_spec(name) is None:
        missing(f"the Python module {name} is not installed")
    return importlib.import_module(name)


def require_program(*names):
    """The path of the first of these programs that is on PATH."""
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} is not on PATH")


def require_originals():
    """The folder of the original kernels. They are not in the repository, so CI too may lack them."""
    folder = os.environ.get("WGPUOPS_ORIGINALS")
    if not folder:
        pytest.skip("set WGPUOPS_ORIGINALS to the folder of the original kernels", allow_module_level=True)
    if not Path(folder).is_dir():
        pytest.fail(f"WGPUOPS_ORIGINALS is not a folder: {folder}", pytrace=False)
    return Path(folder)
