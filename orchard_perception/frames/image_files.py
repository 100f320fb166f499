"""Image files as RGB arrays."""

import io
from contextlib import suppress
from pathlib import Path

import cv2
import imagesize
import numpy as np

from orchard_perception.records.errors import FrameError, InputError
from orchard_perception.records.limits import check_file_size, check_image_size

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})


def list_images(folder: Path) -> list[Path]:
    """The folder's images by name, without the hidden files that some systems leave there."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    )


def read_image(path: Path, embedded: bytes = b"") -> np.ndarray:
    """RGB, turned upright by its EXIF tag. `embedded` is an image that another file holds."""
    try:
        check_file_size(path)
        image = decompress(np.frombuffer(embedded or path.read_bytes(), np.uint8), cv2.IMREAD_COLOR)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except FrameError as error:
        raise InputError(f"{path}: {error}") from None
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def decompress(data: np.ndarray, flags: int) -> np.ndarray:
    """A JPEG, PNG or the like, as OpenCV gives it."""
    width, height = imagesize.get(io.BytesIO(data.data))
    check_image_size(width, height)
    with suppress(cv2.error):
        if width > 0 and (image := cv2.imdecode(data, flags)) is not None:
            return image
    raise FrameError("the data is damaged or not an image; check its source")
