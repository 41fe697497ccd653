import json
import math
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import wgpuops as wo
from support.backends import ROOT, missing, require_module
from tools.benchmark import exported_chat, language_models, tables
from tools.benchmark.contenders import CONTENDERS, EXPORTED, in_node
from tools.benchmark.contenders.expected import expect
from tools.benchmark.contenders.trial import Trial, Unsupported, samples_of, seconds_per_run
from tools.benchmark.page import DOCS, generated_files
from tools.benchmark.results import Results, fault, load
from tools.benchmark.row import Shape
from tools.benchmark.rows import all_rows
from tools.benchmark.summary import lines_of
from tools.benchmark.targets import verdicts
from wgpuops.reference import DEFINITIONS

FLOORS = {"bytes_per_second": 1e12, "flops": 1e13}
ROWS = {row.name: row for row in all_rows(seed=0)}


def benchmark(*arguments):
    command = [sys.executable, "-m", "tools.benchmark", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_every_op_has_a_row():
    # The quantised rows cover the first two, and the last reads nothing.
    assert DEFINITIONS.keys() - {row.op for row in ROWS.values()} <= {"quantize", "dequantize", "full"}


def test_names_are_unique_and_the_seed_draws_the_layers():
    assert len(ROWS) == len(all_rows(seed=0))
    assert list(ROWS) != [row.name for row in all_rows(seed=1)]


@pytest.mark.parametrize(
    ("name", "nbytes", "flops"),
    [
        ("less, small float16", 64 * 256 * 5, 0),
        ("sum rows, small int32", 4 * 64 * 256 + 8 * 64, 0),
        ("matmul, small float32", 3 * 4 * 64**2, 2 * 64**3),
        ("conv2d 3x3, small float32", 4 * (2 * 16**3 + 16 * 16 * 9 + 16), 2 * 16**3 * 16 * 9),
    ],
)
def test_least_work(name, nbytes, flops):
    assert expect(ROWS[name], None)[2:] == (nbytes, flops)


def test_a_sample_holds_enough_work_to_hide_a_coarse_wait():
    assert seconds_per_run(lambda count: math.ceil(count / 100) * 1e-3) == pytest.approx(1e-5, rel=0.1)


def test_stalls_do_not_count_against_a_library():
    seconds = iter([1, 1, 4, 3])
    trial = Trial(lambda count: next(seconds), output=None)
    times = samples_of(trial.run, 0.5)
    assert [trial.pick(next(times)) for _ in range(3)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"seconds": 1e-3, "error": 1e-6}, None),
        ({"seconds": 1e-3, "error": 0.02}, "wrong"),
        ({"seconds": 1e-4, "error": 0}, "impossible"),
        ({"seconds": 1e-3}, "not run"),
        ({"failure": "lost"}, "failed"),
    ],
)
def test_which_times_count(entry, reason):
    assert fault({"op": "add", "dtype": "float32", "bytes": 10**9, "flops": 0}, entry, FLOORS) == reason


def test_a_wrong_peer_is_shown_but_is_not_the_best(tmp_path):
    row = ROWS["add, small float32"]
    results, expected = Results(tmp_path / "run.json", [row], command="", seed=0, host=""), expect(row, None)
    results.record["floors"] = FLOORS
    for contender, seconds, factor in (("wgpuops", 4e-3, 1), ("ort", 2e-3, 1), ("ncnn", 1e-3, 1.5)):
        facts = {"shape": expected.shape, "sample": expected.sample * factor, "seconds": seconds}
        results.add(row, contender, {"variants": {"eager": facts}})
    results.add_expected(row, {"expected": expected})
    results.save()

    record = load(tmp_path / "run.json")
    assert "| 4.00 | 2.00 | (1.00, 50.0% off) | 0.000197 | **0.50x** |" in tables.times(lines_of(record).values())
    assert {verdict.work: verdict.met for verdict in verdicts(record)}["Every float32 row"] is False
    assert [contender for contender, _ in tables.problems(record)] == ["ncnn"]


def test_a_newer_record_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"version": 99}))
    result = benchmark("--show", tmp_path / "run.json")
    assert (result.returncode, "format version 99" in result.stderr) == (2, True)


def test_the_page_shows_its_record():
    generated = generated_files(load(DOCS / "performance.json"))
    assert generated == {name: (DOCS / name).read_text("utf-8") for name in generated}


def test_tinygrad_is_never_timed_on_the_cpu_beside_a_gpu(monkeypatch):
    require_module("tinygrad")
    from tools.benchmark.contenders import tinygrad_opencl

    monkeypatch.setattr(tinygrad_opencl, "_first_gpu", lambda: None)
    monkeypatch.setattr(tinygrad_opencl.wo, "current_device", lambda: SimpleNamespace(kind="discrete"))
    with pytest.raises(tinygrad_opencl.Unsupported, match="OpenCL finds no GPU"):
        tinygrad_opencl.describe()


def counted_times(tmp_path, *arguments):
    """For each row, the contenders whose output was right."""
    result = benchmark(*arguments, "--out", tmp_path / "run.json")
    assert result.returncode == 0, result.stdout + result.stderr
    # Floors measured on a busy CPU can be slower than a row, so here they rule nothing out.
    record = load(tmp_path / "run.json") | {"floors": dict.fromkeys(FLOORS, math.inf)}
    return [{name for name in line.row["times"] if line.best(name).seconds > 0} for line in lines_of(record).values()]


def test_a_run(tmp_path):
    assert counted_times(tmp_path, "^(add|conv2d 3x3), small float32", "--peers") == [{"wgpuops"}] * 2


@pytest.mark.slow
@pytest.mark.parametrize("peer", ["ncnn", "tinygrad"])
def test_a_peer_gives_right_answers(tmp_path, peer):
    require_module(peer)
    rows = "^(layer_norm|max_pool2d|conv2d 3x3|linear), small float32"
    assert counted_times(tmp_path, rows, "--peers", peer) == [{"wgpuops", peer}] * 4


@pytest.mark.slow
def test_the_random_llama_decodes_as_it_prefills():
    shape = Shape(layers=1, heads=2, key_heads=1, head_size=32, hidden=96, vocabulary=128)
    model = language_models.llama(shape, language_models.random_weights(shape), context=80)
    assert language_models.check(model) < language_models.ERROR_LIMIT
    assert len(language_models.decoding(model, 60, 11)()) == 11


@pytest.fixture
def dawn(monkeypatch):
    """Debian's Mesa is too old for it, so Node gets the one that CI installs, once Python has opened its own."""
    wo.current_device().wait()
    for driver in ROOT.glob(".venv/mesa/share/vulkan/icd.d/*.json"):
        monkeypatch.setenv("VK_DRIVER_FILES", str(driver))
    if not CONTENDERS[EXPORTED].installed():
        missing("the npm packages are not installed; run `npm ci`")
    try:
        in_node.describe_dawn()
    except Unsupported as reason:
        missing(str(reason))


@pytest.mark.slow
def test_an_export_is_timed_in_dawn(dawn, tmp_path):
    x, ids = np.float32([[1, 2], [3, 4]]), np.array([1, 1, 0])
    site = wo.export(lambda x, ids: 2 * x[ids], x, ids, path=tmp_path, demo=False)
    trial = in_node.trial_of("exported.js", {"x": x, "ids": ids}, site=site)
    assert trial.output.tolist() == (2 * x[ids]).tolist()
    assert trial.run(3) > 0


@pytest.mark.slow
def test_the_exported_chat_is_timed_only_if_its_tokens_are_right(dawn, tmp_path):
    shape = Shape(layers=1, heads=2, key_heads=1, head_size=32, hidden=96, vocabulary=128)
    assert exported_chat.measure(tmp_path, shape, tokens=9).keys() == {"python", "exported"}
    model = language_models.llama(shape, language_models.random_weights(shape), context=9)
    with pytest.raises(RuntimeError, match="below the likeliest"):
        exported_chat.expect_likeliest(model, np.arange(9))
