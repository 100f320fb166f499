"""Training several times, each time scored on another part of the data."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from orchard_perception.pipeline.settings import Settings
from orchard_perception.records.errors import InputError
from orchard_perception.training.evaluation import evaluate_images
from orchard_perception.training.samples import Dataset
from orchard_perception.training.splits import fold_numbers
from orchard_perception.training.team import is_leader


def cross_validate(
    dataset: Dataset, folds: int, settings: Settings, train: Callable[[Dataset, int], Path]
) -> dict[str, dict[str, float]]:
    """Each fold's scores, then their mean and deviation. `train` gets a fold's data and number."""
    numbers = fold_numbers([image.path for image in dataset.images], folds)
    if len(set(numbers)) < folds:
        raise InputError(f"the data has {len(set(numbers))} photos; use at most as many folds")
    rows = {}
    for fold in range(folds):
        rest, held = (
            replace(
                dataset,
                images=[
                    i for i, n in zip(dataset.images, numbers, strict=True) if (n == fold) == out
                ],
            )
            for out in (False, True)
        )
        name = f"fold-{fold + 1}"
        trained = settings.model_copy(update={"weights": str(train(rest, fold + 1))})
        if is_leader():
            rows[name] = evaluate_images(trained, held, held.images)[1]
    if not rows:
        return {}
    common = [name for name in rows["fold-1"] if all(name in row for row in rows.values())]
    columns = {name: [row[name] for row in rows.values()] for name in common}
    return rows | {
        "mean": {name: float(np.mean(column)) for name, column in columns.items()},
        "deviation": {name: float(np.std(column, ddof=1)) for name, column in columns.items()},
    }
