"""The one pass over the input: it checks the rows, packs them into blocks and surveys them.

Faults come back as data, so the driver raises one plain error with the counts.
"""

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkboost.core.config import MAX_FEATURES
from sparkboost.core.errors import InputError
from sparkboost.core.features import Features, dense_features
from sparkboost.core.labels import LabelRange
from sparkboost.core.rows import Rows
from sparkboost.core.schema import FeatureSchema
from sparkboost.core.survey import Survey, Surveyor
from sparkboost.worker import arrow
from sparkboost.worker.process import settle

OUTPUT_SCHEMA = "sequence int, block binary, report binary"
LARGEST_NUMBER = float(np.finfo(np.float32).max)  # of a label, weight or offset, as in XGBoost
_ROLES = {"partition", "label", "weight", "offsets", "group", "held_out"}


@dataclass(frozen=True)
class Reading:
    """How to read the columns `partition` and `label`, and those present among `weight`,
    `offsets`, `group` and `held_out`. Any others are the fields of the features' struct."""

    schema: FeatureSchema  # for vectors, its width is 0 until the rows have told it
    has_vectors: bool
    label_range: LabelRange
    by_class: bool
    read_id: str = ""  # Spark shares the cache of equal plans; this keeps concurrent fits apart


class Block(NamedTuple):
    partition: int
    first_row: int  # within the partition
    rows: Rows


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)  # of rows, by kind of fault
    examples: dict[str, float] = field(default_factory=dict)  # the least wrong value of each kind
    widths: set[int] = field(default_factory=set)  # the smallest and the largest
    offset_widths: set[int] = field(default_factory=set)
    message: str | None = None

    def note(self, kind: str, is_wrong: np.ndarray, values: np.ndarray | None = None) -> None:
        if is_wrong.any():
            self.counts[kind] += int(is_wrong.sum())
            if values is not None:
                self._example(kind, float(values[is_wrong].min()))

    def _example(self, kind: str, value: float) -> None:
        self.examples[kind] = min(value, self.examples.get(kind, value))

    def absorb(self, other: "Findings") -> None:
        self.counts += other.counts
        for kind, value in other.examples.items():
            self._example(kind, value)
        self.widths = _extremes(self.widths | other.widths)
        self.offset_widths = _extremes(self.offset_widths | other.offset_widths)
        self.message = self.message or other.message

    @property
    def is_clean(self) -> bool:
        is_ragged = len(self.widths) > 1 or len(self.offset_widths) > 1
        has_usable_width = all(0 < width <= MAX_FEATURES for width in self.widths)
        return has_usable_width and not (self.counts or self.message or is_ragged)


def _extremes(values: Iterable[int]) -> set[int]:
    ordered = sorted(values)
    return set(ordered[:1] + ordered[-1:])


@dataclass(frozen=True)
class Report:
    findings: Findings
    survey: Survey
    partition_rows: dict[int, int]  # only of partitions that have rows
    sequence_bytes: Counter[int]  # the size of all partitions' first blocks, second blocks, ...

    def __add__(self, other: "Report") -> "Report":
        self.findings.absorb(other.findings)
        return Report(
            self.findings,
            self.survey + other.survey,
            self.partition_rows | other.partition_rows,
            self.sequence_bytes + other.sequence_bytes,
        )


def read_partition(reading: Reading, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A row for each block, and a last one with the partition's `Report`."""
    findings, surveyor = Findings(), Surveyor(reading.schema.absent, reading.by_class)
    decoder = arrow.ColumnDecoder(reading.schema)
    partition_rows: Counter[int] = Counter()
    sequence_bytes: Counter[int] = Counter()
    for batch in batches:
        for rows in _blocks(reading, decoder, batch, findings) if batch.num_rows else ():
            partition, sequence = batch["partition"][0].as_py(), len(sequence_bytes)
            surveyor.add(rows)
            yield _output(sequence, block=Block(partition, partition_rows[partition], rows))
            partition_rows[partition] += len(rows)
            sequence_bytes[sequence] = rows.nbytes
    yield _output(
        -1, report=Report(findings, surveyor.finish(), dict(partition_rows), sequence_bytes)
    )
    settle()


def _output(
    sequence: int, block: Block | None = None, report: Report | None = None
) -> pa.RecordBatch:
    packed = [None if item is None else pickle.dumps(item, protocol=5) for item in (block, report)]
    columns = [
        pa.array([sequence], pa.int32()),
        *(pa.array([item], pa.binary()) for item in packed),
    ]
    return pa.RecordBatch.from_arrays(columns, ["sequence", "block", "report"])


def _blocks(
    reading: Reading, decoder: arrow.ColumnDecoder, batch: pa.RecordBatch, findings: Findings
) -> list[Rows]:
    """The batch's training rows and its validation rows; nothing once a fault has been seen."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    if fields := [name for name in columns if name not in _ROLES]:
        columns["features"] = pa.StructArray.from_arrays([columns[name] for name in fields], fields)
    labels = _checked(columns["label"], "label", reading.label_range, findings)
    weights = offsets = groups = None
    if "weight" in columns:
        weights = _checked(columns["weight"], "weight", LabelRange(0), findings)
    if "offsets" in columns:
        offsets = _checked(columns["offsets"].flatten(), "offset", LabelRange(), findings)
        lengths = arrow.list_lengths(columns["offsets"])
        findings.note("null offset", lengths == 0)
        findings.offset_widths |= _extremes(np.unique(lengths).tolist())
    for name in {"group", "held_out"} & columns.keys():
        findings.note(f"null {name}", columns[name].is_null().to_numpy(zero_copy_only=False))
    if reading.has_vectors:
        sizes = columns["features"].field("size").to_numpy()
        findings.note("null vector", sizes == arrow.NULL_SIZE)
        findings.widths |= _extremes(np.unique(sizes[sizes != arrow.NULL_SIZE]).tolist())
    if not findings.is_clean:
        return []

    try:
        features = _features(reading, decoder, columns.get("features"), len(labels), findings)
    except InputError as error:
        findings.message = str(error)
        return []
    if offsets is not None:
        offsets = offsets.reshape(len(labels), -1)
    if "group" in columns:
        groups = columns["group"].to_numpy().copy()
    rows = Rows.of(features, labels, reading.schema.absent, weights, offsets, groups)
    if "held_out" not in columns:
        return [rows]
    marks = columns["held_out"].to_numpy(zero_copy_only=False)
    parts = [
        replace(rows.take(np.flatnonzero(marks == mark)), held_out=mark) for mark in (False, True)
    ]
    return [part for part in parts if len(part)]


def _checked(column: pa.Array, role: str, allowed: LabelRange, findings: Findings) -> np.ndarray:
    values = arrow.numbers(column)
    is_null, is_huge = np.isnan(values), np.abs(values) > LARGEST_NUMBER
    findings.note(f"null {role}", is_null)
    findings.note(f"huge {role}", is_huge, values)
    findings.note(f"wrong {role}", ~(allowed.allows(values) | is_null | is_huge), values)
    return values


def _features(
    reading: Reading,
    decoder: arrow.ColumnDecoder,
    struct: pa.StructArray | None,
    count: int,
    findings: Findings,
) -> Features:
    if struct is None:  # rows that are only evaluated
        return dense_features(np.zeros((count, 0)))
    if reading.has_vectors:
        features = arrow.decode_vectors(struct, min(findings.widths), reading.schema.missing)
    else:
        features = decoder(struct)
    nominal = reading.schema.nominal
    arrow.blank_unknown_codes(features, {i: n for i, n in nominal.items() if i < features.width})
    return features
