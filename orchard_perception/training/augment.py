"""Random affine crops and changes of colour."""

import cv2
import numpy as np

from orchard_perception.inference.inputs import PAD_GRAY
from orchard_perception.records.mask import Mask
from orchard_perception.simulation.depth_faults import smooth_noise
from orchard_perception.training.recipe import Augmentation
from orchard_perception.training.samples import Sample, warp_mask

_LEAST_KEPT_AREA = 0.2
_LEAST_SIDE_PX = 3


def random_zoom(rng: np.random.Generator, options: Augmentation) -> float:
    zooms = np.array(options.zooms)
    _, least, greatest = rng.choice(zooms, p=zooms[:, 0] / zooms[:, 0].sum())
    return float(least * (greatest / least) ** rng.random())


def affine_crop(
    rng: np.random.Generator,
    sample: Sample,
    size: tuple[int, int],
    zoom: float,
    rotation_deg: float,
) -> Sample:
    """A crop of `size` (width, height): zoomed, stretched, turned and, half the time, flipped."""
    source_size = np.array(sample.color.shape[1::-1])
    scale = zoom * np.exp(rng.normal(0, 0.06, 2))
    spare = np.abs(source_size - size / scale) / 2
    focus = source_size / 2 + rng.uniform(-spare, spare)
    # A crop at a random place would seldom show a whole fruit, and a close-up seldom any.
    whole_boxes = [mask.box_xyxy for mask in sample.wholes if mask]
    seeks_whole = bool(whole_boxes) and rng.random() < 0.6
    if seeks_whole or (zoom > 1.4 and len(sample.boxes_xyxy)):
        fruit = (
            rng.choice(np.array(whole_boxes) if seeks_whole else sample.boxes_xyxy)
            .reshape(2, 2)
            .mean(0)
        )
        focus = fruit + rng.uniform(-0.4, 0.4, 2) * size / scale
        focus = focus.clip(source_size / 2 - spare, source_size / 2 + spare)
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(-rotation_deg, rotation_deg), 1)[:, :2]
    linear = turn * scale * (int(rng.choice((-1, 1))), 1)
    shift = np.array(size) / 2 - linear @ focus
    # Boxes count from a pixel's corner, and OpenCV from its centre.
    matrix = np.column_stack([linear, shift + linear.sum(1) / 2 - 0.5])

    color, depth_m = sample.color, sample.depth_m
    if zoom < 0.7 and rng.random() < 0.6:
        color = cv2.GaussianBlur(color, (0, 0), 0.35 / zoom)
    color = cv2.warpAffine(color, matrix, size, borderValue=(PAD_GRAY,) * 3)
    if depth_m is not None:
        depth_m = cv2.warpAffine(depth_m, matrix, size, flags=cv2.INTER_NEAREST)

    corners = sample.boxes_xyxy.reshape(-1, 2, 2)
    centers = corners.mean(1) @ linear.T + shift
    # Turn the ellipse inside each box: turning its corners would inflate a round fruit's box.
    halves = np.sqrt(((corners[:, 1] - corners[:, 0]) / 2) ** 2 @ (linear**2).T)
    low, high = (centers - halves).clip(0, size), (centers + halves).clip(0, size)
    kept = (high - low).prod(1) > _LEAST_KEPT_AREA * 4 * halves.prod(1)
    kept &= (high - low).min(1) >= _LEAST_SIDE_PX
    boxes = np.hstack([low, high])
    if not sample.masks:
        return Sample(color, boxes[kept], sample.class_ids[kept], depth_m)
    masks, wholes = [], []
    for index in np.flatnonzero(kept):
        mask, whole = warp_mask(sample.masks[index], matrix).within(size), sample.wholes[index]
        kept[index] = mask.pixels.any()
        if kept[index]:
            masks.append(Mask.trimmed(mask.pixels, mask.left, mask.top))
            wholes.append(whole and warp_mask(whole, matrix))
    return Sample(color, boxes[kept], sample.class_ids[kept], depth_m, tuple(masks), tuple(wholes))


def recolor(rng: np.random.Generator, color: np.ndarray, options: Augmentation) -> np.ndarray:
    hue, saturation, value = rng.triangular(-1, 0, 1, 3) * (
        options.hue,
        options.saturation,
        options.value,
    )
    value = min(value, value / 2)  # brightening clips, and so destroys more than darkening
    levels = np.arange(256.0)
    table = np.dstack(
        [np.round(levels + 180 * hue) % 180, levels * (1 + saturation), levels * (1 + value)]
    )
    hsv = cv2.LUT(cv2.cvtColor(color, cv2.COLOR_RGB2HSV), table.clip(0, 255).astype(np.uint8))
    color = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
    if rng.random() < options.shadow_share:
        color = _in_dappled_shade(rng, color)
    return _as_another_camera(rng, color) if rng.random() < options.camera_faults_share else color


def _in_dappled_shade(rng: np.random.Generator, color: np.ndarray) -> np.ndarray:
    patches = smooth_noise(rng, color.shape[:2], rng.uniform(15, 90)) * rng.uniform(1, 8)
    light = 1 - rng.uniform(0.3, 0.7) * patches.clip(0, 1)
    return cv2.multiply(color, cv2.merge([light.astype(np.float32)] * 3), dtype=cv2.CV_8U)


def _as_another_camera(rng: np.random.Generator, color: np.ndarray) -> np.ndarray:
    levels = (np.arange(256) / 255)[None, :, None] ** np.exp(rng.uniform(-0.5, 0.8))
    haze = 0.25 * rng.random() ** 3
    table = 255 * (haze + (1 - haze) * levels * rng.uniform(0.82, 1.18, 3))
    color = cv2.LUT(color, table.clip(0, 255).astype(np.uint8))
    if rng.random() < 0.3:
        color = cv2.blur(color, tuple(map(int, rng.choice((1, 3, 5), 2, p=(0.45, 0.45, 0.1)))))
    if rng.random() < 0.3:
        noise = rng.standard_normal(color.shape, np.float32) * np.float32(rng.uniform(1, 10))
        color = (color + noise).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.2:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))]
        decoded = cv2.imdecode(cv2.imencode(".jpg", color, quality)[1], cv2.IMREAD_COLOR)
        assert decoded is not None
        color = decoded
    return color
