"""The fruit models on the same real photos, and each tuned engine against eager torch."""

from common import DATA, heading

from orchard_perception.api import Settings
from orchard_perception.cli.shared import print_scores
from orchard_perception.records.names import MODELS
from orchard_perception.training.dataset import read_datasets
from orchard_perception.training.evaluation import evaluate_images

if __name__ == "__main__":
    for name, engines in (("apples-fuji", ("tuned", "eager")), ("apples-bbch81", ("tuned",))):
        dataset = read_datasets([DATA / name], "val")
        for engine in engines:
            heading(f"{name}, {engine}")
            settings = (Settings(model=model, engine=engine) for model in MODELS)
            print_scores(
                {s.model: evaluate_images(s, dataset, dataset.images)[1] for s in settings}
            )
