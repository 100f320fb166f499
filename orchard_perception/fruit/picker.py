"""Which fruit an arm should take, by what way and in what order, and what became of each."""

import numpy as np

from orchard_perception.fruit.approach import FreeSpace, Lattice, Way
from orchard_perception.fruit.obstacles import Obstacles
from orchard_perception.fruit.visibility import project_in_view
from orchard_perception.records.harvest_options import GripperOptions, PickingOptions
from orchard_perception.records.picks import MappedFruits, Picks, PickStatus, Sight

_LAYER_M = 0.1  # fruit within one layer are taken by least travel
_NO_WAY = Way(np.full(3, np.nan), -np.inf, -np.inf)


class Picker:
    def __init__(self, gripper: GripperOptions, options: PickingOptions) -> None:
        self._gripper, self.options = gripper, options
        self._lattice = Lattice(gripper)
        self.clear()

    def clear(self) -> None:
        self._spaces: dict[int, FreeSpace] = {}
        self._ways: dict[int, Way] = {}
        self._reservations: dict[int, float] = {}  # until when
        self._failures = np.empty((0, 5))  # x, y, z, id, attempts
        self._last_target_m: np.ndarray | None = None

    def warm_up(self, sight: Sight, obstacles: Obstacles) -> None:
        space = FreeSpace(self._lattice, sight)
        space.observe(obstacles, sight, np.ones(3), 0.0)
        space.best_way(0.0, 0.0, 0.0)

    def in_reach(self, fruits: MappedFruits, arm_m: np.ndarray) -> np.ndarray:
        distances = np.linalg.norm(fruits.centers_m - arm_m, axis=1)
        return (distances >= self.options.min_reach_m) & (distances <= self.options.max_reach_m)

    def plan(self, fruits: MappedFruits, sight: Sight, obstacles: Obstacles) -> None:
        """Add this view to the free space around each of `fruits` in it, and find the best way."""
        optical = sight.to_optical(fruits.centers_m)
        skins_m = fruits.diameters_m / 2 + obstacles.skin_margin_m(optical[:, 2])
        free_until_s = sight.time_s + self.options.free_space_s
        self._spaces = {n: s for n, s in self._spaces.items() if s.free_until_s >= sight.time_s}
        for index in project_in_view(sight.camera, optical)[0].tolist():
            number = int(fruits.ids[index])
            space = self._spaces.get(number)
            if space is None or not space.suits(sight):
                space = self._spaces[number] = FreeSpace(self._lattice, sight)
            space.observe(obstacles, sight, optical[index], free_until_s)
            length_m = fruits.diameters_m[index] / 2 + self._gripper.approach_m
            self._ways[number] = space.best_way(skins_m[index], length_m, sight.time_s)

    def was_planned(self, fruits: MappedFruits) -> np.ndarray:
        return np.array([number in self._ways for number in fruits.ids.tolist()], bool)

    def picks(
        self,
        fruits: MappedFruits,
        in_reach: np.ndarray,
        pose: np.ndarray | None,
        time_s: float,
        clock_s: float,
    ) -> Picks:
        """`time_s` is the latest image's, and `clock_s` the time of reservations.

        Without the camera's `pose` the fruit keep their order.
        """
        options, ids = self.options, fruits.ids.tolist()
        ways = [self._way(number, time_s) for number in ids]
        clearances = np.array([way.clearance_m for way in ways])
        variances = np.linalg.eigvalsh(fruits.covariances_m2)[:, -1]
        wanted = {label.casefold() for label in options.labels}
        objections = {
            PickStatus.RESERVED: [
                self._reservations.get(number, -np.inf) > clock_s for number in ids
            ],
            PickStatus.GIVEN_UP: self._attempts(fruits) >= options.max_attempts,
            PickStatus.OTHER_CLASS: [
                bool(wanted) and label.casefold() not in wanted for label in fruits.labels
            ],
            PickStatus.TOO_SMALL: fruits.diameters_m < options.min_diameter_m,
            PickStatus.TOO_GREEN: fruits.blush_fractions < options.min_blush,
            PickStatus.OUT_OF_REACH: ~in_reach,
            PickStatus.TOO_UNCERTAIN: (variances > options.max_std_m**2)
            | (fruits.scores < options.min_mean_score),
            PickStatus.BLOCKED: clearances < 0,
            PickStatus.PICKABLE: np.ones(len(ids), bool),
        }
        reasons = list(objections)
        first = np.argmax(np.array(list(objections.values()), bool), axis=0)
        pickable = first == len(reasons) - 1
        order = np.arange(len(ids))
        if pose is not None:
            route = self._route(fruits.centers_m[pickable], pose)
            order = np.concatenate([order[pickable][route], order[~pickable]])
        directions = np.array([way.direction for way in ways]).reshape(-1, 3)
        pregrasps = (
            fruits.centers_m
            - directions * (fruits.diameters_m / 2 + self._gripper.approach_m)[:, None]
        )
        fruits = fruits[order]
        statuses = tuple(reasons[index] for index in first[order])
        return Picks(
            fruits,
            statuses,
            self._grades(fruits),
            directions[order],
            clearances[order],
            pregrasps[order],
        )

    def reserve(self, fruit_id: int, center_m: np.ndarray, clock_s: float) -> None:
        self._reservations[fruit_id] = clock_s + self.options.reservation_s
        self._last_target_m = center_m

    def is_handed_out(self, fruit_id: int) -> bool:
        """Until it is reported, even once the reservation has expired."""
        return fruit_id in self._reservations

    def release(self, fruit_id: int) -> None:
        """The arm has disturbed the place, so a retry needs a way that is planned anew."""
        for known in (self._reservations, self._ways, self._spaces):
            known.pop(fruit_id, None)

    def note_failure(self, fruit_id: int, center_m: np.ndarray, retry: bool) -> None:
        count = 1 if retry else self.options.max_attempts
        self._failures = np.vstack([self._failures, (*center_m, fruit_id, count)])

    def _attempts(self, fruits: MappedFruits) -> np.ndarray:
        """By place as well as id: what was dropped and found again has a new id."""
        distances = np.linalg.norm(fruits.centers_m[:, None] - self._failures[:, :3], axis=2)
        same = (distances < fruits.diameters_m[:, None] / 2) | (
            fruits.ids[:, None] == self._failures[:, 3]
        )
        return same @ self._failures[:, 4]

    def _way(self, fruit_id: int, time_s: float) -> Way:
        way = self._ways.get(fruit_id, _NO_WAY)
        return way if time_s <= way.free_until_s else _NO_WAY

    def _grades(self, fruits: MappedFruits) -> tuple[str, ...]:
        options = self.options
        reaches = (fruits.diameters_m[:, None] >= (*options.grade_diameters_m, 0)) & (
            fruits.blush_fractions[:, None] >= (*options.grade_blushes, -1)
        )
        names = (*options.grade_names, "")
        return tuple(names[index] for index in reaches.argmax(1))

    def _route(self, centers_m: np.ndarray, pose: np.ndarray) -> np.ndarray:
        """Always the nearest fruit among those in the front layer of what is left."""
        depths = (centers_m - pose[:3, 3]) @ pose[:3, 2]
        at = pose[:3, 3] if self._last_target_m is None else self._last_target_m
        route = np.empty(len(depths), int)
        for step in range(len(route)):
            travel = ((centers_m - at) ** 2).sum(1)
            travel[depths > depths.min() + _LAYER_M] = np.inf
            route[step] = travel.argmin()
            at, depths[route[step]] = centers_m[route[step]], np.inf
        return route
