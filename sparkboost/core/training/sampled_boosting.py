"""`sampled`: several rounds for each pass over the rows.

The driver boosts a sample with `hist` for some rounds, and keeps the trees' *shapes*. One pass adds
the trees of the pass before, computes the gradients, sends every row through the shapes, and
returns the sums of their leaves and a new sample. The shapes are then grown again from those sums,
so gains, covers, pruning and leaves are those of all rows.

All sums of a pass are of one set of gradients, which each round's trees change for the next. So
later rounds add what the new sample's sums have changed by. It only estimates a small difference.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparkboost.core.compiling import inner_kernel, lean_kernel
from sparkboost.core.data.rows import Rows
from sparkboost.core.losses.fixed_point import Scale
from sparkboost.core.methods.hist import BinnedShard, HistFinder
from sparkboost.core.methods.method import Batch
from sparkboost.core.methods.sampled.routing import left_children
from sparkboost.core.methods.sampled.sampler import Sampler, in_parts
from sparkboost.core.methods.sampled.shard import RoutedShard, RoutedShardBuilder
from sparkboost.core.model.tree import Tree, pack
from sparkboost.core.shards import messages
from sparkboost.core.shards.backend import Backend, LocalBackend, Threads
from sparkboost.core.shards.sampling import Shapes
from sparkboost.core.shards.shard import DigitSearch
from sparkboost.core.splits import search
from sparkboost.core.splits.search import SplitRules, set_table
from sparkboost.core.splits.thresholds import best_threshold
from sparkboost.core.training.boosting import Boosting, LevelWise, Round, check_gradients
from sparkboost.core.training.grower import Grower, GrownTrees, RowSteps
from sparkboost.core.training.growth import Growth
from sparkboost.core.training.progress import FitState

_HEADROOM = 2.0**8  # by which gradients may grow within a pass's rounds


class SampledBoosting(Boosting):
    def __init__(
        self,
        backend: Backend[RoutedShard],
        builder: RoutedShardBuilder,
        has_validation_rows: bool,
        threads: Threads,
    ) -> None:
        super().__init__(backend, builder, has_validation_rows)
        self._routed, self._threads = builder, threads
        self._sampler = Sampler(backend, builder.config)
        self._grower = Grower(builder, chooses_columns=False)
        self._scale = self._sample_scale = Scale()

    def _rounds(self, state: FitState, stop: int) -> Iterator[Round]:
        """A resumed fit repeats the pass that it stopped in, and keeps the trees that it has."""
        size, per_job = self._config.trees_per_round, self._config.rounds_per_job
        first, start = state.start.num_rounds, state.rounds // per_job * per_job
        known = [state.trees[at : at + size] for at in range(0, len(state.trees), size)]
        _, rows = self._survey([], first + start, first + start, None)
        sample, added = (
            self._routed.for_sample(rows),
            known[self._routed.built_rounds(start) : start],
        )
        sample.add_trees([tree for trees in added for tree in trees])
        for done in range(start, stop, per_job):
            shapes, magnitudes = self._grow_shapes(
                rows, first, range(done, min(done + per_job, stop))
            )
            scored = self._add(added, done, state.rounds)
            sums, rows = self._survey(shapes, first + done, first + done + per_job, magnitudes)
            yield from scored
            sample = self._routed.for_sample(rows)
            added = self._set_leaves(shapes, sums, sample, first + done, known[done:])
        scored = self._add(added, stop, state.rounds)
        self._backend.flush()
        yield from scored

    def _grow_shapes(
        self, sample: Rows, first: int, rounds: range
    ) -> tuple[list[list[Tree]], np.ndarray]:
        """The trees of each round, and the sample's Σ|g| and Σh before them."""
        binned, shapes, magnitudes = self._routed.binned, [], []
        threads = self._threads.worth_using(sample.features.values.size, self._config)
        none = sample.take(np.zeros(0, np.int64))
        with threads.parallel_map() as parallel_map:
            parts = in_parts(sample, threads.count)
            shards = list(parallel_map(lambda part: BinnedShard(binned, part, none), parts))
            backend = LocalBackend(parallel_map, shards)
            finder = HistFinder(backend, binned)
            levels = LevelWise(backend, binned, finder, self._sample_scale, refits=False)
            for done in rounds:
                levels.start(Batch(first + done, 0))
                magnitudes.append(levels.magnitudes)
                shapes.append(self._grow_round(levels, first + done, done))
        self._sample_scale = levels.scale
        return shapes, magnitudes[0]

    def _add(self, rounds: list[list[Tree]], done: int, known: int) -> Iterator[Round]:
        """Have the next pass add the rounds that end at `done`. After it, gives the new ones."""
        if not rounds:
            return iter(())
        backend, with_loss = self._backend, self._needs_loss(done)
        backend.update(messages.AddRounds(rounds, with_loss))
        nbytes = len(rounds) * self._tally_bytes
        names = (*self._sides, *["loss"] * with_loss)
        asked = {name: backend.request(messages.ReadTallies(name, nbytes=nbytes)) for name in names}

        def scored() -> Iterator[Round]:
            backend.end_round([tree for trees in rounds for tree in trees])
            for at in range(max(known - done + len(rounds), 0), len(rounds)):
                found = {name: [each[at] for each in asked[name].result()] for name in names}
                yield Round(rounds[at], found, found.pop("loss", [None])[0])

        return scored()

    def _shapes(self, rounds: list[list[Tree]], first: int) -> Shapes:
        places = range(self._config.trees_per_round)
        keys = [self._config.tree_keys(first + at, places) for at in range(len(rounds))]
        forest = pack([tree for trees in rounds for tree in trees])
        return Shapes(forest, np.array(keys, np.uint64).reshape(-1))

    def _survey(
        self, rounds: list[list[Tree]], first: int, next_round: int, magnitudes: np.ndarray | None
    ) -> tuple[np.ndarray, Rows]:
        """The sums of these shapes' leaves, and the sample for the next ones."""
        shapes = self._shapes(rounds, first)
        headroom = _HEADROOM if self._config.rounds_per_job > 1 else 1
        while True:
            found = self._sampler.survey(shapes, self._scale, next_round, magnitudes)
            check_gradients(found.magnitudes, self._config, first)
            used, self._scale = self._scale, Scale.fitting(*headroom * found.magnitudes)
            if not rounds:
                self._rounded_away = self._backend.request(messages.CountRoundedAway(self._scale))
            if used == self._scale or not rounds:
                return found.sums, self._sampler.collect(found, self._scale, next_round)

    def _set_leaves(
        self,
        shapes: list[list[Tree]],
        sums: np.ndarray,
        sample: RoutedShard,
        first: int,
        known: list[list[Tree]],
    ) -> list[list[Tree]]:
        """The trees of each round. They are added to the sample."""
        rounds, start = [], 0
        _, before = sample.sum_leaves(self._shapes(shapes[1:], first + 1), self._scale)
        before_start = len(sums) - len(before)
        for at, trees in enumerate(shapes):
            stop = start + sum(len(tree.nodes) for tree in trees)
            own = sums[start:stop]
            if at >= max(len(known), 1):
                sizes, after = sample.sum_leaves(self._shapes([trees], first + at), self._scale)
                if self._scale.holds(*sizes):
                    change = after - before[start - before_start : stop - before_start]
                    own = corrected(own, change, self._config.count_bits)
            rounds.append(known[at] if at < len(known) else self._regrow(trees, own, first + at))
            sample.add_trees(rounds[-1])
            start = stop
        return rounds

    def _regrow(self, shapes: list[Tree], sums: np.ndarray, round_: int) -> list[Tree]:
        trees: list[Tree] = []
        while len(trees) < len(shapes):
            self._grower.start(Batch(round_, len(trees)), self._scale)
            batch = shapes[len(trees) : len(trees) + len(self._grower.keys)]
            forest = pack(batch)
            size = self._routed.set_size
            sets = np.concatenate([set_table(t.categories, len(t.nodes), size) for t in batch])
            own, sums = np.split(sums, [len(forest.nodes)])
            found = _ShapeSums(forest.nodes, forest.roots, left_children(forest), sets, own.copy())
            _sum_into_parents(found.lefts, found.sums)
            self._grower.set_roots(found.sums[forest.roots[:-1]])
            self._grower.grow(RowSteps(_evaluate_splits), found)
            grown = self._grower.finish(self._weigh)
            self._check_leaves(grown, round_)
            trees += grown.trees
        return trees

    def _weigh(self, digits: DigitSearch, grown: GrownTrees) -> np.ndarray:
        trees = Shapes(pack(grown.trees), np.array(self._grower.keys, np.uint64))
        query = messages.WeighRoutedResiduals(digits, trees, self._scale, nbytes=digits.nbytes)
        return self._backend.ask(query)


def corrected(sums: np.ndarray, change: np.ndarray, count_bits: int) -> np.ndarray:
    """A leaf keeps half of its hessian, and the count of its rows in the sums' low bits."""
    change = np.column_stack([change[:, 0], np.maximum(change[:, 1], -(sums[:, 1] // 2))])
    periods = [2**count_bits - 1, 2**count_bits] if count_bits else [1, 1]
    return sums + change - np.fmod(change, periods)


class _ShapeSums(NamedTuple):
    """By the shapes' nodes, end to end. A growing node's `place` is its position here."""

    tests: np.ndarray
    roots: np.ndarray
    lefts: np.ndarray
    sets: np.ndarray
    sums: np.ndarray


@lean_kernel
def _sum_into_parents(lefts: np.ndarray, sums: np.ndarray) -> None:
    for node in range(len(lefts) - 1, -1, -1):
        if lefts[node]:
            for lane in range(2):
                sums[node, lane] = sums[lefts[node], lane] + sums[lefts[node] + 1, lane]


@inner_kernel
def _evaluate_splits(growth: Growth, rules: SplitRules, shapes: _ShapeSums) -> None:
    """Each node's one candidate, searched as a histogram whose only bin is the left child."""
    for slot in range(growth.counts[0]["open"]):
        node, best, sums = growth.level[slot], growth.best[slot], shapes.sums
        place = shapes.roots[slot] if node["parent"] < 0 else shapes.lefts[node["place"]] + slot % 2
        growth.state[node["id"]]["place"] = place
        test, start = shapes.tests[place], shapes.lefts[place] + 0  # as int64
        if start and search.can_split(node["hess"], rules.penalty):
            feature = test["feature"]
            if search.is_regularised(rules, feature):
                found = search.best_regularised_position(sums, start, start + 1, node, rules)
            else:
                found = best_threshold(sums, start, start + 1, False, feature, node, rules, best)
            if found.gain > 0:
                search.keep(best, found, feature, test["threshold"])
                best["default_left"], best["categorical"] = (
                    test["default_left"],
                    test["categorical"],
                )
                for at in range(shapes.sets.shape[1]):
                    growth.best_sets[slot, at] = shapes.sets[place, at]
