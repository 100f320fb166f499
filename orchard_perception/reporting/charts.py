"""Small SVG charts, and the pages that hold them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

_TEMPLATES = Environment(
    loader=PackageLoader("orchard_perception.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)
_WIDTH, _HEIGHT = 480, 240
_INKS = ("#c0392b", "#2471a3", "#7d8c1f")


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


@dataclass(frozen=True)
class _Axis:
    title: str
    low: float
    high: float
    length: float

    def place(self, values: Any) -> np.ndarray:
        return ((np.asarray(values) - self.low) * self.length / (self.high - self.low)).round(1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        rough = (self.high - self.low) / max(self.length // 60, 2)
        power = 10 ** np.floor(np.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        values = np.arange(np.ceil(self.low / step), np.floor(self.high / step) + 1) * step + 0.0
        return [(float(self.place(value)), f"{value:g}") for value in values]


def _chart(x: _Axis, y: _Axis, bars: Any = (), dots: Any = (), lines: Any = ()) -> Markup:
    return Markup(render("chart.svg", x=x, y=y, bars=bars, dots=dots, lines=lines))


def bar_chart(edges: np.ndarray, heights: np.ndarray, x_title: str, y_title: str) -> Markup:
    x = _Axis(x_title, edges[0], edges[-1], _WIDTH)
    y = _Axis(y_title, 0, max(1.05 * heights.max(), 2), _HEIGHT)
    places = x.place(edges)
    return _chart(x, y, bars=zip(places, np.diff(places).round(1), y.place(heights), strict=False))


def line_chart(lines: dict[str, tuple[Any, Any]], x_title: str, y_title: str) -> Markup:
    """Each line is its x and y values. Both axes start at 0."""
    right, top = (
        max(max(line[axis], default=0) or 1 for line in lines.values()) for axis in (0, 1)
    )
    x, y = _Axis(x_title, 0, right, _WIDTH), _Axis(y_title, 0, 1.05 * top, _HEIGHT)
    points = (np.column_stack([x.place(xs), y.place(ys)]).ravel() for xs, ys in lines.values())
    return _chart(x, y, lines=list(zip(lines, points, _INKS, strict=False)))


def size_chart(counts_by_mm: np.ndarray, y_title: str) -> Markup:
    present = np.flatnonzero(counts_by_mm)
    first, last = present[0], present[-1] + 1
    return bar_chart(np.arange(first, last + 1), counts_by_mm[first:last], "diameter (mm)", y_title)


def scatter_chart(points: np.ndarray, x_title: str, y_title: str) -> Markup:
    low, high = points.min(0), points.max(0)
    margin = 0.05 * (high - low) + 1e-3
    x, y = map(_Axis, (x_title, y_title), low - margin, high + margin, (_WIDTH, _HEIGHT))
    dots = zip(x.place(points[:, 0]), y.place(points[:, 1]), np.full(len(points), 2), strict=True)
    return _chart(x, y, dots=[(*dot, "") for dot in dots])


def plan_chart(
    points_m: np.ndarray,
    diameters_m: np.ndarray,
    names: list[str],
    x_title: str,
    y_title: str,
    width: int = _WIDTH,
) -> Markup:
    """Fruit to scale, with both axes at the same scale."""
    low, high = points_m.min(0) - 0.1, points_m.max(0) + 0.1
    scale = min(width / (high[0] - low[0]), 1.5 * _HEIGHT / (high[1] - low[1]))
    lengths = width, max(round(scale * (high[1] - low[1])), 100)
    middle, half = (low + high) / 2, np.array(lengths) / (2 * scale)
    x, y = map(_Axis, (x_title, y_title), middle - half, middle + half, lengths)
    radii = np.maximum(diameters_m * scale / 2, 1.5).round(1)
    return _chart(
        x, y, dots=zip(x.place(points_m[:, 0]), y.place(points_m[:, 1]), radii, names, strict=True)
    )
