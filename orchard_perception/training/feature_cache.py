"""Batches with a frozen backbone's features, each of which serves several steps."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from torch import Tensor

from orchard_perception.training.batches import Batch
from orchard_perception.training.recipe import Recipe

# A batch comes back after a while, when the heads have forgotten it. This bounds the memory.
_KEPT_PIXELS = 40_000_000


class FeatureCache:
    """As with Batches, a step's batch depends only on its place in the run."""

    def __init__(
        self,
        batch_at: Callable[[int, int], Batch],
        recipe: Recipe,
        features: Callable[[Batch], list[Tensor]],
    ) -> None:
        self._batch_at, self._recipe, self._features = batch_at, recipe, features
        self._span = max(_KEPT_PIXELS // (recipe.batch_size * recipe.crop_px**2), 1)
        self._kept: dict[tuple[int, int], Batch] = {}

    def at(self, step: int, side: int) -> Batch:
        newest, repeat = divmod(step, self._recipe.feature_reuse)
        oldest = max(newest - self._span + 1, 0) if self._recipe.feature_reuse > 1 else newest
        rng = np.random.default_rng((self._recipe.seed, step))
        number = int(rng.integers(oldest, newest + 1)) if repeat else newest
        self._kept = {k: v for k, v in self._kept.items() if k[0] >= oldest and k[1] == side}
        if (number, side) not in self._kept:
            batch = self._batch_at(number, side)
            self._kept[number, side] = replace(batch, features=self._features(batch))
        return self._kept[number, side]
