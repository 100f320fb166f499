"""How a training run has gone so far. It is kept in the checkpoint, and drawn in the report."""

import math
import statistics

from pydantic import BaseModel

_MOST_POINTS = 400
_RECENT = 5
_EXPLODED = 50  # times the first loss
_IMAGE_FITNESS_STD = 0.2  # of the difference between two like networks' fitness on one image


class Check(BaseModel):
    """The weights of one moment, scored on the validation images."""

    steps: int
    seconds: float
    took_s: float
    figures: dict[str, float]
    fitness: float
    min_score: float | None = None  # with the best F1
    precisions: list[float] = []  # at evenly spaced recalls


class History(BaseModel):
    steps: int = 0
    seconds: float = 0  # in steps
    waited_s: float = 0  # of those, for data
    spent_s: float = 0  # on everything
    first_loss: float = 0
    recent_losses: list[float] = []
    losses: list[float] = []  # each is a mean over `steps_per_loss`
    steps_per_loss: int = 1
    checks: list[Check] = []
    checked_images: int = 0
    fitness_noise: float = 0  # what two equally good checks may differ by, on that many images
    next_check: float = 0  # as progress

    @property
    def best(self) -> Check | None:
        """The latest that is within noise of the highest, and no worse than the starting weights.

        On a few images, a half-trained network often scores highest by luck.
        """
        if not self.checks:
            return None
        first = self.checks[0]
        to_beat = first.fitness if first.steps == 0 else -math.inf
        highest = max(check.fitness for check in self.checks)
        enough = max(highest - self.fitness_noise, to_beat)
        return next(check for check in reversed(self.checks) if check.fitness >= enough)

    def add_check(self, check: Check, images: int) -> None:
        if not self.checks:
            self.checked_images = images
            self.fitness_noise = _IMAGE_FITNESS_STD / math.sqrt(max(images, 1))
        self.checks.append(check)

    @property
    def has_exploded(self) -> bool:
        return statistics.median(self.recent_losses or [0]) > _EXPLODED * max(self.first_loss, 1)

    def add_step(self, loss: float) -> None:
        earlier, self.steps = self.steps % self.steps_per_loss, self.steps + 1
        self.first_loss = self.first_loss or loss
        self.recent_losses = [*self.recent_losses, loss][-_RECENT:]
        if earlier:
            self.losses[-1] += (loss - self.losses[-1]) / (earlier + 1)
            return
        if len(self.losses) == _MOST_POINTS:
            pairs = zip(self.losses[::2], self.losses[1::2], strict=True)
            self.losses, self.steps_per_loss = (
                [*map(statistics.mean, pairs)],
                2 * self.steps_per_loss,
            )
        self.losses.append(loss)
