"""Writes stored values of tests/tests/media/{coco,labels}_with_image.rs.

One COCO file, with what pycocotools makes of it under the key `expected`, and a few of Pillow's images.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

STORED = Path(__file__).parents[1] / "tests" / "media" / "stored"
HEIGHT, WIDTH, IMAGES = 17, 23, 12
CATEGORIES = {2: "leaf", 5: "stone", 90: "twig"}
Record = dict[str, Any]
random = np.random.default_rng(0)


def annotation(number: int) -> Record:
    """By turns a polygon, two polygons, compressed runs, and a crowd in plain runs."""
    kind = number % 4
    corners = random.uniform(-2, [WIDTH + 2, HEIGHT + 2], (1 + (kind == 1), 3 + number % 3, 2)).round(2)
    polygons = [polygon.ravel().tolist() for polygon in corners]
    runs = rle.merge(rle.frPyObjects(polygons, HEIGHT, WIDTH))
    segmentation: list[list[float]] | Record = polygons
    if kind == 2:
        segmentation = {"size": runs["size"], "counts": runs["counts"].decode()}
    elif kind == 3:
        changes = np.flatnonzero(np.diff(rle.decode(runs).ravel("F"), prepend=0, append=2))
        segmentation = {"size": runs["size"], "counts": np.diff(changes, prepend=0).tolist()}
    return {
        "id": number + 1,
        "image_id": 100 + number // 4,
        "category_id": int(random.choice(list(CATEGORIES))),
        "segmentation": segmentation,
        "bbox": rle.toBbox(runs).tolist(),
        "area": int(rle.area(runs)),
        "iscrowd": int(kind == 3),
    }


def mask_of(coco: COCO, image: int) -> str:
    """A digit for each pixel's class, and `x` where only a crowd is."""
    pixels = np.full((HEIGHT, WIDTH), "0")
    for own in sorted(coco.imgToAnns[image], key=lambda own: -own["iscrowd"]):
        digit = str(1 + list(CATEGORIES).index(own["category_id"]))
        pixels[coco.annToMask(own) == 1] = "x" if own["iscrowd"] else digit
    return "".join(pixels.ravel())


def guess(own: Record) -> Record:
    """A box near an object's, or a small one in a crowd's."""
    box = np.array(own["bbox"]) * [1, 1, *[0.4 if own["iscrowd"] else 1] * 2] + random.uniform(-1.5, 1.5, 4)
    box[2:] = box[2:].clip(1)
    found = {"bbox": box.round(2).tolist(), "score": round(random.random(), 5)}
    return found | {key: own[key] for key in ("image_id", "category_id")}


def palette_tiffs() -> None:
    """Each is 5 wide and 3 high, with the index `(x + y) % 3`."""
    image = Image.fromarray((np.add.outer(np.arange(3), np.arange(5)) % 3).astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    image.save(STORED / "masks" / "palette_lzw.tif", compression="tiff_lzw")
    image.save(STORED / "masks" / "palette_big.tif", big_tiff=True)


def ink() -> None:
    """Black, from clear to opaque."""
    pixels = np.array([[[0, 0, 0, alpha] for alpha in (0, 128, 255)]], np.uint8)
    Image.fromarray(pixels).save(STORED / "masks" / "ink.png")


def main() -> None:
    ids = range(100, 100 + IMAGES)
    data: Record = {
        "info": {},
        "categories": [{"id": number, "name": name} for number, name in reversed(CATEGORIES.items())],
        "images": [{"id": i, "file_name": f"{i}.png", "height": HEIGHT, "width": WIDTH} for i in ids],
        "annotations": [own for own in map(annotation, range(4 * IMAGES)) if own["area"] > 0],
    }
    coco = COCO()
    coco.dataset = json.loads(json.dumps(data))
    coco.createIndex()
    masks, detections = [mask_of(coco, i) for i in ids], [guess(own) for own in data["annotations"] * 2]
    scoring = COCOeval(coco, coco.loadRes(json.loads(json.dumps(detections))), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    data["expected"] = {
        "masks": masks,
        "detections": detections,
        "map": scoring.stats[0],
        "map50": scoring.stats[1],
    }
    (STORED / "instances.json").write_text(json.dumps(data, separators=(",", ":")) + "\n", encoding="utf-8")
    palette_tiffs()
    ink()


if __name__ == "__main__":
    main()
