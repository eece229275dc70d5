"""No failure of `train` loses a finished model, and its folder is checked as a whole."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from sparkboost import Booster, InputError
from sparkboost.cli.commands import score
from sparkboost.cli.inputs.manifest import read_manifest
from sparkboost.cli.main import main
from sparkboost.cli.outputs import training
from sparkboost.cli.outputs.folder import load_model
from sparkboost.core.storage.paths import DiskPath
from tests.support.damage import flipped_bits
from tests.support.storage import ATTEMPTS, failing

SAMPLES = Path(__file__).parents[2] / "samples"
RELEASE, SAVED = SAMPLES / "release-0.1.0", SAMPLES / "train-v2"


@pytest.fixture(scope="module")
def rows(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "rows.parquet"
    pd.DataFrame({"x": range(40), "y": [0.5] * 20 + [4.5] * 20}).to_parquet(path)
    return path


@pytest.fixture
def output(tmp_path):
    return tmp_path / "models" / "out"


@pytest.fixture
def run_train(rows, output, capsys):
    """Gives the exit status, and the folder that the message names."""

    def run(*more):
        words = ["train", "--input", str(rows), "--label", "y", "--output", str(output), *more]
        status = main([*words, "--set", "maxIter=1", "stepSize=1", "regLambda=0"])
        found = re.search(r"is kept (?:on \S+ )?in file:(\S+)", capsys.readouterr().err)
        return status, found and Path(found[1])

    return run


def assert_holds_the_model(spark, folder):
    model, manifest = load_model(spark, str(folder))
    assert manifest.label == "y"
    assert [model.predict([x]) for x in (0, 39)] == pytest.approx([0.5, 4.5])


def in_place_of_the_report(effect):
    return mock.patch.object(training, "write_results", side_effect=effect, return_value="")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_a_failure_in_the_report_keeps_the_new_model_and_the_old(spark, run_train, output, failure):
    shutil.copytree(SAVED, output)
    with in_place_of_the_report(failure):
        status, kept = run_train("--overwrite")
    assert status == 1
    assert re.fullmatch(r"out\.kept-\w{8}", kept.name)
    assert sorted(os.listdir(output.parent)) == ["out", kept.name]
    assert_holds_the_model(spark, kept)
    assert load_model(spark, str(output))[1].label == "job"


def test_the_model_is_found_when_the_storage_fails_in_the_report(spark, run_train, monkeypatch):
    def lose_the_storage(*arguments):
        monkeypatch.setattr(DiskPath, "rename", mock.Mock(side_effect=ConnectionRefusedError))
        raise ConnectionRefusedError

    with in_place_of_the_report(lose_the_storage):
        status, kept = run_train()
    monkeypatch.undo()
    assert status == 1
    assert_holds_the_model(spark, kept)


def test_of_two_runs_with_one_output_neither_loses_its_model(spark, run_train, output):
    with in_place_of_the_report(lambda *arguments: shutil.copytree(SAVED, output)):
        status, kept = run_train()
    assert status == 2
    assert_holds_the_model(spark, kept)
    assert load_model(spark, str(output))[1].label == "job"
    assert sorted(os.listdir(output)) == ["inputs.json", "model"]


@pytest.mark.classic_only
def test_of_two_runs_of_score_neither_loses_its_scores(spark, output, capsys):
    def write_both(frame, folder, real=score.write_csv):
        real(frame, folder)
        output.mkdir()
        (output / "theirs").touch()

    words = ["score", "--model", str(SAVED), "--input", str(RELEASE / "rows.csv")]
    with mock.patch.object(score, "write_csv", write_both):
        assert main([*words, "--output", str(output), "--output-format", "csv"]) == 2
    assert os.listdir(output) == ["theirs"]
    kept = Path(re.search(r"is kept in file:(\S+)", capsys.readouterr().err)[1])
    scores = pd.concat(map(pd.read_csv, kept.glob("part-*"))).sort_values("id")[::10]
    found = [[row.prediction, *json.loads(row.probability)] for row in scores.itertuples()]
    assert found == json.loads((RELEASE / "expected.json").read_text())["trained"]["train"]


def test_a_passing_error_does_not_stop_the_model_being_saved(spark, run_train, output):
    fault = failing("write", OSError("timed out"), ATTEMPTS - 1, on="booster")
    with in_place_of_the_report(None), fault:
        assert run_train() == (0, None)
    assert_holds_the_model(spark, output)
    assert os.listdir(output.parent) == ["out"]


def test_a_model_that_cannot_be_written_goes_to_the_drivers_disk(
    spark, run_train, output, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with failing("write", OSError("The quota is exceeded."), on="/.out."):
        status, kept = run_train()
    assert (status, kept.parent, os.listdir(output.parent)) == (1, tmp_path, [])
    assert_holds_the_model(spark, kept)


def test_any_changed_bit_of_inputs_json_is_refused():
    content = (SAVED / "inputs.json").read_bytes()
    metadata = (SAVED / "model/metadata/part-00000").read_bytes()
    assert read_manifest(content.replace(b"\n", b"\r\n"), "inputs.json", metadata).label == "job"
    for changed in flipped_bits(content):
        with pytest.raises(InputError):
            read_manifest(changed, "inputs.json", metadata)


@pytest.mark.usefixtures("spark")
@pytest.mark.parametrize("command", ["inspect {}", "inspect file://{}", "evaluate {} --input x"])
def test_each_command_refuses_classes_in_another_order(output, capsys, command):
    shutil.copytree(SAVED, output)
    inputs = json.loads((output / "inputs.json").read_text())
    inputs["classes"].reverse()
    (output / "inputs.json").write_text(json.dumps(inputs))
    name, *words = command.format(output).split()
    assert main([name, "--model", *words]) == 2
    assert "inputs.json does not match the checksum" in capsys.readouterr().err
    assert Booster.load(output).num_trees == Booster.load(SAVED).num_trees
