"""Data sets, in whichever format."""

from pathlib import Path

from orchard_perception.records.errors import InputError
from orchard_perception.training.formats.coco import read_coco
from orchard_perception.training.formats.labelme import read_labelme
from orchard_perception.training.formats.voc import read_voc
from orchard_perception.training.formats.yolo import read_yolo
from orchard_perception.training.samples import Dataset
from orchard_perception.training.splits import part_of


def read_datasets(paths: list[Path], split: str) -> Dataset:
    """Several sets as one, with their classes matched by name."""
    parts = [_read_dataset(path, split) for path in paths]
    classes = tuple(dict.fromkeys(name for part in parts for name in part.classes))
    return Dataset(classes, [image for part in parts for image in part.images])


def _read_dataset(path: Path, split: str) -> Dataset:
    if path.suffix.lower() == ".json":
        return read_coco(path)
    if (coco := path / f"{split}.json").exists():
        return read_coco(coco)
    if not path.is_dir() or (path / "data.yaml").exists():
        return read_yolo(path, split)
    own = path / split
    for suffix, read in ((".json", read_labelme), (".xml", read_voc)):
        if files := _label_files(own if own.is_dir() else path, suffix):
            images = list(map(read, files))
            classes = tuple(sorted({label for image in images for label in image.labels}))
            if not classes:
                raise InputError(f"{path} holds no labels; label some fruit first")
            return Dataset(classes, images if own.is_dir() else part_of(images, files, split))
    raise InputError(
        f"{path} has no data.yaml, {split}.json or label files; "
        "give a COCO, YOLO, LabelMe or Pascal VOC data set"
    )


def _label_files(folder: Path, suffix: str) -> list[Path]:
    return sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() == suffix
        and not file.name.endswith(".aux.xml")  # what QGIS leaves beside a raster
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
