"""Gradient histograms: the hottest loops of a fit.

Each kernel adds the rows `order[start:stop]` of each span to that node's `sums` [bins, 2].
Indices are unsigned throughout, which spares numba's test for negative ones.
"""

import numpy as np

from sparkboost.core.intrinsics import add_pair, prefetch
from sparkboost.core.jit import lean_kernel

_LOOK_AHEAD = 16
_BLOCK_BINS = 2**14


@lean_kernel
def add_dense(
    bins: np.ndarray,
    column_starts: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
    outputs: np.ndarray,
    gradients: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """Wide rows go in blocks of columns, so that the sums being added to stay in the cache."""
    width = bins.shape[1]
    for slot in range(len(spans)):
        rows = order[spans[slot, 0] : spans[slot, 1]]
        own, sums = gradients[outputs[slot]], histograms[slot]
        last = 0
        while last < width:
            first, last = last, last + 1
            while last < width and column_starts[last + 1] - column_starts[first] <= _BLOCK_BINS:
                last += 1
            for i in range(len(rows)):
                ahead = np.int64(rows[np.uint64(min(i + _LOOK_AHEAD, len(rows) - 1))])
                prefetch(bins, ahead * width + first)
                prefetch(bins, ahead * width + last - 1)
                prefetch(own, 2 * ahead)
                row = rows[i]
                grad, hess = own[row, 0], own[row, 1]
                for column in range(np.uint64(first), np.uint64(last)):
                    add_pair(sums, 2 * (column_starts[column] + bins[row, column]), grad, hess)


@lean_kernel
def add_sparse(
    row_starts: np.ndarray,
    bins: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
    outputs: np.ndarray,
    gradients: np.ndarray,
    histograms: np.ndarray,
) -> None:
    for slot in range(len(spans)):
        rows = order[spans[slot, 0] : spans[slot, 1]]
        own, sums = gradients[outputs[slot]], histograms[slot]
        for i in range(len(rows)):
            prefetch(row_starts, rows[np.uint64(min(i + _LOOK_AHEAD, len(rows) - 1))])
            ahead = rows[np.uint64(min(i + _LOOK_AHEAD // 2, len(rows) - 1))]
            prefetch(bins, row_starts[ahead])
            prefetch(own, 2 * np.int64(ahead))
            row = rows[i]
            grad, hess = own[row, 0], own[row, 1]
            for entry in range(np.uint64(row_starts[row]), np.uint64(row_starts[row + 1])):
                add_pair(sums, 2 * np.int64(bins[entry]), grad, hess)
