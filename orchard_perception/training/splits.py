"""Dividing images for validation, with the crops of one photo kept together."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from orchard_perception.records.errors import InputError

Item = TypeVar("Item")
FOLDS = 5  # one of them validates where a data set has no split of its own
_LEAST_PHOTOS = 10  # with fewer, names like IMG_0001 number photos, not the crops of one


def fold_numbers(paths: Sequence[Path], folds: int) -> list[int]:
    photos = [re.sub(r"_\d+$", "", path.stem) for path in paths]
    if len(set(photos)) < _LEAST_PHOTOS:
        photos = [path.stem for path in paths]
    ranks = {photo: rank for rank, photo in enumerate(sorted(set(photos)))}
    return [ranks[photo] % folds for photo in photos]


def part_of(items: Sequence[Item], paths: Sequence[Path], split: str) -> list[Item]:
    if split not in ("train", "val", "all"):
        raise InputError(f"this data set has no split '{split}'; choose train, val or all")
    is_val = (number == FOLDS - 1 for number in fold_numbers(paths, FOLDS))
    chosen = [
        item
        for item, val in zip(items, is_val, strict=True)
        if split == "all" or val == (split == "val")
    ]
    if not chosen:
        raise InputError(f"{paths[0].parent} has too few images to split; use --split all")
    return chosen
