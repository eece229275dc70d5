"""Files as people save them read as the same rows, or fail with the cause."""

import bz2
import gzip
import json
from contextlib import ExitStack
from datetime import date, datetime, timezone

import pandas as pd
import pytest
from pyspark.sql import functions as F

from sparkboost.core.errors import InputError
from sparkboost.files.opening import open_table
from sparkboost.files.options import ReadOptions
from sparkboost.files.readers.libsvm import IndexRange

CLEAN = "size,city,sold\n1.5,Zürich,1\n,Oslo,0\n1200.25,São Paulo,1\n-3,Oslo,0\n"
ROWS = [
    {"size": 1.5, "city": "Zürich", "sold": 1},
    {"size": None, "city": "Oslo", "sold": 0},
    {"size": 1200.25, "city": "São Paulo", "sold": 1},
    {"size": -3, "city": "Oslo", "sold": 0},
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200")
MESSY = "Sales report,,\n\n" + CLEAN.replace("\n,", "\n  \n,,\nNA,").replace(",", ", ") + CLEAN[:15]
FILES = {
    "excel.csv": ("sep=;\n" + GERMAN).replace("\n", "\r\n").encode("cp1252"),
    "mark.CSV": CLEAN.replace("size,", '"size",').replace("\n", ",\r").encode("utf-8-sig"),
    "unicode.txt": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "messy [2] {a}.csv.gz": gzip.compress(MESSY.encode()),
    "lines.jsonl.bz2": bz2.compress("\n\n".join(map(json.dumps, ROWS)).encode()),
    "array.json": json.dumps([row | {"size": str(row["size"])} for row in ROWS], indent=1).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_table_reads_the_same_however_it_was_saved(read, write, name):
    encoding = "cp1252" if name == "excel.csv" else None
    assert read(write(name, FILES[name]), encoding=encoding) == ROWS


def test_parquet_orc_and_catalog_tables_keep_their_types(spark, read, tmp_path):
    table = pd.DataFrame({"code": ["007", "NA"], "a.b`c": [1, 2]}, index=[5, 3])
    table.to_parquet(tmp_path / "t.parquet")
    rows = table.to_dict("records")
    assert read(tmp_path / "t.parquet") == rows
    table = table.rename(columns={"a.b`c": "a.b"})  # Spark's ORC reader cuts a name at a backtick
    rows = table.to_dict("records")
    table.reset_index(drop=True).to_orc(tmp_path / "t.data")
    assert read(tmp_path / "t.data") == rows
    spark.read.orc(str(tmp_path / "t.data")).createOrReplaceTempView("cli_codes")
    assert read("cli_codes", format="table") == rows
    with pytest.raises(InputError, match=r"--group-sizes sizes\.txt needs rows in order"):
        read("cli_codes", format="table", group_sizes="sizes.txt")
    spark.catalog.dropTempView("cli_codes")
    with pytest.raises(InputError, match="no table 'cli_codes'"):
        read("cli_codes", format="table")


def test_nanosecond_timestamps_from_pandas_are_timestamps(spark, tmp_path):
    moment = datetime(2020, 1, 1, 12, 0, 0, 123456, timezone.utc)
    pd.DataFrame({"at": pd.Series([moment], dtype="datetime64[ns, UTC]")}).to_parquet(
        tmp_path / "t"
    )
    with ExitStack() as cleanup:
        frame = open_table(spark, str(tmp_path / "t"), ReadOptions(), cleanup).frame
    assert frame.select(F.unix_micros("at")).first()[0] == 1_577_880_000_123_456


def test_a_folder_is_read_to_its_depth_and_a_glob_to_its_matches(read, write, tmp_path):
    write("all/a.csv", "x,y\n1,2\n")
    write("all/_SUCCESS", "")
    write("all/empty.csv", "")
    write("all/more/b.csv", "x,y\n3,4\n")
    assert sorted(row["x"] for row in read(tmp_path / "all")) == [1, 3]
    assert read(tmp_path / "all/m*/*.csv") == [{"x": 3, "y": 4}]
    write("all/more/c.csv", "y,x\n6,5\n")
    with pytest.raises(InputError, match=r"c\.csv does not start with the header"):
        read(tmp_path / "all")


def test_partition_folders_become_columns(read, write, tmp_path):
    write("all/year=2020/a.csv", "x,y\n1,2\n")
    assert read(tmp_path / "all") == [{"x": 1, "y": 2, "year": 2020}]


def test_quoted_cells_hold_separators_quotes_and_line_breaks(read, write):
    rows = read(write("t.csv", 'note,day\n"a, ""b""\nc",2024-02-01\nC:\\,2024-02-02\n'))
    assert rows == [
        {"note": 'a, "b"\nc', "day": date(2024, 2, 1)},
        {"note": "C:\\", "day": date(2024, 2, 2)},
    ]


def test_rows_beyond_the_sample_are_checked_too(read, write):
    start = "size,note\n" + "1,\n" * 6000
    assert read(write("late.csv", start + "2,word\n"))[-1] == {"size": 2, "note": "word"}
    with pytest.raises(InputError, match=r"'size'.* 1 cell .*'oops'.*--missing-values=oops"):
        read(write("stray.csv", start + "oops,\n"))


def test_a_late_time_of_day_makes_a_date_column_timestamps(read, write):
    rows = read(write("t.csv", "at,y\n" + "2020-01-01,1\n" * 6000 + "2020-01-01 12:00,0\n"))
    assert (rows[-1]["at"] - rows[0]["at"]).total_seconds() == 12 * 3600


def test_the_flags_that_an_error_offers_make_the_file_read(read, write):
    path = write("t.csv", "size,y\n1,0\n2,1\nunknown,1\n")
    assert [row["size"] for row in read(path, missing_values=("unknown",))] == [1, 2, None]
    assert [row["size"] for row in read(path, kind="text")] == ["1", "2", "unknown"]
    path = write("ru.csv", "город,y\nМосква,1\n".encode("cp1251"))  # noqa: RUF001
    assert read(path, encoding="cp1251") == [{"город": "Москва", "y": 1}]


def test_copied_columns_lose_nothing(read, write):
    text = "zip,id,n,x,land\n" + "1,1,1,1,NA\n" * 6000 + "007,123456789012345678901,NA,0.5,DE\n"
    rows = read(write("t.csv", text), kind="copy")
    assert rows[0] == {"zip": "1", "id": "1", "n": 1, "x": 1.0, "land": "NA"}
    assert rows[-1] == {
        "zip": "007",
        "id": "123456789012345678901",
        "n": None,
        "x": 0.5,
        "land": "DE",
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("short.csv", "a,b,c\n1,2,3\n4,5\n6,7,8\n", "1 row without the 3 cells.*'4,5'"),
        ("long.csv", "a,b\n1,2\n3,4,5\n6,7\n", "1 row without the 2 cells.*'3,4,5'"),
        ("twice.csv", "a,A\n1,2\n", "two columns named 'A'"),
        ("header.csv", "a,b\n", "no rows of data"),
        ("empty.csv", "", "is empty"),
        ("_hidden.csv", "a,b\n1,2\n", "start with '_'"),
        ("dates.csv", "day,y\n01/02/2024,1\n", "'01/02/2024'.*--date-format"),
        ("cut.jsonl", '{"a": 1}\n{"a": \n', "not a JSON object"),
        ("comma.json", '[\n{"a": 1,}\n]', "not a JSON object, at line 2"),
        ("units.csv", "a,b\nkg,cm\n1,2\n3,4\n", "first row holds units"),
        ("excel.csv", "a,b\n1,2\n3,#DIV/0!\n", "--missing-values='#DIV/0!'"),
        ("bad.libsvm", "1 1:1\n0 2:x\n", "'2:x'"),
        ("half.libsvm", "1 qid:1 1:1\n0 2:1\n", "1 of the 2 lines"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(read, write, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(write(name, content))


def test_libsvm_reads_alike_from_index_0_and_1_and_at_the_models_width(read, write):
    def dense(path, **more):
        return [row["features"].toArray().tolist() for row in read(path, **more)]

    zero, one = write("0.txt", "1 0:5 2:7\n0\n0 1:3\n"), write("1.txt", "1 1:5 3:7\n0\n0 2:3\n")
    assert dense(zero) == dense(one) == [[5, 0, 7], [0, 0, 0], [0, 3, 0]]
    assert dense(one, trained=IndexRange(0, 5))[0] == [0, 5, 0, 7, 0]
    assert dense(one, trained=IndexRange(1, 2)) == [[5, 0], [0, 0], [0, 3]]
    with pytest.raises(InputError, match="--index-base 0"):
        dense(zero, trained=IndexRange(1, 3))
    with pytest.raises(InputError, match=r"from 1 to 3, and training had 0 to 2.*--index-base 1"):
        dense(one, trained=IndexRange(0, 3))
    assert dense(one, trained=IndexRange(0, 3), index_base=1) == dense(zero)
    assert dense(one, trained=IndexRange(0, 3), index_base=0)[0] == [0, 5, 0]


def test_group_sizes_give_the_queries_that_qid_does(read, real_data):
    sizes = str(real_data / "rank.test.query")
    rows = read(real_data / "rank.test.libsvm", group_sizes=sizes)
    assert rows == read(real_data / "rank.test.qid.libsvm")
    assert (len(rows), len({row["qid"] for row in rows})) == (768, 50)
