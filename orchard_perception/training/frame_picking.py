"""A few frames that differ from one another, out of a bag or a folder, saved for labelling."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from sklearn.cluster import KMeans

from orchard_perception.api import Settings, open_frames
from orchard_perception.frames.bag import is_bag
from orchard_perception.frames.decoding import encode_millimetres, read_depth
from orchard_perception.frames.image_files import read_image, write_image
from orchard_perception.inference.inputs import shrink
from orchard_perception.records.errors import InputError
from orchard_perception.records.frame import Frame
from orchard_perception.training.formats.folder import DepthFinder, Folder
from orchard_perception.training.formats.problems import Problems
from orchard_perception.training.samples import frame_of

_GIST_PX, _SHARPNESS_PX = (16, 12), (320, 240)
_FARTHEST_M = 65.0  # that 16 bits of millimetres hold
Named = tuple[str, Frame]


def pick_frames(
    path: Path, settings: Settings, count: int, warn: Callable[[str], None]
) -> Iterator[Named]:
    """It goes through the frames twice, and keeps none in memory."""
    if is_bag(path):
        with open_frames(path, settings) as source:
            chosen = varied((frame.color for frame in source), count)
            for warning in source.warnings:
                warn(warning)
        with open_frames(path, settings) as source:
            for number, frame in zip(range(max(chosen) + 1), source, strict=False):
                if number in chosen:
                    yield f"frame-{frame.origin.stamp_ns}-{number}", frame
        return
    folder, problems, depth_of, photos = Folder(path), Problems(), DepthFinder(), []

    def colors() -> Iterator[np.ndarray]:
        for photo in folder.photos:
            with problems.at(photo):
                yield read_image(photo)
                photos.append(photo)
        problems.raise_all()
        if not photos:
            raise InputError(f"{path} holds neither a bag nor images; check the path")

    names = set()
    for number in sorted(varied(colors(), count)):
        photo, depth = photos[number], depth_of(photos[number])
        name = photo.stem if photo.stem not in names else f"{photo.stem}-{number}"
        names.add(name)
        yield name, frame_of(read_image(photo), read_depth(depth) if depth else None)


def varied(colors: Iterable[np.ndarray], count: int) -> set[int]:
    """The sharpest frame of each of `count` groups of like ones."""
    gists, sharpness = [], []
    for color in colors:
        small = shrink(color, _SHARPNESS_PX)
        gists.append(cv2.resize(small, _GIST_PX, interpolation=cv2.INTER_AREA).ravel())
        sharpness.append(cv2.Laplacian(small[..., 1], cv2.CV_32F).var())
    distinct, numbers = np.unique(gists, axis=0, return_index=True)
    if len(distinct) <= count:
        return set(numbers.tolist())
    groups = KMeans(count, n_init=1, random_state=0).fit_predict(distinct.astype(np.float32))
    return {int(max(numbers[groups == g], key=sharpness.__getitem__)) for g in set(groups)}


def save_frame(folder: Path, name: str, frame: Frame) -> Path:
    if frame.depth_m is not None:
        depth_m = np.where((frame.depth_m > 0) & (frame.depth_m < _FARTHEST_M), frame.depth_m, 0)
        write_image(folder / "depth" / f"{name}.png", encode_millimetres(depth_m))
    write_image(path := folder / "images" / f"{name}.jpg", frame.color)
    return path
