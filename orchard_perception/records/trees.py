"""Single trees seen from the air, and what a survey finds."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

NO_DATA = 255  # in a map of classes


@dataclass(frozen=True)
class Trees:
    """One entry for each tree. Pixels count from the image's top left corner."""

    centers_px: np.ndarray
    boxes_xyxy: np.ndarray
    areas_px: np.ndarray
    scores: np.ndarray

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty((0, 2)), np.empty((0, 4)), np.empty(0), np.empty(0))

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> Self:
        parts = [cls.none(), *parts]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: Any) -> "Trees":
        return Trees(*(getattr(self, field.name)[chosen] for field in fields(self)))


@dataclass(frozen=True)
class Rows:
    members: list[np.ndarray]  # each row's trees, in their order along it
    gaps_px: np.ndarray  # where a tree is missing
    gap_rows: np.ndarray


@dataclass(frozen=True)
class Survey:
    model: str
    engine: str
    size: tuple[int, int]
    classes: tuple[str, ...]
    class_counts: np.ndarray  # of pixels
    pixel_area_m2: float | None
    overview: np.ndarray  # RGB, small
    overview_classes: np.ndarray
    trees: Trees | None
    rows: Rows | None

    @property
    def crown_areas_m2(self) -> np.ndarray:
        assert self.trees is not None and self.pixel_area_m2 is not None
        return self.trees.areas_px * self.pixel_area_m2

    @property
    def crown_widths_m(self) -> np.ndarray:
        """Of circles with the crowns' areas."""
        return 2 * np.sqrt(self.crown_areas_m2 / np.pi)
