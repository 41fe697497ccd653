"""Damaged source gives a result or a clear refusal: never another exception, and never a hang."""

import contextlib
import os
import random
import re

import pytest

import wgpuops as wo
from support.backends import ROOT
from support.random_kernels import random_kernel
from wgpuops.translator.sources import embedded_sources

EXAMPLES = {"opencl": "saxpy.cl", "metal": "row_norm.metal", "glsl": "histogram.comp"}
ROUNDS = int(os.environ.get("WGPUOPS_FUZZ_ROUNDS", "150"))
MARKS = "( ) { } [ ] < > ; , . * & ? : = # ## \\ \" ' /* // [[ ]] :: -> ... - ~ ! [0] .xyzw () é \0"
NUMBERS = "0 -1 1e999 0x 08 4294967296 1.0"
WORDS = "struct template typedef const void float4 int bool return break case goto sizeof auto operator enum"
DIRECTIVES = ["\n#if ", "\n#else\n", "\n#endif\n", "\n#define x(", "\n#define i i i\n", "\n#include "]
INTRUDERS = [*f"{MARKS} {NUMBERS} {WORDS}".split(), *DIRECTIVES]


def damaged(text, rng):
    tokens = re.findall(r"\s*(?:\w+|\S)", text)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at, kind = rng.randrange(len(tokens)), rng.randrange(6)
        words = [token for token in tokens if token[-1].isalnum() == tokens[at][-1].isalnum()]
        if kind == 0:
            del tokens[at : at + rng.choice([1, 1, 3, 1000])]
        elif kind == 1:
            tokens.insert(at, f" {rng.choice(INTRUDERS)}")
        elif kind == 2:
            tokens[at] = f" {rng.choice(INTRUDERS)}"
        else:
            tokens[at] = f" {rng.choice(words)}"
        tokens = tokens or [";"]
    return "".join(tokens)


def example(language):
    return (ROOT / "examples/kernels" / EXAMPLES[language]).read_text()


@pytest.mark.parametrize("language", EXAMPLES)
def test_damaged_kernels(language):
    refusals = 0
    for seed in range(ROUNDS):
        text = random_kernel(language, seed, statements=1)[0] if seed % 10 == 0 else example(language)
        try:
            failures = wo.translate(source=damaged(text, random.Random(seed)), language=language).failures.values()
        except wo.TranslationError as error:
            failures = [error]
        for failure in failures:
            refusals += 1
            assert re.match(r"\S+:\d+:\d+: ", str(failure)) and "internal" not in failure.reason, f"seed {seed}"
    assert refusals > ROUNDS // 3


def test_damaged_host_strings():
    lines = "".join(f'"{line}\\n"\n' for line in example("opencl").splitlines())
    host = f'const char* first =\n{lines};\nauto second = R"k({example("metal")})k";'
    read = 0
    for seed in range(ROUNDS):
        with contextlib.suppress(ValueError):
            read += len(embedded_sources(damaged(host, random.Random(seed)), "host.cpp"))
    assert read > ROUNDS


def test_damaged_wgsl():
    wgsl = wo.translate(source=example("metal"), language="metal")["row_norm"].wgsl
    read = 0
    for seed in range(ROUNDS * 3):
        with contextlib.suppress(ValueError):
            read += bool(wo.kernel(damaged(wgsl, random.Random(seed))).workgroup_for(64))
    assert read > ROUNDS
