import codecs
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wgpuops.translator import sources
from wgpuops.translator.sources import embedded_sources, read_sources

KERNEL = "// café\n__kernel void f(__global int* x) { *x = 1; }\n"
HOST = r"""#include "not_a_kernel.h"
// const char* commented = "kernel void no() {}";
const char* macros = "#define N 4\n";
static const char opencl[SIZE] =
    "__kernel void f() {\n"
#ifdef ANYTHING
    "  printf(\"%d\\n\", '\x41' + '\101');" /* between */ " }\n"
#endif
;
char quote = '"';
std::string metal = std::string(R"mm(
kernel void g() { /* \n )" */ }
)mm");
"""


def test_every_named_string_is_read_with_its_language_and_lines():
    found = embedded_sources(HOST, "host.cpp")
    assert [(source.name, source.language, source.text) for source in found] == [
        ("macros", None, "#define N 4\n"),
        ("opencl", "opencl", "__kernel void f() {\n  printf(\"%d\\n\", 'A' + 'A'); }\n"),
        ("metal", "metal", '\nkernel void g() { /* \\n )" */ }\n'),
    ]
    assert [found[1].file_line(2), found[2].file_line(2)] == [7, 12]


@given(st.lists(st.text(st.characters(min_codepoint=32, max_codepoint=126), max_size=20), min_size=1, max_size=5))
def test_any_lines_survive_being_written_as_literals(lines):
    literals = "\n".join('"' + line.replace("\\", "\\\\").replace('"', '\\"') + '\\n"' for line in lines)
    (source,) = embedded_sources(f"const char* text =\n{literals};", "host.cpp")
    assert source.text == "".join(f"{line}\n" for line in lines)
    assert source.lines == tuple(range(2, len(lines) + 2))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("my kernel.cl", KERNEL.encode()),
        ("k.CL", KERNEL.replace("\n", "\r\n").encode()),
        ("k.cl", codecs.BOM_UTF8 + KERNEL.encode()),
        ("k.cl", KERNEL.encode("latin-1")),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    (source,) = read_sources(tmp_path / name)
    assert source.language == "opencl"
    assert source.text.replace("\N{REPLACEMENT CHARACTER}", "é") == KERNEL


def test_a_named_language_overrides_the_suffix(tmp_path):
    (tmp_path / "k.h").write_text(KERNEL, encoding="utf-8")
    assert [(source.language, source.text) for source in read_sources(tmp_path / "k.h", "OpenCL")] == [
        ("opencl", KERNEL)
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("k.cl", KERNEL.encode("utf-16"), "save it as UTF-8"),
        ("k.txt", b"", "cannot tell the language"),
        ("k.cpp", b'auto greeting = "hello";', "no string literal that holds"),
        ("k.cpp", b'\nauto k = "kernel void\n', "k.cpp:2: this string literal is never closed"),
        ("k.cpp", b'auto k = R"(kernel void', "k.cpp:1: this string literal is never closed"),
        ("k.cl", b" " * 1001, "has 1001 bytes; the limit for a source file is 1000"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 1000)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=re.escape(message)):
        read_sources(tmp_path / name)
