"""The colours of classes, in rasters, overlays and reports alike."""

from collections.abc import Sequence

import numpy as np

_KNOWN = {
    "background": (0, 0, 0),
    "crown": (0, 255, 255),
    "building": (225, 70, 60),
    "land": (225, 195, 130),
    "road": (120, 120, 140),
    "vegetation": (60, 190, 70),
    "water": (50, 120, 240),
}


def class_colors(classes: Sequence[str]) -> np.ndarray:
    """RGB for each class. Steps of the golden angle keep the others' hues apart."""
    turns = np.arange(len(classes))[:, None] * 2.4 + np.array([0, 2.1, 4.2])
    others = (140 + 110 * np.cos(turns)).astype(int).tolist()
    return np.array(list(map(_KNOWN.get, classes, others)), np.uint8)
