"""Each case is a small program and the numbers that it must write. `n` holds 0, 1, 2..., so nothing is folded."""

import numpy as np
import pytest

from support.backends import require_module, require_program
from support.translating import translated
from wgpuops.translator.errors import TranslationError

FRAMES = {
    "opencl": "{before}\n__kernel void k(__global int* out, __global const int* n) {{\n{body}\n}}",
    "metal": "using namespace metal;\n{before}\nkernel void k(device int* out, const device int* n) {{\n{body}\n}}",
    "glsl": "#version 450\nlayout(local_size_x = 1) in;\nlayout(binding = 0) buffer Out {{ int result[]; }};\n"
    "layout(binding = 1) readonly buffer N {{ int n[]; }};\n{before}\nvoid main() {{\n{body}\n}}",
}
CASES = {}


def case(name, language, body, expected, before=""):
    """`expected` maps expressions, evaluated in order after `body`, to their values."""
    target = "result" if language == "glsl" else "out"
    writes = "".join(f"\n{target}[{i}] = int({text});" for i, text in enumerate(expected))
    writes = writes.replace("= int(", "= (int)(") if language == "opencl" else writes
    CASES[name] = (language, FRAMES[language].format(before=before, body=body + writes), list(expected.values()))


# The preprocessor
case(
    "macros",
    "opencl",
    "int JOIN(x, 1) = 4, self = 2;\n#define self (self + 1)",
    {
        "x1": 4,
        "TWICE(TWICE(n[3]))": 12,
        "SUM(1, 2, 3)": 6,
        "self": 3,
        "JOIN(, 7)": 7,
        "APPLY(TWICE)(5)": 10,
        "PICKED": 2,
    },
    """#define JOIN(a, b) a ## b
    #define TWICE(x) ((x) + \\
                      (x))
    #define ADD3(a, b, c) (a + b + c)
    #define SUM(...) ADD3(__VA_ARGS__)
    #define APPLY(f) f
    #if defined(NOPE) || !defined TWICE
    #error not here
    #elif -7 / 2 == -3 && (0 && 1 / 0) == 0 && UNKNOWN == 0
    #define PICKED 2
    #else
    #define PICKED 3
    #endif""",
)

# Order of evaluation and control flow
case(
    "side effects",
    "opencl",
    "int a = n[1], b = 0, v[4] = {0}; v[a++] = 5; v[++a] = 6; int c = (b = n[7], b + 1), d = b = c;",
    {
        "v[1]": 5,
        "v[3]": 6,
        "d + b": 16,
        "n[0] && ++a": 0,
        "a": 3,
        "n[1] ? a++ : a--": 3,
        "+a": 4,
        "n[0] || bump(&a)": 1,
    },
    "int bump(int* x) { return ++*x; }",
)
case(
    "switch falls through",
    "opencl",
    "",
    {"f(n[0])": 111, "f(n[1])": 110, "f(n[2])": 1000, "f(n[3])": 1000, "f(n[4])": -1, "f(n[9])": 100},
    """int f(int x) { int r = 0;
        switch (x) { case 0: r += 1; case 1: r += 10; default: r += 100; break;
                     case 2: case 3: { r = 1000; break; } case 4: return -1; }
        return r; }""",
)
case(
    "loops",
    "opencl",
    """int a = 0, b = 0, c = n[3], d = 0;
    for (int i = 0, j = 10; i < j; i++, j--) { if (i == 1) continue; a += j; }
    do { if (++b == 2) continue; d++; } while (b < n[4]);
    while (c--) { int a = 100; d += a; }
    do { if (n[1]) break; d = 0; } while (0);""",
    {"a": 31, "b": 4, "c": -1, "d": 303},
)
case("names that WGSL reserves", "opencl", "int var = 1, loop = 2, select = 3, args = 4, _ = 5, __x = 6, vec4f = 7;",
     {"var + loop + args + _ + __x + vec4f": 25, "n[1] ? select : 0": 3})  # fmt: skip
case(
    "constants that WGSL would refuse",
    "opencl",
    """int zero = 0, far = 40, a[2] = {1, 2}; uint none = 0; float minus = -1.0f;
    if (n[0]) out[9] = 1 / 0 + a[2] + 1 % zero;""",
    {"(none - 1) >> 28": 15, "1 << far": 256, "INT_MAX + n[0]": 2**31 - 1, "isnan(sqrt(minus))": 1,
     "isinf(exp(100.0f))": 1, "-INT_MAX - 1": -(2**31), "0u - 1 > 5": 1},
)  # fmt: skip

# Vectors
case(
    "wide vectors",
    "opencl",
    "int16 v = vload16(0, n); int8 e = v.even * 2 + v.hi; e.s70 = e.s07; e.lo.yz = (int2)(-1, -2); v.sF = e[n[7]];",
    {"e.s0": 43, "e.s1": -1, "e.s2": -2, "e.s6": 38, "v.sf": 8, "any(v < 0)": 0, "(v > 3 ? v : -v).s2": -2},
)
case(
    "narrow integers",
    "opencl",
    "uchar4 u = (uchar4)(250, 1, 2, 3) + (uchar4)(n[10]); char c = n[13] * 10; short s = -n[1];",
    {"u.x": 4, "c": -126, "(ushort)s": 65535, "as_int(u)": 0x0D0C0B04, "convert_uchar_sat(s)": 0,
     "convert_int_rte(n[5] / 2.0f)": 2, "as_short2(n[1] << 16).y": 1, "clz((uchar)n[1])": 7},
)  # fmt: skip
case(
    "halves round at each step",
    "metal",
    "half h = half(n[2] * 1024); h += half(n[1]); half2 pair = half2(h, 1.0h) * 0.5h;",
    {"h": 2048, "pair.x": 1024, "isinf(h * h)": 1, "as_type<ushort>(pair.y)": 0x3800},
)
case(
    "matrices",
    "metal",
    "float2x3 m = float2x3(float3(n[1], 2, 3), float3(4, 5, 6)); float2x2 d(n[2]); m[1].z++; auto p = m * d + m;",
    {
        "(m * float2(1, 10)).z": 73,
        "(float3(1, 0, 1) * m).y": 11,
        "p[1][0]": 12,
        "transpose(m)[2].x": 3,
        "(p / 3)[0].y": 2,
    },
)

# Pointers
case(
    "casts of private memory",
    "opencl",
    """int4 v = (int4)(n[1], 2, 3, 4); int* p = (int*)&v; p[n[2]] = 9; int a[2][4] = {{1, 2}, {5}};
    *(int4*)a[1] += v; int* flat = &a[0][0]; ((uchar*)flat)[n[1]] = 1;""",
    {"v.z": 9, "flat[6]": 9, "a[1][0]": 6, "a[0][0]": 257, "&a[1][2] - flat": 6},
)
case(
    "pointers in and out of functions",
    "opencl",
    "int a = 1, b[3] = {4, 5, 6}; swap(&a, b + n[2]); swap(b, b + 1); __global const int* p = past(n, 3);",
    {"a": 6, "b[0]": 5, "b[2]": 1, "*p++": 4, "p[-2]": 3, "p > n": 1},
    """void swap(int* x, int* y) { int t = *x; *x = *y; *y = t; }
    __global const int* past(__global const int* p, int v) { while (*++p % v); return p + 1; }""",
)
case(
    "a pointer that chooses",
    "opencl",
    """int a[2] = {1, 2}, b[3] = {3, 4, 5}, s = 7; int* p = n[1] ? b : a; p[1] += 10; *(n[0] ? p : &s) += 1;
    out[20] = 42; __global const int* q = n[1] ? out + 20 : n;""",
    {"b[1]": 14, "a[1]": 2, "s": 8, "*q": 42, "n == out": 0},
)
case(
    "null pointers and arrays of them",
    "opencl",
    "__global const int *rows[3] = {n + 4, n + 8}, *maybe = n[0] ? n : 0; rows[0]++;",
    {"rows[n[0]][1]": 6, "!rows[2]": 1, "maybe ? *maybe : -1": -1, "get(0)": -5, "get(rows[1])": 8, "get(maybe)": -5},
    "int get(__global const int* p) { return p != NULL ? *p : -5; }",
)
case(
    "unions and structs",
    "opencl",
    "Bits u; u.f = n[1]; Pair p = {.b = {2, 3}}, q[2] = {1, 2, 3, 4}; p.b[0] += q[1].a; Pair r = p; p.a = 9;",
    {"u.bytes[3]": 0x3F, "u.high": 0x3F80, "r.b[0]": 6, "r.a": 0, "sizeof(Pair)": 12, "TABLE[n[2]]": 30},
    """typedef union { float f; uchar bytes[4]; struct { ushort low, high; }; } Bits;
    typedef struct { char a; int b[2]; } Pair; __constant int TABLE[] = {10, 20, 30};""",
)

# 64-bit integers
case(
    "64-bit indices",
    "opencl",
    """long big = (long)n[7] * 2000000000 + n[5]; ulong huge = (ulong)n[3] * 4000000000u; long sum = 0;
    for (long j = 0; j < n[4]; j++) sum += big;""",
    {"big / 2000000000": 7, "big % 1000": 5, "-big / 3000000000L": -4, "big > INT_MAX": 1, "huge / n[6]": 2000000000,
     "sum / big": 4, "-big < 0": 1, "n[big - 14000000000L]": 5, "(long)n[4] * 0x40000000 != 0": 1},
)  # fmt: skip
case(
    "a hash of the thread's id",
    "opencl",
    "size_t hash = (get_global_id(0) + n[9]) * 2654435761u;",
    {"hash % 1000": 9 * 2654435761 % 1000, "hash >> 16": 9 * 2654435761 >> 16, "-(long)hash >> 20": -22784},
)

# C++
case(
    "names that the standard library also uses",
    "metal",
    "int coord = n[3]; const device int* p = n; const device int*& same = p; same++; p += 0; Quad q = n[2];",
    {"filter(coord)": 4, "erf(half(n[1]))": 7, "step < 3": 1, "max(0.5f, float(n[0])) * 2": 1, "*p": 1, "q.w": 2},
    """int filter(int x) { return x + 1; } float erf(float x) { return 7; } enum { step };
    int max(int a, int b) { return -1; } typedef int Quad __attribute__((ext_vector_type(4)));""",
)
case(
    "templates and overloads",
    "metal",
    "",
    {"twice(n[2])": 4, "twice(float2(n[1], 2.5)).y": 5, "twice(true)": 7, "kind(1.0f)": 1, "kind(short(1))": 2,
     "power<3>(n[2])": 8, "Size<float>::value + Size<vec<int, 3>>::value": 4, "count(TABLE)": 3, "a::b::f()": 11,
     "apply<twice<int>>(n[4])": 8, "factorial(5)": 120, "only(n[1])": 1, "only(1.0f)": 2},
    """template <typename T> T twice(T x) { return x + x; }
    int twice(bool x) { return 7; }
    int kind(float) { return 1; } int kind(int) { return 2; }
    template <int N> int power(int x) { if constexpr (N == 0) return 1; else return x * power<N - 1>(x); }
    template <class T> struct Size { static constant constexpr int value = 1; };
    template <class T, int N> struct Size<vec<T, N>> { static constant constexpr int value = N; };
    template <class T, int N> int count(constant T (&a)[N]) { return N; }
    constant int TABLE[3] = {1, 2, 3};
    namespace a { int g(int x = 10) { return x; } namespace b { int f() { return g() + 1; } } }
    template <int (*f)(int)> int apply(int x) { return f(x); }
    constexpr int factorial(int x) { return x ? x * factorial(x - 1) : 1; }
    template <class T> enable_if_t<is_integral_v<T>, int> only(T) { return 1; }
    template <class T> enable_if_t<!is_integral_v<T>, int> only(T) { return 2; }""",
)  # fmt: skip
case(
    "references",
    "metal",
    "int a = 1, v[2] = {1, 2}; thread int& r = v[a]; a = 0; r += 5; both(a, a); both(v[0], v[n[1]]);"
    "set(out[20]); set(v[0]);",
    {"a": 11, "v[1]": 17, "v[0]": 3, "out[20]": 3},
    "void both(thread int& x, thread int& y) { x += 1; y += 10; } template <class T> void set(T& x) { x = 3; }",
)
case(
    "classes",
    "metal",
    "Sum s(n[2]); s.add(3).add(4); Sum t = s + Sum(1); t += 5; Reader r(n + 3); r.next(); Box<int, 2> b; b[1] = 6;",
    {
        "t.total": 15,
        "t.count": 1,
        "int(s)": 9,
        "r.next()": 4,
        "b[1] + b.size()": 8,
        "Mode::Second": 5,
        "Twice{}(n[4])": 8,
    },
    """struct Sum {
        int total, count = 1;
        Sum(int start) : total(start) {}
        thread Sum& add(int x) { total += x; this->count++; return *this; }
        void operator+=(int x) { total += x; }
        explicit operator int() const { return total; }
    };
    Sum operator+(Sum a, Sum b) { return Sum(a.total + b.total); }
    class Reader { const device int* at; public: Reader(const device int* p) : at(p) {} int next() { return *at++; } };
    template <class T, int N> struct Box {
        T items[N];
        thread T& operator[](int i) thread { return items[i]; }
        static constexpr int size() { return N; }
    };
    enum class Mode : uint { First = 4, Second };
    struct Twice { template <class T> T operator()(T x) { return 2 * x; } };""",
)
case(
    "references in structs",
    "metal",
    "int total = n[1]; Adder<int> a(total, n[5]); a.add(); a.add(); View v{out[20], n[2]}; v.cell = v.next;",
    {"total": 11, "out[20]": 3},
    """template <class T> struct Adder {
        thread T& to; const device T& amount;
        Adder<T>(thread T& to, const device T& amount) : to(to), amount(amount) {}
        void add() { this->to += amount; }
    };
    struct View { device int& cell; int start, next = start + 1; };""",
)
case(
    "loops over a range",
    "metal",
    "int a[3] = {n[1], 2, 3}, sum = 0; for (auto& x : a) x *= 2; for (const int x : a) sum += x;",
    {"sum": 12, "not n[0] and n[1]": 1, "max(n[0] > 0, n[1] > 0) + min(n[0] > 0, n[1] > 0)": 1},
)

case(
    "what C++ supplies by itself",
    "metal",
    """V<int> s(n[1]), t(s); P p{n[1]}, two[2] = {p, P{p.u++}}; Empty e; Counted c(n[1]); const P fixed{1};
    auto l = [e, c] { return 1000 * e.h() + c.v; }; auto m = l; fixed.touch();""",
    {"t.v": 1, "two[0].u": 1, "made().h()": 2, "m()": 2201, "(p, 3)": 42, "gcd(n[12], n[18])": 6, "sum(n, 4, 0)": 6,
     "fixed.calls": 1, "'\\x41' + '\\1'": 66},
    """template <class T> struct V { T v; V(T q) : v(q) {} template <class U> V(const thread V<U>& t) : v(50) {} };
    struct P { int u; mutable int calls; int operator,(int) { return 42; } void touch() const { calls++; } };
    struct Empty { int h() { return 1; } int h() const { return 2; } }; const Empty made() { return {}; }
    struct Counted { int v; Counted(int v) : v(v) {} Counted(const thread Counted& c) : v(c.v + 100) {} };
    int gcd(int p, int q) { return q == 0 ? p : gcd(q, p % q); }
    int sum(const device int* p, int left, int s) { if (left == 0) return s; return sum(p + 1, left - 1, s + *p); }""",
)  # fmt: skip

# GLSL
case(
    "arguments are read from the left",
    "glsl",
    "int x = n[1]; ivec2 v = ivec2(x, x++); mat3 m = inverse(mat3(0, n[2], 0, 4, 0, 0, 1, 0, 1)) * 8;",
    {"v.x": 1, "x + x++": 4, "m[0].y": 2, "m[1].x": 4, "m[2].y": -2, "m[2].z": 8},
)
case(
    "out parameters copy",
    "glsl",
    "int a = 1; ivec3 v = ivec3(1, 2, 3); split(n[7], v.z, a); turn(v.yx); counter++; counter++;",
    {"v.x": 2, "v.y": 1, "v.z": 3, "a": 1, "counter": 7},
    """int counter = 5;
    void split(int x, out int half_, inout int odd) { half_ = x / 2; odd *= x % 2; }
    void turn(inout ivec2 v) { v = v.yx; }""",
)
case(
    "constructors and comparisons",
    "glsl",
    "int[3] a = int[](n[1], 2, 3), b = a; P p = P(vec2(n[4]), 1); mat3 m = mat3(mat2(n[2]));",
    {"a == b": 1, "a.length()": 3, "p.at != vec2(4, 5)": 1, "ivec2(ivec4(n[9], 8, 7, 6)).y": 8, "m[1][1] + m[2][2]": 3,
     "true ^^ n[1] > 0": 0, "mix(1, 2, n[1] > 0)": 2, "bitfieldExtract(-n[2], 0, 4)": -2, "float(ivec2(n[3], 1))": 3},
    "struct P { vec2 at; int id; };",
)  # fmt: skip

case(
    "a switch is one scope",
    "opencl",
    """int t = 5, got = 0;
    switch (n[1]) { case 0:; int t = n[9]; typedef char Small; got = t; break;
    case 1: t = 2; got = (Small)(t + 256); }""",
    {"t": 5, "got": 2},
)
case(
    "a label stays with its statement",
    "opencl",
    "int a = 0, b = 0; if (n[0]) here: a = 5; while (b < 3) again: b++; { last: }",
    {"a": 0, "b": 3},
)
case(
    "unsigned preprocessor arithmetic",
    "opencl",
    "",
    {"UNSIGNED": 1, "SIGNED": 1},
    """#if ~0u > 0xffff && -1 > 0u && (1 ? -1 : 0u) > 0 && -2u / 2 == 0x7fffffffffffffff && 0xffffffffffffffff == -1
    #define UNSIGNED 1
    #endif
    #if -1 < 0 && (-8 >> 1u) == -4 && (1u > 0) - 2 < 0 && !0u - 2 < 0 && (1 ? 1 : 1 / 0)
    #define SIGNED 1
    #endif""",
)
case(
    "both sides give a recursive constexpr its type",
    "metal",
    "",
    {"10 * last(0)": 5, "10 * last(3)": 5, "100 * halved(2)": 12},
    """constexpr float last(int n) { return n > 0 ? last(n - 1) : (n == 0 ? 1 : 2.0f) / 2; }
    constexpr float halved(int n) { return (n > 0 ? halved(n - 1) : 1) / 2; }""",
)


def test_default_layouts_add_up():
    source = """#version 450
    layout(local_size_x = 1) in; layout(std140) buffer; layout(column_major) buffer;
    layout(binding = 0) buffer Spaced { int spaced[2]; };
    void main() { spaced[1] = 7; }"""
    out = np.zeros(8, np.int32)
    translated("glsl", source)(out, grid=1)
    assert out.tolist() == [0, 0, 0, 0, 7, 0, 0, 0]


def test_blocks_on_one_binding_must_agree_on_where_things_lie():
    before = "layout(std140, binding = 1) readonly buffer Spaced { int spaced[4]; };"
    with pytest.raises(TranslationError, match="another layout"):
        translated("glsl", FRAMES["glsl"].format(before=before, body="result[0] = spaced[1];"))


def test_row_major_matrices():
    source = """#version 450
    layout(local_size_x = 1) in; layout(row_major) buffer; struct S { mat2 inner; };
    layout(std430, binding = 0) buffer M { mat3x2 m; layout(column_major) mat2 c; S s; };
    layout(push_constant, row_major) uniform P { mat2 p; };
    void main() { m[2] = m * vec3(1, 10, 100); c = mat2(m); s.inner[0][1] = p[1][0]; }"""
    data = np.arange(16, dtype=np.float32)
    translated("glsl", source)(data, np.float32([1, 2, 3, 4]).tobytes(), grid=1)
    assert data.tolist() == [0, 1, 210, 3, 4, 5, 654, 7, 0, 4, 1, 5, 12, 13, 2, 15]


@pytest.mark.parametrize(("language", "source", "expected"), CASES.values(), ids=CASES)
def test_program(language, source, expected):
    out = np.zeros(32, np.int32)
    translated(language, source)(out, np.arange(32, dtype=np.int32), grid=1)
    assert out[: len(expected)].tolist() == expected


@pytest.mark.slow
def test_other_compilers_accept_them():
    require_module("playwright")
    require_program("naga")
    from tools.corpus.compilers import chromium, naga

    shaders = [translated(language, source).wgsl for language, source, _ in CASES.values()]
    assert dict(zip(CASES, naga(shaders), strict=True)) == dict.fromkeys(CASES)
    assert dict(zip(CASES, chromium(shaders), strict=True)) == dict.fromkeys(CASES)
