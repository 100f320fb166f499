"""Scores of the aerial models."""

from collections.abc import Callable, Iterable

import numpy as np

from orchard_perception.records.errors import InputError
from orchard_perception.records.trees import Trees
from orchard_perception.survey.surveyor import Surveyor
from orchard_perception.training.aerial.scenes import Scene
from orchard_perception.training.pixel_scores import Confusion

Finder = Callable[[Scene], tuple[np.ndarray, Trees]]


def finder(surveyor: Surveyor) -> Finder:
    def find(scene: Scene) -> tuple[np.ndarray, Trees]:
        # The crown width that a user would give: that of the scene's usual crown.
        crown_px = surveyor.crown_px and scene.crown_px and max(scene.crown_px, 5)
        return surveyor.process(
            scene.pixels, crown_px and surveyor.options.crown_width_m / crown_px
        )

    return find


def evaluate_scenes(
    surveyor: Surveyor,
    classes: tuple[str, ...],
    scenes: Iterable[Scene],
    find: Finder | None = None,
) -> dict[str, float]:
    known, find = surveyor.card.classes, find or finder(surveyor)
    if surveyor.crown_px:
        return crown_scores(find, scenes)
    if not set(classes) <= set(known):
        raise InputError(f"the weights know {known} but the data has {classes}; rename its classes")
    confusion, numbers = Confusion(len(known)), np.array([*map(known.index, classes), -1])
    for scene in scenes:
        confusion.add(numbers[scene.labels], find(scene)[0])
    ious = {name: float(iou) for name, iou in zip(known, confusion.ious, strict=True) if iou >= 0}
    figures = {
        "mean IoU": float(np.mean(list(ious.values()))),
        "pixel accuracy": confusion.accuracy,
    }
    return figures | {f"IoU, {name}": iou for name, iou in ious.items()}


def crown_scores(find: Finder, scenes: Iterable[Scene]) -> dict[str, float]:
    """A found tree is right if its centre is the first to lie in a true crown."""
    confusion, true, found, right = Confusion(2), 0, 0, 0
    for scene in scenes:
        classes, trees = find(scene)
        confusion.add(scene.labels.clip(max=1), classes)
        x, y = trees.centers_px.astype(int).T
        under = scene.labels[y, x]
        true, found = true + len(scene.crown_areas_px), found + int((under >= 0).sum())
        right += len(np.unique(under[under > 0]))
    return {
        "crown IoU": float(np.nan_to_num(confusion.ious[1])),
        "pixel accuracy": confusion.accuracy,
        "trees": true,
        "tree precision": right / max(found, 1),
        "tree recall": right / max(true, 1),
        "tree F1": 2 * right / max(true + found, 1),
    }
