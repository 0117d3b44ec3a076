"""Saves adapters for the tiny models with PEFT, and what it computes with them."""

import shutil
import zlib
from typing import Any

import peft
import torch
import transformers as hf
import xxhash
from safetensors.torch import load_file, save, save_file
from tiny_transformers import STORED, TOKENS, Values, losses

# The base model of each, and its settings.
ADAPTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "peft_llama": (
        "llama_odd",
        {
            "target_modules": ["q_proj", "v_proj", "o_proj", "up_proj", "lm_head"],
            "exclude_modules": ["layers.1.self_attn.q_proj", "layers.2.self_attn.v_proj"],
            "rank_pattern": {"v_proj": 3},
            "alpha_pattern": {"layers.0.self_attn.o_proj": 1},
        },
    ),
    "peft_gpt2": (
        "gpt2_odd",
        {"target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True, "use_rslora": True},
    ),
}


def in_format_2() -> None:
    """Writes Llama's adapters as docs/pretrained.md describes omega's own file."""
    file: Values = {}
    for key, down in load_file(STORED / "peft_llama/adapter_model.safetensors").items():
        if not key.endswith(".lora_A.weight"):
            continue
        module = key.removeprefix("base_model.model.").removesuffix(".lora_A.weight")
        owner, _, layer = module.rpartition(".")
        ours = module.replace("o_proj", "out_proj") + ".weight"
        if (row := {"q_proj": 0, "v_proj": 32}.get(layer)) is not None:
            ours = f"{owner}.in_proj_weight.{layer}"
            file[f"{ours}.lora_row"] = torch.tensor(row)
        alpha = 1 if module.endswith("layers.0.self_attn.o_proj") else 3
        up = load_file(STORED / "peft_llama/adapter_model.safetensors")[key.replace("lora_A", "lora_B")]
        parts = {"lora_a": down, "lora_b": up, "lora_scale": torch.tensor(alpha / len(down))}
        file |= {f"{ours}.{part}": value for part, value in parts.items()}
    save_file(file, STORED / "lora-format-2.safetensors", metadata={"omega.lora": "2"})


def checkpoint() -> None:
    """Writes those adapters as docs/checkpoints.md describes a checkpoint that leaves out its base."""
    adapters = load_file(STORED / "lora-format-2.safetensors")
    file = {f"model/{key}": value for key, value in adapters.items() if key.endswith(("_a", "_b"))}
    base = load_file(STORED / "llama_odd/model.safetensors")
    for key, value in base.items():
        if "k_proj" in key or "v_proj" in key:
            continue
        parts = (
            [base[key.replace("q_proj", f"{part}_proj")] for part in "qkv"] if "q_proj" in key else [value]
        )
        digest = xxhash.xxh64_digest(torch.cat(parts).float().numpy().tobytes())
        ours = key.replace("q_proj.", "in_proj_").replace("o_proj", "out_proj")
        file[f"trainer.base.model/{ours}"] = torch.tensor(int.from_bytes(digest, "big", signed=True))
    blank = save(file, metadata={"omega_checkpoint": "version=2 crc32=00000000 step=7"})
    sound = blank.replace(b"crc32=00000000", b"crc32=%08x" % zlib.crc32(blank), 1)
    (STORED / "checkpoint-format-2.safetensors").write_bytes(sound)


def main() -> None:
    torch.manual_seed(0)
    values: Values = {}
    for name, (base, settings) in ADAPTERS.items():
        model = hf.AutoModelForCausalLM.from_pretrained(STORED / base, dtype=torch.float32)
        model.name_or_path = model.config.name_or_path = ""
        config = peft.LoraConfig(
            r=2, lora_alpha=3, init_lora_weights=False, task_type="CAUSAL_LM", **settings
        )
        adapted: Any = peft.get_peft_model(model, config).eval()
        shutil.rmtree(STORED / name, ignore_errors=True)
        adapted.save_pretrained(STORED / name, save_embedding_layers=False)
        (STORED / name / "README.md").unlink()
        values |= {f"{name}.logits": adapted(TOKENS).logits.detach(), f"{name}.losses": losses(adapted)}
    # The fixture of a format is made once.
    for fixture, make in [("lora-format-2", in_format_2), ("checkpoint-format-2", checkpoint)]:
        if not (STORED / f"{fixture}.safetensors").exists():
            make()
    save_file({name: value.contiguous() for name, value in values.items()}, STORED / "peft.safetensors")


if __name__ == "__main__":
    main()
