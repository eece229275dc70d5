"""Saved folders: old ones still load, and damaged ones say what is wrong."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings

from sparkboost import (
    Booster,
    InputError,
    SparkBoostClassificationModel,
    SparkBoostPerKeyModel,
    SparkBoostRegressionModel,
    SparkBoostRegressor,
)
from sparkboost.core.document import parse
from sparkboost.core.model.formats.files import check_metadata
from sparkboost.core.storage.paths import DiskPath
from tests.core.model.formats.mutations import mutated
from tests.support.damage import flipped_bits
from tests.support.handmade import assert_close
from tests.support.people import FEATURES, column
from tests.support.storage import no_waits

SAMPLES = Path(__file__).parents[2] / "samples"
METADATA = json.loads((SAMPLES / "spark-model-v1/metadata/part-00000").read_text())


@pytest.fixture
def folder(spark, tmp_path):
    return shutil.copytree(SAMPLES / "spark-model-v1", tmp_path / "model")


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_loads_and_predicts(spark, version):
    folder = SAMPLES / f"spark-model-v{version}"
    # The probabilities are XGBoost's, from the export of the model when it was saved.
    expected = pd.read_csv(SAMPLES / "predictions-v1.csv")
    model = SparkBoostClassificationModel.load(str(folder))
    scored = model.transform(spark.createDataFrame(expected.drop(columns="probability")))
    assert_close(column(scored, "probability")[:, 1], expected.probability, 1e-6)
    assert (model.getFeaturesCols(), model.getMaxIter()) == (FEATURES, 3)
    assert model.summary.history.index.tolist() == [0, 1, 2]
    for path in (folder, SAMPLES / f"booster-v{version}.json"):
        assert_close(Booster.load(path).predict(expected), expected.probability, 1e-6)


def test_any_changed_bit_of_the_metadata_is_refused():
    for changed in flipped_bits((SAMPLES / "spark-model-v2/metadata/part-00000").read_bytes()):
        with pytest.raises(InputError):
            check_metadata(parse(changed))


@pytest.mark.parametrize(
    ("part", "old", "new"),
    [
        ("booster", b'"cook"', b'"cooj"'),
        ("booster", b'"needs_offsets":false', b'"needs_offsets":true'),
        ("metadata", b'["age","hours"', b'["hours","age"'),
    ],
)
def test_a_change_that_would_alter_predictions_is_refused(spark, tmp_path, part, old, new):
    folder = shutil.copytree(SAMPLES / "spark-model-v2", tmp_path / "model")
    file = folder / part / "part-00000"
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=f"Cannot load {folder}.*does not match its checksum"):
        SparkBoostClassificationModel.load(folder)


@pytest.mark.parametrize("other", ["train-v2/model", "release-0.1.0/binary"])
def test_the_trees_of_another_model_are_refused(spark, tmp_path, other):
    folder = shutil.copytree(SAMPLES / "spark-model-v2", tmp_path / "model")
    shutil.copy(SAMPLES / other / "booster/part-00000", folder / "booster")
    with pytest.raises(InputError, match=r"booster does not match .* another model"):
        SparkBoostClassificationModel.load(folder)


def test_the_output_folder_of_train_loads(folder):
    assert SparkBoostClassificationModel.load(folder.parent).getNumTrees == 3


@pytest.mark.classic_only
def test_metadata_is_strict_json_and_nan_comes_back(spark, tmp_path):
    SparkBoostRegressor(missing=math.nan, labelCol="nan").save(str(tmp_path / "stage"))
    json.loads((tmp_path / "stage/metadata/part-00000").read_text(), parse_constant=pytest.fail)
    loaded = SparkBoostRegressor.load(str(tmp_path / "stage"))
    assert loaded.isSet("missing")
    assert math.isnan(loaded.getMissing())
    assert loaded.getLabelCol() == "nan"


@pytest.mark.classic_only
def test_a_write_that_fails_halfway_leaves_the_old_model(folder, monkeypatch):
    model, write = SparkBoostClassificationModel.load(folder), DiskPath.write

    def fail_on_metadata(path, data):
        if "metadata" in path.uri:
            raise OSError("No space left on device")
        write(path, data)

    with pytest.raises(InputError, match=r"already exists.*overwrite"):
        model.save(folder)
    monkeypatch.setattr(DiskPath, "write", fail_on_metadata)
    with no_waits(), pytest.raises(OSError, match="No space"):
        model.setPredictionCol("new").write().overwrite().save(folder)
    assert SparkBoostClassificationModel.load(folder).getPredictionCol() == "prediction"
    assert [path.name for path in folder.parent.iterdir()] == ["model"]


@pytest.mark.parametrize("part", ["metadata", "booster"])
@pytest.mark.parametrize("has_checksums", [False, True])
@pytest.mark.classic_only
def test_a_truncated_or_absent_part_is_named(folder, part, has_checksums):
    if has_checksums:  # the first version of the format has none
        SparkBoostClassificationModel.load(folder).write().overwrite().save(folder)
    file = folder / part / "part-00000"
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(InputError, match=f"Cannot load {folder}.*damaged"):
        SparkBoostClassificationModel.load(folder)
    shutil.rmtree(folder / part)
    with pytest.raises(InputError, match=f"nothing at {file.parent}"):
        SparkBoostClassificationModel.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sparkboost": {"version": 4}}, "version 4.*Upgrade"),
        ({"paramMap": {"warpFactor": 9}}, "'warpFactor'.*Upgrade"),
        ({"paramMap": {"maxIter": "many"}}, "'paramMap.maxIter' is 'many'"),
        ({"class": "org.apache.spark.ml.PipelineModel"}, "holds a org.apache.spark.ml.Pipeline"),
    ],
)
def test_wrong_metadata_is_named(folder, change, message):
    (folder / "metadata/part-00000").write_text(json.dumps(METADATA | change))
    with pytest.raises(InputError, match=message):
        SparkBoostClassificationModel.load(folder)


def test_another_class_is_named(folder):
    with pytest.raises(InputError, match=r"holds a .*SparkBoostClassificationModel"):
        SparkBoostRegressionModel.load(folder)


@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(text=mutated(METADATA | {"defaultParamMap": {}}))
@pytest.mark.newest_spark_only
@pytest.mark.classic_only
def test_mutated_metadata_is_refused_or_harmless(folder, text):
    (folder / "metadata/part-00000").write_text(text)
    try:
        model = SparkBoostClassificationModel.load(folder)
    except InputError:
        return
    row = [40, 40, 0]
    np.testing.assert_array_equal(model.booster.predict(row), Booster.load(folder).predict(row))
    assert not model.hasSummary or len(model.summary.history) == len(model.summary.scores)


def test_a_saved_model_for_each_key_with_target_statistics_scores_as_it_did(spark):
    """Its label was 10 for each letter of the shop, and 1 more for an odd user."""
    models = SparkBoostPerKeyModel.load(str(SAMPLES / "per-key-v2"))
    rows = spark.createDataFrame(
        [("a", 2**62), ("a", 2**62 + 1), ("bb", 2**62 + 3), (None, 2**62 + 2), ("new", 1)],
        "shop string, user long",
    )
    found = dict(models.transform(rows).selectExpr("(shop, user)", "prediction").collect())
    assert [found[row] for row in rows.collect()] == pytest.approx([10, 11, 21, 0, None])
    assert models.booster("a").ensemble.schema.encodings == {"user": "target"}
