"""Models that we trained, in the hands of XGBoost and the tools that read its format."""

import numpy as np
import pytest
import shap
import treelite
import xgboost

from sparkboost import SparkBoostClassifier, SparkBoostRanker, SparkBoostRegressor
from tests.support.handmade import assert_close
from tests.support.people import FEATURES, column, people

ESTIMATORS = {
    "reg:squarederror": (SparkBoostRegressor, {"labelCol": "amount", "treeMethod": "approx"}),
    "reg:logistic": (SparkBoostRegressor, {}),
    "reg:absoluteerror": (SparkBoostRegressor, {"labelCol": "amount"}),
    "reg:quantileerror": (SparkBoostRegressor, {"labelCol": "amount", "quantileAlpha": 0.8}),
    "reg:pseudohubererror": (SparkBoostRegressor, {"labelCol": "amount", "huberSlope": 2.0}),
    "count:poisson": (SparkBoostRegressor, {"labelCol": "grade"}),
    "reg:gamma": (SparkBoostRegressor, {"labelCol": "amount"}),
    "reg:tweedie": (SparkBoostRegressor, {"labelCol": "grade", "tweedieVariancePower": 1.2}),
    "binary:logistic": (SparkBoostClassifier, {}),
    "multi:softprob": (SparkBoostClassifier, {"labelCol": "grade", "numParallelTrees": 2}),
    "rank:ndcg": (SparkBoostRanker, {"labelCol": "grade", "groupCol": "query"}),
    "rank:map": (SparkBoostRanker, {"groupCol": "query"}),
    "rank:pairwise": (SparkBoostRanker, {"labelCol": "grade", "groupCol": "query"}),
}


@pytest.mark.parametrize("objective", ESTIMATORS)
@pytest.mark.classic_only
def test_other_tools_agree_with_transform(objective, frame, tmp_path):
    kind, parameters = ESTIMATORS[objective]
    model = kind(featuresCols=FEATURES, objective=objective, maxIter=4, **parameters).fit(frame)
    if kind is SparkBoostClassifier:
        expected = column(model.transform(frame), "probability")
        expected = expected[:, 1] if model.numClasses == 2 else expected
    else:
        expected = column(model.transform(frame), "prediction")
    assert any(tree.categories for tree in model.booster.ensemble.trees)
    path = tmp_path / "model.json"
    model.booster.save_xgboost(path)

    # In another order than training's, so that a code is not the model's.
    rows = people()[FEATURES].astype({"job": "category"})
    rows["job"] = rows["job"].cat.reorder_categories(model.booster.categories["job"][::-1])
    matrix = xgboost.DMatrix(rows, enable_categorical=True)
    theirs = xgboost.Booster({"nthread": 1}, model_file=path)
    assert_close(theirs.predict(matrix), expected, 1e-5)
    singly = np.concatenate([theirs.inplace_predict(rows[at : at + 1]) for at in range(30)])
    assert_close(singly, expected[:30], 1e-5)
    contributions = model.booster.contributions(rows)
    assert_close(theirs.predict(matrix, pred_contribs=True), contributions, 1e-4)

    explained = np.asarray(shap.TreeExplainer(theirs).shap_values(matrix))
    assert_close(np.moveaxis(explained, 1, -1), contributions[..., :-1], 1e-4)

    model.booster.save_xgboost(path, category_names=False)
    compiled = treelite.frontend.load_xgboost_model(path)
    predictions = treelite.gtil.predict(compiled, model.booster.encode(people()), nthread=1)
    assert_close(predictions.squeeze(), expected, 1e-5)
