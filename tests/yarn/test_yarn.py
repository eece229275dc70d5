"""Training and scoring on real YARN and HDFS.

An application takes most of a minute to start, so each training run goes through several trials,
and the tests examine what was seen.
"""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from sparkboost import Booster
from sparkboost.cli.main import main
from tests.connect.server import connect_server
from tests.support.processes import kill_tree, wait_until
from tests.support.workload import FEATURES, rows
from tests.yarn.application import SETTINGS, submitted
from tests.yarn.minicluster import listening_addresses

pytestmark = [pytest.mark.yarn, pytest.mark.spark]

CONF = Path(__file__).parents[2] / "conf"
COLUMNS = ["--label", "label", "--features", ",".join(FEATURES), "--validation-fraction", "0.2"]
PARAMETERS = {"maxIter": 25, "maxDepth": 4, "subsamplingRate": 0.8, "execution": "distributed"}
EXECUTOR, APPLICATION_MASTER = "YarnCoarseGrainedExecutorBackend", "yarn.ApplicationMaster"


@pytest.fixture(scope="module")
def folder(spark, cluster, tmp_path_factory):
    """Holds the rows, which are also on HDFS, and the parameters."""
    folder = tmp_path_factory.mktemp("edge-node")
    rows(spark, 20_000, partitions=3).write.parquet(str(folder / "rows"))
    cluster.dfs("-put", folder / "rows", "/rows")
    (folder / "config.json").write_text(json.dumps(PARAMETERS))
    return folder


def read_scores(path):
    return pd.read_parquet(path).sort_values("id", ignore_index=True)


@pytest.fixture(scope="module")
def local_scores(folder):
    data, model = ["--input", str(folder / "rows")], str(folder / "local")
    config = ["--config", str(folder / "config.json")]
    assert main(["train", *data, *COLUMNS, *config, "--output", model]) == 0
    assert main(["score", *data, "--model", model, "--output", str(folder / "local-scores")]) == 0
    return read_scores(folder / "local-scores")


def training(mode, environment, *options):
    return [
        *("--settings", CONF / f"yarn-{mode}.conf", "--environment", environment, *options),
        *("train", "--input", "hdfs:///rows", *COLUMNS, "--output", f"hdfs:///{mode}"),
        *("--config", "config.json"),
    ]


def holder_of_a_shard(cluster):
    """An executor and the files that its workers map. A new worker lets go of them once."""
    for executor in cluster.containers(EXECUTOR):
        mapped = {part.path for worker in executor.children(True) for part in worker.memory_maps()}
        if any("/shard-" in path for path in mapped):
            return executor, mapped


@pytest.fixture(scope="module")
def client_run(cluster, environment, folder):
    """Client mode on two executors, one of which is killed after the first round."""
    words = [*training("client", environment, "--num-executors", "2"), "--set", "numShards=2"]
    with submitted(cluster, folder / "client.log", words) as application:
        application.await_output(r"Round \d+/")
        victim, mapped = wait_until(partial(holder_of_a_shard, cluster), "a mapped shard")
        home = victim.environ()["HOME"]
        kill_tree(victim)
        output = application.succeed()
    return SimpleNamespace(output=output, mapped=mapped, home=home)


@pytest.fixture(scope="module")
def cluster_run(cluster, environment, folder):
    """Cluster mode under dynamic allocation, whose driver is killed after the first round."""
    words = training(
        "cluster",
        environment,
        *("--settings", CONF / "dynamic-allocation.conf", "--num-executors", "1"),
        *("--conf", "spark.dynamicAllocation.maxExecutors=2"),
    )
    words += ["--set", "numShards=4", "checkpointPath=hdfs:///checkpoints", "checkpointInterval=1"]
    with submitted(cluster, folder / "cluster.log", words) as application:
        application.await_output(r"Round \d+/")
        addresses = listening_addresses(cluster.daemons)
        (driver,) = cluster.containers(APPLICATION_MASTER)
        kill_tree(driver)
        output = application.succeed()
    logs = cluster.logs(cluster.applications()[-1])
    return SimpleNamespace(output=output, addresses=addresses, logs=logs)


def test_a_fit_outlives_a_killed_executor_container(client_run):
    assert "Rebuilding" in client_run.output
    assert "Round 25/25" in client_run.output


def test_executors_run_on_the_packed_archive(cluster, client_run):
    libraries = [Path(path) for path in client_run.mapped if "site-packages" in path]
    assert any("llvmlite" in path.parts for path in libraries)
    assert all(path.is_relative_to(cluster.folder) for path in libraries)


def test_numba_keeps_its_code_without_a_writable_home(cluster, client_run):
    with pytest.raises(NotADirectoryError):
        Path(client_run.home).mkdir()
    assert any((cluster.folder / "tmp").glob("sparkboost-*/*/sparkboost.core.*"))


def test_the_second_attempt_resumes_from_the_checkpoint(cluster_run):
    (resumed,) = [log for log in cluster_run.logs if "Resuming after round" in log.read_text()]
    assert resumed.parent.name.endswith("_02_000001")
    assert "Round 1/25" not in resumed.read_text()
    assert "Round 25/25" in resumed.read_text()


def test_dynamic_allocation_adds_an_executor_for_waiting_shards(cluster_run):
    second_attempt = [log for log in cluster_run.logs if "_02_" in log.parent.name]
    assert len(second_attempt) == 3  # the driver, the first executor and one more


def test_daemons_and_containers_listen_on_loopback_only(cluster_run):
    assert cluster_run.addresses == {"127.0.0.1"}


@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_scores_equal_those_of_a_local_run_bit_for_bit(
    request, cluster, environment, folder, local_scores, mode
):
    request.getfixturevalue(f"{mode}_run")
    if mode == "client":  # one application that scores is enough
        cluster.dfs("-get", "/client", folder)
        paths = ["--model", folder / "client", "--input", folder / "rows"]
        assert main(["score", *map(str, paths), "--output", str(folder / "client-scores")]) == 0
    else:
        words = [
            *("--master", "yarn", "--deploy-mode", mode, "--num-executors", "1"),
            *("--environment", environment, "score", "--model", f"hdfs:///{mode}"),
            *("--input", "hdfs:///rows", "--output", f"hdfs:///{mode}-scores"),
        ]
        with submitted(cluster, folder / f"{mode}-score.log", words) as application:
            application.succeed()
        cluster.dfs("-get", f"/{mode}-scores", folder)
    probabilities = local_scores.filter(like="probability")
    assert probabilities.iloc[:, 0].nunique() > 1000
    scores = read_scores(folder / f"{mode}-scores")
    pd.testing.assert_frame_equal(scores, local_scores, check_exact=True)


def test_a_client_without_java_trains_through_a_connect_server_on_yarn(
    cluster, environment, folder, local_scores
):
    settings = SETTINGS | {
        "spark.master": "yarn",
        "spark.yarn.isPython": "true",
        "spark.yarn.queue": "training",
        "spark.executor.instances": 2,
        "spark.yarn.dist.archives": f"{environment}#environment",  # as --archives sets it
        "spark.executorEnv.ARROW_DEFAULT_MEMORY_POOL": "system",
    }
    variables = {
        "HADOOP_CONF_DIR": str(cluster.conf),
        "PYSPARK_PYTHON": "../environment/bin/python",
    }
    (home := folder / "connect-server").mkdir()
    with connect_server(home, settings, PYTHONPATH="", **variables) as address:
        words = ["train", "--remote", address, "--input", "hdfs:///rows", *COLUMNS]
        words += ["--config", "config.json", "--output", "connect", "--set", "numShards=2"]
        done = subprocess.run(
            [sys.executable, "-m", "sparkboost.cli", *words],
            cwd=folder,
            env=os.environ | {"JAVA_HOME": os.devnull},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert len(cluster.containers(EXECUTOR)) == 2
    assert "Rebuilding" not in done.stderr  # as after a container was killed for its memory
    predictions = Booster.load(folder / "connect").predict(local_scores)
    assert predictions.tolist() == local_scores["probability"].tolist()
