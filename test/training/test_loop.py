import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from support import REPOSITORY, orchard

from orchard_perception.api import Settings
from orchard_perception.inference.models import shipped_weights
from orchard_perception.inference.weights import Weights
from orchard_perception.records.errors import InputError, OrchardError
from orchard_perception.records.names import MODELS
from orchard_perception.records.yaml_files import read_yaml
from orchard_perception.training import loop
from orchard_perception.training.cross_validation import cross_validate
from orchard_perception.training.dataset import read_datasets
from orchard_perception.training.recipe import Recipe
from orchard_perception.training.samples import Dataset, LabelledImage
from orchard_perception.training.trainer import learning_rate
from orchard_perception.training.yolofuse_loss import complete_iou

TINY = {
    "input_px": 64,
    "crop_px": 64,
    "batch_size": 8,
    "epochs": 2,
    "augmentation": {"mosaic_share": 0},
}


def train(discs, folder, report=lambda *_: None, budget_s=math.inf, **changes):
    dataset = read_datasets([discs], "train")
    return Weights.load(
        loop.train(dataset, Recipe(**TINY | changes), folder, report, budget_s, "cpu")
    )


@pytest.mark.parametrize("model", MODELS)
def test_the_command_learns_and_its_weights_run_on_the_default_engine(discs, tmp_path, model):
    recipe = TINY | {
        "epochs": 45 if model == "swin_mask_rcnn" else 90,
        "learning_rate": 0.002,
        "warmup_share": 0.1,
    }
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    trained = orchard(
        "train",
        "--model",
        model,
        "--data",
        discs,
        "--recipe",
        tmp_path / "recipe.yaml",
        "--out",
        tmp_path,
    )
    assert trained.returncode == 0, trained.stderr
    orchard(
        "evaluate",
        "--model",
        model,
        "--data",
        discs,
        "--weights",
        tmp_path / "weights.safetensors",
        "--out",
        tmp_path,
    )
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["AP50"] > 0.7 and scores["mask AP50"] > 0.7


@pytest.mark.parametrize("model", MODELS)
def test_a_killed_run_resumes_to_the_same_weights(discs, tmp_path, monkeypatch, model):
    def die(progress, _):
        if progress >= 0.5:
            raise KeyboardInterrupt

    whole, steps = train(discs, tmp_path / "whole", model=model), []
    monkeypatch.setattr(loop, "_SAVE_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        train(discs, tmp_path / "killed", die, model=model)
    resumed = train(
        discs, tmp_path / "killed", lambda progress, _: steps.append(progress), model=model
    )
    assert steps == [0.5, 0.75] and resumed.digest == whole.digest
    with pytest.raises(InputError, match="another recipe"):
        train(discs, tmp_path / "killed", seed=1)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"pretrained": True}, "no pretrained backbone"),
        ({"model": "orchardnet", "architecture": {"alpha": 0.1}}, "unknown setting 'alpha'"),
    ],
)
def test_a_recipe_may_not_ask_for_what_another_model_has(values, cause):
    with pytest.raises(OrchardError, match=cause):
        Recipe.checked(values)


def test_a_time_budget_ends_the_run(discs, tmp_path):
    assert train(discs, tmp_path, budget_s=1e-6, epochs=1000).card.training["steps"] == 1


def test_the_default_schedule_is_the_papers():
    assert [learning_rate(Recipe(), at) for at in (0, 0.01, 1)] == pytest.approx([1e-5, 3e-4, 1e-5])


def test_complete_iou_of_two_squares_half_a_side_apart():
    size = torch.tensor([[2.0, 2]])
    overlap = complete_iou(torch.zeros(1, 2), size, torch.tensor([[1.0, 0]]), size)
    assert overlap.item() == pytest.approx(1 / 3 - 1 / 13)


@pytest.mark.parametrize(
    "path", sorted((REPOSITORY / "config" / "recipes").iterdir()), ids=lambda p: p.stem
)
def test_each_recipe_is_valid_and_of_its_model(path):
    assert path.stem.startswith(Recipe.checked(read_yaml(path)).model)


def test_a_checkpoint_of_the_first_release_still_belongs_to_its_run():
    image = LabelledImage(Path("a.jpg"), ("apple",), np.array([[0, 0, 0.5, 0.5]]))
    dataset, recipe = Dataset(("apple",), [image]), Recipe(model="orchardnet", seed=3)
    written = "98cf62c3074e501165f65e7f067f67e389b47fb053e63a677a7b45ec8f052b31"
    assert loop._fingerprint(dataset, recipe, None) == written
    assert (
        loop._fingerprint(dataset, recipe.model_copy(update={"optimizer": "sgd"}), None) != written
    )


def test_cross_validation_scores_each_image_once_and_never_trains_on_it(discs, tmp_path):
    dataset, trained_on = read_datasets([discs], "train"), []

    def remember(part, _):
        trained_on.extend(image.path for image in part.images)
        return shipped_weights("dabamnet")

    settings = Settings(model="dabamnet", engine="eager", input_px=64)
    rows = cross_validate(dataset, 4, settings, remember)
    assert sorted(trained_on) == sorted(3 * [image.path for image in dataset.images])
    accuracies = [rows[f"fold-{number}"]["pixel accuracy"] for number in range(1, 5)]
    assert rows["mean"]["pixel accuracy"] == pytest.approx(np.mean(accuracies))


def test_a_run_may_start_from_weights_with_other_classes(discs, tmp_path):
    start, dataset = Weights.load(shipped_weights("dabamnet")), read_datasets([discs], "train")
    recipe = Recipe(**TINY, model="dabamnet", optimizer="nadam", learning_rate=1e-5)
    dataset = Dataset(("disc", "ring"), dataset.images)
    new = Weights.load(loop.train(dataset, recipe, tmp_path, lambda *_: None, start=start))
    kernel = "late.0.entry.conv.weight"
    assert np.abs(new.tensors[kernel] - start.tensors[kernel]).max() <= 1
    assert len(new.tensors["head.1.bias"]) == 3
