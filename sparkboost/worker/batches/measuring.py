"""Metrics of rows that were scored elsewhere."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from sparkboost.core.data.rows import Rows
from sparkboost.core.losses.metrics import Metric, Scored
from sparkboost.worker.batches.scoring import ClassRule


@dataclass(frozen=True)
class ClassError(Metric):
    """The share of rows to which `transform`, by this rule, gives a wrong class."""

    name: str = field()
    rule: ClassRule

    def losses(self, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.rule.classes(predictions.reshape(len(labels), -1))[:, 0] != labels


def tally_blocks(
    metrics: tuple[Metric, ...], link: str, has_groups: bool, blocks: Iterable[Rows]
) -> Iterator[list[np.ndarray]]:
    if has_groups and (blocks := list(blocks)):
        rows = Rows.stack(blocks)
        assert rows.groups is not None
        blocks = [rows.take(np.argsort(rows.groups))]
    for rows in blocks:
        scored = Scored.of(rows, link)
        yield [metric.tally(scored) for metric in metrics]


class WrongClass(Metric):
    """`merror`, from the predicted class."""

    name = "merror"

    def losses(self, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return predictions != labels
