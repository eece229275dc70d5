"""A whole fit: choose the tree method, build the shards, and boost."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from typing import Any

from sparkboost.core.config import Config
from sparkboost.core.data.statistics import DataStatistics
from sparkboost.core.features.derived import DerivedFeatures
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.losses.links import LINKS
from sparkboost.core.methods.histogram import ROWS_BEYOND_CACHE
from sparkboost.core.methods.selection import choose_method
from sparkboost.core.methods.sharing import SharedBuilder, bins_of, in_lockstep
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.formats.checks import check_trees
from sparkboost.core.shards.backend import Backend, Dataset, LocalDataset
from sparkboost.core.training.boosting import Boosting, LevelBoosting
from sparkboost.core.training.category_encoding import encode_categories
from sparkboost.core.training.progress import Deadline, FitState, Pace, Phase, Stopwatch
from sparkboost.core.training.sampled_boosting import SampledBoosting
from sparkboost.core.training.scales import scaled_to, with_row_counts

_ROWS_WORTH_THREADS = 2000  # on fewer, fits side by side mostly wait for the GIL


def starting_model(
    config: Config, schema: FeatureSchema, statistics: DataStatistics, has_offsets: bool = False
) -> Ensemble:
    """The model of no trees."""
    objective = config.objective
    if config.base_score is None:
        margins = objective.starting_margins(statistics.targets, config.num_outputs, has_offsets)
    else:
        margins = (LINKS[objective.link].to_margin(config.base_score),) * config.num_outputs
    return Ensemble(
        schema,
        objective.name,
        objective.link,
        margins,
        parallel_trees=config.num_parallel_trees,
        objective_parameters=objective.parameters(),
        needs_offsets=has_offsets,
        targets=config.targets,
    )


@dataclass
class Fit:
    """One model to train. Rounds are added to `state` until it ends, or has `rounds` of them."""

    config: Config
    state: FitState
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    after_round: Callable[[FitState], None] | None = None
    rounds: int | None = None
    deadline: Deadline | None = None


def pace_of(fits: Sequence[Fit], phase: Phase) -> Pace:
    return Pace([(fit.config, fit.state) for fit in fits], phase, fits[0].deadline)


def run_fits(dataset: Dataset, fits: Sequence[Fit], at_once: int = 1) -> None:
    """Those that can use the same bins share their shards, and every pass over them.

    The others run in turn, or `at_once` where the process has threads to spare.
    """
    views = dict.fromkeys(fit.state.view for fit in fits)
    groups = [[fit for fit in fits if fit.state.view == view] for view in views]
    at_once = at_once if dataset.statistics.training_rows >= _ROWS_WORTH_THREADS else 1
    would_wait = len(fits) > at_once and any(fit.deadline for fit in fits)
    if _is_one_small_shard(dataset) and not would_wait:  # alone, a fit grows a tree in one call
        groups = [[fit] for fit in fits]
    if min(at_once, len(groups)) < 2:
        for alike in groups:
            _run_in_view(dataset, alike)
        return
    groups.sort(key=lambda alike: -alike[0].state.start.schema.width)  # the slowest first
    with ThreadPoolExecutor(at_once, "sparkboost-fit") as pool:
        try:
            for done in as_completed([pool.submit(_run_in_view, dataset, own) for own in groups]):
                done.result()
        except BaseException:
            for fit in fits:
                fit.after_round = _cancel
            pool.shutdown(cancel_futures=True)
            raise


def _is_one_small_shard(dataset: Dataset) -> bool:
    is_small = dataset.statistics.training_rows < ROWS_BEYOND_CACHE
    return isinstance(dataset, LocalDataset) and dataset.shards == 1 and is_small


def _cancel(state: FitState) -> None:
    raise CancelledError  # another fit has failed


def _run_in_view(dataset: Dataset, fits: Sequence[Fit]) -> None:
    if (view := fits[0].state.view) is not None:
        with fits[0].stopwatch.phase("split"):
            by_class = fits[0].config.has_many_classes
            dataset = dataset.seen_as(view.wide_schema, view.rewrite, by_class)
        found = dataset.statistics
        if view.split and not (found.labels.total_weight and found.validation.total_weight):
            for fit in fits:
                fit.state.is_cut_short = True
            return
    _run_on(dataset, fits)


def _run_on(dataset: Dataset, fits: Sequence[Fit]) -> None:
    groups: dict[Hashable, list[PreparedFit]] = defaultdict(list)
    for fit in fits:
        fit.state.rows = dataset.statistics.rows_by_side
        encoded = _encoded(dataset, fit)
        if not fit.state.is_finished(fit.config):
            prepared = PreparedFit(encoded, fit)
            groups[bins_of(prepared.method.builder)].append(prepared)
    for group in groups.values():
        _run_together(group)


def _encoded(dataset: Dataset, fit: Fit) -> Dataset:
    """The rows as the trees see them. Even a finished fit needs its statistics from them."""
    if not dataset.schema.counted:
        return dataset
    with fit.stopwatch.phase("encode"):
        state = fit.state
        given = (fit.config, state.start, state.categories.derived)
        dataset, state.categories = encode_categories(dataset, *given)
    check_trees(tuple(state.trees), dataset.schema.width)  # those of a checkpoint
    return dataset


class PreparedFit:
    """A fit with its tree method, and with the rows and the settings as its trees see them."""

    def __init__(self, dataset: Dataset, fit: Fit) -> None:
        config, state = scaled_to(dataset.statistics.targets, fit.config), fit.state
        start, found = state.start, state.categories
        if found.kept and start.trees:  # the rows have its margins as their offsets
            start = replace(start, trees=(), needs_offsets=False)
        sources = tuple(found.derived.sources.tolist())
        config = replace(config, sources=sources, halved_sets=tuple(found.sets))
        config = with_row_counts(dataset.schema, dataset.statistics.training_rows, config)
        with fit.stopwatch.phase("sketch"):
            self.method = choose_method(dataset, config)
        built = state.trees[
            : self.method.builder.built_rounds(state.rounds) * config.trees_per_round
        ]
        trees = (*start.trees, *built)
        self.model = replace(start, schema=dataset.schema, trees=trees, derived=DerivedFeatures())
        self.dataset, self.fit = dataset, fit

    def boost(self, backend: Backend[Any]) -> None:
        fit, method = self.fit, self.method
        has_validation_rows = self.dataset.statistics.held_out_rows > 0
        rounds = min(fit.rounds or fit.config.max_iter, fit.config.max_iter)
        with fit.stopwatch.phase("grow"):
            given: tuple[Any, Any, bool] = (backend, method.builder, has_validation_rows)
            if method.finder is None:
                boosting: Boosting = SampledBoosting(*given, self.dataset.threads)
            else:
                boosting = LevelBoosting(*given, method.finder(backend))
            for _ in boosting.run(fit.state, rounds):
                if fit.deadline and not fit.deadline.seconds_left:
                    fit.state.is_cut_short = not fit.state.is_finished(fit.config)
                if fit.after_round is not None:
                    fit.after_round(fit.state)


def _run_together(group: list[PreparedFit]) -> None:
    first, shared = group[0], SharedBuilder.of([member.method.builder for member in group])
    builder, model = first.method.builder, first.model
    if len(group) > 1:
        builder, model = shared, shared.side_by_side([member.model for member in group])
    began = time.perf_counter()
    with first.dataset.open(builder, model) as backend:
        for member in group:
            member.fit.stopwatch.add("bin", time.perf_counter() - began)
        if len(group) > 1:
            room = min(member.fit.config.pass_bytes for member in group)
            in_lockstep(backend, [member.boost for member in group], shared.first_outputs, room)
        else:
            first.boost(backend)
        for member in group:
            member.fit.state.rebuilds, member.fit.state.moves = backend.rebuilds, backend.moves
