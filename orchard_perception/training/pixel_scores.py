"""Scores of a class for each pixel."""

import numpy as np


class Confusion:
    def __init__(self, classes: int) -> None:
        self._counts = np.zeros((classes, classes), np.int64)

    def add(self, truth: np.ndarray, found: np.ndarray) -> None:
        """Pixels whose truth is negative are unlabelled, and do not count."""
        known = truth >= 0
        pairs = truth[known].astype(np.int64) * len(self._counts) + found[known]
        self._counts += np.bincount(pairs, minlength=self._counts.size).reshape(self._counts.shape)

    @property
    def ious(self) -> np.ndarray:
        """For each class; NaN where it is neither present nor found."""
        shared = self._counts.diagonal()
        either = self._counts.sum(0) + self._counts.sum(1) - shared
        return np.divide(shared, either, out=np.full(len(shared), np.nan), where=either > 0)

    @property
    def accuracy(self) -> float:
        return float(self._counts.trace() / max(self._counts.sum(), 1))
