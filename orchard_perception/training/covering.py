"""Hidden outlines to learn from: real leaves, branches and fruit, pasted over whole fruit."""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest

import cv2
import numpy as np

from orchard_perception.records.mask import Mask
from orchard_perception.training.samples import CLEAR_SHARE, Sample

_LEAST_ROUNDNESS, _MOST_ELONGATION = 0.92, 1.22
_SEEDS, _MOST_COVERS = 200, 16
_TONE_RANGE = (30, 8, 12)  # in OpenCV's Lab
_HIDDEN = (0.08, 0.75)


@dataclass(frozen=True)
class Cover:
    pixels: np.ndarray  # RGBA
    fruit_px: float  # the size of the fruit in its photo
    class_id: int | None = None  # of a fruit


def ellipse_of(mask: Mask) -> tuple[np.ndarray, np.ndarray]:
    """The centre c and matrix S of the ellipse with the mask's moments: (p-c)' inv(S) (p-c) < 1."""
    m = cv2.moments(mask.pixels.astype(np.uint8), True)
    center = np.array([m["m10"], m["m01"]]) / m["m00"] + (mask.left + 0.5, mask.top + 0.5)
    spread = np.array([[m["mu20"], m["mu11"]], [m["mu11"], m["mu02"]]]) / m["m00"]
    return center, 4 * (spread + np.eye(2) / 12)


def with_wholes(sample: Sample) -> Sample:
    """A mask that is all but a circle, clear of the image's edge, shows the whole fruit."""

    def is_whole(mask: Mask) -> bool:
        left, top, right, bottom = mask.box_xyxy
        height, width = sample.color.shape[:2]
        if mask.area_px < 30 or min(left, top, width - right, height - bottom) < 1:
            return False
        center, spread = ellipse_of(mask)
        points = np.argwhere(mask.pixels)[:, ::-1] + (left + 0.5, top + 0.5) - center
        shared = np.count_nonzero((points @ np.linalg.inv(spread) * points).sum(1) < 1)
        short, long = np.sqrt(np.linalg.eigvalsh(spread))
        overlap = shared / (mask.area_px + math.pi * short * long - shared)
        return overlap >= _LEAST_ROUNDNESS and long <= _MOST_ELONGATION * short

    pairs = zip_longest(sample.masks, sample.wholes)
    return replace(sample, wholes=tuple(w or (m if is_whole(m) else None) for m, w in pairs))


def is_clear(mask: Mask, whole: Mask | None) -> bool:
    return whole is not None and mask.area_px >= CLEAR_SHARE * whole.area_px


def cut_covers(rng: np.random.Generator, sample: Sample) -> list[Cover]:
    """Leaves and pieces of branch, as regions of one colour away from fruit; and whole fruit."""
    if not len(sample.boxes_xyxy):
        return []
    fruit_px = float(np.median(sample.boxes_xyxy[:, 2:] - sample.boxes_xyxy[:, :2]))
    tones = cv2.cvtColor(cv2.medianBlur(sample.color, 3), cv2.COLOR_RGB2LAB)
    taken, covers = np.zeros(tones.shape[:2], bool), []
    for left, top, right, bottom in sample.boxes_xyxy.astype(int):
        taken[top:bottom, left:right] = True
    for x, y in rng.integers(tones.shape[1::-1], size=(_SEEDS, 2)).tolist():
        region = None if taken[y, x] else _region(tones, x, y, fruit_px)
        if region and not (taken[region.window] & region.pixels).any():
            taken[region.window] |= region.pixels
            covers.append(Cover(_cut_out(sample.color, region), fruit_px))
    fruit = zip(sample.masks, sample.wholes, sample.class_ids, strict=True)
    whole = [(mask, class_id) for mask, outline, class_id in fruit if is_clear(mask, outline)]
    return covers[:_MOST_COVERS] + [
        Cover(_cut_out(sample.color, mask), max(mask.pixels.shape), int(class_id))
        for mask, class_id in whole[: min(len(covers) // 4, 3)]
    ]


def cover_fruit(
    rng: np.random.Generator,
    sample: Sample,
    covers: list[Cover],
    share: float,
    hidden: tuple[float, float] = _HIDDEN,
) -> Sample:
    """Hide a part, between the shares `hidden`, of about `share` of the whole fruit."""
    sample = replace(sample, color=sample.color.copy())
    for index, whole in enumerate(sample.wholes):
        if whole is None or rng.random() >= share:
            continue
        for _ in range(rng.choice((1, 2, 3), p=(0.6, 0.3, 0.1))):
            cover = covers[rng.integers(len(covers))]
            pixels, outline = _place(rng, cover, whole)
            masks = [_without(mask, outline) for mask in sample.masks]
            left_over = masks[index].area_px / max(whole.area_px, 1)
            spares_others = all(
                new.area_px >= (1 - hidden[1]) * (other or old).area_px
                for new, old, other in zip(masks, sample.masks, sample.wholes, strict=True)
                if new is not old
            )
            if (
                masks[index] is not sample.masks[index]
                and spares_others
                and left_over <= 1 - hidden[0]
            ):
                sample = _paste(sample, pixels, outline, masks, cover.class_id)
    return sample


def _region(tones: np.ndarray, x: int, y: int, fruit_px: float) -> Mask | None:
    """None where the colour runs on, as in sky and grass, or is too ragged to be one thing."""
    reach = int(1.5 * fruit_px) + 2
    left, top = max(x - reach, 0), max(y - reach, 0)
    near = tones[top : y + reach, left : x + reach].copy()
    if not 35 < tones[y, x, 0] < 240:
        return None
    filled = np.zeros(np.add(near.shape[:2], 2), np.uint8)
    flags = 4 | 1 << 8 | cv2.FLOODFILL_MASK_ONLY | cv2.FLOODFILL_FIXED_RANGE
    cv2.floodFill(near, filled, (x - left, y - top), (0,), _TONE_RANGE, _TONE_RANGE, flags)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    solid = cv2.morphologyEx(filled[1:-1, 1:-1], cv2.MORPH_OPEN, kernel)
    contours, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    contour = max(contours, key=cv2.contourArea)
    area, hull = cv2.contourArea(contour), cv2.contourArea(cv2.convexHull(contour))
    if not 0.12 < area / fruit_px**2 < 2.5 or area < 0.72 * hull:
        return None
    solid = cv2.drawContours(np.zeros_like(solid), [contour], 0, (1,), cv2.FILLED)
    return Mask.trimmed(solid, left, top)


def _cut_out(color: np.ndarray, mask: Mask) -> np.ndarray:
    pixels = np.dstack([color[mask.window], mask.pixels * np.uint8(255)])
    pixels = np.pad(pixels, ((2, 2), (2, 2), (0, 0)), "edge")
    pixels[..., 3] = cv2.GaussianBlur(np.pad(mask.pixels * np.uint8(255), 2), (3, 3), 0.7)
    return pixels


def _place(rng: np.random.Generator, cover: Cover, whole: Mask) -> tuple[np.ndarray, Mask]:
    """The cover, turned and scaled, somewhere across the fruit's edge; and its untrimmed mask."""
    size_px, is_fruit = max(whole.pixels.shape), cover.class_id is not None
    scale = (
        size_px / cover.fruit_px * (rng.uniform(0.85, 1.2) if is_fruit else rng.uniform(0.9, 1.8))
    )
    height, width = cover.pixels.shape[:2]
    side = int(scale * math.hypot(width, height)) + 1
    turn = rng.uniform(-1, 1) * (30 if is_fruit else 180)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), turn, scale)
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    pixels = cv2.warpAffine(cover.pixels, matrix, (side, side))
    angle, away = rng.uniform(0, 2 * math.pi), size_px * rng.uniform(0.4 if is_fruit else 0.1, 0.8)
    left, top, right, bottom = whole.box_xyxy
    x = round((left + right - side) / 2 + away * math.cos(angle))
    y = round((top + bottom - side) / 2 + away * math.sin(angle))
    return pixels, Mask(x, y, pixels[..., 3] > 127)


def _without(mask: Mask, cover: Mask) -> Mask:
    """The same object where the cover misses it."""
    (x0, y0, x1, y1), (left, top, right, bottom) = mask.box_xyxy, cover.box_xyxy
    if x0 >= right or y0 >= bottom or left >= x1 or top >= y1:
        return mask
    hidden = cover.over(mask.box_xyxy) & mask.pixels
    return Mask.trimmed(mask.pixels ^ hidden, x0, y0) if hidden.any() else mask


def _paste(
    sample: Sample, pixels: np.ndarray, outline: Mask, masks: list[Mask], class_id: int | None
) -> Sample:
    """Paints on the sample's image."""
    inside = outline.within(sample.color.shape[1::-1])
    pixels = pixels[inside.moved(-outline.left, -outline.top).window]
    opacity = pixels[..., 3] * np.float32(1 / 255)
    under = sample.color[inside.window]
    under[:] = cv2.blendLinear(pixels[..., :3], under, opacity, 1 - opacity)
    # A box keeps the margin that its author left around the visible part.
    before, after = ([mask.box_xyxy for mask in each] for each in (sample.masks, masks))
    boxes = sample.boxes_xyxy + np.subtract(after, before)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 2)
    sample = replace(sample, boxes_xyxy=boxes, masks=tuple(masks))
    if class_id is None:
        return sample
    visible = Mask.trimmed(inside.pixels, inside.left, inside.top)
    return replace(
        sample,
        boxes_xyxy=np.vstack([boxes, visible.box_xyxy]),
        class_ids=np.append(sample.class_ids, class_id),
        masks=(*masks, visible),
        wholes=(*sample.wholes, Mask.trimmed(outline.pixels, outline.left, outline.top)),
    )
