"""Orchards composed of real crowns, in rows on varied ground."""

import colorsys
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from scipy.ndimage import find_objects

from orchard_perception.records.mask import Mask
from orchard_perception.simulation.depth_faults import smooth_noise
from orchard_perception.training.aerial.scenes import Scene

_SPRITE_PX, _LEAST_CROWN_PX, _PATCH_PX = 44, 16, 48
_LEAST_SOLIDITY = 0.62  # of its box; a disc has 0.79
# Hue in degrees, saturation and value, each from and to.
_SOIL = (12, 50), (0.08, 0.6), (0.3, 0.92)
_GRASS = (50, 115), (0.2, 0.7), (0.25, 0.72)
_LEAVES = (50, 150), (0.08, 0.75), (0.16, 0.58)


@dataclass(frozen=True)
class Parts:
    crowns: list[np.ndarray]  # RGBA, all of about one area
    grounds: list[np.ndarray]

    @classmethod
    def of(cls, scenes: list[Scene]) -> Self:
        crowns, grounds = [], []
        for scene in scenes:
            height, width = scene.labels.shape
            for number, (rows, columns) in _objects(scene.labels):
                inside = scene.labels[rows, columns] == number
                clear = min(rows.start, columns.start, height - rows.stop, width - columns.stop) > 0
                is_round = inside.mean() > _LEAST_SOLIDITY and max(inside.shape) < 1.45 * min(
                    inside.shape
                )
                if clear and is_round and min(inside.shape) >= _LEAST_CROWN_PX:
                    zoom = _SPRITE_PX / (2 * np.sqrt(inside.sum() / np.pi))
                    cut = np.dstack([scene.pixels[rows, columns], inside * np.uint8(255)])
                    how = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
                    crowns.append(cv2.resize(cut, None, fx=zoom, fy=zoom, interpolation=how))
            for top in range(0, height - _PATCH_PX, _PATCH_PX):
                for left in range(0, width - _PATCH_PX, _PATCH_PX):
                    window = np.s_[top : top + _PATCH_PX, left : left + _PATCH_PX]
                    # Dark or patchy ground may hold a tree that no one labelled.
                    pixels = scene.pixels[window]
                    if not scene.labels[window].any() and pixels.std() < 0.2 * pixels.mean() > 15:
                        grounds.append(pixels)
        return cls(crowns, grounds)


def _objects(labels: np.ndarray) -> list[tuple[int, tuple[slice, slice]]]:
    return [(number, at) for number, at in enumerate(find_objects(labels.clip(0)), 1) if at]


def compose(
    rng: np.random.Generator, parts: Parts, side: int, crown_px: float, spacing: float | None = None
) -> Scene:
    """`spacing` is between the trees of a row, in crowns; under 1 they touch."""
    spacing = spacing or (rng.uniform(0.72, 1.1) if rng.random() < 0.5 else rng.uniform(1.1, 2.6))
    apart = spacing * rng.uniform(1, 2) if spacing < 1.3 or rng.random() < 0.4 else spacing
    angle, steps = rng.uniform(0, np.pi), np.array([spacing, apart]) * crown_px
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    reach = np.ceil(side / steps).astype(int)
    grid = np.mgrid[-reach[0] : reach[0] + 1, -reach[1] : reach[1] + 1].reshape(2, -1).T
    origin = side / 2 + rng.uniform(0, 1, 2) * steps @ axes
    places = origin + grid * steps @ axes + rng.normal(0, 0.05 * crown_px, grid.shape)
    places = places[(np.abs(places - side / 2) < side / 2 + crown_px / 2).all(1)]
    places = rng.permutation(places[rng.random(len(places)) > 0.3 * rng.random() ** 3])

    ys, xs = np.indices((side, side), np.float32)
    across = ((xs - origin[0]) * axes[1, 0] + (ys - origin[1]) * axes[1, 1]).astype(np.float32)
    color = _ground(rng, parts, across, steps[1], crown_px)
    crowns, labels = _crowns(rng, parts, side, places, crown_px)
    cover = cv2.GaussianBlur((labels > 0).astype(np.float32), (0, 0), rng.uniform(0.4, 0.9))
    sun = np.exp(1j * rng.uniform(0, 2 * np.pi))
    if rng.random() < 0.85:
        cast = crown_px * rng.uniform(0.05, 1.0) * sun
        shadow = np.max([_moved(cover, share * cast) for share in (0.33, 0.66, 1)], 0)
        shadow *= 1 - rng.uniform(0, 0.25) * smooth_noise(rng, (side, side), 3).clip(0, 2)
        darkness = rng.uniform(0.3, 0.85) * np.array([1, 0.97, rng.uniform(0.8, 1)], np.float32)
        color *= 1 - cv2.GaussianBlur(shadow, (0, 0), rng.uniform(0.5, 1.5))[..., None] * darkness
    # Each crown is a dome, lit from the sun's side, with clumps of leaves.
    dome = cv2.GaussianBlur(np.sqrt(cores_of(labels)), (0, 0), 1)
    light = 1 + rng.uniform(0, 0.9) * (dome - _moved(dome, 0.12 * crown_px * sun))
    light *= 1 + rng.uniform(0, 0.5) * (dome - 0.6)
    light *= np.exp(rng.uniform(0, 0.3) * smooth_noise(rng, (side, side), rng.uniform(1.3, 4)))
    color += cover[..., None] * (crowns * light[..., None] - color)
    return Scene("composed", color.clip(0, 255).astype(np.uint8), labels)


def cores_of(labels: np.ndarray) -> np.ndarray:
    """0 at each crown's edge, rising to 1 in its middle."""
    labels = labels.clip(0)
    flat, square = labels.astype(np.float32), np.ones((3, 3), np.uint8)
    inner = (labels > 0) & (cv2.dilate(flat, square) == cv2.erode(flat, square))
    depths = cv2.distanceTransform(inner.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
    depths = depths.clip(0, max(labels.shape)) + np.float32(0.5)
    deepest = np.zeros(labels.max() + 1, np.float32)
    np.maximum.at(deepest, labels.ravel(), depths.ravel())
    return depths / deepest[labels] * (labels > 0)


def _paint(rng: np.random.Generator, ranges: tuple[tuple[float, float], ...]) -> np.ndarray:
    hue, saturation, value = (rng.uniform(*each) for each in ranges)
    return 255 * np.array(colorsys.hsv_to_rgb(hue / 360, saturation, value), np.float32)


def _moved(field: np.ndarray, by: complex) -> np.ndarray:
    return cv2.warpAffine(field, np.array([[1, 0, by.real], [0, 1, by.imag]]), field.shape[::-1])


def _ground(
    rng: np.random.Generator, parts: Parts, across: np.ndarray, apart_px: float, crown_px: float
) -> np.ndarray:
    """`across` is each pixel's distance from a row, with its sign."""
    shape = across.shape

    def mottled(paint: np.ndarray, fine: float) -> np.ndarray:
        grains = rng.uniform(1.2, 3), rng.uniform(4, 12), rng.uniform(20, 80)
        strengths = rng.random(3) * (fine, 0.09, 0.12)
        noise = sum(
            float(s) * smooth_noise(rng, shape, g) for s, g in zip(strengths, grains, strict=True)
        )
        return paint * np.exp(noise)[..., None]

    color = mottled(_paint(rng, _SOIL), 0.1)
    if parts.grounds and rng.random() < 0.4:
        patch = parts.grounds[rng.integers(len(parts.grounds))].astype(np.float32)
        matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), rng.uniform(0.5, 1.5))
        real = cv2.warpAffine(patch, matrix, shape, borderMode=cv2.BORDER_REFLECT)
        color = real * (color / patch.mean((0, 1)).clip(1) if rng.random() < 0.5 else 1)
    if rng.random() < 0.65:
        strips = np.cos(2 * np.pi * across / apart_px) * rng.choice(
            (0, -1.5, 1.5), p=(0.45, 0.4, 0.15)
        )
        weeds = strips + smooth_noise(rng, shape, crown_px * rng.uniform(0.3, 3)) * rng.uniform(
            0.3, 1
        )
        weeds += 0.4 * smooth_noise(rng, shape, 3) + rng.uniform(-1.5, 2.5)
        share = (weeds * rng.uniform(0.4, 2)).clip(0, 1).astype(np.float32)[..., None]
        color += share * (mottled(_paint(rng, _GRASS), 0.14) - color)
    if rng.random() < 0.4:  # furrows and wheel tracks
        color *= 1 + rng.uniform(0, 0.14) * np.sin(across * rng.uniform(0.3, 2))[..., None]
    if rng.random() < 0.3:  # stones and tufts
        color[smooth_noise(rng, shape, rng.uniform(2, 5)) > rng.uniform(1.7, 2.6)] *= rng.uniform(
            0.5, 1.5
        )
    for _ in range(rng.integers(1, 5) * (rng.random() < 0.2)):  # roofs, cars, water and roads
        sides = crown_px * np.exp(rng.uniform(-1, 1.8, 2))
        corners = cv2.boxPoints(
            (tuple(rng.uniform(0, shape[0], 2)), tuple(sides), rng.uniform(0, 90))
        )
        paint = _paint(rng, ((0, 360), (0, 0.6), (0.15, 1))).tolist()
        cv2.fillPoly(color, [(corners + rng.uniform(-5, 5, 2)).astype(np.int32)], (25, 28, 35))
        cv2.fillPoly(color, [corners.astype(np.int32)], paint)
    return color


def _crowns(
    rng: np.random.Generator, parts: Parts, side: int, places: np.ndarray, crown_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """Their colours, which run on past their edges, and each pixel's tree."""
    species, recolored = _paint(rng, _LEAVES), rng.random() < 0.8
    color, labels = np.full((side, side, 3), species), np.zeros((side, side), np.int32)
    nearest, variety = np.full((side, side), np.inf, np.float32), rng.uniform(0.04, 0.2)
    ragged = 127 + rng.uniform(0, 60) * smooth_noise(rng, (side, side), rng.uniform(2.5, 6)).clip(
        -2, 2
    )
    for number, place in enumerate(places, 1):
        sprite = parts.crowns[rng.integers(len(parts.crowns))]
        width_px = crown_px * np.exp(rng.normal(0, variety)) * (0.5 if rng.random() < 0.04 else 1)
        half = int(0.75 * width_px) + 2
        middle = np.array(sprite.shape[1::-1]) / 2
        matrix = cv2.getRotationMatrix2D(tuple(middle), rng.uniform(0, 360), width_px / _SPRITE_PX)
        matrix[:, 2] += half - middle
        cut = cv2.warpAffine(
            sprite[..., :3], matrix, (2 * half,) * 2, borderMode=cv2.BORDER_REFLECT
        )
        alpha = cv2.blur(cv2.warpAffine(sprite[..., 3], matrix, (2 * half,) * 2), (5, 5))
        left, top = (place - half).round().astype(int).tolist()
        window = Mask(left, top, alpha).within((side, side))
        own = window.moved(-left, -top).window
        # Neighbours meet about halfway, as crowns that grew together do.
        distance = np.hypot(*(np.ogrid[own][axis] - half for axis in (0, 1))) / width_px
        distance += rng.uniform(-0.08, 0.08)
        won = (window.pixels > ragged[window.window]) & (distance < nearest[window.window])
        if won.any():
            pixels = cut[own][won].astype(np.float32)
            if recolored:
                pixels *= (
                    species
                    * np.exp(rng.normal(0, 0.04, 3) + rng.normal(0, 0.08))
                    / pixels.mean(0).clip(1)
                )
            color[window.window][won], labels[window.window][won] = pixels, number
            nearest[window.window][won] = distance[won]
    return color, labels
