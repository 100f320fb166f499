"""A frame in, detections out."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from orchard_perception.inference.decoder import Decoder
from orchard_perception.inference.engines import Engine, open_engine
from orchard_perception.inference.inputs import PAD_GRAY, encode_depth, fit, shrink
from orchard_perception.inference.models import shipped_weights
from orchard_perception.inference.options import DetectorOptions
from orchard_perception.inference.weights import Weights
from orchard_perception.records.architecture import YolofuseArchitecture
from orchard_perception.records.detections import Detections
from orchard_perception.records.errors import InputError, SettingsError
from orchard_perception.records.frame import Frame
from orchard_perception.records.names import AERIAL_MODELS
from orchard_perception.records.stopwatch import Stopwatch


def chosen_weights(options: DetectorOptions, given: Weights | None = None) -> Weights:
    """With a card that holds the options' overrides of the network's shape."""
    path = Path(options.weights).expanduser() if options.weights else shipped_weights(options.model)
    weights = given or Weights.load(path)
    card = weights.card
    if card.model != options.model:
        raise InputError(f"{path} holds {card.model}, not {options.model}; choose that model")
    changes: dict[str, object] = {"input_px": options.input_px or card.input_px}
    if options.alpha is not None and isinstance(card.architecture, YolofuseArchitecture):
        changes["architecture"] = card.architecture.model_copy(update={"alpha": options.alpha})
    return replace(weights, card=card.model_copy(update=changes))


class Detector:
    def __init__(
        self,
        options: DetectorOptions,
        expect_depth: bool = True,
        engine: Engine | None = None,
        weights: Weights | None = None,
    ) -> None:
        if options.model in AERIAL_MODELS:
            raise SettingsError(f"{options.model} maps from the air; use 'orchard survey'")
        weights = chosen_weights(options, weights)
        self.card = weights.card
        self._use_depth = options.use_depth and self.card.uses_depth
        self.set_thresholds(options)
        self.engine = engine or open_engine(
            weights, options, 1 + (self._use_depth and expect_depth)
        )
        if options.engine != "eager":  # which is for scoring, and compiles only what it uses
            self._decoder.warm_up()

    def set_thresholds(self, options: DetectorOptions) -> None:
        self._decoder = Decoder(self.card, options)

    @property
    def min_score(self) -> float:
        return self._decoder.min_score

    def detect(self, frame: Frame, stopwatch: Stopwatch | None = None) -> Detections:
        stopwatch = stopwatch or Stopwatch()
        images = self.network_inputs(frame)
        stopwatch.lap("resize")
        outputs = self.engine(*images)
        stopwatch.lap("network")
        detections = self._decoder(outputs, frame)
        stopwatch.lap("detections")
        return detections

    def network_inputs(self, frame: Frame) -> list[np.ndarray]:
        resized, (width, height) = fit(*frame.size, self.card.input_px)
        padding = 0, height - resized[1], 0, width - resized[0], cv2.BORDER_CONSTANT
        images = [frame.color]
        if not self.engine.resizes:
            images = [
                cv2.copyMakeBorder(shrink(frame.color, resized), *padding, value=(PAD_GRAY,) * 3)
            ]
        if self._use_depth and frame.depth_m is not None:
            depth = encode_depth(
                cv2.resize(frame.depth_m, resized, interpolation=cv2.INTER_NEAREST)
            )
            if depth.any():
                images.append(cv2.copyMakeBorder(depth, *padding, value=(0,))[..., None])
        return [image[None] for image in images]
