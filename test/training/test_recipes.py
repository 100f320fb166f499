import pytest
import torch
from support import REPOSITORY

from orchard_perception.records.errors import OrchardError
from orchard_perception.records.yaml_files import read_yaml
from orchard_perception.training.recipe import Recipe
from orchard_perception.training.trainer import learning_rate
from orchard_perception.training.yolofuse_loss import complete_iou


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
