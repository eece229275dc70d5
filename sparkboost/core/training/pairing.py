"""Which pairs of categories are worth a slot, of all that the leading columns make."""

import math
from itertools import combinations

import numpy as np

from sparkboost.core.data.hashing import value_hashes
from sparkboost.core.features.crosses import PairTable, pair_keys

# Over all pairs of columns and all outputs. A slot adds about 44 bytes to every job that reads the
# rows, and a small Spark Connect server takes 32 MiB.
MOST_SLOTS = 2**19
_FEWEST_PAIRS = 16
_LEAST_SHARE = 0.1  # of its rows, that a table must still serve when it is cut
_MOST_OUTPUTS = 16  # whose gradients rank the pairs of columns


def by_interaction(codes: dict[int, np.ndarray], gradients: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of columns, first those within whose pairs a plain model's errors agree most."""
    gradients = gradients[:, :_MOST_OUTPUTS] - gradients[:, :_MOST_OUTPUTS].mean(axis=0)

    def agreement(columns: tuple[int, int]) -> np.float32:
        """In standard errors."""
        _, pairs = np.unique(pair_keys(*(codes[at] for at in columns)), return_inverse=True)
        found = variance = 0.0
        for errors in gradients.T / (np.abs(gradients).max() or 1):
            sums, squares, fourths = (np.bincount(pairs, errors**power) for power in (1, 2, 4))
            found += (sums**2 - squares).sum()
            variance += 2 * (squares**2 - fourths).clip(0).sum()
        return np.float32(found / math.sqrt(variance) if variance else 0)

    return sorted(combinations(codes, 2), key=lambda columns: -agreement(columns))


def pair_tables(
    ranked: list[tuple[int, int]], codes: dict[int, np.ndarray], least: int, outputs: int
) -> list[PairTable]:
    """The pairs of `least` rows. If room is short, the most frequent of the leading columns'."""
    room, frequent = MOST_SLOTS // min(outputs, _MOST_OUTPUTS), {}
    for first, second in ranked:
        keys, counts = np.unique(pair_keys(codes[first], codes[second]), return_counts=True)
        # Equal counts go by a scrambled key, or the cut would fall on the last categories alone.
        order = np.lexsort((value_hashes(keys), -counts))[: min((counts >= least).sum(), room)]
        frequent[first, second] = keys[order], counts[order].astype(np.int32)
    tables, wanted = [], sum(len(keys) for keys, _ in frequent.values())
    for columns, (keys, rows) in frequent.items():
        wanted -= len(keys)
        taken = min(max(room // 2, room - wanted), len(keys))
        if taken >= _FEWEST_PAIRS and rows[:taken].sum() >= _LEAST_SHARE * rows.sum():
            tables.append(PairTable.of_codes(*columns, np.sort(keys[:taken])))
            room -= taken
    return sorted(tables, key=lambda table: (table.first, table.second))
