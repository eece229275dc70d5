"""Which projections are worth a try. docs/presets.md describes them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from sparkboost.core.data.hashing import key_of, uniforms
from sparkboost.core.features.projections import Projection, Scales

_RANDOM = -8  # in a key
_HELD_WITHIN = (1, 99)  # percentiles
_MOST_AXES = _MOST_SLOPES = 16
_SIZES = {2: 8, 4: 16}  # the columns of a random direction, and the leading ones to draw them from
_A_COLUMN, _MOST_OF_A_SIZE = 4, 32  # random directions
_RIDGE = 1e-3
_LEAST_VARIANCE = 1e-8  # an axis with less shows how its columns were rounded
# The last bits of these sums may differ between machines, and a resumed fit must find them again.
_SCALE_DIGITS, _WEIGHT_DIGITS = 3, 5


@dataclass(frozen=True)
class Numbers:
    """Some columns of a sample, the leading one first."""

    columns: np.ndarray
    scales: Scales
    standardised: np.ndarray  # [columns, rows]

    @staticmethod
    def of(values: dict[int, np.ndarray]) -> "Numbers | None":
        """Those that vary, if several do."""
        found = {at: scale for at, own in values.items() if (scale := _scale_of(own))}
        if len(found) < 2:
            return None
        scales = Scales(*np.array(list(found.values())).T)
        deviations = scales.deviations(np.array([values[at] for at in found]))
        return Numbers(np.array(list(found)), scales, deviations / scales.spreads[:, None])

    def axes(self) -> list[Projection]:
        """The principal components."""
        variances, axes = np.linalg.eigh(self._covariance())
        return self._along(axes.T[variances > _LEAST_VARIANCE][::-1][:_MOST_AXES])

    def slopes(self, margins: np.ndarray) -> list[Projection]:
        """The direction in which each output rises, by least squares."""
        margins = margins[:, :_MOST_SLOPES] - margins[:, :_MOST_SLOPES].mean(axis=0)
        products = self.standardised @ margins[:, np.ptp(margins, axis=0) > 0]
        ridge = _RIDGE * np.eye(len(self.columns))
        return self._along(np.linalg.solve(self._covariance() + ridge, products).T)

    def random_directions(self, gains: dict[int, float], seed: int) -> list[Projection]:
        """Even in the whitened space, so correlated columns are mostly set against each other."""
        covariance, width = self._covariance(), len(self.columns)
        chances, directions = np.sqrt([gains[at] for at in self.columns.tolist()]), []
        for size, leading in _SIZES.items():
            for number in range(min(_A_COLUMN * width, _MOST_OF_A_SIZE)):
                draws = uniforms(key_of(seed, _RANDOM, size, number), np.arange(2 * width))
                races = -np.log1p(-draws[:width][:leading]) / chances[:leading]
                chosen = np.argsort(races)[:size]
                variances, axes = np.linalg.eigh(covariance[np.ix_(chosen, chosen)])
                whitening = axes / np.sqrt(variances + _RIDGE) @ axes.T
                directions.append(np.zeros(width))
                directions[-1][chosen] = whitening @ ndtri(draws[width:][chosen])
        return self._along(np.array(directions))

    def _covariance(self) -> np.ndarray:
        return np.cov(self.standardised, bias=True)

    def _along(self, directions: np.ndarray) -> list[Projection]:
        found, order = [], np.argsort(self.columns)
        for direction in directions[directions.any(axis=1)]:
            direction = direction / direction[np.abs(direction).astype(np.float32).argmax()]
            weights = np.round(direction / np.linalg.norm(direction), _WEIGHT_DIGITS)
            if len(kept := order[weights[order] != 0]) > 1:
                found.append(Projection(self.columns[kept], self.scales.take(kept), weights[kept]))
        return found


def _scale_of(values: np.ndarray) -> tuple[float, ...] | None:
    if not len(known := values[~np.isnan(values)].astype(np.float64)):
        return None
    low, high = np.percentile(known, _HELD_WITHIN)
    if not low < high:
        return None
    known = known.clip(low, high)
    digits = _SCALE_DIGITS - int(np.ceil(np.log10(known.std())))
    return tuple(round(float(own), digits) for own in (low, high, known.mean(), known.std()))
