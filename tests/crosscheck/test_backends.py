"""What every backend promises, on the same small kernels written in each language."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from support.original_backends import require_backend
from wgpuops.crosscheck import backends

# Each computes y[i + shift] = FACTOR * (p.a * x[i] + p.b.y) for i < p.n. A negative n never ends.
SOURCES = {
    "opencl": """
        typedef struct { int n; float a; float2 b; } Params;
        __kernel void affine(__global const float* x, __global volatile float* y, Params p, int shift) {
            int i = get_global_id(0);
            while (p.n < 0) y[0] = 1;
            if (i < p.n) y[i + shift] = FACTOR * (p.a * x[i] + p.b.y);
        }""",
    "metal": """
        #include <metal_stdlib>
        using namespace metal;
        struct Params { int n; float a; float2 b; };
        kernel void affine(constant int& shift [[buffer(3)]], const device float* x [[buffer(0)]],
                           device volatile float* y [[buffer(1)]], constant Params& p [[buffer(2)]],
                           uint id [[thread_position_in_grid]]) {
            int i = id;
            while (p.n < 0) y[0] = 1;
            if (i < p.n) y[i + shift] = FACTOR * (p.a * x[i] + p.b.y);
        }""",
    "glsl": """#version 450
        layout(binding = 1) buffer Y { float data[]; } y;
        layout(binding = 0) readonly buffer X { float data[]; } x;
        layout(binding = 2) uniform Params { int n; float a; vec2 b; } p;
        layout(push_constant) uniform Push { int shift; };
        void main() {
            int i = int(gl_GlobalInvocationID.x);
            if (i < p.n) y.data[i + shift] = FACTOR * (p.a * x.data[i] + p.b.y);
        }""",
}
X = np.arange(5, dtype=np.float32)
PARAMS = {"n": 5, "a": 3.0, "b": (0, 0.5)}
EXPECTED = [1, 7, 13, 19, 25]


@pytest.fixture(params=SOURCES)
def language(request):
    require_backend(request.param)
    return request.param


def affine(language, x=X, y=None, params=PARAMS, shift=0, **options):
    program = backends.Program.of(language, SOURCES[language], {"FACTOR": 2})
    y = np.zeros(5, np.float32) if y is None else y
    kernel = "main" if language == "glsl" else "affine"
    return backends.run(program, kernel, [x, y, params, shift], **{"grid": 5, "workgroup": 4, **options})


def test_buffers_come_back_and_the_arguments_are_unchanged(language):
    y = np.zeros(5, np.float32)
    outcome = affine(language, y=y)
    assert outcome.arrays[1].tolist() == EXPECTED
    assert outcome.arrays[0].tolist() == X.tolist()
    assert outcome.stray_writes == ()
    assert outcome.backend == backends.backend_name(language)
    assert not y.any()


def test_a_struct_may_be_a_record_and_an_array_may_be_strided(language):
    record = np.array((3.0, 5, (0, 0.5)), [("a", "f8"), ("n", "i8"), ("b", "f4", 2)])[()]
    assert affine(language, x=np.repeat(X, 2)[::2], params=record).arrays[1].tolist() == EXPECTED


def test_an_array_passed_twice_is_one_buffer(language):
    outcome = affine(language, x=X, y=X)
    assert outcome.arrays[0].tolist() == outcome.arrays[1].tolist() == EXPECTED


def test_an_empty_grid_runs_nothing(language):
    assert not affine(language, grid=0).arrays[1].any()


def test_a_read_past_the_end_shows_as_nan(language):
    assert np.isnan(affine(language, x=X[:4]).arrays[1][4])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": X.astype(np.float64)}, TypeError, "x holds float32, but the array given is float64"),
        ({"shift": 1.5}, ValueError, "shift is int32, which cannot hold 1.5"),
        ({"shift": 2**31}, ValueError, "shift is int32, which cannot hold 2147483648"),
        ({"shift": "1"}, TypeError, "shift takes a number, not str"),
        ({"grid": (1, 1, 1, 1)}, ValueError, "grid must be one to three sizes"),
        ({"workgroup": 0}, ValueError, "workgroup must be one to three sizes from 1"),
        ({"workgroup": 1 << 20}, ValueError, "1048576"),
        ({"constants": {"absent": 1}}, ValueError, "constant"),
    ],
)
def test_bad_arguments_are_named(language, arguments, error, message):
    with pytest.raises(error, match=re.escape(message)):
        affine(language, **arguments)


def test_a_struct_takes_no_unknown_field(language):
    with pytest.raises(TypeError, match=r"p is a .*extra"):
        affine(language, params={**PARAMS, "extra": 1})


@pytest.mark.parametrize("language", ["metal", "glsl"], indirect=True)
def test_a_struct_needs_all_its_fields(language):
    with pytest.raises(TypeError, match="p is a struct of n, a, b; got n, a"):
        affine(language, params={"n": 5, "a": 3.0})


def test_a_wrong_kernel_or_count_says_what_there_is(language):
    program = backends.Program.of(language, SOURCES[language], {"FACTOR": 2})
    kernel = "main" if language == "glsl" else "affine"
    with pytest.raises(ValueError, match=f"no kernel 'other'.*{kernel}"):
        backends.run(program, "other", [], grid=1)
    with pytest.raises(TypeError, match=re.escape("takes 4 arguments (x, y, p, shift), not 1")):
        backends.run(program, kernel, [X], grid=1)


def test_a_compile_error_carries_the_source_s_name_and_line(language):
    line = next(number for number, text in enumerate(SOURCES[language].splitlines(), 1) if "FACTOR" in text)
    program = backends.Program.of(language, SOURCES[language], {"OTHER": 1}, name="my kernel")
    with pytest.raises(backends.KernelFailure, match=f"my kernel:{line}.*FACTOR"):
        backends.run(program, "main", [], grid=1)


def test_headers_are_found_in_a_folder_with_a_space(language, tmp_path):
    folder = tmp_path / "my headers"
    folder.mkdir()
    (folder / "factor.h").write_text("#define FACTOR 2\n")
    text = SOURCES[language].replace("\n", '\n#include "factor.h"\n', 1)
    program = backends.Program.of(language, text, include_dirs=[folder])
    outcome = backends.run(program, "main" if language == "glsl" else "affine", [X, 0 * X, PARAMS, 0], grid=5)
    assert outcome.arrays[1].tolist() == EXPECTED


def test_a_write_past_the_end_is_reported(language):
    assert affine(language, shift=2).stray_writes == ("wrote 2 value(s) past the end of y (index 5 to 6 of 5)",)


@pytest.mark.parametrize("language", ["opencl", "metal"], indirect=True)
def test_a_write_before_the_start_is_reported(language):
    assert affine(language, shift=-1).stray_writes == ("wrote 1 value(s) before the start of y (index -1 to -1 of 5)",)


@pytest.mark.parametrize("language", ["metal"], indirect=True)
def test_a_crash_or_a_hang_is_a_failure_and_the_next_kernel_runs(language):
    if "CPU" not in backends.backend_name(language):
        pytest.skip("this would hang a real GPU")
    with pytest.raises(backends.KernelFailure, match=r"affine in source crashed \(Segmentation fault"):
        affine(language, shift=1 << 22)
    assert affine(language).arrays[1].tolist() == EXPECTED
    with pytest.raises(backends.KernelFailure, match=r"ran past its limit of 0\.3 s"):
        affine(language, params={**PARAMS, "n": -1}, timeout=0.3)


@pytest.mark.parametrize(("language", "advice"), [("metal", "clang 15"), ("glsl", "glslang-tools|crosscheck")])
def test_a_missing_backend_says_what_to_install(language, advice, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("WGPUOPS_METAL", "cpu")
    monkeypatch.setitem(backends.process._children, language, child := backends.process._Child(language))
    with pytest.raises(backends.BackendUnavailable, match=advice):
        backends.backend_name(language)
    child.retire()


def test_a_macro_name_must_be_one():
    with pytest.raises(ValueError, match="not a macro name"):
        backends.Program.of("opencl", "", {"A\n#error": 1})


def test_opencl_images_local_memory_vectors_and_sub_group_blocks():
    require_backend("opencl")
    text = """
        typedef float real;
        __kernel void mirror(__read_only image2d_t from, __write_only image2d_t to,
                             __local float4* row, int3 at, real k) {
            int x = get_local_id(0), y = get_global_id(1);
            row[x] = read_imagef(from, (int2)(x, y));
            barrier(CLK_LOCAL_MEM_FENCE);
            write_imagef(to, (int2)(x, y), k * row[at.z - x]);
        }
        __attribute__((intel_reqd_sub_group_size(16)))
        __kernel void blocks(__global uint* data) {
            intel_sub_group_block_write2(data, intel_sub_group_block_read2(data).yx + 100 * get_sub_group_local_id());
        }"""
    program = backends.Program.of("opencl", text)
    image = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    arguments = [image, 0 * image, SimpleNamespace(nbytes=48), (0, 0, 2), 0.5]
    outcome = backends.run(program, "mirror", arguments, grid=(3, 2), workgroup=(3, 1))
    np.testing.assert_array_equal(outcome.arrays[1], image[:, ::-1] / 2)
    data = np.arange(32, dtype=np.uint32).reshape(2, 16)
    outcome = backends.run(program, "blocks", [data], grid=16, workgroup=16)
    np.testing.assert_array_equal(outcome.arrays[0], data[::-1] + 100 * np.arange(16))


def test_glsl_constants_workgroups_and_array_lengths():
    require_backend("glsl")
    text = """#version 450
        layout(local_size_x_id = 9, local_size_y = 2) in;
        layout(constant_id = 0) const float scale = 1;
        layout(constant_id = 1) const bool negate = false;
        layout(constant_id = 2) const int untouched = 7;
        layout(set = 1, binding = 3) buffer Out { float y[]; };
        layout(push_constant) uniform Push { mat2 m; uint list[2]; } p;
        void main() {
            y[0] = negate ? -scale : scale; y[1] = untouched; y[2] = gl_WorkGroupSize.x; y[3] = gl_NumWorkGroups.x;
            y[4] = y.length(); y[5] = p.m[1][0]; y[6] = p.list[1];
        }"""
    program = backends.Program.of("glsl", text)
    arguments = [np.zeros(7, np.float32), {"m": [[1, 2], [3, 4]], "list": (5, 6)}]
    outcome = backends.run(program, "main", arguments, grid=9, workgroup=(4, 2), constants={"scale": 2.5, 1: True})
    assert outcome.arrays[0].tolist() == [-2.5, 7, 4, 3, 7, 3, 6]
    with pytest.raises(ValueError, match=re.escape("workgroup is (4, 2, 1), not (4, 1, 1)")):
        backends.run(program, "main", arguments, grid=9, workgroup=4)


def test_a_line_is_numbered_for_a_compiler_that_ignores_line_directives():
    require_backend("opencl")
    from wgpuops.crosscheck.backends.opencl import _own_line

    text = '#define A 1\n#line 1 "name"\nprelude\n#line 1\nfirst\nsecond'
    assert [_own_line(text, line) for line in (1, 3, 5, 6)] == [1, 1, 1, 2]
