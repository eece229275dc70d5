"""The driver's half of each tree method: it gives the best split of each open node."""

from typing import Protocol

from sparkboost.core.splitting import Level, Splits


class SplitFinder(Protocol):
    def best_splits(self, level: Level) -> Splits:
        """The sums of roots are filled in when the first answer from the shards arrives."""
