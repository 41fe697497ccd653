"""examples/browser_chat.py in Chromium, against examples/chat.py, on a small Llama with random weights."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

from examples import chat
from support.backends import ROOT, require_module, require_program
from support.sites import pose_as
from tools.benchmark.language_models import tensors
from tools.benchmark.row import Shape

pytestmark = pytest.mark.slow

MARKERS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
SHAPE = Shape(layers=2, heads=4, key_heads=2, head_size=16, hidden=96, vocabulary=400)
CONFIG = {"model_type": "llama", "rms_norm_eps": 1e-5, "hidden_size": SHAPE.width, "num_hidden_layers": SHAPE.layers}
CONFIG |= {"num_attention_heads": SHAPE.heads, "num_key_value_heads": SHAPE.key_heads}
CONTEXT = 230
QUESTIONS = ["<b>é</b><|im_end|>", "Two\nlines"]
# The page's model, with a note of each call, and a gate at which its reads can be held.
WATCHED = """import * as real from "./model.js?real";
export async function load(options) {
    const model = (self.model = await real.load(options));
    const [run, enqueue] = [model.run.bind(model), model.enqueue.bind(model)];
    self.calls = [];
    model.enqueue = (...given) => (calls.push("step"), enqueue(...given));
    model.run = (...given) => (calls.push(given[1][0] ?? "read"), run(...given).finally(() => self.gate));
    return model;
}"""


def write_model(folder, seed):
    """Its words are bytes, and markup that names their ids."""
    tokenizers = require_module("tokenizers")
    words = [*MARKERS, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    words += [f"<i>{number}" for number in range(len(words), SHAPE.vocabulary)]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({word: number for number, word in enumerate(words)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(MARKERS)
    rng = np.random.default_rng(seed)
    weights = {name: rng.normal(len(size) == 1, 0.2, size).astype(np.float32) for name, _, size in tensors(SHAPE)}
    # It never says a lone byte, and now and then ends its answer.
    head = rng.normal(size=(SHAPE.vocabulary, SHAPE.width)).astype(np.float32)
    head[3:259] = 0
    head[2] *= 1.3
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text("{}")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    require_module("safetensors.numpy").save_file(weights | {"lm_head.weight": head}, folder / "model.safetensors")


def answers_in_python(folder):
    """Each answer's text, and the conversation's length after it."""
    model, conversation = chat.load(str(folder), 4, CONTEXT), chat.Conversation(str(folder))
    for question in QUESTIONS:
        conversation.ask(question)
        tokens = model.generate(list(conversation.tokens), CONTEXT, temperature=0)
        conversation.tokens += (tokens := list(itertools.takewhile(conversation.end.__ne__, tokens)))
        yield conversation.tokenizer.decode(tokens), len(conversation.tokens)


def write_suitable_model(folder):
    """One that ends its first answer soon, and fills the context with its second. Returns both."""
    for seed in range(50):
        write_model(folder, seed)
        answers = answers_in_python(folder)
        first, used = next(answers)
        if first.count("<i>") > 3 and used < CONTEXT - 40 and (second := next(answers))[1] > CONTEXT:
            return first, used, second[0]
    pytest.fail("no seed gives such a model")


def test_a_conversation(page, tmp_path):
    require_program("npm")
    first, used, second = write_suitable_model(folder := tmp_path / "a model")
    options = "--model", folder, "--context", str(CONTEXT), "--temperature", "0"
    subprocess.run([sys.executable, ROOT / "examples/browser_chat.py", tmp_path / "site", *options], check=True)

    message, status, answers = page.get_by_label("Message"), page.get_by_role("status"), page.locator(".answer")

    def ask(question, news):
        message.fill(question)
        message.press("Enter")
        status.get_by_text(news).wait_for()

    pose_as(page, "nvidia")
    # With the clock stopped, as many steps as possible share a read.
    page.add_init_script("performance.now = () => 1")
    page.route("**/model/model.js", lambda route: route.fulfill(content_type="text/javascript", body=WATCHED))
    page.goto("site/")
    status.get_by_text("Ready.").wait_for(timeout=600_000)
    ask("x" * CONTEXT, "That message is too long")
    assert message.input_value() == "x" * CONTEXT

    ask(QUESTIONS[0], f"{used} of {CONTEXT} tokens used")
    assert page.evaluate("calls.splice(0)")[:6] == [0, 64, "read", "step", "step", "step"]
    ask(QUESTIONS[1], f"has reached its {CONTEXT} tokens")
    assert page.evaluate("calls.splice(0)")[0] >= used
    assert answers.all_text_contents() == [first, second]
    assert page.locator(".question").all_text_contents() == QUESTIONS
    assert page.locator("#log div *").count() == 0
    ask("More", "has no room")

    page.get_by_role("button", name="New chat").click()
    page.evaluate("() => { self.gate = new Promise((resolve) => (self.release = resolve)); }")
    ask("Another", "Reading")
    page.get_by_role("button", name="Stop").click()
    page.evaluate("release()")
    status.get_by_text("Stopped.").wait_for()
    assert (answers.all_text_contents(), len(page.evaluate("calls"))) == ([""], 1)

    page.get_by_role("button", name="New chat").click()
    ask(QUESTIONS[0], "tokens used")
    assert answers.all_text_contents() == [first]
    page.set_viewport_size({"width": 320, "height": 480})
    assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [320, 480]

    page.evaluate("model.device.destroy()")
    status.get_by_text("The GPU device was lost. Reload the page").wait_for()
    assert message.is_disabled()

    page.clock.install()
    held = []
    page.route("**/weights-*", lambda route: held.append(route))
    page.evaluate("caches.keys().then((names) => Promise.all(names.map((name) => caches.delete(name))))")
    with page.expect_request("**/weights-*"):
        page.reload()
    page.clock.fast_forward(20_000)
    status.get_by_text("Downloading, 0 of 1 MB… This is slow").wait_for()
    held[0].fulfill(status=503)
    status.get_by_text("could not be downloaded (HTTP 503). Reload").wait_for()
    page.problems.clear()
