"""`wgpuops originals` against a server of our own."""

import functools
import hashlib
import json
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from wgpuops.cli import main
from wgpuops.reference import catalogue


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Serves a stand-in for each file at its upstream path, and pins the stand-ins' hashes."""
    root, files = tmp_path / "site", []
    for file in catalogue.FILES:
        (root / file.upstream).parent.mkdir(parents=True)
        (root / file.upstream).write_text(file.path)
        files.append(file._replace(sha256=hashlib.sha256(file.path.encode()).hexdigest()))
    monkeypatch.setattr(catalogue, "FILES", files)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield root, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def download(site, tmp_path, capsys):
    def run():
        status = main(["originals", str(tmp_path / "my originals"), "--from", site[1], "--json"])
        return status, json.loads(capsys.readouterr().out)["files"]

    return run


def saved(tmp_path):
    folder = tmp_path / "my originals"
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_five_files_are_saved_once(download, tmp_path):
    status, files = download()
    assert (status, [file["status"] for file in files]) == (0, ["downloaded"] * 5)
    assert saved(tmp_path) == {file.path: file.path for file in catalogue.FILES}
    status, files = download()
    assert (status, [file["status"] for file in files]) == (0, ["present"] * 5)


def test_a_wrong_or_absent_file_is_not_saved_and_the_others_are(download, site, tmp_path):
    wrong, absent, *rest = catalogue.FILES
    (site[0] / wrong.upstream).write_text("something else")
    (site[0] / absent.upstream).unlink()
    status, files = download()
    assert status == 1
    assert f"not the pinned {wrong.sha256}" in files[0]["reason"] and "404" in files[1]["reason"]
    assert saved(tmp_path).keys() == {file.path for file in rest}


def test_an_edited_file_is_kept(download, tmp_path):
    download()
    (tmp_path / "my originals" / catalogue.FILES[0].path).write_text("my edit")
    status, files = download()
    assert status == 1 and "differs from the pinned file" in files[0]["reason"]
    assert saved(tmp_path)[catalogue.FILES[0].path] == "my edit"


def test_a_mirror_must_be_a_web_address(tmp_path, capsys):
    assert main(["originals", str(tmp_path), "--from", "my mirror"]) == 2
    assert "must start with http:// or https://" in capsys.readouterr().err
