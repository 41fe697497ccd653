"""Every Python block in the README and docs/ runs, and every link between the pages leads somewhere."""

import re
import shutil
import subprocess
import sys

import pytest

from support.backends import ROOT, missing

PAGES = {str(page.relative_to(ROOT)): page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
ANY_CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)
LACK = re.compile(r"^(\S*BackendUnavailable: |Skipped: |ModuleNotFoundError: .*(torch|onnxscript)).*", re.MULTILINE)
# A page may show how to write a test. Its fixtures only choose a device, so they are left out.
CALL_TESTS = """
for name, test in list(globals().items()):
    if name.startswith("test_") and callable(test):
        test(*[None] * test.__code__.co_argcount)
"""


def script_of(page):
    """The page's blocks, each on the lines that it has in the page, so that tracebacks point there."""
    text, script = page.read_text("utf-8"), ""
    for block in PYTHON_BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if script_of(page)])
def test_the_code_runs(name, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = tmp_path / f"{PAGES[name].name}.py"
    script.write_text(script_of(PAGES[name]) + CALL_TESTS, "utf-8")
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    if result.returncode and (lacking := LACK.search(result.stderr)):
        missing(lacking[0])
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files(name):
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", ANY_CODE.sub("", PAGES[name].read_text("utf-8")))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []
