"""orchard train"""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from orchard_perception.cli import shared


def train(
    data: Annotated[
        list[Path],
        typer.Option(help="A data set, as docs/training.md lists them; may be repeated."),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the checkpoint and the weights.")],
    model: shared.Model = None,
    minutes: Annotated[
        float | None, typer.Option(min=0.001, help="Fit the schedule into this much training time.")
    ] = None,
    recipe: Annotated[
        Path | None, typer.Option(help="A file like those in config/recipes.")
    ] = None,
    license: Annotated[
        str, typer.Option(help="The weights' licence and credits, to store in their file.")
    ] = "",
    weights: Annotated[Path | None, typer.Option(help="Start from these weights.")] = None,
    folds: Annotated[
        int | None,
        typer.Option(min=2, help="Cross-validate, with --minutes for all folds together."),
    ] = None,
    device: shared.Device = None,
) -> None:
    """Train a model. The same command resumes a run that was stopped."""
    from orchard_perception.inference.detector import chosen_weights
    from orchard_perception.pipeline.settings import Settings
    from orchard_perception.records.errors import InputError
    from orchard_perception.records.files import replacing, share_directory
    from orchard_perception.records.names import AERIAL_MODELS
    from orchard_perception.records.yaml_files import read_yaml
    from orchard_perception.training import loop
    from orchard_perception.training.aerial.reading import read_scenes
    from orchard_perception.training.cross_validation import cross_validate
    from orchard_perception.training.dataset import read_datasets
    from orchard_perception.training.recipe import Recipe

    settings = Settings.load(model=model, device=device)
    recipe = recipe or share_directory() / "config" / "recipes" / f"{settings.model}.yaml"
    plan = Recipe.checked({"model": settings.model} | read_yaml(recipe), recipe)
    if model and plan.model != model:
        raise InputError(f"{recipe} trains {plan.model}, not {model}; choose another --recipe")
    start = chosen_weights(Settings.load(model=plan.model, weights=weights)) if weights else None
    if weights and (out / "weights.safetensors").resolve() == weights.resolve():
        raise InputError(f"the run would overwrite {weights}; choose another --out")
    budget_s, sources = 60 * (minutes or math.inf) / (folds or 1), [p.resolve().name for p in data]

    def run(dataset: Any, name: str = "") -> Path:
        with shared.progress("preparing") as show:

            def report(progress: float, loss: float) -> None:
                show(progress, f"{name} loss {loss:.3f}".strip())

            options = budget_s, settings.device, license, sources, start
            return loop.train(dataset, plan, out / name, report, *options)

    if plan.model in AERIAL_MODELS:
        if folds:
            raise InputError("--folds is for the fruit models; leave it out")
        print(f"wrote {run(read_scenes(plan.model, data, 'train', start.card if start else None))}")
    elif folds:
        settings = Settings.load(model=plan.model, device=device)
        rows = cross_validate(read_datasets(data, "train"), folds, settings, run)
        shared.print_scores(rows)
        with replacing(out / "folds.json") as draft:
            draft.write_text(json.dumps(rows, indent=1))
    else:
        print(f"wrote {run(read_datasets(data, 'train'))}")
