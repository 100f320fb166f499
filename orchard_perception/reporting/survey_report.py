"""What a survey found, as a picture, a summary and a page."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from orchard_perception.records.palette import class_colors
from orchard_perception.records.trees import NO_DATA, Survey
from orchard_perception.reporting.charts import bar_chart
from orchard_perception.reporting.page import Section, render_page

_TREE, _ROW, _GAP = (255, 255, 0), (255, 255, 255), (255, 0, 60)


def draw_classes(
    color: np.ndarray, classes: np.ndarray, names: Sequence[str], centers_px: np.ndarray
) -> np.ndarray:
    """Tinted by class but for the background, black without data, and with a dot on each tree."""
    inks, tinted = np.zeros((NO_DATA + 1, 3), np.uint8), np.zeros(NO_DATA + 1, np.uint8)
    inks[: len(names)], tinted[: len(names)] = (
        class_colors(names),
        np.not_equal(names, "background"),
    )
    image = color.copy()
    mixed = cv2.addWeighted(color, 0.65, inks.take(classes, 0), 0.35, 0)
    cv2.copyTo(mixed, cv2.LUT(classes, tinted), image)
    image[classes == NO_DATA] = 0
    # Dots must leave the crowns of a large orchard visible.
    radius = int(min(np.sqrt(classes.size / max(len(centers_px), 1)) / 10, 3))
    for x, y in centers_px.astype(int).tolist():
        cv2.circle(image, (x, y), radius, _TREE, cv2.FILLED)
    return image


def summary(survey: Survey, source: str) -> dict[str, Any]:
    area_m2, counts = survey.pixel_area_m2, survey.class_counts.tolist()
    by_class = dict(zip(survey.classes, counts, strict=True))
    facts: dict[str, Any] = {
        "source": source,
        "model": survey.model,
        "engine": survey.engine,
        "width_px": survey.size[0],
        "height_px": survey.size[1],
        "pixel_size_m": area_m2 and float(f"{area_m2**0.5:.6g}"),
        "classes": list(survey.classes),
        "pixels": by_class,
        "area_m2": area_m2 and {name: round(n * area_m2, 3) for name, n in by_class.items()},
        "no_data_pixels": survey.size[0] * survey.size[1] - sum(counts),
    }
    if survey.trees is not None and survey.rows is not None:
        widths = survey.crown_widths_m
        facts |= {
            "trees": len(survey.trees),
            "rows": len(survey.rows.members),
            "gaps": len(survey.rows.gaps_px),
            "median_crown_width_m": round(float(np.median(widths)), 2) if len(widths) else None,
        }
    return facts


def survey_page(survey: Survey, facts: dict[str, Any], crown_width_m: float) -> str:
    scale = np.divide(survey.overview.shape[1::-1], survey.size)
    centers = (survey.trees.centers_px if survey.trees else np.empty((0, 2))) * scale
    picture = draw_classes(survey.overview, survey.overview_classes, survey.classes, centers)
    total, areas = max(sum(facts["pixels"].values()), 1), facts["area_m2"]
    colors = (f"RGB {r}, {g}, {b}" for r, g, b in class_colors(survey.classes).tolist())
    lines = [
        (name, next(colors), f"{count / total:.1%}", f"{areas[name]:,.0f}" if areas else "unknown")
        for name, count in facts["pixels"].items()
    ]
    cards: dict[str, object] = {
        name: facts[name] for name in ("trees", "rows", "gaps") if name in facts
    }
    cards |= {"hectares": f"{sum(areas.values()) / 1e4:.2f}"} if areas else {}
    title, charts, warnings = "Classes", [], []
    if survey.trees and survey.rows:
        title = "Trees (yellow), rows (white) and gaps (red)"
        for members in survey.rows.members:
            cv2.polylines(picture, [centers[members].astype(np.int32)], False, _ROW, 1, cv2.LINE_AA)
        for x, y in (survey.rows.gaps_px * scale).astype(int).tolist():
            cv2.circle(picture, (x, y), 7, _GAP, 2, cv2.LINE_AA)
        heights, edges = np.histogram(survey.crown_widths_m, 30)
        charts = [bar_chart(edges, heights, "crown width (m)", "trees")]
        if not 2 / 3 < (usual := facts["median_crown_width_m"]) / crown_width_m < 1.5:
            warnings = [
                f"Crowns measure about {usual} m, not {crown_width_m:g}; check --crown-width."
            ]
    sections = [
        Section(title, picture=picture),
        Section("Areas", charts, [(("class", "colour", "share", "m²"), lines)]),
    ]
    cards[survey.model] = survey.engine
    return render_page(f"Survey of {facts['source']}", cards, sections, warnings)
