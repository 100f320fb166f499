"""Splitting a region where it dips between two peaks."""

import numpy as np
from numba import njit


def watershed(
    region: np.ndarray, heights: np.ndarray, neck: float, depth_m: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The region's cells and the highest cell of each one's piece, as flat indices.

    Two peaks stay apart if the pass between them is under `neck` times the lower one. A cell of
    no height joins the neighbour that is nearest in depth.
    """
    cells, heights = np.flatnonzero(region), heights.astype(np.float32).ravel()
    cells = cells[np.argsort(-heights[cells], kind="stable")]
    depth_m = np.zeros(region.shape, np.float32) if depth_m is None else depth_m
    return cells, _flood(cells, heights, depth_m, neck)


@njit(cache=True, inline="always")
def _top(parents: np.ndarray, cell: int) -> int:
    while parents[cell] != cell:
        parents[cell] = parents[parents[cell]]
        cell = parents[cell]
    return cell


@njit(cache=True, nogil=True)
def _flood(cells: np.ndarray, heights: np.ndarray, depth_m: np.ndarray, neck: float) -> np.ndarray:
    (height, width), depths = depth_m.shape, depth_m.ravel()
    parents, neighbours = np.full(depth_m.size, -1), np.empty(8, np.int64)
    for cell in cells:
        y, x = divmod(cell, width)
        chosen, best, count = cell, -np.inf, 0
        for row in range(max(y - 1, 0), min(y + 2, height)):
            for near in range(row * width + max(x - 1, 0), row * width + min(x + 2, width)):
                if parents[near] >= 0:
                    fit = heights[near] if heights[cell] else -abs(depths[near] - depths[cell])
                    chosen, best = (near, fit) if fit > best else (chosen, best)
                    neighbours[count] = near
                    count += 1
        parents[cell] = chosen
        for near in neighbours[:count]:
            own, other = _top(parents, cell), _top(parents, near)
            low, high = (own, other) if heights[own] <= heights[other] else (other, own)
            if heights[cell] >= neck * heights[low] > 0:
                parents[low] = high
    return np.array([_top(parents, cell) for cell in cells])
