"""The papers' main ablations, each trained briefly on apples-fuji and scored on its val split.

ablations.py MODEL [EPOCHS]
"""

import sys
import tempfile
from pathlib import Path

from common import DATA, heading

from orchard_perception.api import Settings
from orchard_perception.cli.shared import print_scores
from orchard_perception.records.files import share_directory
from orchard_perception.records.yaml_files import read_yaml
from orchard_perception.training import loop
from orchard_perception.training.dataset import read_datasets
from orchard_perception.training.evaluation import evaluate_images
from orchard_perception.training.recipe import Recipe
from orchard_perception.training.splits import Split

VARIANTS = {
    "dabamnet": {
        "the paper's": {},
        "another seed": {},
        "after 7": {"attention_after": 7},
        "after 9": {"attention_after": 9},
        "ratio 8": {"attention_ratio": 8},
        "average, max": {"attention_pooling": ["average", "max"]},
        "none": {"attention_after": None},
    },
    "swin_mask_rcnn": {"Swin-T": {}, "ResNet-50": {"backbone": "resnet50"}},
}
SHORT = {
    "dabamnet": {"input_px": 256, "crop_px": 128, "early_share": 0, "epochs": 20},
    "swin_mask_rcnn": {"input_px": 352, "epochs": 16},
}


def main(model: str, epochs: str = "") -> None:
    heading(f"Ablations of {model}")
    train, val = (read_datasets([DATA / "apples-fuji"], split) for split in ("train", "val"))
    values = read_yaml(share_directory() / "config" / "recipes" / f"{model}.yaml") | SHORT[model]
    values |= {"augmentation": {"mosaic_share": 0, "zooms": [[1, 0.8, 1.25]]}, "warmup_share": 0.1}
    values |= {"epochs": epochs} if epochs else {}
    rows = {}
    for name, architecture in VARIANTS[model].items():
        recipe = Recipe(**values, architecture=architecture, seed=int(name == "another seed"))
        with tempfile.TemporaryDirectory() as folder:
            weights = loop.train(Split(train), loop.Job(recipe, Path(folder)))
            settings = Settings(model=model, weights=str(weights), engine="eager")
            rows[name] = evaluate_images(settings, val, val.images)[1]
    print_scores(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
