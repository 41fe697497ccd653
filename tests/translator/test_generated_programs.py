import os

import pytest

from support.backends import require_program
from support.generated_programs import answers, generated, judge
from support.original_backends import require_backend

# To hunt for faults, set this to a range such as 100:1000.
HUNT = range(*map(int, os.environ.get("WGPUOPS_RANDOM_SEEDS", "1:6").split(":")))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in HUNT)])
@pytest.mark.parametrize(("language", "count"), [("metal", 200), ("cuda", 150), ("opencl", 30), ("glsl", 50)])
def test_generated_cases_match_or_are_refused(language, count, seed):
    if language != "cuda":
        require_backend(language)
    is_cpp = language in ("metal", "cuda")
    clang = require_program("clang", *(f"clang-{n}" for n in range(30, 14, -1))) if is_cpp else None
    cases = generated(language, seed, count)
    counts, faults = judge(language, cases, answers(language, cases, clang))
    assert faults == []
    assert counts["refused"] <= counts["compared"] // 20
