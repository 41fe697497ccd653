"""Random branches, loops and jumps around subgroup sums and barriers, against threads run in step by NumPy."""

import os
import random

import numpy as np
import pytest

import wgpuops as wo
from support.backends import require_module
from support.translating import translated

THREADS = 64
SEEDS = range(int(os.environ.get("WGPUOPS_FUZZ_ROUNDS", "20")))
START = np.random.default_rng(0).integers(0, 16, THREADS).astype(np.int32)
# Conditions and bounds that are uniform, shared through memory, and each thread's own. C and NumPy read them alike.
VALUES = ["n", "u", "u", "shared[0]", "a", "b"]


def block(rng, depth, in_loop):
    statements = []
    for _ in range(rng.randint(1, 4)):
        kind = rng.choice(["step", "write", "sum", "barrier", "count"] + ["if", "if", "for"] * (depth < 3))
        if kind == "if":
            then = block(rng, depth + 1, in_loop)
            if rng.random() < 0.4:
                then.append((rng.choice(["return"] + ["break", "continue"] * 2 * in_loop),))
            otherwise = block(rng, depth + 1, in_loop) if rng.random() < 0.3 else []
            statements.append((kind, f"{rng.choice(VALUES)} % {rng.randint(2, 5)} == 1", then, otherwise))
        elif kind == "for":
            statements.append((kind, f"{rng.choice(VALUES)} % 4", block(rng, depth + 1, True)))
        else:
            statements.append((kind,))
    return statements


def spelled(statements):
    simple = {
        "step": "a = (a * 3 + b + 1) % 17;",
        "count": "u += 1;",
        "write": "out[i] = (out[i] * 5 + a + u) % 1009;",
        "sum": "b = (b + simd_sum(a)) % 13;",
        "barrier": "threadgroup_barrier(mem_flags::mem_threadgroup);",
    }
    lines = []
    for kind, *parts in statements:
        if kind == "if":
            lines.append(f"if ({parts[0]}) {{\n{spelled(parts[1])}\n}} else {{\n{spelled(parts[2])}\n}}")
        elif kind == "for":
            lines.append(f"for (int j = {parts[0]}; j >= 0; j--) {{\n{spelled(parts[1])}\n}}")
        else:
            lines.append(simple.get(kind, f"{kind};"))
    return "\n".join(lines)


def simulate(statements, live, state, jumped):
    """The threads that reach the end. Those that jump are added to `jumped`."""
    for kind, *parts in statements:
        a, b, u, out = (state[name] for name in ("a", "b", "u", "out"))
        if kind == "if":
            taken = live & eval(parts[0], {}, state)
            live = simulate(parts[1], taken, state, jumped) | simulate(parts[2], live & ~taken, state, jumped)
        elif kind == "for":
            rounds, done = eval(parts[0], {}, state), np.zeros(THREADS, bool)
            for j in range(5):
                done, live = done | (live & (j > rounds)), live & (j <= rounds)
                inner = {"break": done, "continue": np.zeros(THREADS, bool), "return": jumped["return"]}
                live = simulate(parts[1], live, state, inner) | inner["continue"]
            live = done
        elif kind in jumped:
            jumped[kind] |= live
            live = np.zeros(THREADS, bool)
        elif kind != "barrier":
            sums = np.repeat((a * live).reshape(-1, 32).sum(1), 32)
            changes = {"step": (a, (a * 3 + b + 1) % 17), "count": (u, u + 1), "sum": (b, (b + sums) % 13)}
            target, value = changes.get(kind, (out, (out * 5 + a + u) % 1009))
            target[live] = value[live]
    return live


def program(seed):
    """The first program from this seed whose barriers all threads reach, and its kernel."""
    rng = random.Random(seed)
    while True:
        statements = [*block(rng, 0, False), *block(rng, 0, False), (rng.choice(["barrier", "sum"]),), ("write",)]
        source = f"""kernel void k(device int* out, const device int* x, constant int& n,
                                   uint i [[thread_position_in_grid]]) {{
            threadgroup int shared[1];
            int a = x[i], b = i, u = n;
            if (i == 0) shared[0] = n + 2;
            threadgroup_barrier(mem_flags::mem_threadgroup);
            {spelled(statements)}
        }}"""
        try:
            return statements, translated("metal", source)
        except wo.TranslationError as error:
            assert "wait in the other branch" in error.reason


@pytest.mark.parametrize("seed", SEEDS)
def test_results(seed):
    statements, kernel = program(seed)
    n, out = seed % 7, np.zeros(THREADS, np.int32)
    state = {"a": START.copy(), "b": np.arange(THREADS), "u": np.full(THREADS, n), "out": out.copy()}
    simulate(statements, np.ones(THREADS, bool), state | {"n": n, "shared": [n + 2]}, {"return": out != 0})
    kernel(out, START, n, grid=THREADS, workgroup=THREADS)
    np.testing.assert_array_equal(out, state["out"])


@pytest.mark.slow
def test_chromium_accepts_the_uniformity():
    require_module("playwright")
    from tools.corpus.compilers import chromium

    assert chromium([program(seed)[1].wgsl for seed in SEEDS]) == [None] * len(SEEDS)
