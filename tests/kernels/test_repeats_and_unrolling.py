"""The two shortcuts in calling a kernel change no result."""

import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wgpuops as wo
from wgpuops.kernels.module import Module
from wgpuops.kernels.unrolling import unrolled

SHADER = """
@group(0) @binding(0) var<storage, read_write> y: array<i32>;
fn skip(counter: ptr<function, i32>) { *counter += 1; }
@compute @workgroup_size(1) fn main() { LOOP }
"""


def run(loop):
    y = np.zeros(2, np.int32)
    wo.kernel(SHADER.replace("LOOP", loop))(y, grid=1)
    return y.tolist()


@pytest.mark.parametrize(
    ("loop", "is_unrolled", "expected"),
    [
        ("for (var i = -2; i <= 2; i++) { for (var j = 3u; j > 0u; j >>= 1u) { y[0] += i * i; } }", True, 20),
        ("for (var i = 0; i < 3; i++) { let a = i; y[0] += 6 / a + array(1, 2)[min(i, 1)]; }", True, 20),
        ("for (var i = 0; i < 3; i++) { y[0] += 5; return; }", True, 5),
        ("for (var i = 0; i < 3; i++) { // }\n y[0] += 1; /* { */ }", None, 3),
        ("for (var i = 0; i < 6; i++) { y[0] += 1; i += 1; }", False, 3),
        ("for (var i = 0; i < 6; i++) { y[0] += 1; (i)++; }", False, 3),
        ("for (var i = 0; i < 6; i++) { y[0] += 1; skip(&(i)); }", False, 3),
        ("for (var i = 0; i < 6; i++) { if i == 2 { break; } y[0] += 1; }", False, 2),
        ("for (var i = 0; i < 6; i++) { if i == 2 { continue; } y[0] += 1; }", False, 5),
        ("for (var i = 2u; i < 3u; i--) { y[0] += 1; }", False, 3),
        ("for (var i = -7; i < 0; i /= 2) { y[0] += 1; }", False, 3),
        ("for (var i = 0; i < 33; i++) { y[0] += 1; }", False, 33),
    ],
)
def test_loops(loop, is_unrolled, expected):
    assert run(loop)[0] == expected
    assert is_unrolled in (None, "for" not in unrolled(Module(f"fn f() {{ {loop}\n}}")))


@given(st.integers(0, 40), st.sampled_from(["<", "<=", ">", ">=", "!="]), st.integers(0, 40), st.data())
def test_an_unrolled_loop_counts_as_the_plain_one_does(start, test, limit, data):
    step = data.draw(st.sampled_from(["++", "--", " += 3", " -= 2", " *= 2", " /= 3", " <<= 1u", " >>= 1u"]))

    def loop(slot, bound):
        # Stands in for a loop that never ends.
        body = f"y[{slot}] = y[{slot}] * 31 + i + 1; n++; if n > 200 {{ return; }}"
        return f"{{ var n = 0; for (var i = {start}; i {test} {bound}; i{step}) {{ {body} }} }}"

    assert run(loop(0, limit)) == run(loop(0, f"({limit})"))


def in_part(loop):
    """What the loop gives when it is unrolled as in a translation, and whether that changed it."""
    shader = SHADER.replace("LOOP", loop)
    faster, y = unrolled(Module(shader), in_part=True), np.zeros(2, np.int32)
    wo.kernel(faster)(y, grid=1)
    return y.tolist(), faster != shader


@given(
    st.integers(-3, 9), st.integers(0, 70), st.sampled_from(["i++", "i += 3", "i = i32(u32(i) + 2u)"]), st.booleans()
)
def test_a_loop_unrolled_in_part_counts_as_the_plain_one_does(start, limit, step, is_known):
    bound = f"u32(i) < {limit}u" if is_known else "i <= n"
    loop = f"let n = {limit} + y[1]; for (var i = {start}; {bound}; {step}) {{ y[0] = y[0] * 31 + i + 1; }}"
    expected = 0
    for i in range(start, limit + (not is_known), {"i++": 1, "i += 3": 3}.get(step, 2)):
        expected = (expected * 31 + i + 1) * (start >= 0 or not is_known)
    results, is_changed = in_part(loop)
    assert results[0] % 2**32 == expected % 2**32 and (is_changed or is_known)


@pytest.mark.parametrize(
    "loop",
    [
        "var n = 9; for (var i = 0; i < n; i++) { y[0] += 1; n = 2; }",
        "var<function> n = 9; for (var i = 0; i < n; i++) { y[0] += 1; n = 2; }",
        "y[1] = 9; for (var i = 0; i < y[1]; i++) { y[0] += 1; y[1] = 2; }",
        "var n = vec2(9); let p = &n; for (var i = 0; i < p.x; i++) { y[0] += 1; n.x = 2; }",
        "let n = 9; for (var i = 0; i < n; i++) { y[0] += 1; i += 4; }",
        "var by = 1; for (var i = 0; i < 9; i += by) { y[0] += 1; by = 5; }",
    ],
)
def test_a_loop_whose_body_changes_its_count_is_left_whole(loop):
    assert in_part(loop) == ([2, 2 * ("y[1]" in loop)], False)


def test_an_error_keeps_its_line():
    with pytest.raises(Exception, match=r":7:\d+"):
        run("for (var i = 0;\n i < 3; i++) {\n y[0] += 1; }\n y[0] = missing;")


SCALE = "__kernel void scale(__global const float* x, __global float* y, float a) { y[get_global_id(0)] = a * x[0]; }"


def test_repeated_calls_follow_their_arguments():
    scale = wo.translate(source=SCALE, language="opencl")["scale"]
    for value in (1, 3):
        x, y = wo.full(4, float(value)), wo.zeros(4)
        for a, grid in ((2.0, 1), (5.0, 1), (2.0, 3)):
            view = y[:]
            scale(x, y, a, grid=grid)
            assert y.numpy().tolist() == [a * value] * grid + [0] * (4 - grid)
            assert view.tolist() == y.tolist()
        scale(x, x, 2.0, grid=1)
        assert x.numpy().tolist() == [2 * value, value, value, value]
        scale(x, y, wo.full((), float(value)), grid=1)
        assert y.numpy()[0] == 2 * value * value
    with pytest.raises(TypeError, match="holds float32"):
        scale(x.astype(np.int32), y, 2.0, grid=1)


def test_a_remembered_call_holds_no_array():
    scale, x, y = wo.translate(source=SCALE, language="opencl")["scale"], wo.ones(4), wo.zeros(4)
    scale(x, y, 2.0, grid=1)
    storages = weakref.ref(x._storage), weakref.ref(y._storage)
    del x, y
    assert [storage() for storage in storages] == [None, None]
