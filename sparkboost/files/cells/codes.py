"""One text for a value that is used as a category, however a file or a table spells it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import time, timezone
from decimal import Decimal
from functools import cached_property

import pyarrow as pa

from sparkboost.core.features.categories import WHOLE_ID
from sparkboost.files.cells.spelling import (
    MINUS,
    Spelling,
    agreed_order,
    number_pattern,
    orders_shown,
    parse_datetime,
    thousands_marks,
)

_LEADING_ZEROS = re.compile("^0+(?=[0-9])")
# Codes that only look like numbers: 007, +4420, 1E5. Programs write 1.0E5 or 1e+05.
_NOT_A_NUMBER = re.compile(r"-?0[0-9].*|\+.*|-?[0-9]+[eE][0-9]+|.*[eE][-+]?[0-9]{4,}|.*[.,]")
# What a program makes of a code that it holds as a float. 1.000 may be a thousand.
_FROM_FLOAT = re.compile(r".*([.,](0|00|0{4,})|[eE][-+]?[0-9]+)")


class Respelling:
    """Finds the known categories that are the same number, boolean, date or text as a cell."""

    def __init__(
        self, categories: Collection[str], trained: Spelling, given: Spelling, is_numeric: bool
    ) -> None:
        """`is_numeric` says that the input stores numbers, which cannot keep the zeros of 007."""
        self._categories, self._trained, self._given = categories, trained, given
        self.is_numeric = is_numeric

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        order = agreed_order(orders_shown(pa.array(list(self._categories), pa.string())))
        trained, found = replace(self._trained, date_order=order), defaultdict(list)
        for name in sorted(self._categories):
            bare = _LEADING_ZEROS.sub("", name) if self.is_numeric else name
            found[value_key(bare, trained)].append(name)
        return found

    def __call__(self, cell: str) -> list[str]:
        return self._by_key.get(value_key(cell, self._given), [])


def plain_text(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.replace("\xa0", " "))


def value_key(cell: str, spelling: Spelling) -> str:
    """Equal for two spellings of one number, boolean, date, time or string."""
    if WHOLE_ID.fullmatch(cell):  # there may be millions, and the rest is slow
        return cell
    cell = plain_text(cell).rstrip("\0").strip()
    return _boolean(cell) or _number(cell, spelling.decimal) or _time(cell, spelling) or cell


def plain_code(cell: str, spelling: Spelling) -> str | None:
    """7.0 as 7 and TRUE as true, but 1.10 as it is. None unless it is a number or a boolean."""
    if (number := _number(cell, spelling.decimal)) is None:
        return _boolean(cell)
    return number if _FROM_FLOAT.fullmatch(cell) else plain_text(cell)


def _boolean(cell: str) -> str | None:
    return cell.lower() if cell.lower() in ("true", "false") else None


def _number(cell: str, decimal: str | None) -> str | None:
    if _NOT_A_NUMBER.fullmatch(cell):
        return None
    if decimal is None and re.fullmatch(r"-?[0-9]+,([0-9]{1,2}|[0-9]{4,})", cell):
        decimal = ","
    if re.fullmatch(number_pattern(decimal), cell):
        cell = re.sub(f"[{thousands_marks(decimal)}]", "", cell).replace(",", ".")
    elif not re.fullmatch(number_pattern(None), cell):
        return None
    value = Decimal(cell.replace(MINUS, "-"))
    digits = format(value, "f") if value else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _time(cell: str, spelling: Spelling) -> str | None:
    if (moment := parse_datetime(cell, spelling)) is None:
        return None
    try:
        moment = moment.astimezone(timezone.utc).replace(tzinfo=None)
    except OverflowError:
        return None
    return moment.date().isoformat() if moment.time() == time() else moment.isoformat(" ")
