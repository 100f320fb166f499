"""Distinct fruit in the target frame, and the ways to them."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from orchard_perception.records.camera import Camera


@dataclass(frozen=True)
class Sight:
    """What one depth image shows, and from where."""

    depth_m: np.ndarray
    camera: Camera
    pose: np.ndarray  # of the optical frame in the target frame
    time_s: float

    def to_optical(self, points_m: np.ndarray) -> np.ndarray:
        return (points_m - self.pose[:3, 3]) @ self.pose[:3, :3]

    def to_target(self, points_m: np.ndarray) -> np.ndarray:
        return points_m @ self.pose[:3, :3].T + self.pose[:3, 3]


@dataclass(frozen=True)
class MappedFruits:
    ids: np.ndarray
    labels: np.ndarray
    centers_m: np.ndarray
    covariances_m2: np.ndarray
    diameters_m: np.ndarray
    blush_fractions: np.ndarray
    scores: np.ndarray
    sightings: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: np.ndarray) -> "MappedFruits":
        return MappedFruits(*(column[which] for column in vars(self).values()))


class PickStatus(StrEnum):
    PICKABLE = "pickable"
    RESERVED = "reserved"
    GIVEN_UP = "given_up"  # missed too often, or the arm called it unreachable
    OTHER_CLASS = "other_class"
    TOO_SMALL = "too_small"
    TOO_GREEN = "too_green"
    OUT_OF_REACH = "out_of_reach"
    TOO_UNCERTAIN = "too_uncertain"
    BLOCKED = "blocked"  # by an obstacle, or by space that no view has seen


@dataclass(frozen=True)
class Picks:
    """The pickable fruit in picking order, then the others."""

    fruits: MappedFruits
    statuses: tuple[PickStatus, ...]
    grades: tuple[str, ...]
    directions: np.ndarray  # of travel towards the fruit; NaN where no way in is known
    clearances_m: np.ndarray
    pregrasps_m: np.ndarray
