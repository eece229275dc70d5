"""Everything that decides the trees, with XGBoost's defaults."""

from dataclasses import dataclass, field, replace

import numpy as np

from sparkboost.core.data.hashing import key_of
from sparkboost.core.losses.fixed_point import Scale
from sparkboost.core.losses.metrics import Metric
from sparkboost.core.losses.objectives import Objective
from sparkboost.core.losses.prediction_kinds import PredictionKind, kind_of
from sparkboost.core.splits.search import MIN_GAIN, Penalty, SetRules, SplitRules

MAX_LEAVES = 2**20
MAX_MODEL_NODES = 10_000_000  # saved, that is half a gigabyte
MAX_CLASSES = 10_000
MAX_TARGETS = 256  # each keeps a sample of its labels, which every partition sends
MAX_QUANTILES = 100
MAX_FEATURES = 2**25
MAX_SET_CATEGORIES = 2**16 - 1  # each has a bin, and so has the missing value
MOST_UNSMOOTHED_SETS = 64  # categories of a feature that goes by sets alone
MAX_SAMPLE_ROWS = 2_000_000  # so that a sample passes Spark's default limit on a job's results
_STEPS_A_JOB, _MOST_ROUNDS_A_JOB = 0.5, 8  # docs/performance.md has the measurements
_LEAVES_A_JOB = 2**16


@dataclass(frozen=True)
class Config:
    objective: Objective
    num_outputs: int = 1
    targets: tuple[str, ...] = ()  # the name of each output, if each has labels of its own
    metrics: tuple[Metric, ...] = ()  # the last one decides early stopping
    max_iter: int = 100
    step_size: float = 0.3
    max_depth: int = 6  # 0 is no limit
    max_leaves: int = 0  # 0 is no limit but MAX_LEAVES
    grow_policy: str = "depthwise"
    max_bins: int = 256
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    gamma: float = 0.0
    min_child_weight: float = 1.0
    min_instances_per_node: int = 1
    cat_smooth: float | None = None  # None is by the number of categories
    cat_l2: float = 0.0
    min_data_per_group: int = 0
    min_category_rows: int = 2
    max_delta_step: float | None = None  # None and 0 are no limit
    subsampling_rate: float = 1.0
    sampling_method: str = "uniform"
    colsample_by_tree: float = 1.0
    colsample_by_level: float = 1.0
    colsample_by_node: float = 1.0
    random_thresholds: int = 0  # 0 tries all
    num_parallel_trees: int = 1
    early_stopping_rounds: int | None = None
    base_score: float | None = None
    seed: int = 0
    tree_method: str = "hist"
    split_proposal: str = "global"
    sample_rows: int = 100_000
    trees_per_job: int | None = None
    monotone: dict[int, int] = field(default_factory=dict)  # feature -> -1 or 1
    interactions: tuple[tuple[int, ...], ...] = ()
    max_memory_in_mb: int = 64
    # `training.scales` fits these to the data.
    min_gain: float = MIN_GAIN
    label_unit: float = 1.0
    # For targets of different sizes, each one's unit as a share of that. Gradients or residuals
    # are divided by it, so that all targets keep the same bits in the integer sums.
    target_units: tuple[float, ...] = ()
    count_bits: int = 0  # of `row_counts`; 0 when nothing counts rows
    # The features that the three category settings apply to, each with its smoothing.
    regularised_sets: dict[int, float] = field(default_factory=dict)
    halved_sets: tuple[int, ...] = ()  # the features that have two codes for each category
    sources: tuple[int, ...] = ()  # the column behind each derived feature: the last features

    @property
    def kind(self) -> PredictionKind:
        return kind_of(self.objective, self.num_outputs, self.targets)

    @property
    def has_many_classes(self) -> bool:
        return self.objective.link == "softmax"

    @property
    def samples_rows(self) -> bool:
        return self.subsampling_rate < 1

    @property
    def samples_by_gradient(self) -> bool:
        return self.sampling_method == "gradient_based"

    @property
    def draws_rows(self) -> bool:
        """Whether anything is decided by a row's own random draw."""
        return self.samples_rows or self.tree_method == "sampled"

    @property
    def sample_bytes(self) -> int:
        """The most that the sample of `sampled` may hold. Wide rows reach it first."""
        return max(256 * self.sample_rows, 64 * 2**20)

    @property
    def pass_bytes(self) -> int:
        """The most that one shard may build and send in one pass."""
        return self.max_memory_in_mb * 2**20

    @property
    def leaf_limit(self) -> int:
        by_depth = 2**self.max_depth if self.max_depth else MAX_LEAVES
        return min(self.max_leaves or MAX_LEAVES, by_depth, MAX_LEAVES)

    @property
    def trees_per_round(self) -> int:
        return self.num_outputs * self.num_parallel_trees

    @property
    def rounds_per_job(self) -> int:
        """Of `sampled`. A leaf that the sample misses takes each step at the first gradients."""
        if self.objective.leaf_quantile is not None:
            return 1
        by_size = _LEAVES_A_JOB // (self.trees_per_round * self.leaf_limit)
        by_step = int(_STEPS_A_JOB / self.step_size + 0.5)
        return self.trees_per_job or max(min(by_step, by_size, _MOST_ROUNDS_A_JOB), 1)

    @property
    def leaf_shrinkage(self) -> float:
        """Parallel trees are averaged."""
        return self.step_size / self.num_parallel_trees

    def with_passes_within(self, mebibytes: int) -> "Config":
        return replace(self, max_memory_in_mb=min(self.max_memory_in_mb, mebibytes))

    def penalty(self, scale: Scale) -> Penalty:
        return Penalty(
            float(self.reg_alpha),
            float(self.reg_lambda),
            float(self.max_delta_step or "inf"),
            bool(self.max_delta_step or self.monotone),
            # A refitted leaf escapes the penalties, so they must not bar a split for its size.
            self.objective.leaf_quantile is not None,
            float(self.min_child_weight),
            scale.grad_unit,
            scale.hess_unit,
            self.count_bits,
            self.min_instances_per_node if self.min_instances_per_node > 1 else 0,
        )

    def split_rules(self, scale: Scale) -> SplitRules:
        """They allow every feature."""
        penalty = self.penalty(scale)
        smoothing = np.full(max(self.regularised_sets, default=-1) + 1, -1.0)
        smoothing[list(self.regularised_sets)] = list(self.regularised_sets.values())
        least_rows = max(penalty.least_rows, self.min_data_per_group)
        stricter = penalty._replace(l2=penalty.l2 + self.cat_l2, least_rows=least_rows)
        monotone = np.zeros(max(self.monotone, default=-1) + 1, np.int8)
        monotone[list(self.monotone)] = list(self.monotone.values())
        is_halved = np.isin(np.arange(max(self.halved_sets, default=-1) + 1), self.halved_sets)
        sets = SetRules(smoothing, stricter, self.min_data_per_group, is_halved)
        return SplitRules(
            penalty, sets, np.zeros((0, 0), np.uint8), monotone, self.random_thresholds
        )

    def tree_keys(self, round_: int, places: range) -> list[int]:
        """A tree's key decides its rows, its columns and its random thresholds."""
        return [int(key_of(self.seed, round_, place)) for place in places]
