import json

import numpy as np
import pytest
from support import full

from orchard_perception.api import Mask, OrchardError
from orchard_perception.records.rle import encode_rle
from orchard_perception.training.dataset import read_datasets

BLOCK = Mask(8, 16, np.ones((24, 32), bool))
HALF = Mask(8, 16, np.ones((24, 16), bool))
POLYGON = [[8, 16, 40, 16, 40, 40, 8, 40]]


def read(discs, image=(), encoding="utf-8", **label):
    coco = {
        "categories": [{"id": 0, "name": "all"}, {"id": 7, "name": "äpple "}],
        "images": [{"id": 3, "file_name": "images/train/0.png", "width": 64, "height": 64}],
        "annotations": [{"image_id": 3, "category_id": 7, "bbox": [8, 16, 32, 24]} | label],
    }
    coco["images"][0].update(image)
    (discs / "val.json").write_text(json.dumps(coco, ensure_ascii=False), encoding)
    dataset = read_datasets([discs], "val")
    return dataset, dataset.images[0].load(dataset.classes)


@pytest.mark.parametrize(
    "changes",
    [
        {"segmentation": POLYGON},
        {"segmentation": POLYGON, "encoding": "utf-16", "bbox": None},
        {"segmentation": POLYGON, "encoding": "utf-8-sig", "image_id": "3"},
        {
            "segmentation": encode_rle(BLOCK, (64, 64)),
            "image": {"file_name": "images\\train\\0.png"},
        },
        {"segmentation": {"size": [64, 64], "counts": [528, *[24, 40] * 31, 24, 1560]}},
    ],
)
def test_a_mask_reads_the_same_however_it_is_saved(discs, changes):
    dataset, sample = read(discs, **changes)
    assert dataset.classes == ("äpple",) and sample.boxes_xyxy.tolist() == [[8, 16, 40, 40]]
    assert np.array_equal(full(sample.masks[0], (64, 64)), full(BLOCK, (64, 64)))


@pytest.mark.parametrize("segmentation", [None, [], [[]]])
def test_boxes_alone_have_no_masks(discs, segmentation):
    dataset, sample = read(discs, segmentation=segmentation)
    assert len(sample.boxes_xyxy) == 1 and not sample.masks
    assert not dataset.has_masks


@pytest.mark.parametrize(
    "label",
    [
        {"segmentation": POLYGON, "visible_mask": encode_rle(HALF, (64, 64))},
        {"segmentation": POLYGON, "inmodal_seg": [[8, 16, 24, 16, 24, 40, 8, 40]]},
        {"segmentation": encode_rle(HALF, (64, 64)), "amodal_segmentation": POLYGON},
    ],
)
def test_amodal_labels_give_both_masks_and_the_visible_parts_box(discs, label):
    _, sample = read(discs, **label)
    assert (sample.masks[0].box_xyxy, sample.wholes[0].box_xyxy) == (HALF.box_xyxy, BLOCK.box_xyxy)
    assert sample.boxes_xyxy.tolist() == [[8, 16, 24, 40]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"bbox": [1, 2, 3]}, "line 1: bbox"),
        ({"bbox": [9, 9, -3, 3]}, "negative"),
        ({"category_id": 8}, "not listed"),
        ({"segmentation": [[1, 2, 3]]}, "odd count"),
        ({"segmentation": {"size": [64, 64], "counts": [5]}}, "do not add up"),
        ({"segmentation": encode_rle(BLOCK, (64, 48))}, "not the image's"),
        ({"image": {"width": 128}}, r"labels are for \(128, 64\)"),
        ({"image": {"file_name": "absent.png"}}, "is missing"),
        ({"encoding": "cp1252"}, "can't decode"),
        ({"bbox": [70, 9, 3, 3]}, "outside its image"),
    ],
)
def test_a_mistake_is_named(discs, changes, cause):
    with pytest.raises(OrchardError, match=cause):
        read(discs, **changes)
