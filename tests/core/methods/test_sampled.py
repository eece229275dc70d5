"""`sampled`, without Spark: its shapes come from a sample, and all else from every row."""

from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from sparkboost.core.config import Config
from sparkboost.core.data.rows import Rows
from sparkboost.core.errors import InputError
from sparkboost.core.losses import objectives, ranking
from sparkboost.core.losses.objectives import SquaredError
from sparkboost.core.losses.prediction_kinds import kind_of
from sparkboost.core.methods.sampled import sampler
from sparkboost.core.shards.backend import LocalBackend
from sparkboost.core.shards.messages import CountPriorities, Survey
from tests.support.fitting import (
    assert_same_trees,
    features_of,
    fit,
    fit_state,
    labels_for,
    make_table,
    margins_of,
)

SAMPLED = {"tree_method": "sampled", "sample_rows": 500}
RMSE = (kind_of(SquaredError()).metric("rmse"),)


def tasks():
    x, y = make_table(2400, missing_share=0.1)
    rng, binary = np.random.default_rng(1), labels_for("binary", y)
    coded = np.column_stack([x, np.digitize(y + rng.normal(size=len(y)), np.arange(-3, 4)) * 3 % 8])
    sparse, _ = make_table(2400, zero_share=0.9)
    classes = {"objective": objectives.Softmax(), "num_outputs": 3}
    queries = {"objective": ranking.NdcgRanking(), "groups": np.arange(len(y)) // 12}
    return {
        "plain": (x, y, {"held_out": np.arange(len(y)) % 5 == 0, "metrics": RMSE}),
        "weights": (x, y, {"weights": rng.exponential(size=len(y)), "offsets": x[:, -1:] / 2}),
        "binary": (x, binary, {"objective": objectives.BinaryLogistic(), "gamma": 2.0}),
        "classes": (x, labels_for("multiclass", y), classes),
        "quantile": (x, y, {"objective": objectives.QuantileError(0.8), "subsampling_rate": 0.8}),
        "tweedie": (x, np.maximum(y, 0), {"objective": objectives.Tweedie()}),
        "ranking": (x, labels_for("multiclass", y), queries),
        "categories": (coded, y, {"nominal": {6: 8}, "max_bins": 400}),
        "sparse": (scipy.sparse.csr_array(sparse), y, {"missing": 0.0}),
        "constraints": (x, y, {"monotone": {4: -1}, "interactions": ((0, 1), (2, 3, 4))}),
        "forest": (x, y, {"num_parallel_trees": 34, "subsampling_rate": 0.6, "max_depth": 2}),
        "columns": (x, y, {"colsample_by_node": 0.5, "max_leaves": 7, "reg_alpha": 1.0}),
        "thresholds": (x, y, {"random_thresholds": 3}),
        "copies": (np.tile(x[:30], (80, 1)), np.tile(y[:30], 80), {}),
    }


every_task = pytest.mark.parametrize(("x", "y", "settings"), tasks().values(), ids=tasks())


@pytest.fixture
def samples(monkeypatch):
    """Each job's sample."""
    found, collect = [], sampler.Sampler.collect

    def watched(*arguments):
        found.append(collect(*arguments))
        return found[-1]

    monkeypatch.setattr(sampler.Sampler, "collect", watched)
    return found


@pytest.fixture
def passes(monkeypatch):
    """The queries of each pass over all rows, with their answers."""
    found, answers = [], LocalBackend._answers

    def watched(backend, queries):
        given = answers(backend, queries)
        if hasattr(backend._shards[0], "survey"):
            found.append(dict(zip(map(type, queries), given, strict=True)))
        return given

    monkeypatch.setattr(LocalBackend, "_answers", watched)
    return found


@every_task
def test_a_sample_of_all_rows_gives_the_trees_of_hist(x, y, settings):
    whole = {"tree_method": "sampled", "sample_rows": len(y), "trees_per_job": 1, "shards": 3}
    assert_same_trees(fit(x, y, max_iter=3, **whole, **settings), fit(x, y, max_iter=3, **settings))


@every_task
def test_with_a_sample_of_all_rows_the_corrected_sums_are_exact(x, y, settings):
    settings = settings | {"max_iter": 7, "step_size": 0.15, "min_child_weight": 10}
    whole = fit(x, y, shards=3, tree_method="sampled", sample_rows=len(y), **settings)
    offsets = settings.get("offsets")
    expected = margins_of(fit(x, y, **settings), x, offsets)
    np.testing.assert_allclose(margins_of(whole, x, offsets), expected, atol=1e-6)


@every_task
def test_the_trees_depend_neither_on_the_shards_nor_on_a_resume(x, y, settings):
    settings = settings | {"step_size": 0.15}  # three rounds a job
    once = fit_state(x, y, max_iter=8, **SAMPLED, **settings)
    for stop in (2, 3, 7):
        part = fit_state(x, y, max_iter=stop, shards=5, **SAMPLED, **settings)
        resumed = fit_state(x, y, max_iter=8, shards=2, resumed=part, **SAMPLED, **settings)
        assert_same_trees(resumed.ensemble(), once.ensemble())
        assert resumed.history[-1] == pytest.approx(once.history[-1], rel=1e-12)
    with pytest.raises(AssertionError):
        assert_same_trees(once.ensemble(), fit(x, y, max_iter=8, **settings))


@pytest.mark.parametrize("trees_per_job", [1, 4, 7])
def test_every_round_is_scored_and_early_stopping_keeps_the_best(trees_per_job):
    x, signal = make_table(3000)
    y, held_out = signal + np.random.default_rng(0).normal(0, 3, 3000), np.arange(3000) % 3 == 0
    settings = {"metrics": RMSE, "early_stopping_rounds": 5, "trees_per_job": trees_per_job}
    state = fit_state(x, y, held_out=held_out, step_size=0.1, shards=2, **SAMPLED, **settings)
    errors = (margins_of(state.ensemble(n), x)[:, 0] - y for n in range(1, state.rounds + 1))
    losses = np.sqrt([[np.mean(e[side] ** 2) for side in (~held_out, held_out)] for e in errors])
    np.testing.assert_allclose([list(scores.values()) for scores in state.history], losses, 1e-6)
    assert len(state.best_ensemble().trees) == losses[:, 1].argmin() + 1 == state.rounds - 5


def test_a_job_of_many_steps_does_not_overshoot():
    """Without the sample's correction, its 16 trees would take the first step five times over."""
    x, y = make_table(20_000)
    settings = {"max_iter": 16, "max_depth": 3, "tree_method": "sampled", "sample_rows": 5000}
    one, many = (
        np.std(margins_of(fit(x, y, trees_per_job=count, **settings), x)[:, 0] - y)
        for count in (1, 16)
    )
    assert many < 1.1 * one


@given(st.integers(0, 10_000), st.sampled_from([0.0, 20.0]))
def test_leaves_covers_and_gains_are_those_of_all_rows(seed, gamma):
    x, y = make_table(2000, missing_share=0.1, seed=seed)
    settings = {"step_size": 1, "min_child_weight": 25, "gamma": gamma, "shards": 2}
    model = fit(x, y, max_iter=1, **SAMPLED, **settings)
    [tree], leaves = model.trees, model.predictor.leaf_indices(features_of(x))[:, 0]
    counts = np.bincount(leaves, minlength=len(tree.nodes))[tree.is_leaf]
    sums = np.bincount(leaves, y - y.mean(), len(tree.nodes))[tree.is_leaf]
    assert tree.nodes["cover"][tree.is_leaf] == pytest.approx(counts)
    assert tree.nodes["value"][tree.is_leaf] == pytest.approx(sums / (counts + 1))
    assert tree.nodes["gain"].sum() == pytest.approx((sums**2 / (counts + 1)).sum())
    assert counts.min() >= 25
    assert tree.nodes["gain"][~tree.is_leaf].min() >= gamma


@given(st.integers(0, 10_000), st.sampled_from([-1, 1]))
def test_constraints_hold_with_the_leaves_of_all_rows(seed, direction):
    x, y = make_table(2000, missing_share=0.1, seed=seed)
    model = fit(x, y, max_iter=4, monotone={2: direction}, tree_method="sampled", sample_rows=100)
    sweep = np.repeat(x[:30], 50, axis=0)
    sweep[:, 2] = np.tile(np.linspace(-3, 3, 50), 30)
    assert (direction * np.diff(margins_of(model, sweep).reshape(30, 50)) >= -1e-12).all()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_a_fifth_of_the_rows_loses_little_at_any_scale_of_labels(unit):
    (x, y), (new_x, new_y) = make_table(20_000), make_table(20_000, seed=1)
    errors = [
        np.std(
            margins_of(fit(x, unit * y, max_iter=40, max_depth=4, **method), new_x)[:, 0] / unit
            - new_y
        )
        for method in ({}, {"tree_method": "sampled", "sample_rows": 4000})
    ]
    assert errors[1] < 1.02 * errors[0]


def test_a_sample_has_its_size_and_its_weights_stand_for_all_rows(samples):
    x, y = make_table(20_000)
    fit(x, y, max_iter=20, tree_method="sampled", sample_rows=2000, shards=2)
    assert set(map(len, samples)) == {2000}
    totals = [sample.weights.sum() for sample in samples]
    assert np.mean(totals) == pytest.approx(20_000, rel=0.02)


@pytest.mark.parametrize("zero_share", [0, 0.9])
def test_wide_rows_are_drawn_up_to_the_bytes_allowed(zero_share, samples):
    x, y = make_table(3000, width=200, zero_share=zero_share)
    with mock.patch.object(Config, "sample_bytes", 50_000):
        models = [fit(x, y, max_iter=2, shards=shards, **SAMPLED) for shards in (1, 3)]
    assert_same_trees(*models)
    assert all(40_000 < sample.nbytes <= 50_000 for sample in samples)


@pytest.mark.parametrize(("trees_per_job", "jobs"), [(1, 40), (None, 20), (4, 10)])
def test_the_trees_of_a_job_cost_one_pass_even_on_sorted_shards(passes, trees_per_job, jobs):
    x, signal = make_table(30_000)
    y = (signal > 1) & (np.arange(len(signal)) % 8 == 0)  # all positives lie in one shard
    settings = {"tree_method": "sampled", "sample_rows": 3000, "shards": 8}
    settings["trees_per_job"] = trees_per_job
    fit(x, y.astype(float), objectives.BinaryLogistic(), max_iter=40, **settings)
    assert jobs < len(passes) <= jobs + 8


@pytest.mark.parametrize("safety", [1e-3, 1e3])
def test_a_wrong_guess_of_the_threshold_costs_passes_and_no_more_bytes(safety, passes, monkeypatch):
    x, y = make_table(20_000)
    expected = fit(x, y, max_iter=6, shards=4, **SAMPLED)
    passes.clear()
    monkeypatch.setattr(sampler, "_SAFETY", safety)
    assert_same_trees(fit(x, y, max_iter=6, shards=4, **SAMPLED), expected)
    assert sum(CountPriorities in answers for answers in passes) == 1 + 3
    for found in filter(None, (answers.get(Survey) for answers in passes)):
        assert sum(len(piece.rows or ()) for piece in found.pieces) < 2 * 500


@pytest.mark.parametrize("kind", ["class", "category", "feature", "missing value", "weight"])
def test_ten_rare_rows_stay_in_a_sample_of_one_row_in_fifty(kind, samples):
    x, signal = make_table(50_000)
    rare = np.arange(len(x)) % 5000 == 0
    y, weights = labels_for("multiclass", signal), np.ones(len(x))
    settings = {"objective": objectives.Softmax(), "num_outputs": 3, "tree_method": "sampled"}
    x[:, 5], y[rare] = np.random.default_rng(0).integers(1, 4, len(x)), 2
    if kind == "class":
        x[rare, 5], y[rare], settings["num_outputs"] = 9, 3, 4
    elif kind == "category":
        x[rare, 5], settings["nominal"] = 4, {5: 5}
    elif kind == "feature":
        x[:, 5] = rare
    elif kind == "missing value":
        x[rare, 5] = np.nan
    else:
        x[rare, 5], weights[rare] = 9, 500
    fit(x, y, weights=weights, max_iter=4, sample_rows=1000, **settings)
    hashes = Rows.of(features_of(x[rare]), y[rare], weights=weights[rare]).hashes
    assert min(np.isin(hashes, whole.hashes).sum() for whole in samples) >= 9


def test_queries_are_drawn_whole_and_too_large_a_one_is_refused(samples):
    x, y, settings = tasks()["ranking"]
    fit(x, y, max_iter=2, shards=3, **SAMPLED, **settings)
    for sample in samples:
        _, sizes = np.unique(sample.groups, return_counts=True)
        assert sizes.tolist() == [12] * (500 // 12)
    with pytest.raises(InputError, match=r"groupCol has one of 300 rows.* Raise sampleRows"):
        fit(x, y, ranking.NdcgRanking(), groups=np.arange(len(y)) // 300, **SAMPLED)
