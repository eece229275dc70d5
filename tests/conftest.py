"""One SparkSession for all tests, the real data, and seeded property tests."""

import os
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.processes import QUICK_JVM

ROOT = Path(__file__).resolve().parent.parent

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["SPARK_SUBMIT_OPTS"] = os.environ["SPARK_LAUNCHER_OPTS"] = QUICK_JVM
# Executors import the tests' own objectives and fault injectors.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--connect",
        choices=["local", "executors"],
        help="make `spark` a client of such a Spark Connect server, and run only tests that use it",
    )


def pytest_ignore_collect(collection_path, config):
    """The lane for Spark 3.5 lacks packages that the other test files import."""
    if "spark35" in config.option.markexpr and collection_path.match("test_*.py"):
        is_marked = b"mark.spark35" in collection_path.read_bytes()
        return None if is_marked or in_spark35_folder(collection_path) else True


def in_spark35_folder(path):
    return any(path.is_relative_to(ROOT / "tests" / name) for name in ("files", "ml", "release"))


def runs_over_connect(item):
    needs_jvm = {"scratch", "jvm_in_tmp_path"}.intersection(item.fixturenames)
    return "spark" in item.fixturenames and not (
        needs_jvm or item.get_closest_marker("classic_only")
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--connect"):
        items[:] = filter(runs_over_connect, items)
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
        if in_spark35_folder(item.path):
            item.add_marker(pytest.mark.spark35)


@pytest.fixture(scope="session")
def server(request, tmp_path_factory):
    from tests.connect.server import local_server, server_with_executors

    start = (
        local_server if request.config.getoption("--connect") == "local" else server_with_executors
    )
    with start(tmp_path_factory.mktemp("connect")) as running:
        yield running


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    from pyspark.sql import SparkSession

    if request.config.getoption("--connect"):
        address = request.getfixturevalue("server").address
        os.environ["JAVA_HOME"] = os.devnull  # so that starting a JVM fails
        yield (session := SparkSession.builder.remote(address).getOrCreate())
        session.stop()
        return
    session = (
        SparkSession.builder.master("local[2,4]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.memory", "2g")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.local.dir", str(tmp_path_factory.mktemp("spark-local")))
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.sql.execution.arrow.pyspark.enabled", "true")
        .config("spark.python.unix.domain.socket.enabled", "true")
        .getOrCreate()
    )
    session.sparkContext.setLogLevel("ERROR")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets; docs/contributing.md lists them."""
    folder = Path(os.environ.get("SPARKBOOST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        reason = "the public data sets are absent: set SPARKBOOST_DATA to their folder"
        if os.environ.get("SPARKBOOST_REQUIRE_ALL"):
            pytest.fail(reason)
        pytest.skip(reason)
    return folder


@pytest.fixture(scope="session")
def undisturbed(spark):
    """The fingerprint of a variant's model when nothing goes wrong."""
    from tests.support.workload import estimator, fingerprint, rows

    @cache
    def fit(variant="hist", **changes):
        model = estimator(variant, execution="single", **changes).fit(rows(spark))
        return fingerprint(model)

    return fit


@pytest.fixture
def scratch(spark):
    """The local directory of the shared session."""
    return Path(spark.sparkContext.getConf().get("spark.local.dir"))
