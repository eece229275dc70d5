"""Every parameter, once. `make generate` writes the Param classes and the reference from these."""

import math
import re
from dataclasses import dataclass
from typing import Any

from sparkboost.core.config import (
    MAX_LEAVES,
    MAX_SAMPLE_ROWS,
    MAX_SET_CATEGORIES,
    MOST_UNSMOOTHED_SETS,
    Config,
)
from sparkboost.core.errors import InputError
from sparkboost.core.losses.objectives import BUILT_IN, parameter_names
from sparkboost.core.losses.survival import DISTRIBUTIONS
from sparkboost.core.training.calibration import METHODS
from sparkboost.ml.params import kinds
from sparkboost.ml.params.kinds import Kind

EVERY, CLASSIFIER, REGRESSOR, RANKER = "Common", "Classifier", "Regressor", "Ranker"


@dataclass(frozen=True)
class Declaration:
    name: str
    kind: Kind
    doc: str
    default: Any = None  # None is unset
    xgboost: tuple[str, ...] = ()  # XGBoost's names for it
    field: str | None = None  # the `Config` field that takes the value as it is
    stages: tuple[str, ...] = (EVERY,)
    scoring: bool = False  # also has a meaning, and a setter, on a model
    rival: str | None = None  # the parameter that its setter unsets

    def convert(self, value: Any) -> Any:
        try:
            return self.kind.convert(value)
        except (TypeError, OverflowError):
            raise self._refusal(value) from None

    def check(self, value: Any) -> None:
        if not self.kind.allows(self.convert(value)):
            raise self._refusal(value)

    def _refusal(self, value: Any) -> InputError:
        return InputError(f"{self.name} is {value!r}, but must be {self.kind.wording}.")


def _column(
    name: str, doc: str, default: str | None = None, stage: str = EVERY, **more: Any
) -> Declaration:
    more.setdefault("scoring", True)
    return Declaration(name, kinds.COLUMN, doc, default, stages=(stage,), **more)


def _setting(name: str, kind: Kind, doc: str, *xgboost: str) -> Declaration:
    """A parameter that goes straight to the `Config` field of its name in snake case."""
    field = re.sub("([A-Z]+)", r"_\1", name).lower()
    return Declaration(name, kind, doc, getattr(Config, field), xgboost, field)


def _of_loss(name: str, kind: Kind, doc: str, xgboost: str) -> Declaration:
    """A regressor's parameter that a loss's constructor takes, under XGBoost's name."""
    loss = next(loss for loss in BUILT_IN.values() if xgboost in parameter_names(loss))
    return Declaration(name, kind, doc, getattr(loss, xgboost), (xgboost,), stages=(REGRESSOR,))


_COLUMNS = [
    _column(
        "featuresCol",
        "A column of vectors (dense, sparse or mixed) or of arrays of numbers.",
        "features",
    ),
    Declaration(
        "featuresCols",
        kinds.COLUMNS,
        "Columns to use instead of featuresCol: numbers, booleans, dates, timestamps, strings, "
        "which are categories, vectors, arrays of numbers, structs and their fields. Null is "
        "missing.",
        scoring=True,
    ),
    Declaration(
        "categoricalCols",
        kinds.COLUMNS,
        "Those of featuresCols whose whole numbers are ids, and so categories. All 64 bits count.",
    ),
    _column(
        "labelCol", "The label. A classifier's labels are strings, or 0, 1, 2 and so on.", "label"
    ),
    Declaration(
        "labelCols",
        kinds.TARGETS,
        "Instead of labelCol: several targets, or for a classifier several labels of 0 and 1. "
        "Each output column is then a vector with an entry for each.",
        stages=(CLASSIFIER, REGRESSOR),
        scoring=True,
    ),
    _column(
        "censorCol",
        "For survival:aft: 1 if the event was seen at the label's time, and 0 if it came later. "
        "Unset, it is the column censor.",
        stage=REGRESSOR,
    ),
    _column("weightCol", "Row weights, of 0 or more. A query weighs the mean of its rows."),
    _column(
        "validationIndicatorCol",
        "A boolean that is true for the rows that are only evaluated, not trained on.",
        scoring=False,
    ),
    _column(
        "timeCol",
        "A date, timestamp or number that orders the rows. validationFraction then takes the "
        "latest rows, and target statistics see earlier rows only. It is a feature only if "
        "named as one.",
        scoring=False,
    ),
    _column(
        "baseMarginCol",
        "An offset on the margin scale, in training and scoring. A fit adds an intercept to it. "
        "With many classes it is a vector or array with one offset for each.",
    ),
    _column(
        "exposureCol",
        "Instead of baseMarginCol, under the log link: how long or how much each row was exposed, "
        "above 0. Predictions are in proportion to it.",
        stage=REGRESSOR,
    ),
    _column(
        "groupCol", "The query id, of any atomic type.", "group", xgboost=("qid_col",), stage=RANKER
    ),
    _column("predictionCol", "Output: the class, value or score.", "prediction"),
    _column(
        "predictedLabelCol",
        "Output, with a label of strings: the predicted class as its string.",
        "predictedLabel",
        stage=CLASSIFIER,
    ),
    _column(
        "indexedLabelCol",
        "Output, when set and the rows have their label of strings: its class's number, for "
        "MLlib's evaluators. A string that training lacked gets the number after the last.",
        stage=CLASSIFIER,
    ),
    _column(
        "quantilesCol",
        "Output, with a list in quantileAlpha: a vector of the quantiles, in ascending order.",
        "quantiles",
        stage=REGRESSOR,
    ),
    _column(
        "probabilityCol",
        "Output: a vector of class probabilities.",
        "probability",
        stage=CLASSIFIER,
    ),
    _column(
        "rawPredictionCol",
        "Output: a vector of margins; with two classes, the margin negated and the margin.",
        "rawPrediction",
        stage=CLASSIFIER,
    ),
    Declaration(
        "threshold",
        kinds.number("a number from 0 to 1", lambda value: 0 <= value <= 1),
        "With two classes or labelCols, 1 is predicted if its probability is above this. Its "
        "setter and that of thresholds unset each other.",
        0.5,
        rival="thresholds",
        stages=(CLASSIFIER,),
        scoring=True,
    ),
    Declaration(
        "thresholds",
        kinds.THRESHOLDS,
        "One for each class. The class with the largest probability / threshold is predicted.",
        rival="threshold",
        stages=(CLASSIFIER,),
        scoring=True,
    ),
    _column("leafCol", "Output, when set: a vector with the row's leaf in each tree."),
    _column(
        "contribCol",
        "Output, when set: a vector of SHAP values, bias last, class after class.",
        xgboost=("pred_contrib_col",),
    ),
]

_PRESETS = [
    Declaration(
        "preset",
        kinds.one_of("auto", "best", "xgboost"),
        "How the parameters that you leave unset are chosen. auto chooses them from the data and "
        "stops early. best also searches, tries crosses and blends. xgboost takes the defaults "
        "listed here. Unset, it is auto, but xgboost if maxIter, stepSize or an initial model is "
        "set.",
    ),
    Declaration(
        "timeLimit",
        kinds.POSITIVE,
        "The seconds after which a fit returns its best model so far, of at least one round. The "
        "model may then differ from run to run. Each key of a per-key fit gets that long.",
    ),
]

_TREES = [
    _setting(
        "maxIter",
        kinds.whole(1),
        "The number of boosting rounds.",
        "n_estimators",
        "num_boost_round",
        "num_round",
    ),
    _setting(
        "stepSize", kinds.POSITIVE, "The factor that shrinks every leaf.", "learning_rate", "eta"
    ),
    _setting(
        "maxDepth",
        kinds.whole(0, 1000),
        "The most splits from a root to a leaf. 0 is no limit, and needs maxLeaves.",
        "max_depth",
    ),
    _setting(
        "maxLeaves",
        kinds.whole(0, MAX_LEAVES),
        "The most leaves of a tree. 0 is no limit.",
        "max_leaves",
    ),
    _setting(
        "growPolicy",
        kinds.one_of("depthwise", "lossguide"),
        "Which splits a tree keeps at maxLeaves. depthwise fills level after level, and lossguide "
        "always splits the leaf that gains most, as LightGBM does.",
        "grow_policy",
    ),
    _setting(
        "maxBins",
        kinds.whole(2, 65536),
        "The most bins of a numeric feature, the one for missing values included.",
        "max_bin",
    ),
    _setting(
        "regLambda",
        kinds.NOT_NEGATIVE,
        "The L2 penalty on leaf weights. Unset, it falls where minChildWeight does.",
        "reg_lambda",
        "lambda",
    ),
    _setting(
        "regAlpha", kinds.NOT_NEGATIVE, "The L1 penalty on leaf weights.", "reg_alpha", "alpha"
    ),
    _setting("gamma", kinds.NOT_NEGATIVE, "The least gain of a split.", "gamma", "min_split_loss"),
    _setting(
        "minChildWeight",
        kinds.NOT_NEGATIVE,
        "The least sum of hessians in a child. Unset, it falls below 1 where small weights or "
        "labels would make that more than two typical rows.",
        "min_child_weight",
    ),
    _setting(
        "minInstancesPerNode",
        kinds.whole(1),
        "The least number of rows in a child, of those that the tree sees and that have weight.",
    ),
    _setting(
        "maxDeltaStep",
        kinds.NOT_NEGATIVE,
        "The largest size of a leaf weight before shrinkage. 0 is no limit.",
        "max_delta_step",
    ),
    Declaration(
        "monotoneConstraints",
        kinds.DIRECTIONS,
        "1 for a feature that may only raise the prediction, and -1 for one that may only lower.",
        xgboost=("monotone_constraints",),
    ),
    Declaration(
        "interactionConstraints",
        kinds.GROUPS,
        "Groups of features. A path from root to leaf uses features of one group only.",
        xgboost=("interaction_constraints",),
    ),
    _setting(
        "treeMethod",
        kinds.one_of("hist", "approx", "exact", "sampled"),
        "How splits are found. sampled chooses them from a sample, and grows several trees in "
        "one Spark job.",
        "tree_method",
    ),
    _setting(
        "sampleRows",
        kinds.whole(100, MAX_SAMPLE_ROWS),
        "With sampled, the rows that choose a tree's shape. Fewer are taken where they would "
        "exceed both 64 MiB and 256 bytes each, at about a byte for a feature.",
    ),
    _setting(
        "treesPerJob",
        kinds.whole(1, 32),
        "With sampled, the rounds that share one Spark job. Keep it below 1 / stepSize. Unset, it "
        "is 0.5 / stepSize and at most 8, or fewer for large trees. Absolute and quantile error "
        "take only 1.",
    ),
    _setting(
        "splitProposal",
        kinds.one_of("global", "local"),
        "With approx, whether cuts are proposed for each tree or for each node.",
    ),
]

_CATEGORIES = [
    Declaration(
        "categoryEncoding",
        kinds.one_of("auto", "sets", "target"),
        "How trees see categories. sets splits them into two sets. target gives each one the mean "
        "label of its other rows, and their count. auto gives both, with sets of the frequent "
        "categories that compete by a cross-validated gain; but sets alone if you set "
        "maxCategories.",
        "auto",
    ),
    _setting(
        "minCategoryRows",
        kinds.whole(1),
        "A category with fewer observations is not stored, and is treated as unseen. With timeCol, "
        "a training row counts earlier ones only.",
    ),
    Declaration(
        "maxCategories",
        kinds.whole(1, MAX_SET_CATEGORIES),
        "The most categories that sets tell apart: the most frequent values, or the lowest nominal "
        "codes. The others count as missing, with a warning.",
        4096,
    ),
    _setting(
        "catSmooth",
        kinds.NOT_NEGATIVE,
        "With sets of over 4 categories: added to each one's hessian when a node orders them. "
        "Those with fewer rows than this in the node go with the missing values. Unset, it is 10 "
        f"for a feature of over {MOST_UNSMOOTHED_SETS} categories by sets alone, and otherwise 0.",
    ),
    _setting(
        "catL2",
        kinds.NOT_NEGATIVE,
        "With sets of over 4 categories: added to regLambda for such a split and its two children.",
    ),
    _setting(
        "minDataPerGroup",
        kinds.whole(0),
        "With sets of over 4 categories: the least rows on each side, and between two candidates.",
    ),
]

_SAMPLING = [
    _setting(
        "subsamplingRate",
        kinds.RATE,
        "The chance that a tree sees a row. Equal rows have draws of their own, and the "
        "partitioning has no effect.",
        "subsample",
    ),
    _setting(
        "samplingMethod",
        kinds.one_of("uniform", "gradient_based"),
        "How subsamplingRate draws. With hist, gradient_based prefers rows with large gradients "
        "and weighs them to make up for it, so that a rate as low as 0.1 can serve.",
        "sampling_method",
    ),
    _setting(
        "colsampleByTree",
        kinds.RATE,
        "The share of features that a tree may use, of those that are not always zero.",
        "colsample_bytree",
    ),
    _setting(
        "colsampleByLevel",
        kinds.RATE,
        "The share of the tree's features that a level may use.",
        "colsample_bylevel",
    ),
    _setting(
        "colsampleByNode",
        kinds.RATE,
        "The share of the level's features that a node may use.",
        "colsample_bynode",
    ),
    _setting(
        "randomThresholds",
        kinds.whole(0, 1000),
        "A node takes the best of this many random thresholds of each number, unless another is "
        "clearly better. A few give a smoother model. 0 takes the best of all.",
    ),
    _setting(
        "numParallelTrees",
        kinds.whole(1),
        "The trees of a round, for each class. They are averaged.",
        "num_parallel_tree",
    ),
    _setting("seed", kinds.SEED, "The seed of all sampling.", "seed", "random_state"),
]

_LEARNING = [
    Declaration(
        "objective",
        kinds.OBJECTIVE,
        "The loss. Unset, it is binary:logistic or multi:softprob by the labels, "
        "rank:ndcg, or reg:squarederror unless censorCol or a list in quantileAlpha implies "
        "another.",
        xgboost=("objective",),
    ),
    Declaration(
        "evalMetric",
        kinds.METRICS,
        "What is measured after each round; unset, the objective's own loss. The last of a list "
        "decides early stopping.",
        xgboost=("eval_metric",),
        scoring=True,
    ),
    Declaration(
        "validationFraction",
        kinds.number("a number between 0 and 1", lambda value: 0 < value < 1),
        "Instead of validationIndicatorCol: the share of rows to validate on, drawn by seed. "
        "Duplicate rows and whole queries stay on one side, and every class is trained on.",
    ),
    _setting(
        "earlyStoppingRounds",
        kinds.whole(1),
        "Stop after this many rounds without a better validation score, and keep the trees up "
        "to the best round.",
        "early_stopping_rounds",
    ),
    _setting(
        "baseScore",
        kinds.FINITE,
        "The prediction before the first tree, at an offset of 0. Unset, it is estimated from the "
        "labels.",
        "base_score",
    ),
    Declaration(
        "missing",
        kinds.MARKER,
        "A number that means missing, as NaN and null always do.",
        math.nan,
        ("missing",),
    ),
    Declaration(
        "scalePosWeight",
        kinds.POSITIVE,
        "With a logistic objective, a factor on the weight of rows whose label is 1.",
        1.0,
        ("scale_pos_weight",),
        stages=(CLASSIFIER, REGRESSOR),
    ),
    _of_loss(
        "quantileAlpha",
        kinds.QUANTILES,
        "The quantile of reg:quantileerror. A list gives one model of them all, whose prediction "
        "is the one nearest 0.5.",
        "quantile_alpha",
    ),
    _of_loss(
        "huberSlope",
        kinds.POSITIVE,
        "The error at which reg:pseudohubererror turns from squared to absolute.",
        "huber_slope",
    ),
    _of_loss(
        "tweedieVariancePower",
        kinds.number("a number between 1 and 2", lambda value: 1 < value < 2),
        "The power of reg:tweedie: near 1 it is like Poisson, and near 2 like gamma.",
        "tweedie_variance_power",
    ),
    _of_loss(
        "aftDistribution",
        kinds.one_of(*DISTRIBUTIONS),
        "The noise in the logarithm of a time, for survival:aft. extreme gives Weibull's times.",
        "aft_loss_distribution",
    ),
    _of_loss(
        "aftScale",
        kinds.number("a number from 0.001 to 1,000", lambda value: 1e-3 <= value <= 1e3),
        "The factor on that noise.",
        "aft_loss_distribution_scale",
    ),
    Declaration(
        "calibration",
        kinds.one_of(*METHODS),
        "A correction that is fitted to the validation rows and saved in the model: sigmoid or "
        "isotonic for a classifier's probabilities, and conformal for quantiles.",
        stages=(CLASSIFIER, REGRESSOR),
    ),
]

_RUNNING = [
    Declaration(
        "execution",
        kinds.one_of("auto", "distributed", "single"),
        "distributed keeps the rows on the executors. single trains in one place: the driver under "
        "a local master, and otherwise one task. auto takes the faster one that fits in memory.",
        "auto",
    ),
    Declaration(
        "numShards",
        kinds.whole(1, 100_000),
        "The number of parts that the data is cut into. Unset, about one for each core: fewer on "
        "small data, and more where memory is short. It is never a number of executors to wait "
        "for.",
        xgboost=("num_workers",),
    ),
    _setting(
        "maxMemoryInMB",
        kinds.whole(1, 1024),
        "The most histograms that a shard builds and sends in one pass. A larger level takes "
        "several passes, with the same result.",
    ),
    Declaration(
        "checkpointPath",
        kinds.PATH,
        "A folder on any Hadoop file system. The same fit with the same path resumes from there.",
    ),
    Declaration("checkpointInterval", kinds.whole(1), "The rounds between checkpoints.", 10),
]

SECTIONS = {
    "Columns": _COLUMNS,
    "Presets": _PRESETS,
    "Trees": _TREES,
    "Categories": _CATEGORIES,
    "Sampling": _SAMPLING,
    "Objective and metrics": _LEARNING,
    "Running": _RUNNING,
}
DECLARED = {declared.name: declared for section in SECTIONS.values() for declared in section}
# The parameters of the built-in losses, by XGBoost's names, which their constructors take.
LOSS_PARAMETERS = {
    name: next(declared for declared in DECLARED.values() if name in declared.xgboost)
    for loss in BUILT_IN.values()
    for name in parameter_names(loss)
}
