"""One shard grows a tree in one compiled call, and several grow the same one level by level."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from sparkboost.core.losses.metrics import row_metrics
from sparkboost.core.losses.objectives import BinaryLogistic, Softmax
from sparkboost.core.methods import hist, histogram
from sparkboost.core.methods.hist import HistFinder
from sparkboost.core.training.boosting import LevelWise
from tests.support.fitting import (
    assert_same_trees,
    fit,
    fit_state,
    labels_for,
    make_table,
    margins_of,
)

SETTINGS = st.fixed_dictionaries(
    {"max_depth": st.integers(1, 9), "max_bins": st.sampled_from([12, 256])},
    optional={
        "max_leaves": st.integers(2, 20),
        "gamma": st.just(1.0),
        "reg_alpha": st.just(0.5),
        "monotone": st.just({1: 1}),
        "interactions": st.just(((0, 1), (2, 3, 6))),
        "subsampling_rate": st.just(0.6),
        "colsample_by_level": st.just(0.7),
        "colsample_by_node": st.sampled_from([0.6, 0.15]),
        "random_thresholds": st.integers(1, 5),
        "num_parallel_trees": st.just(2),
        "nominal": st.just({6: 9}),
    },
)


@given(st.integers(0, 999), st.sampled_from([30, 2000]), st.booleans(), st.booleans(), SETTINGS)
def test_both_ways_give_the_same_trees(seed, rows, is_sparse, has_classes, settings):
    x, y = make_table(rows, missing_share=0.1, zero_share=0.9 * is_sparse, seed=seed)
    x = np.column_stack([x, np.random.default_rng(seed).integers(9, size=rows)])
    if is_sparse:
        x = scipy.sparse.csr_array(x)
    if has_classes:
        y, settings = labels_for("multiclass", y), settings | {"num_outputs": 3}
    objective = Softmax() if has_classes else None
    assert_same_trees(*(fit(x, y, objective, max_iter=2, shards=n, **settings) for n in (1, 2)))


@pytest.mark.parametrize("width", [6, 38])
def test_so_do_the_unrolled_kernels(width, monkeypatch):
    x, y = make_table(6000, width=width)
    expected = fit(x, y, max_iter=2, shards=2)
    monkeypatch.setattr(histogram, "_ROWS_WORTH_UNROLLING", 0)
    monkeypatch.setattr(HistFinder, "best_splits", None)  # only a level at a time calls it
    assert_same_trees(fit(x, y, max_iter=2), expected)


def test_a_large_fit_on_the_grid_is_one_model_and_nearly_the_exact_one(monkeypatch):
    x, y = make_table(2**18, width=6, levels=40)
    y[:9] += 1000  # these rows are too large to pack
    rounded = fit(x, y, max_iter=3, max_depth=4)
    assert_same_trees(rounded, fit(x, y, max_iter=3, max_depth=4, shards=3))
    monkeypatch.setattr(hist, "_ROWS_WORTH_A_GRID", 2**19)
    gaps = margins_of(rounded, x) - margins_of(fit(x, y, max_iter=3, max_depth=4), x)
    assert 0 < np.abs(gaps).max() < 1e-3


@pytest.mark.parametrize("objective", [None, BinaryLogistic()])
@pytest.mark.parametrize("base_score", [None, 0.9])
def test_rounds_that_cannot_change_are_not_grown_again(objective, base_score, monkeypatch):
    x, y = make_table(30)
    y, grown, finish = labels_for("binary", y), [], LevelWise.finish
    metrics = tuple(row_metrics("identity", {})[1:2])
    settings = {"min_instances_per_node": 20, "base_score": base_score, "metrics": metrics}
    monkeypatch.setattr(LevelWise, "finish", lambda self: grown.append(1) or finish(self))
    short = fit_state(x, y, objective, max_iter=40, **settings)
    assert objective or (len(grown) == 40 if base_score else len(grown) < 10)
    monkeypatch.setattr(LevelWise, "would_repeat", lambda self, trees: False)
    whole = fit_state(x, y, objective, max_iter=40, **settings)
    assert_same_trees(short.ensemble(), whole.ensemble())
    assert (short.history, short.losses) == (whole.history, whole.losses)
