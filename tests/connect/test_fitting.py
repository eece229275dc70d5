"""Fits over Spark Connect give the trees of a classic session, whatever is lost meanwhile."""

import shutil
from functools import cache
from unittest import mock

import pytest
from pyspark import SparkContext
from pyspark.errors import PySparkException
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

from sparkboost import InputError, SparkBoostEvaluator, SparkBoostPerKey, SparkBoostPerKeyModel
from sparkboost.cluster import backend, passes, reducing
from sparkboost.cluster.sessions import session_of
from tests.release import cases
from tests.support import faults
from tests.support.fitting import assert_same_trees
from tests.support.processes import kill_tree, wait_until
from tests.support.workload import estimator, fingerprint, rows

pytestmark = pytest.mark.connect


@pytest.fixture(scope="module")
def without_spark(spark):
    """`fitPandas` gives the model of a classic session."""
    table = rows(spark).toPandas()

    @cache
    def fit(variant="hist", **changes):
        stage = estimator(variant, execution="single", **changes)
        return fingerprint(stage._model_class(stage.fitPandas(table)))

    return fit


@pytest.fixture(scope="module")
def released_rows(spark):
    """In two halves, as `fitPandas` deals them to the shards of `approx`."""
    frame = cases.frame(spark, "0.1.0")
    return frame.where("id < 100").coalesce(1).union(frame.where("id >= 100").coalesce(1))


def views(spark):
    names = (table.name for table in spark.catalog.listTables())
    return list(filter(spark.catalog.isCached, names))


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        ("multiclass", {"maxBins": 32}),
        ("ranking", {"treeMethod": "exact", "featuresCols": cases.NUMBERS}),
        ("binary", {"treeMethod": "approx", "maxBins": 8, "numShards": 2}),
        ("binary", {"featuresCols": ["job", "grade"], "validationFraction": 0.3}),
    ],
)
def test_a_fit_grows_the_trees_of_a_classic_session(released_rows, kind, method):
    model = cases.estimator(kind, execution="distributed", **method).fit(released_rows)
    alone = cases.estimator(kind, **method).fitPandas(cases.table("0.1.0"))
    assert_same_trees(model.booster.ensemble, alone.ensemble)
    assert SparkContext._gateway is None


@pytest.mark.parametrize("variant", ["sampled", "ids"])
def test_a_fit_on_other_partitions_than_shards_leaves_nothing_behind(
    spark, server, without_spark, variant
):
    model = estimator(variant, maxIter=2).fit(rows(spark).repartition(3, "shop"))
    assert fingerprint(model) == without_spark(variant, maxIter=2)
    assert model.summary.rebuilds == model.summary.moves == 0
    assert (views(spark), faults.shard_files(server.cluster.folder)) == ([], [])


@pytest.mark.parametrize("tree_bytes", [0, 2**30], ids=["stripes", "tree"])
def test_large_answers_and_many_duplicates_are_reduced_on_the_executors(
    spark, without_spark, tree_bytes
):
    changes = {"maxIter": 1, "maxDepth": 1, "numShards": 3, "subsamplingRate": 0.7}
    with (
        mock.patch.multiple(reducing, _DIRECT_BYTES=2000, _TREE_BYTES=tree_bytes),
        mock.patch.object(passes, "_DRIVER_BYTES", -1),
    ):
        model = estimator(**changes).fit(rows(spark))
    assert fingerprint(model) == without_spark(**changes)


def test_the_cores_are_counted_and_the_rows_stay_away_from_the_client(spark):
    found = session_of(spark).resources()
    assert (found.cores, found.executor_cores, found.is_local) == (2, 1, False)


def test_a_checkpoint_of_a_classic_session_resumes_and_so_does_a_clients(released_rows, tmp_path):
    shutil.copytree(cases.folder_of("0.1.0") / "checkpoints/sampling", tmp_path, dirs_exist_ok=True)
    rounds = []
    for last in (3, 4):
        stage = cases.checkpointed("sampling", tmp_path, last)
        model = stage.setProgressListener(lambda now: rounds.append(now.round)).fit(released_rows)
    assert (rounds, model.getNumTrees, len(list(tmp_path.glob("round-*")))) == ([3, 4], 4, 3)
    assert model.summary.history["train-logloss"].is_monotonic_decreasing


def test_a_tuner_picks_the_model_that_its_own_fit_gives(spark, without_spark):
    stage = estimator(execution="auto")
    tuner = CrossValidator(
        estimator=stage,
        estimatorParamMaps=ParamGridBuilder().addGrid(stage.maxDepth, [1, 3]).build(),
        evaluator=SparkBoostEvaluator(metricName="logloss"),
        numFolds=2,
    )
    assert fingerprint(tuner.fit(rows(spark)).bestModel) == without_spark()


def test_per_key_models_are_saved_also_over_their_own_files(spark, tmp_path):
    inner, table = estimator(execution="auto"), rows(spark, 400)
    fitted = SparkBoostPerKey(estimator=inner, keyCols=["held_out"]).fit(table)
    fitted.save(f"{tmp_path}/keys")
    fitted.unpersist()
    models, key = SparkBoostPerKeyModel.load(f"{tmp_path}/keys"), table.where("held_out")
    models.write().overwrite().save(f"{tmp_path}/keys")
    alone = inner._model_class(inner.fitPandas(key.toPandas())).setFeaturesCols(list("abcd"))
    assert models.evaluate(key, ["logloss"])["logloss"] == pytest.approx(
        alone.evaluate(key, ["logloss"])["logloss"]
    )
    models.unpersist()


def test_where_persist_is_refused_only_a_distributed_fit_is(spark, without_spark):
    table = rows(spark)
    refuse = mock.Mock(side_effect=PySparkException("[NOT_SUPPORTED_WITH_SERVERLESS]"))
    with mock.patch.multiple(type(table), persist=refuse, localCheckpoint=refuse):
        assert fingerprint(estimator(execution="auto").fit(table)) == without_spark()
        with pytest.raises(InputError, match=r"needs DataFrame\.persist"):
            estimator().fit(table)
    assert views(spark) == []


@pytest.mark.parametrize("hiding", ["raises", "all unset", "redacted"])
def test_encryption_that_the_service_hides_is_not_taken_to_be_off(spark, hiding):
    real, consent = type(spark.conf).get, "spark.sparkboost.allowUnencryptedScratch"

    def get(conf, name, *default):
        if hiding == "raises" and name.startswith("spark.io."):
            raise PySparkException("CONFIG_NOT_AVAILABLE")
        if hiding == "all unset" and not name.startswith(("spark.sql.", "spark.sparkboost.")):
            return None
        if hiding == "redacted" and "encryption" in name:
            return "*********(redacted)"
        return real(conf, name, *default)

    session_of(spark).check_unencrypted_scratch()
    with mock.patch.object(type(spark.conf), "get", get):
        with pytest.raises(InputError, match=f"encryption.enabled is hidden.*{consent}"):
            estimator().fit(rows(spark, 100))
        spark.conf.set(consent, "true")
        try:
            session_of(spark).check_unencrypted_scratch()
        finally:
            spark.conf.unset(consent)


def test_a_fit_that_pauses_until_its_shards_expire_gives_the_same_model(
    spark, server, without_spark
):
    def pause():
        wait_until(lambda: not faults.shard_files(server.cluster.folder), "the shards to expire")

    with mock.patch.object(backend, "_IDLE_SECONDS", 2), faults.before_step(faults.MID_TREE, pause):
        model = estimator().fit(rows(spark))
    assert fingerprint(model) == without_spark()
    assert model.summary.rebuilds >= 2


def test_a_lost_executor_costs_one_rebuild(spark, server, without_spark):
    """In the third tree. Earlier, the shard that Spark itself builds again can catch up."""

    def kill_a_holder():
        holder = faults.shard_files(server.cluster.folder)[0].relative_to(server.cluster.folder)
        kill_tree(*server.cluster.executors_on(holder.parts[0]))

    with faults.logged() as log, faults.before_step(faults.MID_TREE + 4, kill_a_holder):
        model = estimator("subsampled", maxIter=4).fit(rows(spark))
    assert fingerprint(model) == without_spark("subsampled", maxIter=4)
    assert faults.rebuilds(log) == ["Rebuilding 2 of 2 shards."]
    wait_until(lambda: len(server.cluster.executors()) == 2, "another executor")
