"""Which executor holds each shard, and where a shard should go when it is built again."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial, reduce

from pyspark import RDD, SparkContext, StorageLevel

from sparkboost.cluster.placement import Building, Placement
from sparkboost.cluster.plan import Plan
from sparkboost.cluster.records import Records
from sparkboost.cluster.reducing import Reducer, Serve
from sparkboost.core.shards.backend import Queries
from sparkboost.spark_internals import cached_at, live_executors, product_values, tokens_at
from sparkboost.worker import tasks
from sparkboost.worker.results import TaskResult, combine
from sparkboost.worker.serving import Token
from sparkboost.worker.store import ScratchFullError

logger = logging.getLogger("sparkboost")

_SECONDS_BETWEEN_LOOKS = 10.0
_RELEASE_ATTEMPTS, _RELEASE_SECONDS = 3, 20.0  # none begins later than that


@dataclass(frozen=True)
class _Home:
    place: str | None  # as the scheduler names the executor; None if Spark would not say
    identity: str  # as its own tasks know it
    marks: RDD  # its cached partition there keeps dynamic allocation from releasing the executor


class RddPlacement(Placement):
    def __init__(self, context: SparkContext, plan: Plan) -> None:
        self._context, self._count, self._result_bytes = context, plan.shards, plan.result_bytes
        self._reducer = Reducer(context, plan.result_bytes)
        self._full_places: set[str | None] = set()
        self._homes: dict[int, _Home] = {}
        self._cores = live_executors(context)
        self._all_tokens: tuple[RDD, int] | None = None
        self._offered: set[str] = set()
        self._last_look = -_SECONDS_BETWEEN_LOOKS

    def ask(self, shards: Collection[int], serve: Serve, queries: Queries) -> TaskResult:
        if len(shards) < self._count:
            return self._reducer.run(*self._tokens(shards), serve, queries)
        self._all_tokens = self._all_tokens or self._tokens(shards)
        return self._reducer.run(*self._all_tokens, serve, queries)

    def _tokens(self, shards: Collection[int]) -> tuple[RDD, int]:
        """One for each executor that holds some of these shards, and their number."""
        groups: dict[tuple[str, str], list[int]] = defaultdict(list)
        tokens: list[tuple[str, str | None]] = []
        for shard in sorted(shards):
            home = self._homes[shard]
            if home.place in self._cores:
                groups[home.place, home.identity].append(shard)
            else:
                tokens.append((Token([shard], None, self._most_cores).text(), home.place))
        for (place, identity), own in groups.items():
            tokens.append((Token(own, identity, self._cores[place]).text(), place))
        return tokens_at(self._context, tokens), len(tokens)

    @property
    def _most_cores(self) -> int:
        return max(self._cores.values(), default=self._context.defaultParallelism)

    def build(self, inputs: Records, building: Building, queries: Queries) -> TaskResult:
        """Shards that find their executor's disks full go to another, while there is one."""
        assert isinstance(inputs, RDD)
        total, refusals = TaskResult(), 0
        avoided = {self._homes[shard].place for shard in building.leaving}
        while True:
            result = self._try_to_build(inputs, building, queries, avoided | self._full_places)
            total, refusals = combine(queries, total, replace(result, error=None)), refusals + 1
            others = isinstance(result.error, ScratchFullError) and live_executors(self._context)
            if not others or others.keys() <= self._full_places or refusals > 2 * len(others):
                return replace(total, error=result.error)
            shards = [shard for shard in building.shards if shard not in result.homes]
            logger.warning("Moving %d shards from executors whose disks are full.", len(shards))
            self.moves_from_full_disks += len(shards)
            building = replace(building, shards=shards)

    def _try_to_build(
        self, inputs: RDD, building: Building, queries: Queries, avoided: Collection[str | None]
    ) -> TaskResult:
        plan, shards = self._context.broadcast(building.plan), building.shards
        built = inputs.mapPartitionsWithIndex(building.task(plan, self._most_cores))
        # Persisted so that the block manager can say where each task ran, however full its memory.
        built.persist(StorageLevel.MEMORY_AND_DISK)
        nbytes = max(sum(query.nbytes for query in queries), 1)
        at_once = max(self._result_bytes // 4 // nbytes, 1)
        result = TaskResult()
        try:
            placed, parts = built, shards
            if avoided or not building.stays_by_blocks:
                placed, parts = self._spread(built, shards, avoided)
            for first in range(0, len(parts), at_once):
                results = self._context.runJob(placed, list, parts[first : first + at_once])
                result = reduce(partial(combine, queries), results, result)
            if isinstance(result.error, ScratchFullError):
                self._full_places.update(cached_at(built, sorted({*shards} - {*result.homes})))
            self._record(built, result.homes)
        except BaseException:
            built.unpersist()
            raise
        finally:
            plan.destroy()
        return result

    def _record(self, built: RDD, identities: dict[int, str]) -> None:
        """Note where these shards were built: where their partitions of `built` are cached."""
        before, shards = {built, *(home.marks for home in self._homes.values())}, list(identities)
        for shard, place in zip(shards, cached_at(built, shards), strict=True):
            self._homes[shard] = _Home(place, identities[shard], built)
        self._cores, self._all_tokens = live_executors(self._context), None
        for marks in before - {home.marks for home in self._homes.values()}:
            marks.unpersist()

    def release(self, fits: list[str]) -> None:
        """On every executor, since moves leave copies behind."""
        for marks in {home.marks for home in self._homes.values()}:
            marks.unpersist()
        places: Collection[str | None] = live_executors(self._context) or [None]
        holders = {
            home.identity: home.place for home in self._homes.values() if home.place in places
        }
        began = time.monotonic()
        for _ in range(_RELEASE_ATTEMPTS):
            tokens = tokens_at(self._context, [("", place) for place in places])
            for identity in tokens.mapPartitions(partial(tasks.release, fits)).collect():
                holders.pop(identity, None)
            # A cancelled task keeps its slot for seconds, in which Spark sends ours elsewhere.
            if not (places := set(holders.values())) or time.monotonic() - began > _RELEASE_SECONDS:
                break

    def homeless(self, shards: Collection[int]) -> list[int]:
        alive = live_executors(self._context)
        return [shard for shard in shards if self._homes[shard].place not in alive]

    def _spread(
        self, built: RDD, shards: list[int], avoided: Collection[str | None]
    ) -> tuple[RDD, list[int]]:
        """An RDD and its partitions, which compute these of `built` on the emptiest executors.

        Left alone, Spark would build a shard beside its cached blocks, which may be on the very
        executor that was too busy to serve it.
        """
        cores = live_executors(self._context)
        executors = [place for place in cores if place not in avoided] or list(cores)
        if not executors:
            return built, shards
        places = {shard: home.place for shard, home in self._homes.items()}
        homes = [places.pop(shard, None) for shard in shards]
        load, targets, partitions = Counter(places.values()), list[str](), []
        for shard, home in zip(shards, homes, strict=True):
            *_, target = min(
                (load[place] / cores[place], place != home, place) for place in executors
            )
            load[target] += 1
            if target not in targets:
                targets.append(target)
            partitions.append(targets.index(target) * self._count + shard)
        tokens = tokens_at(self._context, [("", target) for target in targets])
        return product_values(tokens, built), partitions

    def surplus(self) -> list[int]:
        """An executor is offered shards only once, so a fit cannot spend its time moving them."""
        if time.monotonic() - self._last_look < _SECONDS_BETWEEN_LOOKS:
            return []
        self._last_look, cores = time.monotonic(), live_executors(self._context)
        newcomers = sorted(cores.keys() - self._offered)
        self._offered.update(newcomers)
        load, moving = Counter(home.place for home in self._homes.values()), []

        def turns(place: str, more: int = 0) -> int:
            return -(-(load[place] + more) // cores[place])

        for shard, home in self._homes.items() if newcomers else ():
            target = min(newcomers, key=lambda place: turns(place, 1))
            if home.place in cores and turns(home.place) > turns(target, 1):
                load.update({home.place: -1, target: 1})
                moving.append(shard)
        return moving
