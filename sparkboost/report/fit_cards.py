"""The sections of the report that compare predictions with labels, for each kind of model."""

from collections.abc import Sequence

import numpy as np

from sparkboost.core.data.row_sample import RowSample
from sparkboost.core.losses.links import LINKS
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.report import diagnostics, range_plots
from sparkboost.report.cards import card
from sparkboost.report.markup import row
from sparkboost.report.wording import printable

_SHOWN_TARGETS = 6

Stages = dict[str, np.ndarray]  # the predictions [rows, outputs], after any uncalibrated ones


def fit_cards(
    ensemble: Ensemble,
    sample: RowSample,
    class_names: Sequence[str] | None,
    sample_name: str,
    threshold: float,
) -> str:
    if (labels := sample.labels) is None:
        return ""
    margins = ensemble.margins(sample.features, sample.offsets)
    predictions = ensemble.predictions(margins)
    stages = {"the model": predictions}
    if ensemble.calibration is not None:
        stages = {"before": LINKS[ensemble.link].to_prediction(margins), "calibrated": predictions}
    names = [str(name) for name in class_names or range(max(ensemble.num_outputs, 2))]
    note = f"On {len(labels):,} {sample_name}{'' if sample.weights is None else ', unweighted'}."
    if ensemble.targets:
        return _targets(ensemble, labels.reshape(len(labels), -1), stages, note)
    if ensemble.quantiles:
        coverage = range_plots.plot_coverage(ensemble.quantiles, labels, stages)
        ranges = range_plots.plot_ranges(labels, predictions)
        return row(
            card(
                "Coverage",
                f"The share of labels at or below each quantile, less its level. {note}",
                coverage,
            ),
            card(
                "Ranges",
                "From the lowest quantile to the highest. Orange labels lie outside.",
                ranges,
            ),
        )
    if ensemble.num_outputs > 1:
        return _classes(labels, stages, names, note)
    scores = predictions[:, 0]
    if ensemble.is_survival:
        figure = range_plots.plot_survival(labels, scores)
        note = f"Kaplan-Meier curves of each third of the rows, by predicted time. {note}"
        return row(card("Survival", note, figure))
    if ensemble.objective.startswith("rank:"):
        return row(
            card("Scores by relevance", note, diagnostics.plot_scores_by_grade(labels, scores))
        )
    if ensemble.link == "logit" and np.isin(labels, (0, 1)).all():
        confusion = diagnostics.plot_confusion(labels, scores > threshold, names)
        return row(
            card("ROC curve", note, diagnostics.plot_roc(labels, scores)),
            _calibration("Calibration", "Each point is a tenth of the rows.", labels, stages, 0),
            card("Confusion matrix", f"At a threshold of {threshold:g}.", confusion),
        )
    spread = diagnostics.plot_residual_spread(labels, scores)
    residuals = diagnostics.plot_residuals(labels, scores)
    return row(
        card("Label against prediction", note, diagnostics.plot_fit(labels, scores)),
        card("Residuals", "A trend or a funnel is a pattern left over.", residuals),
        card("Spread of residuals", "The outermost 1% is in the end bars.", spread),
    )


def _calibration(title: str, note: str, labels: np.ndarray, stages: Stages, output: int) -> str:
    curves = {name: (labels, own[:, output]) for name, own in stages.items()}
    return card(title, note, diagnostics.plot_calibration(curves))


def _classes(labels: np.ndarray, stages: Stages, names: list[str], note: str) -> str:
    *_, predictions = stages.values()
    confusion = diagnostics.plot_confusion(labels, predictions.argmax(axis=1), names)
    curves = {name: (labels == own.argmax(axis=1), own.max(axis=1)) for name, own in stages.items()}
    return row(
        card("Confusion matrix", note, confusion),
        card(
            "Calibration",
            "How often the likeliest class is the true one.",
            diagnostics.plot_calibration(curves),
        ),
    )


def _targets(ensemble: Ensemble, labels: np.ndarray, stages: Stages, note: str) -> str:
    (*_, predictions), cards = stages.values(), []
    for at, target in enumerate(ensemble.targets[:_SHOWN_TARGETS]):
        name = printable(target, 60)
        if ensemble.link == "logit":
            cards.append(_calibration(f"Calibration of {name}", note, labels[:, at], stages, at))
        else:
            figure = diagnostics.plot_fit(labels[:, at], predictions[:, at])
            cards.append(card(f"{name} against its prediction", note, figure))
    return row(*cards)
