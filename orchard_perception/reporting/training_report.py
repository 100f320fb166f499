"""A finished training run as a page."""

from collections.abc import Sequence

import numpy as np

from orchard_perception.records.history import Check, History
from orchard_perception.records.model_card import ModelCard
from orchard_perception.reporting.charts import line_chart
from orchard_perception.reporting.label_pictures import sheet
from orchard_perception.reporting.page import Section, render_page

_CURVES = ("AP50", "AP", "mask AP50", "crown IoU", "tree F1", "mean IoU")


def before_and_after(history: History) -> dict[str, Check]:
    before = next((check for check in history.checks if not check.steps), None)
    return {name: c for name, c in (("before", before), ("after", history.best)) if c}


def training_page(
    card: ModelCard,
    history: History,
    facts: Sequence[str],
    worst: Sequence[tuple[str, np.ndarray]],
    warnings: Sequence[str],
) -> str:
    cards: dict[str, object] = {
        "steps": history.steps,
        "minutes": f"{history.spent_s / 60:.1f}",
        "waiting for data": f"{history.waited_s / max(history.seconds, 1e-9):.0%}",
    }
    steps = history.steps - history.steps_per_loss * np.arange(len(history.losses))[::-1]
    curves = [line_chart({"": (steps, history.losses)}, "step", "loss")]
    sections, ends = [], before_and_after(history)
    if best := history.best:
        names = [name for name in _CURVES if name in best.figures]
        cards = {name: f"{best.figures[name]:.3f}" for name in names} | cards
        cards |= {"min_score": f"{card.min_score:.2f}"} if best.precisions else {}
        at = [check.steps for check in history.checks]
        lines = {name: (at, [c.figures.get(name, 0) for c in history.checks]) for name in names}
        curves += [line_chart(lines, "step", "on the validation images")] if names else []
        rows = [(n, *(f"{c.figures.get(n, 0):.4g}" for c in ends.values())) for n in best.figures]
        trade = {
            name: (np.linspace(0, 1, len(check.precisions)), check.precisions)
            for name, check in ends.items()
            if check.precisions
        }
        charts = [line_chart(trade, "recall", "precision")] if trade else []
        title = f"Before and after, on {history.checked_images} images; step {best.steps} was kept"
        sections.append(Section(title, charts, [(("", *ends), rows)]))
    sections.append(Section("Curves", curves))
    if worst:
        key = "missed in red, false in amber" if best and best.precisions else "wrong in red"
        sections.append(Section(f"The worst images: {key}", picture=sheet(worst)))
    sections.append(Section("Data", tables=[(("",), [(line,) for line in facts])]))
    return render_page(f"{card.model} on {', '.join(card.classes)}", cards, sections, warnings)
