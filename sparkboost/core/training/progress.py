"""What a fit has done so far: the trees, the scores of each round, and the time left."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sparkboost.core.config import Config
from sparkboost.core.errors import InputError
from sparkboost.core.model.ensemble import EarlyStop, Ensemble
from sparkboost.core.model.tree import Tree
from sparkboost.core.model.vocabularies import FitCategories, published
from sparkboost.core.training.views import View

# Float sums differ in their last bits between partitionings, which must not pick the best round.
_REAL_IMPROVEMENT = 1e-10


@dataclass(frozen=True)
class Progress:
    """What an estimator's progress listener is given after each round.

    >>> SparkBoostClassifier(maxIter=3).setProgressListener(print).fit(train)
    """

    round: int  # rounds finished in this fit
    rounds: int
    scores: dict[str, float]  # such as {"validation-logloss": 0.3}
    seconds_left: float  # under a preset, with its later phases
    phase: str = (
        ""  # of a preset, such as "validating" or "refitting". `rounds` is then an estimate
    )

    def __str__(self) -> str:
        scores = "".join(f", {name} {value:.6g}" for name, value in self.scores.items())
        place = f"{self.phase}{', ' * bool(self.phase)}round {self.round} of {self.rounds}"
        return f"{place}{scores}, {self.seconds_left:.0f} s left"


Listener = Callable[[Progress], None]


@dataclass
class FitState:
    """A fit so far. A checkpoint holds its trees and its history."""

    start: Ensemble  # the model before this fit's first round
    trees: list[Tree] = field(default_factory=list)  # grown in this fit
    history: list[dict[str, float]] = field(default_factory=list)  # the scores of each round
    best: int | None = None  # the position in `history` of the best validation score
    is_imprecise: bool = False  # a few huge gradients left most others with almost no bits
    # The objective's loss on the training rows, after those numbers of rounds at which it is known.
    losses: dict[int, float] = field(default_factory=dict)
    categories: FitCategories = field(default_factory=FitCategories)  # as `trees` refer to them
    view: View | None = None  # of the rows that `start` and `trees` are for
    rows: dict[str, int] = field(default_factory=dict)  # by side, once the fit has seen them
    is_cut_short: bool = False  # by its deadline, or since its view's rows can tell nothing
    rebuilds: int = 0
    moves: int = 0

    @property
    def rounds(self) -> int:
        return len(self.history)

    def record(self, trees: list[Tree], scores: dict[str, float], config: Config) -> None:
        self.trees += trees
        self.history.append(scores)
        if config.early_stopping_rounds is None:
            return
        metric = config.metrics[-1]
        key, sign = f"validation-{metric.name}", 1 if metric.higher_is_better else -1
        if self.best is None and not math.isfinite(scores[key]):
            if self.view and self.view.split:  # the user did not ask for these rows
                self.trees, self.history, self.is_cut_short = [], [], True
                return
            raise InputError(
                f"The validation {metric.name} is {scores[key]}, so it cannot decide early "
                "stopping. That happens with a label of 0 for mape, one class only for auc, or "
                "weights that are all 0. Put another metric last in evalMetric, or change the rows."
            )
        best = 0.0 if self.best is None else sign * self.history[self.best][key]
        if self.best is None or sign * scores[key] > best + _REAL_IMPROVEMENT * abs(best):
            self.best = self.rounds - 1

    def is_finished(self, config: Config) -> bool:
        patience = config.early_stopping_rounds
        if patience is not None and self.best is not None and self.rounds > self.best + patience:
            return True
        return self.is_cut_short or self.rounds >= config.max_iter

    def as_if_with(self, config: Config) -> "FitState":
        """The state in which a fit that differs only by a lower `max_iter` ends."""
        state = replace(self, trees=[], history=[], best=None, is_cut_short=False)
        size = self.start.trees_per_round
        while state.rounds < self.rounds and not state.is_finished(config):
            trees = self.trees[state.rounds * size : (state.rounds + 1) * size]
            state.record(trees, self.history[state.rounds], config)
        state.is_cut_short = not state.is_finished(config)
        return state

    def ensemble(self, rounds: int | None = None) -> Ensemble:
        """The model after that many of this fit's rounds, or after all."""
        count = len(self.trees) if rounds is None else rounds * self.start.trees_per_round
        model = self.categories.model_of(self.start, self.trees[:count])
        return self.view.narrowed(model) if self.view and self.view.crosses else model

    @property
    def kept_rounds(self) -> int:
        return self.rounds if self.best is None else self.best + 1

    def kept_ensemble(self) -> Ensemble:
        return self.ensemble(self.kept_rounds)

    def best_ensemble(self) -> Ensemble:
        stop = None if self.best is None else EarlyStop(self.start.num_rounds + self.best)
        model = published(self.kept_ensemble(), self.categories.kept)
        return replace(model, early_stop=stop)


class Stopwatch:
    """Seconds per phase."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def add(self, phase: str, seconds: float) -> None:
        self.seconds[phase] = self.seconds.get(phase, 0) + seconds

    def add_all(self, others: Sequence["Stopwatch"], elapsed: float = math.inf) -> None:
        """Those that ran together have counted the same seconds several times."""
        counted = sum(sum(other.seconds.values()) for other in others)
        for other in others:
            for phase, seconds in other.seconds.items():
                self.add(phase, seconds * (elapsed / counted if counted > elapsed else 1))

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Time a phase, less the other phases within it."""
        began, counted = time.perf_counter(), sum(self.seconds.values())
        yield
        self.add(name, time.perf_counter() - began - (sum(self.seconds.values()) - counted))


class Deadline:
    """A copy in another process has the time that was left when it was made."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return Deadline, (self.seconds_left,)

    @property
    def seconds_left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def leaving(self, later: float) -> "Deadline":
        """For work that is followed by `later` times as much."""
        return Deadline(self.seconds_left / (1 + later))

    def earlier(self, seconds: float) -> "Deadline":
        return Deadline(self.seconds_left - seconds)


class Phase(NamedTuple):
    """Of a preset."""

    name: str = ""
    later: float = 0.0  # the work that will follow, over this phase's


class Pace:
    """Estimates the time left. It ignores the first round, which also loads and compiles."""

    def __init__(
        self, fits: Sequence[tuple[Config, FitState]], phase: Phase, deadline: Deadline | None
    ) -> None:
        self._phase, self._deadline = phase, deadline
        self._fits = list(fits)
        self._rounds, self._since, self._is_warm = self._done(), time.perf_counter(), False

    def _done(self) -> int:
        return sum(state.rounds for _, state in self._fits)

    def _expected(self, config: Config, state: FitState) -> int:
        """A preset's `max_iter` is far off. A fit that still improves may go on half as long."""
        if state.is_finished(config):
            return state.rounds
        if not (self._phase.name and config.early_stopping_rounds):
            return config.max_iter
        best, patience = state.kept_rounds, config.early_stopping_rounds
        more = best // 2 * (state.rounds - best < patience / 2)
        return min(max(best + more + patience, 3 * patience), config.max_iter)

    def progress(self, at: int, state: FitState) -> Progress:
        """After a round of one of the fits, which run together or one after another."""
        config, _ = self._fits[at]
        self._fits[at] = config, state
        now, done, own = time.perf_counter(), self._done(), self._expected(config, state)
        total = sum(self._expected(*fit) if fit[1].rounds else own for fit in self._fits)
        kept = total - len(self._fits) * (config.early_stopping_rounds or 0)
        rounds_left = total + max(kept, 0) * self._phase.later - done
        left = (now - self._since) / max(done - self._rounds, 1) * rounds_left
        if self._deadline is not None:
            left = min(left, self._deadline.seconds_left * (1 + self._phase.later))
        if not self._is_warm:
            self._rounds, self._since, self._is_warm = done, now, True
        rounds = own if self._phase.name else config.max_iter
        return Progress(state.rounds, rounds, state.history[-1], left, self._phase.name)
