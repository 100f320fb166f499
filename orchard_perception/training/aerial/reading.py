"""Aerial data sets: crowns as polygons on a map or as masks, and classes as mask images."""

import csv
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import shapefile
from rasterio.features import rasterize
from rasterio.warp import transform_geom

from orchard_perception.frames.image_files import list_images
from orchard_perception.records.errors import InputError, one_line
from orchard_perception.records.limits import check_image_size
from orchard_perception.records.model_card import ModelCard
from orchard_perception.records.trees import NO_DATA
from orchard_perception.survey.raster import Raster, open_raster
from orchard_perception.training.aerial.scenes import CROWN_CLASSES, UNLABELLED, Scene, Scenes
from orchard_perception.training.dataset import read_datasets
from orchard_perception.training.splits import FOLDS, part_of

_NO_CLASS = ("unlabelled", "unlabeled", "ignore")


def read_scenes(model: str, paths: list[Path], split: str, card: ModelCard | None = None) -> Scenes:
    """With the `card` of weights, the images are read as those expect them."""
    if model == "la_dpv3":
        return Scenes(CROWN_CLASSES, [scene for path in paths for scene in _crowns(path, split)])
    return _fields(paths, split, card)


def _whole(raster: Raster, full_scales: tuple[float, ...] = ()) -> np.ndarray:
    check_image_size(*raster.size)
    raster.set_full_scales(full_scales)
    return raster.read((0, 0, *raster.size), raster.size)


def _crowns(path: Path, split: str) -> list[Scene]:
    files = sorted(path.iterdir()) if path.is_dir() else []
    if layers := [file for file in files if file.suffix.lower() in (".shp", ".geojson")]:
        if not (images := list_images(path)):
            raise InputError(f"{path} has polygons but no image; put the GeoTIFF beside them")
        return [_on_map(image, layers, split) for image in images]
    dataset, scenes = read_datasets([path], split), []
    dataset.require_masks()
    for image in dataset.images:
        sample = image.load(dataset.classes)
        labels = np.zeros(sample.color.shape[:2], np.int32)
        for number, mask in enumerate(sample.wholes if image.amodal else sample.masks, 1):
            if mask:
                labels[mask.window][mask.pixels] = number
        scenes.append(Scene(image.path.name, sample.color, labels))
    return scenes


def _on_map(image: Path, layers: list[Path], split: str) -> Scene:
    """The last fifth of its rows validates."""
    with open_raster(image, 3) as raster:
        pixels, source, valid = _whole(raster), raster.dataset, raster.valid((0, 0, *raster.size))
        outlines = [outline for layer in layers for outline in _outlines(layer, source.crs)]
        labels = np.zeros(source.shape, np.int32)
        if outlines:
            numbered = ((outline, number) for number, outline in enumerate(outlines, 1))
            rasterize(numbered, out=labels, transform=source.transform)
    if not labels.any():
        raise InputError(
            f"no polygon of {layers[0]} lies on {image}; check their coordinate systems"
        )
    if valid is not None:
        labels[~valid] = UNLABELLED
    bands = np.array_split(np.arange(len(labels)), FOLDS)
    rows = np.concatenate(part_of(bands, [Path(image, str(n)) for n in range(FOLDS)], split))
    return Scene(image.name, pixels[rows], labels[rows])


def _outlines(layer: Path, crs: Any) -> list[Any]:
    try:
        if layer.suffix.lower() == ".shp":
            with shapefile.Reader(layer) as reader:
                outlines = [shape.__geo_interface__ for shape in reader.shapes() if shape.points]
            projection = layer.with_suffix(".prj")
            own = projection.read_text("utf-8-sig") if projection.exists() else crs
        else:
            collection = json.loads(layer.read_text("utf-8-sig"))
            outlines = [each["geometry"] for each in collection["features"] if each["geometry"]]
            own = collection["crs"]["properties"]["name"] if "crs" in collection else "EPSG:4326"
        outlines = [outline for outline in outlines if outline["type"].endswith("Polygon")]
        return list(transform_geom(own, crs, outlines))
    except Exception as error:  # three libraries, none with a class of its own for bad files
        raise InputError(f"cannot read {layer} ({one_line(error)}); export it again") from None


def _fields(paths: list[Path], split: str, card: ModelCard | None) -> Scenes:
    tables, pairs = {path: _class_table(path / "classes.csv") for path in paths}, []
    names = (
        name for table in tables.values() for name, _ in table if name.lower() not in _NO_CLASS
    )
    classes = tuple(dict.fromkeys(names))
    if not 2 <= len(classes) <= NO_DATA:
        raise InputError(
            f"{paths[0]} has {len(classes)} classes; list 2 to {NO_DATA} in classes.csv"
        )
    for path in paths:
        images = list_images(path / "images") if (path / "images").is_dir() else []
        if not images:
            raise InputError(f"{path / 'images'} holds no images; put them there")
        masks = {mask.stem: mask for mask in list_images(path / "masks")}
        for image in part_of(images, images, split):
            if image.stem not in masks:
                raise InputError(f"{image} has no mask of its name in {path / 'masks'}; add it")
            pairs.append((image, masks[image.stem], tables[path]))
    with open_raster(pairs[0][0], card.bands if card else None) as raster:
        bands, is_deep = raster.bands, raster.is_deep
    full_scales = getattr(card.architecture, "full_scales", ()) if card else ()
    if is_deep and not card:
        full_scales = tuple(np.max([_brightest(image, bands) for image, *_ in pairs], 0).tolist())
    scenes = []
    for image, mask, table in pairs:
        with open_raster(image, bands) as raster:
            pixels, valid = _whole(raster, full_scales), raster.valid((0, 0, *raster.size))
        labels = _class_map(mask, table, classes)
        if labels.shape != pixels.shape[:2]:
            raise InputError(f"{mask} is not of the size of {image}; export it again")
        if valid is not None:
            labels[~valid] = UNLABELLED
        scenes.append(Scene(image.name, pixels, labels))
    return Scenes(classes, scenes, full_scales)


def _brightest(image: Path, bands: int) -> np.ndarray:
    with open_raster(image, bands) as raster:
        return np.percentile(np.vstack([raster.sample(), np.ones(bands)]), 99.9, axis=0).clip(1)


def _class_table(path: Path) -> list[tuple[str, int | None]]:
    """Each line's name and its colour as one number, if it has one."""
    remedy = "give it the columns name,r,g,b or name alone"
    try:
        text = path.read_text("utf-8-sig")
        rows = csv.reader(
            io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count)
        )
        heads, *lines = ([c.strip() for c in row] for row in rows if "".join(row).strip())
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"cannot read {path} ({one_line(error)}); {remedy}") from None
    table: list[tuple[str, int | None]] = []
    for line in lines:
        entry = dict(zip(map(str.lower, heads), line, strict=False))
        color = [entry.get(channel, "") for channel in "rgb"] if "r" in entry else []
        if not entry.get("name") or not all(c.isdecimal() and int(c) < 256 for c in color):
            raise InputError(
                f"{path}: {','.join(line)!r} is no class with levels of 0 to 255; {remedy}"
            )
        table.append(
            (entry["name"], int.from_bytes(bytes(map(int, color)), "big") if color else None)
        )
    return table


def _class_map(
    mask: Path, table: list[tuple[str, int | None]], classes: tuple[str, ...]
) -> np.ndarray:
    """From colours; or from one band, or a palette's indices, which count the table's lines."""
    by_color = table[0][1] is not None
    with open_raster(mask) as raster:
        check_image_size(*raster.size)
        if by_color := by_color and raster.bands == 3:
            values = _whole(raster).astype(np.int32) @ np.array([2**16, 2**8, 1], np.int32)
        else:
            values = raster.dataset.read(1)
    labels, listed = np.full(values.shape, UNLABELLED, np.int32), np.zeros(values.shape, bool)
    for line, (name, color) in enumerate(table):
        here = values == (color if by_color else line)
        labels[here], listed = classes.index(name) if name in classes else UNLABELLED, listed | here
    if np.mean(listed | (values == NO_DATA)) < 0.5:
        raise InputError(f"most of {mask} has values that classes.csv lacks; list them there")
    return labels
