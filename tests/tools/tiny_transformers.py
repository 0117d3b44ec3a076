"""Saves tiny random models with transformers, and what it computes with them, for tests/tests/models."""

import shutil
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import PreTrainedModel as Model

STORED = Path(__file__).parent.parent / "tests" / "models" / "language" / "stored"
VOCAB, CONTEXT, STEPS = 24, 16, 5
TOKENS = torch.tensor([[3, 7, 1, 20, 9, 4, 4], [11, 2, 23, 5, 8, 0, 13]])
# The first row's reply is its last three tokens. The second has one token of padding.
LABELS = torch.tensor([[-100, -100, -100, -100, 9, 4, 4], [-100, -100, 23, 5, 8, 0, -100]])

Values = dict[str, Tensor]


def stored(name: str, model: Model, dtype: torch.dtype, shard_size: str = "1GB") -> Model:
    """Gives every parameter a value that matters, saves the model, and loads it again in f32."""
    with torch.no_grad():
        for key, param in model.named_parameters():
            is_scale = param.dim() == 1 and key.endswith("weight")
            param.normal_(1.0 if is_scale else 0.0, 0.4)
    shutil.rmtree(STORED / name, ignore_errors=True)
    model.to(dtype).save_pretrained(STORED / name, max_shard_size=shard_size)
    return type(model).from_pretrained(STORED / name, dtype=torch.float32).eval()


def losses(model: Model) -> Tensor:
    optimizer = torch.optim.AdamW([param for param in model.parameters() if param.requires_grad], lr=1e-2)
    history = []
    for _ in range(STEPS):
        loss = model(TOKENS, labels=LABELS).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history.append(loss.detach())
    return torch.stack(history)


def causal(name: str, model: Model) -> Values:
    prompt = TOKENS[:1, :3]
    greedy = model.generate(prompt, do_sample=False, max_new_tokens=CONTEXT - 3, eos_token_id=None)
    logits = model(TOKENS).logits.detach()
    return {f"{name}.logits": logits, f"{name}.greedy": greedy[0, 3:], f"{name}.losses": losses(model)}


class Adapted(nn.Module):
    def __init__(self, base: hf.Conv1D, rank: int, scale: float) -> None:
        super().__init__()
        inputs, outputs = base.weight.shape
        self.base, self.scale = base, scale
        self.a = nn.Parameter(torch.randn(rank, inputs) * 0.3)
        self.b = nn.Parameter(torch.randn(outputs, rank) * 0.3)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + x @ self.a.T @ self.b.T * self.scale


def lora() -> Values:
    """Adapts the tiny GPT-2 by hand, and writes the adapters as docs/pretrained.md describes their file."""
    model = hf.GPT2LMHeadModel.from_pretrained(STORED / "gpt2").eval().requires_grad_(False)
    file: dict[str, Tensor] = {}
    for depth, block in enumerate(model.transformer.h):
        for owner, theirs, ours in [
            (block.attn, "c_attn", "attn.in_proj_weight"),
            (block.mlp, "c_proj", "mlp.c_proj.weight"),
        ]:
            adapted = Adapted(getattr(owner, theirs), rank=2, scale=1.5)
            setattr(owner, theirs, adapted)
            parts = {"lora_a": adapted.a, "lora_b": adapted.b, "lora_scale": torch.tensor(adapted.scale)}
            file |= {f"transformer.h.{depth}.{ours}.{part}": value.detach() for part, value in parts.items()}
    save_file(file, STORED / "lora.safetensors", metadata={"omega.lora": "1"})
    return {"lora.logits": model(TOKENS).logits.detach(), "lora.losses": losses(model)}


def bert(name: str, width: int, hidden: int, heads: int, depth: int, segment_types: int) -> Values:
    config = hf.BertConfig(
        vocab_size=VOCAB,
        max_position_embeddings=CONTEXT,
        hidden_size=width,
        intermediate_size=hidden,
        num_attention_heads=heads,
        num_hidden_layers=depth,
        type_vocab_size=segment_types,
    )
    model = stored(name, hf.BertForSequenceClassification(config), torch.float32).bert
    real = torch.arange(7) < torch.tensor([[7], [4]])
    segments = (torch.arange(7) >= 3).long().expand(2, 7)
    with torch.no_grad():
        pairs = model(TOKENS, attention_mask=real, token_type_ids=segments)
        rows = [
            model(row[mask][None]).last_hidden_state[0].mean(0)
            for row, mask in zip(TOKENS, real, strict=True)
        ]
    return {
        f"{name}.features": pairs.last_hidden_state * real[..., None],
        f"{name}.pooled": pairs.pooler_output,
        f"{name}.means": torch.stack(rows),
    }


def sampling() -> Values:
    logits = torch.tensor([[0.5, 2.0, -1.0, 1.5, 0.0, 1.0]])
    cool, top_k, top_p = hf.TemperatureLogitsWarper(0.5), hf.TopKLogitsWarper(3), hf.TopPLogitsWarper(0.88)
    cases: dict[str, list[Any]] = {
        "plain": [],
        "temperature": [cool],
        "top_k": [top_k],
        "top_p": [top_p],
        "all": [cool, top_k, top_p],
    }
    warped = {name: hf.LogitsProcessorList(steps)(TOKENS[:1], logits) for name, steps in cases.items()}
    return {f"sampling.{name}": scores[0].softmax(0) for name, scores in warped.items()}


def main() -> None:
    torch.manual_seed(0)
    common: dict[str, Any] = {"vocab_size": VOCAB, "bos_token_id": 1, "eos_token_id": 2}
    gpt2: dict[str, Any] = common | {"n_positions": CONTEXT, "n_embd": 8, "n_head": 2, "n_layer": 2}
    gpt2_options = {"tie_word_embeddings": False, "activation_function": "relu", "layer_norm_epsilon": 0.01}
    llama: dict[str, Any] = common | {
        "max_position_embeddings": CONTEXT,
        "hidden_size": 16,
        "intermediate_size": 10,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "num_hidden_layers": 2,
    }
    llama3 = {
        "rope_type": "llama3",
        "rope_theta": 50.0,
        "factor": 4.0,
        "original_max_position_embeddings": 12,
    }
    llama3 |= {"low_freq_factor": 0.5, "high_freq_factor": 1.5}
    llama_options = {
        "tie_word_embeddings": True,
        "attention_bias": True,
        "mlp_bias": True,
        "rms_norm_eps": 0.01,
        "rope_parameters": {"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0},
    }
    values: Values = {}
    for name, model, dtype, shard_size in [
        ("gpt2", hf.GPT2LMHeadModel(hf.GPT2Config(**gpt2)), torch.float32, "1GB"),
        ("gpt2_options", hf.GPT2LMHeadModel(hf.GPT2Config(**gpt2, **gpt2_options)), torch.float16, "1GB"),
        (
            "llama",
            hf.LlamaForCausalLM(hf.LlamaConfig(**llama, rope_parameters=llama3)),
            torch.bfloat16,
            "4KB",
        ),
        (
            "llama_options",
            hf.LlamaForCausalLM(hf.LlamaConfig(**llama, **llama_options)),
            torch.bfloat16,
            "1GB",
        ),
    ]:
        values |= causal(name, stored(name, model, dtype, shard_size))
    values |= lora() | bert("bert", 8, 12, 2, 2, 2) | sampling()

    # Sizes that follow no usual ratio. Llama's heads are twice as wide together as the model.
    gpt2_sizes: dict[str, Any] = {"n_embd": 9, "n_head": 3, "n_layer": 3, "n_inner": 5}
    gpt2_odd = hf.GPT2Config(**gpt2 | gpt2_sizes)
    llama_sizes: dict[str, Any] = {"hidden_size": 12, "intermediate_size": 7, "num_hidden_layers": 3}
    llama_heads: dict[str, Any] = {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 4}
    llama_odd = hf.LlamaConfig(**llama | llama_sizes | llama_heads, attention_bias=True)
    values |= causal("gpt2_odd", stored("gpt2_odd", hf.GPT2LMHeadModel(gpt2_odd), torch.float16))
    values |= causal("llama_odd", stored("llama_odd", hf.LlamaForCausalLM(llama_odd), torch.bfloat16))
    values |= bert("bert_odd", 9, 7, 3, 3, 3)
    save_file(
        {name: value.contiguous() for name, value in values.items()}, STORED / "transformers.safetensors"
    )


if __name__ == "__main__":
    main()
