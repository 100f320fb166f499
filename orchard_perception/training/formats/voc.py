"""Pascal VOC's files of boxes, one for each image."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from orchard_perception.frames.image_files import read_image
from orchard_perception.records.errors import InputError, one_line
from orchard_perception.records.limits import check_file_size
from orchard_perception.training.formats.checked import find_image
from orchard_perception.training.samples import LabelledImage

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def read_voc(path: Path) -> LabelledImage:
    check_file_size(path)
    try:
        root = ElementTree.parse(path).getroot()
        objects = root.findall("object")
        labels = tuple(each.findtext("name", "").strip() for each in objects)
        edges = [[float(each.findtext(f"bndbox/{e}", "")) for e in _EDGES] for each in objects]
        width, height = (int(float(root.findtext(f"size/{n}") or 0)) for n in ("width", "height"))
        boxes = np.reshape(edges, (-1, 4))
        if root.tag != "annotation" or not (all(labels) and np.isfinite(boxes).all()):
            raise ValueError("expected an annotation whose objects have a name and a box")
    except (ElementTree.ParseError, ValueError, LookupError, OverflowError) as error:
        raise InputError(f"{path}: {one_line(error)}; give a Pascal VOC file") from None
    image = find_image(path, root.findtext("filename", "").strip())
    if min(width, height) <= 0:  # as some tools save it
        height, width = read_image(image).shape[:2]
    corners = np.sort(boxes.reshape(-1, 2, 2), 1) / (width, height)
    return LabelledImage(image, labels, corners.reshape(-1, 4).clip(0, 1), size=(width, height))
