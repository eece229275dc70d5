"""Several models as one, whose margin is a weighted mean of theirs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparkboost.core.data.rows import Rows
from sparkboost.core.losses.metrics import Metric, Scored
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.vocabularies import joined

_PICKS = 12


def blend_weights(
    members: Sequence[Sequence[Ensemble]], folds: Sequence[Rows], metric: Metric
) -> np.ndarray:
    """Greedy selection with replacement (Caruana et al., 2004). A member has a model a fold."""
    link, sign = members[0][0].link, -1 if metric.higher_is_better else 1
    rows = Rows.stack([fold.without_features() for fold in folds])
    margins = [
        np.vstack([m.margins(f.features, f.margins) for m, f in zip(models, folds, strict=True)])
        for models in members
    ]

    def loss(mean: np.ndarray) -> np.float32:  # whose last bits may differ between machines
        scored = Scored(mean, rows.labels, rows.weights, rows.groups, link)
        return np.float32(sign * metric.value(metric.tally(scored)))

    picks, total = np.zeros(len(members)), np.zeros(margins[0].shape)
    for count in range(1, _PICKS + 1):
        best = int(np.argmin([loss((total + own) / count) for own in margins]))
        picks[best], total = picks[best] + 1, total + margins[best]
    return picks / _PICKS


def blended(models: Sequence[Ensemble], weights: Sequence[float]) -> Ensemble:
    """They have the same base margins and vocabularies."""
    result = replace(models[0], trees=(), derived=type(models[0].derived)())
    for model, weight in zip(models, weights, strict=True):
        trees = tuple(replace(tree, nodes=tree.nodes.copy()) for tree in model.trees)
        for tree in trees:
            tree.nodes["value"] *= weight
        result = joined(result, trees, model.derived)
    return result
