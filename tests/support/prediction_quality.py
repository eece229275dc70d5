"""Ranges, survival and several labels on public data, beside XGBoost with the same settings."""

import numpy as np
import pandas as pd
import xgboost
from scipy import stats
from sklearn.metrics import log_loss, mean_pinball_loss

from sparkboost import SparkBoostClassifier, SparkBoostRegressor

LEVELS = [0.05, 0.1, 0.9, 0.95]
NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}
_STEP, _DEPTH = 0.1, 6


def as_table(data):
    table = pd.DataFrame(data.x).add_prefix("x")
    return table.astype({f"x{at}": "Int64" for at in data.nominal})


def _ours(kind, train, rounds, columns, **params):
    table = as_table(train)
    categorical = [f"x{at}" for at in train.nominal] or None
    same = {"maxIter": rounds, "stepSize": _STEP, "maxDepth": _DEPTH} | params
    estimator = kind(featuresCols=list(table), categoricalCols=categorical, **same)
    return estimator.fitPandas(table.assign(**columns))


def _matrix(data, **labels):
    kinds = ["c" if at in data.nominal else "q" for at in range(data.x.shape[1])]
    return xgboost.DMatrix(data.x, feature_types=kinds, enable_categorical=True, **labels)


def _theirs(matrix, test, rounds, **params):
    same = {"eta": _STEP, "max_depth": _DEPTH, "nthread": 1} | params
    return xgboost.train(same, matrix, rounds).predict(_matrix(test)).astype(float)


def ranges(data, seed, rounds):
    """The coverage of the 80% and 90% ranges, and the pinball loss of each level.

    A quarter of our training rows is held out to calibrate on. XGBoost trains on them all.
    """
    train, test = data.split(seed)
    held = np.random.default_rng([seed, 1]).random(len(train.y)) < 0.25
    params = {"quantileAlpha": LEVELS, "calibration": "conformal", "validationIndicatorCol": "held"}
    model = _ours(SparkBoostRegressor, train, rounds, {"label": train.y, "held": held}, **params)
    matrix, loss = _matrix(train, label=train.y), {"objective": "reg:quantileerror"}
    sides = {
        "conformal": model.predict(as_table(test)).T,
        "uncalibrated": model.uncalibrated().predict(as_table(test)).T,
        "XGBoost": [_theirs(matrix, test, rounds, quantile_alpha=own, **loss) for own in LEVELS],
    }
    return {
        side: [
            *(np.mean((found[at] <= test.y) & (test.y <= found[3 - at])) for at in (1, 0)),
            *(mean_pinball_loss(test.y, q, alpha=a) for q, a in zip(found, LEVELS, strict=True)),
        ]
        for side, found in sides.items()
    }


def survival_loss(labels, predictions, noise, scale=1.0):
    """The negative log-likelihood, by scipy's distributions."""
    times, z = np.abs(labels), np.log(np.abs(labels) / predictions) / scale
    seen = NOISES[noise].logpdf(z) - np.log(scale * times)
    return -np.where(labels > 0, seen, NOISES[noise].logsf(z))


def survival(data, seed, rounds, noise):
    """Ours and XGBoost's. It starts from the mean log time, since from 0.5 it needs more rounds."""
    train, test = data.split(seed)
    times, is_seen = np.abs(train.y), train.y > 0
    params = {"objective": "survival:aft", "aftDistribution": noise, "maxDepth": 3}
    model = _ours(SparkBoostRegressor, train, rounds, {"label": times, "censor": is_seen}, **params)
    matrix = _matrix(
        train, label_lower_bound=times, label_upper_bound=np.where(is_seen, times, np.inf)
    )
    same = {"objective": "survival:aft", "aft_loss_distribution": noise, "max_depth": 3}
    theirs = _theirs(matrix, test, rounds, base_score=np.exp(np.log(times).mean()), **same)
    return [
        survival_loss(test.y, own, noise).mean() for own in (model.predict(as_table(test)), theirs)
    ]


def several_labels(data, seed, rounds):
    """Our log loss and XGBoost's."""
    train, test = data.split(seed)
    labels = {f"y{at}": own for at, own in enumerate(train.y.T)}
    model = _ours(SparkBoostClassifier, train, rounds, labels, labelCols=list(labels))
    theirs = _theirs(_matrix(train, label=train.y), test, rounds, objective="binary:logistic")
    return [
        log_loss(test.y.ravel(), own.ravel()) for own in (model.predict(as_table(test)), theirs)
    ]
