"""The shared operations, spelled in Spark SQL.

Settings decide what a backslash means, whether `${...}` is a variable, and whether a name in
backticks is a pattern. So text with any such character is written as bytes.
"""

import json
import math
import re
import zlib
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

from sparkboost.core.features.categories import WHOLE_ID, marker_id
from sparkboost.core.features.collations import LOWER_CASE, Collation
from sparkboost.core.features.kinds import EXACT_DOUBLES, EXACT_FLOATS
from sparkboost.core.features.operations import CategoryTable, Operations, Value
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.features.times import UTC, WALL_CLOCK, clock_seconds_in_sql

NAN = "double('NaN')"

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_]+")
_PLAIN_TEXT = re.compile(r"[\w !\"#%&()*+,\-./:<=>?@\[\]^`{|}~]*")
_FEW_CATEGORIES = 64  # Spark goes through an array or a map from its start, so more go in buckets
_BUCKET_SIZE = 8


def text(value: str) -> str:
    return f"'{value}'" if _PLAIN_TEXT.fullmatch(value) else f"string(X'{value.encode().hex()}')"


def column(name: str) -> str:
    quoted = "`" + name.replace("`", "``") + "`"
    return quoted if _PLAIN_NAME.fullmatch(name) else f"IDENTIFIER({text(quoted)})"


def double(value: float) -> str:
    if math.isfinite(value):
        return f"{float(value)!r}D"
    return NAN if math.isnan(value) else f"double('{'-' * (value < 0)}Infinity')"


def constant(value: Any, kind: str) -> str:
    """Numbers and plain text in bulk, as JSON: Spark parses one string far faster than many."""
    return f"from_json('{json.dumps(value, separators=(',', ':'))}', '{kind}')"


def let(name: str, value: str, body: str) -> str:
    """`body`, in which `name` stands for `value`. Only a lambda can name a value."""
    return f"transform(array({value}),\n{name} -> {body})[0]"


_FUNCTIONS = {
    **{"subtract": "({} - {})", "multiply": "({} * {})", "negate": "(- {})", "abs": "abs({})"},
    **{"exp": "exp({})", "float32": "double(float({}))", "truncate": "double(bigint({}))"},
    **{"less": "({} < {})", "at_most": "({} <= {})", "both": "({} AND {})"},
    **{"is_missing": "isnan({})", "where": "IF({}, {}, {})"},
    "divide": f"coalesce(try_divide({{}}, {{}}), {NAN})",
    "log": f"IF({{0}} = 0, {double(-math.inf)}, coalesce(ln({{0}}), {NAN}))",
}
_VARIADIC = {"add": ("(", " + "), "min": ("least(", ", "), "max": ("greatest(", ", ")}


class SqlOperations(Operations):
    def __init__(self, schema: FeatureSchema, column_of: Callable[[int], str]) -> None:
        self._schema, self._column_of = schema, column_of
        self._names = (f"v{number}" for number in count())

    def read_number(self, feature: int, origin: float = 0.0) -> Value:
        less = f" - ({int(origin)}BD)" if origin else ""
        return f"coalesce(double({self._column_of(feature)}{less}), {NAN})"

    def read_days(self, feature: int) -> Value:
        return f"coalesce(double(unix_date({self._column_of(feature)})), {NAN})"

    def read_seconds(self, feature: int, zone: str) -> Value:
        column = self._column_of(feature)
        clock = f"CAST({column} AS TIMESTAMP_NTZ)"
        if zone not in (UTC, WALL_CLOCK):
            clock = f"convert_timezone({text(zone)}, '{UTC}', {clock})"
        seconds = f"double({clock_seconds_in_sql(clock)})"
        if zone != WALL_CLOCK:
            instant = f"unix_micros(CAST({column} AS TIMESTAMP_LTZ)) / 1e6D"
            seconds = f"IF(typeof({column}) = 'timestamp_ntz', {seconds}, {instant})"
        return f"coalesce({seconds}, {NAN})"

    def read_code(self, feature: int, table: CategoryTable) -> Value:
        """An expression cannot know which type of column it will meet."""
        column, collation = self._column_of(feature), table.collation
        name, found = f"string(binary(string({column})))", _look_up(table)  # without its collation
        is_text, number = f"typeof({column}) LIKE 'string%'", f"try_cast({name} AS DOUBLE)"
        if table.are_ids:
            number = f"try_cast({column} AS DOUBLE)"
        if table.codes_of_numbers is not None:
            exact = (
                f"CASE typeof({column}) WHEN 'float' THEN {double(EXACT_FLOATS)} "
                f"WHEN 'double' THEN {double(EXACT_DOUBLES)} ELSE {double(math.inf)} END"
            )
            digits = f"try_cast({column} AS DECIMAL(38, 0))"
            name = (
                f"CASE WHEN {is_text} THEN {name} WHEN isnan({number}) THEN NULL "
                f"WHEN {number} % 1 = 0 AND abs({number}) < {exact} "
                f"THEN string({digits}) ELSE {name} END"
            )
        if table.codes_of_numbers:
            values, codes = zip(*table.codes_of_numbers.items(), strict=True)
            place = f"int(array_position({constant(values, 'array<double>')}, {number})) - 1"
            by_value = f"get({constant(codes, 'array<int>')}, {place})"
            found = f"coalesce({found}, IF({is_text}, NULL, {by_value}))"
        unseen = NAN if math.isnan(table.unseen_code) else double(table.unseen_code)
        code, is_missing = f"coalesce(double({found}), {unseen})", "name IS NULL"
        if table.are_ids:
            collation = Collation(trims=True)
            (code, is_missing) = self._as_id(feature, code, number)
        return let("name", _key(name, collation), f"IF({is_missing}, {NAN}, {code})")

    def _as_id(self, feature: int, code: str, number: str) -> tuple[str, str]:
        """The code or an error, and whether the id is missing."""
        before = text(f"Column {self._schema.name(feature)!r} holds ")
        after = text(
            ", but its ids must be whole numbers that no float has rounded. Give integers."
        )
        whole = WHOLE_ID.pattern
        checked = f"IF(name RLIKE '{whole}', {code}, raise_error(concat({before}, name, {after})))"
        if math.isnan(missing := self._schema.missing):
            return checked, "name IS NULL"
        is_marker = f"name NOT RLIKE '{whole}' AND {number} = {double(missing)}"
        return checked, f"name IS NULL OR name = '{marker_id(missing) or ''}' OR {is_marker}"

    def apply(self, function: str, *operands: Value | float) -> Value:
        spelled = [value if isinstance(value, str) else double(value) for value in operands]
        if function in _VARIADIC:
            opening, separator = _VARIADIC[function]
            return f"{opening}{separator.join(spelled)})"
        if function in ("less", "at_most") and isinstance(operands[1], str):
            # Spark puts NaN above every number.
            return f"({_FUNCTIONS[function].format(*spelled)} AND NOT isnan({spelled[1]}))"
        return _FUNCTIONS[function].format(*spelled)

    def take(self, table: np.ndarray, position: Value) -> Value:
        # A float32 has fewer digits than its double, and a cut allows for that difference.
        entries = table.astype(str).astype(float).tolist()
        return f"{constant(entries, 'array<double>')}[int({position})]"

    def look_up(self, keys: np.ndarray, values: np.ndarray, key: Value) -> Value:
        buckets: list[dict[str, float]] = [{} for _ in range(len(keys) // _BUCKET_SIZE + 1)]
        for own, value in zip(map(str, keys.tolist()), values.astype(str), strict=True):
            buckets[zlib.crc32(own.encode()) % len(buckets)][own] = float(value)
        maps = constant(buckets, "array<map<string,double>>")
        found = f"try_element_at({maps}[int(crc32(binary(name)) % {len(buckets)})], name)"
        return let("name", f"string(bigint({key}))", f"coalesce({found}, 0D)")

    def ramps(self, value: Value, pieces: np.ndarray) -> Value:
        risen = f"ramp[2] * least(greatest(({value} - ramp[0]) / ramp[1], 0D), 1D)"
        listed = constant(pieces.tolist(), "array<array<double>>")
        return f"aggregate({listed}, 0D, (total, ramp) -> total + {risen})"

    def each(self, function: Callable[..., Value], vector: Value, *constants: np.ndarray) -> Value:
        value, output = next(self._names), next(self._names)
        entries = (f"{constant(table.tolist(), 'array<double>')}[{output}]" for table in constants)
        return f"transform({vector},\n({value}, {output}) -> {function(value, *entries)})"

    def reduce(self, function: str, vector: Value) -> Value:
        is_max = function == "max"
        return f"array_max({vector})" if is_max else f"aggregate({vector}, 0D, (a, b) -> a + b)"

    def sort(self, vector: Value) -> Value:
        return f"sort_array({vector})"

    def item(self, vector: Value, output: int) -> Value:
        return f"{vector}[{output}]"

    def stack(self, items: Sequence[Value]) -> Value:
        return "array(\n" + ",\n".join(items) + ")"

    def let(self, value: Value, body: Callable[[Value], Value]) -> Value:
        return let(name := next(self._names), value, body(name))


def _key(name: str, collation: Collation) -> str:
    """`Collation.key`."""
    name = f"rtrim({name})" if collation.trims else name
    if collation.base == LOWER_CASE:
        final = "\N{GREEK SMALL LETTER FINAL SIGMA}"
        return f"replace(lower({name}), {text(final)}, {text(collation.key(final))})"
    return name


def _look_up(table: CategoryTable) -> str:
    """The code of the variable `name`, or NULL."""
    collation = table.collation
    if not (keys := list(map(collation.key, table.names))):
        return "NULL"
    if collation.needs_spark or len(keys) <= _FEW_CATEGORIES:
        kind = f"STRING COLLATE {collation.base}" if collation.needs_spark else "BINARY"
        name = f"collate(name, {text(collation.base)})" if collation.needs_spark else "binary(name)"
        listed = f"CAST(array({', '.join(map(text, keys))}) AS ARRAY<{kind}>)"
        return let("place", f"array_position({listed}, {name})", "IF(place > 0, place - 1, NULL)")
    buckets: list[dict[str, int]] = [{} for _ in range(len(keys) // _BUCKET_SIZE)]
    for code, key in enumerate(map(str.encode, keys)):  # as hex, which needs no escapes
        buckets[zlib.crc32(key) % len(buckets)][key.hex().upper()] = code
    maps = constant(buckets, "array<map<string,int>>")
    return f"try_element_at({maps}[int(crc32(binary(name)) % {len(buckets)})], hex(name))"
