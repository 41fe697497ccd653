import numpy as np
import pytest

import wgpuops as wo

PROFILE = """version = 1
[[supply]]
language = "opencl"
excluding = ["bare*"]
preludes = ["common"]
defines = { T = "float", "SCALE(x)" = "(x) * 2" }
"""
KERNEL = "__kernel void k(__global T* x) { x[0] = SCALE(x[0]) + offset(); }"


def test_a_profile_supplies_macros_and_preludes_and_the_caller_overrides_it(tmp_path):
    (profile := tmp_path / "host.toml").write_text(PROFILE)
    (tmp_path / "common.cl").write_text("float offset() { return 1; }")
    for name in ("scale.cl", "bare.cl"):
        (tmp_path / name).write_text(KERNEL)
    x = np.float32([5])
    wo.translate(tmp_path / "scale.cl", profile=profile)["k"](x, grid=1)
    wo.translate(tmp_path / "scale.cl", profile=profile, defines={"SCALE(y)": "-(y)"})["k"](x, grid=1)
    assert x[0] == -10
    with pytest.raises(wo.TranslationError, match="unknown type 'T'"):
        wo.translate(tmp_path / "bare.cl", profile=profile)["k"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PROFILE.replace("version = 1", "version = 2"), "has version 2"),
        (PROFILE.replace("version = 1", ""), "it has no 'version'"),
        (PROFILE.replace("preludes", "prelude"), "is not a profile.*prelude"),
        (PROFILE.replace('["common"]', '"common"'), "preludes must be a list"),
        (PROFILE.replace('"opencl"', '"hlsl"'), "unknown language 'hlsl'"),
        ("[[", "is not a profile"),
    ],
)
def test_bad_profiles_are_refused(text, message, tmp_path):
    (tmp_path / "host.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        wo.translate(source=KERNEL, profile=tmp_path / "host.toml")


def test_ncnn_packs_neighbouring_bytes_as_numpy_does():
    source = """#version 450
        layout(binding = 0) readonly buffer A { sfp values[]; };
        layout(binding = 1) buffer B { sint8 bytes[]; };
        layout(binding = 2) buffer C { sfpvec4 unpacked[]; };
        layout(constant_id = 0) const int step = 0;
        layout(push_constant) uniform parameter { int step; } p;
        void main() {
            uint i = gl_GlobalInvocationID.x;
            if (psc(step) == 1) i8buffer_st1(bytes, i, float2int8(buffer_ld1(values, i)))
            else buffer_st4(unpacked, i, vec4(i8buffer_ld4(bytes, i)) + i8buffer_ld1(bytes, 4 * i + 1))
        }"""
    kernel = wo.translate(source=source, profile="ncnn")["main"]
    values, packed = np.float32([0.5, -0.5, 2.4, -300, 300, -2.5, 7, 0]), np.full(8, -1, np.int8)
    unpacked = np.zeros((2, 4), np.float32)
    kernel(values, packed.view(np.int32), unpacked, 1, grid=8)
    kernel(values, packed.view(np.int32), unpacked, 1, grid=2, constants={"step": 2})
    assert packed.tolist() == [1, -1, 2, -127, 127, -3, 7, 0]
    np.testing.assert_array_equal(unpacked, packed.reshape(2, 4) + np.float32([[-1], [-3]]))
