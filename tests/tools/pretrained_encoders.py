#!/usr/bin/env python3
"""Checks `embed`, `label_text` and `classify` on real checkpoints, against the libraries that published them.

cargo build --release --features hub,image,tokenizers && tests/tools/pretrained_encoders.py [NAME ...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sklearn
import timm
import torch
import transformers as hf
from PIL import Image
from sentence_transformers import SentenceTransformer
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform
from torch import Tensor

REPOSITORY = Path(__file__).resolve().parents[2]
TEXTS = ["A cat sat on the mat.", "", "Crème brûlée, s'il vous plaît! 今天天气很好 🎉"]
QUESTION, CONTEXT = (
    "Where does the keeper live?",
    "The keeper of the U.N. lighthouse lives in São Paulo, Brazil.",
)

# Runs an example on the model, and gives its report.
Omega = Callable[..., dict[str, Any]]
# omega's outputs and the library's.
Outputs = tuple[Any, Tensor]


def sentences(name: str, omega: Omega) -> Outputs:
    theirs = SentenceTransformer(name, device="cpu").encode(TEXTS, convert_to_tensor=True)
    return omega("embed", *TEXTS)["vectors"], theirs


def head(name: str, omega: Omega) -> Outputs:
    tokenizer, task = (
        hf.AutoTokenizer.from_pretrained(name),
        hf.AutoConfig.from_pretrained(name).architectures[0],
    )
    is_masked = task.endswith("ForMaskedLM")
    context = CONTEXT.replace("Brazil", tokenizer.mask_token) if is_masked else CONTEXT
    inputs = tokenizer(QUESTION, context, return_tensors="pt")
    # In f32, PyTorch's own rounding moves XLM-R's logits by 6e-5.
    output = getattr(hf, task).from_pretrained(name, dtype=torch.float64).eval()(**inputs)
    report = omega("label_text", QUESTION, "--pair", context)
    print(f"{name}: {report['labels']}")
    if task.endswith("ForQuestionAnswering"):
        return report["logits"], torch.stack([output.start_logits[0], output.end_logits[0]], -1)
    masks = inputs["input_ids"] == tokenizer.mask_token_id
    return report["logits"], output.logits[masks] if is_masked else output.logits[0]


def classifier(name: str, omega: Omega) -> Outputs:
    photo = Image.open(Path(sklearn.__path__[0], "datasets/images/china.jpg"))
    if name.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
        theirs = model(create_transform(**resolve_model_data_config(model))(photo)[None])
    else:
        inputs = hf.AutoImageProcessor.from_pretrained(name, backend="pil")(photo, return_tensors="pt")
        theirs = hf.AutoModelForImageClassification.from_pretrained(name).eval()(**inputs).logits
    # JPEG decoders differ by a level here and there, so both sides get Pillow's pixels.
    with tempfile.TemporaryDirectory() as folder:
        photo.save(Path(folder, "photo.png"))
        return omega("classify", Path(folder, "photo.png"), "--logits")["logits"], theirs[0]


CHECKS: dict[str, Callable[[str, Omega], Outputs]] = {
    "sentence-transformers/all-MiniLM-L6-v2": sentences,
    "sentence-transformers/all-MiniLM-L12-v2": sentences,
    "sentence-transformers/all-mpnet-base-v2": sentences,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": sentences,
    "intfloat/e5-small-v2": sentences,
    "cross-encoder/ms-marco-MiniLM-L6-v2": head,
    "dslim/bert-base-NER": head,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": head,
    "distilbert/distilbert-base-cased-distilled-squad": head,
    "google-bert/bert-base-uncased": head,
    "distilbert/distilbert-base-uncased": head,
    "FacebookAI/roberta-base": head,
    "FacebookAI/xlm-roberta-base": head,
    "timm/resnet18.a1_in1k": classifier,
    "timm/resnet50.a1_in1k": classifier,
    "microsoft/resnet-50": classifier,
    "google/vit-base-patch16-224": classifier,
}


def difference(name: str, programs: Path) -> float:
    def omega(program: str, *arguments: object) -> dict[str, Any]:
        command = [str(part) for part in [programs / program, "--json", "--model", name, *arguments]]
        return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))

    with torch.inference_mode():
        ours, theirs = CHECKS[name](name, omega)
    error = (torch.tensor(ours) - theirs).abs().max().item()
    print(f"{name}: within {error:.1e}, of values up to {theirs.abs().max():.1f}", flush=True)
    return float(error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a part of the names to check; all by default"
    )
    parser.add_argument("--programs", type=Path, default=REPOSITORY / "target/release")
    args = parser.parse_args()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    names = [name for name in CHECKS if any(part in name for part in args.names or [""])]
    if failed := [name for name in names if not difference(name, args.programs) <= 1e-4]:
        sys.exit(f"FAILED: {failed}")


if __name__ == "__main__":
    main()
