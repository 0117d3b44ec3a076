"""Stores what transformers and PyTorch make of a checkpoint's other settings and of rare element types."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from safetensors.torch import save_file

TESTS = Path(__file__).parent.parent / "tests"
MODELS, MEDIA = TESTS / "models" / "language" / "stored", TESTS / "media" / "stored"
TEXT = "The cät sat 猫a <new> two ' a."


def generations() -> list[dict[str, Any]]:
    model, cases = hf.GPT2LMHeadModel.from_pretrained(MODELS / "gpt2").eval(), []

    def run(settings: dict[str, Any]) -> list[int]:
        config = hf.GenerationConfig(max_new_tokens=13, **settings)
        tokens: list[int] = model.generate(torch.tensor([[3, 7, 1]]), generation_config=config)[
            0, 3:
        ].tolist()
        cases.append({"settings": settings, "tokens": tokens})
        return tokens

    plain = run({"eos_token_id": 2})
    changes: list[dict[str, Any]] = [
        {"repetition_penalty": 1.3},
        {"repetition_penalty": 4.0},
        {"no_repeat_ngram_size": 2},
        {"suppress_tokens": plain[:1]},
        {"bad_words_ids": [plain[1:3]]},
        {"eos_token_id": [2, plain[0]], "min_new_tokens": 3},
    ]
    for more in changes:
        assert run({"eos_token_id": 2} | more) != plain
    return cases


def beam_searches() -> list[dict[str, Any]]:
    model, cases = hf.LlamaForCausalLM.from_pretrained(MODELS / "llama", dtype=torch.float32).eval(), []
    changes: list[dict[str, Any]] = [
        {"eos_token_id": 2},
        {"num_beams": 2},
        {"num_beams": 5, "early_stopping": True},
        {"num_beams": 5},
        {"length_penalty": 0.0},
        {"length_penalty": 2.0},
        {"length_penalty": -0.5},
        {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2},
        {"min_new_tokens": 4},
    ]
    for more in changes:
        settings: dict[str, Any] = {"num_beams": 3, "eos_token_id": [3, 12]} | more
        outputs = {"output_scores": True, "return_dict_in_generate": True}
        config = hf.GenerationConfig(
            max_new_tokens=10, num_return_sequences=settings["num_beams"], **outputs, **settings
        )
        found = model.generate(torch.tensor([[3, 7, 1]]), generation_config=config)
        lengths = (found.beam_indices >= 0).sum(1)
        beams = [row[3 : 3 + length].tolist() for row, length in zip(found.sequences, lengths, strict=True)]
        cases.append({"settings": settings, "beams": beams, "scores": found.sequences_scores.tolist()})
    return cases


def tokenizers() -> list[dict[str, Any]]:
    cases = []
    bert: dict[str, Any] = {"tokenizer_class": "BertTokenizer"}
    generic: dict[str, Any] = {"tokenizer_class": "PreTrainedTokenizerFast"}
    for name, config in [
        ("word_piece", bert),
        ("word_piece", bert | {"do_lower_case": False}),
        ("word_piece", bert | {"strip_accents": False}),
        ("word_piece", bert | {"tokenize_chinese_chars": False}),
        ("word_piece", bert | {"truncation_side": "left"}),
        ("word_piece", generic | {"additional_special_tokens": ["<new>"]}),
        ("word_piece", generic | {"added_tokens_decoder": {"14": {"content": "<new>", "special": False}}}),
        ("word_piece", bert | {"additional_special_tokens": ["<new>"], "split_special_tokens": True}),
        ("byte_level", {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(MEDIA / f"{name}.json", Path(folder) / "tokenizer.json")
            (Path(folder) / "tokenizer_config.json").write_text(json.dumps(config))
            tokenizer = hf.AutoTokenizer.from_pretrained(folder)
        ids = tokenizer.encode(TEXT, add_special_tokens=False)
        cut = tokenizer.encode(TEXT, add_special_tokens=False, truncation=True, max_length=3)
        cases.append({"name": name, "config": config, "text": TEXT, "ids": ids, "cut": cut})
    return cases


def element_types() -> dict[str, torch.Tensor]:
    """Every pattern of each small float, and each integer's limits, beside their values in f64."""
    codes, tensors = torch.arange(256, dtype=torch.uint8), {}
    for name in ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"]:
        tensors[name] = codes.clone().view(getattr(torch, f"float8_{name}"))
    # Its lowest is subnormal in f32, which omega's kernels flush to zero.
    tensors["e8m0fnu"] = codes[1:].clone().view(torch.float8_e8m0fnu)
    for name in ["int8", "int16", "int32", "uint16"]:
        limits = torch.iinfo(getattr(torch, name))
        tensors[name] = torch.tensor([limits.min, 1, limits.max], dtype=getattr(torch, name))
    tensors["uint64"] = torch.tensor([0, 2**40], dtype=torch.uint64)
    values = {f"{name}.values": tensor.double() for name, tensor in tensors.items()}
    complex64 = torch.tensor([1 + 2j, -3j])
    return (
        tensors
        | values
        | {"complex64": complex64, "complex64.values": torch.view_as_real(complex64).double()}
    )


def write_lines(path: Path, cases: list[dict[str, Any]]) -> None:
    path.write_text("".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases), encoding="utf-8")


if __name__ == "__main__":
    write_lines(MODELS / "generations.jsonl", generations())
    write_lines(MODELS / "beam_searches.jsonl", beam_searches())
    write_lines(MEDIA / "configured.jsonl", tokenizers())
    save_file(element_types(), TESTS / "files" / "element_types.safetensors")
