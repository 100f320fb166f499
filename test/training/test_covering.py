import cv2
import numpy as np
import pytest
from support import full

from orchard_perception.api import Detections, Mask
from orchard_perception.training.augment import affine_crop
from orchard_perception.training.covering import cover_fruit, cut_covers, with_wholes
from orchard_perception.training.outline_scores import OutlineScores
from orchard_perception.training.samples import Sample

SIZE = (240, 200)


def red(color):
    return color[..., 0] > 127


@pytest.fixture
def photo():
    """Leaves, two whole fruit, one that the edge cuts and one that is half hidden."""
    color = np.zeros((*SIZE[::-1], 3), np.uint8)
    for x in range(20, 240, 40):
        for y in (130, 175):
            cv2.ellipse(color, ((x, y), (22, 38), x), (0, 160, 0), -1)
    masks = []
    for center, arc in (((50, 50), 360), ((100, 60), 360), ((232, 50), 360), ((165, 50), 200)):
        drawn = cv2.ellipse(np.zeros(SIZE[::-1], np.uint8), center, (20, 20), 0, 0, arc, 1, -1)
        color[drawn > 0] = 255, 0, 0
        masks.append(Mask.trimmed(drawn))
    boxes = np.array([mask.box_xyxy for mask in masks], float)
    return with_wholes(Sample(color, boxes, np.zeros(4, int), masks=tuple(masks)))


def test_only_round_fruit_clear_of_the_edge_count_as_whole(photo):
    assert [whole is not None for whole in photo.wholes] == [True, True, False, False]


def test_masks_follow_their_fruit_through_crops_and_covers(photo):
    rng, hidden = np.random.default_rng(0), []
    covers, before = cut_covers(rng, photo), photo.color.copy()
    assert {cover.class_id for cover in covers} == {None, 0}
    for _ in range(40):
        tile = affine_crop(rng, photo, (400, 400), rng.uniform(0.8, 1.2), 20)
        tile = cover_fruit(rng, tile, covers, 1)
        owners = sum(full(mask, (400, 400)).astype(int) for mask in tile.masks)
        assert owners.max() == 1 and np.sum((owners > 0) != red(tile.color)) < 0.04 * owners.sum()
        for box, mask, whole in zip(tile.boxes_xyxy, tile.masks, tile.wholes, strict=True):
            if whole:
                assert box == pytest.approx(mask.box_xyxy, abs=2)
                assert whole.over(mask.box_xyxy)[mask.pixels].all()
                hidden.append(1 - mask.area_px / whole.area_px)
    assert np.array_equal(photo.color, before)
    assert max(hidden) <= 0.75 and np.mean(np.array(hidden) > 0.2) > 0.25


def test_the_outline_score_rewards_the_whole_fruit_and_not_its_visible_part(photo):
    def score(guess):
        def detect(color):
            seen = [Mask.trimmed(red(color) & full(w, SIZE)) for w in photo.wholes[:2]]
            boxes = [mask.box_xyxy for mask in seen]
            return Detections(boxes, [1, 1], ("apple",) * 2, seen, guess or seen)

        scores = OutlineScores(detect, 0.5)
        for _ in range(5):
            scores.add(photo)
        return scores.figures()["outline IoU"], scores.figures()["outline AP50"]

    assert score(photo.wholes[:2]) == pytest.approx((1, 1)) and 0.4 < score(None)[0] < 0.8
    assert score([whole.moved(200, 0) for whole in photo.wholes[:2]]) == (0, 0)
