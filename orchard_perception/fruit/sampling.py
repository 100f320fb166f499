"""Points on each fruit's outline and on its skin, in that fruit's view."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from orchard_perception.fruit.views import Views
from orchard_perception.records.kernels import read_only
from orchard_perception.records.mask import Mask

_SCANS = 20  # rows, and columns, whose two ends are outline points
_SKIN_SAMPLES = 220
# How far an outline point is trusted, by what lies just outside it.
OWN, UNSURE, COVERED, CUT_OFF = 1.0, 0.4, 0.04, 0.0


@dataclass(frozen=True)
class Samples:
    outline: np.ndarray  # fruit, point, (view x, view y, trust)
    outline_counts: np.ndarray
    skin: np.ndarray  # fruit, point, (view x, view y, range in metres)
    skin_counts: np.ndarray
    depth_shares: np.ndarray  # of the visible pixels, those with a reading
    areas_px: np.ndarray  # of the visible mask
    pixel_areas: np.ndarray  # of one pixel, in the view


class PackedMasks:
    """Many masks in one buffer, for compiled loops."""

    def __init__(self, masks: list[Mask]) -> None:
        self.boxes_xyxy = np.array([mask.box_xyxy for mask in masks], np.int64)
        pixels = np.concatenate(
            [mask.pixels for mask in masks], axis=None, dtype=bool, casting="unsafe"
        )
        sizes = (self.boxes_xyxy[:, 2:] - self.boxes_xyxy[:, :2]).prod(1)
        self.arrays = pixels, np.cumsum(sizes) - sizes, self.boxes_xyxy


def sample(
    visible: PackedMasks,
    whole: PackedMasks,
    least_trust: np.ndarray,
    depth_m: np.ndarray,
    views: Views,
) -> Samples:
    """`whole` gives the outline; it repeats `visible` where a fruit has no amodal mask."""
    return Samples(
        *_sample(
            visible.arrays,
            whole.arrays,
            least_trust,
            read_only(depth_m),
            views.polynomials,
            views.focal_px,
        )
    )


@njit(cache=True, inline="always")
def _evaluate(polynomial: np.ndarray, box: np.ndarray, x: float, y: float) -> float:
    u = (2 * x + 1 - box[0] - box[2]) / (box[2] - box[0])
    v = (2 * y + 1 - box[1] - box[3]) / (box[3] - box[1])
    value = 0.0
    for power in range(3, -1, -1):
        row = polynomial[power, 0] + u * (
            polynomial[power, 1] + u * (polynomial[power, 2] + u * polynomial[power, 3])
        )
        value = value * v + row
    return value


@njit(cache=True, inline="always")
def _reading(depth_m: np.ndarray, x: int, y: int) -> float:
    """Infinite where there is none."""
    inside = 0 <= y < depth_m.shape[0] and 0 <= x < depth_m.shape[1]
    return depth_m[y, x] if inside and depth_m[y, x] > 0 else np.inf


@njit(cache=True)
def _sample_skin(
    mask: np.ndarray,
    box: np.ndarray,
    area: int,
    depth_m: np.ndarray,
    view: np.ndarray,
    view_box: np.ndarray,
    skin: np.ndarray,
) -> tuple[int, float, float]:
    """The count of samples, the share of pixels with a reading, and their typical depth."""
    step = max(math.sqrt(area / (0.8 * len(skin))), 1.0)
    count, tried = 0, 0
    depths = np.empty(len(skin))
    for i in range(int((mask.shape[0] - 1) / step) + 1):
        row = int(i * step)
        for j in range(int((mask.shape[1] - 1) / step) + 1):
            column = int(j * step)
            if not mask[row, column] or count == len(skin):
                continue
            tried += 1
            x, y = box[0] + column, box[1] + row
            depths[count] = _reading(depth_m, x, y)
            if depths[count] < np.inf:
                skin[count, 0] = _evaluate(view[0], view_box, x, y)
                skin[count, 1] = _evaluate(view[1], view_box, x, y)
                skin[count, 2] = _evaluate(view[2], view_box, x, y) * depths[count]
                count += 1
    typical = np.median(depths[: count : max(count // 31, 1)]) if count else np.inf
    return count, count / max(tried, 1), typical


@njit(cache=True, inline="always")
def _trust(
    depth_m: np.ndarray,
    x: int,
    y: int,
    dx: int,
    dy: int,
    skin_m: float,
    radius_m: float,
    reach: int,
) -> float:
    """Whose edge lies at pixel (x, y), on the way out along (dx, dy)."""
    # Two probes, both clear of the pixels over which the fruit's own depth bleeds.
    beyond = min(
        _reading(depth_m, x + reach * dx, y + reach * dy),
        _reading(depth_m, x + 2 * reach * dx, y + 2 * reach * dy),
    )
    if beyond < skin_m - 0.1 * radius_m:
        return COVERED
    return OWN if skin_m + 0.8 * radius_m < beyond < np.inf else UNSURE


@njit(cache=True, nogil=True)
def _sample(
    visible: tuple[np.ndarray, np.ndarray, np.ndarray],
    whole: tuple[np.ndarray, np.ndarray, np.ndarray],
    least_trust: np.ndarray,
    depth_m: np.ndarray,
    polynomials: np.ndarray,
    focal_px: float,
) -> tuple[np.ndarray, ...]:
    fruits = len(least_trust)
    outline, outline_counts = np.empty((fruits, 4 * _SCANS, 3)), np.zeros(fruits, np.int64)
    skin, skin_counts = np.empty((fruits, _SKIN_SAMPLES, 3)), np.zeros(fruits, np.int64)
    depth_shares, areas_px, pixel_areas = np.zeros(fruits), np.zeros(fruits), np.zeros(fruits)
    for fruit in range(fruits):
        view, box, mask = polynomials[fruit], whole[2][fruit], _unpack(visible, fruit)
        area = _area(mask.ravel().view(np.uint8))
        areas_px[fruit] = area
        skin_counts[fruit], depth_shares[fruit], skin_m = _sample_skin(
            mask, visible[2][fruit], area, depth_m, view, box, skin[fruit]
        )
        mask = _unpack(whole, fruit)
        height, width = mask.shape
        stretch = view[0, 0, 1] * view[1, 1, 0] - view[0, 1, 0] * view[1, 0, 1]
        pixel_areas[fruit] = 4 * stretch / (width * height)
        radius_m, reach = skin_m * max(width, height) / (2 * focal_px), 2 + max(width, height) // 60
        count = 0
        for dx, dy in ((-1, 0), (1, 0), (0, -1), (0, 1)):
            lines, length = (height, width) if dx else (width, height)
            scans = min(_SCANS, lines)
            for scan in range(scans):
                line = int((scan + 0.5) * lines / scans)
                for inward in range(length):
                    along = inward if dx + dy < 0 else length - 1 - inward
                    column, row = (along, line) if dx else (line, along)
                    if not mask[row, column]:
                        continue
                    x, y = box[0] + column, box[1] + row
                    if not (
                        0 <= x + 2 * dx < depth_m.shape[1] and 0 <= y + 2 * dy < depth_m.shape[0]
                    ):
                        trust = CUT_OFF
                    else:
                        trust = _trust(depth_m, x, y, dx, dy, skin_m, radius_m, reach)
                        trust = max(trust, least_trust[fruit])
                    outline[fruit, count, 0] = _evaluate(view[0], box, x + dx / 2, y + dy / 2)
                    outline[fruit, count, 1] = _evaluate(view[1], box, x + dx / 2, y + dy / 2)
                    outline[fruit, count, 2] = trust
                    count += 1
                    break
        outline_counts[fruit] = count
    return outline, outline_counts, skin, skin_counts, depth_shares, areas_px, pixel_areas


@njit(cache=True)
def _area(pixels: np.ndarray) -> int:
    """Numba's count_nonzero is not vectorised."""
    area = 0
    for i in range(len(pixels)):
        area += pixels[i] != 0
    return area


@njit(cache=True)
def _unpack(masks: tuple[np.ndarray, np.ndarray, np.ndarray], index: int) -> np.ndarray:
    pixels, starts, boxes = masks
    width, height = boxes[index, 2] - boxes[index, 0], boxes[index, 3] - boxes[index, 1]
    return pixels[starts[index] : starts[index] + width * height].reshape(height, width)
