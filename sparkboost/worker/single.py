"""A whole fit in one place: the driver under a local master, and otherwise one task."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from sparkboost.core.config import Config
from sparkboost.core.errors import InputError
from sparkboost.core.in_process import LocalDataset
from sparkboost.core.progress import FitState, Stopwatch
from sparkboost.core.survey import Survey
from sparkboost.core.training import train
from sparkboost.worker.dealing import Dealer
from sparkboost.worker.reading import Block


@dataclass(frozen=True)
class SingleFit:
    config: Config
    survey: Survey
    dealer: Dealer
    threads: int

    def run(
        self,
        blocks: Iterable[Block],
        state: FitState,
        stopwatch: Stopwatch,
        after_round: Callable[[FitState], None] = lambda state: None,
        rounds: int | None = None,
    ) -> None:
        with stopwatch.phase("read"):
            shares = self.dealer.shares(blocks)
        if sum(rows.checksum for share in shares for rows in share) % 2**64 != self.survey.checksum:
            raise unstable_input()
        with LocalDataset(shares, self.threads) as dataset:
            train(dataset, self.survey, self.config, state, stopwatch, after_round, rounds)

    def run_as_task(
        self, state: FitState, rounds: int, blocks: Iterable[Block]
    ) -> Iterator[tuple[FitState, Stopwatch] | InputError]:
        stopwatch = Stopwatch()
        try:
            self.run(blocks, state, stopwatch, rounds=rounds)
        except InputError as error:
            yield error
        else:
            yield state, stopwatch


def unstable_input() -> InputError:
    return InputError(
        "Part of the input was lost and read again, and it gave other rows: the DataFrame is not "
        "deterministic, or its source changed. Write it to a table first, or use df.checkpoint()."
    )
