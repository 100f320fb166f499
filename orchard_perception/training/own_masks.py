"""Masks for boxes, from the weights that a run starts with, so that tuning keeps their outlines."""

import numpy as np

from orchard_perception.inference import centers, torch_steps
from orchard_perception.inference.detector import Detector
from orchard_perception.inference.inputs import fit
from orchard_perception.inference.options import DetectorOptions
from orchard_perception.inference.weights import Weights
from orchard_perception.records.frame import Frame
from orchard_perception.records.mask import Mask
from orchard_perception.survey.options import SurveyOptions
from orchard_perception.survey.surveyor import Surveyor
from orchard_perception.training.samples import GuessedMask, Masker, scaled_mask

_LEAST_FILL = 0.25  # of its box; with less, the network has not understood that fruit
_NO_OUTLINE = -9.0  # as a log diameter


def fruit_masker(start: Weights | None, input_px: int | None) -> Masker:
    """OrchardNet tells skin from leaves in any box, so it serves the other models too."""
    options = DetectorOptions(model="orchardnet", engine="eager", input_px=input_px)
    own = start if start and start.card.model == options.model else None
    detector = Detector(options, weights=own)

    def masks(color: np.ndarray, boxes_xyxy: np.ndarray) -> list[Mask]:
        frame = Frame(color)
        _, pixels = detector.engine(*detector.network_inputs(frame))
        resized, _ = fit(*frame.size, detector.card.input_px)
        scale = np.divide(frame.size, resized)
        rows = np.zeros((len(boxes_xyxy), 2 + centers.FIELDS))
        rows[:, :4], rows[:, 8] = boxes_xyxy / np.tile(scale, 2), _NO_OUTLINE
        rows[:, 6:8] = rows[:, :2]
        # Cut at the network's size, since a phone's would take gigabytes.
        small, _ = torch_steps.masks_of(pixels[0], rows, np.ones(2), resized)
        found = [scaled_mask(mask, scale).within(frame.size) for mask in small]
        return _or_else(found, ellipses(color, boxes_xyxy), boxes_xyxy)

    return masks


def crown_masker(start: Weights) -> Masker:
    surveyor = Surveyor(SurveyOptions(model="la_dpv3", engine="eager"), start)

    def masks(color: np.ndarray, boxes_xyxy: np.ndarray) -> list[Mask]:
        usual_px = max(float(np.median(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2])), 8)
        crowns, _ = surveyor.process(color, surveyor.options.crown_width_m / usual_px)
        discs = ellipses(color, boxes_xyxy)
        found = [Mask.trimmed(d.pixels & (crowns[d.window] > 0), d.left, d.top) for d in discs]
        return _or_else(found, discs, boxes_xyxy)

    return masks


def ellipses(color: np.ndarray, boxes_xyxy: np.ndarray) -> list[Mask]:
    """Inside each box."""
    size = np.array(color.shape[1::-1])
    masks: list[Mask] = []
    for box in boxes_xyxy:
        corner = box[:2].round().clip(0, size - 1).astype(int)
        xs, ys = (
            (np.arange(side) + 0.5) * 2 / side - 1
            for side in (box[2:].round().astype(int) - corner).clip(1)
        )
        masks.append(GuessedMask.trimmed(xs**2 + ys[:, None] ** 2 <= 1, *corner.tolist()))
    return masks


def _or_else(found: list[Mask], others: list[Mask], boxes_xyxy: np.ndarray) -> list[Mask]:
    least_px = _LEAST_FILL * (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).prod(1)
    triples = zip(found, others, least_px, strict=True)
    return [mask if mask.area_px > least else other for mask, other, least in triples]
