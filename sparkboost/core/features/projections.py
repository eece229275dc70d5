"""A weighted sum of several numbers, so that one split can cut across their axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sparkboost.core.data.matrix import Features, feature_columns
from sparkboost.core.document import Field
from sparkboost.core.features.derived import Derived
from sparkboost.core.features.operations import Operations, Value
from sparkboost.core.features.schema import FeatureSchema

_NAMED_TERMS = 4


class Scales(NamedTuple):
    """Of some columns. A value is held within its low and its high, and then standardised."""

    lows: np.ndarray
    highs: np.ndarray
    centres: np.ndarray  # which a missing value takes
    spreads: np.ndarray

    def take(self, places: np.ndarray) -> "Scales":
        return Scales(*(own[places] for own in self))

    def deviations(self, values: np.ndarray) -> np.ndarray:
        """Of [columns, rows], from the centres."""
        found = values.clip(self.lows[:, None], self.highs[:, None]) - self.centres[:, None]
        found[np.isnan(found)] = 0
        return found


@dataclass(frozen=True, eq=False)
class Projection(Derived):
    numbers: np.ndarray  # the columns, ascending
    scales: Scales
    weights: np.ndarray  # their squares sum to 1

    kind, can_be_missing = "projection", False

    @property
    def sources(self) -> list[int]:
        return [int(self.numbers[np.abs(self.weights).argmax()])]

    def shares(self, position: int) -> dict[int, float]:
        squares = self.weights**2
        return dict(zip(self.numbers.tolist(), (squares / squares.sum()).tolist(), strict=True))

    def name(self, position: int, schema: FeatureSchema, outputs: Sequence[str]) -> str:
        leading = np.argsort(-np.abs(self.weights), kind="stable")[:_NAMED_TERMS]
        terms = [f"{self.weights[at]:+.3f} {schema.name(int(self.numbers[at]))}" for at in leading]
        others = len(self.numbers) - len(terms)
        return f"projection({' '.join(terms)}{f' and {others} more' if others else ''})"

    @property
    def _factors(self) -> np.ndarray:
        return self.weights / self.scales.spreads

    def terms(self, features: Features) -> np.ndarray:
        """[columns, rows]."""
        values = feature_columns(features, self.numbers)
        return self.scales.deviations(values) * self._factors[:, None]

    def compute(self, features: Features) -> np.ndarray:
        # One after another, as the exports add them. numpy's order depends on the array's shape.
        return np.asarray(sum(self.terms(features)))[:, None]

    def export(
        self, position: int, operations: Operations, value_of: Callable[[int], Value]
    ) -> Value:
        apply, (lows, highs, centres, _) = operations.apply, self.scales

        def term(at: int, value: Value) -> Value:
            held = apply("min", apply("max", value, lows[at]), highs[at])
            found = apply("multiply", apply("subtract", held, centres[at]), self._factors[at])
            return apply("where", apply("is_missing", value), 0, found)

        numbered = enumerate(self.numbers.tolist())
        return apply("add", *(operations.let(value_of(c), partial(term, at)) for at, c in numbered))

    def to_json(self) -> dict[str, Any]:
        arrays = {"columns": self.numbers, **self.scales._asdict(), "weights": self.weights}
        return {name: own.tolist() for name, own in arrays.items()}

    @classmethod
    def from_json(cls, stored: Field, schema: FeatureSchema, outputs: int) -> "Projection":
        numbers = stored["columns"].array(np.int64)
        if len(numbers) < 2 or (np.diff(numbers, prepend=-1) <= 0).any():
            stored["columns"].reject("a list of several features in ascending order")
        *scales, weights = (
            stored[name].array(np.float64, len(numbers)) for name in (*Scales._fields, "weights")
        )
        found = cls(numbers, Scales(*scales), weights)
        lows, highs, _, spreads = scales
        is_finite = np.isfinite([*scales, weights]).all()
        if not (is_finite and weights.all() and (spreads > 0).all() and (lows <= highs).all()):
            stored.reject("a projection with finite weights and scales")
        return found
