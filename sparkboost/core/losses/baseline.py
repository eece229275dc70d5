"""What a model must beat: one constant margin, which is added to any offsets."""

from dataclasses import dataclass, replace

import numpy as np

from sparkboost.core.losses.links import LINKS
from sparkboost.core.losses.metrics import Metric, Scored
from sparkboost.core.losses.objectives import SMALLEST_SHARE

_STEPS = 200  # one suffices without offsets, and for the links identity and log


def matching_margins(
    link: str, means: np.ndarray, offsets: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """The constant at which the mean prediction is the mean label, or each class's share.

    That minimises the squared error, the log loss and Poisson's loss.
    """

    def as_margins(predictions: np.ndarray) -> np.ndarray:
        if link == "identity":
            return predictions
        predictions = np.where(predictions > 0, predictions, SMALLEST_SHARE)
        if link == "logit":
            predictions = np.where(predictions < 1, predictions, 1 - SMALLEST_SHARE)
        to_margin = LINKS["log" if link == "softmax" else link].to_margin
        return np.array([to_margin(value) for value in predictions])

    margins = np.zeros(len(means))
    for _ in range(_STEPS):
        predicted = np.average(LINKS[link].to_prediction(offsets + margins), 0, weights)
        step = as_margins(means) - as_margins(predicted)
        margins += step
        if np.allclose(step, 0, atol=1e-10):
            break
    return margins


@dataclass(frozen=True)
class SideBySide(Metric):
    """A metric of the model or of the baseline, so that one pass over the rows measures both.

    A row's margins are the model's, followed by its offsets if it has any.
    """

    metric: Metric
    constant: np.ndarray  # [outputs]
    is_baseline: bool

    def __post_init__(self) -> None:
        vars(self).update(name=self._prefix + self.metric.name, tally_bytes=self.metric.tally_bytes)

    @property
    def _prefix(self) -> str:
        return "baseline " if self.is_baseline else ""

    def tally(self, scored: Scored) -> np.ndarray:
        margins, offsets = np.hsplit(scored.margins, [len(self.constant)])
        if self.is_baseline:
            margins = self.constant + (offsets if offsets.size else np.zeros(margins.shape))
        return self.metric.tally(replace(scored, margins=np.ascontiguousarray(margins)))

    def value(self, tally: np.ndarray) -> float:
        return self.metric.value(tally)

    def named_values(self, tally: np.ndarray) -> dict[str, float]:
        return {self._prefix + name: own for name, own in self.metric.named_values(tally).items()}
