import json
from dataclasses import replace

import numpy as np
import pytest
from support import DATA, needs_data, orchard

from orchard_perception.api import Detections, Mask
from orchard_perception.training.coco_scores import Matches
from orchard_perception.training.pixel_scores import Confusion


def boxes(lefts, scores):
    return Detections([(x, 0, x + 10, 10) for x in lefts], scores, ("apple",) * len(lefts))


def test_box_scores_of_a_case_worked_by_hand():
    scores = Matches(
        [(boxes([0, 20], [1, 1]), boxes([0, 50, 60, 20], [0.9, 0.8, 0.7, 0.2]), (99, 99))]
    ).figures(0.5)
    assert scores["AP50"] == pytest.approx((51 + 50 * 0.5) / 101)
    assert (scores["precision"], scores["recall"], scores["F1"]) == pytest.approx((1 / 3, 0.5, 0.4))


def test_the_best_threshold_lies_midway_in_the_gap_and_faults_are_those_at_a_threshold():
    matches = Matches([(boxes([0, 20], [1, 1]), boxes([0, 20, 50], [0.9, 0.6, 0.295]), (99, 99))])
    assert matches.best_score() == 0.45
    assert [each[:, 0].tolist() for each in matches.faults(0, 0.7)] == [[20], []]
    assert [each[:, 0].tolist() for each in matches.faults(0, 0.2)] == [[], [50]]


def test_mask_scores_see_what_box_scores_do_not():
    upper = np.tri(10, k=-1, dtype=bool)
    truth, found = (replace(boxes([0], [1]), masks=[Mask(0, 0, m)]) for m in (upper, ~upper))
    for guess, kind, expected in ((found, "bbox", 1), (found, "segm", 0), (truth, "segm", 1)):
        assert Matches([(truth, guess, (99, 99))], kind).figures(0.5)["AP"] == pytest.approx(
            expected
        )


def test_the_small_subset_leaves_larger_fruit_out():
    truth = Detections([(0, 0, 10, 10), (20, 20, 70, 70)], [1, 1], ("apple",) * 2)
    results = [(truth, boxes([0], [1]), (99, 99))]
    assert Matches(results).figures(0.5)["recall"] == 0.5
    assert Matches(results, largest_px=32**2).figures(0.5)["AP"] == pytest.approx(1)
    assert Matches(results, largest_px=5).figures(0.5) == {}


def test_pixel_scores_of_a_case_worked_by_hand():
    confusion = Confusion(3)
    confusion.add(np.array([0, 0, 1, 1, 1, -1]), np.array([0, 1, 1, 1, 0, 2]))
    assert confusion.ious == pytest.approx([1 / 3, 1 / 2, np.nan], nan_ok=True)
    assert confusion.accuracy == 0.6


def test_finding_nothing_scores_zero():
    assert set(Matches([(boxes([0], [1]), boxes([], []), (99, 99))]).figures(0.5).values()) == {0}


def test_position_scores_see_an_error_and_a_missed_fruit(wall_bag, tmp_path):
    lines = [json.loads(line) for line in (wall_bag / "truth.jsonl").read_text().splitlines()]
    for line in lines:
        for fruit in line["fruits"]:
            fruit["center_m"][0] += 0.02
        line["fruits"] += [fruit | {"box_xyxy": [-9, -9, -1, -1]} for fruit in line["fruits"]]
    (tmp_path / "wrong.jsonl").write_text("\n".join(map(json.dumps, lines)))
    orchard(
        "evaluate",
        "--data",
        wall_bag,
        "--detections",
        wall_bag / "truth.jsonl",
        "--truth",
        tmp_path / "wrong.jsonl",
        "--out",
        tmp_path,
    )
    bands = json.loads((tmp_path / "scores.json").read_text())
    assert bands["apple"]["center_median_mm"] == pytest.approx(20, abs=0.5)
    assert bands["apple"]["placed"] == pytest.approx(0.5, abs=0.03)
    assert bands["apple"]["in_95_ellipsoid"] < 0.05
    assert {"90% to 100% visible", "0.75 to 1.0 m"} <= set(bands)
    assert (tmp_path / "scores.html").read_text().count("<svg") == 3


@needs_data
def test_real_sizes_against_callipers(tmp_path):
    labels = DATA / "kinect-apples" / "labels.jsonl"
    orchard(
        "evaluate",
        "--data",
        labels.with_name("bag"),
        "--truth",
        labels,
        "--detections",
        labels,
        "--camera",
        "azure_kinect",
        "--out",
        tmp_path,
    )
    bands = json.loads((tmp_path / "scores.json").read_text())
    assert bands["apple"]["placed"] >= 0.95 and bands["apple"]["diameter_correlation"] >= 0.7
    assert bands["apple"]["diameter_error_mm"] <= 4.2
    assert bands["ball"]["placed"] == 1 and bands["ball"]["diameter_error_mm"] <= 3
