"""Each distinct fruit once, with a stable id."""

import numpy as np
from scipy.spatial import KDTree

from orchard_perception.fruit.fusion import fuse_centers
from orchard_perception.fruit.tracks import Tracks
from orchard_perception.fruit.visibility import expectations, project_in_view
from orchard_perception.records.fruits import Fruits
from orchard_perception.records.harvest_options import MapOptions
from orchard_perception.records.picks import MappedFruits, Sight

# Two fruit cannot overlap, so distances are in sums of their radii: touching fruit are at 1.
_MATCH, _SAME = 0.7, 0.45
_UNDETECTED_MISS = 0.25  # a surface is still there; the model may merely have overlooked it
_LEAST_FOR_DRIFT = 4
_STEADY_M = 0.002
_AWAY_S = 2.0  # a fruit unseen for this long shows the drift since then
_LOOP_SLACK_M, _LOOP_GAIN = 0.005, 0.25
_MEMORY = 50  # sightings that diameter, blush, score and label span


class FruitMap:
    """Tracks are kept where they were first seen, and `drift_m` leads from there to the target
    frame as it is now. It follows whatever moves all fruit in view together: odometry's drift."""

    def __init__(self, options: MapOptions, max_range_m: float) -> None:
        self._options, self._max_range_m = options, max_range_m
        self._tracks = Tracks()
        self.drift_m = np.zeros(3)
        self.confirmed_count = 0
        nothing = np.empty((0, 3))
        self._fuse_centers(np.empty(0, int), nothing, np.empty((0, 3, 3)), nothing)  # compile now

    def clear(self) -> None:
        """Ids are not used again, so a late report cannot hit another fruit."""
        self._tracks, self.drift_m, self.confirmed_count = (
            Tracks(self._tracks.next_id),
            np.zeros(3),
            0,
        )

    def __contains__(self, fruit_id: int) -> bool:
        return fruit_id in self._tracks.row_of

    def center_m(self, fruit_id: int) -> np.ndarray:
        return self._tracks.table["center"][self._tracks.row_of[fruit_id]] + self.drift_m

    def remove(self, fruit_id: int) -> None:
        self._drop(np.array([self._tracks.row_of[fruit_id]]))

    def near(self, point_m: np.ndarray, radius_m: float) -> MappedFruits:
        """The confirmed fruit in a cube around a point."""
        middle = point_m - self.drift_m
        return self._confirmed(self._tracks.within(middle - radius_m, middle + radius_m))

    def everything(self) -> MappedFruits:
        return self._confirmed(self._tracks.all())

    def update(self, fruits: Fruits, sight: Sight) -> None:
        seen = self._distinct(fruits)
        centers = sight.to_target(fruits.locations.centers_m[seen]) - self.drift_m
        radii = fruits.locations.diameters_m[seen] / 2
        local = self._tracks.within(*self._bounds(sight))
        rows = self._match(centers, radii, local)
        matched = rows >= 0
        centers -= self._follow_drift(
            centers[matched] - self._tracks.table["center"][rows[matched]]
        )
        centers -= self._close_loop(rows[matched], centers[matched], local, sight.time_s)
        rows[~matched] = self._tracks.add(centers[~matched])
        self._absorb(rows, centers, fruits, seen, sight)
        unseen = local[~np.isin(local, rows, assume_unique=True)]
        self._drop(np.union1d(self._missing(unseen, fruits, sight), self._doubles(rows, unseen)))

    @staticmethod
    def _distinct(fruits: Fruits) -> np.ndarray:
        """The located fruit, without the less certain of two detections of one."""
        located, locations = fruits.locations.located, fruits.locations
        located = located[np.argsort(np.trace(locations.covariances_m2[located], axis1=1, axis2=2))]
        centers, radii = locations.centers_m[located], locations.diameters_m[located] / 2
        first, second = (
            KDTree(centers).query_pairs(2 * _SAME * radii.max(initial=0), output_type="ndarray").T
        )
        same = np.linalg.norm(centers[first] - centers[second], axis=1) < _SAME * (
            radii[first] + radii[second]
        )
        return np.delete(located, second[same])

    def _bounds(self, sight: Sight) -> tuple[np.ndarray, np.ndarray]:
        """A box around all that the camera can see."""
        corners = np.vstack([np.column_stack([sight.camera.corner_rays, np.ones(4)]), np.zeros(3)])
        corners = sight.to_target(corners * self._max_range_m) - self.drift_m
        reach = np.array([[-1], [1]]) * self._max_range_m + corners[-1]
        return np.maximum(corners.min(0), reach[0]) - 0.2, np.minimum(
            corners.max(0), reach[1]
        ) + 0.2

    def _nearest(
        self, centers: np.ndarray, radii: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each centre the nearest of `rows`, and its distance in sums of radii."""
        if not len(rows):
            return np.full(len(centers), -1), np.full(len(centers), np.inf)
        table = self._tracks.table
        distances, nearest = KDTree(table["center"][rows], balanced_tree=False).query(centers)
        return rows[nearest], distances / (radii + table["diameter"][rows[nearest]] / 2)

    def _match(self, centers: np.ndarray, radii: np.ndarray, local: np.ndarray) -> np.ndarray:
        """The row of each sighting, or -1. A track goes to the nearest sighting that claims it."""
        rows, distances = self._nearest(centers, radii, local)
        order = np.argsort(distances)
        winners = order[np.unique(rows[order], return_index=True)[1]]
        winners = winners[distances[winners] < _MATCH]
        matched = np.full(len(rows), -1)
        matched[winners] = rows[winners]
        return matched

    def _follow_drift(self, offsets: np.ndarray) -> np.ndarray:
        """Take up the part of the sightings' common offset that neither noise nor sway explains."""
        if len(offsets) < _LEAST_FOR_DRIFT:
            return np.zeros(3)
        common = np.median(offsets, 0)
        doubt = _STEADY_M + 3 * np.abs(offsets - common).mean(0) / np.sqrt(len(offsets))
        step = common - common.clip(-doubt, doubt)
        self.drift_m = self.drift_m + step
        return step

    def _close_loop(
        self, rows: np.ndarray, centers: np.ndarray, local: np.ndarray, time_s: float
    ) -> np.ndarray:
        """Fruit that come back into view pull the rest of the old map after them, a little each.

        Tracks in view follow their own sightings, so slow drift shows in these alone.
        """
        table = self._tracks.table
        returned = table["seen_s"][rows] < time_s - _AWAY_S
        if not returned.any():
            return np.zeros(3)
        common = np.median(centers[returned] - table["center"][rows[returned]], 0)
        step = (1 - (1 - _LOOP_GAIN) ** returned.sum()) * (
            common - common.clip(-_LOOP_SLACK_M, _LOOP_SLACK_M)
        )
        recent = local[table["seen_s"][local] >= time_s - _AWAY_S]
        table["center"][recent] -= step
        table["view_center"][recent] -= step
        self._tracks.refile(recent)
        self.drift_m = self.drift_m + step
        return step

    def _absorb(
        self, rows: np.ndarray, centers: np.ndarray, fruits: Fruits, seen: np.ndarray, sight: Sight
    ) -> None:
        table, locations, rotation = self._tracks.table, fruits.locations, sight.pose[:3, :3]
        lines = locations.centers_m[seen] @ rotation.T
        lines /= np.linalg.norm(lines, axis=1, keepdims=True)
        self._fuse_centers(
            rows, centers, rotation @ locations.covariances_m2[seen] @ rotation.T, lines
        )
        self._tracks.refile(rows)
        weights = locations.diameter_stds_m[seen] ** -2
        table["diameter_weight"][rows] = totals = (
            table["diameter_weight"][rows] * (1 - 1 / _MEMORY) + weights
        )
        averaged = {
            "diameter": locations.diameters_m,
            "blush": fruits.blush_fractions,
            "score": fruits.detections.scores,
        }
        for name, values in averaged.items():
            table[name][rows] += (values[seen] - table[name][rows]) * weights / totals
        # A majority vote, so that one odd frame does not make a fruit ripe.
        labels, leads = np.array(fruits.detections.labels, object)[seen], table["label_lead"][rows]
        table["label"][rows] = held = np.where(leads > 0, table["label"][rows], labels)
        table["label_lead"][rows] = (leads + np.where(held == labels, 1, -1)).clip(max=_MEMORY)
        table["misses"][rows], table["seen_s"][rows] = 0, sight.time_s
        table["sightings"][rows] += 1
        self.confirmed_count += int(
            (table["sightings"][rows] == self._options.confirm_sightings).sum()
        )

    def _fuse_centers(
        self, rows: np.ndarray, centers: np.ndarray, covariances: np.ndarray, lines: np.ndarray
    ) -> None:
        table = self._tracks.table
        fuse_centers(
            rows,
            (centers, covariances, lines),
            (table["center"], table["covariance"], table["motion"], table["surprises"]),
            (
                table["view_count"],
                table["view_direction"],
                table["view_center"],
                table["view_information"],
            ),
        )

    def _missing(self, unseen: np.ndarray, fruits: Fruits, sight: Sight) -> np.ndarray:
        """Count a miss for each track that should have been seen; return those with too many."""
        table = self._tracks.table
        optical = sight.to_optical(table["center"][unseen] + self.drift_m)
        in_view, pixels = project_in_view(sight.camera, optical)
        rows, z_m = unseen[in_view], optical[in_view, 2]
        through, uncovered = expectations(
            sight.depth_m, sight.camera, pixels, z_m, table["diameter"][rows] / 2
        )
        # A model overlooks far fruit, and one that it found but could not place is still there.
        overlooked = uncovered & (z_m < self._max_range_m / 2)
        boxes = np.delete(fruits.detections.boxes_xyxy, fruits.locations.located, 0)[:, None]
        overlooked &= ~((pixels >= boxes[..., :2]) & (pixels < boxes[..., 2:])).all(2).any(0)
        table["misses"][rows] += np.where(through, 1, _UNDETECTED_MISS * overlooked)
        limits = np.where(
            table["sightings"][rows] >= self._options.confirm_sightings,
            self._options.drop_misses,
            1,
        )
        return rows[table["misses"][rows] >= limits]

    def _doubles(self, seen: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        """Of two tracks that have come to overlap, the one with fewer sightings."""
        table = self._tracks.table
        others, distances = self._nearest(
            table["center"][seen], table["diameter"][seen] / 2, unseen
        )
        seen, others = seen[distances < _SAME], others[distances < _SAME]
        return np.where(table["sightings"][seen] > table["sightings"][others], others, seen)

    def _drop(self, rows: np.ndarray) -> None:
        self.confirmed_count -= int(
            (self._tracks.table["sightings"][rows] >= self._options.confirm_sightings).sum()
        )
        self._tracks.remove(rows)

    def _confirmed(self, rows: np.ndarray) -> MappedFruits:
        table = self._tracks.table
        rows = rows[table["sightings"][rows] >= self._options.confirm_sightings]
        rows = rows[np.argsort(table["id"][rows])]
        return MappedFruits(
            table["id"][rows],
            table["label"][rows],
            table["center"][rows] + self.drift_m,
            table["covariance"][rows] + table["motion"][rows],
            table["diameter"][rows],
            table["blush"][rows],
            table["score"][rows],
            table["sightings"][rows],
        )
