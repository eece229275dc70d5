"""Gradients as integers, so that their sums are exact in any order."""

import math
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from sparkboost.core.jit import inline, lean_kernel, summing_kernel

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


@summing_kernel
def quantise(
    grad: np.ndarray,
    hess: np.ndarray,
    grad_unit: float,
    hess_unit: float,
    start: int,
    gradients: np.ndarray,
    totals: np.ndarray,
) -> tuple[float, float]:
    """Round [outputs, rows] of each into `gradients[:, start:]`, and add them to `totals`.

    Returns Σ|g| and Σh before rounding.
    """
    grad_size = hess_size = 0.0
    for output in range(len(grad)):
        own, grad_total, hess_total = gradients[output, start:], np.int64(0), np.int64(0)
        for row in range(grad.shape[1]):
            whole_grad = _rounded(grad[output, row] * (1 / grad_unit))
            whole_hess = _rounded(hess[output, row] * (1 / hess_unit))
            own[row, 0], own[row, 1] = whole_grad, whole_hess
            grad_total += whole_grad
            hess_total += whole_hess
            grad_size += abs(grad[output, row])
            hess_size += hess[output, row]
        totals[output, 0] += grad_total
        totals[output, 1] += hess_total
    return grad_size, hess_size


@inline
def _rounded(scaled: float) -> np.int64:
    """Only a scale that is about to be rejected reaches the limit."""
    return np.int64(np.rint(min(max(scaled, -_LIMIT), _LIMIT)))


def exact_sums(values: np.ndarray, keys: np.ndarray) -> Counter[int]:
    """The sum of finite floats for each small key, as integers that `as_fraction` reads."""
    mantissas, exponents = np.frexp(values)
    least = int(exponents.min())
    table = np.zeros((keys.max() + 1, exponents.max() - least + 1, 2), np.int64)
    _add_mantissas(mantissas, exponents - least, keys, table)
    sums: Counter[int] = Counter()
    for key, exponent in np.argwhere(table.any(axis=2)).tolist():
        high, low = table[key, exponent].tolist()
        sums[key] += ((high << 26) + low) << (least + exponent + 1074)
    return sums


@lean_kernel
def _add_mantissas(
    mantissas: np.ndarray, exponents: np.ndarray, keys: np.ndarray, table: np.ndarray
) -> None:
    for i in range(len(keys)):
        whole = np.int64(mantissas[i] * 2.0**53)
        table[keys[i], exponents[i], 0] += whole >> 26
        table[keys[i], exponents[i], 1] += whole & (2**26 - 1)


def as_fraction(exact_sum: int) -> Fraction:
    return Fraction(exact_sum, 2 ** (1074 + 53))
