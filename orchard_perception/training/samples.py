"""Labelled images, on disk and in memory."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from orchard_perception.frames.image_files import read_image
from orchard_perception.fruit.cutting import cut_masks
from orchard_perception.records.errors import InputError
from orchard_perception.records.frame import Frame
from orchard_perception.records.mask import Mask

# A mask, or polygons whose points are shares of the image's width and height.
Shape = Mask | list[np.ndarray]
_FINENESS = 4  # OpenCV fills every pixel that an edge touches, so polygons are drawn enlarged
_LEAST_SEEN = 0.15
CLEAR_SHARE = 0.85  # a fruit that shows this much of itself is not covered


@dataclass(frozen=True)
class Sample:
    color: np.ndarray
    boxes_xyxy: np.ndarray
    class_ids: np.ndarray
    depth_m: np.ndarray | None = None
    masks: tuple[Mask, ...] = ()  # for every fruit, or for none
    wholes: tuple[Mask | None, ...] = ()  # amodal masks, where known; they may leave the image


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    labels: tuple[str, ...]
    unit_boxes_xyxy: np.ndarray  # as shares of the width and height
    shapes: tuple[Shape | None, ...] = ()
    size: tuple[int, int] | None = None  # the width and height that the labels were made for
    amodal: bool = False  # the shapes are whole outlines
    embedded: bytes = b""  # the image, where `path` is a label file that holds it

    @property
    def has_masks(self) -> bool:
        return sum(shape is not None for shape in self.shapes) == len(self.labels)

    def load(self, classes: tuple[str, ...]) -> Sample:
        color = read_image(self.path, self.embedded)
        size = color.shape[1], color.shape[0]
        if self.size not in (None, size):
            raise InputError(
                f"{self.path} measures {size}, but its labels are for {self.size}; "
                "export the labels again, from these images"
            )
        shapes = list(filter(None, self.shapes)) if self.has_masks else []
        boxes = self.unit_boxes_xyxy * np.tile(size, 2)
        class_ids = np.array([classes.index(name) for name in self.labels], int)
        masks = tuple(s if isinstance(s, Mask) else _fill(s, size) for s in shapes)
        if not (self.amodal and masks):
            return Sample(color, boxes, class_ids, None, masks, (None,) * len(masks))
        seen = tuple(map(_visible_part, masks, cut_masks(Frame(color), boxes)))
        boxes = np.array([mask.box_xyxy for mask in seen], float)
        return Sample(color, boxes, class_ids, None, seen, masks)


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    images: list[LabelledImage]

    def require_masks(self) -> None:
        for image in self.images:
            if not image.has_masks:
                raise InputError(
                    f"{image.path} has a box without a mask; make masks with 'orchard label'"
                )


def warp_mask(mask: Mask, matrix: np.ndarray) -> Mask:
    """`matrix` maps pixel centres, as for cv2.warpAffine. The result is not cut to any image."""
    if not mask.pixels.size:
        return mask
    left, top, right, bottom = mask.box_xyxy
    corners = matrix @ np.array([[left - 1, right] * 2, [top - 1] * 2 + [bottom] * 2, [1] * 4])
    low, high = np.floor(corners.min(1)).astype(int), np.ceil(corners.max(1)).astype(int) + 1
    local = np.column_stack([matrix[:, :2], matrix @ (left, top, 1) - low])
    levels = cv2.warpAffine(mask.pixels * np.uint8(255), local, tuple(high - low))
    return Mask.trimmed(levels > 127, *low.tolist())


def _visible_part(whole: Mask, skin: Mask) -> Mask:
    """No label says what is hidden, so that is judged by colour."""
    seen = Mask.trimmed(whole.pixels & skin.over(whole.box_xyxy), whole.left, whole.top)
    return seen if _LEAST_SEEN < seen.area_px / max(whole.area_px, 1) < CLEAR_SHARE else whole


def _fill(polygons: list[np.ndarray], size: tuple[int, int]) -> Mask:
    points = np.vstack(polygons).clip(0, 1) * size
    low = np.floor(points.min(0)).astype(int)
    extent = np.maximum(np.ceil(points.max(0)).astype(int) - low, 1)
    fine = np.zeros(_FINENESS * extent[::-1], np.uint8)
    for polygon in polygons:
        cv2.fillPoly(fine, [((polygon * size - low) * _FINENESS).astype(np.int32)], (255,))
    levels = cv2.resize(fine, tuple(extent), interpolation=cv2.INTER_AREA)
    return Mask.trimmed(levels > 128, *low.tolist())
