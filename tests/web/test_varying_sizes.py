"""One export for many sizes."""

import numpy as np
import pytest

import wgpuops as wo
from support.backends import require_module
from support.calls import assert_close, sample
from support.sites import choose, read_plan, run_in_browser, visit, with_model
from wgpuops.graph import interpret, trace
from wgpuops.sizes.formulas import OPERATIONS
from wgpuops.web.pages import bundle

TABLE = sample((40, 6))


def encoder(ids, mask):
    x = wo.take(TABLE, ids, axis=0) + wo.array(TABLE)[: ids.shape[1]]
    scores = wo.softmax(x @ x.transpose(0, 2, 1) + (mask[:, None] - 1) * 1e4)
    return wo.concatenate([scores @ x, x[:, 1::2]], axis=1), x.mean(axis=1)


@pytest.fixture
def site(tmp_path):
    batch, n = wo.Size(1, 3), wo.Size(1, 37)
    example = np.zeros((1, 5), np.int32), np.ones((1, 5), np.float32)
    return wo.export(encoder, *example, path=tmp_path / "site", sizes={"ids": (batch, n), "mask": (batch, n)})


@pytest.mark.slow
def test_each_size_gives_its_definition(page, site, rng):
    calls = [(rng.integers(40, size=s, dtype=np.int32), np.ones(s, np.float32)) for s in [(3, 37), (1, 1), (2, 13)] * 2]
    # Calls that overlap, so that each one's buffers and parameters are replaced while it is still running.
    body = """const named = ([ids, shape]) =>
            ({ ids: { data: Int32Array.from(ids), shape }, mask: new Float32Array(ids.length).fill(1) });
        const results = await Promise.all(argument.map((call) => model.run(named(call))));
        return results.map((outputs) => outputs.map((y) => [[...y], y.shape]));"""
    results = with_model(page, body, [[ids.ravel().tolist(), ids.shape] for ids, _ in calls])
    for call, outputs in zip(calls, results, strict=True):
        for (values, shape), expected in zip(outputs, interpret(trace(encoder, *call), call), strict=True):
            assert_close(np.float32(values).reshape(shape), expected)
    assert visit(page, "site/") == "passed"


@pytest.mark.slow
def test_sizes_that_break_a_rule_are_refused(page, site):
    calls = {
        "ids(1, 38), mask(1, 38)": 'RangeError: input "ids" has 38 on axis 1, which must be from 1 to 37',
        "ids(1, 4), mask(1, 5)": 'RangeError: input "mask" has 5 on axis 1, which must be 4, as axis 1 of "ids" is',
        "ids(4), mask(1, 4)": 'RangeError: input "ids" is int32[?, ?], got int32[4]',
        "ids(1, 4).data, mask(1, 4).data": 'TypeError: input "ids" is int32[?, ?], so it needs { data, shape }',
        "Promise.resolve(), mask(1, 4)": (
            'TypeError: input "ids" is int32[?, ?]: expected Int32Array, BigInt64Array or GPUBuffer, got Promise'
        ),
        "ids(2, 4), mask(1, 4).data": 'RangeError: input "mask" is float32[2, 4]: expected 8 elements, got 4',
    }
    body = f"""const shaped = (type) => (...shape) => ({{ data: new type(shape.reduce((a, b) => a * b)), shape }});
        const [ids, mask] = [shaped(Int32Array), shaped(Float32Array)];
        return [model.inputs[0], model.outputs[1].shape,
            {", ".join(f"await failure(() => model.run({call}))" for call in calls)}];"""
    port, shape, *messages = with_model(page, body)
    assert messages == list(calls.values())
    assert (port["shape"], port["ranges"][1]["high"], shape) == ([None, None], 37, [None, 6])


@pytest.mark.slow
def test_a_length_settles_a_shape_and_a_growing_output_feeds_the_next_call(page, tmp_path):
    doubled = wo.compile(lambda x: wo.concatenate([x, x + 1]), sizes={"x": (wo.Size(0, 1 << 13), 2)})
    wo.export(doubled, np.zeros((3, 2), np.int32), path=tmp_path / "site", demo=False)
    body = """const [empty] = await model.run(new Int32Array(0));
        model.enqueue(Int32Array.of(0, 0));
        for (let i = 0; i < 11; i++) model.enqueue(model.outputs[0]);
        const [grown] = await model.run(model.outputs[0]);
        return [empty.shape, grown.shape, [...grown], await failure(() => model.run(new Int32Array(3)))];"""
    empty, shape, values, odd = with_model(page, body)
    assert (empty, shape) == ([0, 2], [1 << 13, 2])
    assert values[::2] == [index.bit_count() for index in range(1 << 13)]
    assert odd == 'RangeError: input "x" is int32[?, 2]: 3 elements fit no such shape'


@pytest.mark.slow
def test_state_takes_calls_of_any_size(page, tmp_path):
    totals = wo.array(np.float32([1, 2, 3, 4]))

    def accumulate(x):
        totals[: x.shape[0]] += x
        return totals

    wo.export(accumulate, np.float32([1, 1]), path=tmp_path / "site", sizes={"x": (wo.Size(1, 4),)}, demo=False)
    body = "model.enqueue(Float32Array.of(10)); return [...(await model.run(Float32Array.of(1, 1, 1)))[0]];"
    assert with_model(page, body) == [12, 3, 4, 4]
    assert run_in_browser(page, np.ones(4, np.float32))[0].tolist() == [2, 3, 4, 5]


@pytest.mark.slow
def test_a_kernels_grid_numbers_and_lengths_follow_the_size(page, tmp_path):
    kernel = wo.kernel("""
        @group(0) @binding(0) var<storage, read_write> x: array<f32>;
        @group(0) @binding(1) var<uniform> n: u32;
        @compute @workgroup_size(4) fn mark(@builtin(global_invocation_id) id: vec3<u32>) {
            if id.x < n { x[id.x] += f32(100 * arrayLength(&x) + n); }
        }""")

    def function(x):
        kernel(y := wo.copy(x), x.shape[0], grid=x.shape[0])
        return y

    wo.export(function, np.ones(5), path=tmp_path / "site", sizes={"x": (wo.Size(1, 99),)}, demo=False)
    body = "return await Promise.all(argument.map(async (n) => [...(await model.run(new Float32Array(n)))[0]]));"
    assert with_model(page, body, [99, 1, 7]) == [[101 * n] * n for n in (99, 1, 7)]


@pytest.mark.slow
def test_the_runner_computes_sizes_as_python_does(page, rng):
    floats = [
        *(rng.standard_normal(40) * 10.0 ** rng.integers(-7, 5, 40)).tolist(),
        0.5,
        1.5,
        -2.5,
        1 + 2**-11 + 2**-40,
    ]
    pairs = [(int(a), int(b)) for a, b in zip(rng.integers(-99, 2**31, 30), rng.integers(1, 3, 30), strict=True)]
    unary = dict.fromkeys(("floor", "round", "f32", "f16", "bits"), floats) | {"pow2": [0, 1, 2, 3, 64, 65, 2**31 + 1]}
    small = [(-7, 2), (3, 3), *pairs]
    steps = [(name, each) for name, values in unary.items() for each in values]
    steps += [(name, a % 999 if name == "**" else a, b) for name in OPERATIONS.keys() - unary.keys() for a, b in small]
    script = f"""(steps) => {{ {bundle("sizes.js")}
        const [, number] = caseFor([{{ steps, guards: [] }}], []);
        return steps.map((_, i) => number([i])); }}"""
    assert page.evaluate(script, steps) == [OPERATIONS[name](*operands) for name, *operands in steps]


@pytest.mark.slow
def test_a_photo_keeps_its_size_or_the_page_says_what_changed(page, tmp_path):
    pillow = require_module("PIL.Image")
    sizes = {"photo": (wo.Size(8, 64), wo.Size(8, 64, multiple_of=4), 3)}
    wo.export(lambda photo: 255 - photo, np.zeros((16, 16, 3), np.uint8), path=tmp_path / "site", sizes=sizes)
    assert visit(page, "site/") == "passed"
    for (width, height), shape, said in [
        ((20, 61), "61, 20", "Or drop"),
        ((23, 30), "30, 20", "was cropped to 20"),
        ((128, 256), "64, 32", "was shrunk to 32"),
        ((2, 3), "12, 8", "was enlarged to 8"),
        ((1000, 10), "8, 64", "was shrunk and cropped to 64"),
    ]:
        pillow.new("RGB", (width, height)).save(tmp_path / "photo.png")
        choose(page, tmp_path / "photo.png")
        page.locator("#outputs").get_by_text(f"uint8[{shape}, 3]").wait_for()
        assert said in page.inner_text("#inputs small")


@pytest.mark.slow
def test_photos_of_each_kind_are_saved_as_pillow_reads_them(page, tmp_path, rng):
    pillow, operations = require_module("PIL.Image"), require_module("PIL.ImageOps")
    sizes = {"photo": (wo.Size(1, 64), wo.Size(1, 64), 3)}
    wo.export(lambda photo: photo[1:], np.zeros((17, 16, 3), np.uint8), path=tmp_path / "site", sizes=sizes)
    assert visit(page, "site/") == "passed"
    noise, turned = pillow.fromarray(rng.integers(256, size=(5, 7, 4), dtype=np.uint8)), pillow.Exif()
    turned[0x0112] = 6
    noise.convert("L").save(tmp_path / "turned.jpg", exif=turned)
    noise.save(tmp_path / "translucent.png")
    noise.resize((1, 2)).convert("LA").save(tmp_path / "grey.png")
    for name in ("turned.jpg", "translucent.png", "grey.png"):
        with pillow.open(tmp_path / name) as file:
            photo = operations.exif_transpose(file).convert("RGBA")
        wanted = np.array(pillow.alpha_composite(pillow.new("RGBA", photo.size, "white"), photo), int)[1:]
        choose(page, tmp_path / name)
        page.locator("#outputs").get_by_text(f"uint8[{photo.height - 1}, {photo.width}, 3]").wait_for()
        with page.expect_download() as download:
            page.get_by_role("button", name="Save").click()
        with pillow.open(download.value.path()) as saved:
            np.testing.assert_allclose(np.array(saved), wanted, atol=1)

    noise.resize((3, 1)).save(tmp_path / "row.png")
    choose(page, tmp_path / "row.png")
    page.locator("#outputs").get_by_text("uint8[0, 3, 3]").wait_for()
    assert page.get_by_role("button", name="Save").is_disabled()


def test_rows_that_no_size_reaches_are_not_published(tmp_path):
    table = wo.array(np.arange(1, 11, dtype=np.float32))
    site = wo.export(lambda x: x + table[: x.shape[0]], np.ones(2), path=tmp_path, sizes={"x": (wo.Size(1, 6),)})
    assert set(np.fromfile(site / read_plan(site)["weights"][0]["file"], np.float32)) == set(range(7))


def test_an_example_outside_its_range_is_refused(tmp_path):
    with pytest.raises(ValueError, match="axis 0 of input 'x' is 9, and must be from 1 to 6"):
        wo.export(lambda x: x + 1, np.ones(9), path=tmp_path, sizes={"x": (wo.Size(1, 6),)})


@pytest.mark.slow
def test_a_result_of_another_shape_is_not_taken_for_a_fixed_input(page, tmp_path):
    wo.export(lambda x: x.T + 1, np.zeros((2, 3), np.float32), path=tmp_path / "site", demo=False)
    body = "const [y] = await model.run(new Float32Array(6)); return failure(() => model.run(y));"
    assert 'input "x" is float32[2, 3], got float32[3, 2]' in with_model(page, body)
