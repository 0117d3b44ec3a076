"""Writes the stored values of tests/tests/media with NumPy, Pillow, torchvision and tokenizers."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F

STORED = Path(__file__).parents[1] / "tests" / "media" / "stored"
TEXTS = ["The cat sat on the mat.", "  two  spaces\nand a line", "naïve café, 猫が好き 🐈‍⬛ नमस्ते", ""]


def arrays() -> None:
    counting = np.arange(6).reshape(2, 3)
    np.save(STORED / "fortran.npy", np.arange(6, dtype="<f4").reshape((2, 3), order="F"))
    np.save(STORED / "plain.npy", counting.astype("<i8"))
    named: dict[str, Any] = {"b1": counting % 2 == 1}
    for kind in ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]:
        values = counting * 20 if kind[0] == "u" else (counting - 2) * 20
        named |= {f"little_{kind}": values.astype(f"<{kind}"), f"big_{kind}": values.astype(f">{kind}")}
    named |= {
        "fortran": np.asfortranarray(np.arange(24, dtype=">i2").reshape(2, 3, 4)),
        "scalar": np.float64(0.1),
        "empty": np.zeros((0, 3), "f4"),
        "huge": np.array([2**63], "u8"),
        "text": np.array(["a"]),
        "objects": np.array([{}]),
        "records": np.zeros(1, [("x", "f4")]),
        "complex": np.array([1j]),
    }
    np.savez_compressed(STORED / "deflated.npz", **named)
    np.savez(STORED / "stored.npz", counting.astype("f4"), labels=np.array([2, 0]))


def transforms() -> None:
    torch.manual_seed(0)
    pixels = torch.randint(0, 256, (3, 13, 18), dtype=torch.uint8)
    pixels[:, 0, :3] = torch.tensor([0, 128, 255])
    image, floats = F.to_pil_image(pixels), pixels[:1] / 255
    images = {
        "shorter": F.resize(image, 8),
        "crop": F.center_crop(image, [6, 5]),
        "crop_larger": F.center_crop(image, [16, 9]),
        "pad": F.pad(image, 2),
        "reflect": F.pad(image, 2, padding_mode="reflect"),
        "flip": F.hflip(image),
        "vertical_flip": F.vflip(image),
        "grey": F.rgb_to_grayscale(image),
    }
    for quality in ["brightness", "contrast", "saturation"]:
        for factor in [0.6, 1.4]:
            images[f"{quality}_{factor}"] = getattr(F, f"adjust_{quality}")(image, factor)
    stored = {"source": pixels}
    for mode in [InterpolationMode.BILINEAR, InterpolationMode.BICUBIC]:
        for size in [[4, 5], [20, 23], [13, 7], [1, 1]]:
            images[f"{mode.value}_{size[0]}x{size[1]}"] = F.resize(image, size, mode)
        stored[f"float_{mode.value}"] = F.resize(floats, [5, 22], mode, antialias=True)
    stored |= {name: F.pil_to_tensor(result) for name, result in images.items()}
    stored |= {f"hue_{turn}": (F.adjust_hue(pixels / 255, turn) * 255).round().byte() for turn in [-0.5, 0.1]}
    small = F.center_crop(F.resize(image, 7, InterpolationMode.BICUBIC), [6, 6])
    stored["pipeline"] = F.normalize(F.to_tensor(small), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    save_file(
        {name: tensor.contiguous() for name, tensor in stored.items()}, STORED / "transforms.safetensors"
    )


def formats() -> None:
    """Red on top and blue below, 16 wide and 24 high, once upright."""
    folder = STORED / "formats"
    folder.mkdir(exist_ok=True)
    image = Image.new("RGB", (16, 24), "blue")
    image.paste("red", (0, 0, 16, 12))
    image.save(folder / "lossless.webp", lossless=True)
    image.save(folder / "plain.gif")
    image.convert("P", palette=Image.Palette.ADAPTIVE, colors=2).save(folder / "palette.bmp")
    image.convert("CMYK").save(folder / "cmyk.tiff", compression="tiff_lzw")
    image.save(folder / "progressive.jpg", progressive=True, quality=95)
    exif = Image.Exif()
    exif[0x0112] = 8
    image.transpose(Image.Transpose.ROTATE_270).save(folder / "sideways.png", exif=exif)


def tokenizers() -> None:
    byte_level = Tokenizer(models.BPE())
    byte_level.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    byte_level.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=270, initial_alphabet=alphabet, special_tokens=["<|endoftext|>"])
    byte_level.train_from_iterator(TEXTS[:2], trainer)

    pieces = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "the",
        "cat",
        "sat",
        "on",
        "m",
        "##at",
        ".",
        "two",
        "a",
        "猫",
    ]
    word_piece = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}, unk_token="[UNK]"))
    word_piece.add_special_tokens(pieces[:4])
    word_piece.normalizer = normalizers.BertNormalizer()
    word_piece.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    word_piece.decoder = decoders.WordPiece()
    word_piece.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 2), ("[SEP]", 3)]
    )

    # As Llama 2 has it: a mark for each space, and single bytes for whatever else is missing.
    pieces = ["<unk>", "<s>", "</s>", "▁", "a", "t", *(f"<0x{byte:02X}>" for byte in range(256))]
    fallback = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, [], byte_fallback=True))
    fallback.add_special_tokens(pieces[:3])
    fallback.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    fallback.decoder = decoders.Sequence(steps)
    fallback.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 1)])

    expected = {}
    for name, tokenizer in {"byte_level": byte_level, "word_piece": word_piece, "fallback": fallback}.items():
        rows = []
        for text in TEXTS:
            tokenizer.no_truncation()
            plain, framed = tokenizer.encode(text, add_special_tokens=False).ids, tokenizer.encode(text).ids
            tokenizer.enable_truncation(10)
            pair = tokenizer.encode(text, TEXTS[0])
            rows.append(
                {
                    "text": text,
                    "plain": plain,
                    "framed": framed,
                    "cut": tokenizer.encode(text).ids,
                    "pair": [pair.ids, pair.type_ids],
                    "decoded": tokenizer.decode(framed),
                    "shown": tokenizer.decode(framed, skip_special_tokens=False),
                }
            )
        expected[name] = rows
        # The file asks for both, and omega must do neither unasked.
        tokenizer.enable_truncation(4)
        tokenizer.enable_padding(length=12)
        tokenizer.save(str(STORED / f"{name}.json"), pretty=False)
    (STORED / "encoded.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    arrays()
    transforms()
    formats()
    tokenizers()
