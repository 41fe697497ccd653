"""`wgpuops export` and `wgpuops serve`."""

import http.client
import re
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from support.backends import require_module
from support.sites import read_plan
from wgpuops.cli import main
from wgpuops.web import expectation


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(expectation, "devices", list)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)
    source = "# café\r\nSCALE = 2\r\ndef blend(a, b):\r\n    return (a + b) * SCALE\r\n"
    (tmp_path / "my_filters.py").write_text(source, "utf-8-sig", newline="")
    yield tmp_path
    sys.modules.pop("my_filters", None)


def signatures(ports):
    return [(port["name"], port["dtype"], port["shape"]) for port in ports]


@pytest.mark.parametrize("target", ["my_filters:blend", "my_filters.py:blend"])
def test_a_function_with_shapes_and_files(project, target):
    np.save("my b.npy", np.ones(3, np.int64))
    (project / "labels.txt").write_text("a\r\né\r\nc\r\n\r\n", "utf-8-sig", newline="")
    assert main(["export", target, "1x3:float16", "my b.npy", "-o", "site", "--labels", "labels.txt"]) == 0
    assert signatures(read_plan(project / "site")["inputs"]) == [("a", "float16", [1, 3]), ("b", "int64", [3])]
    assert '["a", "\\u00e9", "c"]' in (project / "site" / "index.html").read_text("utf-8")


def test_a_single_file_with_image_scaling(project):
    arguments = "3x4x5", "scalar", "--mean", "0.1,0.2,0.3", "--std", "2", "--single-file"
    assert main(["export", "my_filters:blend", *arguments, "-o", "page.html"]) == 0
    assert '"mean": [0.1, 0.2, 0.3]' in (project / "page.html").read_text("utf-8")


def test_an_onnx_model_keeps_its_names(project):
    onnx = require_module("onnx")
    model = """<ir_version: 8, opset_import: ["": 17]>
        g (float[n, 2] path, int64[n, 2] labels) => (float[n, 2] total)
        { f = Cast<to=1>(labels) total = Add(path, f) }"""
    onnx.save(onnx.parser.parse_model(model), "my model.ONNX")
    assert main(["export", "my model.ONNX", "--dim", "n=5", "-o", "site"]) == 0
    plan = read_plan(project / "site")
    assert signatures(plan["inputs"]) == [("path", "float32", [5, 2]), ("labels", "int64", [5, 2])]
    assert signatures(plan["outputs"]) == [("total", "float32", [5, 2])]

    assert main(["export", "my model.ONNX", "--dim", "n=3..50:4", "-o", "site"]) == 0
    plan = read_plan(project / "site")
    assert plan["sizes"] == [{"name": "n", "low": 4, "high": 48, "multipleOf": 4}]
    assert signatures(plan["outputs"]) == [("total", "float32", [None, 2])]
    assert main(["export", "my model.ONNX", "--dim", "m=1..9", "-o", "site"]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export -o site", "give module:function"),
        ("export my_filters -o site", "expected module:function"),
        ("export my_filters.py -o site", "expected module:function"),
        ("export absent:blend -o site", "No module named 'absent'"),
        ("export my_filters:SCALE -o site", "no function named 'SCALE'"),
        ("export my_filters:blend 3 -o site", "missing 1 required"),
        ("export my_filters:blend 3by4 -o site", "neither a file nor a shape"),
        ("export my_filters:blend 3:complex64 -o site", "not supported"),
        ("export my_filters:blend 99999x99999 3 -o site", "largest buffer"),
        ("export my_filters:blend my_filters.py -o site", "not a whole .npy"),
        ("export my_filters:blend 3 3 -o site.html", "wgpuops export: site.html names a page"),
        ("export my_filters:blend 3 3 -o my_filters.py", "not a folder"),
        ("export my_filters:blend --gallery site", "nothing else"),
        ("serve absent", "not a folder"),
        ("serve . --port 70000", "65535"),
    ],
)
def test_bad_usage(project, capsys, arguments, message):
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert not list(project.glob("site*"))


def get(port, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.getheader("Content-Type"), response.read()


def test_serve_gives_the_folder_and_nothing_else(tmp_path, capsys):
    site = tmp_path / "my site"
    for name in ("secret", "my site/index.html", "my site/lib/é.js", "my site/.env", "my site/.git/config"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name, "utf-8")
    (site / "link").symlink_to(tmp_path / "secret")
    (site / "up").symlink_to(tmp_path)
    (site / "page").mkdir()
    (site / "page" / "index.html").symlink_to(tmp_path / "secret")
    code = "import sys; from wgpuops.cli import main; sys.exit(main())"
    with subprocess.Popen(
        [sys.executable, "-c", code, "serve", site, "--port", "0"], stdout=subprocess.PIPE
    ) as process:
        try:
            port = int(re.search(rb"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())[1])
            assert get(port, "/") == (200, "text/html", b"my site/index.html")
            assert get(port, "/lib/%C3%A9.js?v=1", Host=f"localhost:{port}")[:2] == (200, "text/javascript")
            for path in [
                "/../secret",
                "/%2e%2e/secret",
                "/link",
                "/up/secret",
                "/page/",
                "/.env",
                "/.git/config",
                "/lib/",
                "/%00",
            ]:
                assert get(port, path)[0] == 404, path
            assert get(port, "/", Host=f"other.invalid:{port}")[0] == 403
            assert main(["serve", str(site), "--port", str(port)]) == 2
            assert "in use" in capsys.readouterr().err
        finally:
            process.terminate()
