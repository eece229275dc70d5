"""Duplicate rows in several shards are sampled independently, as in one process."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from sparkboost import SparkBoostRegressor
from sparkboost.cluster import passes
from sparkboost.core.data.duplicates import count_duplicates
from tests.support import faults
from tests.support.fitting import assert_same_trees, fit, make_table
from tests.support.frames import names_of, plain_frame

X, SIGNAL = make_table(3000, levels=2)
Y = np.round(SIGNAL)


@pytest.mark.parametrize("route", ["driver", "shuffle"])
def test_either_route_and_a_rebuild_give_the_trees_of_one_shard(spark, scratch, route, monkeypatch):
    monkeypatch.setattr(passes, "_ROWS_IN_A_RANGE", 2000)
    if route == "shuffle":
        monkeypatch.setattr(passes, "_DRIVER_BYTES", 0)
    settings = {"maxIter": 3, "maxDepth": 3, "subsamplingRate": 0.5, "featuresCols": names_of(X)}
    estimator = SparkBoostRegressor(**settings, execution="distributed", numShards=3)
    with (
        faults.logged() as log,
        faults.before_step(faults.MID_TREE, lambda: faults.shard_files(scratch)[-1].unlink()),
    ):
        model = estimator.fit(plain_frame(spark, X, Y))
    assert faults.rebuilds(log) == ["Rebuilding 1 of 3 shards."]
    expected = fit(X, Y, max_iter=3, max_depth=3, subsampling_rate=0.5)
    assert_same_trees(model.booster.ensemble, expected)


@pytest.mark.classic_only
@pytest.mark.parametrize("sizes", [(600_000, 600_000), (900_000, 10, 10, 10)])
def test_the_counts_of_a_large_shard_are_shuffled_in_small_records(spark, sizes):
    def block(rows):
        hashes = np.random.default_rng(rows).integers(2**64, size=rows, dtype=np.uint64)
        return SimpleNamespace(hashes=hashes, held_out=False)

    blocks = spark.sparkContext.parallelize(sizes, len(sizes)).map(block)
    largest = {} if len(set(sizes)) == 1 else {"largest": max(sizes)}
    counts = passes.count_by_hash_range(blocks, sum(sizes), count_duplicates, **largest)
    records = counts.map(lambda found: (len(pickle.dumps(found)), found.counts.sum())).collect()
    nbytes, rows = zip(*records, strict=True)
    assert sum(rows) == sum(sizes)
    assert max(nbytes) < 2.1 * 2**20
