"""The aerial models: scores beside ExG and Otsu, engines, and whole mosaics.

aerial.py [scores|engines|mosaics ...]
"""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rasterio
from common import DATA, heading, median_ms, run_command, table
from rasterio.transform import from_origin
from rasterio.windows import Window

from orchard_perception.api import OrchardError, Settings, Surveyor
from orchard_perception.cli.shared import print_scores
from orchard_perception.records.names import AERIAL_MODELS
from orchard_perception.survey.crowns import find_trees
from orchard_perception.training.aerial.composing import Parts, compose
from orchard_perception.training.aerial.evaluation import crown_scores, evaluate_scenes
from orchard_perception.training.aerial.reading import read_scenes
from orchard_perception.training.formats.mask_values import UNLABELLED


def excess_green(scene):
    """The paper's baseline: ExG, Otsu's threshold, then its rectangles and mixture."""
    red, green, blue = np.moveaxis(scene.pixels / scene.pixels.sum(2, keepdims=True).clip(1), 2, 0)
    index = ((2 * green - red - blue + 1) * 127).clip(0, 255).astype(np.uint8)
    crown = cv2.threshold(cv2.medianBlur(index, 5), 0, 1, cv2.THRESH_OTSU)[1]
    return crown, find_trees(crown - np.float32(0.5), None, scene.crown_px)


def cut_by_edge(labels: np.ndarray) -> np.ndarray:
    edge = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    return np.isin(labels, edge) & (labels > 0)


def scores() -> None:
    denmark = read_scenes("la_dpv3", [DATA / "trees-denmark"], "val").images
    rng, parts = np.random.default_rng(1), Parts.of(denmark)
    sets = {
        "trees-denmark, the kept-out fifth": denmark,
        "trees-oam": read_scenes(
            "la_dpv3", [DATA / "trees-oam" / "test_20221010_single.json"], "all"
        ).images,
        "Composed rows of touching crowns, from that fifth": [
            compose(rng, parts, 512, 36, rng.uniform(0.8, 1)) for _ in range(30)
        ],
    }
    sets["The same rows, without the trees that the image's edge cuts"] = [
        replace(scene, labels=np.where(cut_by_edge(scene.labels), UNLABELLED, scene.labels))
        for scene in list(sets.values())[-1]
    ]
    ours = {way: Surveyor(Settings(model="la_dpv3", splitting=way)) for way in ("cores", "mixture")}
    for title, scenes in sets.items():
        heading(title)
        rows = {way: evaluate_scenes(surveyor, (), scenes) for way, surveyor in ours.items()}
        print_scores(rows | {"ExG and Otsu": crown_scores(excess_green, scenes)})
    heading("landcover, the kept-out images")
    fields = read_scenes("deeplab_ca_sge", [DATA / "landcover"], "val")
    surveyor = Surveyor(Settings(model="deeplab_ca_sge"))
    print_scores({surveyor.engine.name: evaluate_scenes(surveyor, fields.classes, fields.images)})


def engines() -> None:
    heading("One tile of 512x512")
    tile, rows = np.random.default_rng(0).integers(0, 256, (1, 512, 512, 3), np.uint8), []
    for model in AERIAL_MODELS:
        times = []
        for settings in ({"engine": "eager"}, {"device": "cpu"}, {"device": "cuda"}):
            try:
                engine = Surveyor(Settings(model=model, **settings)).engine
            except OrchardError as error:
                print(error)
                continue
            times.append(median_ms(partial(engine, tile), 10))
            rows.append((model, engine.name, times[-1], times[0] / times[-1]))
    table(("model", "engine", "ms", "against eager"), rows)


def mosaics() -> None:
    heading("orchard survey with la_dpv3, on a real orchard repeated, at 10 cm")
    with rasterio.open(DATA / "trees-oam" / "orchard.tif") as source:
        patch, rows = source.read(window=Window(500, 600, 1024, 1024)), []
    for side in (2000, 2000, 6000, 20_000):  # the first fills the caches
        with tempfile.TemporaryDirectory() as folder:
            path, place = Path(folder, "mosaic.tif"), from_origin(5e5, 5e6, 0.1, 0.1)
            options = {
                "tiled": True,
                "compress": "jpeg",
                "photometric": "ycbcr",
                "transform": place,
            }
            with rasterio.open(
                path, "w", "GTiff", side, side, 3, "EPSG:32631", dtype="uint8", **options
            ) as mosaic:
                for top in range(0, side, 1024):
                    strip = np.tile(patch, side // 1024 + 1)[:, : side - top, :side]
                    mosaic.write(strip, window=Window(0, top, side, strip.shape[1]))
            seconds, memory_mb, output = run_command("survey", path, "--out", folder)
            rows.append((side, seconds, memory_mb, output.split(", wrote")[0]))
    table(("side (px)", "seconds", "memory (MB)", "found"), rows[1:])


if __name__ == "__main__":
    for part in sys.argv[1:] or ("scores", "engines", "mosaics"):
        {"scores": scores, "engines": engines, "mosaics": mosaics}[part]()
