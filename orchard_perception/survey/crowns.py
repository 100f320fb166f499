"""Single trees from the maps of crowns and of their cores."""

import cv2
import numpy as np

from orchard_perception.inference.watershed import watershed
from orchard_perception.records.trees import Trees

_NECK = 0.75
_LEAST_CORE = 0.47  # a piece without a core is the fringe of something else
_LEAST_WIDTH = 0.2  # as a share of the usual crown's
_LONGEST = 1.9  # a rectangle this many crowns long holds several
_SAMPLES = 500


def find_trees(odds: np.ndarray, cores: np.ndarray | None, crown_cells: float) -> Trees:
    """From logits, in their cells. Without `cores`, by the paper's method alone."""
    pieces: np.ndarray
    if cores is None:
        labels = cv2.connectedComponents((odds > 0).view(np.uint8))[1].ravel()
        cells = np.flatnonzero(labels)
        pieces = labels[cells]
    else:
        heights = _sigmoid(cores)
        cells, pieces = watershed(odds > 0, heights, _NECK)
        has_core = heights.ravel()[pieces] >= _LEAST_CORE
        cells, pieces = cells[has_core], pieces[has_core]
    if not len(cells):
        return Trees.none()
    order = np.argsort(pieces, kind="stable")
    cells, starts = cells[order], _starts(pieces[order])
    points = np.column_stack(np.divmod(cells, odds.shape[1])[::-1]) + 0.5
    members = _split_long_pieces(points, starts, crown_cells)
    order = np.argsort(members, kind="stable")
    cells, points, starts = cells[order], points[order], _starts(members[order])
    areas = np.diff(starts, append=len(cells)).astype(float)
    trees = Trees(
        np.add.reduceat(points, starts) / areas[:, None],
        np.hstack(
            [np.minimum.reduceat(points, starts) - 0.5, np.maximum.reduceat(points, starts) + 0.5]
        ),
        areas,
        np.add.reduceat(_sigmoid(odds.ravel()[cells]), starts) / areas,
    )
    return trees[areas >= np.pi * (_LEAST_WIDTH * crown_cells / 2) ** 2]


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


def _starts(ordered: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(ordered, prepend=-1))


def _split_long_pieces(points: np.ndarray, starts: np.ndarray, crown_cells: float) -> np.ndarray:
    """Each point's tree. The points of a piece follow each other from its start."""
    ends = np.append(starts[1:], len(points))
    members, count = np.repeat(np.arange(len(starts)), ends - starts), len(starts)
    extents = np.maximum.reduceat(points, starts) - np.minimum.reduceat(points, starts)
    for piece in np.flatnonzero(np.hypot(*extents.T) > _LONGEST * crown_cells):
        own = points[starts[piece] : ends[piece]]
        _, sides, angle_deg = cv2.minAreaRect(own.astype(np.float32))
        if max(sides) > _LONGEST * max(min(sides), crown_cells):
            angle = np.radians(angle_deg + 90 * (sides[1] > sides[0]))
            parts = _mixture(own @ (np.cos(angle), np.sin(angle)), crown_cells)
            members[starts[piece] : ends[piece]] = count + parts
            count += parts.max() + 1
    return members


def _mixture(along: np.ndarray, crown_cells: float) -> np.ndarray:
    """Each point's component, in a Gaussian mixture of the projection's histogram."""
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import find_peaks
    from sklearn.mixture import GaussianMixture

    along = along - along.min()
    profile = gaussian_filter1d(
        np.bincount(along.astype(int)) * 1.0, crown_cells / 10, mode="constant"
    )
    means = find_peaks(profile, distance=max(crown_cells / 2, 1), prominence=0.05 * profile.max())[
        0
    ]
    if len(means) < len(profile) / (_LONGEST * crown_cells):  # a hedge, without waists to count
        count = round(len(profile) / crown_cells)
        means = (np.arange(count) + 0.5) * len(profile) / count
    count, samples = len(means), np.sort(along)[:: len(along) // (_SAMPLES + 20 * len(means)) + 1]
    mixture = GaussianMixture(
        count,
        covariance_type="tied",
        tol=0.01,
        means_init=means[:, None] * 1.0,
        weights_init=np.full(count, 1 / count),
        precisions_init=[[(4 / crown_cells) ** 2]],
        init_params="random_from_data",
        random_state=0,
    )
    return mixture.fit(np.resize(samples, (max(len(samples), count, 2), 1))).predict(along[:, None])
