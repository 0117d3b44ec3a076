#!/usr/bin/env python3
"""Checks omega's examples on real checkpoints, against the libraries that published them.

    cargo build --release --features decoders,hub,image,tokenizers && tests/tools/pretrained.py [CHECK ...]

A wrong result fails. A speed is only printed: it is omega's over the peer's, each the best of
rounds in which the two take turns.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import PreTrainedModel
from transformers import PreTrainedTokenizerBase as Tokenizer

REPOSITORY = Path(__file__).resolve().parents[2]
GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RESNET18 = "timm/resnet18.a1_in1k"
PROMPTS = [
    "The lighthouse keeper opened the door and",
    'def fibonacci(n):\n    """Return the n-th number."""\n\tif n <= 1:',
    "今天天气很好，我们一起去",
    "Party time 🎉🎂 with the family 👨‍👩‍👧 and",
]

Peer = tuple[PreTrainedModel, Tokenizer]


def require(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {problem}")


def omega(args: argparse.Namespace, program: str, *arguments: object) -> dict[str, Any]:
    command = [str(part) for part in [args.programs / program, "--json", *arguments]]
    return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def timed(work: Callable[..., Any], *arguments: object, **options: object) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def print_speed(name: str, unit: str, rounds: list[tuple[float, float]]) -> None:
    ours, theirs = (max(rates) for rates in zip(*rounds, strict=True))
    print(f"{name}: {ours:.1f} {unit}/s against {theirs:.1f}, which is {ours / theirs:.2f} times", flush=True)


def causal_model(name: str | Path) -> Peer:
    model, notes = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, output_loading_info=True
    )
    require(not any(notes.values()), f"transformers does not find {name} whole: {notes}")
    return model.eval(), transformers.AutoTokenizer.from_pretrained(name)


def same_greedy_tokens(
    args: argparse.Namespace,
    name: str | Path,
    peer: Peer,
    prompt: str,
    chat: bool = False,
    adapters: Path | None = None,
) -> tuple[float, float]:
    """Gives each side's tokens per second."""
    model, tokenizer = peer
    ours = omega(
        args, "generate", "--model", name, "--prompt", prompt, "--tokens", args.tokens, "--greedy",
        *["--chat"] * chat, *(["--adapters", adapters] if adapters else []),
    )  # fmt: skip
    if chat:
        messages = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    else:
        inputs = tokenizer(prompt, return_tensors="pt")
    with torch.inference_mode():
        output, seconds = timed(model.generate, **inputs, do_sample=False, max_new_tokens=args.tokens)
    theirs = output[0, inputs["input_ids"].shape[1] :].tolist()
    require(ours["token_ids"] == theirs, f"{name} on {prompt!r} gives {ours['token_ids']}, not {theirs}")
    text = tokenizer.decode(theirs, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    require(ours["text"] == text, f"{name} on {prompt!r} streams {ours['text']!r}, not {text!r}")
    return ours["tokens_per_s"], len(theirs) / seconds


def generation(args: argparse.Namespace, name: str) -> None:
    peer = causal_model(name)
    rounds = [same_greedy_tokens(args, name, peer, prompt) for prompt in PROMPTS]
    if peer[1].chat_template:
        same_greedy_tokens(args, name, peer, "Name three rivers of Europe.", chat=True)
    print(f"{name}: the same greedy tokens and text on every prompt")
    print_speed(name, "tokens", rounds)


def minilm(args: argparse.Namespace) -> None:
    from sentence_transformers import SentenceTransformer

    model, chance = SentenceTransformer(MINILM, device="cpu"), random.Random(0)
    words = " ".join([PROMPTS[0], "a storm had passed over the quiet harbour during the night"]).split()
    mixed = [" ".join(chance.choices(words, k=chance.randint(3, 60))) for _ in range(128)]
    # The empty text and the one past the limit of 256 tokens share a padded batch with the others.
    odd = [*PROMPTS, "", "Crème brûlée, s'il vous plaît!", " ".join(words * 30)]
    for label, texts in [("one text", PROMPTS[:1]), ("odd texts", odd), ("128 texts", mixed)]:
        rounds = []
        for _ in range(args.rounds):
            ours = omega(args, "embed", "--", *texts)
            theirs, seconds = timed(model.encode, texts, convert_to_tensor=True)
            rounds.append((ours["texts_per_s"], len(texts) / seconds))
        error = (torch.tensor(ours["vectors"]) - theirs).abs().max().item()
        require(error <= 1e-4, f"MiniLM's vectors for {label} differ by {error}")
        print_speed(f"{MINILM}, {label}, within {error:.1e}", "texts", rounds)


def reply_batch(tokenizer: Tokenizer, rows: list[dict[str, str]]) -> tuple[torch.Tensor, torch.Tensor]:
    """Tokens and labels, in the template that `finetune` gives a model that has none."""
    end, tokens, labels = tokenizer.eos_token, [], []
    for row in rows:
        prompt = tokenizer.encode(f"### user\n{row['prompt']}{end}\n### assistant\n")
        reply = tokenizer.encode(row["completion"] + end)
        tokens.append(torch.tensor(prompt + reply))
        labels.append(torch.tensor([-100] * len(prompt) + reply))
    pad = torch.nn.utils.rnn.pad_sequence
    return pad(tokens, batch_first=True), pad(labels, batch_first=True, padding_value=-100)


def fine_tuning(args: argparse.Namespace) -> None:
    steps, batch, lr = 20, 2, 5e-5
    rows = [
        {
            "prompt": f"Count from {start}.",
            "completion": ", ".join(map(str, range(start, start + 2 + start % 4))),
        }
        for start in range(steps * batch)
    ]
    model, tokenizer = causal_model(GPT2)
    # In f32, PyTorch's own rounding moves these losses by 1e-2.
    model.double()
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr, weight_decay=0.0, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    theirs = []
    for start in range(0, len(rows), batch):
        tokens, labels = reply_batch(tokenizer, rows[start : start + batch])
        features, wanted = model.transformer(tokens).last_hidden_state[:, :-1], labels[:, 1:] != -100
        loss = torch.nn.functional.cross_entropy(model.lm_head(features[wanted]), labels[:, 1:][wanted])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        theirs.append(loss.item())
    del optimizer, schedule
    model.zero_grad()

    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "replies.jsonl"), Path(folder, "tuned")
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        flags = ["--model", GPT2, "--full", "--plain", "--batch", batch, "--lr", lr, "--out", out]
        ours = omega(args, "finetune", file, *flags)["losses"]
        error = max(abs(one - other) for one, other in zip(ours, theirs, strict=True))
        require(error <= 1e-3, f"the losses are {ours}, not {theirs}")
        print(f"{GPT2}: {steps} steps from {ours[0]:.4f} to {ours[-1]:.4f}, within {error:.1e} of PyTorch's")

        tuned = causal_model(out)
        with torch.inference_mode():
            error = (
                (tuned[0](tokens).logits.softmax(-1) - model(tokens).logits.softmax(-1)).abs().max().item()
            )
        require(error <= 1e-3, f"the saved model's probabilities differ from PyTorch's by {error}")
        same_greedy_tokens(args, out, tuned, "Count from 50.", chat=True)
        print(f"transformers loads the result, whose probabilities are within {error:.1e} of its own model's")


def lora(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as out:
        report = omega(args, "finetune", "--model", SMOLLM2, "--out", out)
        before, after, prompt = report["val_loss_before"], report["val_loss"], report["sample_prompt"]
        require(after < before / 10, f"the held-out loss went from {before} only to {after}")
        same_greedy_tokens(args, out, causal_model(out), prompt, chat=True)
        flags = ["--model", SMOLLM2, "--adapters", Path(out, "lora.safetensors"), "--chat", "--greedy"]
        reply = omega(args, "generate", "--prompt", prompt, *flags)["text"]
        require(reply == report["sample_reply"], f"the adapters alone give {reply!r}")
        print(f"{SMOLLM2} with LoRA: held-out loss {before:.3f} to {after:.3f}; {prompt} {reply}")


def through_peft(args: argparse.Namespace, name: str | Path, *flags: object) -> None:
    """PEFT and transformers load what `finetune` saves, and `generate` loads what PEFT saves."""
    import peft

    with tempfile.TemporaryDirectory() as out:
        omega(args, "finetune", "--model", name, "--peft", "--steps", 2, "--batch", 1, "--out", out, *flags)
        (base, tokenizer), merged = causal_model(name), causal_model(out)
        tokens = tokenizer(PROMPTS[0], return_tensors="pt")["input_ids"]
        with torch.no_grad():
            before = base(tokens).logits
            adapted: Any = peft.PeftModel.from_pretrained(base, Path(out, "peft")).eval()
            after = adapted(tokens).logits
            change, error = (after - before).abs().max(), (after - merged[0](tokens).logits).abs().max()
        require(error <= 1e-3 < change, f"PEFT's logits move by {change}, and differ from omega's by {error}")
        same_greedy_tokens(args, out, merged, PROMPTS[0])
        adapted.save_pretrained(Path(out, "theirs"))
        same_greedy_tokens(args, name, (adapted, tokenizer), PROMPTS[0], adapters=Path(out, "theirs"))
        print(f"{name}: adapters move PEFT's logits by {change:.1e}, within {error:.1e} of the merged ones")


def families(args: argparse.Namespace) -> None:
    """Random models of the families that have no small checkpoint, with GPT-2's tokenizer."""
    from tiny_decoders import MODELS, SIZES

    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2)
    sizes = SIZES | {"vocab_size": len(tokenizer), "max_position_embeddings": 128, "initializer_range": 0.3}
    torch.manual_seed(0)
    for family, (config, settings) in MODELS.items():
        with tempfile.TemporaryDirectory(suffix=f"-{family}") as folder:
            transformers.AutoModelForCausalLM.from_config(config(**sizes | settings)).save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            through_peft(args, folder, "--rank", 2, "--lr", 0.01)


def resnet18(args: argparse.Namespace) -> None:
    import skimage
    import sklearn
    import timm
    from PIL import Image
    from timm.data.config import resolve_model_data_config
    from timm.data.transforms_factory import create_transform

    model = timm.create_model(f"hf-hub:{RESNET18}", pretrained=True).eval()
    transform = create_transform(**resolve_model_data_config(model))

    def classify(path: Path) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.inference_mode():
            best = model(transform(Image.open(path).convert("RGB"))[None])[0].softmax(-1).topk(5)
        return best.values, best.indices

    # The photographs that scikit-learn and scikit-image ship.
    ones, others = Path(sklearn.__path__[0], "datasets/images"), Path(skimage.__path__[0], "data")
    photographs = [ones / "china.jpg", ones / "flower.jpg", others / "rocket.jpg"]
    photographs += [
        others / f"{name}.png" for name in ["astronaut", "camera", "chelsea", "coffee", "motorcycle_left"]
    ]
    seconds, error = torch.zeros(2), 0.0
    for path in photographs:
        ours = omega(args, "classify", path, "--model", RESNET18, "--runs", args.rounds)
        rounds = sorted((timed(classify, path) for _ in range(args.rounds)), key=lambda outcome: outcome[1])
        (probabilities, classes), median = rounds[len(rounds) // 2]
        require(ours["top5"] == classes.tolist(), f"{path.name} gives {ours['top5']}, not {classes.tolist()}")
        error = max(error, (torch.tensor(ours["probabilities"]) - probabilities).abs().max().item())
        seconds += torch.tensor([ours["median_ms"] / 1e3, median])
    print(f"{RESNET18}: timm's top five for every photograph, with probabilities within {error:.1e}")
    our_rate, their_rate = (len(photographs) / seconds).tolist()
    print_speed(RESNET18, "photographs", [(our_rate, their_rate)])


CHECKS: dict[str, Callable[[argparse.Namespace], None]] = {
    "gpt2": lambda args: generation(args, GPT2),
    "smollm2": lambda args: generation(args, SMOLLM2),
    "distilgpt2": lambda args: generation(args, "distilbert/distilgpt2"),
    "smollm2-360m": lambda args: generation(args, "HuggingFaceTB/SmolLM2-360M-Instruct"),
    "families": families,
    "peft": lambda args: through_peft(args, SMOLLM2),
    "minilm": minilm,
    "resnet18": resnet18,
    "finetune": fine_tuning,
    "lora": lora,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "checks", nargs="*", metavar="CHECK", help=f"any of {', '.join(CHECKS)}; all by default"
    )
    parser.add_argument("--programs", type=Path, default=REPOSITORY / "target/release")
    parser.add_argument("--tokens", type=int, default=48, help="how many to generate from each prompt")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.checks) - set(CHECKS):
        parser.error(f"there is no check named {', '.join(unknown)}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    versions = f"PyTorch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{versions}, {torch.get_num_threads()} threads")
    for name in args.checks or CHECKS:
        CHECKS[name](args)


if __name__ == "__main__":
    main()
