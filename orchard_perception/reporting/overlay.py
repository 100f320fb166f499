"""Fruit drawn over their image."""

import cv2
import numpy as np

from orchard_perception.records.fruits import Fruits, Status
from orchard_perception.records.mask import Mask

_LOCATED, _UNPLACED, _WHOLE = (0, 255, 255), (255, 190, 0), (255, 255, 255)


def draw_overlay(color: np.ndarray, fruits: Fruits) -> np.ndarray:
    """Cyan with number, range and diameter where a fruit is located, else amber with the reason."""
    image, locations = color.copy(), fruits.locations
    scale = max(image.shape[1] / 3000, 0.35)
    boxes = np.nan_to_num(fruits.detections.boxes_xyxy).clip(0, fruits.image_size * 2).astype(int)
    captions = []
    for index, (status, mask) in enumerate(
        zip(locations.statuses, fruits.detections.masks, strict=True)
    ):
        ink = _LOCATED if status is Status.LOCATED else _UNPLACED
        if mask is not None and mask.pixels.size:
            area = image[mask.window]
            tinted = cv2.transform(area, np.column_stack([0.75 * np.eye(3), 0.25 * np.array(ink)]))
            cv2.copyTo(tinted, mask.pixels.astype(np.uint8), area)
            trace(image, mask, ink, 1 + (scale > 0.5))
        left, top, right, bottom = boxes[index].tolist()
        if whole := fruits.detections.amodal_masks[index]:
            trace(image, whole.within(fruits.image_size), _WHOLE, 1)
        else:
            cv2.rectangle(image, (left, top), (right - 1, bottom - 1), ink)
        text = f"{index}"
        if status is Status.LOCATED:
            text += f": {locations.centers_m[index, 2]:.2f}m"
            text += f" {1000 * locations.diameters_m[index]:.0f}mm"
        elif status is not Status.NO_DEPTH:
            text += f": {status.value}"
        captions.append((text, left, top, ink))
    for text, left, top, ink in captions:
        (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
        top = max(top, height + 4)
        image[top - height - 4 : top, left : left + width + 2] //= 3
        cv2.putText(
            image, text, (left + 1, top - 3), cv2.FONT_HERSHEY_SIMPLEX, scale, ink, 1, cv2.LINE_AA
        )
    return image


def trace(image: np.ndarray, mask: Mask, ink: tuple[int, int, int], thickness: int) -> None:
    if mask.pixels.size:
        contours, _ = cv2.findContours(
            mask.pixels.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        cv2.drawContours(image[mask.window], contours, -1, ink, thickness)


def label_image(fruits: Fruits) -> np.ndarray:
    """0 for the background, and i + 1 on fruit i. Where masks overlap, the earlier fruit wins."""
    labels = np.zeros(fruits.image_size[::-1], np.uint16)
    for index, mask in reversed(list(enumerate(fruits.detections.masks))):
        if mask is not None:
            labels[mask.window][mask.pixels] = index + 1
    return labels
