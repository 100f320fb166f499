"""Fruit as mask images: a value for each class where a table names them, else for each fruit."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import ndimage

from orchard_perception.frames.image_files import IMAGE_SUFFIXES, image_size
from orchard_perception.records.errors import InputError
from orchard_perception.records.limits import MOST_GIVEN_FRUIT
from orchard_perception.records.mask import Mask
from orchard_perception.training.formats.folder import MASK_FOLDERS, Folder, by_stem, plain
from orchard_perception.training.formats.mask_values import (
    NO_CLASS,
    TABLES,
    VOID,
    Table,
    class_map,
    mask_values,
    read_table,
)
from orchard_perception.training.formats.problems import Problems
from orchard_perception.training.samples import Dataset, LabelledImage, spread

_UNNAMED = "fruit"
_BACKGROUND = ("background", "_background_", "__background__", *NO_CLASS)
_LEAST_PX = 4
_MOST_PIECES = 2.5  # that leaves cut the usual fruit into


@dataclass(frozen=True)
class _Meaning:
    classes: tuple[str, ...]
    table: Table
    is_binary: bool


@dataclass(frozen=True)
class MaskedImage(LabelledImage):
    """Its masks are decoded only when needed, or a large set would take minutes to start."""

    meaning: _Meaning = field(kw_only=True)
    values: Path = field(kw_only=True)
    instances: Path | None = field(kw_only=True)  # beside `values` that are classes

    def resolved(self) -> LabelledImage:
        table, classes = self.meaning.table, self.meaning.classes
        if table:
            kinds = class_map(self.values, table, classes, of_fruit=True) + 1
            owners = _owners(self.instances) * (kinds > 0) if self.instances else _regions(kinds)
        else:
            owners = _owners(self.values)
            kinds = owners.clip(max=1)
            owners = _regions(kinds) if self.meaning.is_binary else owners
        if owners.max() > MOST_GIVEN_FRUIT:
            raise InputError(f"{self.values} has over {MOST_GIVEN_FRUIT} fruit; save it as PNG")
        masks = [
            Mask(at[1].start, at[0].start, owners[at] == number)
            for number, at in enumerate(ndimage.find_objects(owners), 1)
            if at
        ]
        masks = [mask for mask in masks if mask.area_px >= _LEAST_PX]
        labels = tuple(classes[np.bincount(kinds[m.window][m.pixels]).argmax() - 1] for m in masks)
        boxes = np.reshape([mask.box_xyxy for mask in masks], (-1, 4)) / (owners.shape[::-1] * 2)
        shapes = tuple([mask] for mask in masks)
        return LabelledImage(
            self.path, labels, boxes, shapes, (), self.size, None, self.depth, self.orientation
        )


def mask_files(folder: Folder) -> list[Path]:
    images = folder.with_suffix(*IMAGE_SUFFIXES)
    masks = [file for file in images if not set(MASK_FOLDERS).isdisjoint(folder.folders_of(file))]
    return [file for file in masks if not _is_of_objects(folder, file)] or masks


def table_file(folder: Folder) -> Path | None:
    return next((file for file in folder.files if file.name.lower() in TABLES), None)


def read_masks(files: list[Path], folder: Folder, problems: Problems) -> Dataset:
    meaning, images = _meaning(folder), list[LabelledImage]()
    objects = by_stem([f for f in folder.with_suffix(".png") if _is_of_objects(folder, f)])
    for file in files:
        with problems.at(file):
            bare = re.sub(r"[_-]mask$", "", file.stem, flags=re.IGNORECASE)
            photo = folder.image(file, f"{bare}.jpg")
            twins = objects.get(plain(file.stem)) if meaning.table else None
            instances = folder.nearest(twins, file) if twins else None
            if instances and image_size(instances) != image_size(file):
                raise ValueError(f"{instances} is of another size; export both again")
            masks = {"meaning": meaning, "values": file, "instances": instances}
            images.append(MaskedImage(photo, (), np.empty((0, 4)), size=image_size(file), **masks))  # type: ignore[arg-type]
    return Dataset(meaning.classes, images)


def _is_of_objects(folder: Folder, file: Path) -> bool:
    return "segmentationobject" in folder.folders_of(file)


def _meaning(folder: Folder) -> _Meaning:
    files = mask_files(folder)
    path = table_file(folder)
    if path and not _is_of_objects(folder, files[0]):
        table = read_table(path)
        names = [name for name, _ in table if name.lower() not in _BACKGROUND]
        if table[0][1] is None and table[0][0] in names:
            table.insert(0, (_BACKGROUND[0], None))  # 0 is no fruit
        return _Meaning(tuple(dict.fromkeys(names)), table, False)
    counts = np.zeros((1, 2), int)
    for file in spread(files, 12):
        with Problems().at(file):  # a damaged one is reported with the rest
            owners = _owners(file)
            is_many = 0 < owners.max() <= MOST_GIVEN_FRUIT
            counts = np.vstack([counts, (owners.max(), _regions(owners).max() if is_many else 0)])
    values, pieces = counts.T
    if values.max() > 1 and pieces.sum() > _MOST_PIECES * values.sum():
        raise InputError(
            f"the values in {files[0].parent} look like classes, not like single fruit; "
            f"name them in {folder.root / TABLES[0]}"
        )
    return _Meaning((_UNNAMED,), [], values.max() <= 1)


def _owners(file: Path) -> np.ndarray:
    """The file's values, numbered from 1. Black, or else a colour that fills most of it, is 0."""
    values, _ = mask_values(file, True)
    found, counts = np.unique(values, return_counts=True)
    is_fruit = (found != (0 if found[0] == 0 else found[counts.argmax()])) & (found != VOID)
    return (np.cumsum(is_fruit) * is_fruit).astype(np.int32)[np.searchsorted(found, values)]


def _regions(values: np.ndarray) -> np.ndarray:
    """Each connected region of one value but 0 gets a number."""
    regions, count = np.zeros(values.shape, np.int32), 0
    for value, at in enumerate(ndimage.find_objects(values), 1):
        if at:
            pieces, more = ndimage.label(values[at] == value, np.ones((3, 3)))
            regions[at] += np.where(pieces > 0, pieces + count, 0)
            count += more
    return regions
