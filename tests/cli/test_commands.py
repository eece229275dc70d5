"""train, score, evaluate and inspect, called as a user calls them."""

import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import log_loss, roc_auc_score

from sparkboost import Booster, SparkBoostClassifier
from sparkboost.cli.main import main

pytestmark = pytest.mark.spark35

FEW = ("--set", "maxIter=5", "maxDepth=3")
ADULT = (
    "age,workclass,fnlwgt,education,education_num,marital,occupation,relationship,race,sex,"
    "gain,loss,hours,country,income"
)


@pytest.fixture(scope="module")
def customers():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"{number:05}" for number in range(400)],
            "=1+1": random.normal(size=400).round(3),
            "<script>": random.choice(["Zürich", "=cmd()", "Oslo"], 400),
            "zone": random.choice(["1", "2", "x", "y", "z"], 400),
            "joined.on": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(400), "D"),
        }
    )
    risk = table["=1+1"] + 2 * (table["<script>"] == "Zürich") + (table["zone"] == "1")
    return table.assign(churn=np.where(risk + random.normal(size=400) > 1, "yes", "no"))


@pytest.fixture(scope="module")
def trained(spark, customers, tmp_path_factory):
    """A folder with customers.csv and a model of it."""
    folder = tmp_path_factory.mktemp("trained")
    customers.to_csv(folder / "customers.csv", index=False)
    (folder / "config.json").write_text('{"maxIter": 50, "maxDepth": 3}')
    status = main(
        [
            *("train", "--input", str(folder / "customers.csv"), "--output", str(folder / "out")),
            *("--label", "CHURN", "--exclude", "id", "--validation-fraction", "0.25"),
            *("--config", str(folder / "config.json"), "--set", "maxIter=5"),
        ]
    )
    assert status == 0
    return folder


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_train_writes_the_model_its_metrics_and_a_report(trained):
    metrics = metrics_of(trained / "out")
    assert (metrics["task"], metrics["classes"], metrics["trees"]) == ("classify", ["no", "yes"], 5)
    assert sum(metrics["rows"].values()) == 400
    assert 70 < metrics["rows"]["validation"] < 130
    last = metrics["history"]["validation-logloss"][-1]
    assert metrics["validation"]["logloss"] == pytest.approx(last)
    page = (trained / "out" / "report.html").read_text()
    assert "<script>" not in page
    assert "churn" in page
    assert metrics["baseline"]["validation"]["auc"] == 0.5
    assert f"baseline {metrics['baseline']['validation']['logloss']:.4g}" in page


def test_score_and_evaluate_agree_with_the_booster_and_scikit_learn(
    run, trained, customers, tmp_path
):
    model, rows = ("--model", trained / "out"), ("--input", trained / "customers.csv")
    run("score", *model, *rows, "--output", tmp_path, "--contributions")
    scored = pd.read_parquet(tmp_path)
    assert list(scored) == [*customers, "prediction", "probability", "contributions"]
    assert scored["id"].tolist() == customers["id"].tolist()
    expected = Booster.load(trained / "out").predict(customers)
    np.testing.assert_allclose(scored["probability"], expected, rtol=1e-6)
    assert scored["prediction"].tolist() == np.where(expected > 0.5, "yes", "no").tolist()
    margins = np.stack(scored["contributions"]).sum(axis=1)
    np.testing.assert_allclose(1 / (1 + np.exp(-margins)), expected, rtol=1e-5)

    metrics = json.loads(run("evaluate", *model, *rows, "--metrics", "logloss,auc").out)
    churned = customers["churn"] == "yes"
    assert metrics == {
        "rows": 400,
        "logloss": pytest.approx(log_loss(churned, expected), rel=1e-5),
        "auc": pytest.approx(roc_auc_score(churned, expected), abs=1e-3),
    }


def test_score_reads_columns_as_in_training_and_keeps_text_as_text(
    run, trained, customers, tmp_path
):
    # Alone, these rows would make `zone` a number.
    rows = customers[customers["zone"] == "1"].drop(columns="churn").iloc[:, ::-1].copy()
    rows.iloc[0, rows.columns.get_loc("<script>")] = "Lima"
    rows.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",", encoding="latin-1")
    printed = run(
        *("score", "--model", trained / "out", "--input", tmp_path / "new.csv"),
        *("--output", tmp_path / "out", "--output-format", "csv", "--encoding", "latin-1"),
    )
    assert "1 row with a category that the model lacks, such as 'Lima'" in printed.err
    with next((tmp_path / "out").glob("*.csv")).open(encoding="utf-8") as file:
        written = list(csv.DictReader(file))
    assert [float(row["'=1+1"]) for row in written] == rows["=1+1"].tolist()
    assert {row["<script>"] for row in written} == {"Lima", "Zürich", "'=cmd()", "Oslo"}
    expected = Booster.load(trained / "out").predict(rows)
    np.testing.assert_allclose([float(row["probability"]) for row in written], expected, rtol=1e-6)


@pytest.mark.newest_spark_only
def test_shuffled_parquet_gives_the_split_and_the_model_that_csv_gave(
    run, trained, customers, tmp_path
):
    table = customers.assign(**{"joined.on": customers["joined.on"].dt.date})
    table.sample(frac=1, random_state=1).to_parquet(tmp_path / "t.parquet")
    run(
        *("train", "--input", tmp_path / "t.parquet", "--output", tmp_path / "out", *FEW),
        *("--label", "churn", "--exclude", "id", "--validation-fraction", "0.25"),
    )
    ours, theirs = (Booster.load(folder / "out") for folder in (tmp_path, trained))
    np.testing.assert_array_equal(ours.predict(customers), theirs.predict(customers))


def test_an_initial_model_gains_trees(run, trained, tmp_path):
    rows = ("--input", trained / "customers.csv")
    run("train", *rows, "--initial-model", trained / "out", "--output", tmp_path, *FEW)
    assert Booster.load(tmp_path).num_trees == 10


@pytest.mark.parametrize("scheme", ["", "file://"], ids=["local", "through Spark"])
@pytest.mark.parametrize("folder", ["out", "out/model/"])
def test_inspect_names_the_label_and_the_features(run, trained, scheme, folder):
    printed = run("inspect", "--model", f"{scheme}{trained}/{folder}").out
    assert "classify 'churn' as 'no', 'yes'" in printed
    assert "=1+1" in printed


def test_inspect_takes_a_bare_saved_model_through_spark_too(run):
    saved = Path(__file__).resolve().parents[1] / "samples" / "spark-model-v1"
    assert run("inspect", "--model", f"file://{saved}").out == run("inspect", "--model", saved).out


def test_an_old_output_stays_whole_unless_a_new_one_is_finished(
    run, trained, tmp_path, monkeypatch
):
    output = tmp_path / "out"
    output.mkdir()
    (output / "metrics.json").write_text("old")
    before = contents(tmp_path)
    words = ("train", "--input", trained / "customers.csv", "--output", output, *FEW)
    words += ("--label", "churn", "--features", "=1+1")
    assert "--overwrite" in run(*words, status=2).err

    def fail(*args, **kwargs):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("sparkboost.cli.outputs.training.report_page", fail)
        assert "No space left" in run(*words, "--overwrite", status=1).err
    assert contents(output) == before
    [kept] = tmp_path.glob("out.kept-*")
    run(*words, "--overwrite")
    assert metrics_of(output)["rows"] == {"train": 400}
    assert sorted(tmp_path.iterdir()) == [output, kept]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("train --input {rows} --output {new} --label chrun", "Did you mean 'churn'?"),
        ("train --input {rows} --output {new}", "--label"),
        ("train --input {new}.csv --output {new} --label churn", "Nothing is at"),
        ("train --input {rows} --output {top} --label churn --overwrite", "would be lost"),
        ("train --input {rows} --output {rows}/new --label chrun", "A path cannot be used"),
        ("train --input {rows} --output {new} --label churn --task regress", "--task classify"),
        ("train --input {rows} --output {new} --label churn --set n_estimators=5", "maxIter"),
        ("train --input {rows} --output {new} --label churn --set maxDepth=deep", "maxDepth"),
        ("train --input {rows} --output {new} --label churn --validation-fraction 2", "0 and 1"),
        ("train --input {rows} --output {new} --label zone --task rank", "--group"),
        ("train --input {rows} --output {new} --label churn --index-base 0", "is for libsvm"),
        ("train --input {rows} --output {new} --label churn --exclude id --categorical id", "'id'"),
        ("score --model {top}/out --input {rows} --output {new} --index-base 0", "is for libsvm"),
        ("evaluate --model {top}/out --input {rows} --index-base 0", "is for libsvm"),
        ("score --model {top} --input {rows} --output {new}", "sparkboost train --output"),
        ("evaluate --model {top}/out --input {rows} --metrics ndcg", "logloss"),
        ("inspect --model {new}", "new"),
        ("inspect --model file://{top}", "holds no model"),
        ("predict", "train"),
    ],
)
def test_a_mistake_gets_status_2_and_the_way_out(run, trained, tmp_path, words, said):
    places = {"rows": trained / "customers.csv", "top": trained, "new": tmp_path / "new"}
    assert said in run(*(word.format(**places) for word in words.split()), status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words",
    [
        "train --label churn --group-sizes",
        "train --label churn --validation v.csv --group-sizes g.txt --validation-group-sizes",
        "score --model {top}/out --group-sizes",
    ],
)
@pytest.mark.classic_only
def test_an_output_that_holds_the_query_sizes_is_refused(run, trained, tmp_path, words):
    sizes = tmp_path / "sizes.txt"
    sizes.write_text("400\n")
    given = [word.format(top=trained) for word in words.split()]
    places = ("--input", trained / "customers.csv", "--output", tmp_path, "--overwrite")
    assert "would be lost" in run(*given, sizes, *places, status=2).err
    assert sizes.exists()


def test_query_sizes_that_would_not_be_used_are_refused(run, trained, tmp_path):
    (tmp_path / "sizes.txt").write_text("400\n")
    rows = ("--input", trained / "customers.csv", "--group-sizes", tmp_path / "sizes.txt")
    assert "does not rank" in run("evaluate", "--model", trained / "out", *rows, status=2).err
    words = ("train", *rows, "--label", "churn", "--group", "zone", "--output", tmp_path / "out")
    assert "both give the queries" in run(*words, status=2).err


def test_a_cut_parquet_file_is_a_plain_error_unless_verbose(run, customers, tmp_path, capsys):
    (tmp_path / "t.parquet").write_bytes(customers.to_parquet()[:-100])
    words = ["train", "--input", f"{tmp_path}/t.parquet", "--output", f"{tmp_path}/out"]
    error = run(*words, "--label", "churn", status=2).err
    assert "t.parquet" in error.splitlines()[-1]
    assert "org.apache" not in error
    assert main([*words, "--label", "churn", "--verbose"]) == 2
    assert "Traceback" in capsys.readouterr().err


@pytest.mark.newest_spark_only
def test_numeric_classes_come_back_as_they_were_written(run, tmp_path):
    labels = [-1, 3, 10] * 20
    (tmp_path / "t.svm").write_text("".join(f"{label} 2:{label}\n" for label in labels))
    run("train", "--input", tmp_path / "t.svm", "--output", tmp_path / "out", *FEW)
    run(
        "score",
        "--model",
        tmp_path / "out",
        "--input",
        tmp_path / "t.svm",
        "--output",
        tmp_path / "s",
    )
    scored = pd.read_parquet(tmp_path / "s")
    assert scored["prediction"].tolist() == labels
    assert np.stack(scored["probability"]).argmax(axis=1).tolist() == [0, 1, 2] * 20


def test_a_feature_may_be_named_as_an_output_and_a_class_may_miss_training(run, tmp_path):
    table = pd.DataFrame({"probability": np.arange(41.0), "y": ["a"] * 20 + ["b"] * 20 + ["c"]})
    table.to_parquet(tmp_path / "t.parquet")
    words = ("--input", tmp_path / "t.parquet")
    run(
        "train",
        *words,
        "--label",
        "y",
        "--validation-fraction",
        "0.8",
        "--output",
        tmp_path / "m",
        *FEW,
    )
    words = ("score", *words, "--model", tmp_path / "m", "--output", tmp_path / "s")
    assert "--prefix" in run(*words, status=2).err
    run(*words, "--prefix", "my_")
    scored = pd.read_parquet(tmp_path / "s")
    assert scored["probability"].tolist() == table["probability"].tolist()
    assert np.stack(scored["my_probability"]).shape == (41, 3)


@pytest.mark.newest_spark_only
@pytest.mark.classic_only
def test_adult_trains_given_names_and_its_test_labels_are_named(run, real_data, tmp_path):
    words = ("train", "--input", real_data / "adult-train.csv.gz", "--output", tmp_path, *FEW)
    assert "--columns" in run(*words, "--label", "income", status=2).err
    assert "'?' means missing" in run(*words, "--label", "income", "--columns", ADULT).err

    words = ("evaluate", "--model", tmp_path, "--input", real_data / "adult-test.csv.gz")
    error = run(*words, status=2).err
    assert "'<=50K.', '>50K.'" in error
    metrics = json.loads(run(*words, *shlex.split(error.rpartition("or pass ")[2])).out)
    assert metrics["rows"] == 16_281
    assert metrics["auc"] > 0.87


@pytest.mark.newest_spark_only
def test_the_flights_null_labels_are_counted_and_its_many_texts_get_no_warning(
    run, real_data, tmp_path
):
    words = ("train", "--input", real_data / "nycflights13_flights.parquet", "--output", tmp_path)
    words += ("--label", "arr_delay", *FEW, "--features")
    error = run(*words, "dep_delay,time_hour", status=2).err
    assert "9,430 of the 336,776 rows" in error
    assert "different values" not in error  # they repeat, so target statistics can use them
    assert "Left out 9,430 rows" in run(*words, "dep_delay", "--skip-missing-labels").err
    metrics = metrics_of(tmp_path)
    assert (metrics["task"], metrics["rows"]) == ("regress", {"train": 336_776 - 9_430})
    assert metrics["warnings"][0].startswith("Left out 9,430 rows")
    assert "Left out 9,430 rows" in (tmp_path / "report.html").read_text()


@pytest.mark.newest_spark_only
def test_qid_makes_a_ranker_and_a_narrower_file_scores(run, real_data, tmp_path):
    test = real_data / "rank.test.qid.libsvm"
    words = ("--input", real_data / "rank.train.qid.libsvm", "--validation", test, *FEW)
    run("train", *words, "--output", tmp_path / "out")
    metrics = metrics_of(tmp_path / "out")
    assert (metrics["task"], metrics["rows"]) == ("rank", {"train": 3005, "validation": 768})

    lines = [" ".join(line.split()[:40]) for line in test.read_text().splitlines()[:50]]
    (tmp_path / "narrow.txt").write_text("\n".join(lines))
    run(
        "score",
        "--model",
        tmp_path / "out",
        "--input",
        tmp_path / "narrow.txt",
        "--output",
        tmp_path / "s",
    )
    matrix, _ = load_svmlight_file(tmp_path / "narrow.txt", n_features=300, zero_based=False)
    assert matrix.indices.max() < 299
    expected = Booster.load(tmp_path / "out").predict(matrix)
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "s")["prediction"], expected, rtol=1e-6)


def test_a_text_that_differs_in_nearly_every_row_is_pointed_out(run, customers, tmp_path):
    customers.to_parquet(tmp_path / "rows.parquet")
    words = ("--input", tmp_path / "rows.parquet", "--output", tmp_path / "out", "--label", "churn")
    error = run(
        "train", *words, "--features", "id", "--set", "maxBins=2", "treeMethod=exact", status=2
    ).err
    assert "'id' is text with 400 different values" in error


@pytest.mark.classic_only
def test_a_model_for_each_key_trains_scores_and_evaluates(run, customers, tmp_path):
    table = customers.drop(columns=["id", "joined.on"]).assign(shop=np.arange(400) % 2)
    table.to_csv(tmp_path / "old.csv", index=False)
    model, new = tmp_path / "model", table.assign(shop=[9.0, *table["shop"][1:]])
    new.to_parquet(tmp_path / "new.parquet")
    flags = ("--label", "churn", "--per", "SHOP", *FEW)
    run("train", "--input", tmp_path / "old.csv", "--output", model, *flags)
    assert pd.read_parquet(model / "keys").set_index("shop")["rows"].to_dict() == {
        "0": 200,
        "1": 200,
    }

    files = ("--model", model, "--input", tmp_path / "new.parquet")
    assert "1 row of" in run("score", *files, "--output", tmp_path / "scores").err
    scores = pd.read_parquet(tmp_path / "scores").sort_values("shop", ignore_index=True)
    assert scores["prediction"].isna().tolist() == [False] * 399 + [True]
    own, stage = scores[scores["shop"] == 1], SparkBoostClassifier(maxIter=5, maxDepth=3)
    stage.setFeaturesCols(["=1+1", "<script>", "zone"])
    alone = stage.fitPandas(
        own.assign(label=own["churn"] == "yes").drop(columns=["prediction", "probability"])
    )
    np.testing.assert_array_equal(own["probability"], alone.predict(own))

    found = json.loads(run("evaluate", *files, "--metrics", "logloss").out)
    loss = log_loss(scores["churn"][:-1] == "yes", scores["probability"][:-1])
    assert found == {"rows": 400, "logloss": pytest.approx(loss), "rows_without_model": 1}
    assert "a model for each key" in run("inspect", "--model", model, status=2).err


@pytest.mark.newest_spark_only
@pytest.mark.classic_only
def test_a_key_is_read_by_itself_and_na_is_one_if_training_had_it(run, tmp_path):
    labels = {"NA": 100.0, None: 900.0, "7": 7.0}
    table = pd.DataFrame({"k": [*labels] * 2, "x": range(6), "y": [*labels.values()] * 2})
    table.to_parquet(tmp_path / "old.parquet")
    (tmp_path / "new.csv").write_text("k,x\nNA,0\n,1\n7.0,2\nnew,3\n")
    flags = ("--label", "y", "--task", "regress", "--per", "k", *FEW, "maxKeyMemoryInMB=9")
    run("train", "--input", tmp_path / "old.parquet", "--output", tmp_path / "m", *flags)
    files = ("--model", tmp_path / "m", "--input", tmp_path / "new.csv")
    run("score", *files, "--output", tmp_path / "scores")
    found = pd.read_parquet(tmp_path / "scores").sort_values("x")["prediction"]
    np.testing.assert_array_equal(found, [100, 900, 7, np.nan])
