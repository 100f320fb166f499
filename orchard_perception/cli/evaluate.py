"""orchard evaluate"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchard_perception.cli import shared

if TYPE_CHECKING:
    from orchard_perception.pipeline.settings import Settings


def evaluate(
    data: Annotated[Path, typer.Option(help="A data set, or a bag.")],
    model: shared.Model = None,
    weights: shared.Weights = None,
    split: Annotated[str, typer.Option(help="The part of a data set to score.")] = "val",
    truth: Annotated[
        Path | None, typer.Option(help="A bag's true fruit.  [default: BAG/truth.jsonl]")
    ] = None,
    detections: shared.DetectionsPath = None,
    min_score: shared.MinScore = None,
    camera: shared.Camera = None,
    crop: shared.Crop = None,
    config: shared.Config = None,
    device: shared.Device = None,
    engine: Annotated[
        str | None, typer.Option(help="tuned, or eager for the fp32 reference.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for scores.json, and a bag's plots.")
    ] = None,
) -> None:
    """Score a model on a data set, or position and size on a bag."""
    from orchard_perception.api import Settings, open_frames
    from orchard_perception.frames.bag import is_bag
    from orchard_perception.records.errors import InputError
    from orchard_perception.records.files import replacing
    from orchard_perception.training.evaluation import evaluate_locations
    from orchard_perception.training.location_scores import as_table

    settings = Settings.load(
        config,
        model=model,
        weights=weights,
        min_score=min_score,
        camera=camera,
        crop=crop,
        device=device,
        engine=engine,
    )
    if is_bag(data):
        with open_frames(data, settings) as source:
            scores = evaluate_locations(settings, source, truth or data / "truth.jsonl", detections)
        rows = scores.bands()
        files = {
            "scores.json": json.dumps(rows, indent=1),
            "scores.html": scores.html(f"Position and size in {data}"),
        }
        shared.print_table(as_table(rows))
    elif truth or detections:
        raise InputError(f"{data} is not a bag; --truth and --detections need one")
    else:
        name, count, figures = _score_images(settings, data, split)
        shared.print_scores({name: figures})
        rounded = {figure: round(value, 4) for figure, value in figures.items()}
        files = {"scores.json": json.dumps({"engine": name, "images": count, **rounded}, indent=1)}
    for file, text in files.items():
        if out:
            with replacing(out / file) as draft:
                draft.write_text(text, "utf-8")


def _score_images(
    settings: "Settings", data: Path, split: str
) -> tuple[str, int, dict[str, float]]:
    """The engine's name, the number of images, and the scores."""
    from orchard_perception.records.architecture import OfModel
    from orchard_perception.survey.surveyor import Surveyor
    from orchard_perception.training.aerial.evaluation import evaluate_scenes
    from orchard_perception.training.aerial.reading import read_scenes
    from orchard_perception.training.dataset import read_datasets
    from orchard_perception.training.evaluation import evaluate_images

    with shared.progress_bar() as bar:
        if settings.is_aerial:
            surveyor = Surveyor(settings)
            scenes = read_scenes(settings.model, [data], split, surveyor.card)
            figures = evaluate_scenes(surveyor, scenes.classes, bar.track(scenes.images))
            return surveyor.engine.name, len(scenes.images), figures
        dataset = read_datasets([data], split, OfModel(model=settings.model).may_use_depth)
        name, figures = evaluate_images(settings, dataset, bar.track(dataset.images))
        return name, len(dataset.images), figures
