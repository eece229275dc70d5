"""Where a fit runs, and on how many shards."""

import logging
import math
from dataclasses import dataclass
from enum import Enum

from sparkboost.cluster.resources import EXPECTED_CORES, MIB, Resources
from sparkboost.core.config import Config
from sparkboost.core.errors import InputError
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.methods import selection
from sparkboost.core.shards.backend import Threads
from sparkboost.worker.batches.reading import InputSummary

logger = logging.getLogger("sparkboost")

# `auto` trains in one place only up to this many bytes of blocks.
SINGLE_PLACE_BYTES = 512 * MIB
SINGLE_TASK_BYTES = 48 * MIB  # what fits the default memory overhead of a YARN container
_SINGLE_TASK_COPIES = 3  # the blocks, and the shards twice while they are built

# In seconds. The kernels and a job are rounded from docs/performance.md; the others are assumed.
_LEVEL_PER_BYTE = 0.2e-9  # of blocks, for one tree on one core
_LOAD_PER_BYTE = 10e-9  # for one task to fetch the blocks
_JOB, _JOB_PER_EXECUTOR = 0.03, 0.0005

_MOST_SHARING = 8  # fits on one set of shards; the driver holds each one's histograms
_MOST_TASKS = 64  # of one job that trains a model in each
_MOST_COLUMN_SHARDS = 32  # each of them reads all blocks

# Sizes of a shard's blocks.
_SMALL_SHARD_BYTES = 16 * MIB  # below this, another shard costs more than it saves
_GROWTH_SHARD_BYTES = 256 * MIB  # dynamic allocation is asked for a core for this much data
_LARGEST_SHARD_BYTES = 2048 * MIB
_FEW_SHARDS = 4  # so many partitions are kept as they are, however small, to save a shuffle

# What a container holds beside the heap and the shards. benchmarks/footprint.py measures it.
_JVM_BYTES = 400 * MIB
_PYTHON_BYTES = 550 * MIB  # for each core
_HARMLESS_BYTES = 128 * MIB  # with fewer blocks, an executor's unused heap makes up for any lack


class Place(Enum):
    EXECUTORS = "distributed over {} shards"
    DRIVER = "single, in the driver"
    ONE_TASK = "single, in one task"


@dataclass(frozen=True)
class Plan:
    place: Place
    shards: int
    threads: int  # of the process that runs the boosting loop
    result_bytes: int  # what one job may return to the driver
    always_shuffle: bool  # `approx` depends on which rows share a shard, in either execution
    mapped_bytes: float = math.inf  # of an executor's shards; the rest is read on every pass
    executor_cores: int = 1

    @property
    def views_at_once(self) -> int:
        """Few rows leave some of the driver's threads free, for fits that see them differently."""
        return max(self.threads // self.shards, 1) if self.place is Place.DRIVER else 1


def choose_plan(
    resources: Resources,
    summary: InputSummary,
    schema: FeatureSchema,
    config: Config,
    execution: str,
    num_shards: int | None,
    checkpoint_interval: int | None = None,
) -> Plan:
    statistics = summary.statistics
    has_fixed_shards = config.tree_method in selection.SHARDING_DEPENDENT_METHODS
    rows = statistics.training_rows + statistics.held_out_rows
    more_outputs = 28 * rows * (config.num_outputs - 1)  # margins, gradients, row order
    copies = 3 if config.tree_method in selection.SORTING_METHODS else 1
    encoded = 4 * rows * len(schema.target_encoded) * (config.num_outputs + 1)
    nbytes = copies * (statistics.nbytes + encoded) + more_outputs
    shards = num_shards or shards_for(resources, summary, nbytes)
    if selection.shards_hold_columns(config, schema, statistics):
        shards = num_shards or min(resources.cores, _MOST_COLUMN_SHARDS)
        shards = min(shards, max(len(statistics.features), 1))

    place, threads, is_single = Place.DRIVER, resources.driver_cores, nbytes <= SINGLE_PLACE_BYTES
    if not resources.is_local:
        place, threads = Place.ONE_TASK, resources.executor_cores
        loads = math.ceil(config.max_iter / (checkpoint_interval or config.max_iter))
        level_bytes = copies * statistics.nbytes * config.trees_per_round
        is_single &= _fits_one_task(resources, nbytes) and _is_faster_in_one_task(
            resources, config, shards, level_bytes, loads * statistics.nbytes
        )
    if execution == "distributed" or (execution == "auto" and not is_single):
        place, threads = Place.EXECUTORS, resources.driver_cores
        _warn_if_overhead_is_low(resources, nbytes, shards)
        _check_sample(resources, config, statistics.training_rows, nbytes / rows)
    elif num_shards is None and not has_fixed_shards:
        shards = Threads(threads).worth_using(statistics.cells, config).count
    mapped_bytes = max(_spare_bytes(resources), resources.executor_cores * 2 * _SMALL_SHARD_BYTES)
    limits = (resources.result_bytes, has_fixed_shards, mapped_bytes, resources.executor_cores)
    return Plan(place, shards, threads, *limits)


def fits_at_once(resources: Resources, summary: InputSummary, config: Config, plan: Plan) -> int:
    """How many fits like this one may run together."""
    statistics = summary.statistics
    if plan.place is Place.ONE_TASK:
        is_small = _fits_one_task(resources, statistics.nbytes)  # not so if `single` was asked for
        return min(resources.cores, _MOST_TASKS) if is_small else 1
    if config.tree_method in selection.SORTING_METHODS:
        return 1
    rows = statistics.training_rows + statistics.held_out_rows
    # Margins twice while they are built, gradients, and the order of rows in each growing tree.
    each = rows * (32 * config.num_outputs + 4 * min(config.trees_per_round, 32) + 4)
    room: float = max(3 * statistics.nbytes, SINGLE_PLACE_BYTES)
    if plan.place is Place.EXECUTORS:
        # A shard is in memory twice while it is built.
        spare = _spare_bytes(resources) * resources.cores / resources.executor_cores / 2
        room = min(room, max(spare - statistics.nbytes, resources.cores * _SMALL_SHARD_BYTES))
    most = min(1 + int(room // each), _MOST_SHARING)
    if config.tree_method == "sampled":
        sent = _sample_bytes(config, statistics.training_rows, statistics.nbytes / rows)
        most = min(most, int(resources.result_bytes // sent))
    return max(most, 1)


def _fits_one_task(resources: Resources, nbytes: int) -> bool:
    """Within one core's share of the memory, since a tuner may run a fit on each."""
    share = _spare_bytes(resources) / resources.executor_cores
    return nbytes <= max(share / _SINGLE_TASK_COPIES, SINGLE_TASK_BYTES)


def _is_faster_in_one_task(
    resources: Resources, config: Config, shards: int, level_bytes: int, loaded_bytes: int
) -> bool:
    """One task has an executor's cores and no jobs, but loads all blocks for each checkpoint."""
    depth = config.max_depth or config.leaf_limit.bit_length()
    is_sampled = config.tree_method == "sampled"
    levels, jobs_a_round = (depth / 4, 1 / config.rounds_per_job) if is_sampled else (depth, depth)
    work = config.max_iter * levels * level_bytes * _LEVEL_PER_BYTE
    cores = min(resources.most_cores, shards)
    job = _JOB + _JOB_PER_EXECUTOR * cores / resources.executor_cores
    distributed = work / cores + config.max_iter * jobs_a_round * job
    return work / resources.executor_cores + loaded_bytes * _LOAD_PER_BYTE <= distributed


def _sample_bytes(config: Config, rows: int, row_bytes: float) -> float:
    """The shards send somewhat more than the sample."""
    return 2 * min(config.sample_bytes, min(config.sample_rows, rows) * row_bytes)


def _check_sample(resources: Resources, config: Config, rows: int, row_bytes: float) -> None:
    needed = _sample_bytes(config, rows, row_bytes)
    if config.tree_method == "sampled" and needed > resources.result_bytes:
        raise InputError(
            f"sampleRows={config.sample_rows:,} may send {needed / MIB:,.0f} MiB to the driver in "
            f"one job, and spark.driver.maxResultSize is {resources.result_bytes / MIB:,.1f} MiB. "
            f"Raise that, or lower sampleRows to {resources.result_bytes / 2 // row_bytes:,.0f}."
        )


def least_overhead(executor_cores: int) -> int:
    """The bytes beside the heap that an executor needs before it holds any shard."""
    return _JVM_BYTES + executor_cores * _PYTHON_BYTES


def _spare_bytes(resources: Resources) -> float:
    return resources.overhead - least_overhead(resources.executor_cores)


def shards_for(resources: Resources, summary: InputSummary, held_bytes: int) -> int:
    """About one for each core, or several where an executor could not build such large ones."""
    nbytes, cores = summary.statistics.nbytes, resources.cores
    partitions = min(len(summary.partition_rows), _FEW_SHARDS)
    expected = max(cores, min(resources.most_cores, EXPECTED_CORES))
    useful = min(expected, max(min(partitions, cores), math.ceil(nbytes / _SMALL_SHARD_BYTES)))
    grown = min(resources.most_cores, math.ceil(nbytes / _GROWTH_SHARD_BYTES))
    # While a shard is built, it is in memory twice.
    room = _spare_bytes(resources) / resources.executor_cores / 2
    least = math.ceil(held_bytes / min(max(room, 2 * _SMALL_SHARD_BYTES), _LARGEST_SHARD_BYTES))
    return max(useful, grown, least if least <= cores else -(-least // cores) * cores)


def _warn_if_overhead_is_low(resources: Resources, nbytes: int, shards: int) -> None:
    cores = resources.executor_cores
    on_each = nbytes * min(cores / resources.cores, 1)
    building = 2 * min(cores, shards) * nbytes / shards
    if (lack := building - _spare_bytes(resources)) > 0 and on_each > _HARMLESS_BYTES:
        logger.warning(
            "Executors of %d cores have %d MiB of memory overhead, which is too little for Python "
            "on this data, so the cluster may kill them. Ask for "
            "spark.executor.memoryOverhead=%dm, or for %dm to keep every shard in memory.",
            cores,
            resources.overhead // MIB,
            math.ceil((resources.overhead + lack) / MIB),
            math.ceil((resources.overhead + lack + max(on_each - building, 0)) / MIB),
        )
