"""`fitMultiple` and `prepare`: one reading, each setting's own model, and nothing left behind."""

import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import pytest
from pyspark.ml.tuning import CrossValidator
from pyspark.sql import functions as F
from pyspark.sql.utils import is_remote

from sparkboost import InputError, SparkBoostEvaluator, SparkBoostRegressor
from sparkboost.cluster import plan
from sparkboost.cluster.blocks import BlockTable
from sparkboost.cluster.plan import Place
from sparkboost.ml.fitting import many, train
from sparkboost.ml.prepared import ReadData
from tests.support import faults
from tests.support.processes import wait_until
from tests.support.workload import FEATURES, estimator, fingerprint, rows


def grid(stage, *settings):
    return [{stage.getParam(name): value for name, value in own.items()} for own in settings]


def spy(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@pytest.fixture
def is_released(spark):
    def held():
        if is_remote():  # a fit's rows are behind a view
            return {table.name for table in spark.catalog.listTables()}
        return faults.cached_rdds(spark.sparkContext)

    before = held()
    return lambda: held() <= before


SETTINGS = [
    {},
    {"maxIter": 1},
    {"stepSize": 0.6, "subsamplingRate": 0.7},
    {"treeMethod": "sampled", "sampleRows": 1000, "earlyStoppingRounds": 1},
]


def test_settings_share_one_reading_and_one_rebuild_and_each_gets_its_own_model(
    spark, scratch, undisturbed, is_released
):
    stage = estimator("ids")
    with (
        spy(BlockTable, "load") as read,
        faults.logged() as log,
        faults.before_step(faults.MID_TREE, lambda: faults.delete_scratch(scratch)),
    ):
        models = stage.fit(rows(spark), grid(stage, *SETTINGS))
    assert (read.call_count, faults.rebuilds(log)) == (1, ["Rebuilding 2 of 2 shards."])
    assert [message[:17] for message in log if message.startswith("Train")] == ["Training 3 models"]
    assert list(map(fingerprint, models)) == [undisturbed("ids", **own) for own in SETTINGS]
    assert (models[1].getMaxIter(), len(models[1].summary.history)) == (1, 1)
    assert {model.uid for model in models} == {stage.uid}
    assert is_released()
    assert faults.scratch_folders(scratch) == []


@pytest.mark.newest_spark_only
@pytest.mark.classic_only
def test_settings_that_read_otherwise_get_a_reading_of_their_own(spark, undisturbed):
    stage = estimator(execution="single")
    settings = [{"missing": 0.5}, {"treeMethod": "exact"}, {"treeMethod": "approx"}, {"maxBins": 4}]
    with spy(BlockTable, "load") as read:
        models = stage.fit(rows(spark), grid(stage, *settings))
    assert read.call_count == 3
    assert list(map(fingerprint, models)) == [undisturbed(**own) for own in settings]


def test_small_fits_on_a_cluster_are_the_tasks_of_one_job(spark, undisturbed):
    def in_a_task(*arguments):
        return replace(plan.choose_plan(*arguments), place=Place.ONE_TASK)

    stage, settings = estimator(), [{}, {"stepSize": 0.6, "subsamplingRate": 0.7}]
    with (
        mock.patch.object(train, "choose_plan", in_a_task),
        spy(BlockTable, "replicated_blocks") as whole,
    ):
        models = stage.fit(rows(spark), grid(stage, *settings))
    assert [call.args[1] for call in whole.call_args_list] == [2]
    assert list(map(fingerprint, models)) == [undisturbed(**own) for own in settings]


def test_a_large_grid_goes_in_batches_and_threads_each_get_other_models(spark, is_released):
    stage = estimator(execution="single", maxIter=1, maxDepth=1)
    fits = stage.fitMultiple(rows(spark, 200), grid(stage, *({"gamma": n} for n in range(20))))
    with spy(many, "train_together") as batches, ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda _: next(fits), range(20)))
    sizes = sorted(len(call.args[0]) for call in batches.call_args_list)
    assert sizes == ([2] * 10 if is_remote() else [4, 8, 8])  # on a server, a task for each core
    assert sorted((index, model.getGamma()) for index, model in found) == [
        (n, n) for n in range(20)
    ]
    assert is_released()  # although, like Spark's tuners, we never asked past the end
    assert list(fits) == []


@pytest.mark.parametrize("ending", ["close", "drop", "fail"])
def test_the_rows_are_released_however_it_ends(spark, is_released, ending):
    stage = estimator(execution="single", maxIter=2)
    settings = [{}, {"maxBins": 9, "stepSize": 1e308, "regLambda": 0}, {"maxBins": 5}]
    fits = stage.fitMultiple(rows(spark, 200), grid(stage, *settings))
    next(fits)
    assert not is_released()
    if ending == "close":
        fits.close()
    elif ending == "drop":
        del fits
        gc.collect()
    else:
        for _ in range(2):
            with pytest.raises(InputError, match="not finite"):
                next(fits)
    wait_until(is_released, "the rows to be released")


def test_a_wrong_setting_is_refused_before_any_is_trained(spark):
    stage = estimator()
    with pytest.raises(InputError, match="sampleRows=500 needs"):
        stage.fitMultiple(rows(spark), grid(stage, {}, {"sampleRows": 500}))


def test_a_cross_validator_reads_once_for_each_fold_and_once_for_the_best(spark):
    stage = estimator(execution="single")
    tuner = CrossValidator(
        estimator=stage,
        estimatorParamMaps=grid(stage, {"maxIter": 1}, {"maxIter": 5}, {"stepSize": 1e-3}),
        evaluator=SparkBoostEvaluator(metricName="logloss"),
        numFolds=2,
        parallelism=2,
    )
    with spy(ReadData, "__init__") as prepared:
        assert tuner.fit(rows(spark, 1000)).bestModel.getMaxIter() == 5
    assert prepared.call_count == 3


@pytest.mark.classic_only
def test_prepared_data_serves_fits_after_losing_its_blocks_and_until_it_is_closed(
    spark, undisturbed, is_released
):
    stage, before = estimator(), faults.cached_rdds(spark.sparkContext)
    with stage.prepare(rows(spark)) as data:
        (blocks,) = faults.cached_rdds(spark.sparkContext) - before
        assert fingerprint(stage.fit(data)) == undisturbed()
        faults.drop_partition(spark.sparkContext, blocks, 0)
        [model] = stage.fit(data, grid(stage, {"maxBins": 4}))
        assert fingerprint(model) == undisturbed(maxBins=4)
        assert not is_released()
    assert is_released()
    with pytest.raises(InputError, match="prepared data was closed"):
        stage.fit(data)


def test_prepared_data_refuses_by_name_what_it_cannot_serve(spark):
    stage = SparkBoostRegressor(featuresCols=FEATURES, maxIter=1)
    with stage.prepare(rows(spark, 200).withColumn("label", F.col("label") - 0.5)) as data:
        for changes, message in [
            ({"missing": 0}, "prepared with nan as missing, and this fit has 0.0"),
            ({"weightCol": "a"}, "None as weightCol, and this fit has 'a'"),
            ({"treeMethod": "approx"}, "as treeMethod, and this fit has 'approx'"),
            ({"objective": "count:poisson"}, r"'label' has \d+ wrong labels, such as -0.5"),
        ]:
            with pytest.raises(InputError, match=message):
                stage.fit(data, *grid(stage, changes))
        with pytest.raises(InputError, match="numbers as its labels, and this fit has classes"):
            estimator().fit(data)


def test_a_listeners_stop_iteration_does_not_pass_for_the_end_of_the_grid(spark):
    stage = estimator(execution="single").setProgressListener(lambda progress: next(iter(())))
    with pytest.raises(RuntimeError, match="StopIteration"):
        stage.fit(rows(spark, 100), [{stage.maxDepth: 1}])
