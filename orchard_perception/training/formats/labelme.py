"""LabelMe's files, one for each image. Shapes are whole outlines, hidden parts included."""

import base64
import json
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import NonNegativeInt

from orchard_perception.frames.image_files import decompress, image_size
from orchard_perception.training.formats.checked import Entry, JsonFile, Name, checked
from orchard_perception.training.formats.drawn import CIRCLE, Drawn, box_around
from orchard_perception.training.formats.folder import Folder
from orchard_perception.training.formats.problems import Problems
from orchard_perception.training.samples import LabelledImage, Shape

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _Shape(Entry):
    label: Name
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | None = None
    mask: str | None = None


class _File(Entry):
    shapes: list[Any]
    imagePath: str
    imageData: str | None = None
    imageWidth: NonNegativeInt | None = None
    imageHeight: NonNegativeInt | None = None


def read_labelme(path: Path, folder: Folder, problems: Problems) -> LabelledImage:
    """Shapes of one label and group are one fruit. Points and lines are passed over."""
    file = JsonFile(path, problems)
    labels, embedded = checked(_File, file.values), None
    if labels.imageData and not (path.parent / labels.imagePath.replace("\\", "/")).is_file():
        image, embedded = path, partial(_embedded, path)
    else:
        image = folder.image(path, labels.imagePath, path.stem + ".jpg")
    size = labels.imageWidth or 0, labels.imageHeight or 0
    drawn = Drawn(size if all(size) else image_size(image, embedded() if embedded else b""))
    for index, values in enumerate(labels.shapes):
        with file.at("shapes", index):
            shape = checked(_Shape, values)
            if shape.shape_type not in _WITHOUT_AREA:
                polygons = _polygons(shape)
                whole: Shape | None = [polygon / drawn.size for polygon in polygons]
                whole = None if shape.shape_type == "rectangle" else whole
                drawn.add(shape.label, box_around(np.vstack(polygons)), None, whole, shape.group_id)
    return drawn.on(image, embedded)


def _embedded(path: Path) -> bytes:
    return base64.b64decode(json.loads(path.read_bytes())["imageData"])


def _polygons(shape: _Shape) -> list[np.ndarray]:
    points, kind = np.array(shape.points), shape.shape_type or "polygon"
    if kind in ("polygon", "oriented_rectangle") and len(points) >= 3:
        return [points]
    if kind == "rectangle" and len(points) >= 2:
        return [points]
    if kind == "circle" and len(points) == 2:
        return [points[0] + np.linalg.norm(points[1] - points[0]) * CIRCLE]
    if kind == "mask" and len(points) == 2 and shape.mask:
        pixels = decompress(np.frombuffer(base64.b64decode(shape.mask), np.uint8), 0)
        # Enlarged, so that the outline runs along the pixels' edges and not through their middles.
        fine = cv2.resize(pixels, None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST)
        contours, _ = cv2.findContours(fine, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        if contours:
            return [(each[:, 0] + 0.5) / 4 + points.min(0).astype(int) for each in contours]
    raise ValueError(f"a {kind} of {len(points)} points outlines nothing; draw it again")
