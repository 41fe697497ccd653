"""Exporting over earlier sites, stopped at any point, and what version 1 stored."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import wgpuops as wo
from support.sites import contents, visit, with_model
from wgpuops.graph import tuning_cache

# Its site adds [10, 20, 30].
STORED = Path(__file__).parent / "stored"
X = np.arange(3, dtype=np.float32)


def scaled(x):
    return x * np.float32([2, 3, 4])


def earlier_site(version, site):
    if version == 1:
        return shutil.copytree(STORED / "site-v1", site)
    return wo.export(lambda x: x + np.float32([10, 20, 30]), X, path=site)


def moments_of(export, site, monkeypatch):
    """The folder as a kill before each rename would leave it."""
    moments, replace = [], os.replace

    def recorded(source, target):
        moments.append(shutil.copytree(site, site.with_name(f"{site.name}_{len(moments)}")))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", recorded)
        export(site)
    return moments


@pytest.mark.parametrize("version", [1, 2])
def test_the_export_after_a_killed_one_clears_up(tmp_path, monkeypatch, version):
    site = earlier_site(version, tmp_path / "site")
    moments = moments_of(lambda path: wo.export(scaled, X, path=path), site, monkeypatch)
    assert contents(site) == contents(wo.export(scaled, X, path=tmp_path / "fresh"))
    twice = moments_of(lambda path: wo.export(wo.exp, X, path=path), moments[len(moments) // 2], monkeypatch)
    wanted = contents(wo.export(wo.relu, X, path=tmp_path / "third", demo=False))
    for moment in moments + twice:
        assert contents(wo.export(wo.relu, X, path=moment, demo=False)) == wanted


@pytest.mark.slow
@pytest.mark.parametrize(("version", "demo"), [(1, True), (2, False)])
def test_a_site_works_wherever_its_export_is_killed(page, tmp_path, monkeypatch, version, demo):
    site = earlier_site(version, tmp_path / "site")
    results = []
    for moment in moments_of(lambda path: wo.export(scaled, X, path=path, demo=demo), site, monkeypatch):
        if demo or (moment / "index.html").exists():
            assert visit(page, f"{moment.name}/") == "passed"
        results.append(
            with_model(page, "return [...(await model.run(Float32Array.of(0, 1, 2)))[0]];", site=moment.name)
        )
    old = results.count([10, 21, 32])
    assert 0 < old < len(results)
    assert results[old:] == [[0, 3, 8]] * (len(results) - old)


def test_a_folder_that_only_looks_abandoned_is_kept(tmp_path):
    (tmp_path / ".export-settings").mkdir()
    (tmp_path / ".export-settings" / "mine").touch()
    wo.export(scaled, X, path=tmp_path)
    assert (tmp_path / ".export-settings" / "mine").exists()


def test_the_page_after_a_killed_one_clears_up(tmp_path, monkeypatch):
    def export(folder):
        return wo.export(scaled, X, path=folder, single_file=True)

    page = wo.export(wo.relu, X, path=tmp_path / "site", single_file=True)
    old = page.read_bytes()
    [moment] = moments_of(export, page.parent, monkeypatch)
    assert (moment / page.name).read_bytes() == old
    assert contents(export(moment).parent) == contents(page.parent)


def test_a_tuning_cache_of_version_1_is_read_and_loses_only_its_drafts(tmp_path, monkeypatch):
    monkeypatch.setenv("WGPUOPS_CACHE", str(shutil.copytree(STORED / "cache", tmp_path / "cache")))
    [entry] = tuning_cache.cache_folder().iterdir()
    entry.with_name("tmpk2x_9q1z.tmp").write_text('{"te')
    tuning_cache.store("other", {"tile": "a"})
    assert tuning_cache.recall(entry.stem) == {"algorithm": "winograd"}
    assert {path.name for path in entry.parent.iterdir()} == {entry.name, "other.json"}
