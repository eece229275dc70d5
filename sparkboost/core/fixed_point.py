"""Gradients as integers, so that their sums are exact in any order."""

import math
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from sparkboost.core.jit import kernel

_SUM_BITS = 62
_STEP_BITS = 6  # the scale moves in coarse steps, so last round's is nearly always right
# Σ|g| is a float sum whose last bits depend on the order. Steps begin at an irrational
# place, where no tidy total, such as a power of two, can fall on either side by accident.
_STEP_OFFSET = math.sqrt(2) - 1
_MAX_EXPONENT = 960
_LIMIT = 2.0**_SUM_BITS


@dataclass(frozen=True)
class Scale:
    """An integer gradient is the real one times 2**grad_bits, and a hessian likewise."""

    grad_bits: int = 0
    hess_bits: int = 0

    @staticmethod
    def fitting(grad_total: float, hess_total: float) -> "Scale":
        """The scale at which Σ|g| and Σh, over all rows, take between 56 and 62 bits."""
        return Scale(_bits_for(grad_total), _bits_for(hess_total))

    @property
    def grad_unit(self) -> float:
        return 2.0**-self.grad_bits

    @property
    def hess_unit(self) -> float:
        return 2.0**-self.hess_bits


def _bits_for(total: float) -> int:
    if total == 0:
        return 0
    steps = math.ceil((math.log2(total) + _STEP_OFFSET) / _STEP_BITS)
    return min(_SUM_BITS - steps * _STEP_BITS, _MAX_EXPONENT)


@kernel
def quantise(values: np.ndarray, unit: float, lane: int, gradients: np.ndarray, start: int) -> None:
    """Round `values` [rows, outputs] into `gradients[output, start + row, lane]`."""
    factor = 1 / unit
    for output in range(values.shape[1]):
        for row in range(len(values)):
            # Only a scale that is about to be rejected reaches the limit.
            scaled = min(max(values[row, output] * factor, -_LIMIT), _LIMIT)
            gradients[output, start + row, lane] = np.int64(np.rint(scaled))


def exact_sums(values: np.ndarray, keys: np.ndarray) -> Counter[int]:
    """The sum of finite floats for each non-negative key, as integers that `as_fraction` reads."""
    mantissas, exponents = np.frexp(values)
    whole = (mantissas * 2.0**53).astype(np.int64)
    cells, cell_of = np.unique(keys * 4096 + (exponents + 1074), return_inverse=True)
    # Thirds of a mantissa add up exactly in float64.
    thirds = [whole >> 36, (whole >> 18) & 0x3FFFF, whole & 0x3FFFF]
    high, middle, low = (np.bincount(cell_of, third).astype(np.int64).tolist() for third in thirds)
    sums: Counter[int] = Counter()
    for i, cell in enumerate(cells.tolist()):
        sums[cell // 4096] += ((high[i] << 36) + (middle[i] << 18) + low[i]) << (cell % 4096)
    return sums


def as_fraction(exact_sum: int) -> Fraction:
    return Fraction(exact_sum, 2 ** (1074 + 53))
