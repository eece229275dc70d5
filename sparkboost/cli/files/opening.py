"""Choosing the reader for a path."""

import logging
import re
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from sparkboost.cli.files.delimited import read_delimited
from sparkboost.cli.files.formats import detect_format, refuse_unreadable
from sparkboost.cli.files.group_sizes import with_query_ids
from sparkboost.cli.files.libsvm import IndexRange, read_libsvm
from sparkboost.cli.files.listing import list_files
from sparkboost.cli.files.options import ReadOptions
from sparkboost.cli.files.structured import read_json, read_orc, read_parquet
from sparkboost.cli.files.table import Table
from sparkboost.cluster.storage import Storage
from sparkboost.core.errors import InputError

log = logging.getLogger("sparkboost")

_STRUCTURED = {"parquet": read_parquet, "orc": read_orc, "json": read_json}


def open_table(
    spark: SparkSession,
    path: str,
    options: ReadOptions,
    cleanup: ExitStack,
    expected: Collection[str] = (),
    trained: IndexRange | None = None,
) -> Table:
    """`expected` holds names that the command needs, which help to recognise a header."""
    if options.format == "table":
        return _catalog_table(spark, path, f"The catalog has no table {path!r}.")
    listing = list_files(spark, path)
    if listing is None:
        absent = f"Nothing is at {path!r}. Check the path, or pass --format table for a table."
        if options.format is None and _may_name_a_table(spark, path):
            return _catalog_table(spark, path, absent)
        raise InputError(absent)

    refuse_unreadable(listing.sample, path)
    chosen = options.format or detect_format(listing.files, listing.sample, path)
    if chosen in ("csv", "tsv"):
        table = read_delimited(spark, listing, replace(options, format=chosen), expected)
    elif options.columns is not None:
        raise InputError(f"--columns is for CSV and TSV, and {path} is {chosen}. Leave it out.")
    elif chosen == "libsvm":
        table = read_libsvm(spark, listing, options, trained, cleanup)
    else:
        log.info("Reading %s as %s", path, chosen)
        table = Table(path, chosen, _STRUCTURED[chosen](spark, listing))

    if options.group_sizes is None:
        return table
    if len(listing.files) > 1:
        raise InputError(f"--group-sizes needs rows in order, so give one file, not {path}.")
    storage = Storage(spark)
    if not storage.exists(options.group_sizes):
        raise InputError(f"Nothing is at {options.group_sizes!r}, the file of query sizes.")
    return with_query_ids(table, storage.read_bytes(options.group_sizes), options.group_sizes)


def _may_name_a_table(spark: SparkSession, path: str) -> bool:
    # Asking Spark's default, empty catalog would only leave a spark-warehouse folder behind.
    has_catalog = spark.conf.get("spark.sql.catalogImplementation") != "in-memory" or any(
        key.startswith("spark.sql.catalog.") for key, _ in spark.sparkContext.getConf().getAll()
    )
    return has_catalog and re.fullmatch(r"\w+(\.\w+){0,2}", path) is not None


def _catalog_table(spark: SparkSession, name: str, absent: str) -> Table:
    try:
        frame = spark.table(name)
    except AnalysisException:
        raise InputError(absent) from None
    log.info("Reading the catalog table %s", name)
    return Table(name, "table", frame)
