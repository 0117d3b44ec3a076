"""Writes the stored values of tests/tests/models/{detection,segmentation}.rs.

Overlaps and suppression come from torchvision, mean average precision from pycocotools, and mean IoU,
the Dice loss and the U-Net from their formulas in PyTorch. The mask files come from Pillow.
"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision import ops

TESTS = Path(__file__).parents[1] / "tests"
Stored = dict[str, Tensor]


def random_boxes(count: int) -> Tensor:
    corners = torch.rand(count, 2) * 40
    return torch.cat([corners, corners + 4 + torch.rand(count, 2) * 30], 1)


def overlaps() -> Stored:
    boxes, targets = random_boxes(40), random_boxes(40)
    # One box inside its target, one around it, and one far from it.
    boxes[:3] = targets[:3] + torch.tensor([[1, 1.5, -1, -0.5], [-3, -2, 5, 1], [90, 80, 95, 81]])
    boxes.requires_grad_()
    losses = {
        "iou": 1 - ops.box_iou(boxes, targets).diagonal(),
        "giou": ops.generalized_box_iou_loss(boxes, targets),
        "diou": ops.distance_box_iou_loss(boxes, targets),
        "ciou": ops.complete_box_iou_loss(boxes, targets),
    }
    stored = {"boxes": boxes, "targets": targets, "pairwise": ops.box_iou(boxes, targets)}
    for name, loss in losses.items():
        stored |= {name: loss, f"{name}.grad": torch.autograd.grad(loss.sum(), boxes)[0]}
    return stored


def suppression() -> Stored:
    boxes, classes, scores = random_boxes(300), torch.randint(3, (300,)), torch.rand(300)
    stored = {"crowd": torch.cat([boxes, classes[:, None], scores[:, None]], 1)[None]}
    for percent in (20, 50, 70):
        stored[f"nms{percent}"] = ops.nms(boxes, scores, percent / 100)
        stored[f"batched_nms{percent}"] = ops.batched_nms(boxes, scores, classes, percent / 100)
    return stored


def coco_of(rows: Tensor, classes: int) -> COCO:
    """The rows of each image are boxes with a class, which is -1 in an empty one, and perhaps a score."""
    notes: list[dict[str, object]] = []
    for image, own in enumerate(rows.tolist()):
        for left, top, right, bottom, label, *score in own:
            if label >= 0:
                box = [left, top, right - left, bottom - top]
                note = {"id": len(notes) + 1, "image_id": image, "category_id": int(label), "bbox": box}
                notes.append(note | {"area": box[2] * box[3], "iscrowd": 0, "score": sum(score)})
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(rows))],
        "categories": [{"id": label} for label in range(classes)],
        "annotations": notes,
    }
    coco.createIndex()
    return coco


def average_precision() -> Stored:
    """Class 3 is never detected, class 4 has no objects, and scores tie."""
    images, slots, guesses = 12, 8, 120
    objects = torch.cat([random_boxes(images * slots), torch.randint(-1, 4, (images * slots, 1))], 1)
    objects = objects.view(images, slots, 5)
    near = objects.repeat(1, guesses // slots, 1)
    error = torch.rand(images, guesses, 1) * 4
    boxes = near[..., :4] + (torch.rand(images, guesses, 4) - 0.5) * error * 2.5
    boxes[..., 2:] = boxes[..., 2:].maximum(boxes[..., :2] + 1)
    classes = torch.where(torch.rand(error.shape) < 0.1, torch.randint(3, error.shape), near[..., 4:])
    classes[classes == 3] = 4
    scores = ((torch.rand(error.shape) + 4 - error) * 10).round() / 50
    detections = torch.cat([boxes, classes, scores], 2)
    detections[3:, 12:, 4] = -1
    # An image with no objects, one with no detections, and one with more of a class than count.
    objects[4, :, 4], detections[5, :, 4], detections[0, :, 4] = -1, -1, 0
    scoring = COCOeval(coco_of(objects, 5), coco_of(detections, 5), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    by_class = scoring.eval["precision"][0, :, :4, 0, -1].mean(0)
    stored = {"objects": objects, "detections": detections, "ap50": torch.tensor(by_class)}
    return stored | dict(zip(["map", "map50", "map75"], torch.tensor(scoring.stats[:3]), strict=True))


def regions() -> Stored:
    """Class 4 is chosen but no pixel's label, class 5 is neither, and 9 marks pixels to ignore."""
    labels = torch.randint(4, (3, 6, 5))
    logits = torch.randn(3, 6, 5, 6) + 2 * F.one_hot(labels, 6) - 9 * torch.eye(6)[5]
    logits.requires_grad_()
    labels[:, 0, :3] = 9
    kept = labels != 9
    chosen, labelled = logits[kept].softmax(1), F.one_hot(labels[kept], 6)
    dice = 1 - (2 * (chosen * labelled).sum(0) + 1) / (chosen.sum(0) + labelled.sum(0) + 1)
    total = dice.mean() + F.cross_entropy(logits[kept], labels[kept])
    choice = F.one_hot(chosen.argmax(1), 6)
    iou = ((choice & labelled).sum(0) / (choice | labelled).sum(0))[:5]
    return {
        "logits": logits,
        "labels": labels,
        "dice": dice,
        "total": total,
        "total.grad": torch.autograd.grad(total, logits)[0],
        "class_iou": iou,
        "mean_iou": iou.mean(),
    }


def unet() -> Stored:
    """With one channel at the full size, and one convolution in each block. The names are omega's."""
    images = torch.randn(2, 3, 32, 16)
    stored = {"pictures": images}

    def run(name: str, layer: nn.Module, x: Tensor) -> Tensor:
        stored.update({f"unet.{name}.{key}": value for key, value in layer.named_parameters()})
        return layer(x)

    def block(name: str, x: Tensor, width: int) -> Tensor:
        x = run(f"{name}.first.conv", nn.Conv2d(x.shape[1], width, 3, padding=1, bias=False), x)
        return run(f"{name}.first.bn", nn.BatchNorm2d(width), x).relu()

    x, skips = images, []
    for level in range(4):
        skips.append(block(f"down{level + 1}", x, 2**level))
        x = F.max_pool2d(skips[-1], 2)
    x = block("bottom", x, 16)
    for level in reversed(range(4)):
        x = run(f"up{level + 1}", nn.ConvTranspose2d(x.shape[1], 2**level, 2, 2), x)
        x = block(f"merge{level + 1}", torch.cat([skips[level], x], 1), 2**level)
    stored["pixel_logits"] = run("head", nn.Conv2d(1, 4, 1), x).permute(0, 2, 3, 1)
    return stored


def mask_files(folder: Path) -> None:
    """Each is 5 wide and 3 high, with the class `(x + y) % 3`, or `% 2` for one bit."""
    folder.mkdir(exist_ok=True)
    sums = np.add.outer(np.arange(3), np.arange(5))
    palette = Image.fromarray((sums % 3).astype(np.uint8))
    palette.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    palette.save(folder / "palette2.png", bits=2)
    palette.save(folder / "palette8.png", bits=8)
    Image.fromarray((sums % 3).astype(np.uint16)).save(folder / "grey16.png")
    Image.fromarray(sums % 2 == 1).save(folder / "bit.png")


def main() -> None:
    torch.manual_seed(0)
    stored = overlaps() | suppression() | average_precision() | regions() | unet()
    floats = {name: tensor.detach().float().contiguous().clone() for name, tensor in stored.items()}
    save_file(floats, TESTS / "models" / "stored" / "detection.safetensors")
    mask_files(TESTS / "media" / "stored" / "masks")


if __name__ == "__main__":
    main()
