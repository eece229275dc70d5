"""Answers as bytes. The histograms of small nodes are mostly zeros, which are left out."""

import io
import pickle
from typing import Any

import numpy as np

_SMALLEST_PACKED = 2**12  # sums


def dumps(value: object) -> bytes:
    """`pickle.loads` gives the value back."""
    stream = io.BytesIO()
    _Pickler(stream, protocol=5).dump(value)
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_sums = type(value) is np.ndarray and value.dtype == np.int64
        if is_sums and value.size >= _SMALLEST_PACKED and 4 * np.count_nonzero(value) < value.size:
            places = np.flatnonzero(value != 0)
            return _unpacked, (value.shape, places, value.take(places))
        return NotImplemented


def _unpacked(shape: tuple[int, ...], places: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = np.zeros(shape, np.int64)
    sums.reshape(-1)[places] = values
    return sums
