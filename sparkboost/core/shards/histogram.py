"""Gradient histograms: the hottest loops of a fit.

Each kernel adds the rows `order[start:stop]` of each span to that node's `sums` [bins, 2].
Indices are unsigned throughout, which spares numba's test for negative ones.
"""

import numpy as np

from sparkboost.core.intrinsics import add_pair, prefetch
from sparkboost.core.jit import inline, lean_kernel

_LOOK_AHEAD = 16
_UNROLLED_COLUMNS = 32
_ROWS_WORTH_UNROLLING = 50_000  # in a shard; fewer would not repay the compiler
_STRIDE = 260  # not 256, or the first bins of all columns would compete for one cache set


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
    is_unrolled = bins.dtype == np.uint8 and len(bins) >= _ROWS_WORTH_UNROLLING
    block = _UNROLLED_COLUMNS if is_unrolled else 4 * _UNROLLED_COLUMNS
    for first in range(0, width, block):
        starts = column_starts[first : first + block + 1]
        work = (bins, first, starts, order, spans, outputs, gradients, histograms)
        if is_unrolled:
            shape = (0,) * (len(starts) - 1)
            _add_unrolled(*work, shape, np.zeros((len(shape) * _STRIDE, 2), np.int64))
        else:
            _add_columns(*work)


@inline
def _fetch_ahead(
    bins: np.ndarray, first: int, count: int, gradients: np.ndarray, rows: np.ndarray, i: int
) -> None:
    ahead = np.int64(rows[np.uint64(min(i + _LOOK_AHEAD, len(rows) - 1))])
    prefetch(bins, ahead * bins.shape[1] + first)
    prefetch(bins, ahead * bins.shape[1] + first + count - 1)
    prefetch(gradients, 2 * ahead)


@lean_kernel
def _add_columns(
    bins: np.ndarray,
    first: int,
    starts: np.ndarray,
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
            _fetch_ahead(bins, first, len(starts) - 1, own, rows, i)
            row = rows[i]
            grad, hess = own[row, 0], own[row, 1]
            for column in range(len(starts) - 1):
                at = starts[column] + bins[row, np.uint64(first + column)]
                add_pair(sums, 2 * at, grad, hess)


@lean_kernel
def _add_unrolled(
    bins: np.ndarray,
    first: int,
    starts: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
    outputs: np.ndarray,
    gradients: np.ndarray,
    histograms: np.ndarray,
    shape: tuple[int, ...],
    table: np.ndarray,
) -> None:
    """A tuple's length is part of its type, so this compiles to straight code for each count of
    columns. With their sums a fixed stride apart in `table`, that saves a quarter of the time."""
    for slot in range(len(spans)):
        rows = order[spans[slot, 0] : spans[slot, 1]]
        own, sums = gradients[outputs[slot]], histograms[slot]
        for i in range(len(rows)):
            _fetch_ahead(bins, first, len(shape), own, rows, i)
            row = rows[i]
            grad, hess, cells = own[row, 0], own[row, 1], bins[row, first:]
            for column in range(len(shape)):
                add_pair(table, 2 * (column * _STRIDE + np.int64(cells[column])), grad, hess)
        for column in range(len(shape)):
            source, target = table[column * _STRIDE :], sums[starts[column] : starts[column + 1]]
            for at in range(len(target)):
                add_pair(target, 2 * at, source[at, 0], source[at, 1])
                source[at, 0] = source[at, 1] = 0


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
