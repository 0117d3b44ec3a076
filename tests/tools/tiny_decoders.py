"""Saves a tiny random model of each decoder family, and what transformers computes with it."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from safetensors.torch import save_file
from tiny_transformers import CONTEXT, STORED, TOKENS, VOCAB, Values, causal, stored

# Sizes that follow no usual ratio.
SIZES: dict[str, Any] = {
    "vocab_size": VOCAB,
    "max_position_embeddings": CONTEXT,
    "hidden_size": 12,
    "intermediate_size": 7,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": None,
}
YARN = {"rope_type": "yarn", "rope_theta": 5.0, "factor": 2.0, "original_max_position_embeddings": 8}
SLIDING, FULL = "sliding_attention", "full_attention"

MODELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "qwen2": (
        hf.Qwen2Config,
        {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1, "rope_parameters": YARN},
    ),
    "qwen3": (hf.Qwen3Config, {"head_dim": 10, "tie_word_embeddings": True, "attention_bias": True}),
    "mistral": (hf.MistralConfig, {"head_dim": 4, "sliding_window": 4, "rms_norm_eps": 0.01}),
    "gemma3": (
        hf.Gemma3TextConfig,
        {
            "head_dim": 8,
            "query_pre_attn_scalar": 5,
            "sliding_window": 3,
            "layer_types": [SLIDING, FULL, SLIDING],
            "rope_parameters": {
                SLIDING: {"rope_type": "default", "rope_theta": 20.0},
                FULL: {"rope_type": "linear", "rope_theta": 300.0, "factor": 8.0},
            },
        },
    ),
}

# Other settings for the same weights, as older releases write them. `...` removes a key.
OLDER = {"rope_parameters": ..., "layer_types": ...}
VARIANTS: list[tuple[str, dict[str, Any]]] = [
    ("qwen2", OLDER | {"rope_theta": 30.0}),
    ("qwen2", OLDER | {"use_sliding_window": False, "rope_scaling": {"type": "yarn", "factor": 4.0}}),
    ("qwen3", {"rope_parameters": YARN | {"beta_fast": 1.1, "beta_slow": 0.4, "truncate": False}}),
    ("qwen3", {"rope_parameters": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}}),
    ("qwen3", {"rope_parameters": YARN | {"attention_factor": 0.7, "factor": None}}),
    ("qwen3", {"use_sliding_window": True, "sliding_window": 2, "layer_types": [SLIDING, FULL, FULL]}),
    ("mistral", {"sliding_window": None, "hidden_act": "gelu"}),
    ("mistral", {"layer_types": [FULL, SLIDING, FULL]}),
    ("mistral", {"rope_parameters": {"rope_type": "dynamic", "factor": 3.0}, "max_position_embeddings": 5}),
    ("gemma3", OLDER | {"sliding_window_pattern": 3, "query_pre_attn_scalar": ...}),
    (
        "gemma3",
        OLDER
        | {"sliding_window_pattern": 2, "rope_theta": 40.0, "rope_local_base_freq": 7.0}
        | {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
    ),
    ("gemma3", {"rope_parameters": {SLIDING: YARN, FULL: {"rope_type": "default"}}}),
    ("llama_odd", {"rope_parameters": YARN}),
]


def variant(name: str, changes: dict[str, Any]) -> tuple[dict[str, Any], torch.Tensor]:
    """The changed `config.json`, and the logits that transformers gives for it."""
    settings = json.loads((STORED / name / "config.json").read_text()) | changes
    settings = {key: value for key, value in settings.items() if value is not ...}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(STORED / name / "model.safetensors", folder)
        Path(folder, "config.json").write_text(json.dumps(settings))
        model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
        return settings, model(TOKENS).logits.detach()


def main() -> None:
    torch.manual_seed(0)
    values: Values = {}
    for name, (config, settings) in MODELS.items():
        model = hf.AutoModelForCausalLM.from_config(config(**SIZES | settings))
        values |= causal(name, stored(name, model, torch.bfloat16))
        (STORED / name / "generation_config.json").unlink()
    with (STORED / "decoder_variants.jsonl").open("w") as file:
        for at, (name, changes) in enumerate(VARIANTS):
            settings, values[f"variant.{at}"] = variant(name, changes)
            print(json.dumps({"weights": name, "config": settings}), file=file)
    save_file({name: value.contiguous() for name, value in values.items()}, STORED / "decoders.safetensors")


if __name__ == "__main__":
    main()
