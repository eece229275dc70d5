"""Each parameter reaches the algorithm, and each wrong one is refused by name."""

import inspect
import re

import numpy as np
import pytest

from sparkboost import InputError, SparkBoostClassifier, SparkBoostRanker, SparkBoostRegressor
from sparkboost.core.losses import objectives
from tests.support.fitting import (
    assert_close_at_scale,
    assert_same_trees,
    fit,
    make_table,
    margins_of,
    xgboost_margins,
)
from tests.support.frames import names_of, plain_frame

X, SIGNAL = make_table(1000, levels=20)
Y = 1 / (1 + np.exp(-SIGNAL.round()))
Y[Y > 0.9] = 1
ESTIMATORS = [SparkBoostClassifier, SparkBoostRegressor, SparkBoostRanker]


@pytest.fixture(scope="module")
def df(spark):
    extras = {"weight": np.abs(SIGNAL), "offset": SIGNAL / 9, "held": SIGNAL > 9, "word": "a"}
    table = plain_frame(spark, X, Y, **extras).cache()
    yield table
    table.unpersist()


def regressor(**params):
    return SparkBoostRegressor(**{"featuresCols": names_of(X), "maxIter": 2} | params)


@pytest.mark.parametrize(
    ("params", "settings"),
    [
        (
            {"stepSize": 0.7, "maxDepth": 4, "maxBins": 9, "regLambda": 3, "regAlpha": 0.5},
            {"step_size": 0.7, "max_depth": 4, "max_bins": 9, "reg_lambda": 3, "reg_alpha": 0.5},
        ),
        (
            {"gamma": 0.1, "minChildWeight": 9, "maxDeltaStep": 0.1, "baseScore": 0.2},
            {"gamma": 0.1, "min_child_weight": 9, "max_delta_step": 0.1, "base_score": 0.2},
        ),
        (
            {"subsamplingRate": 0.8, "colsampleByTree": 0.9, "colsampleByLevel": 0.8, "seed": -4},
            {
                "subsampling_rate": 0.8,
                "colsample_by_tree": 0.9,
                "colsample_by_level": 0.8,
                "seed": -4,
            },
        ),
        (
            {"maxLeaves": 5, "numParallelTrees": 2, "colsampleByNode": 0.5, "missing": 1},
            {"max_leaves": 5, "num_parallel_trees": 2, "colsample_by_node": 0.5, "missing": 1},
        ),
        (
            {"monotoneConstraints": {"x2": -1}, "interactionConstraints": [["x0", 1], [2, "x4"]]},
            {"monotone": {2: -1}, "interactions": ((0, 1), (2, 4))},
        ),
        (
            {"weightCol": "weight", "baseMarginCol": "offset", "monotoneConstraints": {4: 1}},
            {"weights": np.abs(SIGNAL), "offsets": SIGNAL[:, None] / 9, "monotone": {4: 1}},
        ),
        (
            {"objective": "reg:logistic", "scalePosWeight": 3},
            {"objective": objectives.LogisticRegression(3)},
        ),
        ({"randomThresholds": 2}, {"random_thresholds": 2}),
        ({"objective": "reg:absoluteerror"}, {"objective": objectives.AbsoluteError()}),
        (
            {"objective": "reg:quantileerror", "quantileAlpha": 0.2, "execution": "distributed"},
            {"objective": objectives.QuantileError(0.2)},
        ),
        (
            {"objective": "reg:pseudohubererror", "huberSlope": 0.1},
            {"objective": objectives.PseudoHuber(0.1)},
        ),
        (
            {"objective": "count:poisson", "maxDeltaStep": 0.1},
            {"objective": objectives.Poisson(), "max_delta_step": 0.1},
        ),
        ({"objective": "reg:gamma"}, {"objective": objectives.Gamma()}),
        (
            {"objective": "reg:tweedie", "tweedieVariancePower": 1.1},
            {"objective": objectives.Tweedie(1.1)},
        ),
    ],
    ids=lambda value: "+".join(value),
)
def test_parameters_reach_the_algorithm(df, params, settings):
    assert_same_trees(
        regressor(**params).fit(df).booster.ensemble, fit(X, Y, max_iter=2, **settings)
    )


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_every_parameter_is_a_keyword_with_its_default_a_getter_and_a_setter(estimator_class):
    estimator, keywords = estimator_class(), inspect.signature(estimator_class.__init__).parameters
    assert len(estimator.params) > 35
    for param in estimator.params:
        stem = param.name[0].upper() + param.name[1:]
        default = getattr(estimator, f"get{stem}")()
        assert repr(default) == repr(keywords[param.name].default)
        assert not estimator.isSet(param)
        assert getattr(estimator, f"set{stem}")(default) is estimator
        assert estimator.isSet(param) == (default is not None)


@pytest.mark.parametrize(
    ("keyword", "advice"),
    [
        ("n_estimators", "Use maxIter."),
        ("label_col", "Use labelCol."),
        ("maxdepht", "Use maxDepth."),
        ("minInfoGain", "Use gamma."),
        ("groupCol", "explainParams"),
    ],
)
def test_an_unknown_keyword_suggests_the_right_one(keyword, advice):
    with pytest.raises(TypeError, match=f"no parameter '{keyword}'. {advice}"):
        SparkBoostClassifier(**{keyword: 1})


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"maxDepth": -1}, "maxDepth is -1, but must be a whole number from 0"),
        ({"maxIter": 2.5}, "maxIter is 2.5, but must be a whole number"),
        ({"stepSize": "big"}, "stepSize is 'big', but must be a number above 0"),
        ({"regLambda": float("nan")}, "regLambda is nan"),
        ({"subsamplingRate": 0}, "subsamplingRate is 0.0, but must be a number above 0"),
        ({"treeMethod": "gpu"}, "treeMethod is 'gpu', but must be one of 'hist'"),
        ({"featuresCols": "x0"}, "featuresCols is 'x0', but must be a list"),
        ({"featuresCols": ["x0", "Label"]}, "includes the label column 'label'"),
        ({"objective": "rank:ndcg"}, "objective is 'rank:ndcg', which this estimator does not"),
        ({"evalMetric": "auc"}, "metric 'auc' is unknown or does not suit"),
        ({"featuresCol": "x0"}, "featuresCol='x0' cannot go with featuresCols"),
        ({"splitProposal": "local"}, "needs treeMethod='approx'"),
        ({"treeMethod": "exact", "maxBins": 9}, "maxBins=9 has no meaning"),
        (
            {"treeMethod": "exact", "featuresCols": ["word"], "categoryEncoding": "sets"},
            "categorical feature 'word'",
        ),
        ({"maxDepth": 0}, "needs maxLeaves"),
        ({"earlyStoppingRounds": 3}, "needs validationFraction or validationIndicatorCol"),
        ({"earlyStoppingRounds": 3, "validationIndicatorCol": "held"}, "'held' is true in none"),
        ({"checkpointInterval": 3}, "needs checkpointPath"),
        ({"quantileAlpha": 0.9}, "quantileAlpha=0.9 has no effect on the objective"),
        ({"scalePosWeight": 2}, "scalePosWeight=2.0 has no effect"),
        (
            {"validationFraction": 0.1, "validationIndicatorCol": "v"},
            "cannot go with validationInd",
        ),
        ({"baseScore": 1, "objective": "reg:logistic"}, "predicts between 0 and 1"),
        ({"monotoneConstraints": {"age": 1}}, "names the feature 'age', but the features are x0"),
        ({"monotoneConstraints": [2]}, "must be -1, 0 or 1"),
        ({"interactionConstraints": [[0, 6]]}, "position 6, but there are 6 features"),
        ({"monotoneConstraints": [1], "featuresCols": ["word"]}, "categories have no order"),
        ({"predictionCol": "id"}, "predictionCol is 'id', and there already is a column"),
    ],
    ids=str,
)
def test_a_wrong_value_or_an_idle_combination_is_refused(df, params, message):
    with pytest.raises(InputError, match=re.escape(message)):
        regressor(**params).fit(df)


def test_a_param_map_is_checked_too(df):
    estimator = regressor()
    with pytest.raises(InputError, match="maxBins is 1"):
        estimator.fit(df, {estimator.maxBins: 1})


# Apart, since XGBoost 3.2 leaves L1 out of a constrained gain. `test_parity` has them together.
@pytest.mark.parametrize("more", [{"reg_alpha": 0.1}, {"monotone_constraints": "(1,0,0,0,-1,0)"}])
def test_xgboosts_own_parameters_give_xgboosts_model(df, more):
    import xgboost

    params = {"n_estimators": 4, "learning_rate": 0.5, "max_depth": 3}
    params |= {"min_child_weight": 10, "base_score": 0.4} | more
    theirs = xgboost.XGBRegressor(n_jobs=1, **params).fit(X, Y)
    estimator = SparkBoostRegressor.fromXGBoostParams(theirs.get_params())
    ours = estimator.setFeaturesCols(names_of(X)).fit(df).booster.ensemble
    assert_close_at_scale(margins_of(ours, X), xgboost_margins(theirs.get_booster(), X))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"booster": "dart"}, "booster='dart' has no counterpart"),
        ({"rate_drop": 0.1}, "'rate_drop' has no counterpart"),
        ({"eta": 0.1, "learning_rate": 0.2}, "stepSize is given twice"),
    ],
)
def test_xgboost_parameters_without_a_counterpart_are_refused(params, message):
    with pytest.raises(InputError, match=message):
        SparkBoostRegressor.fromXGBoostParams(params)


def test_a_quantile_objective_is_stored_with_its_own_quantile():
    estimator = SparkBoostRegressor(objective=objectives.QuantileError(0.2))
    assert estimator.getObjective()["args"] == {"quantile_alpha": 0.2}


@pytest.mark.parametrize(
    ("theirs", "ours"), [("qid_col", "groupCol"), ("pred_contrib_col", "contribCol")]
)
def test_xgboosts_column_names_are_translated_and_suggested(theirs, ours):
    assert SparkBoostRanker.fromXGBoostParams({theirs: "c"}).getOrDefault(ours) == "c"
    with pytest.raises(TypeError, match=f"Use {ours}"):
        SparkBoostRanker(**{theirs: "c"})
