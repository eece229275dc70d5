"""No output takes the place of a file that its command reads."""

import shutil
from pathlib import Path

import pytest

RELEASE = Path(__file__).parents[2] / "samples" / "release-0.1.0"
TRAIN = ["train", "--label", "amount", "--features", "age", "--overwrite"]


@pytest.fixture
def data(tmp_path):
    for month in ("m=1", "m=2"):
        (tmp_path / "data" / month).mkdir(parents=True)
        shutil.copy(RELEASE / "rows.csv", tmp_path / "data" / month / "x.csv")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/x.csv").symlink_to(tmp_path / "data/m=2/x.csv")
    (tmp_path / "alias").symlink_to(tmp_path / "data")
    yield tmp_path
    assert len(list(tmp_path.glob("data/*/x.csv"))) == 2


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("data/*/x.csv", "data/m=2"),
        ("data", "data/m=2"),
        ("data/m={1,2}", "data/m=1/x.csv"),
        ("links", "data/m=2/"),
        ("data/*", "alias/m=1"),
        ("alias/m=1/x.csv", "links/../data"),
    ],
)
@pytest.mark.classic_only
def test_an_output_that_holds_a_file_of_the_input_is_refused(run, data, source, output):
    paths = ["--input", data / source, "--output", f"{data}/{output}"]
    score = ["score", "--model", RELEASE / "train", "--overwrite"]
    for command in (score, TRAIN):
        assert "which would be lost" in run(*command, *paths, status=2).err


def test_so_is_one_that_holds_the_validation_rows_or_the_checkpoints(run, data):
    words = [*TRAIN, "--input", RELEASE / "rows.csv", "--output", data / "data/m=1"]
    for more in (["--validation", data / "data"], ["--set", f"checkpointPath={data}/data/m=1/c"]):
        assert "which would be lost" in run(*words, *more, status=2).err


@pytest.mark.parametrize("name", ["orders", "recent_orders"])
def test_so_is_the_folder_of_a_table(spark, run, tmp_path, name):
    rows = spark.read.csv(str(RELEASE / "rows.csv"), header=True, inferSchema=True)
    rows.write.option("path", f"{tmp_path}/orders").saveAsTable("orders")
    spark.sql("CREATE VIEW recent_orders AS SELECT * FROM orders WHERE id > 5")
    try:
        words = [*TRAIN, "--input", name, "--format", "table", "--output", tmp_path / "orders"]
        assert "which would be lost" in run(*words, status=2).err
        assert spark.table("orders").count() == 200
    finally:
        spark.sql("DROP VIEW recent_orders")
        spark.sql("DROP TABLE orders")


def test_an_output_beside_the_input_is_written_and_stays_private(run, data):
    (output := data / "data/m=1-scores").mkdir(0o700)
    run("score", "--model", RELEASE / "train", "--input", data / "data/m=1", "--output", output)
    assert (output / "_SUCCESS").exists()
    assert output.stat().st_mode & 0o777 == 0o700
