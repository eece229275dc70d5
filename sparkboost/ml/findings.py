"""Turns what the read found into one plain error."""

from typing import Any

from sparkboost.core.config import MAX_FEATURES
from sparkboost.core.errors import InputError
from sparkboost.core.labels import LabelRange
from sparkboost.core.survey import Survey
from sparkboost.worker.reading import LARGEST_NUMBER, Findings

_ROLES = {
    "label": ("labelCol", "labels"),
    "weight": ("weightCol", "weights"),
    "offset": ("baseMarginCol", "offsets"),
    "group": ("groupCol", "query ids"),
    "held_out": ("validationIndicatorCol", "values"),
    "vector": ("featuresCol", "vectors"),
}


def raise_findings(findings: Findings, values: dict[str, Any], labels: LabelRange) -> None:
    """`values` holds the parameters, which give the columns' names."""
    for role, (parameter, noun) in _ROLES.items():
        name = values.get(parameter)
        for fault in ("null", "wrong", "huge"):
            if count := findings.counts[kind := f"{fault} {role}"]:
                subject = f"Column {name!r} has {count:,}"
                if fault == "null":
                    nulls = "null or NaN" if role in ("label", "weight", "offset") else "null"
                    fix = f"Drop those rows first: df.dropna(subset=[{name!r}])."
                    raise InputError(f"{subject} {nulls} {noun}. {fix}")
                allowed = labels if role == "label" else LabelRange(wording="0 or more")
                rule = f"must be {allowed.wording}. {allowed.fix}"
                if fault == "huge":
                    rule = f"must be finite and within ±{LARGEST_NUMBER:.2g}. Rescale or drop them."
                example = f"{findings.examples[kind]:.12g}"
                raise InputError(f"{subject} wrong {noun}, such as {example}. The {noun} {rule}")
    for parameter, widths in (
        ("featuresCol", findings.widths),
        ("baseMarginCol", findings.offset_widths),
    ):
        if len(widths) > 1:
            raise InputError(
                f"Column {values[parameter]!r} has vectors of size {min(widths)} and of size "
                f"{max(widths)}. Give every row the same size."
            )
    if findings.message is not None:
        raise InputError(f"Column {values['featuresCol']!r}: {findings.message}")
    if not findings.is_clean:
        raise InputError(
            f"Column {values['featuresCol']!r} has vectors of size {min(findings.widths):,}, but "
            f"they must have from 1 to {MAX_FEATURES:,} features. Hash wide ones to fewer."
        )


def require_rows(survey: Survey, values: dict[str, Any]) -> None:
    indicator = values["validationIndicatorCol"]
    if survey.training_rows + survey.held_out_rows == 0:
        raise InputError("The DataFrame has no rows. Check its source and its filters.")
    if survey.training_rows == 0:
        raise InputError(
            f"There are no training rows: column {indicator!r} is true in all "
            f"{survey.held_out_rows:,} rows. Make it false for the rows to train on."
        )
    if survey.labels.total_weight == 0:
        raise InputError(
            f"All {survey.training_rows:,} training weights in column {values['weightCol']!r} are "
            "zero. Give some rows a positive weight."
        )
    if values["earlyStoppingRounds"] is not None and survey.held_out_rows == 0:
        raise InputError(
            f"earlyStoppingRounds needs validation rows, and column {indicator!r} is true in none. "
            "Make it true for some rows."
        )
