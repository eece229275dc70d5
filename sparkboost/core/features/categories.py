"""Categories that arrive by name or as ids, and the vocabulary that their counts give."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkboost.core.features.collations import BINARY, Collation
from sparkboost.core.features.kinds import (
    EXACT_DOUBLES,
    EXACT_FLOATS,
    Categorical,
    UnreadableError,
    is_null,
    numbers,
    python_values,
    true_count,
)
from sparkboost.core.features.operations import CategoryTable, Operations, Value

WHOLE_ID = re.compile("^(0|-?[1-9][0-9]*)$")
_DECIMAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_FEW_CATEGORIES = 10_000  # Arrow hashes a vocabulary anew for every batch


@dataclass(frozen=True)
class Category(Categorical):
    """Text. A number matches the category that spells it."""

    collation: str = BINARY  # Spark's name for the rule by which two strings are equal

    kind, export_input = "category", "A category"

    @property
    def column_kinds(self) -> tuple[str, ...]:
        return ("text",) if self._codes_of_numbers is None else ("text", "number")

    @cached_property
    def equality(self) -> Collation:
        return Collation.named(self.collation)

    @cached_property
    def codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.categories)}

    @cached_property
    def codes_by_key(self) -> dict[str, int]:
        """Fewer than `codes`, if the collation is not that of training."""
        if self.collation == BINARY:
            return self.codes
        return {self.equality.key(name): code for name, code in self.codes.items()}

    @cached_property
    def _codes_of_numbers(self) -> dict[float, list[int]] | None:
        """For names such as 1.5, 7.0 and 007. None if all names are words, and no booleans."""
        found: dict[float, list[int]] = {}
        for name in filter(_DECIMAL.fullmatch, self.categories):
            if not WHOLE_ID.fullmatch(name):
                found.setdefault(float(name), []).append(self.codes[name])
        has_plain = any(
            WHOLE_ID.fullmatch(name) or name in ("true", "false") for name in self.codes
        )
        return found if found or has_plain or not self.count else None

    @cached_property
    def arrow_names(self) -> pa.Array:
        return pa.array(self.categories, pa.string())

    def codes_of(self, names: pa.Array) -> np.ndarray:
        """Of those that it has in that very spelling, and -1 for the others."""
        found = pc.index_in(names, value_set=self.arrow_names.cast(names.type))
        return found.fill_null(-1).to_numpy().astype(int)

    def __getstate__(self) -> dict[str, Any]:
        """Many names travel several times faster as one array."""
        many = {"categories": self.arrow_names} if self.count > _FEW_CATEGORIES else {}
        return super().__getstate__() | many

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(names := state["categories"], pa.Array):
            vars(self).update(arrow_names=names, categories=tuple(names.to_numpy(False)))

    def _encode_plain(self, column: pa.Array, missing: float) -> np.ndarray:
        column = _as_text(column)
        if not (pa.types.is_string(column.type) and self.count <= _FEW_CATEGORIES):
            return self._encode_distinct(column, missing)
        found = pc.index_in(column, value_set=self.arrow_names)
        is_unknown, codes = pc.and_(found.is_null(), column.is_valid()), numbers(found).copy()
        if true_count(is_unknown):
            rest = self._encode_distinct(column.filter(is_unknown), missing)
            codes[is_unknown.to_numpy(zero_copy_only=False)] = rest
        return codes

    def encode_value(self, value: Any, missing: float) -> float:
        if not isinstance(value, str):
            return math.nan if is_null(value) else self._encode_number(value)
        code = self.codes.get(value)
        if code is None and (code := self.codes_by_key.get(self.equality.key(value))) is None:
            self._check_unseen(value)
            return self.unseen_code
        return code

    def _encode_number(self, value: Any) -> float:
        if self._codes_of_numbers is None or not isinstance(value, Number | np.bool_):
            raise UnreadableError(
                f"holds {value!r}, but it was text in training. Read it as text, for example with "
                "dtype=str."
            )
        if (name := self.name_of(value)) in self.codes or name in ("true", "false"):
            return self.codes.get(name, self.unseen_code)
        first, *others = self._codes_of_numbers.get(float(name), [self.unseen_code])
        if others:
            names = [self.categories[int(code)] for code in (first, *others)]
            raise UnreadableError(
                f"holds the number {name}, which could be any of the model's categories {names}. "
                "Store the column as text."
            )
        return first

    def _check_unseen(self, name: str) -> None:
        if self.equality.needs_spark and self.count:
            raise UnreadableError(
                f"holds {name!r}, and only Spark can tell whether that equals one of the model's "
                f"categories in the collation {self.collation}. Give a spelling from `categories`, "
                "or None for a new one; or score with the Spark model."
            )
        if name.encode(errors="replace").decode() != name:
            raise UnreadableError(
                f"holds {name!r}, which has bytes that are not UTF-8. Read it in its own encoding."
            )

    def name_of(self, value: Any) -> str:
        """A whole number is its digits, unless a float may have rounded it."""
        if isinstance(value, bool | np.bool_):
            return str(value).lower()
        if isinstance(value, float | np.floating):
            exact = EXACT_FLOATS if isinstance(value, np.float32) else EXACT_DOUBLES
            return str(int(value) if -exact < value < exact and value % 1 == 0 else value)
        if isinstance(value, Decimal) and value.is_finite() and value == int(value):
            return str(int(value))
        return str(value)

    def count_names(self, column: pa.Array, missing: float) -> pa.Table:
        """The columns `name`, as bytes, and `count`. A name may come more than once."""
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        values, counts = column.drop_null().value_counts().flatten()
        if pa.types.is_integer(values.type):
            values = values.cast(pa.string())
        elif not _holds_text(values):
            names = (None if v != v else self._kept_name(v, missing) for v in python_values(values))
            values = pa.array(names, pa.string())
        return pa.table({"name": values.cast(pa.binary()), "count": counts}).drop_null()

    def _kept_name(self, value: Any, missing: float) -> str | None:
        return self.name_of(value)

    def fitted(self, counts: Mapping[str, int], most: int | None) -> tuple["Category", bool]:
        """With the `most` frequent categories, and whether others were dropped.

        Each goes by its most frequent spelling. Any that it has already stay as they are.
        """
        if self.count:
            known = self.codes_by_key
            counts = {name: n for name, n in counts.items() if self.equality.key(name) not in known}
            most = None if most is None else max(most - self.count, 0)
        if self.collation != BINARY or most is not None:
            usual: dict[str, str] = {}
            merged: Counter[str] = Counter()
            for name in _by_frequency(counts):
                merged[usual.setdefault(self.equality.key(name), name)] += counts[name]
            counts = merged
        kept = list(counts) if most is None else _by_frequency(counts)[:most]
        names = self._in_order([*self.categories, *kept]) if kept else self.categories
        return replace(self, categories=names), len(kept) < len(counts)

    def _in_order(self, names: list[str]) -> tuple[str, ...]:
        """As pandas numbers its categories, which an exported model relies on."""
        return tuple(sorted(names))

    def export(self, operations: Operations, feature: int) -> Value:
        known = self._codes_of_numbers
        single = None if known is None else {n: c[0] for n, c in known.items() if len(c) == 1}
        table = CategoryTable(self.categories, self.unseen_code, self.equality, False, single)
        return operations.read_code(feature, table)

    def fault(self) -> str | None:
        return "lists a category twice" if len(set(self.categories)) < self.count else None


@dataclass(frozen=True)
class Id(Category):
    """Whole numbers. They are kept as their digits, so that none is ever rounded."""

    kind, export_input, noun = "id", "An id in decimal digits", ("id", "ids")

    @property
    def column_kinds(self) -> tuple[str, ...]:
        return ("number", "text")

    @cached_property
    def _integers(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The ids in ascending order, and their codes. None if some need more than 64 bits."""
        if not self.count or (ids := _as_integers(self.arrow_names)) is None:
            return None
        return ids[order := np.argsort(ids, kind="stable")], order

    def _encode_plain(self, column: pa.Array, missing: float) -> np.ndarray:
        column = _as_text(column)
        if self._integers is None or (ids := _as_integers(column)) is None:
            return self._encode_distinct(column, missing)
        known, order = self._integers
        places, ascending = np.empty(len(ids), np.intp), np.argsort(ids)  # kinder to the cache
        places[ascending] = np.searchsorted(known, ids[ascending]).clip(max=len(known) - 1)
        codes = np.where(known[places] == ids, order[places], float(self.unseen_code))
        if (marker := marker_id(missing)) is not None and abs(missing) < 2**63:
            codes[ids == int(marker)] = np.nan
        codes[column.is_null().to_numpy(zero_copy_only=False)] = np.nan
        return codes

    def encode_value(self, value: Any, missing: float) -> float:
        if is_null(value) or (name := self._kept_name(value, missing)) is None:
            return math.nan
        code = self.codes.get(name)
        if code is None and not WHOLE_ID.fullmatch(name):
            raise _not_an_id(value)
        return self.unseen_code if code is None else code

    def _kept_name(self, value: Any, missing: float) -> str | None:
        """None for the `missing` marker. Spark pads a char with spaces."""
        name = self.name_of(int(value) if isinstance(value, bool | np.bool_) else value).rstrip(" ")
        return None if value == missing or name == marker_id(missing) else name

    def count_names(self, column: pa.Array, missing: float) -> pa.Table:
        counted = super().count_names(column, missing)
        marker = marker_id(missing)
        return counted if marker is None else counted.filter(pc.field("name") != marker.encode())

    def _in_order(self, names: list[str]) -> tuple[str, ...]:
        if (ids := _as_integers(pa.array(names, pa.string()))) is not None:
            return tuple(map(str, np.sort(ids).tolist()))
        if wrong := [name for name in names if not WHOLE_ID.fullmatch(name)]:
            raise _not_an_id(min(wrong))
        return tuple(sorted(names, key=int))

    def _decoded(self, code: int) -> Any:
        return int(super()._decoded(code))

    def export(self, operations: Operations, feature: int) -> Value:
        table = CategoryTable(self.categories, self.unseen_code, Collation(), True, {})
        return operations.read_code(feature, table)

    def fault(self) -> str | None:
        are_whole = all(map(WHOLE_ID.fullmatch, self.categories))
        return super().fault() if are_whole else "lists an id that is no whole number"


def marker_id(missing: float) -> str | None:
    """The id that the `missing` marker spells, if it is a whole number."""
    return str(int(missing)) if float(missing).is_integer() else None


def _not_an_id(value: Any) -> UnreadableError:
    shown = value.item() if isinstance(value, np.generic) else value
    return UnreadableError(
        f"holds {shown!r}, but its ids must be whole numbers that no float has rounded. Read it as "
        "integers (in pandas, Int64), or train on it as a string."
    )


def _by_frequency(counts: Mapping[str, int]) -> list[str]:
    return sorted(counts, key=lambda name: (-counts[name], name))


def _holds_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _as_text(column: pa.Array) -> pa.Array:
    """Spark sends strings as bytes, which it does not check."""
    try:
        return column.cast(pa.string()) if _holds_text(column) else column
    except pa.ArrowInvalid:
        values = column.drop_null().unique().to_pylist()
        example = min(raw for raw in values if raw.decode(errors="replace").encode() != raw)
        raise UnreadableError(
            f"has bytes that are not UTF-8, such as {example[:60]!r}. Read its source in the right "
            "encoding, or convert it, as in F.decode(column.cast('binary'), 'ISO-8859-1'). For ids "
            "that are not text, use F.hex(column)."
        ) from None


def _as_integers(column: pa.Array) -> np.ndarray | None:
    """With 0 for null. None unless each value is a 64-bit integer, or the one spelling of one."""
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_string(kind):
        with suppress(pa.ArrowInvalid):
            ids = column.cast(pa.int64())
            if not pa.types.is_string(kind) or ids.cast(kind).equals(column):
                return ids.fill_null(0).to_numpy()
    return None
