from dataclasses import replace

import numpy as np
import pytest
from support import PINHOLE, balls_frame, detections_of, tf_message

from orchard_perception.api import OrchardError, Origin, Pipeline, Settings
from orchard_perception.frames.transforms import Transforms
from orchard_perception.pipeline.harvest import Harvest

AHEAD = (0, 0, 0.7)


class Rig:
    """A fixed camera, whose optical frame is the target frame."""

    def __init__(self, centers=(AHEAD,), diameters=None, **settings):
        self.frame, masks = balls_frame(PINHOLE, centers, diameters or [0.07] * len(centers))
        self.fruits = Pipeline().process(self.frame, detections_of(masks, "apple"))
        self.transforms, self.now_s, self.stamp_ns = Transforms(), 0.0, 0
        self.transforms.add(tf_message("odom", "camera", 0), is_static=True)
        settings = Settings(target_frame="odom", **settings)
        self.harvest = Harvest(settings, self.transforms, lambda: self.now_s)

    def look(self, times=3, cover=None, cover_m=0.0, source="one"):
        depth = self.frame.depth_m.copy()
        depth[cover or np.s_[:0]] = cover_m
        for _ in range(times):
            self.stamp_ns += 10**8
            fruits = replace(self.fruits, origin=Origin(source, self.stamp_ns, "camera"))
            self.harvest.observe(fruits, depth, PINHOLE)
        return self.harvest.picks()

    def next_id(self):
        picks = self.harvest.next_pick()
        return picks and picks.fruits.ids[0]


def test_a_free_fruit_is_approached_straight():
    picks = Rig().look()
    assert (picks.statuses, picks.grades) == (("pickable",), ("medium",))
    assert picks.directions[0] == pytest.approx((0, 0, 1), abs=0.01)
    assert picks.pregrasps_m[0] == pytest.approx((0, 0, 0.7 - 0.035 - 0.12), abs=0.002)


@pytest.mark.parametrize("edge_px", [275, 285, 295])
def test_the_way_leans_away_from_a_board_and_its_clearance_is_true(edge_px):
    picks = Rig().look(cover=np.s_[:, :edge_px], cover_m=0.6)
    assert picks.statuses == ("pickable",) and picks.directions[0, 0] < -0.1
    # The board and the unseen space behind it, by brute force.
    x, y, z = np.meshgrid(
        np.arange(edge_px - 60, edge_px) - 319.5, np.arange(-99, 100), np.arange(0.6, 0.8, 0.001)
    )
    offsets = np.stack([x * z / 600, y * z / 600, z], -1).reshape(-1, 3) - AHEAD
    along = -offsets @ picks.directions[0]
    room = np.sqrt((offsets**2).sum(1) - along**2)[(along > 0) & (along < 0.155)].min() - 0.03
    assert min(room, 0.02) - 0.012 <= picks.clearances_m[0] <= room


def test_the_space_behind_a_leaf_is_not_free():
    assert Rig().look(cover=np.s_[:, :335], cover_m=0.3).statuses == ("blocked",)


def test_space_without_readings_is_not_free():
    assert Rig(gripper={"radius_m": 0.055}).look().statuses == ("pickable",)
    assert Rig(gripper={"radius_m": 0.055}).look(cover=np.s_[:, :290]).statuses == ("blocked",)


def test_space_outside_the_image_is_not_free():
    assert Rig([(0.35, 0, 0.7)]).look().statuses == ("blocked",)


def test_space_seen_free_outlives_a_shadow_but_not_an_obstacle_or_its_lifetime():
    rig = Rig(picking={"free_space_s": 1})
    rig.look()
    assert rig.look(cover=np.s_[:, :335], cover_m=0.3).statuses == ("pickable",)
    assert rig.look(12, cover=np.s_[:, :335], cover_m=0.3).statuses == ("blocked",)
    rig.look()
    assert rig.look(1, cover=np.s_[:], cover_m=0.6).statuses == ("blocked",)


def test_views_that_each_see_half_of_a_way_add_up():
    rig = Rig(gripper={"max_angle_deg": 10})
    assert rig.look(cover=np.s_[:, :320], cover_m=0.3).statuses == ("blocked",)
    assert rig.look(1, cover=np.s_[:, 330:], cover_m=0.3).statuses == ("pickable",)


def test_a_twig_thinner_than_the_lattice_blocks_even_once_it_is_hidden():
    rig = Rig(gripper={"max_angle_deg": 0})
    assert rig.look().statuses == ("pickable",)
    assert rig.look(1, cover=np.s_[:, 323:325], cover_m=0.6).statuses == ("blocked",)
    assert rig.look(1, cover=np.s_[:, 300:340], cover_m=0.3).statuses == ("blocked",)


def test_the_obstacle_cloud_has_neither_the_fruit_nor_the_robot():
    rig = Rig()
    rig.look(cover=np.s_[400:], cover_m=0.1)
    assert rig.harvest.obstacle_cloud()[:, 2] == pytest.approx(3.5)
    rig.look(cover=np.s_[400:], cover_m=0.3)
    assert rig.harvest.obstacle_cloud()[:, 2].min() == pytest.approx(0.3)


def test_a_gripper_on_its_own_frame_does_not_block_the_way_it_takes():
    rig = Rig(gripper={"frame": "tool"})
    rig.transforms.add(tf_message("odom", "tool", 0, (0, 0, 0.5)), is_static=True)
    rig.look()
    assert rig.look(cover=np.s_[200:280, 280:360], cover_m=0.6).statuses == ("pickable",)


@pytest.mark.parametrize(
    ("picking", "status"),
    [
        ({"max_reach_m": 0.6}, "out_of_reach"),
        ({"min_diameter_m": 0.075}, "too_small"),
        ({"max_std_m": 0.0002}, "too_uncertain"),
    ],
)
def test_each_refusal_has_its_name(picking, status):
    rig = Rig(picking=picking)
    assert rig.look().statuses == (status,) and rig.next_id() is None


def test_blush_decides_grade_and_ripeness():
    grades = {
        "grade_names": ["extra", "plain"],
        "grade_diameters_m": [0.06, 0.06],
        "grade_blushes": [0.7, 0],
    }
    rig = Rig(picking={"min_blush": 0.5, **grades})
    assert rig.look().grades == ("extra",)
    rig.fruits = replace(rig.fruits, blush_fractions=np.zeros(1))
    picks = rig.look(10)
    assert (picks.grades, picks.statuses) == (("plain",), ("too_green",))


def test_picks_go_front_first_and_then_by_least_travel():
    centers = [(0, 0, 0.9), (0.25, 0, 0.7), (-0.22, 0.1, 0.72), (0.1, -0.1, 0.7)]
    assert Rig(centers).look().fruits.centers_m == pytest.approx(
        np.array(centers)[[3, 1, 2, 0]], abs=0.002
    )


def test_a_reservation_is_exclusive_until_it_expires():
    rig = Rig([(-0.1, 0, 0.7), (0.1, 0, 0.7)])
    rig.look()
    assert {rig.next_id(), rig.next_id()} == {1, 2} and rig.next_id() is None
    rig.now_s = 31
    assert rig.next_id() in (1, 2)


@pytest.mark.parametrize(("outcome", "attempts"), [("missed", 2), ("unreachable", 1)])
def test_retries_are_limited(outcome, attempts):
    rig = Rig()
    for _ in range(attempts):
        rig.look()
        rig.harvest.report_pick(rig.next_id(), outcome)
    assert rig.look().statuses == ("given_up",)


def test_a_new_id_gives_no_new_attempts():
    rig = Rig()
    rig.look()
    rig.harvest.report_pick(rig.next_id(), "unreachable")
    rig.harvest.map.remove(1)
    picks = rig.look()
    assert (picks.fruits.ids.tolist(), picks.statuses) == ([2], ("given_up",))


def test_a_doubtful_detection_is_mapped_but_not_picked():
    rig = Rig()
    rig.fruits.detections.scores[:] = 0.35
    assert rig.look().statuses == ("too_uncertain",)


def test_a_picked_fruit_leaves_the_map_and_bad_reports_are_refused():
    rig = Rig()
    rig.look()
    with pytest.raises(OrchardError, match="unknown outcome"):
        rig.harvest.report_pick(1, "eaten")
    rig.harvest.report_pick(rig.next_id(), "picked")
    assert not len(rig.harvest.nearby())
    with pytest.raises(OrchardError, match="no fruit has the id 1"):
        rig.harvest.report_pick(1, "picked")


def test_a_frozen_camera_confirms_nothing():
    rig = Rig()
    rig.look(2)
    rig.stamp_ns -= 10**8
    with pytest.raises(OrchardError, match="does not advance"):
        rig.look(1)
    assert not len(rig.harvest.nearby())


def test_time_running_backwards_resets_the_map_but_a_second_camera_does_not():
    rig = Rig()
    rig.look()
    rig.stamp_ns = 0
    assert rig.look(1, source="two").fruits.sightings.tolist() == [4]
    assert rig.look().fruits.ids.tolist() == [2] and rig.harvest.resets == 1


def test_only_wanted_classes_are_picked_and_one_odd_frame_changes_no_class():
    rig = Rig(picking={"labels": ["Ripe"]})

    def look_at(label, times):
        detections = replace(rig.fruits.detections, labels=(label,))
        rig.fruits = replace(rig.fruits, detections=detections)
        return rig.look(times).statuses

    assert look_at("unripe", 4) == look_at("ripe", 1) == ("other_class",)
    assert rig.next_id() is None
    assert look_at("ripe", 4) == ("pickable",)
