"""The weight of each class at each score, in a table of bounded size that merges in any order.

Scores share a cell when they agree in all but the last bits of their float64. A table drops the
fewest bits that bring it within its size, so a small validation set loses nothing.
"""

from dataclasses import dataclass

import numpy as np

CELL = np.dtype([("low", "f8"), ("high", "f8"), ("weights", "i8", 2)])  # of the classes 0 and 1


@dataclass(frozen=True)
class ScoreTable:
    most_cells: int
    cells: np.ndarray  # ascending
    dropped_bits: int = 0

    @staticmethod
    def empty(most_cells: int) -> "ScoreTable":
        return ScoreTable(most_cells, np.zeros(0, CELL))

    def with_rows(
        self, scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
    ) -> "ScoreTable":
        cells = np.zeros(len(scores), CELL)
        cells["low"] = cells["high"] = scores + 0.0
        cells["weights"][np.arange(len(scores)), is_positive.astype(np.int64)] = weights
        return self + ScoreTable(self.most_cells, cells)

    def __add__(self, other: "ScoreTable") -> "ScoreTable":
        cells = np.concatenate([self.cells, other.cells])
        if not len(cells):
            return self
        cells = cells[np.argsort(cells["low"], kind="stable")]
        bits = cells["low"].view(np.uint64)
        changes = bits[1:] ^ bits[:-1]  # from each cell to the next
        dropped = max(self.dropped_bits, other.dropped_bits)
        if len(cells) > self.most_cells:
            first_merged = np.partition(changes, -self.most_cells)[-self.most_cells]
            dropped = max(dropped, int(first_merged).bit_length())
        firsts = np.append(0, 1 + np.flatnonzero(changes >> np.uint64(dropped)))
        merged = cells[firsts]
        merged["high"] = np.maximum.reduceat(cells["high"], firsts)
        merged["weights"] = np.add.reduceat(cells["weights"], firsts)
        return ScoreTable(self.most_cells, merged, dropped)
