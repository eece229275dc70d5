"""A net for silently wrong models: small, troubled data sets crossed with objectives and sampling.

SPARKBOOST_EXAMPLES sets how many are drawn. `make test-troubles` draws many more than CI does.
"""

import os
from dataclasses import dataclass

import numpy as np
import scipy.sparse
import xgboost
from hypothesis import event, example, given, settings
from hypothesis import strategies as st
from scipy.special import expit, logsumexp

from sparkboost.core.errors import InputError
from sparkboost.core.losses import objectives
from tests.support.fitting import fit_state, fit_xgboost, margins_of, xgboost_margins


def pinball(alpha):
    return lambda m, y: np.maximum(alpha * (y - m), (1 - alpha) * (m - y))


def deviance(power):
    def loss(m, y):
        if power == 1:
            return np.where(y > 0, y * (np.log(y) - m), 0) - y + np.exp(m)
        if power == 2:
            return m - np.log(y) + y * np.exp(-m) - 1
        p, q = 1 - power, 2 - power
        return y**q / (p * q) - y * np.exp(p * m) / p + np.exp(q * m) / q

    return loss


# Each: the objective, the labels that it takes, and its loss by margin and label.
TASKS = [
    (objectives.SquaredError(), "any", lambda m, y: (m - y) ** 2),
    (objectives.AbsoluteError(), "any", pinball(0.5)),
    (objectives.QuantileError(0.1), "any", pinball(0.1)),
    (objectives.QuantileError(0.9), "any", pinball(0.9)),
    (objectives.PseudoHuber(), "any", lambda m, y: (m - y) ** 2 / (np.hypot(1, m - y) + 1)),
    (objectives.Poisson(), "counts", deviance(1)),
    (objectives.Tweedie(1.1), "counts", deviance(1.1)),
    (objectives.Tweedie(1.9), "counts", deviance(1.9)),
    (objectives.Gamma(), "positive", deviance(2)),
    (objectives.BinaryLogistic(), "binary", lambda m, y: np.logaddexp(0, m) - y * m),
    (
        objectives.Softmax(),
        "classes",
        lambda m, y: logsumexp(m, 1) - m[range(len(y)), y.astype(int)],
    ),
]


@dataclass(frozen=True)
class Trouble:
    seed: int
    rows: int
    levels: int | None  # of each feature; few make the rows repeat
    missing_share: float
    is_sparse: bool
    strength: float
    shape: str
    scale: float
    weighting: str

    def data(self, labels):
        random = np.random.default_rng(self.seed)
        x = random.normal(size=(self.rows, 3))
        if self.levels:
            x = random.integers(self.levels, size=x.shape) * 2 / (self.levels - 1)
        if self.is_sparse:
            x[random.random(x.shape) < 0.7] = 0
        signal = x[:, 0] + x[:, 1] * x[:, 2] / 2
        signal = self.strength * (signal - signal.mean())
        x[random.random(x.shape) < self.missing_share] = np.nan
        weights = {
            "none": None,
            "uneven": random.lognormal(0, 2, self.rows),
            "some zero": 1.0 * (random.random(self.rows) < 0.6),
            "summing to 1": np.full(self.rows, 1 / self.rows),
            "large": np.full(self.rows, 1e6),
        }[self.weighting]
        return x.astype(np.float32), self._labels(labels, signal, random), weights

    def _labels(self, labels, signal, random):
        is_tailed, is_tied = self.shape == "heavy tails", self.shape == "ties"
        noise = random.standard_t(1.5 if is_tailed else 30, self.rows)
        if labels == "binary":
            return 1.0 * (random.random(self.rows) < expit(signal - 4 * is_tied))
        if labels == "classes":
            return 1.0 * np.digitize(signal + noise, [0, 4 if is_tied else 1])
        if labels == "any":
            return self.scale * (
                np.clip(np.round(signal + noise), -1, 2) if is_tied else signal + noise
            )
        amounts = np.exp(np.clip(signal + noise * (1 if is_tailed else 0.5), -12, 12))
        if labels == "counts":
            return self.scale * (
                np.minimum(amounts // 2, 3) if is_tied else random.poisson(amounts)
            )
        return self.scale * (np.minimum(np.ceil(amounts), 4) if is_tied else amounts)


TROUBLES = st.builds(
    Trouble,
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([200, 1500]),
    levels=st.sampled_from([None, 2, 5]),
    missing_share=st.sampled_from([0, 0.3]),
    is_sparse=st.booleans(),
    strength=st.sampled_from([0, 1, 3]),
    shape=st.sampled_from(["plain", "ties", "heavy tails"]),
    scale=st.sampled_from([1, 1, 1e-8, 1e-3, 100, 1e9]),
    weighting=st.sampled_from(["none", "none", "uneven", "some zero", "summing to 1", "large"]),
)
SAMPLING = st.sampled_from(
    [
        {},
        {"subsampling_rate": 0.5},
        {"subsampling_rate": 0.8, "colsample_by_node": 0.7},
        {"subsampling_rate": 0.8, "random_thresholds": 3},
        {"subsampling_rate": 0.6, "num_parallel_trees": 3},
    ]
)


@settings(max_examples=int(os.environ.get("SPARKBOOST_EXAMPLES", 150)))
@given(TROUBLES, st.sampled_from(TASKS), SAMPLING, st.sampled_from(["hist", "approx", "exact"]))
@example(Trouble(0, 200, None, 0, False, 0, "ties", 1, "uneven"), TASKS[7], {}, "hist")
def test_a_fit_is_as_good_as_a_constant_and_as_xgboost_or_says_why_not(
    trouble, task, sampling, method
):
    objective, labels, row_losses = task
    x, y, weights = trouble.data(labels)
    outputs = 3 if labels == "classes" else 1
    common = {"weights": weights, "num_outputs": outputs, "max_iter": 25, "max_depth": 4} | sampling
    given_x = scipy.sparse.csr_array(x) if trouble.is_sparse else x
    try:
        state = fit_state(given_x, y, objective, tree_method=method, shards=2, **common)
    except InputError:
        event("refused")
        return
    if state.warnings:
        event(f"warned: {state.warnings[0][:16]}")
        return

    def loss(margins):
        with np.errstate(all="ignore"):
            losses = row_losses(margins.astype(float).squeeze(), y)
        return np.average(losses, weights=weights)

    model = state.ensemble()
    ours, constant = loss(margins_of(model, x)), loss(np.tile(model.base_margins, (len(y), 1)))
    # The warning's own allowance for sampling noise, which is on the root of a squared error.
    assert ours <= constant * 1.01 ** (2 if objective.name == "reg:squarederror" else 1)
    try:
        theirs = loss(xgboost_margins(fit_xgboost(x, y, objective, **common), x))
    except xgboost.core.XGBoostError:
        theirs = np.inf
    event("compared" if theirs <= constant else "XGBoost's is not sane")
    # Two libraries draw other samples, and on so few rows a draw decides much.
    assert not ours > theirs + (0.25 if sampling else 0.1) * constant
