"""The tree methods without Spark, and two of the findings of Chen and Guestrin redrawn."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

from benchmarks import workloads
from benchmarks.harness import CORES, IMAGES, alternate, comparison
from sparkboost.core import training
from sparkboost.core.metrics import metric_named
from sparkboost.core.objectives import BinaryLogistic
from tests.fitting import fit, fit_state, margins_of

LOGISTIC = {"objective": BinaryLogistic(), "step_size": 0.1, "shards": CORES}


def exact(runs, rounds=20):
    import xgboost

    (x, y), (test_x, test_y) = workloads.reference(1_000_000), workloads.reference(200_000, 1)
    peer = xgboost.XGBClassifier(
        n_estimators=rounds, learning_rate=0.1, tree_method="exact", n_jobs=CORES
    )
    ours = partial(fit, tree_method="exact", max_iter=rounds, **LOGISTIC)
    ours(x[:1000], y[:1000])
    seconds, models = alternate(
        {"ours": partial(ours, x, y), "XGBoost": partial(peer.fit, x, y)}, runs
    )
    scores = margins_of(models["ours"], test_x), peer.predict(test_x, output_margin=True)
    quality = "AUC " + " / ".join(f"{roc_auc_score(test_y, score):.4f}" for score in scores)
    case = f"exact, 1M rows, {rounds} trees, no Spark"
    return [comparison(case, "XGBoost exact", *seconds.values(), quality=quality)]


def proposals(runs):
    """Figure 3 of the paper. Its eps is about 1 / maxBins."""
    x, y = workloads.reference(300_000)
    auc = (metric_named("auc", "logit", {}, False),)
    settings = {
        "held_out": np.arange(len(y)) >= 200_000,
        "metrics": auc,
        "max_iter": 60,
        "max_depth": 8,
    }
    curves = {"exact": {"tree_method": "exact"}} | {
        f"{proposal}, {bins} bins": {
            "tree_method": "approx",
            "split_proposal": proposal,
            "max_bins": bins,
        }
        for bins in (20, 3)
        for proposal in ("global", "local")
    }
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, method in curves.items():
        history = fit_state(x, y, **LOGISTIC, **settings, **method).history
        scores = [round_["validation-auc"] for round_ in history]
        style = "--" if "local" in name else "-"
        axes.plot(range(1, len(scores) + 1), scores, style, label=f"{name} ({scores[-1]:.4f})")
    axes.set(xlabel="Round", ylabel="Test AUC", title="Local proposals need fewer candidates")
    axes.legend()
    axes.grid(alpha=0.3)
    figure.savefig(IMAGES / "proposals.png", dpi=110)
    return []


def sparsity(runs, rounds=20):
    """Figure 5 of the paper: the same rows, with and without visiting their zeros."""
    fit(*workloads.one_hot(1000), max_iter=1, **LOGISTIC)
    default, times = training._SPARSE_DENSITY, {}

    def grow(x, y, density_limit):
        training._SPARSE_DENSITY = density_limit
        try:
            return fit(x, y, max_iter=rounds, **LOGISTIC)
        finally:
            training._SPARSE_DENSITY = default

    grow(*workloads.one_hot(1000), 0)
    for levels in (10, 50, 200):
        x, y = workloads.one_hot(100_000, levels=levels)
        contenders = {"sparsity-aware": partial(grow, x, y, 1), "dense": partial(grow, x, y, 0)}
        times[100 / levels], models = alternate(contenders, runs)
    first, second = (margins_of(model, x) for model in models.values())
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name in contenders:
        axes.loglog(list(times), [seconds[name] for seconds in times.values()], "o-", label=name)
    axes.set_xticks(list(times), [f"{share:g}%" for share in times])
    axes.set_xticks([], minor=True)
    axes.set(xlabel="Share of entries stored", ylabel=f"Seconds for {rounds} trees")
    axes.set_title("Time follows the stored entries, not the width")
    axes.legend()
    axes.grid(alpha=0.3)
    figure.savefig(IMAGES / "sparsity.png", dpi=110)
    quality = "same predictions" if np.array_equal(first, second) else "different predictions"
    case = f"One-hot, 100,000 x 4,000 at 0.5%, {rounds} trees"
    return [comparison(case, "our dense path", *times[0.5].values(), quality=quality)]
