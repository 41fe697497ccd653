"""A string literal has no value in WGSL, but it has a size."""

import numpy as np
import pytest

import wgpuops as wo
from support.translating import run

FRAMES = {
    "cuda": "__global__ void k(int* out) {{ {} }}",
    "metal": "kernel void k(device int* out) {{ {} }}",
    "opencl": "__kernel void k(__global int* out) {{ {} }}",
}
MACROS = """#define QUOTE(x) #x
#define EXPANDED(x) QUOTE(x)
#define ONE 1
#define EMPTY
#define PLUS(a, b) a+b
#define APART(a, b) < a>b
"""
SIZES = {
    '"hello world!"': 13,
    '("")': 1,
    '1 ? "ab" : "cdef"': 8,
    '"ab" "cde"': 6,
    r'"\1" "2" "\x4" "1"': 5,
    r'"\a\n\\\"\101\0\?"': 8,
    '"é"': 3,
    '"a\\\nb"': 3,
    "QUOTE(alpha_beta)": len("alpha_beta") + 1,
    "QUOTE(  a   +\nb )": len("a + b") + 1,
    r"""QUOTE("a\n" '\\')""": len(r""""a\n" '\\'""") + 1,
    "EXPANDED(2*ONE)": len("2*1") + 1,
    "EXPANDED((PLUS( 1, 2)))": len("(1+2)") + 1,
    "EXPANDED(a EMPTY+b)": len("a +b") + 1,
    "EXPANDED(APART(,x))": len("< >x") + 1,
}


def ints(language, before, expressions, body=""):
    stores = "".join(f"out[{i}] = {each};\n" for i, each in enumerate(expressions))
    found = run(language, before + FRAMES[language].format(body + stores), size=len(expressions), dtype=np.int32)
    return dict(zip(expressions, found.tolist(), strict=True))


@pytest.mark.parametrize("language", FRAMES)
def test_a_literal_is_as_large_as_its_bytes_and_a_zero(language):
    expected = {f"sizeof({text})": size for text, size in SIZES.items()}
    assert ints(language, MACROS, expected) == expected


def test_a_reference_keeps_the_size_and_a_pointer_does_not():
    before = """template <int N> __device__ int length(const char (&text)[N]) { return N - 1; }
    template <class T> __device__ int by_reference(const T& text) { return sizeof(text); }
    template <class T> __device__ int by_value(T text) { return sizeof(text); }
    __device__ int ignoring(const char* text, int n) { return n + sizeof(text); }
    """
    expected = {
        'length("abc")': 3,
        'by_reference("abcd")': 5,
        'by_value("abcd")': 8,
        'ignoring("abcd", 1) + ignoring(__FILE__, 1) + ignoring(R"(\\)", 1)': 27,
        'sizeof(decltype("ab"))': 3,
        "sizeof(bound)": 6,
    }
    assert ints("cuda", before, expected, 'const auto& bound = "hello";') == expected


@pytest.mark.parametrize("text", ["__FILE__", "__func__", "__PRETTY_FUNCTION__", '"a" R"(b)"', r'"\u00e9"'])
def test_a_size_that_is_not_known_is_refused(text):
    with pytest.raises(wo.TranslationError, match="size of this string is not known"):
        ints("cuda", "", [f"sizeof({text})"])


def test_characters_are_read_through_an_array():
    with pytest.raises(wo.TranslationError, match="put it in an array of char"):
        ints("cuda", "", ['"abc"[threadIdx.x]'])
    assert ints("cuda", "", ["a[threadIdx.x + 1]"], 'const char a[] = "abc";') == {"a[threadIdx.x + 1]": ord("b")}
