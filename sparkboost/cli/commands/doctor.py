"""Check every executor, and Spark's settings, for what would break or slow a fit."""

import argparse
import json
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib import metadata

from pyspark import RDD, cloudpickle
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.util import VersionUtils

from sparkboost.cli.deploy import findings, probe
from sparkboost.cli.deploy.findings import FAILURE, OK, REPACK, WARNING, Finding, Report
from sparkboost.cli.failures import explain
from sparkboost.cli.session import add_spark_arguments, spark_session
from sparkboost.cluster.resources import Resources
from sparkboost.cluster.sessions import Session, session_of, shared_worker_context
from sparkboost.core.errors import TrainingError
from sparkboost.ml.regression import SparkBoostRegressor
from sparkboost.spark_internals import ThinJobs, live_executors, parallelize_at
from sparkboost.worker.tasks import serve_nothing

_FIRST_EXECUTOR_SECONDS = 120.0
_OTHER_EXECUTORS_SECONDS = 20.0
_TIMED_JOBS = 15
_PYTHON = "Python {}.{}".format(*sys.version_info)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_spark_arguments(parser)


def run(args: argparse.Namespace) -> None:
    failed = []
    with spark_session(args, "doctor") as spark:
        for finding in _examine(session_of(spark)):
            print(finding, flush=True)
            if finding.status == FAILURE:
                failed.append(finding.topic)
    if failed:
        raise TrainingError(f"A fit would fail here. See: {', '.join(dict.fromkeys(failed))}.")


def _examine(session: Session) -> Iterator[Finding]:
    """Each finding as soon as it is known. Later steps are skipped when they could only fail."""
    spark = session.spark
    has_sockets = session.has_rdds and VersionUtils.majorMinorVersion(spark.version) >= (4, 1)
    found = findings.about_settings(session.setting, has_sockets, session.has_rdds)
    with suppress(metadata.PackageNotFoundError):  # as from --py-files
        found += findings.about_requirements(metadata.requires("sparkboost") or [])
    yield from found
    with session.with_timeout(_FIRST_EXECUTOR_SECONDS) as expired:
        try:
            reports, resources = _probe_executors(session)
        except Exception as error:
            yield _no_task_runs(error, expired.is_set())
            return
    on_executors = [
        _about_executors(resources, len(reports), spark.version),
        *findings.about_packages(probe.packages(), reports),
        *findings.about_scratch(reports),
        *findings.about_kernels(reports),
        findings.about_memory(resources),
    ]
    yield from on_executors
    if all(finding.status != FAILURE for finding in found + on_executors):
        yield (trial := _trial_fit(spark, len(reports)))
        if trial.status == OK:
            yield findings.about_jobs(_job_seconds(session, resources.cores))


def _tokens(spark: SparkSession) -> RDD:
    """A partition for each executor. With none yet, one makes dynamic allocation start one."""
    context = shared_worker_context(spark)
    return parallelize_at(
        context, [("", place) for place in live_executors(context)] or [("", None)]
    )


def _reports(session: Session, cores: int) -> Sequence[Report]:
    if session.has_rdds:
        return _tokens(session.spark).map(lambda _: probe.report()).collect()
    # A task cannot be placed, but Spark deals one for each core to all executors in turn.
    report = F.udf(lambda _: json.dumps(probe.report()), useArrow=False)  # pyarrow may be absent
    texts = session.spark.range(0, cores, 1, cores).select(report("id")).collect()
    return [json.loads(text) for (text,) in texts]


def _executors(resources: Resources) -> int:
    return 1 if resources.is_local else resources.cores // resources.executor_cores


def _probe_executors(session: Session) -> tuple[list[Report], Resources]:
    cloudpickle.register_pickle_by_value(probe)
    reports: dict[tuple[str, ...], Report] = {}  # an executor's scratch folders identify it
    resources, deadline = session.resources(), None
    while deadline is None or time.monotonic() < deadline:
        reports |= {tuple(own["scratch"]): own for own in _reports(session, resources.cores)}
        resources = session.resources()  # executors may have joined
        if len(reports) >= _executors(resources):
            break
        deadline = deadline or time.monotonic() + _OTHER_EXECUTORS_SECONDS
        time.sleep(1)
    return list(reports.values()), resources


def _no_task_runs(error: Exception, has_timed_out: bool) -> Finding:
    if has_timed_out:
        fix = "Check that the queue has room for a container of this size."
        return Finding(FAILURE, "Executors", f"none answered in {_FIRST_EXECUTOR_SECONDS:g} s", fix)
    fix = f"The executors need {_PYTHON}, as the driver has. {REPACK}"
    return Finding(FAILURE, "Python", explain(error)[1], fix)


def _about_executors(resources: Resources, reached: int, spark_version: str) -> Finding:
    if reached >= (expected := _executors(resources)):
        text = f"{reached} reached, with Spark {spark_version} and {_PYTHON}"
        return Finding(OK, "Executors", text)
    fix = "The others are busy or not yet granted. Run this again, or ask for fewer."
    return Finding(WARNING, "Executors", f"only {reached} of {expected} reached", fix)


def _trial_fit(spark: SparkSession, executors: int) -> Finding:
    rows = spark.range(100 * executors, numPartitions=executors).selectExpr("id", "id % 7 AS label")
    estimator = SparkBoostRegressor(
        featuresCols=["id"], maxIter=2, maxDepth=2, numShards=executors, execution="distributed"
    )
    try:
        seconds = timeit.timeit(lambda: estimator.fit(rows), number=1)
    except Exception as error:
        fix = "Look for the cause in the executors' logs."
        return Finding(FAILURE, "A small fit", explain(error)[1], fix)
    return Finding(OK, "A small fit", f"took {seconds:.0f} s, with any compiling")


def _job_seconds(session: Session, cores: int) -> float:
    spark = session.spark
    if session.has_rdds:
        jobs, tokens = ThinJobs(shared_worker_context(spark)), _tokens(spark)
        return _median_seconds(lambda: list(jobs.collect(tokens, serve_nothing)))
    tasks = spark.range(0, cores, 1, cores).mapInArrow(lambda batches: batches, "id long")
    return _median_seconds(tasks.collect)


def _median_seconds(job: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(job, number=1, repeat=_TIMED_JOBS))
