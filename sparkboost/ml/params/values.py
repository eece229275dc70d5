"""Written by `make generate` from declarations.py. Do not edit."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ParamValues:
    """A stage's parameters. A column that the stage has no parameter for is None."""

    featuresCol: str = "features"
    featuresCols: list[str] | None = None
    categoricalCols: list[str] | None = None
    labelCol: str = "label"
    labelCols: list[str] | None = None
    censorCol: str | None = None
    weightCol: str | None = None
    validationIndicatorCol: str | None = None
    timeCol: str | None = None
    baseMarginCol: str | None = None
    exposureCol: str | None = None
    groupCol: str | None = None
    predictionCol: str = "prediction"
    predictedLabelCol: str | None = None
    indexedLabelCol: str | None = None
    quantilesCol: str | None = None
    probabilityCol: str | None = None
    rawPredictionCol: str | None = None
    threshold: float = 0.5
    thresholds: list[float] | None = None
    leafCol: str | None = None
    contribCol: str | None = None
    preset: str | None = None
    timeLimit: float | None = None
    maxIter: int = 100
    stepSize: float = 0.3
    maxDepth: int = 6
    maxLeaves: int = 0
    growPolicy: str = "depthwise"
    maxBins: int = 256
    regLambda: float = 1.0
    regAlpha: float = 0.0
    gamma: float = 0.0
    minChildWeight: float = 1.0
    minInstancesPerNode: int = 1
    maxDeltaStep: float | None = None
    monotoneConstraints: dict[str, int] | list[int] | None = None
    interactionConstraints: list[list[str | int]] | None = None
    treeMethod: str = "hist"
    sampleRows: int = 100000
    treesPerJob: int | None = None
    splitProposal: str = "global"
    categoryEncoding: str = "auto"
    minCategoryRows: int = 2
    maxCategories: int = 4096
    catSmooth: float | None = None
    catL2: float = 0.0
    minDataPerGroup: int = 0
    subsamplingRate: float = 1.0
    samplingMethod: str = "uniform"
    colsampleByTree: float = 1.0
    colsampleByLevel: float = 1.0
    colsampleByNode: float = 1.0
    randomThresholds: int = 0
    numParallelTrees: int = 1
    seed: int = 0
    objective: str | dict[str, Any] | None = None
    evalMetric: Any = None
    validationFraction: float | None = None
    earlyStoppingRounds: int | None = None
    baseScore: float | None = None
    missing: float = math.nan
    scalePosWeight: float = 1.0
    quantileAlpha: float | list[float] = 0.5
    huberSlope: float = 1.0
    tweedieVariancePower: float = 1.5
    aftDistribution: str = "normal"
    aftScale: float = 1.0
    calibration: str | None = None
    execution: str = "auto"
    numShards: int | None = None
    maxMemoryInMB: int = 64
    checkpointPath: str | None = None
    checkpointInterval: int = 10
    given: frozenset[str] = frozenset()  # the names that are set
