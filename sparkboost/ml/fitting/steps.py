"""The steps between the read and the trees, and after them, wherever the rows lie."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sparkboost.core.config import Config
from sparkboost.core.data.drawing import Fold, Sample, draw_sample
from sparkboost.core.data.statistics import DataStatistics
from sparkboost.core.errors import InputError, UnstableInputError
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.losses.objectives import Objective, QuantileError
from sparkboost.core.model.ensemble import ROLES, Ensemble
from sparkboost.core.model.summary import TrainingSummary
from sparkboost.core.training.calibration import calibrated, check_rows
from sparkboost.core.training.diagnosis import diagnose
from sparkboost.core.training.fit import Fit, starting_model
from sparkboost.core.training.leaks import leak_warnings
from sparkboost.core.training.profiling import SAMPLE_ROWS, make_profile
from sparkboost.core.training.progress import FitState
from sparkboost.core.training.scales import with_default_penalties
from sparkboost.ml.fitting import continuing
from sparkboost.ml.fitting.check import FitRequest
from sparkboost.ml.inputs.columns import time_as_text
from sparkboost.ml.inputs.faults import check_offsets, check_times, raise_faults, require_rows
from sparkboost.ml.inputs.feature_columns import width_message
from sparkboost.ml.params.configuring import class_rule, make_config, make_objective
from sparkboost.ml.params.declarations import DECLARED
from sparkboost.worker.batches.reading import InputSummary

Trained = tuple[Ensemble, TrainingSummary]


def checked_schema(
    request: FitRequest, schema: FeatureSchema, summary: InputSummary
) -> FeatureSchema:
    """Refuse what the read found wrong, and give the schema the vectors' width."""
    raise_faults(summary.faults, request.params, request.label_range)
    check_times(summary, request.roles, request.kind, schema.classes)
    require_rows(summary.statistics, request.params)
    width = min(summary.faults.widths, default=schema.width)
    if schema.width in (0, width):
        return replace(schema, width=width)
    name = request.params.featuresCol
    if request.initial is not None:
        raise InputError(width_message(name, width, schema.width))
    raise InputError(
        f"Column {name!r} has vectors of size {width}, but its metadata says {schema.width}. "
        "Assemble the column again."
    )


def configure(
    request: FitRequest, schema: FeatureSchema, summary: InputSummary
) -> tuple[Config, Ensemble]:
    """The settings that needed the data, and the model before the first round."""
    params = request.params
    require_rows(summary.statistics, params)
    objective, outputs = _objective(request, schema, summary.statistics)
    check_offsets(summary.faults, params, outputs, objective.name)
    config = make_config(params, objective, outputs, schema)
    unset = {d.field for name, d in DECLARED.items() if d.field and name not in params.given}
    config = with_default_penalties(summary.statistics, config, unset)
    if request.initial is not None:
        start = continuing.starting_point(request.initial, config, schema)
    else:
        has_offsets = bool(params.baseMarginCol or params.exposureCol)
        start = starting_model(config, schema, summary.statistics, has_offsets)
    if method := params.calibration:
        check_rows(start, method, summary.statistics)
    return config, start


def _objective(
    request: FitRequest, schema: FeatureSchema, statistics: DataStatistics
) -> tuple[Objective, int]:
    """The objective, and the number of margins for each row."""
    objective, targets = request.objective, request.params.labelCols
    if objective is not None and (targets or not request.least_classes):
        return objective, len(targets or np.ravel(objective.leaf_quantile or 0))
    classes = max(int(statistics.largest_label) + 1, request.least_classes)
    if request.has_text_labels and classes > len(schema.classes):
        raise UnstableInputError  # a label that the query for the classes did not find
    by_classes = "binary:logistic" if classes == 2 else "multi:softprob"
    objective = objective or make_objective(by_classes, ["classification"], request.params)
    outputs = 1 if objective.link == "logit" else classes
    class_rule(request.params, max(outputs, 2), per_label=False)
    return objective, outputs


def new_fit(request: FitRequest, schema: FeatureSchema, summary: InputSummary) -> Fit:
    config, start = configure(request, schema, summary)
    if (view := request.view) is not None:
        start = replace(start, schema=view.wide_schema)
    return Fit(config, FitState(start, view=view), deadline=request.deadline)


@dataclass(frozen=True)
class Outcome:
    model: Ensemble
    fit: Fit  # its own, or that of a blend's heaviest member
    members: tuple[dict[str, Any], ...] = ()  # of a preset; see `TrainingSummary.members`
    is_late: bool = False  # `timeLimit` ended one of the fits behind it

    @staticmethod
    def of(fit: Fit) -> "Outcome":
        return Outcome(fit.state.best_ensemble(), fit, is_late=fit.state.is_cut_short)

    @property
    def scores(self) -> list[dict[str, float]]:
        """Of each round. A blend's are unknown."""
        return self.fit.state.history if len(self.members) < 2 else []


def sample_of(
    request: FitRequest,
    fold: Fold,
    statistics: DataStatistics,
    schema: FeatureSchema,
    fold_excerpts: Fold | None = None,
) -> Sample | None:
    if request.is_one_of_many_keys:
        return None
    return draw_sample(fold, statistics, schema.absent, SAMPLE_ROWS, fold_excerpts=fold_excerpts)


class FitRows(NamedTuple):
    """The rows of a fit, wherever they lie."""

    schema: FeatureSchema
    summary: InputSummary
    fold: Fold  # over all blocks
    fold_held_out: Fold
    sample: Sample | None


def finish(outcome: Outcome, request: FitRequest, rows: FitRows) -> Trained:
    """The model, diagnosed, calibrated and profiled, with all that this step knows of the fit."""
    model, fit, statistics = outcome.model, outcome.fit, rows.summary.statistics
    chosen = outcome.members[0]["settings"] if outcome.members else ()
    warnings, state = diagnose(fit.state, fit.config, statistics, chosen), fit.state
    if outcome.is_late:
        warnings.append(
            f"timeLimit={request.params.timeLimit:g} ended the fit after {state.kept_rounds:,} "
            "rounds. More time may give a better model."
        )
    if method := request.params.calibration:
        with fit.stopwatch.phase("calibrate"):
            model, more = calibrated(model, method, rows.fold_held_out, statistics)
        warnings += more
    is_quantile = model.objective == QuantileError.name and not statistics.has_negative_labels
    model = replace(
        model,
        is_never_negative=is_quantile and getattr(request.initial, "is_never_negative", True),
        roles={role: request.roles[role].name for role in ROLES if role in request.roles},
    )
    if rows.sample is not None:
        with fit.stopwatch.phase("profile"):
            model = replace(model, profile=make_profile(model, rows.sample, rows.schema, rows.fold))
            warnings += leak_warnings(model, rows.sample, rows.schema, request.params.timeCol)
    return model, TrainingSummary(
        outcome.scores,
        state.start.num_rounds,
        model.early_stop.best_iteration if model.early_stop else None,
        fit.stopwatch.seconds,
        encodings=rows.schema.encodings,
        warnings=tuple(warnings),
        rows=state.rows if state.view and state.view.split else statistics.rows_by_side,
        validation_start=time_as_text(request.roles.get("time"), rows.summary.first_held_time),
        members=outcome.members,
    )
