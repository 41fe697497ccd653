"""What `wo.export` writes, without a browser."""

import gzip
import json
import os
import subprocess
import sys
from collections import namedtuple
from functools import partial

import numpy as np
import pytest

import wgpuops as wo
from support.sites import contents, read_plan
from tools.benchmark.networks import forward, random_weights
from wgpuops.graph import interpret, trace
from wgpuops.web import Image, Scores, Slider, destination, expectation, recording, sites
from wgpuops.web.constants import Constants
from wgpuops.web.displays import displays
from wgpuops.web.files import File, digest_of
from wgpuops.web.gallery_families import families
from wgpuops.web.shaders import features_of, for_browsers

X = np.arange(6, dtype=np.float32).reshape(2, 3)
MANIFEST = destination.MANIFEST


@pytest.fixture(autouse=True)
def no_device(monkeypatch):
    monkeypatch.setattr(expectation, "devices", list)


def double(x):
    return x * 2


def shift(x):
    return wo.exp(x) + X


def demo_of(site):
    text = (site / "index.html").read_text("utf-8")
    return json.loads(text.partition('id="demo">')[2].partition("</script>")[0])


def test_it_needs_no_driver(tmp_path):
    code = (
        "import numpy as np, wgpuops as wo, wgpu; wgpu.gpu.enumerate_adapters_sync = list; assert not wo.devices();"
        "wo.export(lambda x: x @ np.full((3, 1), 2.0), np.ones((1, 3)), path='site')"
    )
    subprocess.run(
        [sys.executable, "-c", code.replace("wgpu;", "wgpu, wgpu.backends.wgpu_native;")], cwd=tmp_path, check=True
    )
    demo = demo_of(tmp_path / "site")
    assert demo["kernelsRanOn"] is None
    assert np.fromfile(tmp_path / "site" / demo["example"]["file"], np.float32).tolist() == [1, 1, 1, 0, 6, 0]


def test_large_weights_meet_their_definitions_a_block_at_a_time(monkeypatch, rng):
    table, bias, ids = rng.random((9, 7), np.float32), rng.random(9, np.float32), np.array([[8, 0], [3, 3]])

    def function(ids):
        rows = wo.take(table, ids, axis=0)
        return wo.linear(rows, table, bias), rows @ table.T, wo.take(table, ids % 7, axis=1), rows @ table[0]

    monkeypatch.setattr(expectation, "BLOCK_ELEMENTS", 14)
    graph = trace(function, ids)
    assert sum(len(list(expectation._blocks(node))) > 1 for node in graph.nodes) >= 3
    for actual, whole in zip(expectation.expectation(graph, [ids]).outputs, interpret(graph, [ids]), strict=True):
        np.testing.assert_allclose(actual, whole, rtol=1e-6)


def test_names_come_from_parameters_and_results(tmp_path):
    Pair = namedtuple("Pair", "low high")

    def function(image, state, *more, gain, times=1):
        return {"pair": Pair(image, state["h"][0]), "pair.low": more[0] * gain * times}

    plan = read_plan(wo.export(function, X, {"h": [X]}, X, gain=X, times=3, path=tmp_path))
    assert [port["name"] for port in plan["inputs"]] == ["image", "state.h.0", "input_2", "gain"]
    assert [port["name"] for port in plan["outputs"]] == ["pair.low", "pair.high", "pair.low_"]


def test_the_same_call_gives_the_same_bytes(tmp_path):
    assert contents(wo.export(shift, X, path=tmp_path / "a")) == contents(wo.export(shift, X, path=tmp_path / "b é"))


def test_without_the_demo_the_example_is_not_published(tmp_path):
    secret = X + np.float32(0.123)
    files = contents(wo.export(shift, secret, path=tmp_path, demo=False))
    assert "model.js" in files and "index.html" not in files
    assert not any(secret.tobytes() in (data or b"") for data in files.values())


def test_only_the_part_of_a_device_array_that_is_read_is_published(tmp_path):
    table = np.arange(100, 160, dtype=np.float32).reshape(10, 6)
    on_device = wo.array(table)

    def function(x):
        return x + on_device[4:2:-1, ::2] + wo.broadcast_to(on_device[7, :3], (2, 3))

    [weights] = wo.export(function, X, path=tmp_path).glob("weights-*")
    assert set(np.fromfile(weights, np.float32)) == {*table[3:5, ::2].flat, *table[7, :3]}
    [result] = interpret(Constants().cut_out(trace(function, X)), [X])
    np.testing.assert_array_equal(result, X + table[4:2:-1, ::2] + table[7, :3])


def test_a_kernel_keeps_its_licence_and_exports_without_a_device(tmp_path):
    source = "// Copyright 2031 Zoë Example. MIT licence.\n__kernel void one(__global float* y) { y[0] = 1.0f; }"
    one = wo.translate(source=source, language="opencl")["one"]

    def function(x):
        one(y := wo.copy(x), grid=1)
        return y

    [shader] = wo.export(function, X, path=tmp_path).glob("shaders/one-*.wgsl")
    assert "// Copyright 2031 Zoë Example. MIT licence." in shader.read_text("utf-8")
    assert "offset" not in demo_of(tmp_path)["outputs"][0]


def test_resnet18_is_under_50_kb_with_each_file_gzipped_alone(tmp_path):
    network = partial(forward("resnet18"), random_weights("resnet18"))
    site = wo.export(network, np.zeros((1, 3, 224, 224)), path=tmp_path, demo=False)
    code = [path.read_bytes() for path in site.rglob("*") if path.is_file() and path.suffix != ".bin"]
    assert sum(len(gzip.compress(data)) for data in code) < 50_000
    assert max(path.stat().st_size for path in site.glob("*.bin")) < 25 << 20


def test_the_gallery_calls_every_op(monkeypatch):
    called = set()
    ops = {name for name in wo.ops.__all__ if name in wo.reference.DEFINITIONS}
    for name in ops:
        op = getattr(wo.ops, name)
        monkeypatch.setattr(wo.ops, name, lambda *a, name=name, op=op, **k: called.add(name) or op(*a, **k))
    for family in families():
        trace(family.function, *family.inputs)
    assert ops - called == set()


@pytest.mark.parametrize(
    ("source", "features", "added"),
    [
        ("fn f() { subgroupAdd(1); }", {"subgroups"}, True),
        ("fn f(@builtin(subgroup_size) n: u32) {}", {"subgroups"}, True),
        ("enable f16, subgroups; fn f() { subgroupAdd(1); }", {"subgroups", "shader-f16"}, False),
        ("// enable f16;\nfn subgroupSum() {} fn f() { subgroupSum(); /* subgroupAdd(1) */ }", set(), False),
    ],
)
def test_features_and_directives(source, features, added):
    assert features_of(source) == features
    assert for_browsers(source).startswith("enable subgroups;") == added


class TestNothingIsLost:
    def test_a_new_export_replaces_the_old_and_keeps_other_files(self, tmp_path):
        site = wo.export(shift, X, path=tmp_path / "site")
        for folder in (site, tmp_path / "fresh"):
            (folder / "shaders").mkdir(exist_ok=True, parents=True)
            (folder / "CNAME").write_text("mine")
            (folder / "shaders" / "mine.wgsl").write_text("mine")
            wo.export(double, X, path=folder, demo=False)
        assert contents(site) == contents(tmp_path / "fresh")
        assert (site / "shaders" / "mine.wgsl").read_text() == "mine"

    @pytest.mark.parametrize("name", ["index.html", "package.json", "shaders", MANIFEST])
    def test_a_foreign_file_is_refused(self, tmp_path, name):
        (tmp_path / name).write_text("mine")
        with pytest.raises(FileExistsError, match="no export wrote"):
            wo.export(double, X, path=tmp_path)
        assert contents(tmp_path) == {name: b"mine"}

    @pytest.mark.parametrize("single_file", [False, True])
    def test_an_edited_page_is_refused(self, tmp_path, single_file):
        wo.export(shift, X, path=tmp_path, single_file=single_file)
        wo.export(double, X, path=tmp_path, single_file=single_file)
        page = tmp_path / "index.html"
        page.write_bytes(page.read_bytes().replace(b"<h1>double", b"<h1>Mine"))
        before = contents(tmp_path)
        with pytest.raises(FileExistsError, match="has changed since"):
            wo.export(shift, X, path=tmp_path, single_file=single_file)
        assert contents(tmp_path) == before

    def test_a_linked_folder_is_not_written_through(self, tmp_path):
        for name in ("site", "elsewhere"):
            (tmp_path / name).mkdir()
        (tmp_path / "site" / "shaders").symlink_to(tmp_path / "elsewhere")
        with pytest.raises(FileExistsError):
            wo.export(double, X, path=tmp_path / "site")
        assert contents(tmp_path / "elsewhere") == {}

    @pytest.mark.parametrize(
        ("manifest", "message"),
        [
            ({"version": 2}, "has version 2"),
            ({"version": 1, "files": {"../mine": digest_of(b"")}}, "changed"),
        ],
    )
    def test_a_strange_manifest_is_refused(self, tmp_path, manifest, message):
        (tmp_path / "mine").touch()
        site = wo.export(double, X, path=tmp_path / "site")
        (site / MANIFEST).write_text(json.dumps(manifest))
        with pytest.raises((ValueError, FileExistsError), match=message):
            wo.export(shift, X, path=site)
        assert (tmp_path / "mine").exists()

    @pytest.mark.parametrize("old", [{}, {"a": b"1", "s/b": b"2", "s/c": b"3"}])
    @pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
    def test_a_failure_at_any_rename_leaves_the_old_site(self, tmp_path, monkeypatch, old, error):
        site, replace = tmp_path / "new" / "site", os.replace

        def write(files):
            destination.write_site(site, {}, {name: File.of(data) for name, data in files.items()})

        if old:
            write(old)
        before = contents(tmp_path)
        for failing in range(5 if old else 4):
            calls = iter(range(100))

            def flaky(source, target, calls=calls, failing=failing):
                if next(calls) == failing:
                    raise error
                replace(source, target)

            monkeypatch.setattr(os, "replace", flaky)
            with pytest.raises(error):
                write({"a": b"4", "s/b": b"2", "t/d": b"5"} | ({"e": b"6"} if old else {}))
            assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (X, {}, TypeError, "expected a function"),
        (lambda x: 3, {}, ValueError, "returns no arrays"),
        (lambda x: x @ x, {}, ValueError, "matmul"),
        (lambda x: wo.zeros((1 << 27,)) + x[0, 0], {}, wo.DeviceError, "every browser"),
        (double, {"labels": ["a", "b"]}, ValueError, r"2 labels.*output \[2, 3\]"),
        (lambda x: x[0], {"labels": "abc"}, ValueError, "a list of 3 names"),
        (double, {"show": {"y": Image()}}, ValueError, "are x, output"),
        (double, {"show": {"x": "image"}}, TypeError, "show takes"),
        (double, {"show": {"x": Image(std=0)}}, ValueError, "not zero"),
        (double, {"show": {"x": Image(crop=2)}}, ValueError, "crop"),
        (double, {"show": {"x": Slider(0, 1)}}, ValueError, "one element"),
        (double, {"show": {"output": Scores()}}, ValueError, "one row"),
        (double, {"single_file": True, "demo": False}, ValueError, "demo=False"),
        (double, {"title": 3}, TypeError, "strings"),
    ],
)
def test_refusals_write_nothing(tmp_path, function, options, error, message):
    with pytest.raises(error, match=message):
        wo.export(function, X, path=tmp_path / "site", **options)
    assert contents(tmp_path) == {}


def test_a_single_file_has_a_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(sites, "MAX_SINGLE_FILE_BYTES", 100)
    with pytest.raises(ValueError, match="single file's limit"):
        wo.export(shift, X, path=tmp_path / "page.html", single_file=True)


@pytest.mark.parametrize(
    ("shape", "dtype", "low", "high", "wanted"),
    [
        ((1, 3, 20, 30), "float32", 0, 1, {"width": 30, "planar": True, "mean": [0] * 3, "std": [1] * 3}),
        ((1, 20, 30, 3), "float16", 0, 255, {"width": 30, "planar": False, "std": [1 / 255] * 3}),
        ((3, 20, 30), "float32", -1, 1, {"mean": [0.5] * 3, "guessed": True}),
        ((1, 3, 20, 30), "float32", -2.1, 2.6, {"mean": [0.485, 0.456, 0.406]}),
        ((20, 30, 4), "uint8", 0, 9, {"channels": 4, "std": [1 / 255] * 4}),
        ((1, 1, 28, 28), "float32", 0, 1, {"channels": 1}),
        ((1, 28, 28), "float32", -3, 3, {"kind": "numbers"}),
        ((28, 28), "float32", 0, 1, {"kind": "numbers"}),
        ((2, 3, 20, 30), "float32", 0, 1, {"kind": "numbers"}),
        ((20, 30), "int32", 0, 1, {"kind": "numbers"}),
    ],
)
def test_images_are_recognised(shape, dtype, low, high, wanted):
    x = np.linspace(low, high, np.prod(shape)).astype(dtype).reshape(shape)
    [given], [returned] = displays(recording.record(wo.copy, (x,), {}), [x], {}, None)
    assert given["display"] | wanted == given["display"]
    assert returned["display"] == {
        key: value for key, value in given["display"].items() if key not in ("guessed", "ranges")
    }


def test_a_slider_with_no_value_of_its_dtype_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"holds no value from 0\.2 to 0\.8"):
        wo.export(double, np.array(1), path=tmp_path, show={"x": Slider(0.2, 0.8)})


def test_a_display_for_an_input_leaves_an_output_of_the_same_name_alone():
    for example, show in [
        (np.float32([1]), {"x": Slider(0, 2)}),
        (np.ones((3, 8, 8), np.float32), {0: Image(0.5, 0.5)}),
    ]:
        recorded = recording.record(lambda x: {"x": x.reshape(-1) * 2}, (example,), {})
        inputs, outputs = displays(recorded, None, show, None)
        assert inputs[0]["display"]["kind"] == type(*show.values()).__name__.lower()
        assert outputs[0]["display"]["kind"] in ("numbers", "scores")
