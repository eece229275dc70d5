"""What each release stored still opens, and gives the predictions that it gave."""

import json
import shutil
from functools import cache

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel

import sparkboost
from sparkboost import Booster, InputError, SparkBoostEvaluator
from sparkboost.cli.main import main
from sparkboost.ml.params import kinds
from sparkboost.ml.params.declarations import DECLARED, Declaration
from sparkboost.ml.params.values import ParamValues
from tests.release import cases
from tests.release.cases import RELEASES, folder_of

EXPECTED = {own: json.loads((folder_of(own) / "expected.json").read_text()) for own in RELEASES}
FIRST = RELEASES[0]


def each(section):
    pairs = [(own, name) for own in RELEASES for name in EXPECTED[own].get(section, ())]
    return pytest.mark.parametrize(("release", "name"), pairs)


@pytest.fixture(scope="module")
def rows_of(spark):
    return cache(lambda release: cases.frame(spark, release).coalesce(2))


def load(release, name):
    (metadata,) = (folder_of(release) / name).glob("metadata/part-*")
    kind = json.loads(metadata.read_text())["class"].rpartition(".")[2]
    stage = {"Pipeline": Pipeline, "PipelineModel": PipelineModel}.get(kind)
    return (stage or getattr(sparkboost, kind)).load(str(folder_of(release) / name))


@each("models")
def test_a_saved_model_predicts_as_it_did(rows_of, release, name):
    assert cases.outputs(load(release, name), rows_of(release)) == EXPECTED[release]["models"][name]


@pytest.mark.usefixtures("spark")
@pytest.mark.parametrize("release", RELEASES)
def test_a_saved_model_keeps_its_parameters_and_its_summary(release):
    model = load(release, "ranking")
    assert (model.getLabelCol(), model.getGroupCol(), model.getMaxDepth()) == ("grade", "query", 3)
    assert len(model.summary.history) == 3


@pytest.mark.usefixtures("spark")
def test_a_saved_evaluator_and_a_best_round_come_back():
    evaluator = SparkBoostEvaluator.load(str(folder_of("0.2.0") / "evaluator"))
    assert (evaluator.getMetricName(), evaluator.getLabelCol()) == ("mae", "amount")
    model = load("0.2.0", "stopped")
    assert model.bestIteration == model.getNumTrees - 1


@each("estimators")
@pytest.mark.classic_only
def test_a_saved_estimator_fits_about_as_well_as_it_did(rows_of, release, name):
    labels, before = (
        cases.table(release).amount[::10],
        EXPECTED[release]["models"][f"fitted-{name}"],
    )
    now = cases.outputs(load(release, name).fit(rows_of(release)), rows_of(release))
    assert np.std(now - labels) < 1.1 * np.std(before - labels) < np.std(labels)


@pytest.mark.parametrize("release", RELEASES)
def test_a_booster_predicts_as_its_stage_did(release):
    rows, folder, expected = cases.table(release)[::10], folder_of(release), EXPECTED[release]
    found = Booster.load(folder / "booster.json").predict(rows)
    assert found.tolist() == expected["models"]["multiclass"]
    for name in {"statistics", "times", "quantiles", "connect-model"} & expected["models"].keys():
        assert Booster.load(folder / name).predict(rows).tolist() == expected["models"][name]


@pytest.mark.usefixtures("spark")
@each("trained")
def test_the_output_of_train_scores_as_it_did(release, name, tmp_path):
    folder = folder_of(release)
    files = ["--input", str(folder / "rows.csv"), "--model", str(folder / name)]
    assert main(["score", *files, "--output", str(tmp_path)]) == 0
    assert cases.scores(tmp_path) == EXPECTED[release]["trained"][name]


def resume(rows, name, folder, rounds=4):
    """The rounds that were left, and the model. A fit in one task reports at checkpoints alone."""
    done, estimator = [], cases.checkpointed(name, folder, rounds).setCheckpointInterval(1)
    return done, estimator.setProgressListener(lambda own: done.append(own.round)).fit(rows)


def copied(release, name, tmp_path, section="checkpoints"):
    return shutil.copytree(folder_of(release) / section / name, tmp_path / "checkpoints")


def assert_goes_on(rows, name, folder, expected):
    """The released rounds are kept as they are, and today's algorithm adds to them."""
    done, stored = resume(rows, name, folder, rounds=2)
    assert (done, cases.outputs(stored, rows)) == ([], expected)
    done, model = resume(rows, name, folder)
    assert done == [3, 4]
    losses = model.summary.history.iloc[:, 0].tolist()
    assert losses == sorted(losses, reverse=True)
    assert resume(rows, name, folder, rounds=5)[0] == [5]


@each("checkpoints")
@pytest.mark.classic_only
def test_a_checkpoint_resumes(rows_of, release, name, tmp_path):
    expected = EXPECTED[release]["checkpoints"][name]
    assert_goes_on(rows_of(release), name, copied(release, name, tmp_path), expected)


@each("connect-checkpoints")
def test_the_checkpoint_of_a_connect_client_resumes(rows_of, release, name, tmp_path):
    folder = copied(release, name, tmp_path, "connect-checkpoints")
    assert_goes_on(rows_of(release), name, folder, EXPECTED[release]["connect-checkpoints"][name])


def test_a_checkpoint_resumes_after_a_parameter_is_added(rows_of, tmp_path, monkeypatch):
    monkeypatch.setitem(DECLARED, "added", Declaration("added", kinds.POSITIVE, "New.", 2.0))
    monkeypatch.setattr(ParamValues, "added", 2.0, raising=False)
    assert resume(rows_of(FIRST), "sampling", copied(FIRST, "sampling", tmp_path))[0] == [3, 4]


def test_a_parameter_that_a_checkpoint_lacks_must_have_its_default(rows_of, tmp_path):
    estimator = cases.checkpointed("sampling", copied(FIRST, "sampling", tmp_path), 4)
    with pytest.raises(InputError, match=r"catL2 was 0\.0 and is 3\.0"):
        estimator.setCatL2(3).fit(rows_of(FIRST))
