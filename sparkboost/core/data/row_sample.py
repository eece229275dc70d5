"""Some rows of a table, held in memory to draw figures from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkboost.core.data.features import Features


@dataclass(frozen=True)
class RowSample:
    features: Features
    total_rows: int  # of the table
    labels: np.ndarray | None = None  # as in `Rows`
    weights: np.ndarray | None = None
    offsets: np.ndarray | None = None  # [rows, outputs]

    def __len__(self) -> int:
        return len(self.features)

    def thinned(self, most: int) -> "RowSample":
        """At most that many rows, evenly spaced."""
        if len(self) <= most:
            return self
        rows = np.linspace(0, len(self) - 1, max(most, 1)).astype(np.int64)
        arrays = (self.labels, self.weights, self.offsets)
        kept = (None if values is None else values[rows] for values in arrays)
        return RowSample(self.features.take(rows), self.total_rows, *kept)


def weighted_quantiles(values: np.ndarray, weights: np.ndarray, levels: Any) -> np.ndarray:
    """For each level, the least of `values` that has that share of the weight at or below it."""
    order = np.argsort(values, kind="stable")
    through = np.cumsum(weights[order])
    return values[order][np.searchsorted(through, levels * through[-1])]
