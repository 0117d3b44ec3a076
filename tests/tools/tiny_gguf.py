#!/usr/bin/env python3
"""Writes tiny random GGUF files, and what `gguf`, their tokenizers and a plain forward pass make of them.

pip install gguf numpy sentencepiece tokenizers
"""

import io
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import sentencepiece
from gguf import GGMLQuantizationType as Type
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

STORED = Path(__file__).resolve().parents[1] / "tests/models/language/stored/gguf"
CORPUS = ["the cat sat on the mat, and that's 2024 cats", "then the hats  had 12345 rats\n\n"] * 9
TEXTS = ["the cats sat", " that's  12345 hats,\n\nthen", "é 猫"]
IDS = [3, 7, 1, 20, 9, 4, 4]
TEMPLATE = "{% for m in messages %}{{ bos_token + m.role + ':' + m.content + eos_token }}{% endfor %}"
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
VOCAB, BASE, EPSILON = 300, 500_000.0, 1e-5
MIXED = {
    "token_embd": Type.Q6_K,
    "attn_q": Type.Q4_K,
    "attn_k": Type.Q5_K,
    "attn_v": Type.Q8_0,
    "attn_output": Type.Q4_0,
    "ffn_gate": Type.Q4_1,
    "ffn_up": Type.Q5_0,
    "ffn_down": Type.Q5_1,
}
# Where the blocks that the package cannot make have their scales, and how large those are.
SCALES = {
    Type.Q4_K: ([0, 2], [2e-4, 1.5e-3]),
    Type.Q5_K: ([0, 2], [1e-4, 1.5e-3]),
    Type.Q6_K: ([208], [1e-4]),
}
random = np.random.default_rng(0)


def matrix(kind: Type, rows: int, columns: int) -> np.ndarray:
    if kind not in SCALES:
        return gguf.quantize((random.normal(size=(rows, columns)) / columns**0.5).astype(np.float32), kind)
    blocks = random.integers(
        256, size=(rows * columns // 256, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8
    )
    for at, scale in zip(*SCALES[kind], strict=True):
        blocks[:, at : at + 2] = (
            (random.uniform(0.5, 1, (len(blocks), 1)) * scale).astype(np.float16).view(np.uint8)
        )
    return blocks.reshape(rows, -1)


def add_byte_level(writer: gguf.GGUFWriter, splitter: str) -> list[list[int]]:
    split: Any = pre_tokenizers.Digits(individual_digits=True)
    if splitter != "smollm":
        split = pre_tokenizers.Split(Regex(WORDS % ("" if splitter == "qwen2" else "{1,3}")), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=splitter == "smollm")
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    settings = {"special_tokens": ["<unk>", "<s>", "</s>"], "initial_alphabet": as_bytes.alphabet()}
    tokenizer.train_from_iterator(
        CORPUS, trainers.BpeTrainer(vocab_size=VOCAB, show_progress=False, **settings)
    )
    model = json.loads(tokenizer.to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types([3] * 3 + [1] * (len(tokens) - 3))
    writer.add_token_merges([" ".join(merge) for merge in model["merges"]])
    return [[1] * (splitter == "llama-bpe") + tokenizer.encode(text).ids for text in TEXTS]


def add_sentence_piece(writer: gguf.GGUFWriter) -> list[list[int]]:
    file = io.BytesIO()
    settings = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=file,
        vocab_size=VOCAB,
        model_type="bpe",
        byte_fallback=True,
        **settings,
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())
    writer.add_tokenizer_model("llama")
    writer.add_token_list([model.id_to_piece(at) for at in range(VOCAB)])
    writer.add_token_scores([model.get_score(at) for at in range(VOCAB)])
    writer.add_token_types([2, 3, 3] + [6 if model.is_byte(at) else 1 for at in range(3, VOCAB)])
    return [model.encode(text, add_bos=True) for text in TEXTS]


def forward(weights: dict[str, np.ndarray], family: str, head: int, ids: list[int]) -> np.ndarray:
    """The logits, by llama.cpp's conventions."""

    def linear(x: np.ndarray, name: str) -> np.ndarray:
        return x @ weights[f"blk.0.{name}.weight"].T + weights.get(f"blk.0.{name}.bias", 0)

    def norm(x: np.ndarray, name: str) -> np.ndarray:
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + EPSILON) * weights[f"{name}.weight"]

    def rotated(x: np.ndarray, name: str) -> np.ndarray:
        x = linear(x, name).reshape(len(ids), -1, head)
        x = norm(x, f"blk.0.{name}_norm") if family == "qwen3" else x
        rates = BASE ** -np.arange(0, 1, 2 / head) / weights.get("rope_freqs.weight", 1)
        pairs = (x[..., ::2], x[..., 1::2]) if family == "llama" else np.split(x, 2, -1)
        return (pairs[0] + 1j * pairs[1]) * np.exp(1j * np.arange(len(ids))[:, None, None] * rates)

    x = weights["token_embd.weight"][ids]
    normed = norm(x, "blk.0.attn_norm")
    scores = np.einsum("qhd,kd->hqk", rotated(normed, "attn_q"), rotated(normed, "attn_k")[:, 0].conj()).real
    shares = np.tril(np.exp(scores / head**0.5))
    mixed = (shares / shares.sum(-1, keepdims=True)) @ linear(normed, "attn_v")
    x = x + linear(mixed.transpose(1, 0, 2).reshape(len(ids), -1), "attn_output")
    gate, up = (linear(norm(x, "blk.0.ffn_norm"), name) for name in ("ffn_gate", "ffn_up"))
    x = x + linear(gate / (1 + np.exp(-gate)) * up, "ffn_down")
    return norm(x, "output_norm") @ weights.get("output.weight", weights["token_embd.weight"]).T


def write(name: str, family: str, splitter: str | None, kinds: dict[str, Type]) -> dict[str, Any]:
    width, head, hidden = (256, 16, 32) if kinds is MIXED else (6, 8, 5) if family != "qwen2" else (8, 4, 5)
    writer, weights = gguf.GGUFWriter(STORED / f"{name}.gguf", family), {}
    writer.add_context_length(32)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(1)
    writer.add_head_count(2)
    writer.add_head_count_kv(1)
    writer.add_key_length(head)
    writer.add_rope_freq_base(BASE)
    writer.add_layer_norm_rms_eps(EPSILON)
    encoded = add_byte_level(writer, splitter) if splitter else add_sentence_piece(writer)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_chat_template(TEMPLATE)

    def add(name: str, data: np.ndarray, kind: Type) -> None:
        writer.add_tensor(name, data, raw_dtype=kind)
        weights[name] = gguf.dequantize(data, kind).astype(np.float64)

    matrices = {
        "token_embd": (VOCAB, width),
        "blk.0.attn_q": (2 * head, width),
        "blk.0.attn_output": (width, 2 * head),
    }
    matrices |= {f"blk.0.attn_{part}": (head, width) for part in "kv"} | {"blk.0.ffn_down": (width, hidden)}
    matrices |= {f"blk.0.ffn_{part}": (hidden, width) for part in ("gate", "up")}
    matrices |= {"output": (VOCAB, width)} if "output" in kinds else {}
    for part, dims in matrices.items():
        kind = kinds.get(part.split(".")[-1], Type.F32)
        add(f"{part}.weight", matrix(kind, *dims), kind)
    vectors = {f"{part}_norm.weight": width for part in ("output", "blk.0.attn", "blk.0.ffn")}
    vectors |= {f"blk.0.attn_{part}_norm.weight": head for part in "qk" if family == "qwen3"}
    vectors |= {
        f"blk.0.attn_{part}.bias": matrices[f"blk.0.attn_{part}"][0] for part in "qkv" if family == "qwen2"
    }
    for part, size in vectors.items():
        add(part, random.uniform(0.5, 1.5, size).astype(np.float32), Type.F32)
    if splitter == "llama-bpe":
        kept = np.clip((8192 * BASE ** -np.arange(0, 1, 2 / head) / (2 * np.pi) - 1) / 3, 0, 1)
        add("rope_freqs.weight", (1 / (kept + (1 - kept) / 32)).astype(np.float32), Type.F32)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    # Each column's sum, which the order of the rows does not change.
    sums = {
        part.split(".")[-1]: weights[f"{part}.weight"].sum(0).round(6).tolist()
        for part in matrices
        if kinds is MIXED
    }
    first = [token for token in encoded[0] if token != 1][:3]
    odds = np.exp(forward(weights, family, head, first[:2]))
    perplexity = (odds[[0, 1], first[1:]] / odds.sum(1)).prod() ** -0.5
    logits = forward(weights, family, head, IDS)[-1, :24].round(6).tolist()
    return {"ids": encoded, "logits": logits, "sums": sums, "perplexity": perplexity}


def main() -> None:
    STORED.mkdir(exist_ok=True)
    values = (np.arange(64, dtype=np.float32) * 37 % 101 - 40).reshape(1, 64) / 7
    small = [Type.Q8_0, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1]
    expected = {
        "texts": TEXTS,
        "rounded": {
            kind.name: gguf.dequantize(gguf.quantize(values, kind), kind)[0].tolist() for kind in small
        },
        "mixed": write("mixed", "llama", "smollm", MIXED),
        "llama3": write(
            "llama3", "llama", "llama-bpe", {"attn_q": Type.BF16, "attn_k": Type.F16, "output": Type.F16}
        ),
        "qwen2": write("qwen2", "qwen2", "qwen2", {}),
        "qwen3": write("qwen3", "qwen3", None, {"token_embd": Type.BF16}),
    }
    (STORED / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
