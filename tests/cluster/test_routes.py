"""Answers reach the driver directly, in stripes or through a tree, and the model is the same."""

from unittest import mock

import pytest

from sparkboost.cluster import placement, reducing
from tests.support import faults
from tests.support.workload import estimator, fingerprint, rows

pytestmark = [pytest.mark.spark35, pytest.mark.classic_only]


def spy_on(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@pytest.fixture(autouse=True)
def a_task_for_each_shard(monkeypatch):
    """As if each lay on an executor of its own."""
    monkeypatch.setattr(placement, "live_executors", lambda context: {})


@pytest.fixture
def small_budget(monkeypatch):
    """Every histogram counts as large, while the metrics beside it do not."""
    monkeypatch.setattr(reducing, "_DIRECT_BYTES", 2**14)
    monkeypatch.setattr(reducing, "_TREE_BYTES", 0)
    monkeypatch.setattr(reducing, "_STRIPE_BYTES", 2**15)


def test_stripes_give_the_same_model_and_rebuild_a_lost_shard(
    spark, scratch, undisturbed, small_budget
):
    with (
        spy_on(reducing, "rejoin") as rejoin,
        spy_on(reducing, "merge_all") as tree,
        faults.logged() as log,
        faults.before_step(faults.MID_TREE, lambda: faults.shard_files(scratch)[0].unlink()),
    ):
        model = estimator("subsampled", numShards=3).fit(rows(spark))
    assert fingerprint(model) == undisturbed("subsampled")
    assert faults.rebuilds(log) == ["Rebuilding 1 of 3 shards."]
    assert {len(call.args[0]) for call in rejoin.call_args_list} == {2, 3}
    assert not tree.called


def test_the_files_of_stripes_do_not_wait_for_a_garbage_collection(spark, scratch, small_budget):
    before, counts = set(scratch.rglob("shuffle_*.data")), []
    fit = estimator(maxIter=6).setProgressListener(
        lambda _: counts.append(len(set(scratch.rglob("shuffle_*.data")) - before))
    )
    fit.fit(rows(spark))
    assert max(counts) <= 4  # of two levels; there are 18


def test_stripes_that_disagree_are_summed_again_through_a_tree(spark, undisturbed, small_budget):
    with (
        mock.patch.object(reducing, "rejoin", return_value=None) as rejoin,
        spy_on(reducing, "merge_all") as tree,
    ):
        model = estimator(maxIter=1).fit(rows(spark))
    assert fingerprint(model) == undisturbed(maxIter=1)
    assert tree.call_count == rejoin.call_count > 0


def test_sketches_that_cannot_be_cut_go_through_a_tree(spark, undisturbed, monkeypatch):
    monkeypatch.setattr(reducing, "_DIRECT_BYTES", 2**10)
    with spy_on(reducing, "merge_all") as tree:
        model = estimator("approx", maxIter=1).fit(rows(spark))
    assert fingerprint(model) == undisturbed("approx", maxIter=1)
    assert tree.called


def test_many_small_histograms_go_through_a_tree_and_a_lost_shard_is_rebuilt(
    spark, scratch, undisturbed, monkeypatch
):
    monkeypatch.setattr(reducing, "_DIRECT_BYTES", 2**14)
    with (
        spy_on(reducing, "rejoin") as rejoin,
        spy_on(reducing, "merge_all") as tree,
        faults.before_step(faults.MID_TREE, lambda: faults.shard_files(scratch)[0].unlink()),
    ):
        model = estimator(numShards=3).fit(rows(spark))
    assert fingerprint(model) == undisturbed()
    assert model.summary.rebuilds == 1
    assert tree.call_count >= 3 * 3
    assert not rejoin.called
