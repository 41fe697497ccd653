"""examples/chat.py against transformers, on a small Llama with random weights."""

import importlib.util
import json
import sys

import numpy as np
import pytest

import wgpuops as wo
from support.backends import ROOT, require_module
from support.running import checked_device
from wgpuops.graph import plan, trace
from wgpuops.reference import max_error
from wgpuops.runtime import Capabilities

spec = importlib.util.spec_from_file_location("chat", ROOT / "examples/chat.py")
chat = importlib.util.module_from_spec(spec)
spec.loader.exec_module(chat)

CONFIG = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "vocab_size": 75,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
}
PROMPT = [3, 70, 12, 12, 41, 9, 55]


def random_weights(layers=2):
    width, hidden, rng = CONFIG["hidden_size"], CONFIG["intermediate_size"], np.random.default_rng(0)
    layer = {
        **dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (width,)),
        **{f"self_attn.{name}_proj": (width // (1 + (name in "kv")), width) for name in "qkvo"},
        **{"mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width), "mlp.down_proj": (width, hidden)},
    }
    shapes = {f"layers.{number}.{name}": shape for number in range(layers) for name, shape in layer.items()}
    shapes |= {"embed_tokens": (CONFIG["vocab_size"], width), "norm": (width,)}
    return {
        f"model.{name}.weight": rng.normal(len(shape) == 1, 0.2, shape).astype(np.float16)
        for name, shape in shapes.items()
    }


def oracle_for(model):
    """The same weights, as they are after quantising, in transformers."""
    require_module("transformers")
    import torch
    import transformers

    oracle = transformers.LlamaForCausalLM(transformers.LlamaConfig.from_dict(CONFIG)).eval()
    plain = {name: w.dequantize() if isinstance(w, wo.Quantized) else w for name, w in model.weights.items()}
    state = {name: torch.tensor(np.asarray(w, np.float32)) for name, w in plain.items()}
    assert oracle.load_state_dict(state, strict=False).missing_keys == ["lm_head.weight"]
    return lambda tokens: oracle(torch.tensor([tokens])).logits[0].detach().numpy()


@pytest.mark.slow
@pytest.mark.parametrize("bits", [16, 8, 4])
def test_logits_and_greedy_tokens_are_those_of_transformers(bits):
    with wo.use(checked_device()):
        model = chat.Llama(CONFIG, random_weights(), bits, context=18)
        tokens = [*PROMPT, *model.generate(PROMPT, 99, temperature=0)]
        expected = oracle_for(model)(tokens)
        assert len(tokens) == 19
        assert tokens[len(PROMPT) :] == expected.argmax(1)[len(PROMPT) - 1 : -1].tolist()
        # The cache holds float16.
        assert max_error(wo.compile(model)(np.array(tokens[-2:-1]), np.array(17)), expected[-2]) < 2e-3
        assert max_error(model(wo.array(tokens[4:18]), wo.array(4), every=True), expected[4:18]) < 2e-3


@pytest.mark.parametrize("bits", [16, 4])
@pytest.mark.parametrize(("context", "each"), [(128, 5), (8192, 6)])
def test_a_layer_takes_five_dispatches_even_in_a_browser_and_one_more_for_a_long_cache(bits, context, each):
    def dispatches(layers):
        model = chat.Llama(CONFIG | {"num_hidden_layers": layers}, random_weights(layers), bits, context)
        graph = trace(model.next_token, np.array(3), np.array(0), np.array(0), temperature=0)
        return len(plan(graph, Capabilities()).launches)

    assert dispatches(3) - dispatches(1) == 2 * each


@pytest.mark.slow
def test_several_sampled_steps_in_one_call_are_those_of_separate_calls():
    model, sampling = chat.Llama(CONFIG, random_weights(), 4, context=16), {"temperature": 1.5, "top_p": 0.9}

    @wo.compile
    def three_steps(token, position, seed):
        tokens = []
        for _ in range(3):
            token, position = model.next_token(token, position, seed, **sampling)
            tokens.append(token)
        return wo.stack(tokens)

    first, *later = model.generate(PROMPT, 4, seed=5, **sampling)
    assert three_steps(np.array(first), np.array(len(PROMPT)), np.array(5)).tolist() == later


@pytest.mark.slow
def test_a_second_question_reuses_the_cache_and_gets_the_answer_that_a_fresh_model_gives(tmp_path, monkeypatch, capsys):
    for module in ("tokenizers", "safetensors", "huggingface_hub"):
        require_module(module)
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models, pre_tokenizers

    (folder := tmp_path / "a modèl").mkdir()
    tokenizer = Tokenizer(models.WordLevel({f"w{number}": number for number in range(73)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(CONFIG), "utf-8-sig")
    save_file(random_weights(), folder / "model.safetensors")
    monkeypatch.setattr(sys, "argv", ["chat.py", "--model", str(folder), "--tokens", "5", "--context", "64"])
    monkeypatch.setattr(chat, "questions", lambda: iter(["w3 w9", "w4"]))
    chat.main()
    printed = capsys.readouterr()

    talk = chat.Conversation(str(folder))
    for question in ("w3 w9", "w4"):
        talk.ask(question)
        chat.answer(chat.load(str(folder), context=64), talk, 0, 5, temperature=0)
    assert (printed.out, len(printed.out.split())) == (capsys.readouterr().out, 10)
    assert printed.err.count("tokens a second") == 2
