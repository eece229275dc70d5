"""What grows with a cluster, and with the depth and width of trees. Each prints its own result."""

import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from benchmarks import workloads
from benchmarks.harness import python_memory, session
from benchmarks.on_spark import ours
from sparkboost.cluster.shards import SparkBackend


def shards(runs):
    """100 features and few rows, so that the time is that of the jobs and the histograms."""
    train = workloads.reference_frame(session(), 500_000, width=100)
    ours(rounds=10, execution="distributed").fit(train)
    print(
        "| Shards | Large levels meet in | Jobs a tree | MiB a tree | MiB, largest level "
        "| Seconds a tree | CPU seconds of the driver's Python |\n" + "|---" * 7 + "|"
    )
    for count in (8, 64, 256):
        for route in ("stripes", "treeAggregate"):
            jobs, sent, largest, seconds, cpu = _second_tree(train, count, route == "stripes")
            traffic = f"{count * sent:,.0f} | {count * largest:,.0f}"
            print(f"| {count} | {route} | {jobs} | {traffic} | {seconds:.1f} | {cpu:.2f} |")
    return []


def _second_tree(train, count, may_cut):
    """Its jobs, a shard's MiB in all of them and in the largest, its seconds and CPU seconds."""
    sizes, marks = [], []

    def answers(backend, queries, real=SparkBackend._answers):
        sizes.append(sum(query.nbytes for query in queries) / 2**20)
        return real(backend, queries if may_cut else [replace(q, axis=None) for q in queries])

    def mark(_):
        marks.append((len(sizes), time.perf_counter(), time.process_time()))

    estimator = ours(rounds=3, execution="distributed", numShards=count)
    with patch.object(SparkBackend, "_answers", answers):
        estimator.setProgressListener(mark).fit(train)
    sent = sizes[marks[0][0] : marks[1][0]]
    return len(sent), sum(sent), max(sent), *np.subtract(marks[1], marks[0])[1:]


def deep(runs):
    spark = session(result_limit="256m")
    train = workloads.reference_frame(spark, 100_000, width=1000)
    with python_memory() as peaks:
        model = ours(rounds=1, maxDepth=12, execution="distributed").fit(train)
    print(
        f"Depth 12 on 100,000 x 1,000 under a maxResultSize of 256 MiB: "
        f"{len(model.booster.ensemble.trees[0].nodes):,} nodes "
        f"in {model.summary.seconds['grow']:.0f} s, with {peaks['driver']:,.0f} MiB in the driver"
    )
    return []
