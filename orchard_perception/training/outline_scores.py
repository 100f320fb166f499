"""How well hidden outlines are found, on whole fruit over which their photo's leaves are pasted."""

from collections.abc import Callable, Sequence

import numpy as np

from orchard_perception.records.detections import Detections
from orchard_perception.records.mask import Mask
from orchard_perception.training.coco_scores import Matches
from orchard_perception.training.covering import cover_fruit, cut_covers, with_wholes
from orchard_perception.training.location_scores import match_boxes
from orchard_perception.training.samples import Sample

_HIDDEN = (0.2, 0.6)
_TRIES = 3


class OutlineScores:
    def __init__(self, detect: Callable[[np.ndarray], Detections], min_score: float) -> None:
        """`detect` also gives the fruit below `min_score`, which only AP counts."""
        self._detect, self._min_score, self._rng = detect, min_score, np.random.default_rng(0)
        self._overlaps: list[float] = []
        self._results: list[tuple[Detections, Detections, tuple[int, int]]] = []

    def add(self, sample: Sample) -> None:
        sample = with_wholes(sample)
        leaves = [cover for cover in cut_covers(self._rng, sample) if cover.class_id is None]
        for _ in range(_TRIES if leaves and any(sample.wholes) else 0):
            covered = cover_fruit(self._rng, sample, leaves, 1, _HIDDEN)
            scored = {
                index: whole
                for index, (mask, whole) in enumerate(
                    zip(covered.masks, covered.wholes, strict=True)
                )
                if whole and _HIDDEN[0] <= 1 - mask.area_px / whole.area_px <= _HIDDEN[1]
            }
            if scored:
                self._score(covered, scored)

    def _score(self, covered: Sample, scored: dict[int, Mask]) -> None:
        found = self._detect(covered.color)
        sure = np.flatnonzero(found.scores >= self._min_score)
        matches = match_boxes(covered.boxes_xyxy, found.boxes_xyxy[sure])
        for index in sorted(scored.keys() & matches.keys()):
            if guess := found.amodal_masks[sure[matches[index]]]:
                self._overlaps.append(mask_iou(scored[index], guess))
        # The finds of other labelled fruit are neither right nor wrong; all else that is found is.
        others = {find for index, find in matches.items() if index not in scored}
        counted = np.setdiff1d(np.arange(len(found)), sure[list(others)])
        truth = _outlines(np.ones(len(scored)), list(scored.values()))
        guesses = _outlines(found.scores[counted], [found.amodal_masks[i] for i in counted])
        self._results.append((truth, guesses, (covered.color.shape[1], covered.color.shape[0])))

    def figures(self) -> dict[str, float]:
        """Empty where no fruit was both covered and found."""
        if not self._overlaps:
            return {}
        covered = sum(len(truth) for truth, *_ in self._results)
        return {
            "covered fruit": covered,
            "covered, found": len(self._overlaps) / covered,
            "outline IoU": float(np.mean(self._overlaps)),
            "outline AP50": Matches(self._results, "segm").figures(self._min_score)["AP50"],
        }


def _outlines(scores: np.ndarray, masks: Sequence[Mask | None]) -> Detections:
    return Detections(np.zeros((len(masks), 4)), scores, ("",) * len(masks), tuple(masks))


def mask_iou(one: Mask, other: Mask) -> float:
    shared = int(np.count_nonzero(one.pixels & other.over(one.box_xyxy)))
    return shared / (one.area_px + other.area_px - shared)
