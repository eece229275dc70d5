"""Shards in this process, a thread to each."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from itertools import chain
from typing import Any, TypeVar

from sparkboost.core.backend import Answer, Backend, Query, Update, merge_answers
from sparkboost.core.ensemble import Ensemble
from sparkboost.core.rows import Rows
from sparkboost.core.shards.shard import Recipe, Shard
from sparkboost.core.tree import Tree

Item = TypeVar("Item")


class LocalDataset:
    """A context manager, which ends its threads."""

    def __init__(self, shares: list[list[Rows]], threads: int) -> None:
        """`shares` holds each shard's blocks."""
        self._shares = shares
        self._threads = min(threads, len(shares))
        self._pool = ThreadPoolExecutor(self._threads, "sparkboost")

    def __enter__(self) -> "LocalDataset":
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map(self, work: Callable[[Item], Answer], items: list[Item]) -> Iterable[Answer]:
        return map(work, items) if self._threads == 1 else self._pool.map(work, items)

    def fold(
        self, read: Callable[[Iterable[Rows]], Answer], merge: Callable[[Answer, Answer], Answer]
    ) -> Answer:
        return reduce(merge, self.map(read, self._shares))

    def open(self, recipe: Recipe, model: Ensemble) -> Backend:
        def build(index: int) -> Shard:
            blocks = chain(*self._shares) if recipe.by_column else self._shares[index]
            return recipe.build(blocks, model, index, len(self._shares))

        return _LocalBackend(self, list(self.map(build, list(range(len(self._shares))))))


class _LocalBackend(Backend):
    def __init__(self, dataset: LocalDataset, shards: list[Shard]) -> None:
        super().__init__()
        self._dataset, self._shards = dataset, shards
        self._waiting: list[Update] = []

    def update(self, update: Update) -> None:
        self._waiting.append(update)

    def end_round(self, trees: list[Tree]) -> None:
        """Nothing is ever rebuilt here."""

    def _answers(self, queries: list[Query[Any]]) -> list[Any]:
        updates, self._waiting = self._waiting, []

        def answer(shard: Shard) -> list[Any]:
            for update in updates:
                update(shard)
            return [query.read(shard) for query in queries]

        merge = partial(merge_answers, [query.merge for query in queries])
        return reduce(merge, self._dataset.map(answer, self._shards))
