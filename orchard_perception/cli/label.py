"""orchard label"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchard_perception.cli import shared


def label(
    data: Annotated[Path, Argument(help="A data set of boxes.")],
    out: Annotated[Path, Option(help="The folder for SPLIT.json.")],
    split: Annotated[str, Option(help="train or val.")] = "train",
    device: shared.Device = None,
) -> None:
    """Turn boxes into model-labelled masks. The same command resumes a run that was stopped."""
    from orchard_perception.pipeline.settings import Settings
    from orchard_perception.training.box_masks import SAM, BoxMasker
    from orchard_perception.training.dataset import read_datasets
    from orchard_perception.training.labelling import label_masks
    from orchard_perception.training.trainer import torch_device

    dataset, path = read_datasets([data], split), out / f"{split}.json"
    masker = BoxMasker(torch_device(Settings.load(device=device).device))
    with shared.progress_bar() as bar:
        steps = label_masks(dataset, masker.masks, SAM, path)
        for _ in bar.track(steps, len(dataset.images), description="images"):
            pass
    print(f"wrote {path}")
