import os

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings

from support.backends import require_originals

# An example may compile a shader, so examples are few and untimed. `--hypothesis-profile thorough` hunts for faults.
settings.register_profile("thorough", deadline=None, suppress_health_check=list(HealthCheck), max_examples=300)
settings.register_profile(
    "quick",
    settings.get_profile("thorough"),
    max_examples=25,
    derandomize=True,
    database=None,
    phases=(Phase.explicit, Phase.generate),
)
settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore:no GPU was found:RuntimeWarning")


# Test workers already fill the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def originals():
    return require_originals()
