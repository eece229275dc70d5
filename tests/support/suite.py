"""The public tables on which the defaults are judged, and each library's test loss on them."""

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from sparkboost import SparkBoostClassifier, SparkBoostRegressor

# The presets were tuned on the first half alone, but for the rule for trying shallower trees.
TUNED = (
    *("bank_marketing", "credit_default", "coupon", "magic_telescope", "phoneme", "dry_bean"),
    *("students_dropout", "protein", "house_sales"),
)
UNSEEN = (
    *("bank_churn", "hr_job_change", "online_shoppers", "give_me_some_credit", "electricity"),
    *("diabetes130", "satimage", "food_delivery", "wine_quality", "bike_sharing"),
)
_NUMERIC = {"protein", "house_sales", "food_delivery", "wine_quality", "bike_sharing"}


def split(folder, name, third=2):
    """Of the first 24,000 rows, one third tests."""
    table = pd.read_parquet(folder / "suite" / f"{name}.parquet")[:24_000]
    is_test = np.zeros(len(table), bool)
    is_test[third * len(table) // 3 : (third + 1) * len(table) // 3] = True
    return table[~is_test], table[is_test], name not in _NUMERIC


def _loss(test, predictions, has_classes):
    return (log_loss if has_classes else root_mean_squared_error)(test["label"], predictions)


def of_sparkboost(train, test, has_classes, threads=None, **params):
    stage = SparkBoostClassifier if has_classes else SparkBoostRegressor
    estimator = stage(featuresCols=list(train.columns.drop("label")), **params)
    return _loss(test, estimator.fitPandas(train, threads).predict(test), has_classes)


def of_catboost(train, test, has_classes):
    import catboost

    words = list(train.select_dtypes(object))
    x, new = (
        own.drop(columns="label").fillna(dict.fromkeys(words, "nan")) for own in (train, test)
    )
    stage = catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor
    model = stage(cat_features=words, verbose=False, allow_writing_files=False).fit(
        x, train["label"]
    )
    return _loss(test, (model.predict_proba if has_classes else model.predict)(new), has_classes)
