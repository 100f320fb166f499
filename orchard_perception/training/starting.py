"""The network that a run starts with."""

import numpy as np
import torch
from torch import Tensor, nn

from orchard_perception.inference.inputs import fit
from orchard_perception.inference.models import build_network
from orchard_perception.inference.weights import Weights
from orchard_perception.records.architecture import FieldArchitecture
from orchard_perception.records.model_card import ModelCard
from orchard_perception.training.aerial.scenes import Scenes
from orchard_perception.training.recipe import Recipe
from orchard_perception.training.samples import Dataset, spread

# Layers whose outputs follow the classes: how many come before those, and how many each class has.
_CLASS_LAYERS = {
    "yolofuse": {"heads.": (5, 1)},  # for each anchor
    "orchardnet": {"fruit.1.": (9, 1)},
    "dabamnet": {"head.1.": (1, 1)},
    "swin_mask_rcnn": {
        "boxes.box_predictor.cls_score.": (1, 1),
        "boxes.box_predictor.bbox_pred.": (4, 4),
    },
    "deeplab_ca_sge": {"head.refine.2.": (0, 1)},
}
_SMALL_FRUIT_PX, _LARGEST_INPUT_PX = 14, 1024


def fitted_recipe(recipe: Recipe, data: Dataset | Scenes, start: Weights | None) -> Recipe:
    """With what follows from the data and from the starting weights."""
    shape = start.card.architecture if start else recipe.architecture
    if isinstance(data, Scenes) and isinstance(shape, FieldArchitecture):
        bands = data.images[0].pixels.shape[2]
        shape = shape.model_copy(update={"bands": bands, "full_scales": data.full_scales})
    changes: dict[str, object] = {"architecture": shape}
    if start and recipe.tunes and "input_px" not in recipe.model_fields_set:
        least = start.card.input_px
        changes["input_px"] = _input_px(data, least) if isinstance(data, Dataset) else least
    return recipe.model_copy(update=changes)


def _input_px(dataset: Dataset, least: int) -> int:
    """Larger where the fruit would shrink to specks, as in photos of whole trees."""
    needs = []
    for image in (each.resolved() for each in spread(dataset.images, 40)):
        size = image.size or (least, least)
        zoom = fit(*size, least)[0][0] / size[0]
        sides = (image.unit_boxes_xyxy[:, 2:] - image.unit_boxes_xyxy[:, :2]) * size
        needs += (least / zoom * (_SMALL_FRUIT_PX / sides.max(1).clip(1)).clip(max=1)).tolist()
    wanted = min(float(np.quantile(needs or [0], 0.75)), _LARGEST_INPUT_PX)
    return max(least, 32 * round(wanted / 32))


def starting_network(card: ModelCard, recipe: Recipe, start: Weights | None) -> nn.Module:
    torch.manual_seed(recipe.seed)
    network = build_network(card, recipe.pretrained and not start)
    if start:
        own, taken = network.state_dict(), {}
        for name, tensor in start.network().state_dict().items():
            for prefix, layout in _CLASS_LAYERS.get(card.model, {}).items():
                if name.startswith(prefix):
                    tensor = _for_classes(tensor, own[name], *layout, start.card, card)
            taken[name] = tensor if tensor.shape == own[name].shape else own[name]
        if card.bands != start.card.bands:  # the first layer is the hub's, spread over the bands
            taken |= {name: tensor for name, tensor in own.items() if name.startswith("stem.")}
        network.load_state_dict(taken)
    return network


def relearnt_layers(card: ModelCard, recipe: Recipe, start: Weights | None) -> tuple[str, ...]:
    """Those that must now tell apart what they have never had to."""
    is_new = recipe.tunes and start and len(card.classes) > 1 and card.classes != start.card.classes
    return tuple(_CLASS_LAYERS.get(card.model, ()))[:1] if is_new else ()


def _for_classes(
    old: Tensor, fresh: Tensor, shared: int, each: int, before: ModelCard, after: ModelCard
) -> Tensor:
    """A class goes on from the one of its name. A new fruit starts as the first one known."""
    old = old.unflatten(0, (-1, shared + each * len(before.classes)))
    new = fresh.clone().unflatten(0, (len(old), -1))
    new[:, :shared] = old[:, :shared]
    # YOLOfuse's lone class has learnt only to be certain, which would take long to undo.
    is_lone = after.model == "yolofuse" and len(before.classes) == 1 < len(after.classes)
    for number, name in enumerate(() if is_lone else after.classes):
        if name in before.classes or not isinstance(after.architecture, FieldArchitecture):
            source = before.classes.index(name) if name in before.classes else 0
            first, to = shared + each * source, shared + each * number
            new[:, to : to + each] = old[:, first : first + each]
    return new.flatten(0, 1)
