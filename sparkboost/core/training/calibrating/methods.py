"""The calibrations by name, and what each needs of the validation rows."""

from dataclasses import replace

import numpy as np

from sparkboost.core.data.statistics import DataStatistics
from sparkboost.core.errors import InputError
from sparkboost.core.model.calibration import Conformal, Isotonic, Sigmoid
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.training.calibrating.conformal import fit_conformal, rows_needed
from sparkboost.core.training.calibrating.probabilities import fit_isotonic, fit_sigmoid
from sparkboost.core.training.calibrating.rows import Fold, Scoring

METHODS = {
    Sigmoid.method: fit_sigmoid,
    Isotonic.method: fit_isotonic,
    Conformal.method: fit_conformal,
}


def calibrated(model: Ensemble, method: str, fold: Fold, statistics: DataStatistics) -> Ensemble:
    validation = statistics.validation
    found = METHODS[method](fold, Scoring.of(model, validation), validation.effective_rows)
    return replace(model, calibration=found)  # type: ignore[arg-type]


def check_rows(model: Ensemble, method: str, statistics: DataStatistics, indicator: str) -> None:
    """Before the first tree, so that no fit is lost to this."""
    count, effective = statistics.held_out_rows, statistics.validation.effective_rows
    fix = f"Make column {indicator!r} true in more rows"
    if not effective:
        found = f"all {count:,} have the weight 0" if count else "there are none"
        raise InputError(f"calibration={method!r} needs validation rows, and {found}. {fix}.")
    if method == Conformal.method:
        level = max(
            np.ravel(model.objective_parameters["quantile_alpha"]).tolist(), key=rows_needed
        )
        if effective < rows_needed(level):
            worth = "" if effective == count else f", whose weights make them worth {effective:,}"
            raise InputError(
                f"calibration='conformal' needs {rows_needed(level):,} validation rows for the "
                f"quantile {level}, and there are {count:,}{worth}. {fix}, or take a quantile "
                "nearer 0.5."
            )
        return
    for target, labels in enumerate(statistics.targets):
        for label in range(model.num_outputs if model.link == "softmax" else 2):
            if labels.class_share(label) and not statistics.validation.has_class(label, target):
                names = model.schema.label_levels
                kind = repr(names[label]) if label < len(names) else str(label)
                kind += f" of {model.targets[target]!r}" if model.targets else ""
                raise InputError(
                    f"calibration={method!r} needs validation rows of every class, and none has "
                    f"the class {kind}. {fix}, some of them of that class."
                )
