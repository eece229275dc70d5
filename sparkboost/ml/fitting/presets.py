"""The presets `auto` and `best`: which ordinary fits to run, and what to make of them.

Each decision follows from the scores of earlier fits, and each fit has checkpoints of its own. So
a preset resumes by running again.
"""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from sparkboost.core.data.drawing import Fold, are_trained_on
from sparkboost.core.data.hashing import key_of, uniforms
from sparkboost.core.data.matrix import feature_columns
from sparkboost.core.data.observations import observations_of
from sparkboost.core.data.rows import Rows
from sparkboost.core.features.derived import DerivedFeatures
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.vocabularies import published
from sparkboost.core.training.blending import blend_weights, blended
from sparkboost.core.training.crossing import propose_crosses
from sparkboost.core.training.fit import Fit
from sparkboost.core.training.progress import Deadline, Phase, Stopwatch
from sparkboost.core.training.views import Split, View
from sparkboost.ml.fitting import recipe
from sparkboost.ml.fitting.check import FitRequest
from sparkboost.ml.fitting.steps import Outcome, configure
from sparkboost.ml.params.configuring import has_validation
from sparkboost.ml.params.declarations import DECLARED
from sparkboost.ml.params.values import ParamValues
from sparkboost.worker.batches.reading import InputSummary

logger = logging.getLogger("sparkboost")

_DRAWN = -6  # in a key
_DRAWN_ROWS, _DRAWN_CELLS = 100_000, 2**23  # what the driver holds to choose crosses or a blend
_DRAWN_CODE_ROWS = 1_000_000  # of the few columns whose categories are paired
_USUALLY_KEPT = 3  # of the candidates, by a blend
_REFIT_TIME = 1.5  # over its validation's, at most: a tenth more rounds on a quarter more rows

_Trial = tuple[dict[str, Any], list[View | None]]  # a variant, and the rows of each of its folds


class Trainer(NamedTuple):
    """The rows, wherever they lie."""

    schema: FeatureSchema
    summary: InputSummary
    run: Callable[[Sequence[FitRequest]], list[Fit]]  # with all the sharing that they allow
    fold: Fold  # over all blocks


@dataclass(frozen=True)
class _Candidate:
    params: ParamValues
    chosen: frozenset[str]  # the parameters that the user left to us
    fits: list[Fit]  # on the folds that could be validated
    telling: float  # see `recipe.telling_share`
    seconds: float  # that its validation took

    @property
    def crosses(self) -> DerivedFeatures:
        view = self.fits[0].state.view if self.fits else None
        return view.crosses if view else DerivedFeatures()

    @property
    def is_cut_short(self) -> bool:
        return any(fit.state.is_cut_short for fit in self.fits)

    def curve(self, side: str = "validation") -> np.ndarray:
        """Each round's score, as the mean of the folds. One that stopped stays level."""
        key = f"{side}-{self.fits[0].config.metrics[-1].name}"
        curves = [[scores[key] for scores in fit.state.history] for fit in self.fits]
        rounds = max(map(len, curves))
        return np.mean([np.pad(own, (0, rounds - len(own)), "edge") for own in curves], axis=0)

    @property
    def losses(self) -> tuple[np.ndarray, np.ndarray]:
        """The curves of the held and the trained rows, without the bits that vary by machine."""
        sign = -1 if self.fits[0].config.metrics[-1].higher_is_better else 1
        held, trained = (sign * self.curve(side) for side in ("validation", "train"))
        return held.astype(np.float32), trained.astype(np.float32)

    @property
    def rounds(self) -> int:
        first = self.fits[0]
        if len(self.fits) == 1:
            return first.state.kept_rounds
        rows = sum(fit.state.rows["validation"] for fit in self.fits)
        return recipe.trusted_rounds(*self.losses, rows, self.telling, first.config.step_size)

    @property
    def steps(self) -> float:
        if not self.fits:
            return recipe.UNVALIDATED_STEPS
        return self.rounds * self.fits[0].config.step_size


def outcome_of(request: FitRequest, trainer: Trainer) -> Outcome:
    if request.params.preset == "xgboost":
        return Outcome.of(*trainer.run([request]))
    return _Preset(request, trainer).outcome()


class _Preset:
    def __init__(self, request: FitRequest, trainer: Trainer) -> None:
        params, statistics = request.params, trainer.summary.statistics
        self._request, self._trainer, self._statistics = request, trainer, statistics
        self._config, _ = configure(request, trainer.schema, trainer.summary)
        self._usual = recipe.settings(params, self._config, statistics)
        self._is_search = params.preset == "best"
        # The rows that choose a blend would flatter its calibration.
        self._hides = self._is_search and bool(params.calibration)
        self._stopwatch = Stopwatch()
        self._splits: Sequence[Split | None] = [None]
        self._refits, self._started, self._is_late = False, 0, False
        if self._hides or not has_validation(params):
            self._splits, self._refits = recipe.splits(params, statistics, bool(params.timeCol))
        if not (
            self._config.objective.is_built_in or params.evalMetric or params.earlyStoppingRounds
        ):
            self._splits, self._refits = [], True  # no metric is known to follow that loss

    def outcome(self) -> Outcome:
        later = len(recipe.CROSSED_VARIANTS) * self._is_search
        name = "searching" if self._is_search else "validating"
        found = self._plain(name, [{}, *recipe.VARIANTS * self._is_search], later)
        plain, weights = found[0], [1.0]
        if self._is_search and plain.fits:
            if not plain.is_cut_short:
                found += self._crossed(plain)
            weights = self._weights(found)
        elif plain.fits:
            found = [self._shallower(plain)]
        ranked = sorted(zip(weights, found, strict=False), key=lambda pair: -pair[0])
        weights, found = [w for w, _ in ranked if w], [own for w, own in ranked if w]
        fits = self._final(found, plain)
        members = tuple(map(self._described, found, fits, weights))
        outcome = Outcome.of(replace(fits[0], stopwatch=self._stopwatch))
        outcome = replace(outcome, members=members, is_late=self._is_late)
        logger.info("The preset chose %s.", " and ".join(str(own["settings"]) for own in members))
        if len(fits) == 1:
            return outcome
        kept = {
            at: np.any([fit.state.categories.kept[at] for fit in fits], axis=0)
            for at in self._trainer.schema.counted
        }
        model = blended([fit.state.kept_ensemble() for fit in fits], weights)
        return replace(outcome, model=published(model, kept))

    def _plain(
        self, name: str, variants: list[dict[str, Any]], later: int, end: Deadline | None = None
    ) -> list[_Candidate]:
        views = [self._view(split, DerivedFeatures()) for split in self._splits]
        return self._validated(name, [(variant, views) for variant in variants], later, end)

    def _extra(self, name: str, variant: dict[str, Any], *kept: _Candidate) -> _Candidate | None:
        """A trial that the fit can do without, so it leaves the time to refit those kept."""
        refit = self._refits * _REFIT_TIME * sum(own.seconds for own in kept)
        end = self._request.deadline and self._request.deadline.earlier(refit)
        if end and not end.seconds_left:
            self._is_late = True
            return None
        [found] = self._plain(name, [variant], 0, end)
        return found if found.fits and not found.is_cut_short else None

    def _shallower(self, deep: _Candidate) -> _Candidate:
        """Halve the depth where that may pay, and again if it paid well."""
        depth, (held, trained) = deep.params.maxDepth, deep.losses
        if "maxDepth" not in deep.chosen or depth < 2 or not recipe.may_be_too_deep(held, trained):
            return deep
        half = self._extra("trying shallower trees", {"maxDepth": math.ceil(depth / 2)}, deep)
        if half is None or (loss := half.losses[0].min()) >= held.min():
            return deep
        return self._shallower(half) if loss < recipe.WELL_PAID * held.min() else half

    def _crossed(self, plain: _Candidate) -> list[_Candidate]:
        """Each fold has crosses of its own, which its validation labels have not shaped."""
        if (rows := self._drawn(are_trained_on, 1)) is None:
            return []
        by_fold = {
            _split_of(fit): propose_crosses(
                fit.state.kept_ensemble(), self._config, rows, self._drawn_columns
            )
            for fit in plain.fits
        }
        trials = [
            (variant, [self._view(split, getattr(sets, name)) for split, sets in by_fold.items()])
            for name, variant in recipe.CROSSED_VARIANTS
            if any(getattr(sets, name) for sets in by_fold.values())
        ]
        return self._validated("trying crosses", trials, 0) if trials else []

    def _validated(
        self, name: str, asked: Sequence[_Trial], later: int, end: Deadline | None = None
    ) -> list[_Candidate]:
        """`later` counts the candidates that follow these. For `end`, see `_run`."""
        given, trials = self._request.params, list[_Trial]()
        for variant, views in asked:  # the user's settings may have made two alike
            free = {
                key: own for key, own in (self._usual | variant).items() if key not in given.given
            }
            if (free, views) not in trials:
                trials.append((free, views))
        count, folds = len(trials), len(trials[0][1])
        tried = [recipe.applied(given, free) for free, _ in trials]
        runs = [
            (recipe.stopping(params, self._config), view)
            for params, (_, views) in zip(tried, trials, strict=True)
            for view in views
        ]
        refit = self._refits * recipe.REFIT_ROUNDS / max(len(self._splits), 1)
        follows = (later + refit * min(count + later, _USUALLY_KEPT)) / count
        began = time.monotonic()
        if later and (deadline := self._request.deadline):
            # One finished model beats a blend of unfinished ones, so the first has `auto`'s time.
            fits = self._run(name, runs[:folds], count * (1 + follows) - 1, deadline.leaving(refit))
            count = 1 if self._is_late else count
            fits += self._run(name, runs[folds : count * folds], count * follows)
        else:
            fits = self._run(name, runs, follows, end)
        seconds = (time.monotonic() - began) / count
        return [
            _Candidate(
                tried[at],
                frozenset(trials[at][0]),
                [fit for fit in fits[at * folds : (at + 1) * folds] if fit.state.rounds],
                recipe.telling_share(self._statistics),
                seconds,
            )
            for at in range(count)
        ]

    def _view(self, split: Split | None, crosses: DerivedFeatures) -> View | None:
        hides = self._hides and split is not None
        return View(self._trainer.schema, split, crosses, hides) if split or crosses else None

    def _run(
        self,
        name: str,
        runs: Sequence[tuple[ParamValues, View | None]],
        later: float,
        end: Deadline | None = None,
    ) -> list[Fit]:
        """The work that follows is `later` times theirs. They leave it time, or stop at `end`."""
        request, requests, phase = self._request, [], Phase(name, later)
        deadline = end or (request.deadline and request.deadline.leaving(later))
        for params, view in runs:
            self._started += 1
            if params.checkpointPath:
                folder = f"{params.checkpointPath.rstrip('/')}/fit-{self._started}"
                params = replace(params, checkpointPath=folder)
            requests.append(
                replace(request, params=params, view=view, phase=phase, deadline=deadline)
            )
        began = time.perf_counter()
        fits = self._trainer.run(requests) if requests else []
        self._stopwatch.add_all([fit.stopwatch for fit in fits], time.perf_counter() - began)
        self._is_late |= any(fit.state.is_cut_short and fit.state.rounds for fit in fits)
        return fits

    def _final(self, found: list[_Candidate], plain: _Candidate) -> list[Fit]:
        searched = [own.fits[0] for own in found if own.fits]
        if searched and not self._refits:
            return searched
        runs, wanted = [], self._steps(found, plain)
        for own, steps in zip(found, wanted, strict=True):
            rounds = math.ceil(recipe.REFIT_ROUNDS * steps / own.params.stepSize)
            params = replace(own.params, maxIter=min(rounds, own.params.maxIter))
            runs.append((replace(params, earlyStoppingRounds=None), self._view(None, own.crosses)))
        fits = self._run("refitting", runs, 0)
        is_behind = any(
            fit.state.is_cut_short and fit.state.rounds * fit.config.step_size < own.steps
            for fit, own in zip(fits, found, strict=True)
        )
        return searched if searched and is_behind else fits

    def _steps(self, found: list[_Candidate], plain: _Candidate) -> list[float]:
        """Of each refit. Rows of all times correct the latest rows in two cases.

        Those stop a fit at once on noise, but also after a change worth learning. And if they are
        few, as without any of a rare class, they may never stop it.
        """
        params, least = self._request.params, recipe.LEAST_STEPS_BY_TIME
        steps = [own.steps for own in found]
        if not (params.timeCol and plain.fits):
            return steps
        self._splits, _ = recipe.splits(params, self._statistics, by_time=False)
        is_doubtful = steps[0] < least or len(self._splits) > 1
        if not (is_doubtful and (mixed := self._extra("validating", {}, *found))):
            return steps
        share = min(mixed.steps / plain.steps, 1)
        return [max(share * own, min(mixed.steps, least)) for own in steps]

    def _described(self, candidate: _Candidate, fit: Fit, weight: float) -> dict[str, Any]:
        """With its settings, an ordinary fit on the same rows gives this one's trees."""
        names = sorted(candidate.chosen)
        settings = {name: getattr(fit.config, str(DECLARED[name].field)) for name in names}
        settings["maxIter"] = fit.state.kept_rounds
        scores = {}
        if candidate.fits:
            score = float(candidate.curve()[candidate.rounds - 1])
            scores = {f"validation-{candidate.fits[0].config.metrics[-1].name}": score}
        return {
            "weight": weight,
            "settings": settings,
            "crosses": len(candidate.crosses),
            "scores": scores,
        }

    def _weights(self, found: list[_Candidate]) -> list[float]:
        models: list[list[Ensemble]] = [[] for _ in found]
        folds, absent, statistics = [], self._trainer.schema.absent, self._statistics
        for split in self._splits:
            fits = [fit for own in found for fit in own.fits if _split_of(fit) == split]
            share = fits[0].state.rows["validation"] / statistics.training_rows if fits else 0
            if len(fits) == len(found) and (
                rows := self._drawn(partial(_held, split, absent), share)
            ):
                folds.append(rows)
                for own, fit, candidate in zip(models, fits, found, strict=True):
                    own.append(fit.state.ensemble(candidate.rounds))
        if not folds:
            return [1.0]
        return blend_weights(models, folds, found[0].fits[0].config.metrics[-1]).tolist()

    def _drawn(self, marks: Callable[[Rows], np.ndarray], share: float) -> Rows | None:
        """A bounded sample of the marked rows, which are about that share of the training rows."""
        statistics, rows = self._statistics, self._statistics.training_rows
        most = min(_DRAWN_ROWS, _DRAWN_CELLS * rows / max(statistics.entries.sum(), 1))
        read = partial(_draw, marks, most / (share * rows), self._trainer.schema.absent)
        if not (blocks := self._trainer.fold(read, iadd)):
            return None
        drawn = Rows.stack(blocks)
        order = np.argsort(drawn.hashes)
        if drawn.groups is not None:
            order = order[np.argsort(drawn.groups[order], kind="stable")]
        return drawn.take(order)

    def _drawn_columns(self, columns: np.ndarray) -> tuple[np.ndarray, float]:
        """See `DrawColumns`."""
        chance = min(_DRAWN_CODE_ROWS / self._statistics.training_rows, 1)
        read = partial(_draw_columns, columns, chance, self._trainer.schema.absent)
        return np.hstack(self._trainer.fold(read, iadd)), chance


def _split_of(fit: Fit) -> Split | None:
    return fit.state.view.split if fit.state.view else None


def _held(split: Split | None, absent: float, rows: Rows) -> np.ndarray:
    if split is None or rows.held_out:
        return np.full(len(rows), rows.held_out and split is None)
    return split.marks(rows, absent)


def _draw(
    marks: Callable[[Rows], np.ndarray], chance: float, absent: float, blocks: Iterable[Rows]
) -> list[Rows]:
    drawn = []
    for rows in blocks:
        is_drawn = uniforms(key_of(_DRAWN), observations_of(rows, absent)) < chance
        if len(chosen := np.flatnonzero(marks(rows) & is_drawn)):
            drawn.append(rows.take(chosen))
    return drawn


def _draw_columns(
    columns: np.ndarray, chance: float, absent: float, blocks: Iterable[Rows]
) -> list[np.ndarray]:
    return [
        feature_columns(drawn.features, columns)
        for rows in blocks
        for drawn in _draw(are_trained_on, chance, absent, [rows])
    ]
