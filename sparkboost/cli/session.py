"""The SparkSession of a command."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from sparkboost.cli.launching import children_silenced, driver_memory, is_submitted, require_java
from sparkboost.core.errors import InputError

_LOCAL_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.maxResultSize": "0",
    # Over TCP each task can wait 40 ms for an acknowledgement. Spark before 4.1 ignores this.
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.unix.domain.socket.dir": "/tmp",  # a socket's path is limited to 107 bytes
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
}
_SETTINGS = {
    "spark.ui.showConsoleProgress": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",  # doubles the cost of each column
}


def add_spark_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("Spark (for a cluster, see `sparkboost submit`)").add_argument
    add("--master", metavar="URL", help="default: local[*]")
    add("--conf", action="append", default=[], metavar="KEY=VALUE", help="a setting; repeatable")


@contextmanager
def spark_session(args: argparse.Namespace, command: str) -> Iterator[SparkSession]:
    """A session that the caller already has is used as it is, and left running."""
    settings = _asked_settings(args)
    if (active := SparkSession.getActiveSession()) is not None:
        yield active
        return
    if is_submitted() and settings:
        raise InputError("Give --master and --conf to spark-submit, before the job's name.")
    spark = start_session(settings, f"sparkboost {command}", args.verbose)
    try:
        yield spark
    finally:
        spark.stop()


def _asked_settings(args: argparse.Namespace) -> dict[str, str]:
    settings = {"spark.master": args.master} if args.master else {}
    for setting in args.conf:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--conf {setting} must have the form KEY=VALUE.")
        settings[key] = value
    return settings


def start_session(settings: dict[str, str], name: str, verbose: bool = False) -> SparkSession:
    """A quiet session: local, unless `settings` or spark-submit name another master."""
    if not is_submitted():
        _launch_jvm(settings, name, verbose)
    SparkContext._ensure_initialized()
    conf = SparkConf()  # now holds whatever spark-submit was given
    is_local = conf.get("spark.master", "local").partition("[")[0] == "local"
    for key, value in (_SETTINGS | (_LOCAL_SETTINGS if is_local else {})).items():
        conf.setIfMissing(key, value)
    if is_local:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if not verbose:
        # On a cluster, errors tell of lost executors. Here they only repeat ours, with a trace.
        conf.setIfMissing("spark.log.level", "OFF" if is_local else "ERROR")
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _launch_jvm(settings: dict[str, str], name: str, verbose: bool) -> None:
    require_java()
    defaults = {"spark.app.name": name, **_SETTINGS}  # the launcher would turn on progress bars
    if "PYSPARK_SUBMIT_ARGS" not in os.environ:
        defaults |= {"spark.master": "local[*]", "spark.driver.memory": driver_memory()}
    settings = defaults | settings
    if settings.get("spark.master", "").startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        settings.setdefault("spark.ui.enabled", "false")
    conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
    with nullcontext() if verbose else children_silenced():
        SparkContext._ensure_initialized(conf=conf)
