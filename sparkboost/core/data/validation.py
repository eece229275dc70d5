"""What one reading tells of the validation rows, so that calibration is refused before a fit."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from sparkboost.core.data.exact_sums import as_fraction, exact_sums
from sparkboost.core.data.rows import Rows

_WEIGHT, _SQUARED_WEIGHT, _FIRST_KIND = 0, 1, 2


@dataclass(frozen=True)
class ValidationSummary:
    sums: Counter[int] = field(default_factory=Counter)  # exact; see the keys above
    checksum: int = 0

    @staticmethod
    def of(rows: Rows, by_class: bool) -> "ValidationSummary":
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        keys = [np.full(len(rows), _WEIGHT), np.full(len(rows), _SQUARED_WEIGHT)]
        if by_class:
            classes = rows.labels.reshape(len(rows), -1).astype(np.int64)
            keys += [_FIRST_KIND + 2 * target + own for target, own in enumerate(classes.T)]
        values = [weights, weights**2, *[weights] * (len(keys) - 2)]
        sums = exact_sums(np.concatenate(values), np.concatenate(keys))
        return ValidationSummary(sums, rows.checksum)

    def __add__(self, other: "ValidationSummary") -> "ValidationSummary":
        return ValidationSummary(self.sums + other.sums, (self.checksum + other.checksum) % 2**64)

    @property
    def total_weight(self) -> float:
        return float(as_fraction(self.sums[_WEIGHT]))

    @property
    def effective_rows(self) -> int:
        """The number of equal rows that would tell as much as these weighted ones."""
        squares = as_fraction(self.sums[_SQUARED_WEIGHT])
        return round(as_fraction(self.sums[_WEIGHT]) ** 2 / squares) if squares else 0

    def class_share(self, label: int, target: int) -> float:
        """Of the weight. Several targets have two classes each."""
        return self.sums[_FIRST_KIND + 2 * target + label] / self.sums[_WEIGHT]
