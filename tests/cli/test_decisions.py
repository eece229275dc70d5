"""Drift, broken feeds, reasons, segments and exposures from the commands."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from sparkboost import Booster
from sparkboost.cli.main import main
from tests.support.loans import FEATURES, broken, loans
from tests.support.pages import ParsedPage

NEW = loans(1000, seed=1)


def train(folder, table, *flags):
    table.to_parquet(folder / "train.parquet")
    words = ["train", "--input", folder / "train.parquet", "--output", folder / "model", *flags]
    assert main([*map(str, words), "--label", "label", "--set", "maxIter=6", "maxDepth=3"]) == 0
    return folder / "model"


@pytest.fixture(scope="module")
def model(spark, tmp_path_factory):
    return train(tmp_path_factory.mktemp("loans"), loans(), "--exclude", "weight")


@pytest.fixture
def on(run, tmp_path):
    def on(command, model, table, *flags, status=0):
        table.to_csv(tmp_path / "new.csv", index=False)
        flags += ("--output", tmp_path / "scores", "--overwrite") * (command == "score")
        return run(
            command, "--model", model, "--input", tmp_path / "new.csv", *flags, status=status
        )

    return on


@pytest.mark.parametrize("way", ["spelling", "emptied"])
@pytest.mark.classic_only
def test_a_broken_feed_stops_score_before_it_replaces_the_output(on, model, tmp_path, way):
    table, name = broken(NEW, way)
    on("score", model, table[:999])
    error = on("score", model, table, status=2).err
    assert f"{name!r} is {'unseen' if way == 'spelling' else 'missing'} in 100%" in error
    assert len(pd.read_parquet(tmp_path / "scores")) == 999
    on("score", model, table, "--allow-drift")
    assert len(pd.read_parquet(tmp_path / "scores")) == 1000


@pytest.mark.classic_only
def test_a_changed_unit_is_a_warning_unless_there_is_a_limit(on, model):
    table, _ = broken(NEW, "unit")
    assert "warning: 'income' has moved" in on("score", model, table).err
    assert "past --max-psi 0.25" in on("score", model, table, "--max-psi", 0.25, status=2).err
    assert "warning" not in on("score", model, NEW, "--max-psi", 0.25).err


@pytest.mark.parametrize("rows_each", [4, 40])
@pytest.mark.classic_only
def test_ids_that_are_usually_new_and_unused_columns_do_not_count(on, tmp_path, rows_each):
    def with_orders(table, first):
        orders = first + table.index // rows_each
        return table.assign(order=[f"o{own}" for own in orders], day=orders, version="a")

    table = with_orders(loans(), 0)
    table["label"] |= table["day"] % 3 == 0
    model = train(
        tmp_path,
        table.astype({"label": int}),
        *["--time", "day"] * (rows_each > 10),
        "--features",
        "income,order,version",
    )
    assert Booster.load(model).importance("weight")["order"] > 0 or rows_each > 10
    assert Booster.load(model).ensemble.profile.features[1].is_usually_new
    on("score", model, with_orders(NEW, 10**6).assign(version=None))


@pytest.mark.classic_only
def test_a_broken_feed_stops_a_model_for_each_key(on, tmp_path):
    model = train(tmp_path, loans(), "--per", "product", "--exclude", "weight")
    on("score", model, NEW, "--reasons", 1)
    assert pd.read_parquet(tmp_path / "scores")["reasons"].map(len).eq(1).all()
    assert "'country' is unseen" in on("score", model, broken(NEW, "spelling")[0], status=2).err


def test_drift_prints_the_table_and_writes_a_page(on, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = broken(broken(NEW, "unit")[0], "spelling")[0][FEATURES]
    for _ in range(2):  # it replaces its own page
        heading, *lines = on("drift", model, table).out.splitlines()
    expected = Booster.load(model).drift(table).set_index("feature")
    assert heading.split() == ["feature", *expected.columns]
    found = {line.split()[0]: float(line.split()[1]) for line in lines}
    assert found == pytest.approx(expected["psi"].to_dict(), abs=1e-3)
    page = ParsedPage((tmp_path / "drift.html").read_text(encoding="utf-8"))
    assert set(page.figures) == {f"Drift of {own}" for own in ("income", "country", "prediction")}
    (tmp_path / "drift.html").write_text("mine")
    assert "Pass --overwrite" in on("drift", model, table, status=2).err


def test_evaluate_gives_segments_and_the_findings(on, model):
    table, _ = broken(NEW, "emptied")
    flags = ("--by", "Product", "--metrics", "f1@0.3,ks")
    result = json.loads(on("evaluate", model, table, *flags).out)
    assert result["drift"][0].startswith("'age' is missing in 100% of the rows, and in 0%")
    for segment, (name, rows) in zip(result["segments"], table.groupby("product"), strict=True):
        f1 = f1_score(rows["label"], Booster.load(model).predict(rows) > 0.3)
        assert (segment["segment"], segment["f1@0.3"]) == ({"product": name}, pytest.approx(f1))


def test_reasons_are_json_in_a_csv_file(on, model, tmp_path):
    on("score", model, NEW[:20], "--reasons", 2, "--output-format", "csv")
    scored = pd.concat(map(pd.read_csv, (tmp_path / "scores").glob("*.csv")))
    shap = Booster.load(model).contributions(scored)[:, :-1]
    firsts = [json.loads(cell)[0]["feature"] for cell in scored["reasons"]]
    assert firsts == [FEATURES[at] for at in np.abs(shap).argmax(axis=1)]


@pytest.mark.classic_only
def test_an_exposure_goes_from_train_to_score(on, tmp_path):
    flags = ("--exposure", "age", "--exclude", "weight", "--set", "objective=count:poisson")
    model = train(tmp_path, loans(), *flags)
    on("score", model, NEW[:1].loc[[0, 0]].assign(age=[1, 3]))
    short, long = pd.read_parquet(tmp_path / "scores")["prediction"]
    assert long == pytest.approx(3 * short)
    assert "has the exposure 0" in on("score", model, NEW[:5].assign(age=0), status=2).err
