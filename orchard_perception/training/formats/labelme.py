"""LabelMe's files, one for each image. Shapes are whole outlines, hidden parts included."""

import base64
import binascii
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from pydantic import PositiveInt

from orchard_perception.frames.image_files import decompress
from orchard_perception.records.errors import FrameError, InputError
from orchard_perception.training.formats.checked import Entry, Name, find_image, read_json
from orchard_perception.training.samples import LabelledImage, Shape

_TURN = np.linspace(0, 2 * np.pi, 64, endpoint=False)
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _Shape(Entry):
    label: Name
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | None = None
    mask: str | None = None


class _File(Entry):
    shapes: list[_Shape]
    imagePath: str
    imageData: str | None = None
    imageWidth: PositiveInt
    imageHeight: PositiveInt


def read_labelme(path: Path) -> LabelledImage:
    """Shapes of one label and group are one fruit. Points and lines are passed over."""
    file = read_json(path, _File, "LabelMe")
    size = file.imageWidth, file.imageHeight
    fruit: dict[tuple[str, object], list[tuple[str | None, np.ndarray]]] = defaultdict(list)
    for number, shape in enumerate(file.shapes):
        if shape.shape_type not in _WITHOUT_AREA:
            try:
                polygons = [polygon / size for polygon in _polygons(shape)]
            except (ValueError, FrameError) as error:
                raise InputError(f"{path}: shapes.{number}: {error}; draw it again") from None
            group = (number,) if shape.group_id is None else shape.group_id
            fruit[shape.label, group] += [(shape.shape_type, polygon) for polygon in polygons]
    boxes, shapes = [], list[Shape | None]()
    for parts in fruit.values():
        kinds, outlines = zip(*parts, strict=True)
        boxes.append((*np.vstack(outlines).min(0), *np.vstack(outlines).max(0)))
        shapes.append(None if "rectangle" in kinds else list(outlines))
    beside = (path.parent / file.imagePath.replace("\\", "/")).is_file()
    try:
        embedded = b"" if beside else base64.b64decode(file.imageData or "")
    except binascii.Error:
        raise InputError(f"{path}: imageData is damaged; save the file again") from None
    return LabelledImage(
        path if embedded else find_image(path, file.imagePath),
        tuple(label for label, _ in fruit),
        np.reshape(boxes, (-1, 4)).clip(0, 1),
        tuple(shapes),
        size,
        amodal=True,
        embedded=embedded,
    )


def _polygons(shape: _Shape) -> list[np.ndarray]:
    points, kind = np.array(shape.points), shape.shape_type or "polygon"
    if kind in ("polygon", "oriented_rectangle") and len(points) >= 3:
        return [points]
    if kind == "rectangle" and len(points) >= 2:
        return [points]
    if kind == "circle" and len(points) == 2:
        radius = np.linalg.norm(points[1] - points[0])
        return [points[0] + radius * np.column_stack([np.cos(_TURN), np.sin(_TURN)])]
    if kind == "mask" and len(points) == 2 and shape.mask:
        pixels = decompress(np.frombuffer(base64.b64decode(shape.mask), np.uint8), 0)
        # Enlarged, so that the outline runs along the pixels' edges and not through their middles.
        fine = cv2.resize(pixels, None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST)
        contours, _ = cv2.findContours(fine, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        if contours:
            return [(each[:, 0] + 0.5) / 4 + points.min(0).astype(int) for each in contours]
    raise ValueError(f"a {kind} of {len(points)} points outlines nothing")
