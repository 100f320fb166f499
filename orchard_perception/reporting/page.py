"""A self-contained HTML page. Everything but a chart is escaped."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from markupsafe import Markup

from orchard_perception.reporting.charts import render

Table = tuple[Sequence[str], Sequence[Sequence[object]]]
_PICTURE_WIDTH_PX = 1600


@dataclass(frozen=True)
class Section:
    title: str
    charts: Sequence[Markup] = ()
    tables: Sequence[Table] = ()
    picture: np.ndarray | None = None

    @property
    def jpeg(self) -> str:
        if self.picture is None:
            return ""
        return base64.b64encode(
            cv2.imencode(".jpg", self.picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[
                1
            ].tobytes()
        ).decode()


def thumbnail(image: np.ndarray, longest_px: int = _PICTURE_WIDTH_PX) -> np.ndarray:
    scale = longest_px / max(image.shape)
    if scale >= 1:
        return image
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def render_page(
    title: str, cards: dict[str, object], sections: Sequence[Section], warnings: Iterable[str] = ()
) -> str:
    return render("page.html", title=title, cards=cards, sections=sections, warnings=warnings)
