"""A mask as a crop and its place in the image."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np


def enlarged(
    field: np.ndarray, span_xyxy: np.ndarray, corner: tuple[int, int], size: tuple[int, int]
) -> np.ndarray:
    """A window of an image, over a span of which the coarse `field` lies."""
    x0, y0, x1, y1 = span_xyxy.tolist()
    across, down = field.shape[1] / (x1 - x0), field.shape[0] / (y1 - y0)
    x, y = (corner[0] + 0.5 - x0) * across - 0.5, (corner[1] + 0.5 - y0) * down - 0.5
    matrix, flags = (
        np.array([[across, 0, x], [0, down, y]]),
        cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
    )
    return cv2.warpAffine(field, matrix, size, None, flags, cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class Mask:
    """`pixels` is a boolean crop whose top left corner lies at (`left`, `top`)."""

    left: int
    top: int
    pixels: np.ndarray

    @classmethod
    def trimmed(cls, pixels: np.ndarray, left: int = 0, top: int = 0) -> Self:
        """The smallest crop that holds every set pixel."""
        pixels = np.ascontiguousarray(pixels, bool)
        x, y, width, height = cv2.boundingRect(pixels.view(np.uint8)) if pixels.size else (0,) * 4
        return cls(left + x, top + y, pixels[y : y + height, x : x + width].copy())

    @classmethod
    def where_positive(
        cls, field: np.ndarray, span_xyxy: np.ndarray, limits_xyxy: np.ndarray
    ) -> "Mask":
        """A coarse `field` that lies over a span of the image, enlarged before it is cut."""
        (x0, y0, x1, y1), limits = span_xyxy.tolist(), limits_xyxy.tolist()
        left, top = round(max(x0, limits[0])), round(max(y0, limits[1]))
        size = round(min(x1, limits[2])) - left, round(min(y1, limits[3])) - top
        if min(size) <= 0:
            return cls(0, 0, np.zeros((0, 0), bool))
        return cls.trimmed(enlarged(field, span_xyxy, (left, top), size) > 0, left, top)

    @property
    def box_xyxy(self) -> tuple[int, int, int, int]:
        height, width = self.pixels.shape
        return self.left, self.top, self.left + width, self.top + height

    @property
    def window(self) -> tuple[slice, slice]:
        """Indexes the crop's area in a full image."""
        left, top, right, bottom = self.box_xyxy
        return slice(top, bottom), slice(left, right)

    @property
    def area_px(self) -> int:
        return int(np.count_nonzero(self.pixels))

    def moved(self, right: int, down: int) -> "Mask":
        return Mask(self.left + right, self.top + down, self.pixels)

    def over(self, box_xyxy: tuple[int, int, int, int]) -> np.ndarray:
        """The pixels of any other box."""
        left, top, right, bottom = box_xyxy
        pixels = np.zeros((bottom - top, right - left), bool)
        inside = self.moved(-left, -top).within((right - left, bottom - top))
        if inside.pixels.size:
            pixels[inside.window] = inside.pixels
        return pixels

    def within(self, image_size: tuple[int, int]) -> "Mask":
        """The part inside an image of this width and height."""
        left, top, right, bottom = self.box_xyxy
        width, height = image_size
        if left >= 0 and top >= 0 and right <= width and bottom <= height:
            return self
        inside = self.pixels[
            max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)
        ]
        return Mask(min(max(left, 0), width), min(max(top, 0), height), inside)
