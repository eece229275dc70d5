"""From probabilities to classes, and the metrics that depend on it."""

from dataclasses import dataclass, field

import numpy as np

from sparkboost.core.losses.metrics import AT_A_THRESHOLD, Metric, at_threshold
from sparkboost.core.losses.prediction_kinds import PredictionKind


@dataclass(frozen=True)
class ClassRule:
    """How probabilities become a class, or with `per_label` a 0 or 1 for each label."""

    thresholds: list[float] | None = None
    threshold: float = 0.5
    per_label: bool = False

    @property
    def of_two(self) -> float:
        """The probability above which the second of two classes is predicted."""
        return self.thresholds[1] / sum(self.thresholds) if self.thresholds else self.threshold

    def classes(self, linked: np.ndarray) -> np.ndarray:
        """From [rows, outputs], as [rows, 1] or [rows, labels]."""
        if self.per_label or (self.thresholds is None and linked.shape[1] <= 2):
            return (linked if self.per_label else linked[:, -1:]) > self.threshold
        with np.errstate(divide="ignore", invalid="ignore"):
            odds = np.nan_to_num(class_probabilities(linked) / np.array(self.thresholds or 1))
        return odds.argmax(axis=1, keepdims=True)

    def metric(self, kind: PredictionKind, name: str) -> Metric:
        """The kind's own, but by this rule if it counts predicted classes."""
        own = kind.metric(name)  # which refuses one that does not suit
        if kind.has_classes and kind.link == "logit" and name in AT_A_THRESHOLD:
            return at_threshold(name, self.of_two)
        return ClassError(name, self) if kind.has_classes and name in ("error", "merror") else own


@dataclass(frozen=True)
class ClassError(Metric):
    """The share of rows to which `transform`, by this rule, gives a wrong class."""

    name: str = field()
    rule: ClassRule

    def losses(self, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.rule.classes(predictions.reshape(len(labels), -1))[:, 0] != labels


def class_probabilities(linked: np.ndarray) -> np.ndarray:
    return np.hstack([1 - linked, linked]) if linked.shape[1] == 1 else linked
