"""`sampled` on Spark: how many jobs it runs, and when the log recommends it."""

import logging

import pytest

from sparkboost import SparkBoostClassifier, SparkBoostRegressor
from sparkboost.cluster import backend
from sparkboost.core.errors import InputError
from tests.support.workload import estimator, fingerprint, rows


def jobs_of(spark, unfitted):
    context, group = spark.sparkContext, unfitted.uid
    context.setJobGroup(group, "counted")
    try:
        unfitted.fit(rows(spark))
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    return len(context.statusTracker().getJobIdsForGroup(group))


@pytest.mark.parametrize(
    ("settings", "jobs"), [({"maxIter": 100, "treesPerJob": None}, 20), ({"treesPerJob": 1}, 14)]
)
@pytest.mark.classic_only
def test_several_trees_share_a_job_whatever_their_depth(spark, settings, jobs):
    """The read, the cuts, the bins and the first sample take the others."""
    unfitted = estimator("sampled", stepSize=0.1, maxDepth=6, **settings)
    assert jobs < jobs_of(spark, unfitted) <= jobs + 12


def test_a_sample_of_all_rows_gives_the_model_of_hist(spark, undisturbed):
    assert (
        fingerprint(estimator(treeMethod="sampled", treesPerJob=1).fit(rows(spark)))
        == undisturbed()
    )


def test_a_hist_fit_that_mostly_waits_for_jobs_names_sampled_once(spark, caplog, monkeypatch):
    def advice(variant):
        caplog.clear()
        with caplog.at_level(logging.INFO, "sparkboost"):
            estimator(variant).fit(rows(spark))
        return [line for line in caplog.messages if "treeMethod='sampled'" in line]

    assert advice("hist") == []  # too short to matter
    monkeypatch.setattr(backend, "_SECONDS_WORTH_SAVING", 0)
    assert len(advice("hist")) == 1
    assert advice("sampled") == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sampleRows": 1000, "maxIter": 5}, "sampleRows=1000 needs treeMethod='sampled'"),
        ({"treesPerJob": 2, "treeMethod": "hist"}, "treesPerJob=2 needs treeMethod='sampled'"),
        ({"samplingMethod": "gradient_based"}, "needs a subsamplingRate below 1"),
        ({"samplingMethod": "gradient_based", "treeMethod": "sampled"}, "needs treeMethod='hist'"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(spark, settings, message):
    with pytest.raises(InputError, match=message):
        SparkBoostClassifier(featuresCols=["a"], **settings).fit(rows(spark))


def test_leaves_that_are_refitted_refuse_several_trees_a_job(spark):
    settings = {"treeMethod": "sampled", "treesPerJob": 2, "objective": "reg:absoluteerror"}
    with pytest.raises(InputError, match="treesPerJob above 1 cannot hold with reg:absoluteerror"):
        SparkBoostRegressor(featuresCols=["a"], **settings).fit(rows(spark))
