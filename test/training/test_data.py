from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import REPOSITORY

from orchard_perception.inference.inputs import encode_depth
from orchard_perception.records.errors import InputError
from orchard_perception.records.mask import Mask
from orchard_perception.records.yaml_files import read_yaml
from orchard_perception.training import batches as batching
from orchard_perception.training.augment import affine_crop
from orchard_perception.training.batches import Batches
from orchard_perception.training.dataset import read_datasets
from orchard_perception.training.feeding import Feeder
from orchard_perception.training.recipe import Recipe
from orchard_perception.training.samples import Dataset


def first_labels(discs, text):
    (discs / "labels" / "train" / "0.txt").write_bytes(text.encode())
    return read_datasets([discs], "train").images[0]


@pytest.mark.parametrize(
    "text",
    ["0 0.5 0.4 0.2 0.4", "\ufeff0\t0.5  0.4 0.2 0.4 \r\n\r\n", "0 0.4 0.2 0.6 0.3 0.5 0.6\n"],
)
def test_a_box_reads_the_same_however_it_is_saved(discs, text):
    assert first_labels(discs, text).unit_boxes_xyxy == pytest.approx(
        np.array([[0.4, 0.2, 0.6, 0.6]])
    )


@pytest.mark.parametrize(
    "line", ["1 .5 .5 .1 .1", "0 32 32 9 9", "0 0,5 0,5 0,1 0,1", "0 .5 .5 .1", "0 nan .5 .1 .1"]
)
def test_a_bad_label_is_named(discs, line):
    with pytest.raises(InputError, match=r"0\.txt, line 2"):
        first_labels(discs, f"0 .5 .5 .1 .1\n{line}")


def test_boxes_follow_their_fruit_through_any_crop(discs):
    rng, dataset, checked = np.random.default_rng(0), read_datasets([discs], "train"), 0
    for image in dataset.images * 4:
        zoom = rng.uniform(0.8, 3)
        crop = affine_crop(rng, image.load(dataset.classes), (200, 160), zoom, 45)
        for box in crop.boxes_xyxy:
            red = crop.color[..., 0].astype(int) - crop.color[..., 1] > 127
            assert Mask.trimmed(red).box_xyxy == pytest.approx(tuple(box), abs=1.2 * zoom + 0.5)
            checked += 1
    assert checked > 50


@pytest.mark.parametrize("name", ["yolofuse", "yolofuse_paper", "orchardnet"])
def test_the_committed_recipes_give_batches_that_depend_on_the_step_alone(discs, name):
    values = read_yaml(REPOSITORY / "config" / "recipes" / f"{name}.yaml")
    values["augmentation"]["simulated_scenes"] = 2
    images = read_datasets([discs], "train").images
    apples = Dataset(("apple",), [replace(i, labels=("apple",)) for i in images])
    batches = Batches(apples, Recipe.checked(values))
    first, other, again = (batches.at(step, 160) for step in (3, 4, 3))
    assert np.array_equal(first.color, again.color) and np.array_equal(first.depth, again.depth)
    assert not np.array_equal(first.color, other.color)
    assert len(first.targets) and first.depth.any() == (name != "orchardnet")
    assert len(first.masks) == len(first.targets) * (name == "orchardnet")


def test_a_large_set_is_gone_through_with_few_photos_loaded_for_each_step(discs, monkeypatch):
    monkeypatch.setattr(batching, "_POOL_PIXELS", 30 * 64**2)
    dataset, loaded = read_datasets([discs], "train"), []
    dataset = replace(dataset, images=dataset.images * 6)
    load = Batches._load
    monkeypatch.setattr(Batches, "_load", lambda self, i: loaded.append(i) or load(self, i))
    batches = Batches(dataset, Recipe(input_px=64, batch_size=4))
    for step in range(100):
        batches.at(step, 64)
    assert len(set(loaded)) == 96 and len(loaded) < 180


def test_real_depth_reaches_the_batches_in_its_fruits_place(discs):
    (discs / "depth" / "train").mkdir(parents=True)
    for file in (discs / "images" / "train").iterdir():
        depth_mm = np.where(cv2.imread(str(file))[..., 2] > 0, 500, 2000).astype(np.uint16)
        cv2.imwrite(str(discs / "depth" / "train" / file.name), depth_mm)
    recipe = Recipe(input_px=64, augmentation={"depth_share": 0.1, "hue": 0, "saturation": 0})
    batch = Batches(read_datasets([discs], "train", with_depth=True), recipe).at(0, 64)
    color = batch.color[: len(batch.depth)].astype(int)
    on_fruit = batch.depth[(color[..., 0] - color[..., 1] > 100) & (batch.depth > 0)]
    assert len(batch.depth) == 6
    assert np.median(on_fruit) == pytest.approx(encode_depth(np.array([0.5]))[0], abs=1)


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_made_ahead_are_the_ones_asked_for(discs, workers):
    batches = Batches(read_datasets([discs], "train"), Recipe(input_px=64, batch_size=2))
    with closing(Feeder(batches.at, workers, 2)) as feeder:
        for asked in ((1, 64), (3, 64), (5, 96), (0, 96)):
            assert np.array_equal(feeder.at(*asked).color, batches.at(*asked).color)
