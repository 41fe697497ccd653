import os

import pytest

from support.original_backends import require_backend
from support.random_kernels import SUFFIXES, THREADS, WORKGROUP, random_arguments, random_kernel
from wgpuops.testing import assert_matches_original

# To hunt for faults, set this to a range such as 100:1000.
HUNT = range(*map(int, os.environ.get("WGPUOPS_RANDOM_SEEDS", "2:16").split(":")))


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in HUNT)])
@pytest.mark.parametrize("language", SUFFIXES)
def test_a_random_kernel_matches_its_translation_exactly(language, seed, tmp_path):
    require_backend(language)
    source, name = random_kernel(language, seed)
    path = tmp_path / f"random{SUFFIXES[language]}"
    path.write_text(source)
    results = assert_matches_original(
        path, name, *random_arguments(seed), grid=THREADS, workgroup=WORKGROUP, tolerance=0
    )
    assert any(array.any() for array in list(results.values())[3:])
