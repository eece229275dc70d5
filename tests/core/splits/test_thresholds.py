"""`randomThresholds` smooths a slope, keeps a step, and is the same wherever the rows lie."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from tests.support.fitting import assert_same_trees, fit, make_table, margins_of

METHODS = ["hist", "sampled", "approx", "exact"]
every_method = pytest.mark.parametrize("method", METHODS)
X, NEW = np.random.default_rng(0).random((2, 3000, 4), np.float32)
NOISE = np.random.default_rng(1).normal(size=len(X))
# A tiny step gives each stump the same gradients.
STUMPS = {"max_iter": 40, "max_depth": 1, "step_size": 1e-9}


def roots(x, y, **settings):
    return np.array([tree.nodes[0] for tree in fit(x, y, **STUMPS | settings).trees])


@every_method
def test_more_thresholds_come_nearer_to_the_best_on_a_slope(method):
    found = [
        roots(X[:, :1], X[:, 0] + NOISE / 9, random_thresholds=count, tree_method=method)
        for count in (3, 8, 30, 0)
    ]
    spreads = [own["threshold"].std() for own in found]
    assert spreads[0] > 1.5 * spreads[1] > 3 * spreads[2] > 0
    assert len(set(found[-1]["threshold"])) == 1
    assert max(own["gain"].max() for own in found[:-1]) <= found[-1]["gain"][0] * (1 + 1e-6)


@every_method
@pytest.mark.parametrize("place", [0.03, 0.37, 0.9])
def test_a_step_is_found_in_every_tree(method, place):
    found = roots(X, (X[:, 2] > place) + NOISE / 9, random_thresholds=3, tree_method=method)
    assert set(found["feature"]) == {2}
    assert np.median(np.abs(found["threshold"] - place)) < 0.004
    assert np.abs(found["threshold"] - place).max() < 0.02


def test_so_is_a_step_on_a_slope():
    y = 4 * X[:, 2] + (X[:, 2] > 0.5) / 2 + NOISE / 99
    assert np.abs(roots(X, y, random_thresholds=3)["threshold"] - 0.5).max() < 0.004


@every_method
def test_a_rare_flag_and_missing_values_are_always_tried(method):
    is_marked = X[:, 0] < 0.005
    for column in (is_marked * 1.0, np.where(is_marked, np.nan, X[:, 1])):
        model = fit(
            column[:, None], is_marked * 1.0, random_thresholds=1, tree_method=method, **STUMPS
        )
        assert {tree.nodes["cover"].min() for tree in model.trees} == {is_marked.sum()}


def test_they_lower_the_error_on_a_smooth_label():
    def error(count):
        settings = {"max_iter": 100, "step_size": 0.1, "random_thresholds": count}
        model = fit(X, X.sum(axis=1) + NOISE / 9, **settings)
        return np.std(margins_of(model, NEW)[:, 0] - NEW.sum(axis=1))

    assert error(3) < 0.9 * error(0)


def test_the_seed_draws_them():
    first, again, second = (roots(X, NOISE, random_thresholds=3, seed=at) for at in (1, 1, 2))
    assert list(first["threshold"]) == list(again["threshold"]) != list(second["threshold"])


@every_method
def test_a_monotone_constraint_holds(method):
    y = np.sin(9 * X[:, 0]) + X[:, 0] + NOISE / 9
    model = fit(X, y, max_iter=20, random_thresholds=2, monotone={0: 1}, tree_method=method)
    line = np.column_stack([np.sort(NEW[:, 0]), np.full((len(NEW), 3), 0.5)])
    rises = np.diff(margins_of(model, line)[:, 0])
    assert rises.min() == 0 < rises.sum()


@given(st.integers(0, 999), st.sampled_from(["hist", "exact"]), st.integers(1, 9), st.booleans())
def test_sparse_rows_in_shards_give_the_trees_of_dense_ones(seed, method, count, has_missing):
    x, y = make_table(400, missing_share=0.1 * has_missing, zero_share=0.7, seed=seed)
    settings = {"max_iter": 2, "random_thresholds": count, "tree_method": method}
    sparse = fit(scipy.sparse.csr_array(x), y, shards=3, **settings)
    assert_same_trees(sparse, fit(x, y, **settings))
