"""COCO's instance files, with boxes, polygons or run-length masks."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydantic import PositiveInt

from orchard_perception.records.errors import InputError
from orchard_perception.records.rle import decode_rle
from orchard_perception.training.formats.checked import Entry, Name, read_json
from orchard_perception.training.samples import Dataset, LabelledImage, Shape


class _Category(Entry):
    id: str
    name: Name


class _Image(Entry):
    id: str
    file_name: str
    width: PositiveInt
    height: PositiveInt


class _Runs(Entry):
    size: tuple[int, int]
    counts: str | list[int]


class _Annotation(Entry):
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float]
    segmentation: _Runs | list[list[float]] | None = None


class _File(Entry):
    categories: list[_Category]
    images: list[_Image]
    annotations: list[_Annotation]


def read_coco(path: Path) -> Dataset:
    """File names count from the file's own folder. Classes without a single label are left out."""
    coco = read_json(path, _File, "COCO instance")
    names = {category.id: category.name for category in coco.categories}
    known, on_image = {image.id for image in coco.images}, defaultdict(list)
    if len(known) < len(coco.images):
        raise InputError(f"{path} gives one id to several images; export it again")
    for number, annotation in enumerate(coco.annotations):
        if annotation.image_id not in known or annotation.category_id not in names:
            raise InputError(
                f"{path}: annotations.{number} names an image or category that is not listed; "
                "export it again"
            )
        on_image[annotation.image_id].append(annotation)
    if not on_image:
        raise InputError(f"{path} holds no labels; label some fruit first")
    used = {annotation.category_id for annotation in coco.annotations}
    classes = tuple(dict.fromkeys(name for number, name in names.items() if number in used))
    return Dataset(classes, [_labelled(path, i, on_image[i.id], names) for i in coco.images])


def _labelled(
    path: Path, image: _Image, annotations: list[_Annotation], names: dict[str, str]
) -> LabelledImage:
    file, size = path.parent / image.file_name.replace("\\", "/"), (image.width, image.height)
    if not file.is_file():
        raise InputError(f"{file} does not exist; file names count from the folder of {path.name}")
    boxes = np.array([annotation.bbox for annotation in annotations]).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    try:
        if (boxes[:, 2:] < boxes[:, :2]).any():
            raise ValueError("a box has a negative width or height")
        shapes = tuple(_shape(annotation.segmentation, size) for annotation in annotations)
    except ValueError as error:
        raise InputError(f"{path}, {image.file_name}: {error}; correct that label") from None
    labels = tuple(names[annotation.category_id] for annotation in annotations)
    return LabelledImage(file, labels, (boxes / np.tile(size, 2)).clip(0, 1), shapes, size)


def _shape(given: _Runs | list[list[float]] | None, size: tuple[int, int]) -> Shape | None:
    if isinstance(given, _Runs):
        if given.size != size[::-1]:
            raise ValueError("a mask's size is not the image's")
        return decode_rle(given.size, given.counts)
    if any(len(polygon) % 2 for polygon in given or ()):
        raise ValueError("a polygon has an odd count of numbers")
    return [np.reshape(p, (-1, 2)) / size for p in given or () if len(p) >= 6] or None
