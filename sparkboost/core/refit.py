"""Leaves refitted to a weighted quantile of their residuals, for absolute and quantile error.

The quantile is found digit by digit in the residuals' float32 bits, one pass per digit, from
integer histograms. So it is exact, and the same for any partitioning.
"""

from functools import partial

import numpy as np

from sparkboost.core.backend import Backend, Query
from sparkboost.core.jit import kernel
from sparkboost.core.ordering import from_keys
from sparkboost.core.shards.partition import SAMPLED
from sparkboost.core.shards.shard import Shard

_CELL_BITS = 18  # a pass sends about 2**18 sums


def residual_quantiles(
    backend: Backend, leaves: np.ndarray, weights: np.ndarray, alpha: float
) -> np.ndarray:
    """For each leaf, the least residual with `alpha` of the leaf's integer weight at or below."""
    wanted = np.clip(np.ceil(alpha * weights).astype(np.int64), 1, np.maximum(weights, 1))
    prefixes, unknown = np.zeros(len(leaves), np.int64), 32
    while unknown:
        bits = min(max(_CELL_BITS - len(leaves).bit_length(), 4), 11, unknown)
        read = partial(_digit_weights, leaves, prefixes, unknown, bits)
        sums = backend.ask(Query(read, nbytes=8 * len(leaves) << bits, axis=1))
        through = np.cumsum(sums, axis=1)
        digits = (through >= wanted[:, None]).argmax(axis=1)
        wanted = wanted - (through - sums)[np.arange(len(leaves)), digits]
        prefixes, unknown = prefixes << bits | digits, unknown - bits
    return np.where(weights > 0, from_keys(prefixes), 0.0)


def _digit_weights(
    leaves: np.ndarray, prefixes: np.ndarray, unknown: int, bits: int, shard: Shard
) -> np.ndarray | None:
    if not shard.counts_rows:
        return None
    order, spans, _ = shard.partition
    rows = (shard.residual_keys, shard.gradients[0])
    return _tally_digits(order, spans[leaves, SAMPLED], *rows, prefixes, unknown, bits)


@kernel
def _tally_digits(
    order: np.ndarray,
    spans: np.ndarray,
    keys: np.ndarray,
    gradients: np.ndarray,
    prefixes: np.ndarray,
    unknown: int,
    bits: int,
) -> np.ndarray:
    sums = np.zeros((len(spans), 1 << bits), np.int64)
    for leaf in range(len(spans)):
        for row in order[spans[leaf, 0] : spans[leaf, 1]]:
            key = np.int64(keys[row])
            if key >> unknown == prefixes[leaf]:
                # These objectives' hessian is the row's weight.
                sums[leaf, (key >> (unknown - bits)) & ((1 << bits) - 1)] += gradients[row, 1]
    return sums
