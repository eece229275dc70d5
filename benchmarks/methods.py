"""The tree methods without Spark, and two of the findings of Chen and Guestrin redrawn."""

from functools import partial
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import workloads
from benchmarks.harness import CORES, IMAGES, alternate, comparison
from sparkboost.core.losses.objectives import BinaryLogistic
from sparkboost.core.losses.prediction_kinds import kind_of
from sparkboost.core.methods import selection
from sparkboost.core.training.progress import Stopwatch
from tests.support.fitting import fit, fit_state, margins_of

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
    auc = (kind_of(BinaryLogistic()).metric("auc"),)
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


def sparsity(runs, rounds=10):
    """Figure 5 of the paper: time per tree on the same rows, with and without visiting zeros."""

    def grow(x, y, density_limit):
        stopwatch = Stopwatch()
        with patch.object(selection, "_SPARSE_DENSITY", density_limit):
            model = fit(x, y, max_iter=rounds, stopwatch=stopwatch, **LOGISTIC)
        return model, 1000 * stopwatch.seconds["grow"] / rounds

    limits, per_tree = {"sparsity-aware": 1, "dense": 0}, {}
    for limit in limits.values():
        grow(*workloads.one_hot(100_000, levels=8), limit)  # compiles
    for levels in (8, 40, 200):
        x, y = workloads.one_hot(500_000, levels=levels)
        contenders = {name: partial(grow, x, y, limit) for name, limit in limits.items()}
        whole, results = alternate(contenders, runs)
        models, per_tree[100 / levels] = zip(*results.values(), strict=True)
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.loglog(list(per_tree), list(per_tree.values()), "o-", label=list(limits))
    axes.set_xticks(list(per_tree), [f"{share:g}%" for share in per_tree])
    axes.set_xticks([], minor=True)
    axes.set(xlabel="Share of entries stored", ylabel="Milliseconds per tree")
    axes.set_title("Time follows the stored entries, not the width")
    axes.legend()
    axes.grid(alpha=0.3)
    figure.savefig(IMAGES / "sparsity.png", dpi=110)
    # The trees differ a little, since only the dense path rounds its gradients to a grid.
    losses = (log_loss(y, expit(margins_of(model, x).ravel())) for model in models)
    quality = "training log loss {:.4f} / {:.4f}".format(*losses)
    case, peer = "One-hot, 500,000 x 4,000 at 0.5%", "our dense path"
    return [
        comparison(f"{case}, a tree", peer, *per_tree[0.5], "ms", quality),
        comparison(
            f"{case}, a whole fit of {rounds} trees", peer, *whole.values(), quality=quality
        ),
    ]
