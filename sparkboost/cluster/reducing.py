"""How the shards' answers become one, by the route that suits their size.

Few bytes go straight to the driver, since any other route costs a shuffle. Many are summed in
stripes: each reducer adds up one range of bins from all shards, and the driver reads each bin
once. What cannot be cut, such as sketches, goes through a `treeAggregate`.
"""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any

from pyspark import RDD, SparkContext

from sparkboost.cluster.blocks import merge_all
from sparkboost.cluster.thin_jobs import ThinJobs
from sparkboost.core.backend import Query
from sparkboost.worker import tasks
from sparkboost.worker.outcome import Outcome, combine, rejoin

Serve = Callable[[Iterable[str]], Iterator[Outcome]]

_DIRECT_BYTES = 64 * 2**20  # more than this is merged on the executors before the driver sees it
_STRIPE_BYTES = 16 * 2**20  # what one reducer reads


class Reducer:
    def __init__(self, context: SparkContext, shards: int, result_bytes: int) -> None:
        self._jobs, self._shards = ThinJobs(context), shards
        self._budget = min(_DIRECT_BYTES, result_bytes // 2)

    def run(self, tokens: RDD, serve: Serve, queries: list[Query[Any]]) -> Outcome:
        merge = partial(combine, [query.merge for query in queries])
        nbytes = sum(query.nbytes for query in queries)
        if self._shards * nbytes <= self._budget:
            results = self._jobs.collect(tokens, partial(tasks.packed, serve))
            return reduce(merge, map(pickle.loads, results))
        uncut_bytes = sum(query.nbytes for query in queries if query.axis is None)
        outcomes = tokens.mapPartitions(serve)
        if self._shards * uncut_bytes <= self._budget:
            axes = [query.axis for query in queries]
            count = min(math.ceil(self._shards * nbytes / _STRIPE_BYTES), self._shards)
            stripes = outcomes.flatMap(partial(tasks.stripes, axes, count)).partitionBy(count, int)
            sums = stripes.values().mapPartitions(partial(tasks.merged, merge)).collect()
            if (whole := rejoin(list(map(pickle.loads, sums)), axes)) is not None:
                return whole
        depth = math.ceil(math.log(self._shards, max(self._budget // nbytes, 2)))
        return merge_all(outcomes, merge, max(depth, 2))
