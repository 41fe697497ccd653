"""Pins the WGSL of the examples and the text of errors. WGPUOPS_UPDATE_SNAPSHOTS=1 rewrites the files."""

import os
from pathlib import Path

import pytest

import wgpuops as wo

SNAPSHOTS = Path(__file__).with_name("snapshots")
EXAMPLES = Path(__file__).parents[2] / "examples" / "kernels"


def assert_unchanged(name, text):
    if os.environ.get("WGPUOPS_UPDATE_SNAPSHOTS"):
        (SNAPSHOTS / name).write_text(text, encoding="utf-8")
    assert text == (SNAPSHOTS / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["saxpy.cl", "row_norm.metal", "histogram.comp"])
def test_examples(name):
    (kernel,) = wo.translate(EXAMPLES / name).kernels.values()
    assert_unchanged(f"{name}.wgsl", kernel.wgsl)


def opencl(body, before=""):
    return "opencl", f"{before}\n__kernel void k(__global int* out, int n) {{\n    {body}\n}}"


REFUSED = {
    "double": opencl("double sum = 0;"),
    "double by a macro": opencl("REAL sum = 0;", "#define REAL double"),
    "recursion": opencl("out[0] = f(n);", "int f(int x) { return x < 2 ? 1 : x * f(x - 1); }"),
    "a divergent barrier": opencl("if (get_local_id(0) < 64) barrier(1);\n\t\telse barrier(CLK_LOCAL_MEM_FENCE);"),
    "a fence between workgroups": opencl("out[1] = 1; mem_fence(CLK_GLOBAL_MEM_FENCE); atomic_inc(out);"),
    "goto": opencl("goto end; end: ;"),
    "an endless loop": opencl("for (;;) out[0]++;"),
    "a pointer as a number": opencl("out[0] = (ulong)out & 15;"),
    "a pointer into two address spaces": opencl("__local int a[2]; int b[2]; out[0] = *(n ? a : b);"),
    "a variable of the whole program": opencl("out[0] = calls++;", "int calls;"),
    "printf": opencl('printf("%d", n);'),
    "a missing define": opencl("out[0] = SCALE * n;"),
    "a missing type": opencl("FLOAT4 v = 0;"),
    "a missing include": opencl("", '#include "absent.h"'),
    "#error": opencl("", "#ifndef T\n#error T must be defined\n#endif"),
    "a missing semicolon": opencl("int a = 1\n    out[0] = a;"),
    "an unclosed comment": opencl("/* out[0] = 1;"),
    "a wrong swizzle": opencl("out[0] = ((int2)(n)).z;"),
    "vectors of two widths": opencl("int2 a = 0; int4 b = a + (int4)(n);"),
    "no such overload": opencl("out[0] = max(n);"),
    "an array of run-time length": opencl("int a[n];"),
    "a fault in a helper": opencl("out[0] = f(n);", "int f(int x, ) { return x; }"),
    "cooperative matrices": ("glsl", "#version 450\nvoid main() {\n    coopmat<float, 3, 16, 16, 2> sum;\n}"),
    "an unknown built-in": ("metal", "kernel void k(uint lane [[stage_in]]) {}"),
    "an unknown attribute": opencl("Four v = 0;", "typedef int Four __attribute__((vector_size(16)));"),
    "an ambiguous call": ("metal", "int f(long); int f(float);\nkernel void k(device int* o) { o[0] = f(1); }"),
    "a write through const": ("metal", "kernel void k(const device int* o) { o[0] = 1; }"),
    "a false assertion": ("metal", 'static_assert(sizeof(long) == 4, "why"); kernel void k() {}'),
}


def test_errors():
    texts = []
    for name, (language, source) in REFUSED.items():
        with pytest.raises(wo.TranslationError) as caught:
            translation = wo.translate(source=source, language=language)
            translation[next(iter(translation.sources))]
        texts.append(f"# {name}\n{caught.value}\n")
    assert_unchanged("errors.txt", "\n".join(texts))
