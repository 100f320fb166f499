"""A network's maps over an image of any size, blended from overlapping tiles."""

from collections.abc import Callable, Iterator

import numpy as np

from orchard_perception.records.architecture import AERIAL_STRIDE, STRIDES

Window = tuple[int, int, int, int]  # left, top, right, bottom
_OVERLAP_PX = 64


def rounded_size(width: float, height: float) -> tuple[int, int]:
    """The nearest that tiles cover without padding."""
    step = STRIDES[-1]
    return max(round(width / step), 1) * step, max(round(height / step), 1) * step


def _starts(length: int, side: int) -> list[int]:
    step = max(side - _OVERLAP_PX, side // 2)
    return [*range(0, length - side, step), length - side]


class TiledMaps:
    """Holds only the rows of tiles in use, so windows must be asked for from the top down."""

    def __init__(
        self,
        size: tuple[int, int],
        tile_px: int,
        infer: Callable[[Iterator[Window]], Iterator[np.ndarray]],
    ) -> None:
        """`infer` gives (channel, row, column) for each tile of an image of that rounded size."""
        width, height = map(min, size, rounded_size(tile_px, tile_px))
        lefts, tops = _starts(size[0], width), _starts(size[1], height)
        self._upcoming = infer((x, y, x + width, y + height) for y in tops for x in lefts)
        self._lefts, self._tops = ([at // AERIAL_STRIDE for at in each] for each in (lefts, tops))
        # A tile's weight rises from its edge, where it saw the least.
        down, across = (np.arange(n // AERIAL_STRIDE, dtype=np.float32) for n in (height, width))
        ramps = (
            np.minimum(at + 0.5, at[::-1] + 0.5).clip(0, _OVERLAP_PX / AERIAL_STRIDE)
            for at in (down, across)
        )
        self._weights = np.multiply.outer(*ramps) ** 2
        self._rows: dict[int, list[np.ndarray]] = {}

    def over(self, window: Window) -> np.ndarray:
        """`window` counts in cells of the maps."""
        left, top, right, bottom = window
        height, width = self._weights.shape
        self._rows = {y: row for y, row in self._rows.items() if y + height > top}
        while self._tops and self._tops[0] < bottom:
            self._rows[self._tops.pop(0)] = [next(self._upcoming) for _ in self._lefts]
        channels = len(next(iter(self._rows.values()))[0])
        sums = np.zeros((channels + 1, bottom - top, right - left), np.float32)
        for y, row in self._rows.items():
            for x, tile in zip(self._lefts, row, strict=True):
                x0, y0 = max(x, left), max(y, top)
                x1, y1 = min(x + width, right), min(y + height, bottom)
                if x0 < x1 and y0 < y1:
                    own = np.s_[..., y0 - y : y1 - y, x0 - x : x1 - x]
                    shared = sums[:, y0 - top : y1 - top, x0 - left : x1 - left]
                    shared[:-1] += tile[own] * self._weights[own]
                    shared[-1] += self._weights[own]
        return sums[:-1] / sums[-1]
