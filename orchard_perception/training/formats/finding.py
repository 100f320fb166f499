"""Which format a path holds, and how to read each of its splits."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from orchard_perception.records.errors import InputError
from orchard_perception.training.formats.coco import read_coco
from orchard_perception.training.formats.cvat import read_cvat
from orchard_perception.training.formats.folder import Folder, plain, split_named
from orchard_perception.training.formats.labelme import read_labelme
from orchard_perception.training.formats.mask_images import mask_files, read_masks, table_file
from orchard_perception.training.formats.problems import Problems
from orchard_perception.training.formats.voc import listed_splits, read_voc
from orchard_perception.training.formats.yolo import class_file, read_yolo, yolo_splits
from orchard_perception.training.samples import Dataset, LabelledImage

UNSPLIT = ""
_HEAD_BYTES = 2**16
# In order of preference, where a folder holds the same labels in several formats.
_SIGNS = {
    "COCO": (".json", rb'(?s)"(images|annotations)"\s*:\s*\[.*"(file_name|image_id)"'),
    "CVAT": (".xml", rb"<annotations[\s>]"),
    "LabelMe": (".json", rb'"(shapes|imagePath)"\s*:'),
    "Pascal VOC": (".xml", rb"<annotation[\s>]"),
}


@dataclass(frozen=True)
class Labels:
    format: str
    splits: dict[str, Callable[[], Dataset]]


def find_labels(path: Path, problems: Problems) -> Labels:
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path")
    folder = Folder(path if path.is_dir() else path.parent)
    if not path.is_dir():
        file = folder.root / path.name
        if path.suffix.lower() in (".yaml", ".yml", ".names"):
            return _yolo(file, folder, problems)
        if path.suffix.lower() not in (".json", ".xml"):
            raise InputError(f"{path} is no label file; give a folder, and unpack an archive first")
        fallback = "COCO" if path.suffix.lower() == ".json" else "Pascal VOC"
        return _of_files(_format_of(file) or fallback, {"train": [file]}, folder, problems)
    # What `orchard label` writes. Beside data.yaml, it stands for those splits only.
    ours = {s: [f] for s in ("train", "val", "test") if (f := folder.root / f"{s}.json").exists()}
    coco, index = _of_files("COCO", ours, folder, problems), class_file(folder)
    if index and index.suffix.lower() in (".yaml", ".yml"):
        yolo = _yolo(index, folder, problems)
        return Labels("COCO" if ours else yolo.format, yolo.splits | coco.splits)
    if ours:
        return coco
    found, masks = _label_files(folder), mask_files(folder)
    # A segmentation export has VOC's files too, with at best the boxes of its masks.
    if found and not (
        found[0] == "Pascal VOC" and len(masks) >= len(found[1]) and table_file(folder)
    ):
        return _of_files(found[0], _by_split(*found, folder), folder, problems)
    if masks:
        splits = _by_split("mask images", masks, folder)
        return Labels("mask images", _readers(splits, read_masks, folder, problems))
    if index:
        return _yolo(index, folder, problems)
    remedy = "give COCO, YOLO, Pascal VOC, LabelMe, CVAT or mask images"
    if folder.with_suffix(".txt"):
        remedy += " (YOLO needs data.yaml or classes.txt)"
    raise NoLabelsError(f"{path} has no label files; {remedy}")


class NoLabelsError(InputError):
    """A folder holds no labels of any format."""


def _readers(
    splits: dict[str, list[Any]], read: Callable[..., Dataset], *arguments: object
) -> dict[str, Callable[[], Dataset]]:
    return {split: partial(read, members, *arguments) for split, members in splits.items()}


def _yolo(index: Path, folder: Folder, problems: Problems) -> Labels:
    splits = yolo_splits(index, folder)
    return Labels("YOLO", _readers(splits, partial(read_yolo, index), folder, problems))


def _format_of(file: Path) -> str | None:
    with file.open("rb") as stream:
        head = stream.read(_HEAD_BYTES).replace(b"\0", b"")
    suffix = file.suffix.lower()
    return next(
        (n for n, (s, sign) in _SIGNS.items() if s == suffix and re.search(sign, head)), None
    )


def _label_files(folder: Folder) -> tuple[str, list[Path]] | None:
    formats = {file: _format_of(file) for file in folder.with_suffix(".json", ".xml")}
    name = next((name for name in _SIGNS if name in formats.values()), None)
    if name is None:
        return None
    files = [file for file, found in formats.items() if found == name]
    if name == "COCO":  # beside its captions and keypoints
        return name, [file for file in files if "instances" in file.name] or files
    if name == "CVAT":
        return name, files
    # A file that is named after a photo and lies among labels is one, however damaged.
    stems, places = {plain(photo.stem) for photo in folder.photos}, {f.parent for f in files}
    return name, [
        file
        for file, found in formats.items()
        if found == name
        or (
            file.suffix.lower() == _SIGNS[name][0]
            and plain(file.stem) in stems
            and file.parent in places
        )
    ]


def _by_split(name: str, files: list[Path], folder: Folder) -> dict[str, list[Path]]:
    listed, splits = listed_splits(folder), defaultdict(list)
    for file in files:
        own = split_named(file.stem, within=True) if name in ("COCO", "CVAT") else UNSPLIT
        splits[own or folder.split_of(file) or listed.get(plain(file.stem), UNSPLIT)].append(file)
    return splits


def _of_files(
    name: str, splits: dict[str, list[Path]], folder: Folder, problems: Problems
) -> Labels:
    if name != "CVAT":
        return Labels(name, _readers(splits, _read_files, name, folder, problems))
    subsets: dict[str, list[LabelledImage]] = defaultdict(list)
    for split, files in splits.items():
        for file in files:
            with problems.at(file):
                for subset, images in read_cvat(file, folder, problems).items():
                    subsets[subset or split] += images
    return Labels(name, _readers(subsets, Dataset.of))


def _read_files(files: list[Path], name: str, folder: Folder, problems: Problems) -> Dataset:
    sets, images = [], []
    for file in files:
        with problems.at(file):
            if name == "COCO":
                sets.append(read_coco(file, folder, problems))
            elif file.stat().st_size <= len("\ufeff\r\n".encode()):  # an empty file: no fruit
                photo = folder.image(file, file.stem + ".jpg")
                images.append(LabelledImage(photo, (), np.empty((0, 4))))
            else:
                read = read_labelme if name == "LabelMe" else read_voc
                images.append(read(file, folder, problems))
    return Dataset.joined([*sets, Dataset.of(images)])
