"""Seeded cases that test a language's rules against its own compiler, hundreds to a compile.

A case is one line that defines `int case_N(int one)`. Each candidate of an overload set returns its own number. `one`
is 1, read from a buffer, so that not everything is folded. `$` marks a function that CUDA calls `__device__`. What
the compiler rejects must be refused, and what it accepts must match or be refused.
"""

# A case's source stays on one line, so that the compiler's errors say which case they are about.
# ruff: noqa: E501

import random
import re
import subprocess
import tempfile
from collections import Counter

import numpy as np

import wgpuops as wo
from wgpuops.crosscheck import backends

INTEGERS = ["bool", "char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"]
EDGES = [0, 1, 2, 7, 127, 200, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**40 + 3, 2**63 - 1, 2**63, 2**64 - 1]
# What clang needs to read a Metal case, none of which names a vector.
PRELUDE = """typedef unsigned char uchar; typedef unsigned short ushort; typedef unsigned uint; typedef unsigned long ulong;
template <bool B, class T = void> struct enable_if {}; template <class T> struct enable_if<true, T> { using type = T; };
template <bool B, class T = void> using enable_if_t = typename enable_if<B, T>::type;
template <class A, class B> constexpr bool is_same_v = __is_same(A, B);
template <class T> constexpr bool is_integral_v = __is_integral(T);
#define thread
#define constant
"""
# And a CUDA case, with the alignments that CUDA's programming guide lists.
CUDA_PRELUDE = """#define __device__
typedef unsigned long size_t; typedef long int64_t; typedef signed char int8_t;
#define VECTORS(n, T, two, four) struct n##1 { T x; }; struct alignas(two) n##2 { T x, y; }; struct n##3 { T x, y, z; }; struct alignas(four) n##4 { T x, y, z, w; };
VECTORS(char, signed char, 2, 4) VECTORS(uchar, uchar, 2, 4) VECTORS(short, short, 4, 8) VECTORS(ushort, ushort, 4, 8)
VECTORS(int, int, 8, 16) VECTORS(uint, uint, 8, 16) VECTORS(float, float, 8, 16) VECTORS(longlong, long long, 16, 16)
"""


class Writer:
    def __init__(self, language, seed):
        self.language, self.random = language, random.Random(seed)
        self.pick = self.random.choice

    def some(self, options, least, most):
        return self.random.sample(options, self.random.randint(least, most))

    def case(self, number):
        kinds = {
            "metal": [self.overloads, self.overloads, self.templates, self.specialisations, self.members,
                      self.constructors, self.enums, self.references, self.packs, self.lookups, self.layouts, self.integers],
            "cuda": [self.overloads, self.templates, self.specialisations, self.members, self.constructors, self.enums,
                     self.references, self.packs, self.lookups, self.layouts, self.integers, self.numbers, self.numbers,
                     self.vectors, self.vectors],
            "opencl": [self.layouts, self.integers, self.integers],
            "glsl": [self.integers, self.integers, self.order],
        }[self.language]  # fmt: skip
        before, body = self.pick(kinds)()
        text = re.sub(r"@(\w+)", rf"\1_{number}", f"{before} $int @case(int one) {{ {body} }}")
        return (
            text.replace("$", "__device__ ").replace("thread ", "")
            if self.language == "cuda"
            else text.replace("$", "")
        )

    CLASSES = (
        "struct @B { int p; }; struct @D : @B { int q; }; struct @W { int p; $@W(int v) : p(v) {} };"
        "struct @C { $operator short() const { return 3; } }; enum @E { @e0, @e1 }; enum class @F : char { a };"
        "enum @U : uchar { @u0 }; template <class T> struct @X { T v; };"
    )
    LOCALS = "int i = one; const int c = one; int a[2] = {}; @B b = {}; @D d = {}; const @D k = {}; @X<int> x = {};"
    ARGUMENTS = (
        *(f"({each})one" for each in INTEGERS), "1.5f", "i", "c", "0", "'a'", "a", "&i", "&c", "b", "d", "k", "&d", "x",
        "@C()", "@e1", "@F::a", "@u0", "@D()", "nullptr", "i++", "++i", "one ? i : a[0]", "+@u0", "one & one > 0", "d.p", "k.q",
    )  # fmt: skip
    PARAMETERS = (
        *INTEGERS, "float", "thread int&", "const thread int&", "thread int&&", "const thread long&", "thread int*",
        "const thread int*", "thread void*", "@B", "const thread @B&", "thread @D&", "thread @B*", "@W", "@E", "@F",
    )  # fmt: skip
    PATTERNS = (
        "T", "thread T&", "const thread T&", "thread T&&", "thread T*", "const thread T*", "@X<T>", "const thread @X<T>&",
    )  # fmt: skip

    def overloads(self):
        count = self.pick([1, 1, 2])
        lists = {
            tuple(self.pick(self.PARAMETERS) for _ in range(count)) for _ in range(self.random.randint(2, 7) * count)
        }
        declared = (f"$int @f({', '.join(each)}) {{ return {n}; }}" for n, each in enumerate(sorted(lists), 1))
        arguments = ", ".join(self.pick(self.ARGUMENTS) for _ in range(count))
        return self.CLASSES + " ".join(declared), f"{self.LOCALS} return @f({arguments});"

    def templates(self):
        conditions = ["int"] * 3 + [
            f"enable_if_t<{x}, int>" for x in ("sizeof(T) == 4", "is_integral_v<T>", "sizeof(T) < 4")
        ]
        value = (
            "10 * is_same_v<T, int> + 20 * is_same_v<T, const int> + 40 * is_same_v<T, thread int&> + 100 * sizeof(T)"
        )
        declared = [
            f"template <class T> ${self.pick(conditions)} @f({each}) {{ return {n} + {value}; }}"
            for n, each in enumerate(self.some(self.PATTERNS, 1, 3))
        ]
        declared += [
            f"$int @f({each}) {{ return -{n}; }}" for n, each in enumerate(self.some(self.PARAMETERS, 0, 2), 1)
        ]
        if self.random.random() < 0.3:
            declared.insert(
                0, "template <class T> $int @f(T, int = 0) { return 7; } template <> $int @f(int, int) { return 8; }"
            )
        given = self.pick(["", "", "", "<int>", "<long>", "<>"])
        return self.CLASSES + " ".join(declared), f"{self.LOCALS} return @f{given}({self.pick(self.ARGUMENTS)});"

    def specialisations(self):
        patterns = ["T, T", "T, int", "thread T*, T", "const T, int", "@X<T>, T", "int, T", "T, @X<T>", "thread T&, int",
                    "T, enable_if_t<sizeof(T) == 4, int>", "T[2], int"]  # fmt: skip
        declared = [
            f"template <class T> struct @S<{each}> {{ enum {{ v = {n} }}; }};"
            for n, each in enumerate(self.some(patterns, 1, 4), 1)
        ]
        declared += ["template <> struct @S<int, int> { enum { v = 9 }; };"] * (self.random.random() < 0.3)
        first = self.pick(["int", "const int", "char", "thread int*", "@X<int>", "const char", "thread int&", "int[2]"])
        second = self.pick(["", "", ", int", ", char", ", @X<int>"])
        primary = (
            "template <class T> struct @X { T v; }; template <class T, class U = int> struct @S { enum { v = 0 }; };"
        )
        return primary + " ".join(declared), f"return @S<{first}{second}>::v;"

    def members(self):
        own = ["$int g() { return 1; }", "$int g() const { return 2; }", "$int g(int) { return 3; }", "using @B::g;",
               "int p = 40;", "private: $int g(float) { return 4; } public:", "$int g(long) const;"]  # fmt: skip
        chosen = self.some(own, 0, 4)
        outside = "$int @D::g(long v) const { return 5 + p; }" * ("$int g(long) const;" in chosen)
        base = "struct @B { int p = 20; $int g() const { return 6 + p; } $int g(char) { return 7; } };"
        call = f"{self.pick(['d', 'k', '@D()', '((thread @B&)d)'])}.{self.pick(['', '', '@B::'])}g({self.pick(['', 'one', '1L', '1.f', 'char(1)'])})"
        return (
            f"{base} struct @D : @B {{ {' '.join(chosen)} }}; {outside}",
            f"@D d; const @D k = d; return {call} + 100 * d.p;",
        )

    def constructors(self):
        own = ["$@S(const thread @S& s) : p(s.p + 100) {}", "$@S(thread @S& s) : p(s.p + 200) {}", "$@S() : @S(9) {}",
               "$explicit @S(float) : p(-1) {}", "$thread @S& operator=(const thread @S& s) { p = s.p + 1000; return *this; }",
               "$@S(int a, int b) : q(a), p(b) {}", "$operator int() const { return p + 3; }",
               "$int operator+(long) const { return 77; }"]  # fmt: skip
        before = f"struct @S {{ int p; int q = p + 1; $@S(int v) : p(v) {{}} {' '.join(self.some(own, 1, 6))} }};"
        before += "struct @H { @S s; }; $int @f(@S s) { return s.p; } $@S @make(int v) { @S s(v); return s; }"
        steps = ["@S t = s;", "@S t(s);", "@S t = 1.5f;", "@S t(1.5f);", "@S t{one, 2};", "@S t;", "@S t = @make(4);",
                 "@S t(0); t = s;", "@H h{s}; @H g = h; @S t = g.s;", "@H h{1}, g{2}; g = h; thread @S& t = g.s;",
                 "@S t = @f(s);", "@S t = s + 1;", "@S t = one ? s : @S(2);", "@S a[2]; @S t = a[one];"]  # fmt: skip
        return before, f"@S s(one + 2); {self.pick(steps)} return t.p + 10000 * t.q;"

    def enums(self):
        fixed, value = (
            self.pick(["", "", ": uint", ": char", ": long", ": uchar"]),
            self.pick([-1, 1, 100, 2**31, 2**33]),
        )
        uses = [
            "sizeof(@E)",
            "-one < @b",
            "(@b - 200 > 0) + sizeof(+@b)",
            "@f(@b)",
            "@f(@a | @b)",
            "@b >> 1",
            "@E(one) == @a",
        ]
        before = f"enum @E {fixed} {{ @a = {value}, @b }};"
        before += " ".join(
            f"$int @f({each}) {{ return {n}; }}"
            for n, each in enumerate(self.some(["int", "uint", "long", "char", "@E"], 1, 3))
        )
        return before, f"return {self.pick(uses)};"

    def references(self):
        kinds = ["int", "thread int&", "const thread int&", "const thread long&"]
        before = f"$int @f(thread int& x, {self.pick(kinds)} y) {{ x += 10; return y; }}"
        before += "$thread int& @larger(thread int& x, thread int& y) { if (x > y) return x; return y; }"
        before += "$void @step(thread int*& p) { p++; } $int @down(int n, int sum) { if (n == 0) return sum; return @down(n - 1, sum + n); }"
        places = ["i", "a[0]", "a[one]", "(one ? i : a[1])", "@larger(i, a[0])", "(i = 4)", "*p", "r"]
        bound = f"{self.pick(['auto', 'thread auto&', 'const thread auto&', 'thread auto&&', 'decltype(r)'])} t = {self.pick(places)};"
        captured = f"auto g = [{self.pick(['=', '&', '=, &i', '&, i'])}](auto n) {{ return i + a[1] + n; }};"
        steps = self.some(["i += 3;", "a[1] *= 2;", "@step(p);", "r++;", "i += @down(a[0], 0);"], 1, 4)
        call = f"int v = @f({self.pick(places[:5])}, {self.pick(places[:5])});"
        start = "int i = one, a[2] = {2, 3}; thread int* p = a; thread int& r = a[0];"
        return before, f"{start} {bound} {captured} {' '.join(steps)} {call} return v + 100 * t + 10000 * g(*p);"

    def packs(self):
        folds = [
            "(v - ...)",
            "(... - v)",
            "(100 - ... - v)",
            "(v - ... - 100)",
            "sizeof...(T) + (sizeof(T) + ... + 0)",
            "@g(v * 2 ...)",
        ]
        before = (
            "$int @g() { return 0; } template <class T, class... R> $int @g(T v, R... r) { return v + 10 * @g(r...); }"
        )
        before += f"template <class... T> $int @f(T... v) {{ return {self.pick(folds)}; }}"
        before += self.pick(
            [
                "",
                "template <class T> $int @f(T) { return -5; }",
                "template <class T, class... R> $int @f(T, T, R...) { return -6; }",
            ]
        )
        before += "$int @twice(int v) { return 2 * v; } $int @twice(float) { return 0; } template <int (*F)(int)> $int @apply(int v) { return F(v); }"
        return before, f"return @apply<@twice>(@f({', '.join(self.some(['one', '2', 'char(3)', '4L', '5'], 0, 4))}));"

    def lookups(self):
        parts = ["$int @g(float) { return 1; }", "$int @g(int) { return 2; }", "namespace @n { $int @g(long) { return 3; } }",
                 "using namespace @n;", "namespace @n { $int @g(@S) { return 4; } }", "$int @g(@n::@S, int = 0) { return 5; }"]  # fmt: skip
        argument = self.pick(["1", "1L", "v", "v"])
        caller = f"{self.pick(['template <class T> $int @u(T v)', '$int @u(int v)', '$int @u(@n::@S v)'])} {{ return @g({argument}); }}"
        chosen = self.some(parts, 2, 5)
        chosen.insert(self.random.randint(1, len(chosen)), caller)
        return "namespace @n { struct @S {}; } " + " ".join(chosen), f"return @u({self.pick(['one', '@n::@S()'])});"

    def layouts(self):
        marks = ["", "", "", "__attribute__((packed))", "__attribute__((aligned(8)))"]
        kinds = ["char", "uchar", "short", "int", "uint", "long", "@wide", "@pair"]
        members = [(self.pick(kinds), f"m{n}") for n in range(self.random.randint(2, 4))]
        before = f"typedef short @wide __attribute__((aligned({self.pick([1, 4, 16])}))); typedef short @pair[3];"
        inside = " ".join(f"{kind} {name} {self.pick(marks)};" for kind, name in members)
        before += f"typedef {self.pick(['struct', 'struct', 'union'])} {self.pick(marks)} {{ {inside} }} @S;"
        kind, name = self.pick(members)
        place, pointer = f"u.s[one].{name}{'[2]' * (kind == '@pair')}", "thread " * (self.language == "metal")
        before += "typedef union { uchar bytes[2 * sizeof(@S)]; @S s[2]; } @V;"
        body = f"@V u; for (int i = 0; i < sizeof(u); i++) u.bytes[i] = i * 7; long v = {place}; {place} = 0x0102030405060708L;"
        body += f"uint h = v ^ v >> 32; for (int i = 0; i < sizeof(u); i++) h = h * 3 + (({pointer}uchar*)&u)[i]; return h + sizeof(@S);"
        return before, body

    def integer(self, depth):
        glsl = self.language == "glsl"
        kind = self.pick(
            ["int", "uint", "int64_t", "uint64_t", "int16_t", "uint8_t"] if glsl else [*INTEGERS, "long", "ulong"]
        )
        cast = (lambda text: f"{kind}({text})") if glsl else (lambda text: f"(({kind})({text}))")
        if depth == 0:
            number = f"{self.pick(EDGES)}UL"
            return self.pick([cast(number), cast(f"{number} * {'uint' * glsl}(one)"), cast("-one"), cast("v"), "v"])
        x, y = self.integer(depth - 1), self.integer(self.random.randrange(depth))
        wide = self.pick(["uint64_t", "uint"] if glsl else ["ulong", "uint"])
        unsigned = f"{wide}({x})" if glsl else f"(({wide}){x})"
        # Mesa 22 misjudges the original's signed 64-bit comparisons of widened ints.
        truth, compared = ("int", f"uint64_t({x})") if glsl else ("", x)
        # Signed overflow, a division by zero and a long shift are undefined.
        options = [f"({unsigned} {symbol} {y})" for symbol in "&|^"] + [
            f"{truth}({compared} {symbol} {y})" for symbol in ("<", ">=", "==")
        ]
        options += [f"({'uint64_t' if glsl else '(ulong)'}({x}) {symbol} {y})" for symbol in "+-*"]
        options += [
            f"({x} / ({y} & 0x7f | 2))",
            f"({unsigned} % ({y} & 0x7fff | 1))",
            f"({unsigned} / ({y} | 1))" if "64" in wide or wide == "ulong" else x,
        ]
        options += [
            f"({unsigned} {self.pick(['<<', '>>'])} ({y} & {31 if wide == 'uint' else 63}))",
            f"({x} >> {self.random.randrange(8)})",
        ]
        options += [cast(x), cast(x), f"(one > 0 ? {x} : {y})" if not glsl else cast(y), f"(~{x})"]
        options += [] if glsl else [f"({x} % ({y} & 0x7f | 2))", f"((long)((float)({x} >> 2) / 4))"]
        return self.pick(options)

    def integers(self):
        whole = "uint64_t" if self.language == "glsl" else "ulong"
        kind = self.pick([whole, "int64_t" if self.language == "glsl" else "long", "int"])
        cast = (lambda to, text: f"{to}({text})") if self.language == "glsl" else (lambda to, text: f"({to})({text})")
        again = self.pick(
            [
                "",
                f"v = {cast(kind, self.integer(1))};",
                f"for ({whole} i = 0; i < 2; i++) v = {cast(kind, self.integer(1))};",
            ]
        )
        start = cast(kind, f"one * {self.pick([1, -3, 70000])}")
        result = self.pick([cast("int", "r"), cast("int", "r ^ r >> 32")])
        return (
            "",
            f"{kind} v = {start}; {again} {whole} r = {cast(whole, self.integer(self.pick([1, 2, 3])))}; return {result};",
        )

    def numbers(self):
        """The types that CUDA has and Metal lacks. No candidate names its double, which would be refused."""
        kinds = [
            "int",
            "unsigned",
            "long",
            "unsigned long",
            "long long",
            "unsigned long long",
            "float",
            "signed char",
            "char",
        ]
        values = [
            "one",
            "1u",
            "1L",
            "1UL",
            "1LL",
            "1ULL",
            "0x100000000",
            "(size_t)one",
            "(int64_t)one",
            "(int8_t)one",
            "1.5f",
            "0.5",
        ]
        x, y = self.pick(values), self.pick(values)
        value = self.pick([x, f"{x} + {y}", f"(one ? {x} : {y})", f"-{x} * {y}"])
        declared = " ".join(f"$int @f({each}) {{ return {n}; }}" for n, each in enumerate(self.some(kinds, 1, 4), 1))
        same = f"is_same_v<decltype({value}), {self.pick([*kinds, 'double'])}>"
        rounded = f"(int)(one * {self.pick(['2.5f', '7.0f'])} * {self.pick(['0.5', '(1.0 + 1e-9 - 1.0) * 1.25e9', '1e-3'])} + 0.1)"
        return (
            declared,
            f"return {self.pick([f'@f({value})', f'@f({value})', same])} + 10 * sizeof({value}) + 100 * {rounded};",
        )

    def vectors(self):
        lane, width = (
            self.pick(["char", "uchar", "short", "ushort", "int", "uint", "float", "longlong"]),
            self.random.randint(1, 4),
        )
        kind, last = f"{lane}{width}", "xyzw"[width - 1]
        operators = [f"${kind} operator+({kind} a, @T b) {{ a.{last} += b.v; return a; }}", f"$void operator*=({kind}& a, @T b) {{ a.x *= b.v; }}",
                     f"$int operator-(const {kind}& a, @T) {{ return a.{last}; }}"]  # fmt: skip
        before = f"struct @T {{ int v; }}; struct @S {{ char c; {kind} v; short s; }}; {' '.join(self.some(operators, 1, 3))}"
        start = self.pick([f"{kind} v = {{{', '.join('5678'[:width])}}};", f"{kind} v = {{9}};", f"{kind} v{{}};"])
        steps = ["v = v + @T{one};", "v *= @T{3};", "v.x = v - @T{};", f"v.{last} += 100 * one;", "s[one].v = v; v.x = 0; v = s[1].v;",
                 "((decltype(v.x)*)&v)[0]++;", "auto& r = v.x; r += 2;", "v = one ? v : s[0].v;", "v.w = 1;",
                 self.pick(["v = v + v;", "v.x = v.xx.x;", "v = 1;", "v.x = v[0];", "v.x = v.r;"])]  # fmt: skip
        body = f"@S s[2] = {{}}; {start} {' '.join(self.some(steps, 1, 3))}"
        return before, f"{body} return v.x + 7 * v.{last} + 1000 * sizeof(@S) + 100000 * alignof({kind});"

    def order(self):
        before = (
            "int @n; int @next() { return ++@n; } $int @f(int a, inout int b, int c) { b += 5; return a + 10 * c; }"
        )
        terms = [self.pick(["@n", "@next()", "@n++", "a[@n & 3]", "(@n += 2)"]) for _ in range(3)]
        steps = [
            "a[{} & 3] = {} + 10 * {};",
            "a[0] = ivec3({}, {}, {}).x;",
            "a[1] = @f({}, a[{} & 3], {});",
            "a[2] = {} - {} * {};",
        ]
        return (
            before,
            f"@n = one; int a[4] = int[](1, 2, 3, 4); {self.pick(steps).format(*terms)} return a[0] + 7 * a[1] + 49 * a[2] + 343 * a[3];",
        )


def program(language, cases, kernels):
    """`kernels` maps each kernel's name to the numbers of the cases that it runs."""
    head = {
        "opencl": "kernel void {}(global int* results, global const int* ones)",
        "metal": "kernel void {}(device int* results, const device int* ones)",
        "cuda": "__global__ void {}(int* results, const int* ones)",
        "glsl": "void main()",
    }[language]
    start = {
        "opencl": "",
        "cuda": "#include <type_traits>\nusing namespace std; typedef unsigned char uchar;\n",
        "metal": "#include <metal_stdlib>\nusing namespace metal;\n",
        "glsl": "#version 450\n#extension GL_EXT_shader_explicit_arithmetic_types : require\nlayout(local_size_x = 1) in;\n"
        "layout(binding = 0) buffer R { int results[]; }; layout(binding = 1) readonly buffer O { int ones[]; };\n",
    }[language]
    bodies = (
        f"{head.format(name)} {{ {' '.join(f'results[{n}] = case_{n}(ones[0]);' for n in numbers)} }}"
        for name, numbers in kernels.items()
    )
    return start + "\n".join([*cases.values(), *bodies]) + "\n"


def rejected_by_clang(clang, cases):
    """The numbers of the Metal or CUDA cases that are not valid C++."""
    source = PRELUDE + CUDA_PRELUDE + "#line 1\n" + "\n".join(cases.values())
    command = [clang, "-xc++", "-std=c++17", "-fsyntax-only", "-w", "-ferror-limit=0", "-fno-caret-diagnostics", "-"]
    errors = subprocess.run(command, input=source, capture_output=True, text=True).stderr
    return {int(line) - 1 for line in re.findall(r"^<stdin>:(\d+):\d+: error", errors, re.MULTILINE)}


def run_by_clang(clang, cases):
    calls = " ".join(f'printf("%d ", case_{n}(count));' for n in cases)
    main = f'extern "C" int printf(const char*, ...); int main(int count, char**) {{ {calls} }}'
    with tempfile.TemporaryDirectory() as folder:
        command = [clang, "-xc++", "-std=c++17", "-fsigned-char", "-w", "-o", f"{folder}/cases", "-"]
        subprocess.run(command, input="\n".join([PRELUDE, CUDA_PRELUDE, *cases.values(), main]), text=True, check=True)
        return dict(zip(cases, map(int, subprocess.check_output([f"{folder}/cases"]).split()), strict=True))


def generated(language, seed, count):
    writer = Writer(language, seed)
    return {n: writer.case(n) for n in range(count)}


def _arrays(cases):
    return [np.zeros(max(cases) + 1, np.int32), np.ones(1, np.int32)]


def answers(language, cases, clang=None):
    """What the language's own compiler makes of each case that it accepts."""
    invalid = rejected_by_clang(clang, cases) if clang else set()
    valid = {n: case for n, case in cases.items() if n not in invalid}
    if language == "cuda":
        return run_by_clang(clang, valid)
    original = backends.Program.of(language, program(language, valid, {"k": valid}))
    results = backends.run(original, "main" if language == "glsl" else "k", _arrays(cases), grid=1, workgroup=1)
    return {n: int(results.arrays[0][n]) for n in valid}


def judge(language, cases, expected):
    """How many cases are compared, refused and invalid; and each that differs or should have been refused.

    Only C++ may be refused, so each of those is first tried by itself.
    """
    accepted = set(cases)
    if language in ("metal", "cuda"):
        alone = wo.translate(source=program(language, cases, {f"k{n}": [n] for n in cases}), language=language)
        accepted = {int(name[1:]) for name in alone.kernels}
    faults = [f"accepted: {cases[n]}" for n in sorted(accepted - expected.keys())]
    compared, arrays = sorted(accepted & expected.keys()), _arrays(cases)
    for start in range(0, len(compared), 25):  # a driver's compile time grows faster than the shader
        part = {n: cases[n] for n in compared[start : start + 25]}
        translation = wo.translate(source=program(language, part, {"k": part}), language=language)
        translation["main" if language == "glsl" else "k"](*arrays, grid=1, workgroup=1)
    faults += [f"{arrays[0][n]}, not {expected[n]}: {cases[n]}" for n in compared if arrays[0][n] != expected[n]]
    refused = len(expected) - len(compared)
    return Counter(compared=len(compared), invalid=len(cases) - len(expected), refused=refused), faults
