"""A random fruit wall. The world's x runs along the row, y into the canopy and z up."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

# Ground colour, blush colour and the usual share of blush, for red, striped, green and yellow.
_CULTIVARS = (
    ((0.75, 0.35, 0.15), (0.62, 0.06, 0.09), 0.9),
    ((0.78, 0.72, 0.30), (0.75, 0.14, 0.14), 0.6),
    ((0.52, 0.68, 0.22), (0.70, 0.40, 0.22), 0.1),
    ((0.85, 0.76, 0.28), (0.85, 0.35, 0.22), 0.25),
)
CAMERA_HEIGHT_M = 1.5


@dataclass(frozen=True)
class Scene:
    """One row for each object; each `*_axes` holds the object's own three axes as rows."""

    fruit_centers_m: np.ndarray
    fruit_axes: np.ndarray
    fruit_shapes: np.ndarray  # mean radius at the equator, height / width, ovality, lobing
    fruit_colors: np.ndarray  # ground RGB, blush RGB, share of blush
    leaf_centers_m: np.ndarray
    leaf_axes: np.ndarray
    leaf_shapes: np.ndarray  # half length, half width, slope of the fold along the midrib
    leaf_colors: np.ndarray
    branches_m: np.ndarray  # start, end, radius
    sun: np.ndarray  # unit vector towards it
    light: np.ndarray  # strength of the sun, of the sky, and a seed for textures
    backdrop_y_m: float


def grow_wall(
    rng: np.random.Generator,
    size_m: tuple[float, float],
    range_m: tuple[float, float],
    fruit_count: int,
    leaves_per_m2: float = 260,
    diameter_m: tuple[float, float] = (0.06, 0.09),
) -> Scene:
    """A wall of `size_m` (length, height), whose fruit hang `range_m` from the plane y = 0."""
    low = np.array([-size_m[0] / 2, range_m[0], CAMERA_HEIGHT_M - size_m[1] / 2])
    high = np.array([size_m[0] / 2, range_m[1], CAMERA_HEIGHT_M + size_m[1] / 2])
    centers, radii = _hang_fruit(rng, low, high, fruit_count, diameter_m)
    count = len(radii)
    ground, blush, share = _CULTIVARS[rng.choice(len(_CULTIVARS), p=(0.4, 0.3, 0.15, 0.15))]
    tilts = Rotation.from_euler("zxy", rng.normal(0, (3, 0.3, 0.3), (max(count, 1), 3)))

    leaf_count = int(leaves_per_m2 * (size_m[0] + 0.4) * (size_m[1] + 0.4))
    margin = np.array([0.2, 0.1, 0.2])
    leaf_centers = np.concatenate(
        [
            rng.uniform(low - margin, high + margin, (leaf_count, 3)),
            # The far side of the canopy, which hides most of the backdrop.
            rng.uniform(
                (1.5 * low[0] - 0.3, high[1] + 0.05, low[2] - 0.4),
                (1.5 * high[0] + 0.3, high[1] + 0.4, high[2] + 0.4),
                (3 * leaf_count, 3),
            ),
        ]
    )
    leaves = len(leaf_centers)
    facing = Rotation.from_euler("zxy", rng.normal((0, 1.1, 0), (3, 0.6, 0.6), (max(leaves, 1), 3)))
    half_length = rng.uniform(0.028, 0.052, leaves)
    green = rng.uniform((0.12, 0.28, 0.07), (0.30, 0.46, 0.20))

    sun = rng.uniform((-0.8, -1, 0.2), (0.8, 0.1, 1))
    return Scene(
        fruit_centers_m=centers,
        fruit_axes=tilts.inv().as_matrix()[:count],
        fruit_shapes=np.column_stack(
            [radii, rng.uniform((0.88, 0, 0), (1.0, 0.025, 0.012), (count, 3))]
        ),
        fruit_colors=np.clip(
            (*ground, *blush, share) + rng.normal(0, (0.035,) * 6 + (0.15,), (count, 7)), 0.02, 1
        ),
        leaf_centers_m=leaf_centers,
        leaf_axes=facing.inv().as_matrix()[:leaves],
        leaf_shapes=np.column_stack(
            [
                half_length,
                half_length * rng.uniform(0.45, 0.62, leaves),
                rng.uniform(0, 0.6, leaves),
            ]
        ),
        leaf_colors=green * rng.uniform(0.6, 1.4, (leaves, 1)) * rng.normal(1, 0.07, (leaves, 3)),
        branches_m=_grow_branches(rng, low - margin, high + margin),
        sun=sun / np.linalg.norm(sun),
        light=rng.uniform((0.2, 0.4, 0), (0.9, 0.7, 1000)),
        backdrop_y_m=high[1] + rng.uniform(1.5, 3),
    )


def _hang_fruit(
    rng: np.random.Generator,
    low: np.ndarray,
    high: np.ndarray,
    count: int,
    diameter_m: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray]:
    """Fruit that never overlap; about a quarter touch the one before, as on a spur."""
    centers, radii = np.empty((0, 3)), np.empty(0)
    for _ in range(50 * count):
        radius, center = rng.uniform(*diameter_m) / 2, rng.uniform(low, high)
        if len(radii) and rng.random() < 0.25:
            away = rng.normal(0, (1, 0.5, 0.7))
            center = centers[-1] + away / np.linalg.norm(away) * (radii[-1] + radius) * 1.03
        if np.all(np.linalg.norm(centers - center, axis=1) > (radii + radius) * 1.02):
            centers, radii = np.vstack([centers, center]), np.append(radii, radius)
        if len(radii) == count:
            break
    return centers, radii


def _grow_branches(rng: np.random.Generator, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    pieces = []
    for x in np.arange(low[0] + rng.uniform(0, 0.5), high[0], 0.8):
        y = rng.uniform((low[1] + high[1]) / 2, high[1])
        trunk = np.array([(x, y, z) for z in np.arange(low[2] - 0.3, high[2] + 0.5, 0.2)])
        trunk[:, :2] += np.cumsum(rng.normal(0, 0.015, (len(trunk), 2)), 0)
        thickness = rng.uniform(0.015, 0.03)
        for start, end in pairwise(trunk):
            pieces.append((*start, *end, thickness))
            heading = rng.normal((int(rng.choice((-1, 1))), 0, 0.2), 0.3)
            for radius in np.linspace(rng.uniform(0.005, 0.011), 0.003, 4):
                heading += rng.normal(0, 0.25, 3)
                tip = start + 0.12 * heading / np.linalg.norm(heading)
                pieces.append((*start, *tip, radius))
                start = tip
    return np.array(pieces).reshape(-1, 7)


def camera_pose(x_m: float, rng: np.random.Generator | None = None) -> np.ndarray:
    """The 4x4 pose of an optical frame that rides along the row, swaying as it goes."""
    sway = (0.03 * np.sin(5 * x_m), 0.05 * np.sin(3 * x_m), 0.02 * np.sin(7 * x_m))
    turn = sway if rng is None else rng.normal(0, 0.15, 3)
    pose = np.eye(4)
    pose[:3, :3] = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]) @ (
        Rotation.from_rotvec(turn).as_matrix()
    )
    pose[:3, 3] = x_m, 0.01 * np.sin(4 * x_m), CAMERA_HEIGHT_M + 0.015 * np.sin(9 * x_m)
    return pose
