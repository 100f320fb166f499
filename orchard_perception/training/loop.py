"""A whole training run: from data sets to a weights file."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from orchard_perception.inference.models import build_network
from orchard_perception.inference.weights import Weights
from orchard_perception.records.architecture import FieldArchitecture, MaskRcnnArchitecture
from orchard_perception.records.model_card import ModelCard
from orchard_perception.training.aerial.batches import AerialBatches
from orchard_perception.training.aerial.scenes import Scene, Scenes
from orchard_perception.training.batches import Batch, Batches
from orchard_perception.training.calibration import activation_ranges
from orchard_perception.training.feature_cache import FeatureCache
from orchard_perception.training.recipe import Recipe
from orchard_perception.training.samples import Dataset
from orchard_perception.training.trainer import Trainer, torch_device

_SAVE_EVERY_S = 60
_CALIBRATION_BATCHES = 12
# Format 1's first checkpoints were written without these.
_LATER_SETTINGS = ("optimizer", "dice_weight", "feature_reuse")


def train(
    dataset: Dataset | Scenes,
    recipe: Recipe,
    folder: Path,
    report: Callable[[float, float], None],
    budget_s: float = math.inf,
    device: str = "auto",
    license: str = "",
    sources: Sequence[str] = (),
    start: Weights | None = None,
) -> Path:
    """Resumes from the checkpoint in `folder`. `report` gets the progress (0 to 1) and the loss."""
    shape = start.card.architecture if start else recipe.architecture
    if isinstance(dataset, Scenes) and isinstance(shape, FieldArchitecture):
        bands = dataset.images[0].pixels.shape[2]
        shape = shape.model_copy(update={"bands": bands, "full_scales": dataset.full_scales})
    recipe = recipe.model_copy(update={"architecture": shape})
    card = ModelCard(
        model=recipe.model,
        architecture=shape,
        classes=dataset.classes,
        input_px=recipe.input_px,
        min_score=recipe.min_score,
        license=license,
    )
    torch.manual_seed(recipe.seed)
    network = build_network(card, recipe.pretrained and not start)
    if start:
        _take_over(network, start)
    trainer = Trainer(network, recipe, torch_device(device))
    batches: Batches | AerialBatches
    if isinstance(dataset, Scenes):
        batches = AerialBatches(dataset, recipe)
        epoch = sum(scene.labels.size for scene in dataset.images) // recipe.crop_px**2
    else:
        batches, epoch = Batches(dataset, recipe), len(dataset.images)
    batch_at: Callable[[int, float], Batch] = batches.at
    has_regions = isinstance(shape, MaskRcnnArchitecture)
    if has_regions and recipe.has_hub_backbone:
        batch_at = FeatureCache(batches.at, recipe, trainer.features).at
    run, checkpoint = _fingerprint(dataset, recipe, start), folder / "checkpoint.safetensors"
    if checkpoint.exists():
        trainer.resume(checkpoint, run)

    # The schedule follows the epochs or the seconds, whichever are spent first.
    total_steps, saved_at = max(recipe.epochs * epoch // recipe.batch_size, 1), trainer.seconds
    while (progress := max(trainer.steps / total_steps, trainer.seconds / budget_s)) < 1:
        started = time.monotonic()
        loss = trainer.step(batch_at(trainer.steps, progress), progress)
        trainer.seconds += time.monotonic() - started
        report(progress, loss)
        if trainer.seconds - saved_at > _SAVE_EVERY_S:
            trainer.save(checkpoint, run)
            saved_at = trainer.seconds
    trainer.save(checkpoint, run)

    network = trainer.average.cpu()
    samples = map(batches.at, range(min(_CALIBRATION_BATCHES, trainer.steps)))
    training = {
        "data": list(sources),
        "images": len(dataset.images),
        "steps": trainer.steps,
        "recipe": recipe.model_dump(mode="json", exclude={"model", "architecture"}),
    }
    if start:
        training["start"] = {"training": start.card.training, "license": start.card.license}
    ranges = activation_ranges(network, samples, has_regions)
    card = card.model_copy(update={"activation_ranges": ranges, "training": training})
    path = folder / "weights.safetensors"
    Weights.from_network(card, network).save(path)
    return path


def _take_over(network: nn.Module, start: Weights) -> None:
    """Every layer but those whose shape follows the classes, if these are more or fewer."""
    own = network.state_dict()
    fitting = {k: v for k, v in start.network().state_dict().items() if v.shape == own[k].shape}
    network.load_state_dict(own | fitting)


def _fingerprint(dataset: Dataset | Scenes, recipe: Recipe, start: Weights | None) -> str:
    """Of all that a resumed run may not change."""
    unused = set(_LATER_SETTINGS) - set(recipe.model_dump(exclude_defaults=True))
    left_out: dict[str, Any] = dict.fromkeys(("epochs", "min_score", *unused), True)
    left_out["augmentation"] = set() if recipe.augmentation.post_share else {"post_share"}
    settings = recipe.model_dump_json(exclude=left_out)
    digest = hashlib.sha256((settings + (start.digest if start else "")).encode())
    for image in dataset.images:
        if isinstance(image, Scene):
            digest.update(image.name.encode() + image.labels.tobytes())
        else:
            digest.update(repr((image.path.name, image.labels)).encode())
            digest.update(image.unit_boxes_xyxy.tobytes())
    return digest.hexdigest()
