"""The third step of `fit`: train on prepared data, which is left as it was."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from sparkboost.cluster.plan import Place, choose_plan, fits_at_once
from sparkboost.cluster.storing.checkpoints import Chain, Checkpoints
from sparkboost.cluster.training import run_plan
from sparkboost.core.training.fit import Fit, pace_of
from sparkboost.core.training.progress import FitState, Listener, Pace, Stopwatch
from sparkboost.ml.fitting.check import FitRequest
from sparkboost.ml.fitting.presets import Trainer, outcome_of
from sparkboost.ml.fitting.resuming import checkpoint_folder, fit_identity
from sparkboost.ml.fitting.steps import FitRows, Outcome, Trained, finish, new_fit
from sparkboost.ml.prepared import ReadData
from sparkboost.ml.summary import recording, versions_in_use, warn

logger = logging.getLogger("sparkboost")


def train(data: ReadData, request: FitRequest, listener: Listener | None = None) -> Trained:
    trainings: list[Training] = []

    def run(requests: Sequence[FitRequest]) -> list[Fit]:
        added = [Training(data, own) for own in requests]
        for batch in in_batches(added):
            train_together(batch, listener, added)
        trainings.extend(added)
        return [each.fit for each in added]

    outcome = outcome_of(request, Trainer(data.schema, data.table.summary, run, data.table.fold))
    return _result(request, outcome, trainings)


def _result(request: FitRequest, outcome: Outcome, trainings: Sequence["Training"]) -> Trained:
    data, watch = trainings[0].data, Stopwatch()
    table = data.table
    watch.add("read", data.read_seconds)
    watch.add_all([outcome.fit.stopwatch])
    outcome = replace(outcome, fit=replace(outcome.fit, stopwatch=watch))
    rows = FitRows(data.schema, table.summary, table.fold, table.fold_held_out, data.sample)
    with table.session.described_jobs("calibrating"):
        model, summary = finish(outcome, request, rows)
    watch.add("profile", data.sample_seconds)
    with recording(into=[text for each in trainings for text in each.warnings]) as warnings:
        for warning in summary.warnings or ():
            warn(warning)
    return model, replace(
        summary,
        rebuilds=sum(each.fit.state.rebuilds for each in trainings),
        moves=sum(each.fit.state.moves for each in trainings),
        warnings=tuple(dict.fromkeys(warnings)),
        versions=versions_in_use(table.session.spark.version),
    )


class Training:
    """One request, with its plan. Making it runs no job."""

    def __init__(self, data: ReadData, request: FitRequest) -> None:
        params, summary = request.params, data.table.summary
        self.data, self.request, self.fit = data, request, new_fit(request, data.schema, summary)
        config, schema = self.fit.config, self.fit.state.start.schema
        if added := 4 * (schema.width - data.schema.width) * summary.statistics.training_rows:
            statistics = replace(summary.statistics, nbytes=summary.statistics.nbytes + added)
            summary = replace(summary, statistics=statistics)
        self.has_checkpoints = params.checkpointPath is not None
        self.interval = params.checkpointInterval if self.has_checkpoints else config.max_iter
        execution = (params.execution, params.numShards, self.interval)
        self.warnings = list(data.warnings)
        with recording(into=self.warnings):
            self.plan = choose_plan(data.resources, summary, schema, config, *execution)
        together = fits_at_once(data.resources, summary, config, self.plan)
        self.most_together = 1 if self.has_checkpoints else together
        self._checkpoints: Checkpoints | None = None

    def start(self, tell: Callable[[FitState], None]) -> None:
        fit, table = self.fit, self.data.table
        if self.has_checkpoints:
            identity = fit_identity(
                self.request, fit.config, fit.state.start, table.summary.statistics
            )
            folder = checkpoint_folder(self.request, table.session.spark)
            self._checkpoints = Checkpoints(folder, Chain(identity, fit.state, fit.config))
            fit.state = self._checkpoints.resume(fit.config)

        def after_round(state: FitState) -> None:
            is_due = state.is_finished(fit.config) or state.rounds % self.interval == 0
            if self._checkpoints and is_due:
                with fit.stopwatch.phase("checkpoint"):
                    self._checkpoints.save(state)
            tell(state)

        fit.after_round = after_round

    def result(self, rounds: int | None = None) -> Trained:
        """The model, or the one that a `maxIter` of that many rounds would have given."""
        config = replace(self.fit.config, max_iter=rounds or self.fit.config.max_iter)
        fit = Fit(config, self.fit.state.as_if_with(config), self.fit.stopwatch)
        return _result(self.request, Outcome.of(fit), [self])


def in_batches(trainings: Sequence[Training]) -> Iterator[list[Training]]:
    """Those that can run together."""
    groups: dict[object, list[Training]] = defaultdict(list)
    for each in trainings:
        # A batch ends or fails as one. Only a preset, which needs all its fits, mixes bins in it.
        is_side_by_side = each.plan.place is Place.ONE_TASK or each.plan.views_at_once > 1
        is_mixed = is_side_by_side and each.request.phase.name
        bins = None if is_mixed else (each.request.view, each.fit.config.max_bins)
        groups[each.plan, each.most_together > 1, bins].append(each)
    for group in groups.values():
        size = min(each.most_together for each in group)
        yield from (group[at : at + size] for at in range(0, len(group), size))


def train_together(
    trainings: Sequence[Training], listener: Listener | None, phase: Sequence[Training] = ()
) -> None:
    """They have the same data and the same plan. `phase` has all those of a preset's phase."""
    data, in_turn, caller = trainings[0].data, threading.Lock(), threading.current_thread()

    def tell(training: Training, state: FitState) -> None:
        with in_turn:
            pace, at = paces[training]
            progress = pace.progress(at, state)
        if threading.current_thread() is caller:  # only its jobs can be named
            data.table.session.describe_jobs(str(progress))
        logger.debug("%s", progress)
        if listener is not None:
            with in_turn:
                listener(progress)

    for training in trainings:
        with recording(into=training.warnings):
            training.start(partial(tell, training))
    paces: dict[Training, tuple[Pace, int]] = {}
    for paced in [phase] if phase else ([each] for each in trainings):
        pace = pace_of([each.fit for each in paced], paced[0].request.phase)
        paces |= {each: (pace, at) for at, each in enumerate(paced)}
    # Even a finished fit finds its categories and its split again.
    fits = [each.fit for each in trainings]
    if not (data.schema.counted or trainings[0].request.may_split_rows):
        fits = [fit for fit in fits if not fit.state.is_finished(fit.config)]
    if fits:
        name = f"training {len(fits)} models" if len(fits) > 1 else "preparing shards"
        with data.table.session.described_jobs(name), recording() as warnings:
            run_plan(data, trainings[0].plan, fits, max(each.interval for each in trainings))
        for training in trainings:
            training.warnings += warnings
