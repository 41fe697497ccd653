"""examples/browser_search.py in Chromium, against NumPy, on a table of random word vectors."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from support.backends import ROOT, require_module, require_program

pytestmark = pytest.mark.slow
WORDS = ["[UNK]", "[CLS]", "[SEP]", "red", "green", "blue", "cat", "dog", "##s", "<", ">", "b"]
TEXTS = ["Red cats", "<b>green dog", "blue 猫", "cat " * 600 + "dog"]


def write_model(folder, table):
    """Returns its tokeniser."""
    onnx, tokenizers = require_module("onnx"), require_module("tokenizers")
    tokenizer = tokenizers.BertWordPieceTokenizer({word: number for number, word in enumerate(WORDS)})
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        encoder (int64[b, n] input_ids, int64[b, n] attention_mask, int64[b, n] token_type_ids)
            => (float[b, n, 8] states) { states = Gather(table, input_ids) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    (folder / "onnx").mkdir(parents=True)
    onnx.save(model, folder / "onnx" / "model.onnx")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text("{}")
    tokenizer.enable_truncation(512)
    return tokenizer


def test_the_scores_are_numpys(page, caching_host, tmp_path, rng):
    require_program("npm")
    table = rng.normal(size=(len(WORDS), 8)).astype(np.float32)
    tokenizer = write_model(tmp_path / "a model", table)
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS), "utf-8")
    options = "--model", tmp_path / "a model", "--texts", tmp_path / "texts.txt"
    export = [sys.executable, ROOT / "examples/browser_search.py", tmp_path / "site", *options]
    subprocess.run(export, check=True)

    def vector(text):
        mean = table[tokenizer.encode(text).ids].mean(axis=0, dtype=np.float64)
        return mean / np.linalg.norm(mean)

    def expect_scores(query, texts):
        page.wait_for_selector("ol[aria-busy=false]")
        rows = page.locator("li").evaluate_all("(all) => all.map((li) => [li.firstChild.data, +li.lastChild.value])")
        scores = {text: vector(text) @ vector(query) for text in texts}
        assert [text for text, _ in rows] == sorted(scores, key=scores.get, reverse=True)
        assert dict(rows) == pytest.approx(scores, abs=1e-5)

    page.goto(f"{caching_host}site/")
    page.get_by_role("searchbox").fill("")
    page.get_by_role("searchbox").press_sequentially("Blue dogs")
    expect_scores("Blue dogs", TEXTS)
    assert "Only the first 512 tokens" in page.inner_text("#status")

    page.get_by_text("The texts that it searches").click()
    page.get_by_label("Texts").fill("dog\n\nred\ndog")
    page.keyboard.press("Tab")
    expect_scores("Blue dogs", ["dog", "red"])

    # A visitor who comes back gets the model that has been exported since.
    table *= rng.uniform(0.2, 5, table.shape)
    shutil.rmtree(tmp_path / "a model")
    write_model(tmp_path / "a model", table)
    subprocess.run(export, check=True)
    page.reload()
    page.get_by_role("searchbox").fill("Blue dogs")
    expect_scores("Blue dogs", TEXTS)
