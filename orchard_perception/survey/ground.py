"""Where a raster's pixels lie on the earth, and how large they are there."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from rasterio.warp import transform

from orchard_perception.records.errors import InputError, one_line
from orchard_perception.survey.raster import Raster

_WGS84 = "EPSG:4326"
_STEP_PX = 100


@dataclass(frozen=True)
class Ground:
    metres: np.ndarray | None  # from a step in pixels to metres on the ground, as a matrix
    crs: Any = None
    affine: Any = None

    @classmethod
    def of(cls, raster: Raster, pixel_size_m: float | None) -> Self:
        crs, affine = raster.dataset.crs, raster.dataset.transform
        given = np.eye(2) * pixel_size_m if pixel_size_m else None
        if not crs or not (crs.is_projected or crs.is_geographic) or affine.is_identity:
            return cls(given)
        # Measured on the ellipsoid, since a map counts in degrees, feet or stretched metres.
        steps = np.divide(raster.size, 2) + _STEP_PX * np.array([[0, 0], [1, 0], [0, 1]])
        try:
            longitudes, latitudes = cls(None, crs, affine).wgs84(steps).T
            local = f"+proj=aeqd +lon_0={longitudes[0]} +lat_0={latitudes[0]} +datum=WGS84"
            places = np.array(transform(_WGS84, local, longitudes, latitudes))
            metres = (places[:, 1:] - places[:, :1]) / _STEP_PX
            if not 0 < abs(np.linalg.det(metres)) < np.inf:
                raise ValueError("its pixels have no area")
        except Exception as error:  # rasterio keeps GDAL's classes private
            raise InputError(
                f"{raster.path} lies outside its coordinate system ({one_line(error)}); "
                "assign the right one"
            ) from None
        return cls(metres if given is None else given, crs, affine)

    @property
    def pixel_area_m2(self) -> float | None:
        return None if self.metres is None else abs(float(np.linalg.det(self.metres)))

    @property
    def pixel_sides_m(self) -> np.ndarray | None:
        return None if self.metres is None else np.linalg.norm(self.metres, axis=0)

    def on_map(self, points_px: np.ndarray) -> np.ndarray:
        """In the raster's own coordinate system."""
        return (
            np.column_stack([points_px, np.ones(len(points_px))])
            @ np.reshape(self.affine[:6], (2, 3)).T
        )

    def wgs84(self, points_px: np.ndarray) -> np.ndarray:
        """Longitude and latitude."""
        return np.column_stack(transform(self.crs, _WGS84, *self.on_map(points_px).T))
