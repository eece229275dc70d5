"""Passes over the blocks. A fold raises `UnstableInputError` unless it read the expected rows."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from sparkboost.cluster.records import Merge, Records, keyed_by_partition, merge_all, shuffled
from sparkboost.core.data.rows import Rows
from sparkboost.core.errors import UnstableInputError

Read = Callable[[Iterable[Rows]], Any]
_ROWS_IN_A_RANGE = 2**22  # what one reducer sorts
# 2 MiB. The JVM cannot move large arrays, so beside a full cache it may find no gap for more.
_ROWS_IN_A_RECORD = 2**17
_DRIVER_BYTES = 32 * 2**20


def fold(blocks: Records, read: Read, merge: Merge, checksum: int) -> Any:
    def read_partition(rows: Iterable[Rows]) -> Iterator[tuple[Any, int]]:
        checksums: list[int] = []
        yield read(_recording_checksums(rows, checksums)), sum(checksums)

    found = blocks.mapPartitions(read_partition)
    answer, total = merge_all(found, lambda a, b: (merge(a[0], b[0]), a[1] + b[1]))
    return _checked(answer, total, checksum)


def fold_by_range(
    blocks: Records, read: Read, finish: Callable[..., Any], ranges: int, checksum: int
) -> list[Any]:
    """See `Dataset.fold_by_range`."""

    def read_partition(rows: Iterable[Rows]) -> Iterator[tuple[int, tuple[Any, int]]]:
        checksums: list[int] = []
        for part, piece in read(_recording_checksums(rows, checksums)):
            yield part, (piece, 0)
        # Every range gets the checksum, since each may read another attempt of this task.
        for part in range(ranges):
            yield part, (None, sum(checksums))

    def finish_range(part: int, pairs: Iterable[tuple[Any, int]]) -> Iterator[tuple[Any, int]]:
        checksums: list[int] = []

        def pieces() -> Iterator[Any]:
            for piece, found in pairs:
                checksums.append(found)
                if piece is not None:
                    yield piece

        yield finish(part, pieces()), sum(checksums)

    by_range = shuffled(blocks.mapPartitions(read_partition), ranges)
    results = by_range.mapPartitionsWithIndex(finish_range).collect()
    return [_checked(answer, found, checksum) for answer, found in results]


def _recording_checksums(blocks: Iterable[Rows], checksums: list[int]) -> Iterator[Rows]:
    for block in blocks:
        checksums.append(block.checksum)
        yield block


def _checked(answer: Any, found: int, expected: int) -> Any:
    if found % 2**64 != expected:
        raise UnstableInputError
    return answer


def count_by_hash_range(
    blocks: Records, rows: int, count: Callable[..., Any], largest: int = 0
) -> Records:
    """Each partition holds all shards' counts for one range of row hashes.

    Where the partitions of `blocks` are uneven, `largest` is the most rows that one holds.
    """
    largest = max(largest, rows // blocks.getNumPartitions())
    ranges = max(math.ceil(rows / _ROWS_IN_A_RANGE), math.ceil(largest / _ROWS_IN_A_RECORD))
    return shuffled(blocks.mapPartitionsWithIndex(partial(count, ranges)), ranges)


def with_duplicate_counts(blocks: Records, counts: Records, result_bytes: int) -> Records:
    """Add `counts`, which are (shard, `Duplicates`) pairs, to the records of each shard.

    Usually they are small, and go to every task through the driver. When a great many different
    rows repeat across shards, they join the blocks in a shuffle instead.
    """
    shards = blocks.getNumPartitions()
    budget = min(_DRIVER_BYTES, result_bytes // 2) // counts.getNumPartitions()

    def if_small(pairs: Iterable[Any]) -> list[Any]:
        found = list(map(operator.itemgetter(1), pairs))
        nbytes = sum(item.hashes.nbytes + item.counts.nbytes for item in found)
        return found if nbytes <= budget else [None]

    collected = counts.mapPartitions(if_small).collect()
    if any(item is None for item in collected):
        return shuffled(keyed_by_partition(blocks, shards).union(counts), shards)
    return blocks.mapPartitionsWithIndex(
        lambda shard, rows: chain((item for item in collected if item.shard == shard), rows)
    )
