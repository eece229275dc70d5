"""Which executor holds each shard, and where a shard should go when it is built again.

Spark's scheduler takes a place as a preference, so nothing here decides what a fit computes.
"""

import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pyspark import RDD, SparkContext
from pyspark.serializers import UTF8Deserializer

from sparkboost.cluster.resources import live_slots

_SECONDS_BETWEEN_LOOKS = 10.0


def live_executors(context: SparkContext) -> list[str]:
    """As the scheduler names their places. There are none under a local master."""
    summaries = context._jsc.sc().statusStore().executorList(True)
    places = []
    for summary in map(summaries.apply, range(summaries.size())):
        if (name := summary.id()) != "driver":
            host = re.sub(r":\d+$", "", summary.hostPort())
            places.append(f"executor_{host}_{name}")
    return sorted(places)


def tokens_at(context: SparkContext, places: Sequence[str | None]) -> RDD:
    """Partition i holds the text of i and prefers places[i]. It has no lineage to send."""
    jvm: Any = context._jvm
    as_seq = jvm.PythonUtils.toSeq
    tokens = [
        jvm.scala.Tuple2(str(index), as_seq([place] if place else []))
        for index, place in enumerate(places)
    ]
    tag = context._jsc.emptyRDD().classTag()  # of Object
    placed = context._jsc.sc().makeRDD(as_seq(tokens), tag)
    return RDD(placed.toJavaRDD(), context, UTF8Deserializer())


class Placement:
    def __init__(self, context: SparkContext, count: int) -> None:
        self._context = context
        self._places: list[str | None] = [None] * count
        self._tokens: RDD | None = None
        self._known_executors: set[str] = set()
        self._last_look = -_SECONDS_BETWEEN_LOOKS

    def tokens(self) -> RDD:
        """One for each shard, which prefers the shard's executor."""
        if self._tokens is None:
            self._tokens = tokens_at(self._context, self._places)
        return self._tokens

    def record(self, built: RDD, shards: list[int]) -> None:
        """Note where each shard was built: where its partition of `built` is cached."""
        jvm: Any = self._context._jvm
        storage, gateway = jvm.org.apache.spark.storage, self._context._gateway
        assert gateway is not None
        blocks = gateway.new_array(storage.BlockId, len(shards))
        for position, shard in enumerate(shards):
            blocks[position] = storage.RDDBlockId(built.id(), shard)
        # On some versions of Spark, Py4J cannot call the methods of SparkEnv itself.
        found = storage.BlockManager.blockIdsToLocations(
            blocks, self._context._jsc.sc().env(), None
        )
        for shard, holders in zip(shards, map(found.apply, blocks), strict=True):
            self._places[shard] = None if holders.isEmpty() else holders.head()
        self._tokens = None

    def spread(self, built: RDD, shards: list[int]) -> tuple[RDD, list[int]]:
        """An RDD and its partitions, which compute these of `built` on the emptiest executors.

        Left alone, Spark would build a shard beside its cached blocks, which may be on the very
        executor that was too busy to serve it.
        """
        executors = live_executors(self._context)
        if not executors:
            return built, shards
        homeless = set(shards)
        load = Counter(place for shard, place in enumerate(self._places) if shard not in homeless)
        targets: list[str] = []
        partitions = []
        for shard in shards:
            home = self._places[shard]
            *_, target = min((load[place], place != home, place) for place in executors)
            load[target] += 1
            if target not in targets:
                targets.append(target)
            partitions.append(targets.index(target) * len(self._places) + shard)
        # A product prefers the places of its factors, before those of their ancestors.
        product = tokens_at(self._context, targets)._jrdd.cartesian(built._jrdd).values()
        return RDD(product, self._context, built._jrdd_deserializer), partitions

    def rebalance(self) -> int:
        """Send shards that wait for a slot to new executors, and return their number.

        Their next tasks find them missing there, and so they are built there. An executor is
        offered shards only once, so a fit cannot spend its time moving them.
        """
        if time.monotonic() - self._last_look < _SECONDS_BETWEEN_LOOKS:
            return 0
        self._last_look = time.monotonic()
        executors = live_executors(self._context)
        newcomers = [place for place in executors if place not in self._known_executors]
        if not newcomers:
            return 0
        self._known_executors.update(newcomers)
        slots = live_slots(self._context) // len(executors)
        load, moved = Counter(self._places), 0
        for shard, place in enumerate(self._places):
            target = min(newcomers, key=load.__getitem__)
            if place is not None and load[place] > max(slots, load[target] + 1):
                load.update({place: -1, target: 1})
                self._places[shard], self._tokens, moved = target, None, moved + 1
        return moved
