"""The rows that trees stand in, and the places where one is missing."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from orchard_perception.records.trees import Rows

_MOST_BLOCKS = 12  # of trees with a direction and a spacing of their own
_LEAST_TREES = 5
_AROUND = 30  # the trees that show the direction at a place
_SAME_DIRECTION = np.radians(6)
_ROUGH_DIRECTION = 0.3  # in radians
# All in spacings:
_ASIDE = 0.3  # how far a row's next tree may stand beside its line
_ASIDE_EACH = 0.07  # and how much more for each spacing to it
_OFF_BEAT = 0.3  # how far it may stand from its place
_LONGEST_LINK = 5
_FREE = 0.55  # around a gap
_LEAST_REGULAR = 0.55  # the share of a row's trees that stand where the one before suggests


def find_rows(centers_px: np.ndarray, metres: np.ndarray) -> Rows:
    """`metres` turns a step in pixels into one on the ground."""
    points = centers_px @ metres.T
    members: list[np.ndarray] = []
    gaps, gap_rows, everyone = [], [], KDTree(points)
    free, voters = np.ones((2, len(points)), bool)
    if len(points) < _LEAST_TREES:
        return Rows([], np.empty((0, 2)), np.empty(0, int))
    around = everyone.query(points, min(_AROUND, len(points)))[1].astype(np.int32)
    steps = points[around[:, 1:3]] - points[:, None]
    angles, lengths = np.arctan2(steps[..., 1], steps[..., 0]), np.linalg.norm(steps, axis=2)
    for _ in range(_MOST_BLOCKS):
        if (voters := voters & free).sum() < _LEAST_TREES:
            break
        angle, spacing, in_block = _commonest(angles, lengths, around, voters)
        voters &= ~in_block
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        left = np.flatnonzero(free & in_block)
        along = points[left] @ turn / spacing
        for row in (left[run] for chain in _chains(along) for run in _regular_runs(along, chain)):
            links = np.linalg.norm(np.diff(points[row], axis=0), axis=1)
            for link in np.flatnonzero((beats := (links / np.median(links)).round()) > 1):
                places = np.linspace(
                    points[row[link]], points[row[link + 1]], int(beats[link]) + 1
                )[1:-1]
                places = places[everyone.query(places)[0] > _FREE * spacing]
                gaps += list(places)
                gap_rows += [len(members)] * len(places)
            members.append(row)
            free[row] = False
    gaps_px = np.reshape(gaps, (-1, 2)) @ np.linalg.inv(metres).T
    return Rows(members, gaps_px, np.array(gap_rows, int))


def _commonest(
    angles: np.ndarray, lengths: np.ndarray, around: np.ndarray, voters: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """The direction and distance at which most voters have a neighbour, and where that holds."""

    def mode(values: np.ndarray, blur_deg: float) -> float:
        votes = np.bincount(np.floor(np.degrees(values)).astype(int) % 180, minlength=180)
        return float(
            np.radians(gaussian_filter1d(votes * 1.0, blur_deg, mode="wrap").argmax() + 0.5)
        )

    def turns(values: np.ndarray, origin: float) -> np.ndarray:
        return (values - origin + np.pi / 2) % np.pi - np.pi / 2

    rough = mode(angles[voters, 0], 4)
    aligned = np.abs(turns(angles, rough)) < _ROUGH_DIRECTION
    counts, turned, apart = (
        (aligned * each).sum(1)[around].sum(1) for each in (1, turns(angles, rough), lengths)
    )
    local, spacings = rough + turned / counts.clip(1), apart / counts.clip(1)
    in_block = counts > around.shape[1] / 5
    angle = mode(local[in_block & voters], 1)
    in_block &= np.abs(turns(local, angle)) < _SAME_DIRECTION
    if not (in_block & voters).any():
        return angle, 1.0, in_block
    spacing = float(np.quantile(spacings[in_block & voters], 0.5, method="lower"))
    return angle, max(spacing, 1e-6), in_block & (np.abs(spacings - spacing) < _OFF_BEAT * spacing)


def _chains(points: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of points along x, in which neighbours choose each other. They count in spacings."""
    if len(points) < _LEAST_TREES:
        return
    squeezed = points / (_LONGEST_LINK, _ASIDE + _ASIDE_EACH * _LONGEST_LINK)
    distances, near = KDTree(squeezed).query(squeezed, 16, p=np.inf, distance_upper_bound=1.05)
    near, own = np.minimum(near, len(points) - 1), np.arange(len(points))
    steps = points[near] - points[:, None]
    in_line = np.abs(steps[..., 1]) < _ASIDE + _ASIDE_EACH * np.abs(steps[..., 0])
    chosen = []
    for ahead in (steps[..., 0], -steps[..., 0]):
        ahead = np.where(np.isfinite(distances) & in_line & (ahead > 0.4), ahead, np.inf)
        chosen.append(np.where(np.isfinite(ahead).any(1), near[own, ahead.argmin(1)], -1))
    following = np.where(chosen[1][chosen[0]] == own, chosen[0], -1)
    for first in np.setdiff1d(own[following >= 0], following):
        chain = [first]
        while following[chain[-1]] >= 0:
            chain.append(following[chain[-1]])
        if len(chain) >= _LEAST_TREES:
            yield np.array(chain)


def _regular_runs(points: np.ndarray, chain: np.ndarray) -> Iterator[np.ndarray]:
    """The chain, cut where it crosses a road or runs on into other trees."""
    steps = np.diff(points[chain], axis=0)
    # A row knows its own step better than its block does.
    if len(short := steps[steps[:, 0] < 1.6]) > _LEAST_TREES:
        along, aside = np.median(short, axis=0)
        steps = (steps - steps[:, :1] * (0, aside / along)) / along
    beats = steps[:, 0].round().clip(1)
    on_beat = np.hypot(steps[:, 0] - beats, steps[:, 1]) < _OFF_BEAT + _ASIDE_EACH * beats
    regular = np.pad(on_beat & (beats == 1), 1)
    before, after = regular[:-2], regular[2:]
    holds = np.where(beats > 2, on_beat & before & after, on_beat & (before | after))
    holds |= (beats == 1) & (before | after | on_beat)
    for run in np.split(np.arange(len(chain)), np.flatnonzero(~holds) + 1):
        if regular[run[1:]].sum() >= max(_LEAST_TREES - 1, _LEAST_REGULAR * (len(run) - 1)):
            yield chain[run]
