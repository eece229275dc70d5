"""Metrics of rows that were scored elsewhere, and carry their margins as offsets."""

from collections.abc import Iterable

import numpy as np

from sparkboost.core.metrics import Metric, Scored
from sparkboost.core.rows import Rows
from sparkboost.core.shards.shard import add_each


def tally_blocks(
    metrics: tuple[Metric, ...], link: str, has_groups: bool, blocks: Iterable[Rows]
) -> list[np.ndarray] | None:
    if has_groups and (blocks := list(blocks)):
        rows = Rows.stack(blocks)
        assert rows.groups is not None
        blocks = [rows.take(np.argsort(rows.groups))]
    totals = None
    for rows in blocks:
        assert rows.offsets is not None
        scored = Scored(rows.offsets, rows.labels, rows.weights, rows.groups, link)
        found = [metric.tally(scored) for metric in metrics]
        totals = found if totals is None else add_each(totals, found)
    return totals
