"""Labels as people write them, to the numbers that an estimator takes, and back."""

import argparse
import logging
import shlex
from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkboost.cli.inputs.feature_warnings import look_alikes, spelling_key
from sparkboost.cli.inputs.manifest import Manifest
from sparkboost.core.config import MAX_CLASSES
from sparkboost.core.errors import InputError
from sparkboost.files.table import as_flag_value, column, excerpt, listed, replaced
from sparkboost.ml.inputs.columns import literal
from sparkboost.ml.inputs.labels import as_metadata, class_names, class_numbers
from sparkboost.report.wording import counted

log = logging.getLogger("sparkboost")

MOST_GUESSED_CLASSES = 20  # more whole numbers than this are taken for a quantity
_CLASS_TYPES = {"text": "string", "boolean": "boolean", "number": "long"}


@dataclass
class Renaming:
    """One --rename-label. It may be meant for the validation rows alone."""

    old: str
    new: str
    has_matched: bool = False


class _AddRenaming(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        earlier, added = namespace.rename_label, Renaming(*values)
        for other in earlier:
            if other.old == added.old and other.new != added.new:
                parser.error(
                    f"--rename-label makes {added.old!r} both {other.new!r} and {added.new!r}. "
                    "Keep one."
                )
        namespace.rename_label = [*earlier, added]


def add_label_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("labels").add_argument
    add("--skip-missing-labels", action="store_true", help="leave out rows without a label")
    add(
        "--rename-label",
        nargs=2,
        action=_AddRenaming,
        default=[],
        metavar=("OLD", "NEW"),
        help="read one label as another; repeatable",
    )


def clean_labels(
    frame: DataFrame, label: str, kind: str, path: str, args: argparse.Namespace
) -> DataFrame:
    """Apply the label flags, and refuse the rows without a label that remain."""
    if kind not in _CLASS_TYPES:
        raise InputError(f"--label {label!r} holds {kind}s. Choose a column of numbers or text.")
    values = column(label).cast("double") if kind == "number" else column(label)
    renamed, uses = values, []
    for renaming in args.rename_label:
        is_old = values == _typed(renaming.old, kind)
        renamed = F.when(is_old, _typed(renaming.new, kind)).otherwise(renamed)
        uses.append(F.count_if(is_old))

    counts = frame.agg(F.count("*"), F.count_if(_is_missing(renamed, kind)), *uses)
    rows, missing, *matched = counts.collect()[0]
    for renaming, count in zip(args.rename_label, matched, strict=True):
        renaming.has_matched |= count > 0
    frame = frame.withColumn(label, renamed)
    if rows == 0:
        raise InputError(f"{path} has no rows of data. Give an input with rows in it.")
    if missing == rows:
        raise InputError(f"Column {label!r} is empty in all of {path}. Give labelled rows.")
    if missing and not args.skip_missing_labels:
        raise InputError(
            f"Column {label!r} has no label in {missing:,} of the {rows:,} rows of {path}. "
            "Pass --skip-missing-labels to leave those rows out."
        )
    if missing:
        log.warning("Left out %s of %s without a label", counted(missing, "row"), path)
    return frame.where(~_is_missing(column(label), kind)) if missing else frame


def clean_targets(
    frame: DataFrame, kinds: dict[str, str], path: str, args: argparse.Namespace
) -> DataFrame:
    """`clean_labels` for each of --labels, which then all hold doubles."""
    for name, kind in kinds.items():
        frame = as_numbers(clean_labels(frame, name, kind, path, args), name, kind, "--labels")
    return frame


def as_numbers(frame: DataFrame, name: str, kind: str, flag: str) -> DataFrame:
    if kind not in ("number", "boolean"):
        raise InputError(
            f"{flag} names {name!r}, which holds {kind} values. Write them as numbers, or as true "
            "and false."
        )
    return frame.withColumn(name, column(name).cast("double"))


def are_flags(frame: DataFrame, names: list[str]) -> bool:
    return frame.where(
        F.exists(F.array(*map(column, names)), lambda flag: ~flag.isin(0, 1))
    ).isEmpty()


def refuse_unused_renamings(args: argparse.Namespace) -> None:
    """Call this once every input has been read."""
    for renaming in args.rename_label:
        if not renaming.has_matched:
            raise InputError(
                f"{_rename_flag(renaming.old, renaming.new)} changes nothing, as no row has the "
                f"label {excerpt(renaming.old)}. Correct its spelling and case, or leave it out."
            )


def find_classes(frame: DataFrame, label: str, kind: str, task: str | None) -> list[Any] | None:
    """The sorted classes, or None if `task`, or without one the labels, say it is not classes."""
    if task in ("regress", "rank"):
        if kind == "text":
            example = excerpt(frame.select(column(label)).take(1)[0][0])
            raise InputError(
                f"Column {label!r} holds text such as {example}, and to {task} needs numbers. "
                "Choose another --label, or --task classify."
            )
        return None
    is_guess = task is None and kind == "number"
    most = MOST_GUESSED_CLASSES if is_guess else MAX_CLASSES
    values = sorted(row[0] for row in frame.select(column(label)).distinct().take(most + 1))
    odd = [v for v in values if kind == "number" and not (v.is_integer() and abs(v) < 2**53)]
    if is_guess and (odd or len(values) > most):
        return None
    if odd or len(values) > most:
        found = f"the value {odd[0]}" if odd else f"more than {most:,} different values"
        raise InputError(
            f"Column {label!r} has {found}, so it does not hold classes. Choose another --label, "
            "or --task regress for a quantity."
        )
    return [int(value) for value in values] if kind == "number" else values


def refuse_look_alikes(label: str, classes: list[Any]) -> None:
    if pair := look_alikes(classes):
        raise InputError(
            f"Column {label!r} has the labels {pair[0]!r} and {pair[1]!r}. If they are one class, "
            f"pass {_rename_flag(*pair)}; if two, --categorical {as_flag_value([label])}"
        )


def _as_names(manifest: Manifest) -> Column:
    """The label as `Manifest.class_names` spells it. A fraction spells none of them."""
    values = column(manifest.label)
    if manifest.label_kind == "number":
        return F.when(values % 1 == 0, values.cast("decimal(38, 0)").cast("string")).otherwise(
            values.cast("string")
        )
    return values.cast("string")


def encode_labels(frame: DataFrame, manifest: Manifest) -> DataFrame:
    label, names = manifest.label, manifest.class_names
    if names is None or manifest.labels:
        return frame.withColumn(label, column(label).cast("double"))
    frame = frame.withColumn(label, _as_names(manifest))
    # So the model has every class, and any name, even if the split leaves one no training row.
    nominal = as_metadata(names)
    if manifest.label_kind == "number" and names == list(map(str, range(len(names)))):
        nominal = {"ml_attr": {"type": "nominal", "num_vals": len(names)}}
    numbers = class_numbers(frame.schema[label], names)
    return replaced(frame, {label: numbers}, nominal)


def decode_labels(numbers: Column, manifest: Manifest) -> Column:
    if (names := manifest.class_names) is None:
        return numbers
    # A model of one class still has the outputs of two.
    return class_names(numbers, [*names, names[-1]]).cast(_CLASS_TYPES[manifest.label_kind])


def refuse_unknown_labels(frame: DataFrame, manifest: Manifest, path: str) -> None:
    """Such rows would otherwise just count as wrong predictions."""
    if manifest.classes is None:
        return
    is_known = F.array_contains(literal(manifest.class_names or ()), _as_names(manifest))
    strangers = frame.where(~is_known).select(column(manifest.label)).distinct()
    if not (unknown := sorted(value for (value,) in strangers.take(100))):
        return
    known = {spelling_key(name): name for name in manifest.class_names or ()}
    flags = [
        _rename_flag(value, known[spelling_key(value)])
        for value in unknown[:8]
        if isinstance(value, str) and spelling_key(value) in known
    ]
    raise InputError(
        f"Column {manifest.label!r} of {path} has labels that training did not: "
        f"{listed(unknown)}. The classes are {listed(manifest.classes)}. Correct or remove those "
        f"rows, or pass {' '.join(flags) or '--rename-label OLD NEW'}"
    )


def _is_missing(labels: Column, kind: str) -> Column:
    return labels.isNull() | F.isnan(labels) if kind == "number" else labels.isNull()


def _typed(text: str, kind: str) -> str | float | bool:
    try:
        if kind == "boolean":
            return {"true": True, "false": False}[text.lower()]
        return float(text) if kind == "number" else text
    except (KeyError, ValueError):
        raise InputError(f"--rename-label has {text!r}, but the labels are {kind}s.") from None


def _rename_flag(*names: str) -> str:
    return shlex.join(["--rename-label", *names])
