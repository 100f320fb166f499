"""The fruit that a label file draws on one image, in pixels."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from orchard_perception.records.limits import check_image_size
from orchard_perception.training.samples import LabelledImage, Shape

Box = tuple[float, float, float, float]
_TURN = np.linspace(0, 2 * np.pi, 64, endpoint=False)
CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN)])


@dataclass
class Drawn:
    size: tuple[int, int]
    _fruit: list[tuple[str, Box, Shape | None, Shape | None]] = field(default_factory=list)
    _groups: dict[Hashable, list[int]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        check_image_size(*self.size)

    def add(
        self,
        label: str,
        box: Box,
        visible: Shape | None = None,
        whole: Shape | None = None,
        group: Hashable = None,
    ) -> None:
        """Parts of one label and `group` are one fruit."""
        (left, right), (top, bottom) = sorted(box[::2]), sorted(box[1::2])
        if right < 0 or bottom < 0 or left > self.size[0] or top > self.size[1]:
            raise ValueError("the label lies outside its image; correct it")
        if not label:
            raise ValueError("the label has no class name; give it one")
        self._groups[len(self._fruit) if group is None else (label, group)].append(len(self._fruit))
        self._fruit.append((label, (left, top, right, bottom), visible, whole))

    def on(self, path: Path, embedded: Callable[[], bytes] | None = None) -> LabelledImage:
        fruit = [_joined([self._fruit[i] for i in parts]) for parts in self._groups.values()]
        labels, boxes, shapes, wholes = zip(*fruit, strict=True) if fruit else ((),) * 4
        unit_boxes = (np.reshape(boxes, (-1, 4)) / (self.size * 2)).clip(0, 1)
        return LabelledImage(path, labels, unit_boxes, shapes, wholes, self.size, embedded)


def box_around(points: np.ndarray) -> Box:
    return (*points.min(0).tolist(), *points.max(0).tolist())


def _joined(
    parts: list[tuple[str, Box, Shape | None, Shape | None]],
) -> tuple[str, Box, Shape | None, Shape | None]:
    if len(parts) == 1:
        return parts[0]
    labels, boxes, *layers = zip(*parts, strict=True)
    visible, whole = ([p for shape in layer if shape for p in shape] or None for layer in layers)
    return labels[0], box_around(np.reshape(boxes, (-1, 2))), visible, whole
