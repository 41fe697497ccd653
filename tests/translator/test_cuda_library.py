"""CUDA's built-in functions, each against its definition in NumPy."""

# A case stays on one line, beside what it should give.
# ruff: noqa: E501

import math

import numpy as np
import pytest

import wgpuops as wo

THREADS = 64
RANDOM = np.random.default_rng(0)
A, B, C = RANDOM.integers(0, 2**32, (3, THREADS), dtype=np.uint32)
A[:6], B[:6] = [0, 1, 2**31, 2**32 - 1, 0x7F80FF01, 5], [0, 2**32 - 1, 2**31, 1, 0x807F01FF, 5]
LANE = np.arange(THREADS) % 32
FIRST = np.arange(THREADS) - LANE
SMALL = A % 7
HEAD = "#include <cuda_fp16.h>\nnamespace cg = cooperative_groups;\n"


def computed(expressions, kind, *inputs, before=""):
    """Each expression's value in each thread, where a, b and c are that thread's inputs."""
    parameters = "".join(f", const {kind} *{name}s" for name, _ in zip("abc", inputs, strict=False))
    loads = "".join(f"{kind} {name} = {name}s[t];" for name, _ in zip("abc", inputs, strict=False))
    stores = "\n".join(f"out[{i * THREADS} + t] = {each};" for i, each in enumerate(expressions))
    body = f"int t = threadIdx.x, lane = t % 32; {loads} {before} {stores}"
    out = np.zeros((len(expressions), THREADS), inputs[0].dtype)
    kernel = wo.translate(source=f"{HEAD}__global__ void k({kind} *out{parameters}) {{ {body} }}")["k"]
    kernel(out, *inputs, grid=THREADS, workgroup=THREADS)
    return dict(zip(expressions, out, strict=True))


def assert_words(expected, *inputs, before=""):
    found = computed(list(expected), "unsigned", *inputs, before=before)
    wrong = [name for name, value in expected.items() if (found[name] != np.asarray(value).astype(np.uint32)).any()]
    assert wrong == []


def each(function, *arrays):
    return np.array([function(*map(int, items)) % 2**32 for items in zip(*arrays, strict=True)])


def lanes(words, dtype):
    return words.view(dtype).reshape(THREADS, -1).astype(np.int64)


def packed(values, dtype):
    return values.astype(dtype).view(np.uint32).ravel()


def test_integer_intrinsics():
    signed = [words.view(np.int32) for words in (A, B)]
    low24 = lambda v: (v + 2**23) % 2**24 - 2**23  # noqa: E731
    picked = lambda a, b, c: sum(((b << 32 | a) >> 8 * (c >> 4 * i & 7) & 255) << 8 * i for i in range(4))  # noqa: E731
    expected = {
        "__popc(a)": each(int.bit_count, A),
        "__clz(a)": each(lambda a: 32 - a.bit_length(), A),
        "__ffs(a)": each(lambda a: (a & -a).bit_length(), A),
        "__ffsll((long long)a << 9)": each(lambda a: (a << 9 & -(a << 9)).bit_length(), A),
        "__brev(a)": each(lambda a: int(f"{a:032b}"[::-1], 2), A),
        "__mul24(a, b)": each(lambda a, b: low24(a) * low24(b), A, B),
        "__umul24(a, b)": each(lambda a, b: a % 2**24 * (b % 2**24), A, B),
        "__mulhi(a, b)": each(lambda a, b: a * b >> 32, *signed),
        "__umulhi(a, b)": each(lambda a, b: a * b >> 32, A, B),
        "__hadd((int)a, (int)b)": each(lambda a, b: a + b >> 1, *signed),
        "__urhadd(a, b)": each(lambda a, b: a + b + 1 >> 1, A, B),
        "__sad(a, b, c)": each(lambda a, b, c: abs(a - b) + c, *signed, C),
        "__byte_perm(a, b, c)": each(picked, A, B, C),
        "__funnelshift_l(a, b, t)": each(lambda a, b, t: (b << 32 | a) << t % 32 >> 32, A, B, range(THREADS)),
        "__funnelshift_rc(a, b, t)": each(lambda a, b, t: (b << 32 | a) >> min(t, 32), A, B, range(THREADS)),
        "min((int)a, b)": np.minimum(A, B),
        "max((int)a, (int)b)": np.maximum(*signed),
        "abs((short)a)": np.abs(A.astype(np.int16).astype(int)),
        "__dp4a((int)a, (int)b, (int)c)": (lanes(A, np.int8) * lanes(B, np.int8)).sum(1) + C,
        "__dp4a(a, b, c)": (lanes(A, np.uint8) * lanes(B, np.uint8)).sum(1) + C,
        "__dp2a_hi((int)a, (int)b, 0)": (lanes(A, np.int16) * lanes(B, np.int8)[:, 2:]).sum(1),
    }
    for n, s, u in ((4, np.int8, np.uint8), (2, np.int16, np.uint16)):
        expected |= {
            f"__vsub{n}(a, b)": packed(lanes(A, u) - lanes(B, u), u),
            f"__vsubss{n}(a, b)": packed(np.clip(lanes(A, s) - lanes(B, s), np.iinfo(s).min, np.iinfo(s).max), s),
            f"__vaddus{n}(a, b)": packed(np.minimum(lanes(A, u) + lanes(B, u), np.iinfo(u).max), u),
            f"__vcmpgts{n}(a, b)": packed(-1 * (lanes(A, s) > lanes(B, s)), s),
            f"__vsetne{n}(a, b)": packed(lanes(A, u) != lanes(B, u), u),
            f"__vavgu{n}(a, b)": packed(lanes(A, u) + lanes(B, u) + 1 >> 1, u),
            f"__vavgs{n}(a, b)": packed((total := lanes(A, s) + lanes(B, s)) + (total >= 0) >> 1, s),
            f"__vsadu{n}(a, b)": np.abs(lanes(A, u) - lanes(B, u)).sum(1),
        }
    assert_words(expected, A, B, C)


def test_maths():
    a, b = RANDOM.uniform(-4, 4, (2, THREADS)).astype(np.float32)
    a[:4], b[4] = [0.5, 1.5, -2.5, 3e9], np.nan
    x = np.clip(a, -4, 4).astype(float)
    expected = {
        "expf(x) + exp(x) + std::exp(x) + __expf(x)": 4 * np.exp(x),
        "pow(x, 2) + powf(2, x)": x**2 + 2**x,
        "normcdff(x)": [math.erfc(-v / math.sqrt(2)) / 2 for v in x],
        "rsqrtf(fabsf(x)) + norm3df(x, 1, 2)": np.abs(x) ** -0.5 + np.sqrt(x * x + 5),
        "(sincospif(x, &s, &c), s + 2 * c)": np.sin(np.pi * x) + 2 * np.cos(np.pi * x),
        "max(x, b)": np.fmax(x, b),
        "std::max(b, x)": np.where(b < x, x, b),
        "x < b ? x : b": np.where(x < b, x, b),
        "(s = __fmul_rn(x, x), __fmaf_rn(x, x, -s)) * 1e7f": (x * x - np.float32(x * x)) * 1e7,
        "__saturatef(b)": np.clip(np.nan_to_num(b), 0, 1),
        "__float2int_rn(a)": np.minimum(np.rint(a), 2**31),
        "__float2uint_ru(b)": np.maximum(np.ceil(np.nan_to_num(b)), 0),
        "lroundf(x)": np.trunc(x + np.copysign(0.5, x)),
        "__fadd_rn(x, 1e8f) - 1e8f": (x.astype(np.float32) + np.float32(1e8)) - np.float32(1e8),
        "(memcpy(&bits, &x, 4), bits >> 31)": x < 0,
    }
    found = computed(list(expected), "float", a, b, before="float x = fminf(a, 4), s, c; unsigned bits;")
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-5, atol=1e-6, err_msg=name)


def bfloat16(x):
    bits = np.asarray(x, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize(
    ("kind", "name", "narrow"),
    [("half", "half", lambda x: np.float16(x).astype(np.float32)), ("nv_bfloat16", "bfloat16", bfloat16)],
)
def test_narrow_floats_round_after_each_step(kind, name, narrow):
    a, b = RANDOM.uniform(-9, 9, (2, THREADS)).astype(np.float32)
    x, y = narrow(a), narrow(b)
    expected = {
        "x * y + x": narrow(narrow(x * y) + x),
        "__hfma(x, y, x)": narrow(x * y + x),
        "__hadd(x, y)": narrow(x + y),
        "__hmax(x, y)": np.maximum(x, y),
        "__hlt(x, y)": x < y,
        "__hgtu(x, y) + 2 * __hleu(x, NAN)": (x > y) + 2,
        f"(float)__float2{name}_rd(a) < a && (float)__float2{name}_ru(a) > a && fabsf(__float2{name}_rz(a)) < fabsf(a)": a
        != x,
        f"(float)__int2{name}_ru(2049) - (float)__int2{name}_rd(2049)": np.full(THREADS, 2 if name == "half" else 16),
        "hfloor(x)": np.floor(x),
        "sqrtf(fabsf(x)) == sqrtf(fabsf((float)x))": x == x,
        "__high2float(__hmul2(p, __lowhigh2highlow(p)))": narrow(x * y),
        f"__{name}22float2((p += p) - {kind}2(y, x)).x": narrow(2 * x - y),
        "__hgt2_mask(p, __lowhigh2highlow(p)) >> 16": 65535 * (y > x),
        "__shfl_xor_sync(~0u, p, 1).y": 2 * y[np.arange(THREADS) ^ 1],
    }
    before = f"{kind} x = __float2{name}(a), y = b; {kind}2 p = __floats2{name}2_rn(a, b);"
    found = computed(list(expected), "float", a, b, before=before)
    assert [name for name, value in expected.items() if (found[name] != value).any()] == []


def ballots(votes, width=32):
    return np.repeat((votes.reshape(-1, width) << np.arange(width)).sum(1), width)


def test_warp_functions():
    odd, t = SMALL % 2 == 1, np.arange(THREADS)
    expected = {
        "__shfl_sync(~0u, a, 35)": A[FIRST + 3],
        "__shfl_sync(~0u, a, -1, 8)": A[t | 7],
        "__shfl_up_sync(~0u, a, 3, 16)": A[np.where(t % 16 >= 3, t - 3, t)],
        "__shfl_down_sync(~0u, a, b)": A[np.where(LANE + SMALL < 32, t + SMALL, t)],
        "__shfl_xor_sync(~0u, a, 9, 8)": A[np.where(t & 8, t ^ 9, t)],
        "__shfl_xor_sync(~0u, (unsigned long long)a << 20, 1) >> 32": A[t ^ 1] >> 12,
        "__ballot_sync(~0u, b % 2)": ballots(odd),
        "__ballot_sync(lane < 16 ? 0xffff : 0xffff0000, b % 2)": ballots(odd) & np.where(LANE < 16, 0xFFFF, 0xFFFF0000),
        "b % 2 ? __activemask() : 0": ballots(odd) * odd,
        "__any_sync(~0u, t == 40) + 2 * __all_sync(~0u, t != 40)": np.where(t < 32, 2, 1),
        "lane < 5 ? __reduce_add_sync(31, b) : 0": (LANE < 5) * np.repeat(SMALL.reshape(2, 32)[:, :5].sum(1), 32),
        "__reduce_max_sync(~0u, a)": np.repeat(A.reshape(2, 32).max(1), 32),
        "__match_any_sync(~0u, b)": [ballots(value == SMALL)[i] for i, value in enumerate(SMALL)],
        "__syncthreads_count(b % 2) + 100 * __syncthreads_or(t == 3) + 200 * __syncthreads_and(t)": odd.sum() + 100,
    }
    assert_words(expected, A, SMALL)


@pytest.mark.parametrize("block", [(8, 8, 1), (5, 3, 3), (64, 2, 1)])
def test_a_warp_is_32_threads_in_the_order_of_their_indices(block):
    source = """__global__ void k(uint2 *out) {
        int t = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        unsigned present = __activemask();
        out[t] = make_uint2(__shfl_sync(present, t, 1), __popc(present)); }"""
    count = math.prod(block)
    wo.translate(source=source)["k"](out := np.zeros((count, 2), np.uint32), grid=block, workgroup=block)
    first = np.arange(count) // 32 * 32
    assert (out == np.stack([first + 1, np.minimum(count - first, 32)], 1)).all()


def test_a_compensated_sum_survives_in_a_struct():
    before = "float2 sum = make_float2(a + b, a), parts[1] = {sum}; struct { float2 inner; } outer = {sum};"
    a, b = np.full(THREADS, 1e8, np.float32), np.ones(THREADS, np.float32)
    found = computed(["sum.x - a", "parts[0].x - a", "outer.inner.x - a"], "float", a, b, before=before)
    assert not np.any(list(found.values()))


def test_cooperative_groups():
    t, eights, odd = np.arange(THREADS), SMALL.reshape(-1, 8), SMALL % 2
    peers = (t[:, None] // 32 == t // 32) & (odd[:, None] == odd)
    expected = {
        "block.thread_rank() + 100 * block.size() + cg::this_grid().thread_rank()": 2 * t + 6400,
        "tile.thread_rank() + 10 * tile.meta_group_rank() + 100 * tile.meta_group_size()": t % 8 + t // 8 % 4 * 10 + 400,
        "cg::reduce(warp, a, cg::plus<unsigned>())": np.repeat(SMALL.reshape(2, 32).sum(1), 32),
        "cg::reduce(tile, a, cg::greater<unsigned>())": np.repeat(eights.max(1), 8),
        "cg::reduce(tile, a, [](unsigned x, unsigned y) { return x ^ y; })": np.repeat(np.bitwise_xor.reduce(eights, 1), 8),
        "cg::inclusive_scan(tile, a)": eights.cumsum(1).ravel(),
        "cg::exclusive_scan(tile, a)": eights.cumsum(1).ravel() - SMALL,
        "tile.shfl(a, 2) + 10 * tile.shfl_down(a, 5)": SMALL[t // 8 * 8 + 2] + 10 * SMALL[np.where(t % 8 < 3, t + 5, t)],
        "tile.ballot(a % 2)": ballots(odd, 8),
        "any.thread_rank() + 100 * any.size()": t % 4 + 400,
        "alike.thread_rank() + 100 * alike.size()": (peers & (t < t[:, None])).sum(1) + 100 * peers.sum(1),
        "alike.shfl(t, 0)": peers.argmax(1),
        "cg::reduce(alike, a, cg::plus<unsigned>())": peers @ SMALL,
    }  # fmt: skip
    before = """cg::thread_block block = cg::this_thread_block(); auto warp = cg::tiled_partition<32>(block);
        cg::thread_block_tile<8> tile = cg::tiled_partition<8>(warp); cg::thread_group all = block;
        cg::thread_group any = cg::tiled_partition(all, 4); auto alike = cg::binary_partition(warp, a % 2);
        using namespace cooperative_groups; sync(block); any.sync();"""
    assert_words(expected, SMALL, before=before)


def test_atomics():
    source = """__global__ void k(int *i, unsigned *u, float *f, half *h, float2 *pair) {
        __shared__ float total;
        int t = threadIdx.x;
        if (t == 0) total = 0;
        __syncthreads();
        atomicAdd(&total, 0.5f);
        atomicSub(i, t); atomicMin(i + 1, -t); atomicMax_block(&i[2], t); atomicOr(i + 3, 1 << t % 5);
        for (int old = i[4], seen = ~old; seen != old;) { seen = old; old = atomicCAS(i + 4, seen, seen + 2); }
        atomicInc(u, 9); atomicDec(u + 1, 9); atomicXor(u + 2, t + 1);
        atomicAdd(f, t); atomicAdd(h + t % 3, __float2half(1)); atomicAdd((half2 *)h + 2, make_half2(1, 2));
        atomicAdd(pair, make_float2(1, 3));
        __syncthreads();
        atomicExch(f + 1, total);
    }"""
    arrays = [np.zeros(n, kind) for n, kind in ((5, "i4"), (3, "u4"), (2, "f4"), (6, "f2"), (2, "f4"))]
    wo.translate(source=source)["k"](*arrays, grid=THREADS, workgroup=THREADS)
    expected = [[-2016, -63, 63, 31, 128], [4, 6, 64], [2016, 32], [22, 21, 21, 0, 64, 128], [64, 192]]
    assert [array.tolist() for array in arrays] == expected


def sampled(image, x, y, filter, normalized, address):
    """As the CUDA programming guide's appendix on texture fetching defines it."""
    mode = {"clamp": "edge", "border": "constant", "wrap": "wrap", "mirror": "symmetric"}[address]
    padded = np.pad(image, [(20, 20), (20, 20), (0, 0)], mode)
    x, y = (x * image.shape[1], y * image.shape[0]) if normalized else (x, y)
    if filter == "point":
        return padded[np.floor(y).astype(int) + 20, np.floor(x).astype(int) + 20]
    (i, across), (j, down) = ((np.floor(v - 0.5).astype(int) + 20, ((v - 0.5) % 1)[:, None]) for v in (x, y))
    rows = [padded[j + step, i] * (1 - across) + padded[j + step, i + 1] * across for step in (0, 1)]
    return rows[0] * (1 - down) + rows[1] * down


def test_textures():
    source = """__global__ void k(float2 *out, cudaTextureObject_t image, const float2 *at) {
        out[threadIdx.x] = tex2D<float2>(image, at[threadIdx.x].x, at[threadIdx.x].y); }"""
    k, out = wo.translate(source=source)["k"], np.zeros((THREADS, 2), np.float32)
    image = RANDOM.integers(0, 256, (3, 5, 2), np.uint8)
    at = (RANDOM.integers(-64, 128, (THREADS, 2)) / 64 + 1 / 128).astype(np.float32)
    for filter in ("point", "linear"):
        for address, normalized in (("clamp", False), ("border", False), ("wrap", True), ("mirror", True)):
            where = at if normalized else at * 4
            k(out, wo.Texture(image, filter, normalized, address), where, grid=THREADS)
            np.testing.assert_allclose(out, sampled(image / 255, *where.T, filter, normalized, address), atol=1e-6)
    with pytest.raises(ValueError, match=r"image holds \(height, width\) texels of 8 bytes, but has shape \(3, 4\)"):
        k(out, np.zeros((3, 4), np.float32), at, grid=THREADS)


def test_surfaces_and_fetches():
    source = """__global__ void k(cudaSurfaceObject_t to, cudaTextureObject_t from) {
        int x = threadIdx.x, y = threadIdx.y;
        surf2Dwrite(tex1Dfetch<int>(from, 4 * y + x - 1), to, 4 * x, y, cudaBoundaryModeZero); }"""
    surface = np.full((2, 3), -1, np.int32)
    wo.translate(source=source)["k"](surface, wo.asarray(np.arange(1, 6, dtype=np.int32)), grid=(4, 3))
    assert surface.tolist() == [[0, 1, 2], [4, 5, 0]]


def test_layers_are_not_filtered_together():
    source = """__global__ void k(cudaSurfaceObject_t to, cudaTextureObject_t from) {
        surf2DLayeredwrite(tex2DLayered<float>(from, 0.5f, 0.25f, threadIdx.x), to, 0, 0, threadIdx.x); }"""
    k, layers = wo.translate(source=source)["k"], np.arange(8, dtype=np.float32).reshape(2, 2, 2)

    @wo.compile
    def first_rows(layers):
        k(means := wo.zeros((3, 1, 1)), wo.Texture(layers * 2, "linear", normalized=True), grid=3)
        return means

    assert first_rows(layers).numpy().ravel().tolist() == [1, 9, 9]


def test_texture_references_follow_the_parameters():
    source = """texture<uchar4, 2, cudaReadModeNormalizedFloat> colours; texture<int> numbers;
        __global__ void k(float *out) { *out = tex1Dfetch(numbers, 1) + tex2D(colours, 1, 0).z; }"""
    colours, out = np.arange(8, dtype=np.uint8).reshape(1, 2, 4), np.zeros(1, np.float32)
    wo.translate(source=source)["k"](out, colours, np.array([5, 7], np.int32), grid=1)
    assert out[0] == pytest.approx(7 + 6 / 255)


def test_complex_numbers_and_arrays():
    a, b = RANDOM.uniform(1, 4, (2, THREADS)).astype(np.float32)
    z = (a + 1j * b) ** 2 / (b - 1j) + (a - 1j * b)
    before = """cuComplex p = make_cuComplex(a, b), z = cuCaddf(cuCdivf(cuCmulf(p, p), {b, -1}), cuConjf(p));
        std::array<float, 2> parts{cuCrealf(z), 0}; parts[1] = cuCimagf(z); std::swap(parts[0], parts[1]);"""
    found = computed(["parts[0]", "parts[1]", "cuCabsf(z)"], "float", a, b, before=before)
    np.testing.assert_allclose(list(found.values()), [z.imag, z.real, abs(z)], atol=1e-5)


def test_clangs_bit_counts_which_nvrtc_lacks():
    odd = A | 8
    expected = {
        "__builtin_popcount(a)": each(int.bit_count, odd),
        "__builtin_popcountll(-1ll * a)": each(lambda a: (2**64 - a).bit_count(), odd),
        "__builtin_clz(a)": each(lambda a: 32 - a.bit_length(), odd),
        "__builtin_clzll(a)": each(lambda a: 64 - a.bit_length(), odd),
        "__builtin_ctz(a)": each(lambda a: (a & -a).bit_length() - 1, odd),
    }
    assert_words(expected, odd)


def rounded_by(expression, a, b):
    source = f"__global__ void k(float *out, const float *as, const float *bs) {{ int i = blockIdx.x * 64 + threadIdx.x; float a = as[i], b = bs[i]; out[i] = {expression}; }}"
    out = np.zeros_like(a)
    wo.translate(source=source)["k"](out, a, b, grid=a.size, workgroup=64)
    return out


WHOLES = np.arange(1, 4097, dtype=np.float32)
SPREAD = (RANDOM.uniform(1, 2, (2, 4096)) * 2.0 ** RANDOM.integers(-50, 50, (2, 4096))).astype(np.float32)


@pytest.mark.parametrize(
    ("expression", "definition"),
    [
        ("a / b", lambda a, b: a / b),
        ("(a /= -b)", lambda a, b: a / -b),
        ("a / 255.0f", lambda a, _: a / 255),
        ("__fdiv_rn(a, b)", lambda a, b: a / b),
        ("__frcp_rn(b)", lambda _, b: 1 / b),
        ("sqrtf(a)", lambda a, _: np.sqrt(a)),
        ("sqrt(a)", lambda a, _: np.sqrt(a)),
    ],
)
def test_quotients_and_roots_are_the_nearest_floats(expression, definition):
    a, b = np.hstack([SPREAD, [WHOLES, WHOLES], [WHOLES * WHOLES, WHOLES]])
    np.testing.assert_array_equal(rounded_by(expression, a, b), definition(a, b))


def test_quotients_and_roots_keep_their_special_values():
    values = np.float32([0, -0.0, 1, -4, np.inf, -np.inf, np.nan, 1e30])
    a, b = (each.ravel() for each in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(rounded_by("a / b", a, b), a / b)
        np.testing.assert_array_equal(rounded_by("sqrtf(a)", a, b), np.sqrt(a))


@pytest.mark.parametrize("expression", ["__fdividef(x[0], x[1])", "x[0] / 4", "tanhf(x[0])"])
def test_a_division_that_need_not_be_refined_stays_quick(expression):
    assert "refined" not in wo.translate(source=f"__global__ void k(float *x) {{ x[0] = {expression}; }}")["k"].wgsl


def test_remainders_and_norms_at_the_end_of_the_range():
    a = np.resize(np.float32([np.finfo(np.float32).max, 3e38, -2.9e38, 1]), THREADS)
    b = np.repeat(np.float32([1e38, 9e37, 2.0**127, 2e38]), THREADS // 4)
    np.testing.assert_array_equal(rounded_by("remainderf(a, b)", a, b), list(map(math.remainder, a, b)))
    for norm in ("norm3df(a, b, 1)", "norm4df(b, 0, 1, a)"):
        assert np.isposinf(rounded_by(norm, np.full_like(a, -np.inf), np.full_like(a, np.nan))).all()
