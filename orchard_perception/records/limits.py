"""What is refused before it is allocated. docs/cameras.md lists the same."""

from pathlib import Path

from orchard_perception.records.errors import FrameError, InputError

LONGEST_SIDE_PX = 16_384
MOST_PIXELS = 2**26
MOST_FOUND_FRUIT = 1_000
MOST_GIVEN_FRUIT = 10_000
LONGEST_RASTER_PX, MOST_RASTER_PIXELS = 200_000, 10**10
MEBIBYTE = 2**20
LARGEST_FILE = 1024 * MEBIBYTE  # an image, weights or detections; also one message of a bag
LARGEST_YAML = MEBIBYTE


def check_image_size(width: int, height: int) -> None:
    if max(width, height) > LONGEST_SIDE_PX or width * height > MOST_PIXELS:
        raise FrameError(
            f"an image claims {width}x{height}, past the limit of {MOST_PIXELS // 10**6} "
            f"megapixels and {LONGEST_SIDE_PX} a side; use a smaller one"
        )


def check_raster_size(what: object, width: int, height: int) -> None:
    if max(width, height) > LONGEST_RASTER_PX or width * height > MOST_RASTER_PIXELS:
        raise InputError(
            f"{what} measures {width}x{height}, past the limit of {MOST_RASTER_PIXELS // 10**9} "
            f"gigapixels and {LONGEST_RASTER_PX} a side; cut it into parts"
        )


def check_file_size(path: Path, limit: int = LARGEST_FILE) -> None:
    if path.stat().st_size > limit:
        raise InputError(f"{path} is past the limit of {limit // MEBIBYTE} MiB; give a smaller one")
