"""The settings of the aerial models. config/la_dpv3.yaml explains each."""

from typing import Literal

from pydantic import PositiveFloat

from orchard_perception.inference.options import DetectorOptions


class SurveyOptions(DetectorOptions):
    crown_width_m: PositiveFloat = 4.0
    pixel_size_m: PositiveFloat | None = None
    splitting: Literal["cores", "mixture"] = "cores"
