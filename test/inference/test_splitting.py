import cv2
import numpy as np
import pytest

from orchard_perception.inference.regions import masks_of
from orchard_perception.inference.splitting import split
from orchard_perception.records.architecture import MASK_WINDOW
from orchard_perception.records.mask import Mask
from orchard_perception.training.mask_rcnn_loss import in_window
from orchard_perception.training.outline_scores import mask_iou


def disc(x, y, radius):
    return cv2.circle(np.zeros((100, 100), np.uint8), (round(x), round(y)), radius, 1, -1) > 0


@pytest.mark.parametrize("seed", range(20))
def test_touching_fruit_are_split_at_their_neck(seed):
    rng = np.random.default_rng(seed)
    radius, turn = int(rng.integers(7, 17)), rng.uniform(0, 7)
    x, y = 50 + 1.6 * radius * np.array([np.cos(turn), np.sin(turn)])
    one, other = disc(50, 50, radius), disc(x, y, radius)
    owners = split(one | other, None)
    assert owners.max() == 2
    assert (owners[one & ~other] == owners[50, 50]).mean() > 0.97
    assert (owners[other & ~one] != owners[50, 50]).mean() > 0.97


def test_a_fruit_behind_another_is_told_apart_by_depth_alone():
    front, back = disc(45, 50, 15), disc(57, 50, 15)
    assert split(front | back, None).max() == 1
    owners = split(front | back, np.where(front, 1.0, np.where(back, 1.08, np.nan)))
    assert set(owners[front]) == {1} and (owners[back & ~front] == 2).mean() > 0.95


def test_both_sides_of_a_twig_are_one_fruit():
    skin = disc(50, 50, 15)
    skin[:, 50:53] = False
    assert set(split(skin, np.ones((100, 100)))[skin]) == {1}


@pytest.mark.parametrize("seed", range(10))
def test_a_mask_comes_back_from_its_window_where_it_was(seed):
    rng = np.random.default_rng(seed)
    mask = Mask.trimmed(disc(*rng.uniform(30, 70, 2), int(rng.integers(8, 20))))
    box = np.array(mask.box_xyxy, float)
    half = MASK_WINDOW * (box[2] - box[0]) / 2 * np.array([-1, -1, 1, 1])
    logits = in_window(mask, np.tile(box[:2] + box[2:], 2) / 2 + half, 32) - np.float32(0.5)
    (seen,), (whole,) = masks_of(np.array([[logits, logits]]), box[None], np.ones(2), (100, 100))
    assert min(mask_iou(seen, mask), mask_iou(whole, mask)) > 0.96
