"""float32 values as unsigned integers that sort the same way, with NaN last."""

import numpy as np

_SIGN = np.uint32(1 << 31)


def to_keys(values: np.ndarray) -> np.ndarray:
    signs = (values.view(np.int32) >> 31).view(np.uint32)  # all bits of a negative value
    return values.view(np.uint32) ^ (signs | _SIGN)


def from_keys(keys: np.ndarray) -> np.ndarray:
    keys = keys.astype(np.uint32)
    return np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float32)


def pair(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Two 32-bit keys as one, which sorts by `high` and then by `low`."""
    paired = high.astype(np.uint64)
    paired <<= np.uint64(32)
    paired |= low.astype(np.uint32, copy=False)
    return paired


def high_half(paired: np.ndarray) -> np.ndarray:
    return (paired >> np.uint64(32)).astype(np.uint32)
