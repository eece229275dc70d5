"""How the driver talks to the shards, wherever they are.

Updates wait in a queue and travel with the next question, so a level costs one round trip.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from sparkboost.core.ensemble import Ensemble
from sparkboost.core.rows import Rows
from sparkboost.core.shards.shard import Recipe
from sparkboost.core.tree import Tree

Answer = TypeVar("Answer")
Update = Callable[[Any], None]  # changes one shard


@dataclass(frozen=True)
class Query(Generic[Answer]):
    read: Callable[[Any], Answer | None]  # of one shard; None is nothing to add
    merge: Callable[[Answer, Answer], Answer] = operator.iadd  # may reuse its first argument
    nbytes: int = 0  # about how large one shard's answer is
    axis: int | None = None  # along which an array of sums may be cut, to add the pieces apart


def merge_answers(
    merges: Sequence[Callable[..., Any]], first: list[Any], second: list[Any]
) -> list[Any]:
    return [
        b if a is None else a if b is None else merge(a, b)
        for merge, a, b in zip(merges, first, second, strict=True)
    ]


class Backend(ABC):
    def __init__(self) -> None:
        self._riders: list[tuple[Query[Any], Callable[[Any], None]]] = []

    @abstractmethod
    def update(self, update: Update) -> None:
        """Have every shard apply this before it answers anything more."""

    @abstractmethod
    def end_round(self, trees: list[Tree]) -> None:
        """Note that the updates so far amount to adding these trees."""

    @abstractmethod
    def _answers(self, queries: list[Query[Any]]) -> list[Any]:
        """Apply the waiting updates, and merge all shards' answers to each query."""

    def attach(self, query: Query[Answer], receive: Callable[[Answer], None]) -> None:
        """Send a query along with the next one; `receive` is called before that one returns."""
        self._riders.append((query, receive))

    def ask(self, query: Query[Answer]) -> Answer:
        answers: list[Answer] = []
        self.attach(query, answers.append)
        self.flush()
        return answers[0]

    def flush(self) -> None:
        riders, self._riders = self._riders, []
        if riders:
            answers = self._answers([query for query, _ in riders])
            for (_, receive), answer in zip(riders, answers, strict=True):
                receive(answer)


class Dataset(Protocol):
    """The blocks of one fit, dealt out to its shards."""

    def fold(
        self, read: Callable[[Iterable[Rows]], Answer], merge: Callable[[Answer, Answer], Answer]
    ) -> Answer:
        """One pass over all blocks."""

    def open(self, recipe: Recipe, model: Ensemble) -> Backend:
        """Build the shards."""
