"""YOLO's text files, one for each image, with data.yaml or a plain list of the classes."""

from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from orchard_perception.frames.image_files import IMAGE_SUFFIXES
from orchard_perception.records.errors import InputError
from orchard_perception.records.yaml_files import read_yaml
from orchard_perception.training.formats.checked import class_name, label_bytes
from orchard_perception.training.formats.folder import (
    PHOTO_FOLDERS,
    Folder,
    plain,
    split_named,
    written_path,
)
from orchard_perception.training.formats.problems import Problems
from orchard_perception.training.samples import Dataset, LabelledImage, Shape

_CLASS_LISTS = ("obj.names", "classes.names", "classes.txt", "_darknet.labels")
_OVER_THE_EDGE = 0.1


def class_file(folder: Folder) -> Path | None:
    """data.yaml, another YAML file beside it that has `names`, or a list with a class a line."""
    for file in sorted(folder.with_suffix(".yaml", ".yml"), key=lambda f: f.name != "data.yaml"):
        if file.parent == folder.root and (
            file.name == "data.yaml" or b"names:" in label_bytes(file)
        ):
            return file
    return next((file for file in folder.files if file.name.lower() in _CLASS_LISTS), None)


def yolo_splits(index: Path, folder: Folder) -> dict[str, list[Any]]:
    """For each split its images, or what data.yaml says of them."""
    splits: dict[str, list[Any]] = defaultdict(list)
    if index.suffix.lower() in (".yaml", ".yml"):
        for key, value in read_yaml(index).items():
            if value and key not in ("names", "nc", "path"):
                places = value if isinstance(value, list) else [value]
                splits[split_named(str(key)) or str(key)] += map(str, places)
        for split in {"train", "val", "test"} - splits.keys():
            if (index.parent / "images" / split).is_dir():
                splits[split].append(f"images/{split}")
    if not splits.keys() & {"train", "val"}:
        labelled = {_folder_key(file.parent) for file in folder.with_suffix(".txt")}
        for photo in folder.photos:
            if _folder_key(photo.parent) in labelled:
                splits[folder.split_of(photo)].append(photo)
        if not splits:
            raise InputError(f"{folder.root} holds no images with a .txt file each; put both there")
    return splits


def read_yolo(index: Path, places: list[Any], folder: Folder, problems: Problems) -> Dataset:
    classes, photos = _classes(index), []
    for place in places:
        with problems.at(index):
            photos += (
                [place] if isinstance(place, Path) else _photos(index, place, folder, problems)
            )
    images = []
    for parent, members in _by_parent(photos).items():
        files = _label_files(parent)
        for photo in members:
            with problems.at(file := files.get(plain(photo.stem), photo)):
                images.append(_read_labels(photo, file, classes, problems))
        present = {plain(f.stem) for f in parent.iterdir() if f.suffix.lower() in IMAGE_SUFFIXES}
        for stem in sorted(files.keys() - present):
            # Notes and lists lie among labels too; they are no labels.
            if _read_labels(index, files[stem], classes, Problems()).labels:
                problems.add(files[stem], 1, f"its image is missing; put it in {parent}")
    return Dataset(tuple(dict.fromkeys(classes.values())), images)


def _classes(index: Path) -> dict[str, str]:
    if index.suffix.lower() in (".yaml", ".yml"):
        names = read_yaml(index).get("names")
    else:
        names = label_bytes(index).decode("utf-8-sig").strip().splitlines()
    if not isinstance(names, list | dict) or not names:
        raise InputError(f"{index} lists no classes; add 'names: [apple]'")
    numbered = enumerate(names) if isinstance(names, list) else names.items()
    return {str(number): class_name(str(name)) for number, name in numbered}


def _photos(index: Path, place: str, folder: Folder, problems: Problems) -> list[Path]:
    """data.yaml's paths are often those of another machine, or Roboflow's '../train/images'."""
    parts, root = written_path(place).parts, written_path(str(read_yaml(index).get("path") or ""))
    tails = [Path(*parts[first:]) for first in range(len(parts))] or [Path()]
    inside = [index.parent / tail for tail in tails if ".." not in tail.parts and not tail.anchor]
    tried = [*inside[:1], index.parent / root / tails[0], index.parent / tails[0], *inside[1:]]
    found = next(filter(Path.exists, tried), tried[0])
    photos = Folder(found).photos if found.is_dir() else []
    lines = label_bytes(found).decode("utf-8-sig").splitlines() if found.is_file() else []
    for number, line in enumerate(lines, 1):
        with problems.at(found, number):
            photos += [folder.image(found, line)] if line.strip() else []
    if not photos:
        raise ValueError(f"'{place}' holds no images; correct that path")
    return photos


def _by_parent(photos: list[Path]) -> dict[Path, list[Path]]:
    groups = defaultdict(list)
    for photo in photos:
        groups[photo.parent].append(photo)
    return groups


@cache
def _folder_key(folder: Path) -> tuple[str, ...]:
    return tuple("labels" if p in PHOTO_FOLDERS else p for p in map(plain, folder.parts))


def _label_files(photos: Path) -> dict[str, Path]:
    """Beside the images, or in the `labels` that stands for their `images`."""
    places, parts = [photos], photos.parts
    if named := [at for at, part in enumerate(parts) if plain(part) in PHOTO_FOLDERS]:
        twins = (f for f in Path(*parts[: named[-1]]).iterdir() if plain(f.name) == "labels")
        places += [twin.joinpath(*parts[named[-1] + 1 :]) for twin in twins]
    files = (file for place in filter(Path.is_dir, places) for file in place.iterdir())
    return {plain(f.stem): f for f in files if f.suffix.lower() == ".txt" and f.name[0] != "."}


def _read_labels(
    image: Path, file: Path, classes: dict[str, str], problems: Problems
) -> LabelledImage:
    """A line is a class and a box (centre, size) or a polygon. No file means no fruit."""
    fruit = []
    text = label_bytes(file).decode("utf-8-sig", "replace") if file != image else ""
    for number, line in enumerate(text.splitlines(), 1):
        try:
            fruit += [_fruit(fields, classes)] if (fields := line.split()) else []
        except ValueError as error:
            problems.add(file, number, f"{error}; correct {line.strip()[:60]!r}")
    labels, boxes, shapes = zip(*fruit, strict=True) if fruit else ((),) * 3
    return LabelledImage(image, labels, np.array(boxes).reshape(-1, 4).clip(0, 1), shapes)


def _fruit(
    fields: list[str], classes: dict[str, str]
) -> tuple[str, tuple[float, ...], Shape | None]:
    if (label := classes.get(fields[0].removesuffix(".0"))) is None:
        raise ValueError(f"the class index must be one of the {len(classes)} listed, from 0")
    try:
        values = list(map(float, fields[1:]))
    except ValueError:
        values = []
    fits = all(-_OVER_THE_EDGE <= value <= 1 + _OVER_THE_EDGE for value in values)
    if len(values) < 4 or len(values) % 2 or not fits:
        raise ValueError("expected x, y, width and height (or a polygon) between 0 and 1")
    xs, ys, shape = values[::2], values[1::2], None
    if len(values) == 4:
        xs, ys = ([middle - side / 2, middle + side / 2] for middle, side in (xs, ys))
    else:
        shape = [np.array(values).reshape(-1, 2)]
    return label, (min(xs), min(ys), max(xs), max(ys)), shape
