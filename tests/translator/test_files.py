"""Files as users save them, the limits on them, and the command."""

import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import wgpuops as wo
from support.translating import run, translated
from wgpuops.cli import main

GOOD = "__kernel void twice(__global T* x) { x[get_global_id(0)] *= 2; }\n"
BAD = "__kernel void precise(__global double* x) { x[0] = 1; }\n__kernel void garbled(__global int* x, { }\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def test_one_kernel_that_fails_leaves_the_others():
    source = (
        GOOD
        + "__kernel void precise(__global double* x) {}\n__kernel void bad(int) { 1 +; }\n"
        + GOOD.replace("twice", "again")
    )
    translation = wo.translate(source=source, defines={"T": "float"})
    assert list(translation.kernels) == ["twice", "again"]
    assert {name: error.line for name, error in translation.failures.items()} == {"precise": 2, "bad": 3}
    assert str(pickle.loads(pickle.dumps(translation.failures["bad"]))) == str(translation.failures["bad"])
    with pytest.raises(KeyError, match="twice, precise, bad, again"):
        translation["thrice"]


def test_a_file_saved_on_windows_gives_the_same_wgsl(tmp_path):
    text = "// Copyright Zoë\n#define T \\\n    float\n" + GOOD
    clean = wo.translate(write(tmp_path / "a" / "k.cl", text))["twice"].wgsl
    saved = write(tmp_path / "my files" / "k.CL", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert wo.translate(saved)["twice"].wgsl == clean.replace("k.cl", "k.CL")
    assert "// Copyright Zoë\n" in clean


def test_a_licence_stays_a_comment():
    source = "/* Copyright\u2028fn twice() {}\x0b@bad\n * second line */\n" + GOOD
    kernel = translated("opencl", source, defines={"T": "float"})
    x = np.ones(1, np.float32)
    kernel(x, grid=1)
    assert x[0] == 2
    assert "// @bad\n// second line\n" in kernel.wgsl


def test_an_error_in_an_include_names_that_file(tmp_path):
    header = write(tmp_path / "include" / "real.h", "#pragma once\n\ntypedef double T;\n")
    path = write(tmp_path / "k.cl", '#include "real.h"\n#include <real.h>\n' + GOOD)
    error = wo.translate(path, include_dirs=[header.parent]).failures["twice"]
    assert (error.path, error.line, error.column) == (str(header), 3, 9)


def test_an_error_in_a_cpp_string_names_the_line_of_the_file(tmp_path):
    host = r"""// host
    const char* first = "__kernel void k() {}";
    const char* second =
        "__kernel void k() {\n"
        "double d; }";"""
    translation = wo.translate(write(tmp_path / "host.cpp", host))
    assert list(translation.kernels) == ["first.k"]
    assert translation.failures["second.k"].line == 5


def body(text, before=""):
    return f"{before}\nkernel void k(device int* out, constant int& n) {{ {text} }}"


DOUBLING = "#define M0 n\n" + "".join(f"#define M{i + 1} M{i} + M{i}\n" for i in range(40))
OVER_A_LIMIT = {
    "size": body("", " " * 2**22),
    "macro expansion": body("out[0] = M40;", DOUBLING),
    "macro nesting": body("out[0] = " + "F(" * 300 + "n" + ")" * 300 + ";", "#define F(x) x"),
    "brackets": body("out[0] = " + "(" * 5000 + "n" + ")" * 5000 + ";"),
    "signs": body("out[0] = " + "~" * 5000 + "n;"),
    "subscripts": body("out[0] = int2(n)" + ".yx" * 5000 + ".x;"),
    "blocks": body("if (n) {" * 100 + "}" * 100),
    "templates": body("out[0] = f<0>();", "template <int N> int f() { return f<N + 1>(); }"),
    "initialisers": body("int a[1000000] = {1}; out[0] = a[n];"),
}


@pytest.mark.parametrize("source", OVER_A_LIMIT.values(), ids=OVER_A_LIMIT)
def test_limits(source):
    with pytest.raises(wo.TranslationError, match="the limit of"):
        translated("metal", source)


def test_a_file_that_includes_itself(tmp_path):
    with pytest.raises(wo.TranslationError, match="includes nest deeper than the limit of 64"):
        wo.translate(write(tmp_path / "k.cl", '#include "k.cl"\n' + GOOD))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("out[0] = " + " + ".join(["n"] * 1000) + ";", 3000),
        ("out[0] = " + "(1 + " * 150 + "n" + ")" * 150 + ";", 153),
        ("if (n) {" * 55 + "out[0] = 1;" + "}" * 55, 1),
        (" else ".join(f"if (n == {150 - i}) out[0] = {i};" for i in range(150)), 147),
    ],
    ids=["a long sum", "deep brackets", "deep blocks", "a long chain of cases"],
)
def test_large_sources_within_the_limits_run(text, expected, monkeypatch):
    if "(1 + (1" in text:  # This nests deeper than Chromium allows, which CI would report.
        monkeypatch.delenv("WGPUOPS_DUMP_SHADERS", raising=False)
    assert run("metal", body(text), 3, size=1, dtype=np.int32)[0] == expected


@pytest.mark.parametrize("action", ["return", "found ="])
def test_a_long_chain_of_cases_stays_shallow_and_takes_the_first_match(action):
    cases = "".join(f"if (n <= {i}) {action} {i}; else " for i in range(150))
    pick = f"int pick(int n) {{ int found; {cases} {action} -1; return found; }}"
    source = pick + "kernel void k(global int* x) { x[get_global_id(0)] = pick(get_global_id(0)); }"
    kernel, x = wo.translate(source=source, language="opencl")["k"], np.zeros(151, np.int32)
    kernel(x, grid=(151,))
    assert x.tolist() == [*range(150), -1]
    assert max(chain.count("else if") for chain in re.split(r"\n +if ", kernel.wgsl)) < 16


def test_translating_opens_no_device():
    translate = f"wo.translate(source={GOOD!r}, defines={{'T': 'int'}})['twice']"
    script = f"import sys, wgpuops as wo; {translate}; print('wgpu' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def test_the_command_writes_kernels_that_can_be_called(tmp_path):
    assert main(["translate", str(write(tmp_path / "k.cl", GOOD)), "-DT=float", "-o", str(tmp_path / "out")]) == 0
    x = np.arange(3, dtype=np.float32)
    wo.kernel(tmp_path / "out" / "twice.wgsl")(x, grid=3)
    assert x.tolist() == [0, 2, 4]


def test_the_command_on_a_folder(tmp_path, capsys):
    write(tmp_path / "in" / "k.cl", GOOD + BAD)
    write(tmp_path / "in" / "k.metal", "kernel void twice() {} kernel void Twice() {}")
    write(tmp_path / "in" / "deeper" / "a.comp", "#version 450\nvoid main() {}")
    write(tmp_path / "in" / "deeper" / "shared.glsl", "float helper() { return 1.0; }")
    write(tmp_path / "in" / "host.cpp", "int main() {}")
    assert main(["translate", str(tmp_path / "in"), "-D", "T=int", "-o", str(tmp_path / "out"), "--json"]) == 1
    output = capsys.readouterr()
    rows = json.loads(output.out)["kernels"]
    assert [(row["kernel"], row["status"]) for row in rows if row["status"] == "fail"] == [
        ("precise", "fail"),
        ("garbled", "fail"),
    ]
    assert "k.cl:2:32: WGSL has no double" in output.err
    written = sorted(path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.wgsl"))
    assert written == ["deeper/a/main.wgsl", "k/Twice_3.wgsl", "k/twice.wgsl", "k/twice_2.wgsl"]


def test_the_command_prints_wgsl_without_a_folder(tmp_path, capsys):
    path = write(tmp_path / "k.cl", GOOD)
    assert main(["translate", str(path), "-D", "T=int"]) == 0
    assert capsys.readouterr().out.strip() == wo.translate(path, defines={"T": "int"})["twice"].wgsl.strip()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.cl"], "absent.cl"),
        (["k.cl", "--profile", "tvm"], "mnn, ncnn"),
        (["k.cl", "-D", "1=2"], "macro's name"),
    ],
)
def test_bad_usage(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write(tmp_path / "k.cl", GOOD).parent)
    assert main(["translate", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_host_file_is_not_needed_once_it_is_read(tmp_path):
    host = tmp_path / "host.cpp"
    host.write_text('// Copyright Someone\nconst char* source = "__kernel void k(__global int* o) { o[0] = 1; }";\n')
    translation = wo.translate(host)
    host.unlink()
    assert "// Copyright Someone" in translation["k"].wgsl
