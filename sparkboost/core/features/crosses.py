"""The derived features of `preset="best"`: of two numbers, of two categories, and of a date."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from sparkboost.core.data.matrix import LARGEST, Features, feature_columns
from sparkboost.core.document import Field
from sparkboost.core.features.derived import Derived
from sparkboost.core.features.operations import LAST_SLOT, MAX_CATEGORIES, Operations, Value
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.features.target_statistics import packed, statistic_name, unpacked
from sparkboost.core.features.times import Time

_DAY = 86_400
_LEAP_CYCLE = np.arange(1461).astype("M8[D]")  # it repeats from March 1900 to February 2100
# Each part's step in seconds, and its values from the start of 1970 until they repeat.
DATE_PARTS = {
    "hour": (3600, np.arange(24)),
    "weekday": (_DAY, (np.arange(7) + 3) % 7 + 1),
    "day_of_month": (_DAY, (_LEAP_CYCLE - _LEAP_CYCLE.astype("M8[M]")).astype(int) + 1),
    "day_of_year": (_DAY, (_LEAP_CYCLE - _LEAP_CYCLE.astype("M8[Y]")).astype(int) + 1),
}
_FARTHEST_CYCLE = 10**6  # from 1970
_KEY_BASE = LAST_SLOT + 1
_SHARES = 16  # into which a number's quantiles divide the rows
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide},
    **{"abs": np.abs, "truncate": np.trunc, "less": np.less, "where": np.where},
}

Effect = Callable[[np.ndarray], np.ndarray]  # from values to margins, with the outputs first


class _OnArrays:
    """Those of `Operations` that a `Formula` uses, computed at once."""

    def apply(self, function: str, *operands: Any) -> Any:
        return _FUNCTIONS[function](*operands)

    def take(self, table: np.ndarray, position: np.ndarray) -> np.ndarray:
        return table[position.astype(np.int64)]

    def let(self, value: Any, body: Callable[[Any], Any]) -> Any:
        return body(value)


class Formula(Derived):
    """One feature, which scoring and the exports compute by the same steps."""

    @abstractmethod
    def _of(self, operations: Any, value_of: Callable[[int], Any]) -> Any: ...

    def compute(self, features: Features) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._of(_OnArrays(), lambda at: _column(features, at))[:, None]

    def export(
        self, position: int, operations: Operations, value_of: Callable[[int], Value]
    ) -> Value:
        def held(value: Value) -> Value:  # as scoring holds every value within ±LARGEST
            apply, most = operations.apply, float(LARGEST)
            above = apply("where", apply("less", value, -most), -most, value)
            return apply("where", apply("less", most, value), most, above)

        return self._of(operations, lambda at: operations.let(value_of(at), held))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)  # type: ignore[call-overload]


def _column(features: Features, at: int) -> np.ndarray:
    return feature_columns(features, np.array([at]))[0].astype(np.float64)


@dataclass(frozen=True, eq=False)
class OfTwo(Derived):
    first: int
    second: int

    def shares(self, position: int) -> dict[int, float]:
        return (
            {self.first: 1.0} if self.first == self.second else {self.first: 0.5, self.second: 0.5}
        )

    @abstractmethod
    def given(self, side: int, position: int, effect: Effect) -> Effect:
        """Its mean effect by the first column's value (side 0) or the second's, over the other."""


@dataclass(frozen=True)
class Arithmetic(OfTwo, Formula):
    quantiles: tuple[tuple[float, ...], ...]  # of each column, as `quantiles_of` gives them
    factor: float | None = None  # on the second, in a sum. None is their ratio

    kind = "arithmetic"

    @property
    def sources(self) -> list[int]:
        return [self.first]

    @staticmethod
    def quantiles_of(values: np.ndarray) -> tuple[float, ...]:
        """The middles of equal shares of the rows. Those that are missing are left out."""
        middles = np.sort(values)[((np.arange(_SHARES) + 0.5) / _SHARES * len(values)).astype(int)]
        return tuple(middles[~np.isnan(middles)].tolist())

    def given(self, side: int, position: int, effect: Effect) -> Effect:
        others = np.full(_SHARES, np.nan)
        others[: len(self.quantiles[1 - side])] = self.quantiles[1 - side]
        known = (self.first, self.second)[side]

        def mean(values: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                crossed = self._of(
                    _OnArrays(), lambda at: values[:, None] if at == known else others
                )
            return effect(crossed).mean(axis=-1)

        return mean

    def name(self, position: int, schema: FeatureSchema, outputs: Sequence[str]) -> str:
        sign = "/" if self.factor is None else f"{'+-'[self.factor < 0]} {abs(self.factor):g} *"
        return f"{schema.name(self.first)} {sign.replace(' 1 *', '')} {schema.name(self.second)}"

    def _of(self, operations: Any, value_of: Callable[[int], Any]) -> Any:
        apply, first, second = operations.apply, value_of(self.first), value_of(self.second)
        if self.factor is not None:
            return apply("add", first, apply("multiply", self.factor, second))

        def ratio(divisor: Any) -> Any:
            is_defined = apply("less", 0, apply("abs", divisor))
            return apply("where", is_defined, apply("divide", first, divisor), np.nan)

        return operations.let(second, ratio)

    @classmethod
    def from_json(cls, stored: Field, schema: FeatureSchema, outputs: int) -> "Arithmetic":
        factor = stored["factor"].number() if "factor" in stored else None
        quantiles = [own.array(np.float64) for own in stored["quantiles"].elements()]
        if len(quantiles) != 2 or max(map(len, quantiles)) > _SHARES:
            stored["quantiles"].reject(f"two lists of up to {_SHARES} numbers")
        columns = stored["first"].integer(0), stored["second"].integer(0)
        return cls(*columns, tuple(tuple(own.tolist()) for own in quantiles), factor)


@dataclass(frozen=True)
class DatePart(Formula):
    """In UTC, or by the wall clock for a feature that goes by it."""

    column: int
    part: str
    seconds: int  # in the column's unit
    origin: float

    kind = "date_part"

    @staticmethod
    def all_of(column: int, feature: Time) -> list["DatePart"]:
        seconds = {"D": _DAY, "s": 1}[feature.unit]
        parts = (name for name, (step, _) in DATE_PARTS.items() if step >= seconds)
        return [DatePart(column, part, seconds, feature.origin) for part in parts]

    @property
    def sources(self) -> list[int]:
        return [self.column]

    def name(self, position: int, schema: FeatureSchema, outputs: Sequence[str]) -> str:
        return f"{self.part}({schema.name(self.column)})"

    def _of(self, operations: Any, value_of: Callable[[int], Any]) -> Any:
        apply, (step, table) = operations.apply, DATE_PARTS[self.part]
        farthest = _FARTHEST_CYCLE * len(table)

        def within_cycle(whole: Any) -> Any:
            cycles = apply("truncate", apply("divide", whole, len(table)))
            return apply("subtract", whole, apply("multiply", cycles, len(table)))

        def part(steps: Any) -> Any:
            is_known = apply("less", apply("abs", steps), farthest)
            whole = apply("truncate", apply("add", apply("where", is_known, steps, 0), farthest))
            found = operations.take(table.astype(np.float32), operations.let(whole, within_cycle))
            return apply("where", is_known, found, np.nan)

        time = apply("add", value_of(self.column), self.origin)
        return operations.let(apply("divide", time, step // self.seconds), part)

    @classmethod
    def from_json(cls, stored: Field, schema: FeatureSchema, outputs: int) -> "DatePart":
        column, name = stored["column"].integer(0), stored["part"].one_of(DATE_PARTS)
        feature = schema[column]
        for part in cls.all_of(column, feature) if isinstance(feature, Time) else ():
            if part.part == name:
                return part
        stored["column"].reject("a feature that has this part")

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column, "part": self.part}


@dataclass(frozen=True, eq=False)
class PairTable(OfTwo):
    """The target statistics of the pairs of two columns' categories."""

    keys: np.ndarray  # int64, ascending; see `pair_keys`
    table: np.ndarray  # float32 [keys + 1, effects + 1]. The last row is for all other pairs
    classes: tuple[int, ...] = ()

    kind, can_be_missing = "pair_statistics", False

    @property
    def sources(self) -> list[int]:
        return [self.first] * self.table.shape[1]

    def given(self, side: int, position: int, effect: Effect) -> Effect:
        slots = np.divmod(self.keys, _KEY_BASE)
        own, other = slots[side], slots[1 - side]
        # A model need not keep the counts, so a category is as likely as its share of the pairs.
        chances = np.bincount(other)[other] / max(len(other), 1)
        effects, unseen = effect(self.table[:, position]), int(own.max(initial=0)) + 1
        means = np.array(
            [at[-1] + np.bincount(own, chances * (at[:-1] - at[-1]), unseen + 1) for at in effects]
        )
        return lambda codes: means[:, np.minimum(_slots(codes), unseen)]

    @property
    def entries(self) -> int:
        return len(self.keys)

    def name(self, position: int, schema: FeatureSchema, outputs: Sequence[str]) -> str:
        columns = f"{schema.name(self.first)} & {schema.name(self.second)}"
        return statistic_name(columns, position, self.classes, outputs)

    def compute(self, features: Features) -> np.ndarray:
        keys = pair_keys(_column(features, self.first), _column(features, self.second))
        places = self.keys.searchsorted(keys)
        is_known = np.append(self.keys, -1)[places] == keys
        return self.table.take(np.where(is_known, places, -1), axis=0)

    def export(
        self, position: int, operations: Operations, value_of: Callable[[int], Value]
    ) -> Value:
        first, second = (operations.slot(value_of(at)) for at in (self.first, self.second))
        key = operations.apply("add", operations.apply("multiply", first, _KEY_BASE), second)
        return operations.look_up(self.keys, self.table[:-1, position], key)

    @staticmethod
    def of_codes(first: int, second: int, keys: np.ndarray) -> "PairTable":
        """One that numbers the pairs, so that a fit can treat them as a column's categories."""
        return PairTable(first, second, keys, np.arange(len(keys) + 1, dtype=np.float32)[:, None])

    def turned(self) -> "PairTable":
        """Of `of_codes`: the same pairs, numbered by their second column."""
        firsts, seconds = np.divmod(self.keys, _KEY_BASE)
        return self.of_codes(self.second, self.first, np.sort(seconds * _KEY_BASE + firsts))

    def recoded(self, origins: dict[int, np.ndarray]) -> "PairTable":
        slots = np.array(np.divmod(self.keys, _KEY_BASE))
        for own, column in zip(slots, (self.first, self.second), strict=True):
            if (old := origins.get(column)) is not None:
                new = np.full(max(old.max(initial=0) + 1, own.max(initial=0)) + 1, -1)
                new[old + 1] = np.arange(len(old)) + 1
                new[0] = 0
                own[:] = new[own]
        keys, kept = slots[0] * _KEY_BASE + slots[1], np.flatnonzero((slots >= 0).all(axis=0))
        kept = kept[np.argsort(keys[kept])]
        return replace(self, keys=keys[kept], table=self.table[np.append(kept, -1)])

    def to_json(self) -> dict[str, Any]:
        codes = np.column_stack(np.divmod(self.keys, _KEY_BASE)) - 1
        return {
            **{"first": self.first, "second": self.second, "classes": list(self.classes)},
            **{"pairs": len(codes), "table": packed(np.hstack([codes, self.table[:-1]]))},
        }

    @classmethod
    def from_json(cls, stored: Field, schema: FeatureSchema, outputs: int) -> "PairTable":
        classes = tuple(output.integer(0, outputs - 1) for output in stored["classes"].elements())
        shape = (stored["pairs"].integer(0, MAX_CATEGORIES), max(len(classes), 1) + 3)
        codes, table = np.hsplit(unpacked(stored["table"], shape), [2])
        keys = pair_keys(*np.where(codes == -1, np.nan, codes).T)
        if (np.diff(keys) <= 0).any():
            stored["table"].reject("pairs in ascending order")
        columns = (stored[name].integer(0) for name in ("first", "second"))
        return cls(next(columns), next(columns), keys, np.pad(table, ((0, 1), (0, 0))), classes)


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One number for two codes."""
    return _slots(first) * _KEY_BASE + _slots(second)


def _slots(codes: np.ndarray) -> np.ndarray:
    """As `Operations.slot` gives them."""
    codes = np.asarray(codes, np.float64)
    is_code = (codes >= 0) & (codes < MAX_CATEGORIES)
    return np.where(is_code, codes + 1, LAST_SLOT * (codes == codes)).astype(np.int64)
