"""A whole training run: from data sets to a weights file."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path

import torch

from orchard_perception.inference.models import build_network
from orchard_perception.inference.weights import Weights
from orchard_perception.records.model_card import ModelCard
from orchard_perception.training.batches import Batches
from orchard_perception.training.calibration import activation_ranges
from orchard_perception.training.dataset import read_datasets
from orchard_perception.training.feature_cache import FeatureCache
from orchard_perception.training.recipe import Recipe
from orchard_perception.training.samples import Dataset
from orchard_perception.training.trainer import Trainer, torch_device

_SAVE_EVERY_S = 60
_CALIBRATION_BATCHES = 12
# Format 1's first checkpoints were written without these.
_LATER_SETTINGS = ("optimizer", "dice_weight", "feature_reuse")


def train(
    data: list[Path],
    recipe: Recipe,
    folder: Path,
    budget_s: float,
    device: str,
    license: str,
    report: Callable[[float, float], None],
) -> Path:
    """Resumes from the checkpoint in `folder`. `report` gets the progress (0 to 1) and the loss."""
    dataset = read_datasets(data, "train")
    card = ModelCard(
        model=recipe.model,
        architecture=recipe.architecture,
        classes=dataset.classes,
        input_px=recipe.input_px,
        min_score=recipe.min_score,
        license=license,
    )
    torch.manual_seed(recipe.seed)
    batches = Batches(dataset, recipe)
    trainer = Trainer(build_network(card, recipe.pretrained), recipe, torch_device(device))
    _optimize(
        trainer, batches, dataset, recipe, folder / "checkpoint.safetensors", budget_s, report
    )

    network = trainer.average.cpu()
    samples = map(batches.at, range(min(_CALIBRATION_BATCHES, trainer.steps)))
    training = {
        "data": [path.resolve().name for path in data],
        "images": len(dataset.images),
        "steps": trainer.steps,
        "recipe": recipe.model_dump(mode="json", exclude={"model", "architecture"}),
    }
    card = card.model_copy(
        update={
            "activation_ranges": activation_ranges(
                network, samples, recipe.model == "swin_mask_rcnn"
            ),
            "training": training,
        }
    )
    path = folder / "weights.safetensors"
    Weights.from_network(card, network).save(path)
    return path


def _optimize(
    trainer: Trainer,
    batches: Batches,
    dataset: Dataset,
    recipe: Recipe,
    checkpoint: Path,
    budget_s: float,
    report: Callable[[float, float], None],
) -> None:
    """Step until the epochs or the seconds are spent; the schedule follows whichever is first."""
    run = _fingerprint(dataset, recipe)
    if checkpoint.exists():
        trainer.resume(checkpoint, run)
    total_steps = max(recipe.epochs * len(dataset.images) // recipe.batch_size, 1)
    saved_at, batch_at = trainer.seconds, batches.at
    if recipe.architecture.frozen_backbone:
        batch_at = FeatureCache(batches, recipe, trainer.features).at
    while (progress := max(trainer.steps / total_steps, trainer.seconds / budget_s)) < 1:
        started = time.monotonic()
        loss = trainer.step(batch_at(trainer.steps, progress), progress)
        trainer.seconds += time.monotonic() - started
        report(progress, loss)
        if trainer.seconds - saved_at > _SAVE_EVERY_S:
            trainer.save(checkpoint, run)
            saved_at = trainer.seconds
    trainer.save(checkpoint, run)


def _fingerprint(dataset: Dataset, recipe: Recipe) -> str:
    """Of all that a resumed run may not change."""
    unused = set(_LATER_SETTINGS) - set(recipe.model_dump(exclude_defaults=True))
    settings = recipe.model_dump_json(exclude={"epochs", "min_score", *unused})
    digest = hashlib.sha256(settings.encode())
    for image in dataset.images:
        digest.update(repr((image.path.name, image.labels)).encode())
        digest.update(image.unit_boxes_xyxy.tobytes())
    return digest.hexdigest()
