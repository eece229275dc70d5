"""Fits without Spark, XGBoost as the oracle, and data to feed both."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from sparkboost.core.config import Config
from sparkboost.core.data.matrix import absent_value, dense_features
from sparkboost.core.data.rows import Rows
from sparkboost.core.data.statistics import StatisticsCollector
from sparkboost.core.losses.objectives import SquaredError
from sparkboost.core.shards.backend import LocalDataset, Threads
from sparkboost.core.training.diagnosis import diagnose
from sparkboost.core.training.fit import Fit, run_fits, starting_model
from sparkboost.core.training.progress import FitState, Stopwatch
from sparkboost.core.training.scales import with_default_penalties
from tests.support.schemas import schema_of

PLAIN_SETS = {"cat_smooth": 0, "cat_l2": 0, "min_data_per_group": 0}  # XGBoost's search


def features_of(x, missing=np.nan):
    if not scipy.sparse.issparse(x):
        return dense_features(x, missing)
    from sparkboost.core.data.matrix import sparse_features

    return sparse_features(x.indptr, x.indices, x.data, x.shape[1], missing)


def dataset_of(
    x,
    y,
    *,
    by_class=False,
    weights=None,
    offsets=None,
    groups=None,
    held_out=None,
    shards=1,
    missing=np.nan,
    nominal=None,
    targets=(),
    with_sets=False,
):
    """Rows go to shards in turn, or by query; `held_out` marks the validation rows."""
    schema = schema_of(x.shape[1], missing=missing, nominal=nominal or {}, target_encoded=targets)
    schema = schema.with_features({at: replace(schema[at], with_sets=with_sets) for at in targets})
    collector = StatisticsCollector(schema.absent, by_class)
    held_out = np.zeros(len(y), bool) if held_out is None else held_out
    owners = (np.arange(len(y)) if groups is None else groups) % shards
    shares = [[] for _ in range(shards)]
    for shard, share in enumerate(shares):
        for is_held_out in (False, True):
            own = np.flatnonzero((owners == shard) & (held_out == is_held_out))
            if len(own):
                extras = [None if a is None else a[own] for a in (weights, offsets, groups)]
                features = features_of(x[own], missing)
                share.append(Rows.of(features, y[own], absent_value(missing), *extras, is_held_out))
                collector.add(share[-1])
    return LocalDataset(schema, collector.finish(), shares, Threads(min(shards, 2)))


def fit_state(x, y, objective=None, *, start=None, stopwatch=None, resumed=None, **settings):
    """`settings` are those of `dataset_of` and of `Config`."""
    data = {name: settings.pop(name) for name in dataset_of.__kwdefaults__ if name in settings}
    config = Config(objective or SquaredError(), **settings)
    by_class = config.num_outputs > 1 and config.objective.link in ("softmax", "logit")
    dataset = dataset_of(x, y, by_class=by_class, **data)
    statistics, has_offsets = dataset.statistics, data.get("offsets") is not None
    config = with_default_penalties(statistics, config, vars(config).keys() - settings.keys())
    state = FitState(start or starting_model(config, dataset.schema, statistics, has_offsets))
    if resumed is not None:
        state.trees, state.history = list(resumed.trees), list(resumed.history)
        state.start = resumed.start
    run_fits(dataset, [Fit(config, state, stopwatch or Stopwatch())])
    state.warnings = diagnose(state, config, statistics)
    return state


def fit(x, y, objective=None, **settings):
    return fit_state(x, y, objective, **settings).best_ensemble()


def margins_of(model, x, offsets=None):
    return model.margins(features_of(x, model.schema.missing), offsets)


_XGBOOST_NAMES = {
    "step_size": "eta",
    "max_bins": "max_bin",
    "num_parallel_trees": "num_parallel_tree",
    "subsampling_rate": "subsample",
    "colsample_by_tree": "colsample_bytree",
    "colsample_by_level": "colsample_bylevel",
    "colsample_by_node": "colsample_bynode",
}


def fit_xgboost(x, y, objective=None, *, max_iter=100, num_outputs=1, **settings):
    """XGBoost's booster for the arguments of `fit`."""
    import xgboost

    objective = objective or SquaredError()
    data = {
        "weight": settings.pop("weights", None),
        "base_margin": settings.pop("offsets", None),
        "qid": settings.pop("groups", None),
        "missing": settings.pop("missing", np.nan),
    }
    settings = {name: value for name, value in settings.items() if name not in PLAIN_SETS}
    settings.pop("random_thresholds", None)  # it has no such setting
    if nominal := settings.pop("nominal", None):
        data["feature_types"] = ["c" if i in nominal else "q" for i in range(x.shape[1])]
    if monotone := settings.pop("monotone", None):
        settings["monotone_constraints"] = tuple(monotone.get(i, 0) for i in range(x.shape[1]))
    if groups := settings.pop("interactions", None):
        settings["interaction_constraints"] = str([list(group) for group in groups])
    if num_outputs > 1:
        settings["num_class"] = num_outputs
    settings.setdefault("max_cat_to_onehot", 4)  # sets, which from 3.5 on are not its default
    params = {
        _XGBOOST_NAMES.get(name, name): own for name, own in settings.items() if own is not None
    }
    params |= objective.parameters() | {"objective": objective.name, "nthread": 1}
    return xgboost.train(params, xgboost.DMatrix(x, y, enable_categorical=True, **data), max_iter)


def xgboost_margins(booster, x, offsets=None, missing=np.nan):
    margins = booster.inplace_predict(
        x, predict_type="margin", base_margin=offsets, missing=missing
    )
    return margins.reshape(x.shape[0], -1)


def assert_close_at_scale(actual, expected, tolerance=1e-4):
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def assert_same_trees(first, second):
    """Says where two models first differ."""
    assert first.base_margins == second.base_margins
    assert len(first.trees) == len(second.trees)
    for index, (a, b) in enumerate(zip(first.trees, second.trees, strict=True)):
        assert len(a.nodes) == len(b.nodes), f"tree {index} has another size"
        different = np.flatnonzero(a.nodes != b.nodes)
        assert not len(different), (
            f"tree {index}, node {different[0]}: {a.nodes[different[0]]} != {b.nodes[different[0]]}"
        )
        assert {k: v.tolist() for k, v in a.categories.items()} == {
            k: v.tolist() for k, v in b.categories.items()
        }


def make_table(rows=4000, width=6, levels=None, missing_share=0.0, zero_share=0.0, seed=0):
    """Features, and a noisy signal in them. With `levels`, each has that many distinct values."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width))
    if levels:
        x = (rng.integers(levels, size=x.shape) - levels // 2) * (4 / levels)
    x[rng.random(x.shape) < zero_share] = 0
    signal = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + np.abs(x[:, 3]) - 0.5 * x[:, 4]
    lacking = rng.random(x.shape) < missing_share
    lacking[:, -1] = False
    x[lacking] = np.nan
    return x.astype(np.float32), signal + lacking[:, 0] + rng.normal(size=rows)


def labels_for(task, signal):
    if task == "binary":
        return (signal > 1).astype(float)
    if task == "multiclass":
        return np.digitize(signal, [0, 1.5]).astype(float)
    return signal
