"""GeoTIFF, JPEG and PNG, read in windows as bytes."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window as RasterWindow

from orchard_perception.inference.inputs import PAD_GRAY
from orchard_perception.inference.tiling import Window
from orchard_perception.records.errors import InputError, one_line
from orchard_perception.records.limits import MEBIBYTE, check_raster_size
from orchard_perception.survey.bits import byte_scaler

_DRIVERS = ["GTiff", "JPEG", "PNG"]  # others, such as VRT, could name any file or address
# Strips span the image, so a whole row of our tiles must stay decoded.
_CACHE_FOR_TILES, _CACHE_FOR_STRIPS = 32 * MEBIBYTE, 192 * MEBIBYTE
_COLORS = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
_SAMPLE_PX = 512


@contextmanager
def open_raster(
    path: Path, bands: int | None = None, chosen: Sequence[int] = ()
) -> Iterator["Raster"]:
    """With as many `bands` as a model needs, or those it has. `chosen` counts from 1."""
    if not path.is_file():
        raise InputError(f"{path} is not a file; give a GeoTIFF, JPEG or PNG")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        with _reading(path):
            dataset = DatasetReader(path.resolve(), driver=_DRIVERS)
        is_tiled = dataset.block_shapes[0][1] < dataset.width
        cache = _CACHE_FOR_TILES if is_tiled else _CACHE_FOR_STRIPS
        with dataset, rasterio.Env(GDAL_CACHEMAX=cache):
            yield Raster(path, dataset, bands, chosen)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        # GDAL's settings hold for one thread only.
        with rasterio.Env(GDAL_ERROR_ON_LIBJPEG_WARNING=True):
            yield
    except RasterioError as error:
        raise InputError(
            f"{path} is truncated, damaged or no GeoTIFF, JPEG or PNG "
            f"({one_line(error.__cause__ or error)}); copy or export it again"
        ) from None


class Raster:
    def __init__(self, path: Path, dataset: Any, bands: int | None, chosen: Sequence[int]) -> None:
        self.path, self.dataset, self.size = path, dataset, (dataset.width, dataset.height)
        check_raster_size(path, *self.size)
        if dataset.dtypes[0] not in ("uint8", "uint16"):
            raise InputError(
                f"{path} holds {dataset.dtypes[0]}; export it as unsigned 8 or 16 bits"
            )
        self.is_deep, self._lock, self._palette = dataset.dtypes[0] == "uint16", Lock(), None
        kinds = dict(zip(dataset.indexes, dataset.colorinterp, strict=True))
        if kinds[1] == ColorInterp.palette:
            self._palette = np.zeros((2**16, 4), np.uint8)
            colors = dataset.colormap(1)
            self._palette[list(colors)], self.is_deep = list(colors.values()), False
        may_take_all = not chosen and bands in (None, len(kinds))
        data = [
            index
            for index, kind in kinds.items()
            if kind != ColorInterp.alpha or (may_take_all and self._is_graded(index))
        ]
        if len(data) == 3 and {kinds[index] for index in data} == set(_COLORS):
            data.sort(key=lambda index: _COLORS.index(kinds[index]))
        if not set(chosen) <= set(kinds):
            raise InputError(f"{path} has bands 1 to {len(kinds)}; choose --bands from those")
        self._indexes = list(chosen) or data
        self.bands = len(self._indexes) if self._palette is None else 3
        if bands not in (None, self.bands):
            raise InputError(
                f"{path} gives {self.bands} bands, but the weights take {bands}; "
                "choose some with --bands, or train on such images"
            )
        alpha_is_data = ColorInterp.alpha in map(kinds.get, self._indexes)
        self._has_mask = MaskFlags.all_valid not in dataset.mask_flag_enums[0] and not alpha_is_data

    def _is_graded(self, index: int) -> bool:
        """Programs call the fourth of four bands alpha, even where it is infrared."""
        with _reading(self.path):
            values = self.dataset.read(index, out_shape=(_SAMPLE_PX, _SAMPLE_PX))
        return bool(np.mean((values > 0) & (values < values.max())) > 0.1)

    def sample(self) -> np.ndarray:
        """Values from all over the image, as (pixel, band), where it has data."""
        size = min(self.size[0], _SAMPLE_PX), min(self.size[1], _SAMPLE_PX)
        whole = RasterWindow(0, 0, *self.size)
        values, valid = self._values(whole, size, Resampling.nearest), self._valid(whole, size)
        return values.reshape(-1, self.bands) if valid is None else values[valid]

    def set_full_scales(self, full_scales: Sequence[float]) -> None:
        """Before any `read`."""
        self._as_bytes = byte_scaler(self.path, self.is_deep, full_scales, self.sample)

    def read(self, window: Window, scaled_size: tuple[int, int]) -> np.ndarray:
        """A window of the image as it would be at `scaled_size`; grey where it has no data."""
        across, down = np.divide(self.size, scaled_size)
        left, top, right, bottom = window
        size = right - left, bottom - top
        own = RasterWindow(left * across, top * down, size[0] * across, size[1] * down)
        pixels = self._values(own, size, Resampling.average if across > 1 else Resampling.bilinear)
        pixels = self._as_bytes(pixels)
        if (valid := self._valid(own, size)) is not None:
            pixels[~valid] = PAD_GRAY
        return pixels

    def valid(self, window: Window) -> np.ndarray | None:
        """None where every pixel is."""
        left, top, right, bottom = window
        size = right - left, bottom - top
        return self._valid(RasterWindow(left, top, *size), size)

    def _values(self, window: Any, size: tuple[int, int], resampling: Resampling) -> np.ndarray:
        with self._lock, _reading(self.path):
            if self._palette is not None:
                return self._palette[self.dataset.read(1, window=window, out_shape=size[::-1]), :3]
            shape = self.bands, *size[::-1]
            bands = self.dataset.read(
                self._indexes, window=window, out_shape=shape, resampling=resampling
            )
        return np.moveaxis(bands, 0, 2)

    def _valid(self, window: Any, size: tuple[int, int]) -> np.ndarray | None:
        with self._lock, _reading(self.path):
            if self._palette is not None:
                return (
                    self._palette[self.dataset.read(1, window=window, out_shape=size[::-1]), 3] > 0
                )
            if not self._has_mask:
                return None
            # Deep shade has zeros in single bands, so only a pixel that lacks all has no data.
            shape = self.bands, *size[::-1]
            return self.dataset.read_masks(self._indexes, window=window, out_shape=shape).any(0)
