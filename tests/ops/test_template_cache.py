"""Compiled templates on disk. Each new environment stands for a later process."""

import os
from concurrent.futures import ThreadPoolExecutor

import jinja2
import pytest

from wgpuops.caches import CAN_KEEP_CODE
from wgpuops.ops.lowering.environment import make_environment

pytestmark = pytest.mark.skipif(not CAN_KEEP_CODE, reason="templates are not kept on this platform")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WGPUOPS_CACHE", str(tmp_path / "a cache"))
    return tmp_path / "a cache" / "templates-v1"


def rendered(source="{{ x }} + {{ x }}", name="some/kernel.wgsl"):
    """The text, and whether the template had to be compiled."""
    environment, compiled = make_environment(), []
    environment.loader = jinja2.DictLoader({name: source})
    compile_ = environment.compile
    environment.compile = lambda *args: compiled.append(args) or compile_(*args)
    return environment.get_template(name).render(x=2), bool(compiled)


def test_a_later_process_compiles_nothing(folder):
    assert [rendered(), rendered()] == [("2 + 2", True), ("2 + 2", False)]
    assert folder.stat().st_mode & 0o077 == 0


def test_a_tilde_means_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("WGPUOPS_CACHE", "~/kept")
    rendered()
    assert [path.relative_to(tmp_path).parts[:2] for path in tmp_path.rglob("templates-v1")] == [("home", "kept")]


def test_a_changed_template_replaces_its_entry(folder):
    assert [rendered(f"{{{{ x + {n} }}}}") for n in (1, 2, 1)] == [("3", True), ("4", True), ("3", True)]
    assert len(list(folder.iterdir())) == 1


def test_another_release_of_jinja_compiles_again(folder, tmp_path, monkeypatch):
    rendered()
    (tmp_path / "__init__.py").write_text("# The next release.")
    monkeypatch.setattr(jinja2, "__file__", str(tmp_path / "__init__.py"))
    assert rendered() == ("2 + 2", True)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b" + ", b" - "), lambda data: data * 2],
)
def test_a_damaged_entry_is_made_again(folder, damage):
    rendered()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [rendered(), rendered()] == [("2 + 2", True), ("2 + 2", False)]


@pytest.mark.parametrize("fault", ["open folder", "open file", "another's", "linked folder", "linked file"])
def test_what_another_user_could_have_written_is_not_run(folder, tmp_path, monkeypatch, fault):
    rendered()
    (entry,) = folder.iterdir()
    place = folder if "folder" in fault else entry
    if fault.startswith("open"):
        place.chmod(0o770)
    elif fault.startswith("linked"):
        place.symlink_to(place.rename(tmp_path / "elsewhere"))
    else:
        monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert rendered() == ("2 + 2", True)


def test_a_cache_that_cannot_be_written_costs_only_time(folder):
    folder.parent.write_text("a file in the folder's place")
    assert [rendered(), rendered()] == [("2 + 2", True)] * 2


def test_writers_at_the_same_time_never_get_each_others_code(folder):
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda n: rendered("{{ x }}" + "!" * (n % 3 * 9000))[0], range(24)))
    assert texts == ["2" + "!" * (n % 3 * 9000) for n in range(24)]
