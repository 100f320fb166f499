"""Image files as RGB arrays."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import imagesize
import numpy as np

from orchard_perception.records.errors import FrameError, InputError
from orchard_perception.records.files import replacing
from orchard_perception.records.limits import check_file_size, check_image_size

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})
_DAMAGED = "the data is damaged or not an image; check its source"


def list_images(folder: Path) -> list[Path]:
    """The folder's images by name, without the hidden files that some systems leave there."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    )


def read_image(path: Path, embedded: bytes = b"") -> np.ndarray:
    """RGB, turned upright by its EXIF tag. `embedded` is an image that another file holds."""
    return cv2.cvtColor(read_pixels(path, cv2.IMREAD_COLOR, embedded), cv2.COLOR_BGR2RGB)


def write_image(path: Path, pixels: np.ndarray) -> None:
    """RGB or one band, in the format of the file's suffix."""
    stored = pixels[..., ::-1] if pixels.ndim == 3 else pixels
    with replacing(path) as draft:
        draft.write_bytes(cv2.imencode(path.suffix, stored)[1].tobytes())


def read_pixels(path: Path, flags: int, embedded: bytes = b"") -> np.ndarray:
    with _naming(path):
        return decompress(np.frombuffer(embedded or path.read_bytes(), np.uint8), flags)


def image_size(path: Path, embedded: bytes = b"") -> tuple[int, int]:
    """The upright width and height, from the header alone."""
    with _naming(path), io.BytesIO(embedded) if embedded else path.open("rb") as stream:
        width, height = imagesize.get(stream)
        check_image_size(width, height)
        if min(width, height) <= 0:
            raise FrameError(_DAMAGED)
    return width, height


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        check_file_size(path)
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except FrameError as error:
        raise InputError(f"{path}: {error}") from None


def decompress(data: np.ndarray, flags: int) -> np.ndarray:
    """A JPEG, PNG or the like, as OpenCV gives it."""
    width, height = imagesize.get(io.BytesIO(data.data))
    check_image_size(width, height)
    with suppress(cv2.error):
        if width > 0 and (image := cv2.imdecode(data, flags)) is not None:
            return image
    raise FrameError(_DAMAGED)
