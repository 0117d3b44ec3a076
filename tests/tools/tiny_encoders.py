"""Saves tiny random encoders and image classifiers, with their libraries' results, for the tests."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform
from timm.models._hub import save_for_hf
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

STORED = Path(__file__).parent.parent / "tests" / "encoders" / "stored"
WORDS = "[CLS] [PAD] [SEP] [UNK] [MASK] the cat ##s sat on a mat who ? . dog ran far query : cafe Cat ##ting"
VOCAB = WORDS.split()
LABELS = ["low", "middle", "high"]
# The second row has two tokens of padding.
IDS = torch.tensor([[0, 7, 20, 2, 9, 4, 2], [0, 11, 22, 5, 2, 1, 1]])
SEGMENTS = torch.tensor([[0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 0, 0]])
REAL = IDS != 1
TARGETS = torch.tensor([[0, 2, 1, -100, 1, 0, 2], [2, 2, -100, 1, 0, -100, -100]])
TASKS = {
    "sequence": hf.AutoModelForSequenceClassification,
    "token": hf.AutoModelForTokenClassification,
    "span": hf.AutoModelForQuestionAnswering,
    "masked": hf.AutoModelForMaskedLM,
}

Values = dict[str, Tensor]


def shaken(model: nn.Module, spread: float) -> nn.Module:
    """Gives every tensor a value that matters, and that 16 bits hold."""
    with torch.no_grad():
        for key, value in [*model.named_parameters(), *model.named_buffers()]:
            if key.endswith("running_var"):
                value.uniform_(0.5, 1.5)
            elif value.is_floating_point():
                is_scale = value.dim() == 1 and key.endswith("weight")
                value.normal_(float(is_scale), value[0].numel() ** -0.5 if value.dim() == 4 else spread)
    return model.half().eval()


def losses(model: nn.Module, loss_now: Callable[[], Tensor]) -> Tensor:
    optimizer, history = torch.optim.SGD(model.parameters(), lr=0.02), []
    for _ in range(3):
        loss = loss_now()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history.append(loss.detach())
    return torch.stack(history)


def config_of(family: str, task: str) -> hf.PreTrainedConfig:
    depth, context = (2, 140 if family == "mpnet" else 24) if task == "sequence" else (1, 24)
    settings: dict[str, Any] = {
        "vocab_size": len(VOCAB),
        "max_position_embeddings": context,
        "pad_token_id": 1,
    }
    if task in ("sequence", "token"):
        settings["id2label"] = dict(enumerate(LABELS))
    if family == "distilbert":
        settings |= {"dim": 9, "hidden_dim": 7, "n_heads": 3, "n_layers": depth, "activation": "relu"}
    else:
        settings |= {"hidden_size": 9, "intermediate_size": 7, "num_attention_heads": 3}
        settings |= {"num_hidden_layers": depth, "hidden_act": "silu", "layer_norm_eps": 0.01}
    if family != "distilbert" and family != "mpnet":
        settings["type_vocab_size"] = 3 if family == "bert" else 1
    return hf.AutoConfig.for_model(family, **settings)


def encoder(family: str, task: str) -> Values:
    name = f"{family}_{task}"
    shaken(TASKS[task].from_config(config_of(family, task)), 0.4).save_pretrained(STORED / name)
    model = TASKS[task].from_pretrained(STORED / name, dtype=torch.float32).eval()
    inputs = {"input_ids": IDS, "attention_mask": REAL} | (
        {"token_type_ids": SEGMENTS} if family == "bert" else {}
    )

    def logits() -> Tensor:
        output = model(**inputs)
        if task == "span":
            return torch.stack([output.start_logits, output.end_logits]).masked_fill(~REAL, -1e9)
        return output.logits

    def loss() -> Tensor:
        targets = {"sequence": torch.tensor([2, 0]), "span": torch.tensor([[4, 1], [5, 3]])}.get(
            task, TARGETS
        )
        return cross_entropy(logits().flatten(0, -2), targets.flatten())

    values = {f"{name}.logits": logits().detach()}
    if task == "sequence":
        values[f"{name}.features"] = model.base_model(**inputs).last_hidden_state.detach()[REAL]
    if name == "mpnet_sequence":
        values["mpnet_long"] = model.base_model(5 + torch.arange(138)[None] % 17).last_hidden_state.detach()
    if name == "bert_span":
        values |= answer(model)
    return values | {f"{name}.losses": losses(model, loss)}


def tokenizer() -> hf.BertTokenizer:
    return hf.BertTokenizer({word: number for number, word in enumerate(VOCAB)})


def answer(model: nn.Module) -> Values:
    """The best span of the context, by trying them all."""
    inputs = tokenizer()(
        "Who sat?", "Café cats sat on the mat.", return_tensors="pt", return_offsets_mapping=True
    )
    offsets = inputs.pop("offset_mapping")[0]
    places = [place for place, text in enumerate(inputs.sequence_ids(0)) if text == 1]
    output = model(**inputs)
    starts, ends = (
        logits.detach()[0, places].softmax(0) for logits in (output.start_logits, output.end_logits)
    )
    scores = torch.outer(starts, ends).triu()
    first, last = divmod(int(scores.argmax()), len(places))
    characters = torch.stack([offsets[places[first], 0], offsets[places[last], 1]])
    return {"answer.ids": inputs["input_ids"], "answer.characters": characters, "answer.score": scores.max()}


def sentences() -> Values:
    folder = STORED / "sentences"
    shaken(hf.AutoModel.from_config(config_of("distilbert", "span")), 0.4).float().save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    modules = [Transformer(str(folder), max_seq_length=9), Pooling(9, "max"), Normalize()]
    model = SentenceTransformer(modules=modules, prompts={"query": "query: "}, device="cpu")
    model.save(str(folder), create_model_card=False)
    texts = ["A dog ran.", "", "The cats sat on a mat. The dog ran far."]
    return {
        "sentences.plain": model.encode(texts, convert_to_tensor=True),
        "sentences.query": model.encode(texts, prompt_name="query", convert_to_tensor=True),
    }


def reranker() -> Values:
    config = config_of("bert", "token")
    config.num_labels = 1
    shaken(hf.BertForSequenceClassification(config), 0.4).save_pretrained(STORED / "reranker")
    model = hf.BertForSequenceClassification.from_pretrained(STORED / "reranker", dtype=torch.float32).eval()
    documents = ["the cat sat " * (number % 3) + VOCAB[5 + number] for number in range(18)]
    return {
        "reranker": model(
            **tokenizer()(["who sat?"] * 18, documents, padding=True, return_tensors="pt")
        ).logits
    }


def classified(name: str, model: nn.Module, logits: Callable[[Tensor], Tensor], image: Tensor) -> Values:
    values = {f"{name}.logits": logits(image[None]).detach()}
    both = torch.stack([image, image.flip(-1) * 0.5])
    model.train()
    return values | {
        f"{name}.losses": losses(model, lambda: cross_entropy(logits(both), torch.tensor([2, 0])))
    }


def of_timm(name: str, architecture: str, arguments: dict[str, Any], side: int, photo: Image.Image) -> Values:
    overlay = {"input_size": (3, side, side)}
    model = timm.create_model(architecture, num_classes=3, pretrained_cfg_overlay=overlay, **arguments)
    save_for_hf(shaken(model, 0.3), str(STORED / name), model_args=arguments, safe_serialization=True)
    model = timm.create_model(f"local-dir:{STORED / name}", pretrained=True).float().eval()
    return classified(name, model, model, create_transform(**resolve_model_data_config(model))(photo))


def of_transformers(
    name: str, config: hf.PreTrainedConfig, processor: hf.BaseImageProcessor, photo: Image.Image
) -> Values:
    config.id2label = dict(enumerate(LABELS))
    shaken(hf.AutoModelForImageClassification.from_config(config), 0.3).save_pretrained(STORED / name)
    processor.save_pretrained(STORED / name)
    model = hf.AutoModelForImageClassification.from_pretrained(STORED / name, dtype=torch.float32).eval()
    image = processor(photo, return_tensors="pt")["pixel_values"][0]
    return classified(name, model, lambda images: model(images).logits, image)


def classifiers() -> Values:
    pixels = torch.randint(256, (3, 61, 83), dtype=torch.uint8)
    photo = Image.fromarray(pixels.permute(1, 2, 0).numpy())
    basic = {"layers": [1, 2, 1, 1], "channels": [3, 5, 5, 7]}
    grouped = {"layers": [1, 2, 1, 1], "channels": [1, 2, 2, 3], "cardinality": 2, "base_width": 64}
    vit = {"embed_dim": 9, "num_heads": 3, "depth": 2, "patch_size": 5, "mlp_ratio": 1.5}
    values = {"photo": pixels} | of_timm("timm_resnet", "resnet18", basic, 70, photo)
    values |= of_timm("timm_resnext", "resnext50_32x4d", grouped, 70, photo)
    values |= of_timm("timm_vit", "vit_tiny_patch16_224", vit, 15, photo)

    # Its crop leaves a margin of 7, whose half torchvision would round up.
    cropping = hf.ConvNextImageProcessorPil(size={"shortest_edge": 37}, crop_pct=0.83)
    squashing = hf.ViTImageProcessorPil(size={"height": 17, "width": 17}, rescale_factor=0.01)
    basic_config = hf.ResNetConfig(
        embedding_size=5,
        hidden_sizes=[5, 7],
        depths=[2, 1],
        layer_type="basic",
        downsample_in_first_stage=True,
    )
    bottleneck = hf.ResNetConfig(
        embedding_size=3, hidden_sizes=[9, 13, 13], depths=[1, 2, 1], downsample_in_bottleneck=True
    )
    vit_config = hf.ViTConfig(
        hidden_size=9,
        intermediate_size=7,
        num_attention_heads=3,
        num_hidden_layers=2,
        image_size=17,
        patch_size=5,
    )
    values |= of_transformers("resnet_basic", basic_config, cropping, photo)
    values |= of_transformers("resnet_bottleneck", bottleneck, cropping, photo)
    return values | of_transformers("vit", vit_config, squashing, photo)


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(STORED, ignore_errors=True)
    values = encoder("xlm-roberta", "sequence")
    for family in ["bert", "distilbert", "roberta", "mpnet"]:
        for task in TASKS:
            values |= encoder(family, task)
    values |= sentences() | reranker() | classifiers()
    for name in ["bert_sequence", "bert_token", "bert_span", "bert_masked", "reranker"]:
        (STORED / name / "vocab.txt").write_text("\n".join(VOCAB) + "\n")
    for path in STORED.rglob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text())) + "\n")
    save_file(
        {name: value.detach().contiguous() for name, value in values.items()}, STORED / "expected.safetensors"
    )


if __name__ == "__main__":
    main()
