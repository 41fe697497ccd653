"""Runs varied architectures, with random weights, through `wo.from_torch`, and compares them with PyTorch.

python -m tools.torch_architectures [WORD...]    (needs timm, torchvision and transformers)
"""

import multiprocessing
import os
import sys
from typing import Any

import numpy as np

# The error allowed, relative to the largest of each output.
TOLERANCE = 1e-3

TIMM = [
    "swin_tiny_patch4_window7_224", "maxvit_pico_rw_256", "mobilevit_xxs", "levit_128s", "coat_lite_tiny",
    "efficientnet_lite0", "convnextv2_atto", "test_nfnet", "regnety_002", "mixer_s32_224", "poolformer_s12",
    "eva02_tiny_patch14_224", "edgenext_xx_small", "pvt_v2_b0", "test_vit", "resnest14d",
]  # fmt: skip
TORCHVISION = {
    "lraspp_mobilenet_v3_large": (1, 3, 96, 128), "shufflenet_v2_x0_5": (1, 3, 64, 64), "googlenet": (1, 3, 64, 64),
    "squeezenet1_1": (1, 3, 67, 81), "mnasnet0_5": (2, 3, 64, 64), "r2plus1d_18": (1, 3, 4, 32, 32),
    "resnet18": (1, 3, 64, 64), "mc3_18": (1, 3, 4, 32, 32),
}  # fmt: skip
TEXT = [
    "bert", "distilbert", "albert", "deberta-v2", "mpnet", "roformer", "convbert", "modernbert", "gpt2", "llama",
    "gemma2", "gpt_neox", "opt", "bloom", "t5", "bart",
]  # fmt: skip
# The shape of the input, or None for text.
TRANSFORMERS: dict[str, tuple[int, ...] | None] = dict.fromkeys(TEXT) | {
    "wav2vec2": (1, 4000), "whisper": (1, 80, 64), "dinov2": (1, 3, 56, 56), "segformer": (1, 3, 64, 64),
}  # fmt: skip
_SMALL = {
    "vocab_size": 200, "pad_token_id": 0, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "intermediate_size": 128, "use_cache": False,
}  # fmt: skip
_DECODER = {"decoder_layers": 2, "decoder_attention_heads": 4}
_OWN_SETTINGS: dict[str, dict[str, Any]] = {
    "bart": _DECODER,
    "opt": {"word_embed_proj_dim": 64},
    "convbert": {"embedding_size": 64},
    "segformer": {"num_attention_heads": [1, 2, 5, 8]},
    "whisper": _DECODER | {"max_source_positions": 32},
}


def build(name: str) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    import torch

    if name in TIMM:
        import timm

        module: Any = timm.create_model(name)
        return module, (torch.randn(1, *module.default_cfg["input_size"]),), {}
    if name in TORCHVISION:
        import torchvision

        options = (
            {"weights_backbone": None}
            if name.startswith("lraspp")
            else {"init_weights": False}
            if name == "googlenet"
            else {}
        )
        return torchvision.models.get_model(name, **options), (torch.randn(TORCHVISION[name]),), {}
    import transformers

    config = transformers.AutoConfig.for_model(name, **_SMALL | _OWN_SETTINGS.get(name, {}))
    module, shape, ids = transformers.AutoModel.from_config(config), TRANSFORMERS[name], torch.randint(3, 200, (2, 12))
    named = {} if shape else {"attention_mask": (torch.arange(12) < torch.tensor([[12], [7]])).long()}
    if config.is_encoder_decoder:
        named["decoder_input_ids"] = ids[: shape[0] if shape else 2, :5].clone()
    return module, (torch.randn(shape) if shape else ids,), named


def outcome(name: str) -> str:
    import torch

    import wgpuops as wo
    from wgpuops.graph import trees

    torch.manual_seed(0)
    try:
        module, args, named = build(name)
        actual: list[Any] = []
        expected: list[Any] = []
        with torch.no_grad():
            # Gains and biases start as all ones or all zeros, which would hide whole branches.
            for parameter in module.eval().parameters():
                parameter += torch.rand_like(parameter) / 4 * (parameter.ndim == 1)
            structure = trees.flatten(module(*args, **named), expected)
        is_alike = trees.flatten(wo.from_torch(module, *args, **named)(*args, **named), actual) == structure
        pairs = zip(actual, expected, strict=True)
        error = np.max(
            [np.abs(ours.numpy() - theirs.numpy()).max() / theirs.abs().max().item() for ours, theirs in pairs]
        )
    except Exception as failure:
        causes = [" ".join(str(each).split())[:250] for each in (failure, failure.__cause__) if each]
        return f"FAILS {name}: {type(failure).__name__}: {' <- '.join(causes)}"
    return f"{'ok   ' if is_alike and error <= TOLERANCE else 'FAILS'} {name}: error {error:.1e}"


def main() -> None:
    names = [
        name for name in (*TIMM, *TORCHVISION, *TRANSFORMERS) if any(word in name for word in sys.argv[1:] or [""])
    ]
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    matched = 0
    with multiprocessing.get_context("spawn").Pool(min(len(names), os.cpu_count() or 1)) as pool:
        for line in pool.imap_unordered(outcome, names):
            print(line, flush=True)
            matched += line.startswith("ok")
    print(f"{matched} of {len(names)} match")


if __name__ == "__main__":
    main()
