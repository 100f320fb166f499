"""`orchard train` as users run it: training.py [pears] [peer] [boxes] [large] [budgets]."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import peer
from common import DATA, ORCHARD, heading, run_command, table

from orchard_perception.api import Detections, Settings
from orchard_perception.cli.shared import print_scores
from orchard_perception.records.names import MODELS
from orchard_perception.training.coco_scores import Matches
from orchard_perception.training.dataset import read_datasets
from orchard_perception.training.evaluation import evaluate_images
from orchard_perception.training.run_folder import WEIGHTS, load_checkpoint

MINUTES = 10
PEARS = DATA / "pears"
HEADS = "seconds", "first step (s)", "steps", "waited (%)", "memory (MB)"


def train(model: str, data: Path, minutes: float, out: Path) -> tuple:
    command = [*ORCHARD, "train", "--model", model]
    command += ["--data", data, "--minutes", str(minutes), "--out", out]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        steps_s = [time.monotonic() - started for line in run.stderr if b"%, loss" in line]
        _, status, usage = os.wait4(run.pid, 0)
    seconds = time.monotonic() - started
    assert status == 0, f"{model} failed on {data}"
    history = load_checkpoint(out)[1]
    waited = 100 * history.waited_s / history.seconds
    return seconds, steps_s[0], history.steps, waited, usage.ru_maxrss // 1024


def before_and_after(data: Path, out: Path) -> None:
    val, rows = read_datasets([data], "val"), {}
    for name, weights in (("shipped", ""), ("tuned", str(out / WEIGHTS))):
        rows[name] = evaluate_images(
            Settings(model="orchardnet", weights=weights), val, val.images
        )[1]
    print_scores(rows)


def pears(folder: Path) -> None:
    heading(f"OrchardNet on pears, for {MINUTES} minutes")
    table(HEADS, [train("orchardnet", PEARS, MINUTES, folder)])
    checks = load_checkpoint(folder)[1].checks
    table(
        ("seconds", "AP50", "AP"),
        [(c.seconds, *map(c.figures.get, ("AP50", "AP"))) for c in checks],
    )
    before_and_after(PEARS, folder)


def peer_on_pears(folder: Path) -> None:
    heading(f"YOLO26n on pears, for {MINUTES} minutes, from random weights")
    val, results = read_datasets([PEARS], "val"), []
    epochs, seconds, finds = peer.tune(PEARS, MINUTES, folder)
    for image in val.images:
        rows, sample = np.reshape(finds[image.path.name], (-1, 6)), image.load(val.classes)
        truth = Detections(sample.boxes_xyxy, np.ones(len(image.labels)), image.labels)
        results.append(
            (truth, Detections(rows[:, :4], rows[:, 4], ("pear",) * len(rows)), image.size)
        )
    matches = Matches(results)
    figures = matches.figures(matches.best_score() or 0.25)
    print_scores({"YOLO26n": {"epochs": epochs, "seconds": seconds} | figures})


def write_boxes(source: Path, folder: Path, copies: dict[str, int]) -> None:
    """A YOLO set of the boxes alone, with so many images in each split; 0 for its own count."""
    for split, count in copies.items():
        images = read_datasets([source], split).images
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for number in range(count or len(images)):
            image = images[number % len(images)]
            (folder / "images" / split / f"{number}{image.path.suffix}").symlink_to(image.path)
            low, high = image.unit_boxes_xyxy[:, :2], image.unit_boxes_xyxy[:, 2:]
            rows = np.column_stack([np.zeros(len(low)), (low + high) / 2, high - low])
            np.savetxt(folder / "labels" / split / f"{number}.txt", rows, "%g")
    (folder / "data.yaml").write_text(json.dumps({"names": ["fruit"]}))


def boxes(folder: Path) -> None:
    heading("OrchardNet on the boxes of apples-fuji for 800 steps, scored on its polygons")
    write_boxes(DATA / "apples-fuji", folder / "data", {"train": 0, "val": 0})
    options = "--model", "orchardnet", "--steps", 800
    run_command("train", *options, "--data", folder / "data", "--out", folder)
    before_and_after(DATA / "apples-fuji", folder)


def large(folder: Path) -> None:
    heading("OrchardNet on 10,000 images, which repeat the pears, for 5 minutes")
    write_boxes(PEARS, folder / "data", {"train": 10_000, "val": 0})
    table(HEADS, [train("orchardnet", folder / "data", 5, folder)])


def budgets(folder: Path) -> None:
    heading("Each model for one minute")
    sets = dict.fromkeys(MODELS, "pears") | {
        "la_dpv3": "trees-denmark",
        "deeplab_ca_sge": "landcover",
    }
    rows = [(name, *train(name, DATA / data, 1, folder / name)) for name, data in sets.items()]
    table(("model", *HEADS), rows)


if __name__ == "__main__":
    parts = {
        "pears": pears,
        "peer": peer_on_pears,
        "boxes": boxes,
        "large": large,
        "budgets": budgets,
    }
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
