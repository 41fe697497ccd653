"""Integer operators in a user's WGSL give WGSL's results, whatever the driver would make of them."""

import numpy as np
import pytest

import wgpuops as wo
from wgpuops.kernels.mending import mended
from wgpuops.runtime import Shader
from wgpuops.runtime.selection import default_device, reopen

# Each leaves its result in r. The numbers come from memory, so that no compiler can work them out.
STATEMENTS = {
    "r = minus_one % size;": -1,
    "r = 3 - seven * -seven % 5 * 2;": 11,
    "r = -seven % 4 % 2 + 9 % 5;": 3,
    "r = seven / zero + seven % zero;": 7,
    "r = i32(u32(seven) / u32(zero) + u32(seven) % u32(zero));": 7,
    "r = (vec2<i32>(-seven, 9) % 4).x + 10 * (-9 % vec3(seven)).z;": -23,
    "r = bitcast<i32>(0u - u32(seven)) % array<i32, 2>(2, 4)[1];": -3,
    "r = i32(seven > (zero) - 9 % -seven) + i32(f32(-seven) % 2.5 / 0.5);": -3,
    "r = -seven; r %= 1 + 3; /* 1 % 0 */": -3,
    "var v = vec2(-seven, seven); v.x %= 4; v /= zero; r = v.x;": -3,
    "r = -seven; for (var i = 0; i < 1; r %= (4)) { i++; }": -3,
    "var n = -seven; r = next(&n) % 4 * 10 + n;": -26,
    "r = (seven << (32u + thread + u32(seven))) >> u32(size + 1);": 448,
    "var count = 33u; r = seven << count;": 14,
    "r = seven; r <<= 33u + thread; r >>= u32(size) + thread;": 14,
    "let u = vec2(u32(seven)); r = bitcast<vec2<i32>>(u).y;": 7,
    "var v: array<vec2<i32>, 1>= array<vec2<i32>, (4 >> 2)>(vec2(-seven)); r = v[0].x % 4;": -3,
    "r = -seven % bitcast<vec2<i32>>(vec2(4u)).x + bitcast<vec2<i32>>(vec2(u32(-seven))).x % 5;": -5,
    "r = array<i32, 1 + 1>(-seven, 0)[0] % 4 + 9 % array<i32, 2 * 1>(-seven, 0)[0];": -1,
    "r = select(0, 1, zero < seven && size >> u32(seven + 32) > 5);": 1,
    "var t = array(-seven, 9); t[u32(-seven % 3 + 1)] %= 4; r = t[0] * 10 + t[1];": -21,
    "const FAR = 40; const NEAR = 38; r = (1 << FAR) >> NEAR;": 4,
    "const LARGE = 10000000000; const PART = 3000000000; r = LARGE / PART + LARGE % PART / 100000000;": 13,
    "let e\u0301 = -seven; r = e\u0301 % 4 +\u200e e\u0301 % 5;": -5,
    "// A line may end in a lone return.\r r = -seven % 4;": -3,
}
SOURCE = """
@group(0) @binding(0) var<storage, read_write> x: array<i32>;
const FOLDED = -7 % 4;
var<private> unused: array<vec2<i32>, 8 / 2>;
fn next(n: ptr<function, i32>) -> i32 { *n += 1; return *n % 100; }
@compute @workgroup_size(1) fn main(@builtin(local_invocation_index) thread: u32) {
    let zero = x[0]; let minus_one = x[1]; let seven = x[2]; let size = x[3];
    BODY
}""".replace("BODY", "\n".join(f"{{ var r = 0; {text} x[{4 + at}] = r; }}" for at, text in enumerate(STATEMENTS)))


@pytest.mark.parametrize("limits", [{}, {"wrong_operators": "%/<"}], ids=["as measured", "with every rewrite"])
def test_results(limits):
    x = wo.array(np.int32([0, -1, 7, 768] + [0] * len(STATEMENTS)), device=reopen(default_device(), **limits))
    wo.kernel(SOURCE)(x, grid=1)
    assert dict(zip(STATEMENTS, x.tolist()[4:], strict=True)) == STATEMENTS


def test_only_signed_remainders_are_rewritten_for_a_driver_that_gets_only_those_wrong():
    unsigned = "fn f(a: u32, b: vec2u) -> vec2u { var c = b; c %= a; return a % 3u % c; }"
    assert mended(Shader("k", unsigned), "%").source == unsigned
    text = mended(Shader("k", "fn f(a: i32, b: f32) -> i32 { return a / 2 * a % i32(b % 2.0); }"), "%").source
    assert "wgpuops_remainder_i32(i32(a / 2 * a), i32( i32(b % 2.0)))" in text


def test_a_target_that_would_be_evaluated_twice_is_refused():
    source = "var<private> a: array<i32, 4>; fn next() -> i32 { a[0]++; return a[0]; } fn f() { a[next()] %= 3; }"
    with pytest.raises(wo.DeviceError, match=r"put the calls in `a\[next\(\)\]` in a `let`"):
        mended(Shader("k", source), "%")
