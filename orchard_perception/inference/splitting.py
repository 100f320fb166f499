"""Single fruit from a map of fruit pixels, by their shape and depth.

The map is cut at necks and at steps in depth, into more pieces than there are fruit. Pieces that
together are no wider than one of them are then joined, such as those on both sides of a twig.
"""

import cv2
import numpy as np
from numba import njit

from orchard_perception.inference.watershed import watershed

_NECK = 0.85  # a neck is narrower than this share of the thinner side
_STEP_M, _STEP_SHARE = 0.015, 0.005  # between neighbouring cells; noise grows with depth
_SAME_FRUIT_M = 0.05
_SAME_WIDTH = 1.22
_SCRAP_SHARE = 0.3  # of a fruit's area: a smaller piece at another depth is leaf or background
_LEAST_RADIUS = 1.5  # in cells
_DIRECTIONS = 8


def split(skin: np.ndarray, depth_m: np.ndarray | None) -> np.ndarray:
    """For each cell its fruit's number from 1, 0 off the skin, or -1 where it is no fruit's."""
    depth_m = np.zeros(skin.shape, np.float32) if depth_m is None else depth_m
    depth_m = np.where((depth_m > 0) & (depth_m < np.inf), depth_m, 0).astype(np.float32)
    inner = np.pad(skin & ~_steps(skin, depth_m), 1).view(np.uint8)
    radii = cv2.distanceTransform(inner, cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1].ravel()
    cells, pieces = watershed(skin, radii, _NECK, depth_m)
    owners = np.zeros(skin.size, np.int32)
    owners[cells] = _join(cells, pieces, radii, depth_m)
    return owners.reshape(skin.shape)


@njit(cache=True, nogil=True)
def _steps(skin: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
    """The cells just behind a step in depth."""
    steps = np.zeros_like(skin)
    for y in range(1, skin.shape[0] - 1):
        for x in range(1, skin.shape[1] - 1):
            if skin[y, x]:
                z = depth_m[y, x]
                for other in (
                    depth_m[y - 1, x],
                    depth_m[y + 1, x],
                    depth_m[y, x - 1],
                    depth_m[y, x + 1],
                ):
                    steps[y, x] |= 0 < other < z - _STEP_M - _STEP_SHARE * z
    return steps


@njit(cache=True, nogil=True)
def _join(
    cells: np.ndarray, pieces: np.ndarray, radii: np.ndarray, depth_m: np.ndarray
) -> np.ndarray:
    tops, depths = np.unique(pieces), depth_m.ravel()
    members = np.searchsorted(tops, pieces)
    angles = np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS
    across, down = np.cos(angles), np.sin(angles)
    reach = np.full((len(tops), 2, _DIRECTIONS), -np.inf)  # along each direction, and against it
    areas, readings, sums = np.zeros((3, len(tops)))
    for index, piece in enumerate(members):
        y, x = divmod(cells[index], depth_m.shape[1])
        for turn in range(_DIRECTIONS):
            along = x * across[turn] + y * down[turn]
            reach[piece, 0, turn] = max(reach[piece, 0, turn], along + 0.5)
            reach[piece, 1, turn] = max(reach[piece, 1, turn], 0.5 - along)
        areas[piece] += 1
        readings[piece] += depths[cells[index]] > 0
        sums[piece] += depths[cells[index]]
    means = sums / np.maximum(readings, 1)
    owners, fruits, count = np.full(len(tops), -1), np.empty(len(tops), np.int64), 0
    for piece in np.argsort(-areas, kind="mergesort"):
        is_fruit, own_width = (
            radii[tops[piece]] >= _LEAST_RADIUS,
            _width(reach[piece], reach[piece]),
        )
        for number, fruit in enumerate(fruits[:count]):
            widest = max(_width(reach[fruit], reach[fruit]), own_width)
            if _width(reach[fruit], reach[piece]) > _SAME_WIDTH * widest:
                continue
            if abs(means[piece] - means[fruit]) < _SAME_FRUIT_M or not means[piece] * means[fruit]:
                owners[piece], is_fruit = number + 1, False
                break
            is_fruit &= areas[piece] >= _SCRAP_SHARE * areas[fruit]
        if is_fruit:
            fruits[count], owners[piece] = piece, count + 1
            count += 1
    return owners[members]


@njit(cache=True, inline="always")
def _width(one: np.ndarray, other: np.ndarray) -> float:
    """Of two pieces together, in the direction where it is greatest."""
    width = 0.0
    for turn in range(_DIRECTIONS):
        width = max(width, max(one[0, turn], other[0, turn]) + max(one[1, turn], other[1, turn]))
    return width
