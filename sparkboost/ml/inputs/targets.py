"""The columns that hold what is predicted: one label, several, or a time with its censoring."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql.types import StructField, StructType

from sparkboost.core.errors import InputError
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.ml.inputs import columns
from sparkboost.worker.batches.reading import label_role

USUAL_CENSOR = "censor"  # MLlib's


def label_names(values: dict[str, Any]) -> list[str]:
    return values.get("labelCols") or [values["labelCol"]]


def label_fields(
    schema: StructType, values: dict[str, Any], takes_text: bool
) -> dict[str, StructField]:
    """By the names that `worker.batches.reading` knows them by."""
    if names := values.get("labelCols"):
        found = [columns.number_field(schema, name, "labelCols") for name in names]
        if len({field.name for field in found}) < len(found):
            raise InputError(f"labelCols is {names}, which names a column twice. Keep one.")
        return {label_role(at): field for at, field in enumerate(found)}
    label = columns.find(schema, values["labelCol"], "labelCol")
    if not (takes_text and columns.holds_text(label)):
        label = columns.number_field(schema, values["labelCol"], "labelCol")
    if censor := values.get("censorCol"):
        return {"label": label, "censor": columns.number_field(schema, censor, "censorCol")}
    return {"label": label}


def of_model(model: Ensemble, values: dict[str, Any]) -> dict[str, Any]:
    """The values of `labelCols` and `censorCol` by which rows are compared with this model."""
    censor = values["censorCol"]
    if censor and not model.is_survival:
        raise InputError(f"censorCol is {censor!r}, but this is no survival model. Unset it.")
    return {
        "labelCols": in_order_of(model.targets, values["labelCols"]),
        "censorCol": censor or USUAL_CENSOR if model.is_survival else None,
    }


def in_order_of(targets: Sequence[str], names: list[str] | None) -> list[str] | None:
    """A model's own targets go by name, and other columns by position."""
    own = [target.lower() for target in targets]
    given = [name.lower() for name in names or targets]
    if sorted(given) == sorted(own):
        return list(targets) or None
    if len(given) != len(own) or any(a != b and a in own for a, b in zip(given, own, strict=True)):
        trained = f"the targets {list(targets)}" if targets else "one label"
        raise InputError(
            f"labelCols is {names}, but the model has {trained}. Name a column for each in that "
            "order, or unset labelCols."
        )
    return names
