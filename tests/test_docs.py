"""Every ```python example in the README and the docs runs, page by page in one namespace.

Those in the docs may use `spark` and the DataFrames `train` and `test`.
"""

import doctest
import json
import re
import shlex
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import sparkboost
from sparkboost.cli.main import main

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^):#]*)(?:#([^)]*))?\)")


def examples(page):
    """Padded with empty lines, so that a traceback gives the line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, found.start(1)) + found[1] for found in EXAMPLE.finditer(text)
    ]


@pytest.fixture(scope="module")
def people(spark):
    from pyspark.ml.feature import VectorAssembler

    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 70, 600),
            "hours": random.normal(40, 10, 600).round(1),
            "occupation": random.choice(["clerk", "cook", "engineer", "nurse"], 600),
        }
    )
    odds = (frame.age - 45) / 10 + (frame.hours - 40) / 10 + 2 * (frame.occupation == "engineer")
    frame["label"] = (odds > random.logistic(size=600)).astype(int)
    assembler = VectorAssembler(inputCols=["age", "hours"], outputCol="features")
    return {
        "train": assembler.transform(spark.createDataFrame(frame[:450])),
        "test": assembler.transform(spark.createDataFrame(frame[450:])),
    }


@pytest.fixture
def jvm_in_tmp_path(spark, tmp_path):
    """Spark resolves relative paths in the JVM, which does not follow Python's `chdir`."""
    hadoop = spark._jvm.org.apache.hadoop.fs
    files = hadoop.FileSystem.get(spark._jsc.hadoopConfiguration())
    before = files.getWorkingDirectory()
    files.setWorkingDirectory(hadoop.Path(str(tmp_path)))
    yield
    files.setWorkingDirectory(before)


@pytest.mark.usefixtures("jvm_in_tmp_path")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, spark, people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_DFS_TMP", str(tmp_path / "staging"))
    script = ModuleType("__main__")  # a real one, so that the examples' classes can be imported
    monkeypatch.setitem(sys.modules, "__main__", script)
    if page.name != "README.md":
        vars(script).update(spark=spark, **people)
    for example in examples(page):
        exec(compile(example, str(page), "exec"), vars(script))


@pytest.mark.parametrize("name", sorted(set(sparkboost.__all__) - {"InputError"}))
@pytest.mark.classic_only
def test_a_public_class_has_an_example_that_runs(name, people, tmp_path, monkeypatch):
    found = doctest.DocTestParser().get_examples(getattr(sparkboost, name).__doc__)
    assert found
    monkeypatch.chdir(tmp_path)
    script = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    vars(script).update(people, **{own: getattr(sparkboost, own) for own in sparkboost.__all__})
    exec("".join(example.source for example in found), vars(script))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_sections(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = [(page.parent / to if to else page, part) for to, part in LINK.findall(prose)]
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path.name, part) for path, part in links if part and part not in anchors(path)] == []


def test_the_commands_of_the_readme_run(spark, jvm_in_tmp_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples(PAGES[0])[0], {})
    assert list(map(main, commands(PAGES[0]))) == [0, 0]
    assert spark.read.parquet(str(tmp_path / "scores")).count() == 5000


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("sparkboost ")]


def test_the_commands_of_their_page_run(people, jvm_in_tmp_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = people["train"].drop("features").toPandas()
    label, age = table.pop("label"), table["age"]
    for name in ("train", "test", "new"):
        table.assign(churn=label).to_csv(f"{name}.csv", index=False)
    table.assign(claims=label * 2).to_parquet("claims.parquet")
    table.assign(units=label * 9 + age).to_csv("sales.csv", index=False)
    table.assign(comedy=label, drama=age % 2).to_csv("films.csv", index=False)
    table.assign(days=age % 7 + 1, failed=label).to_csv("disks.csv", index=False)
    found = commands(ROOT / "docs" / "commands.md")
    assert list(map(main, found)) == [0] * 10
    assert json.loads(Path("ranges/metrics.json").read_text())["validation"]["coverage"] >= 0.8


@pytest.mark.parametrize("page", ["yarn.md", "connect.md"])
def test_the_commands_for_a_cluster_are_accepted(page, tmp_path, monkeypatch, capsys):
    """tests/yarn and tests/connect run their like."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "environment.tar.gz").touch()
    found = commands(ROOT / "docs" / page)
    assert found
    for words in found:
        if words[0] == "submit":
            assert main(["submit", "--dry-run", *words[1:]]) == 0
            words = shlex.split(capsys.readouterr().out.partition("__main__.py")[2])
        folder = "deploy" if words[0] == "pack" else "commands"
        with mock.patch(f"sparkboost.cli.{folder}.{words[0]}.run") as run:
            assert main(words) == 0
        run.assert_called_once()
