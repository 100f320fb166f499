"""A data set of boxes becomes a COCO file with masks."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from orchard_perception.records.errors import InputError
from orchard_perception.records.files import replacing
from orchard_perception.records.mask import Mask
from orchard_perception.records.rle import encode_rle
from orchard_perception.training.samples import Dataset, LabelledImage

Masker = Callable[[np.ndarray, np.ndarray], list[Mask]]


def label_masks(dataset: Dataset, masker: Masker, model: str, path: Path) -> Iterator[None]:
    """Yields after each image, and writes `path` at the end. A stopped run resumes."""
    if path.exists():
        raise InputError(f"{path} exists, and may have been corrected since; choose another --out")
    if inside := next((image.path for image in dataset.images if image.embedded), None):
        raise InputError(
            f"COCO cannot point to the image inside {inside}; save it beside that file"
        )
    finished = path.with_name(f".{path.name}.parts")
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, image in enumerate(dataset.images, 1):
        part = finished / _fingerprint(image, dataset.classes)
        if not part.exists():
            with replacing(part) as draft:
                draft.write_text(json.dumps(_label(image, dataset.classes, masker)))
        size, objects = json.loads(part.read_text())
        images.append({"id": number, "file_name": os.path.relpath(image.path, path.parent)} | size)
        for entry in objects:
            annotations.append({"id": len(annotations) + 1, "image_id": number} | entry)
        yield
    coco = {
        "info": {
            "description": f"Masks are model-labelled, by {model}, from the data set's boxes."
        },
        "categories": [{"id": n, "name": name} for n, name in enumerate(dataset.classes, 1)],
        "images": images,
        "annotations": annotations,
    }
    with replacing(path) as draft:
        draft.write_text(json.dumps(coco))
    shutil.rmtree(finished)


def _fingerprint(image: LabelledImage, classes: tuple[str, ...]) -> str:
    labels = repr((classes, image.labels, image.unit_boxes_xyxy.tolist()))
    return hashlib.sha256(image.path.read_bytes() + labels.encode()).hexdigest()


def _label(
    image: LabelledImage, classes: tuple[str, ...], masker: Masker
) -> tuple[dict[str, int], list[dict[str, Any]]]:
    sample = image.load(classes)
    height, width = sample.color.shape[:2]
    masks = masker(sample.color, sample.boxes_xyxy)
    return {"width": width, "height": height}, [
        {
            "category_id": int(class_id) + 1,
            "bbox": np.round([*box[:2], *(box[2:] - box[:2])], 2).tolist(),
            "segmentation": encode_rle(mask, (width, height)),
            "area": mask.area_px,
            "iscrowd": 0,
        }
        for box, class_id, mask in zip(sample.boxes_xyxy, sample.class_ids, masks, strict=True)
    ]
