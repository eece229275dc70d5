"""Metrics of rows that were scored elsewhere, and carry their margins as offsets."""

from collections.abc import Iterable, Iterator

import numpy as np

from sparkboost.core.metrics import Metric, Scored
from sparkboost.core.rows import Rows


def tally_blocks(
    metrics: tuple[Metric, ...], link: str, has_groups: bool, blocks: Iterable[Rows]
) -> Iterator[list[np.ndarray]]:
    if has_groups and (blocks := list(blocks)):
        rows = Rows.stack(blocks)
        assert rows.groups is not None
        blocks = [rows.take(np.argsort(rows.groups))]
    for rows in blocks:
        assert rows.offsets is not None
        scored = Scored(rows.offsets, rows.labels, rows.weights, rows.groups, link)
        yield [metric.tally(scored) for metric in metrics]
