"""Batches of aerial crops. Each depends only on the seed and its place in the run."""

import cv2
import numpy as np

from orchard_perception.inference.inputs import PAD_GRAY
from orchard_perception.records.architecture import CrownArchitecture
from orchard_perception.training.aerial.composing import Parts, compose
from orchard_perception.training.aerial.scenes import Scene, Scenes
from orchard_perception.training.augment import random_zoom, recolor
from orchard_perception.training.batches import Batch
from orchard_perception.training.recipe import Recipe


class AerialBatches:
    def __init__(self, scenes: Scenes, recipe: Recipe) -> None:
        self._recipe, self._options, shape = recipe, recipe.augmentation, recipe.architecture
        self._scenes, self._parts, self._crown_px = scenes.images, Parts([], []), 0.0
        shares = np.array([scene.labels.size for scene in self._scenes], float)
        if isinstance(shape, CrownArchitecture):
            self._crown_px, self._parts = shape.crown_px, Parts.of(self._scenes)
            shares = np.array([1.0 + len(scene.crown_areas_px) for scene in self._scenes])
            self._scenes = [
                s.zoomed(shape.crown_px / (s.crown_px or shape.crown_px)) for s in self._scenes
            ]
        self._shares = shares / shares.sum()

    def at(self, step: int, side: int) -> Batch:
        rng = np.random.default_rng((self._recipe.seed, step))
        crops = [self._crop(rng, side) for _ in range(self._recipe.batch_size)]
        pixels, labels = (np.stack(each) for each in zip(*crops, strict=True))
        return Batch(
            pixels, np.empty((0, side, side), np.uint8), np.empty((0, 6)), [], [], labels=labels
        )

    def _crop(self, rng: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
        zoom = random_zoom(rng, self._options)
        if self._parts.crowns and rng.random() < self._options.simulated_share:
            crop = compose(rng, self._parts, side, self._crown_px * zoom)
        else:
            scene = self._scenes[rng.choice(len(self._scenes), p=self._shares)]
            crop = _turned(rng, scene, side, zoom, self._options.rotation_deg)
        pixels, labels = crop.pixels, crop.labels
        if pixels.shape[2] == 3:
            pixels = recolor(rng, pixels, self._options)
        else:
            gain = 1 + self._options.value * rng.triangular(-1, 0, 1)
            pixels = (pixels * np.float32(gain)).clip(0, 255).astype(np.uint8)
        if self._crown_px and rng.random() < self._options.fruitless_share:
            # A mosaic's blank margin, which files do not always mark as such.
            ys, xs = np.indices((side, side)) - rng.uniform(0, side)
            blank = xs * rng.normal() + ys * rng.normal() > 0
            pixels[blank], labels[blank] = rng.choice((0, PAD_GRAY, 255)), 0
        return pixels, labels


def _turned(
    rng: np.random.Generator, scene: Scene, side: int, zoom: float, most_deg: float
) -> Scene:
    size = np.array(scene.labels.shape[::-1])
    spare = np.maximum(size - 0.6 * side / zoom, 0) / 2
    turn = rng.uniform(-most_deg, most_deg) + 90 * rng.integers(4)
    linear = cv2.getRotationMatrix2D((0, 0), turn, zoom)[:, :2] * (int(rng.choice((-1, 1))), 1)
    matrix = np.column_stack([linear, side / 2 - linear @ (size / 2 + rng.uniform(-spare, spare))])

    def warped(image: np.ndarray, how: int) -> np.ndarray:
        return cv2.warpAffine(image, matrix, (side, side), flags=how, borderMode=cv2.BORDER_REFLECT)

    pixels = np.atleast_3d(warped(scene.pixels, cv2.INTER_LINEAR))
    return Scene(scene.name, pixels, warped(scene.labels, cv2.INTER_NEAREST))
