import array
import json

import numpy as np
import pytest

import wgpuops as wo
from wgpuops.kernels.interface import Interface

SAXPY = """
struct Settings { a: f32, n: u32 }
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> settings: Settings;
override threads = 64u;
@compute @workgroup_size(threads)
fn saxpy(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < settings.n { y[id.x] += settings.a * x[id.x]; }
}
"""
saxpy = wo.kernel(SAXPY)
X = np.arange(100, dtype=np.float32)


@pytest.mark.parametrize(
    "settings",
    [
        ({"a": 2, "n": 100},),
        ((2.0, 100),),
        (2.0, 100),
        (np.array((100, 2), [("n", "i8"), ("a", "f8")]),),
        (np.array([(2, 100)], [("first", "f4"), ("second", "u4")]),),
        (np.float32(2).tobytes() + np.uint32(100).tobytes(),),
    ],
)
def test_a_struct_is_a_dict_a_record_its_members_or_its_bytes(settings):
    y = np.ones(100, np.float32)
    saxpy(X, y, *settings, grid=100)
    np.testing.assert_array_equal(y, 2 * X + 1)


def test_numpy_outputs_may_be_strided_or_float64():
    table = np.full((100, 2), 0.1)
    saxpy(X[::-1], table[:, 1], 1.0, 50, grid=(100,), workgroup=(32,))
    np.testing.assert_array_equal(table[:50, 1], X[:49:-1] + np.float32(0.1))
    assert (table[50:] == 0.1).all() and (table[:, 0] == 0.1).all()


def test_an_array_is_written_in_place_and_its_views_see_that():
    y = wo.zeros(100)
    buffer, square, part = y._storage.buffer, y.reshape(10, 10), y[3:50:2]
    saxpy(X, y, 1.0, 100, grid=100)
    saxpy(square.T, part, 1.0, part.size, grid=100)
    expected = X.copy()
    expected[3:50:2] += X.reshape(10, 10).T.ravel()[:24]
    assert y._storage.buffer is buffer
    np.testing.assert_array_equal(square, expected.reshape(10, 10))


@pytest.mark.parametrize("make", [np.array, wo.array])
def test_one_array_may_be_both_read_and_written(make):
    y = make(X)
    saxpy(y, y, 2.0, 100, grid=100)
    np.testing.assert_array_equal(y, 3 * X)


def test_empty_work_changes_nothing():
    y = X.copy()
    saxpy(X, y, 1.0, 100, grid=0)
    saxpy(X[:0], y[:0], 1.0, 0, grid=1)
    np.testing.assert_array_equal(y, X)


def test_bindings_may_have_any_numbers_and_several_uniforms():
    kernel = wo.kernel("""
        /* a /* nested */ comment: @group(0) @binding(0) var<uniform> no: f32; */
        alias Lanes = vec3f;
        struct Item { tag: u32, @align(32) lanes: Lanes, matrix: mat2x3<f32>, list: array<vec2<i32>, COUNT>, }
        const COUNT = 1 + 1;
        @binding(7) @group(1) var<storage, read_write> out: array<f32>;  // }
        @group(0) @binding(3) var<uniform> scale: vec2<f32>;
        @group(0) @binding(4) var<storage> unused: array<f32>;
        @group(0) @binding(9) var<storage> items: array<Item>;
        @group(2) @binding(0) var<uniform> offset: f32;
        @id(5) override gain: f32;
        override flip = false;
        @compute @workgroup_size(1, COUNT / 2) fn main() {
            let item = items[1];
            out[0] = (item.lanes.z * scale.y + offset) * gain;
            out[1] = item.matrix[1][0];
            out[2] = f32(item.list[1].x) * select(1.0, -1.0, flip);
        }""")
    item = {"tag": 1, "lanes": (1, 2, 3), "matrix": np.arange(6), "list": [[1, 2], [3, 4]]}
    out = np.zeros(3, np.float32)
    kernel([1, 10], None, [item, item], out, 0.5, grid=1, constants={5: 2, "flip": True})
    assert out.tolist() == [61, 3, -3]


def test_each_entry_point_takes_its_own_bindings():
    source = SAXPY + "@compute @workgroup_size(1) fn clear() { y[0] = 0.0; }"
    y = np.ones(2, np.float32)
    wo.kernel(source, "clear")(y, grid=1)
    assert y.tolist() == [0, 1]
    with pytest.raises(ValueError, match="entry_point must be one of saxpy, clear"):
        wo.kernel(source)


def test_a_file_is_read_with_its_description_if_it_has_one(tmp_path):
    path = tmp_path / "my kernel.wgsl"
    path.write_bytes(b"\xef\xbb\xbf" + SAXPY.replace("\n", "\r\n").encode())
    assert wo.kernel(path).interface == saxpy.interface
    description = {**saxpy.interface.to_json(), "name": "described"}
    path.with_suffix(".json").write_text(json.dumps(description))
    assert wo.kernel(str(path)).name == "described"
    with pytest.raises(ValueError, match="has version 2"):
        Interface.from_json({**description, "version": 2})


def read_only(values):
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "message"),
    [
        ((X,), {}, TypeError, r"saxpy: takes 3 arguments \(x, y, settings\), but was given 1"),
        ((X.astype("i4"), X + 0, 1, 1), {}, TypeError, "x holds float32, but was given int32"),
        ((2.0, X + 0, 1, 1), {}, TypeError, "x is a buffer, but was given a float"),
        ((X, [0.0], 1, 1), {}, TypeError, "y is written, so it must be an array, not a list"),
        ((X, read_only(X + 0), 1, 1), {}, ValueError, "y is written, but this NumPy array is read-only"),
        ((X[1:], X[:-1], 1, 1), {}, ValueError, "x and y partly overlap"),
        ((X, X + 0, 1, -1), {}, ValueError, "settings.n is -1, which does not fit in uint32"),
        ((X, X + 0, 1, 1.5), {}, TypeError, "settings.n is an integer, but was given 1.5"),
        ((X, X + 0, {"a": 1}), {}, TypeError, "needs a value for n"),
        ((X, X + 0, {"a": 1, "n": 1, "m": 1}), {}, TypeError, "has no member 'm'; its members are a, n"),
        ((X, X + 0, b"1234"), {}, ValueError, "takes 8 bytes, but was given 4"),
        ((X, X + 0, 1, 1), {"grid": (1, 1, 1, 1)}, ValueError, "grid must be one to three integers"),
        ((X, X + 0, 1, 1), {"grid": 1.5}, TypeError, "grid must be one to three integers"),
        ((X, X + 0, 1, 1), {"workgroup": (4, 4)}, ValueError, r"fixes its workgroup size at \(4, 1, 1\)"),
        ((X, X + 0, 1, 1), {"constants": {"b": 1}}, ValueError, "no constant 'b'; the kernel has threads"),
        ((X, X + 0, 1, 1), {"workgroup": 4096}, wo.DeviceError, "needs 4096 threads in a workgroup"),
        ((X, X + 0, 1, 1), {"grid": 64 * 65536}, wo.DeviceError, "needs 65536 workgroups on one axis"),
    ],
)
def test_bad_calls_are_refused(arguments, keywords, error, message):
    with pytest.raises(error, match=message):
        saxpy(*arguments, **{"grid": 1, **keywords})


def test_too_much_workgroup_memory_is_refused():
    kernel = wo.kernel("""
        override count = 4;
        var<workgroup> tile: array<vec4f, count * 2>;
        @group(0) @binding(0) var<storage, read_write> out: array<vec4f>;
        @compute @workgroup_size(1) fn main() { out[0] = tile[0]; }""")
    with pytest.raises(wo.DeviceError, match="needs 1048576 bytes of workgroup memory"):
        kernel(np.ones(4, np.float32), grid=1, constants={"count": 2**15})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("fn helper() {}", "no @compute entry point"),
        ("\n@compute @workgroup_size(1) fn main() {", "starts on line 2 is never closed"),
        (SAXPY.replace("array<f32>", "texture_2d<f32>"), "cannot be given a `texture_2d<f32>`"),
        (SAXPY.replace("n: u32", "n: Settings"), "contains itself"),
    ],
)
def test_bad_modules_are_refused(source, message):
    with pytest.raises(ValueError, match=message):
        wo.kernel(source)


def test_a_compile_error_keeps_its_line_number():
    with pytest.raises(wo.DeviceError, match=r"(?s):9:.*nothing"):
        wo.kernel(SAXPY.replace("x[id.x];", "x[nothing];"))(X, X + 0, 1, 1, grid=1)


@pytest.mark.parametrize(
    ("parameters", "thread"),
    [("@builtin(local_invocation_id) id: vec3u", "id.x"), ("ids: Ids", "ids.index")],
)
def test_workgroup_memory_starts_as_zeros(parameters, thread):
    kernel = wo.kernel(f"""
        struct Ids {{ @builtin(local_invocation_index) index: u32 }}
        struct Totals {{ count: atomic<u32>, grid: array<array<vec2u, 2>, 9> }}
        var<workgroup> totals: Totals;
        @group(0) @binding(0) var<storage, read_write> most: atomic<u32>;
        @compute @workgroup_size(4) fn main({parameters}) {{
            totals.grid[5 + {thread}][1].y += 10u;
            atomicMax(&most, atomicAdd(&totals.count, 1u) + totals.grid[5 + {thread}][1].y);
        }}""")
    most = np.zeros(1, np.uint32)
    kernel(most, grid=4000)
    assert most[0] == 13


def test_records_are_read_by_name_and_must_lie_alike_to_be_written():
    source = """
        struct Item { count: i32, weight: f32 }
        @group(0) @binding(0) var<storage> items: array<Item>;
        @group(0) @binding(1) var<storage, read_write> out: array<Item>;
        @compute @workgroup_size(1) fn main() { out[0] = items[1]; }"""
    swapped = np.array([(1, 2), (3, 4)], [("weight", "f8"), ("count", "i8")])
    out = np.zeros(1, [("count", "i4"), ("weight", "f4")])
    wo.kernel(source)(swapped, out, grid=1)
    assert out.tolist() == [(4, 3)]
    wo.kernel(source.replace("items[1]", "items[0]"))((5, 0.5), out, grid=1)
    assert out.tolist() == [(5, 0.5)]
    with pytest.raises(TypeError, match=r"out holds structs of 8 bytes \(count at 0, weight at 4\)"):
        wo.kernel(source)(swapped, swapped.copy(), grid=1)


def test_anything_that_lends_numpy_its_memory_can_be_written():
    y = array.array("f", [1, 1])
    saxpy(X, y, 2, 2, grid=2)
    assert y.tolist() == [1, 3]


def test_the_text_of_a_translation_is_a_kernel_too():
    text = wo.translate(source="__kernel void k(__global int* out, int n) { out[get_global_id(0)] = n; }")["k"].wgsl
    out = np.zeros(70_000, np.int32)
    wo.kernel(text)(out, 5, grid=out.size, workgroup=1)
    assert (out == 5).all()
    with pytest.raises(wo.DeviceError, match="dispatches for its grid"):
        wo.kernel(text)(out, 5, grid=(2**31, 2**31, 2**31))


def test_a_long_loop_is_right_or_refused():
    kernel = wo.kernel("""
        @group(0) @binding(0) var<storage, read_write> cells: array<u32>;
        @group(0) @binding(1) var<uniform> trips: u32;
        @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) thread: u32) {
            for (var i = 0u; i < trips * (thread & 1u); i++) { cells[0] += cells[1]; }
            return;
        }""")
    cells = np.uint32([0, 1])
    kernel(cells, 60_000, grid=2)
    try:
        kernel(cells, 100_000, grid=2)
    except wo.DeviceError as error:
        assert "65,535 iterations" in str(error) and cells[0] == 60_000
    else:
        assert cells[0] == 160_000

    @wo.compile
    def count(start, trips):
        counted = wo.copy(start)
        kernel(counted, trips, grid=2)
        return counted

    for _ in range(3):
        assert count(np.uint32([0, 1]), 60_000).tolist() == [60_000, 1]
        try:
            assert count(np.uint32([0, 1]), 100_000).tolist() == [100_000, 1]
        except wo.DeviceError as error:
            assert "65,535 iterations" in str(error)


OUT = "@group(0) @binding(0) var<storage, read_write> y: array<i32>;"
MAIN = "@compute @workgroup_size(%s) fn main(@builtin(local_invocation_index) i: u32)"


@pytest.mark.parametrize(
    ("declarations", "value", "constants", "expected"),
    [
        ("override n = 4u;", "i32(n + i)", {"n": 3}, 3),
        ("override a = 4u; override n = a * 2;", "i32(n + i)", {"n": 3}, 3),
        ("override a = 1.5; override n = a * 2;", "i32(n / 2 * 10)", {"n": 3}, 15),
        ("override a = 1.5; override n = max(a, 2);", "i32(n * 10)", {"n": 2.5}, 25),
        ("override a = 1.5; override n = i32(a) << 1u;", "n", {"n": -3}, -3),
        ("override a = 1.5; override n = a > 1 && !false;", "i32(n)", {"n": False}, 0),
        ("override n = 0xef;", "n", {"n": -3}, -3),
    ],
)
def test_an_override_without_a_type_keeps_its_own(declarations, value, constants, expected):
    kernel, out = wo.kernel(f"{OUT} {declarations} {MAIN % 1} {{ y[0] = {value}; }}"), np.zeros(1, np.int32)
    kernel(out, grid=1, constants=constants)
    assert out[0] == expected


def test_an_untyped_workgroup_size_that_the_body_reads():
    out = np.zeros(4, np.int32)
    wo.kernel(f"{OUT} override n = 4u; {MAIN % 'n'} {{ y[i] = i32(n + i); }}")(out, grid=4, workgroup=4)
    assert out.tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize(
    ("before", "value", "features"),
    [("fn subgroupSum() -> i32 { return 1; }", "subgroupSum()", ()), ("", "quadBroadcast(1, 0u)", ("subgroups",))],
)
def test_only_the_built_in_functions_need_subgroups(before, value, features):
    assert wo.kernel(f"{OUT} {before} {MAIN % 4} {{ y[i] = {value}; }}").interface.features == features
