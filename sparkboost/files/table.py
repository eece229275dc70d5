"""An opened input, before its columns have types, and the names of those columns."""

import csv
import io
import shlex
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkboost.core.errors import InputError


@dataclass(frozen=True)
class Table:
    path: str
    format: str  # "csv" for any delimited text
    frame: DataFrame
    header: tuple[str, ...] | None = None  # of delimited text, before --columns replaced it
    separator: str | None = None
    index_base: int | None = None  # of LIBSVM

    @property
    def is_text(self) -> bool:
        """Whether a string cell may stand for a number, a date or a missing value."""
        return self.format in ("csv", "json")

    @property
    def is_unnamed(self) -> bool:
        return self.separator is not None and self.header is None


def column(name: str) -> Column:
    """The column of exactly this name, whatever dots or backticks it holds."""
    return F.col("`" + name.replace("`", "``") + "`")


def unused_name(wanted: str, frame: DataFrame) -> str:
    taken = {name.lower() for name in frame.columns}
    while wanted.lower() in taken:
        wanted = "_" + wanted
    return wanted


def fold(name: str) -> str:
    """A name with its case, spaces and Unicode form normalised."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_name(wanted: str, names: Sequence[str]) -> str | None:
    if wanted in names:
        return wanted
    matches = [name for name in names if fold(name) == fold(wanted)]
    return matches[0] if len(matches) == 1 else None


def require_name(wanted: str, names: Sequence[str], asker: str, advice: str = "") -> str:
    """The column that `asker`, a flag or the model, means by `wanted`."""
    found = find_name(wanted, names)
    if found is not None:
        return found
    by_folded = {fold(name): name for name in names}
    close = get_close_matches(fold(wanted), by_folded, n=1, cutoff=0.75)
    guess = f" Did you mean {by_folded[close[0]]!r}?" if close else ""
    raise InputError(
        f"{asker} needs the column {wanted!r}, which the input lacks.{guess} "
        f"Its columns are {listed(names, 30)}. {advice}".strip()
    )


def first_repeat(names: Iterable[str]) -> str | None:
    """Spark cannot tell apart names that differ only in case, so those count as repeats."""
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            return name
        seen.add(name.lower())
    return None


def listed(values: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(excerpt(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def excerpt(value: object, most: int = 80) -> str:
    """A value for a message: short, quoted, and with its control characters escaped."""
    return repr(value[:most] + "..." if isinstance(value, str) and len(value) > most else value)


def as_flag_value(items: Sequence[str]) -> str:
    """A list as it must be typed after a flag such as --exclude."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(items)
    return shlex.quote(line.getvalue())


def replaced(
    frame: DataFrame, columns: Mapping[str, Column], metadata: dict[str, Any]
) -> DataFrame:
    """Over Spark Connect, `withColumns` would drop their metadata."""
    if not columns:
        return frame
    return frame.select(
        *(
            columns[name].alias(name, metadata=metadata) if name in columns else column(name)
            for name in frame.columns
        )
    )
