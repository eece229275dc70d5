"""Param classes, written by `make generate` from declarations.py. Do not edit."""

from collections.abc import Iterable, Mapping
from math import nan
from os import PathLike
from typing import Any

from pyspark import keyword_only

from sparkboost.core.losses.metrics import Metric
from sparkboost.core.losses.objectives import Objective
from sparkboost.ml.params.base import DeclaredParams, Getter, Setter, declare


class CommonParams(DeclaredParams):
    featuresCol = declare("featuresCol")
    featuresCols = declare("featuresCols")
    categoricalCols = declare("categoricalCols")
    labelCol = declare("labelCol")
    weightCol = declare("weightCol")
    validationIndicatorCol = declare("validationIndicatorCol")
    timeCol = declare("timeCol")
    baseMarginCol = declare("baseMarginCol")
    predictionCol = declare("predictionCol")
    leafCol = declare("leafCol")
    contribCol = declare("contribCol")
    preset = declare("preset")
    timeLimit = declare("timeLimit")
    maxIter = declare("maxIter")
    stepSize = declare("stepSize")
    maxDepth = declare("maxDepth")
    maxLeaves = declare("maxLeaves")
    growPolicy = declare("growPolicy")
    maxBins = declare("maxBins")
    regLambda = declare("regLambda")
    regAlpha = declare("regAlpha")
    gamma = declare("gamma")
    minChildWeight = declare("minChildWeight")
    minInstancesPerNode = declare("minInstancesPerNode")
    maxDeltaStep = declare("maxDeltaStep")
    monotoneConstraints = declare("monotoneConstraints")
    interactionConstraints = declare("interactionConstraints")
    treeMethod = declare("treeMethod")
    sampleRows = declare("sampleRows")
    treesPerJob = declare("treesPerJob")
    splitProposal = declare("splitProposal")
    categoryEncoding = declare("categoryEncoding")
    minCategoryRows = declare("minCategoryRows")
    maxCategories = declare("maxCategories")
    catSmooth = declare("catSmooth")
    catL2 = declare("catL2")
    minDataPerGroup = declare("minDataPerGroup")
    subsamplingRate = declare("subsamplingRate")
    samplingMethod = declare("samplingMethod")
    colsampleByTree = declare("colsampleByTree")
    colsampleByLevel = declare("colsampleByLevel")
    colsampleByNode = declare("colsampleByNode")
    randomThresholds = declare("randomThresholds")
    numParallelTrees = declare("numParallelTrees")
    seed = declare("seed")
    objective = declare("objective")
    evalMetric = declare("evalMetric")
    validationFraction = declare("validationFraction")
    earlyStoppingRounds = declare("earlyStoppingRounds")
    baseScore = declare("baseScore")
    missing = declare("missing")
    execution = declare("execution")
    numShards = declare("numShards")
    maxMemoryInMB = declare("maxMemoryInMB")
    checkpointPath = declare("checkpointPath")
    checkpointInterval = declare("checkpointInterval")

    getFeaturesCol = Getter[str]()
    getFeaturesCols = Getter[list[str] | None]()
    getCategoricalCols = Getter[list[str] | None]()
    getLabelCol = Getter[str]()
    getWeightCol = Getter[str]()
    getValidationIndicatorCol = Getter[str | None]()
    getTimeCol = Getter[str | None]()
    getBaseMarginCol = Getter[str | None]()
    getPredictionCol = Getter[str]()
    getLeafCol = Getter[str | None]()
    getContribCol = Getter[str | None]()
    getPreset = Getter[str | None]()
    getTimeLimit = Getter[float | None]()
    getMaxIter = Getter[int]()
    getStepSize = Getter[float]()
    getMaxDepth = Getter[int]()
    getMaxLeaves = Getter[int]()
    getGrowPolicy = Getter[str]()
    getMaxBins = Getter[int]()
    getRegLambda = Getter[float]()
    getRegAlpha = Getter[float]()
    getGamma = Getter[float]()
    getMinChildWeight = Getter[float]()
    getMinInstancesPerNode = Getter[int]()
    getMaxDeltaStep = Getter[float | None]()
    getMonotoneConstraints = Getter[dict[str, int] | list[int] | None]()
    getInteractionConstraints = Getter[list[list[str | int]] | None]()
    getTreeMethod = Getter[str]()
    getSampleRows = Getter[int]()
    getTreesPerJob = Getter[int | None]()
    getSplitProposal = Getter[str]()
    getCategoryEncoding = Getter[str]()
    getMinCategoryRows = Getter[int]()
    getMaxCategories = Getter[int]()
    getCatSmooth = Getter[float | None]()
    getCatL2 = Getter[float]()
    getMinDataPerGroup = Getter[int]()
    getSubsamplingRate = Getter[float]()
    getSamplingMethod = Getter[str]()
    getColsampleByTree = Getter[float]()
    getColsampleByLevel = Getter[float]()
    getColsampleByNode = Getter[float]()
    getRandomThresholds = Getter[int]()
    getNumParallelTrees = Getter[int]()
    getSeed = Getter[int]()
    getObjective = Getter[str | dict[str, Any] | None]()
    getEvalMetric = Getter[Any]()
    getValidationFraction = Getter[float | None]()
    getEarlyStoppingRounds = Getter[int | None]()
    getBaseScore = Getter[float | None]()
    getMissing = Getter[float]()
    getExecution = Getter[str]()
    getNumShards = Getter[int | None]()
    getMaxMemoryInMB = Getter[int]()
    getCheckpointPath = Getter[str | None]()
    getCheckpointInterval = Getter[int]()

    setFeaturesCol = Setter[str]()
    setFeaturesCols = Setter[Iterable[str] | None]()
    setLabelCol = Setter[str]()
    setWeightCol = Setter[str | None]()
    setBaseMarginCol = Setter[str | None]()
    setPredictionCol = Setter[str]()
    setLeafCol = Setter[str | None]()
    setContribCol = Setter[str | None]()
    setEvalMetric = Setter[str | Metric | Iterable[str | Metric] | None]()


class CommonSettings(CommonParams):
    setCategoricalCols = Setter[Iterable[str] | None]()
    setValidationIndicatorCol = Setter[str | None]()
    setTimeCol = Setter[str | None]()
    setPreset = Setter[str | None]()
    setTimeLimit = Setter[float | None]()
    setMaxIter = Setter[int]()
    setStepSize = Setter[float]()
    setMaxDepth = Setter[int]()
    setMaxLeaves = Setter[int]()
    setGrowPolicy = Setter[str]()
    setMaxBins = Setter[int]()
    setRegLambda = Setter[float]()
    setRegAlpha = Setter[float]()
    setGamma = Setter[float]()
    setMinChildWeight = Setter[float]()
    setMinInstancesPerNode = Setter[int]()
    setMaxDeltaStep = Setter[float | None]()
    setMonotoneConstraints = Setter[Mapping[Any, int] | Iterable[int] | None]()
    setInteractionConstraints = Setter[Iterable[Iterable[str | int]] | None]()
    setTreeMethod = Setter[str]()
    setSampleRows = Setter[int]()
    setTreesPerJob = Setter[int | None]()
    setSplitProposal = Setter[str]()
    setCategoryEncoding = Setter[str]()
    setMinCategoryRows = Setter[int]()
    setMaxCategories = Setter[int]()
    setCatSmooth = Setter[float | None]()
    setCatL2 = Setter[float]()
    setMinDataPerGroup = Setter[int]()
    setSubsamplingRate = Setter[float]()
    setSamplingMethod = Setter[str]()
    setColsampleByTree = Setter[float]()
    setColsampleByLevel = Setter[float]()
    setColsampleByNode = Setter[float]()
    setRandomThresholds = Setter[int]()
    setNumParallelTrees = Setter[int]()
    setSeed = Setter[int]()
    setObjective = Setter[str | Objective | None]()
    setValidationFraction = Setter[float | None]()
    setEarlyStoppingRounds = Setter[int | None]()
    setBaseScore = Setter[float | None]()
    setMissing = Setter[float]()
    setExecution = Setter[str]()
    setNumShards = Setter[int | None]()
    setMaxMemoryInMB = Setter[int]()
    setCheckpointPath = Setter[str | PathLike[str] | None]()
    setCheckpointInterval = Setter[int]()


class ClassifierParams(CommonParams):
    labelCols = declare("labelCols")
    predictedLabelCol = declare("predictedLabelCol")
    indexedLabelCol = declare("indexedLabelCol")
    probabilityCol = declare("probabilityCol")
    rawPredictionCol = declare("rawPredictionCol")
    threshold = declare("threshold")
    thresholds = declare("thresholds")
    scalePosWeight = declare("scalePosWeight")
    calibration = declare("calibration")

    getLabelCols = Getter[list[str] | None]()
    getPredictedLabelCol = Getter[str]()
    getIndexedLabelCol = Getter[str | None]()
    getProbabilityCol = Getter[str]()
    getRawPredictionCol = Getter[str]()
    getThreshold = Getter[float]()
    getThresholds = Getter[list[float] | None]()
    getScalePosWeight = Getter[float]()
    getCalibration = Getter[str | None]()

    setLabelCols = Setter[Iterable[str] | None]()
    setPredictedLabelCol = Setter[str]()
    setIndexedLabelCol = Setter[str | None]()
    setProbabilityCol = Setter[str]()
    setRawPredictionCol = Setter[str]()
    setThreshold = Setter[float]()
    setThresholds = Setter[Iterable[float] | None]()


class ClassifierSettings(ClassifierParams, CommonSettings):
    _input_kwargs: dict[str, Any]

    @keyword_only
    def __init__(
        self,
        *,
        featuresCol: str = "features",
        featuresCols: Iterable[str] | None = None,
        categoricalCols: Iterable[str] | None = None,
        labelCol: str = "label",
        labelCols: Iterable[str] | None = None,
        weightCol: str | None = None,
        validationIndicatorCol: str | None = None,
        timeCol: str | None = None,
        baseMarginCol: str | None = None,
        predictionCol: str = "prediction",
        predictedLabelCol: str = "predictedLabel",
        indexedLabelCol: str | None = None,
        probabilityCol: str = "probability",
        rawPredictionCol: str = "rawPrediction",
        threshold: float = 0.5,
        thresholds: Iterable[float] | None = None,
        leafCol: str | None = None,
        contribCol: str | None = None,
        preset: str | None = None,
        timeLimit: float | None = None,
        maxIter: int = 100,
        stepSize: float = 0.3,
        maxDepth: int = 6,
        maxLeaves: int = 0,
        growPolicy: str = "depthwise",
        maxBins: int = 256,
        regLambda: float = 1.0,
        regAlpha: float = 0.0,
        gamma: float = 0.0,
        minChildWeight: float = 1.0,
        minInstancesPerNode: int = 1,
        maxDeltaStep: float | None = None,
        monotoneConstraints: Mapping[Any, int] | Iterable[int] | None = None,
        interactionConstraints: Iterable[Iterable[str | int]] | None = None,
        treeMethod: str = "hist",
        sampleRows: int = 100000,
        treesPerJob: int | None = None,
        splitProposal: str = "global",
        categoryEncoding: str = "auto",
        minCategoryRows: int = 2,
        maxCategories: int = 4096,
        catSmooth: float | None = None,
        catL2: float = 0.0,
        minDataPerGroup: int = 0,
        subsamplingRate: float = 1.0,
        samplingMethod: str = "uniform",
        colsampleByTree: float = 1.0,
        colsampleByLevel: float = 1.0,
        colsampleByNode: float = 1.0,
        randomThresholds: int = 0,
        numParallelTrees: int = 1,
        seed: int = 0,
        objective: str | Objective | None = None,
        evalMetric: str | Metric | Iterable[str | Metric] | None = None,
        validationFraction: float | None = None,
        earlyStoppingRounds: int | None = None,
        baseScore: float | None = None,
        missing: float = nan,
        scalePosWeight: float = 1.0,
        calibration: str | None = None,
        execution: str = "auto",
        numShards: int | None = None,
        maxMemoryInMB: int = 64,
        checkpointPath: str | PathLike[str] | None = None,
        checkpointInterval: int = 10,
        **unknown: Any,
    ) -> None:
        super().__init__()
        self._set(**vars(self).pop("_input_kwargs"))

    setScalePosWeight = Setter[float]()
    setCalibration = Setter[str | None]()


class RegressorParams(CommonParams):
    labelCols = declare("labelCols")
    censorCol = declare("censorCol")
    exposureCol = declare("exposureCol")
    quantilesCol = declare("quantilesCol")
    scalePosWeight = declare("scalePosWeight")
    quantileAlpha = declare("quantileAlpha")
    huberSlope = declare("huberSlope")
    tweedieVariancePower = declare("tweedieVariancePower")
    aftDistribution = declare("aftDistribution")
    aftScale = declare("aftScale")
    calibration = declare("calibration")

    getLabelCols = Getter[list[str] | None]()
    getCensorCol = Getter[str | None]()
    getExposureCol = Getter[str | None]()
    getQuantilesCol = Getter[str]()
    getScalePosWeight = Getter[float]()
    getQuantileAlpha = Getter[float | list[float]]()
    getHuberSlope = Getter[float]()
    getTweedieVariancePower = Getter[float]()
    getAftDistribution = Getter[str]()
    getAftScale = Getter[float]()
    getCalibration = Getter[str | None]()

    setLabelCols = Setter[Iterable[str] | None]()
    setCensorCol = Setter[str | None]()
    setExposureCol = Setter[str | None]()
    setQuantilesCol = Setter[str]()


class RegressorSettings(RegressorParams, CommonSettings):
    _input_kwargs: dict[str, Any]

    @keyword_only
    def __init__(
        self,
        *,
        featuresCol: str = "features",
        featuresCols: Iterable[str] | None = None,
        categoricalCols: Iterable[str] | None = None,
        labelCol: str = "label",
        labelCols: Iterable[str] | None = None,
        censorCol: str | None = None,
        weightCol: str | None = None,
        validationIndicatorCol: str | None = None,
        timeCol: str | None = None,
        baseMarginCol: str | None = None,
        exposureCol: str | None = None,
        predictionCol: str = "prediction",
        quantilesCol: str = "quantiles",
        leafCol: str | None = None,
        contribCol: str | None = None,
        preset: str | None = None,
        timeLimit: float | None = None,
        maxIter: int = 100,
        stepSize: float = 0.3,
        maxDepth: int = 6,
        maxLeaves: int = 0,
        growPolicy: str = "depthwise",
        maxBins: int = 256,
        regLambda: float = 1.0,
        regAlpha: float = 0.0,
        gamma: float = 0.0,
        minChildWeight: float = 1.0,
        minInstancesPerNode: int = 1,
        maxDeltaStep: float | None = None,
        monotoneConstraints: Mapping[Any, int] | Iterable[int] | None = None,
        interactionConstraints: Iterable[Iterable[str | int]] | None = None,
        treeMethod: str = "hist",
        sampleRows: int = 100000,
        treesPerJob: int | None = None,
        splitProposal: str = "global",
        categoryEncoding: str = "auto",
        minCategoryRows: int = 2,
        maxCategories: int = 4096,
        catSmooth: float | None = None,
        catL2: float = 0.0,
        minDataPerGroup: int = 0,
        subsamplingRate: float = 1.0,
        samplingMethod: str = "uniform",
        colsampleByTree: float = 1.0,
        colsampleByLevel: float = 1.0,
        colsampleByNode: float = 1.0,
        randomThresholds: int = 0,
        numParallelTrees: int = 1,
        seed: int = 0,
        objective: str | Objective | None = None,
        evalMetric: str | Metric | Iterable[str | Metric] | None = None,
        validationFraction: float | None = None,
        earlyStoppingRounds: int | None = None,
        baseScore: float | None = None,
        missing: float = nan,
        scalePosWeight: float = 1.0,
        quantileAlpha: float | Iterable[float] = 0.5,
        huberSlope: float = 1.0,
        tweedieVariancePower: float = 1.5,
        aftDistribution: str = "normal",
        aftScale: float = 1.0,
        calibration: str | None = None,
        execution: str = "auto",
        numShards: int | None = None,
        maxMemoryInMB: int = 64,
        checkpointPath: str | PathLike[str] | None = None,
        checkpointInterval: int = 10,
        **unknown: Any,
    ) -> None:
        super().__init__()
        self._set(**vars(self).pop("_input_kwargs"))

    setScalePosWeight = Setter[float]()
    setQuantileAlpha = Setter[float | Iterable[float]]()
    setHuberSlope = Setter[float]()
    setTweedieVariancePower = Setter[float]()
    setAftDistribution = Setter[str]()
    setAftScale = Setter[float]()
    setCalibration = Setter[str | None]()


class RankerParams(CommonParams):
    groupCol = declare("groupCol")

    getGroupCol = Getter[str]()

    setGroupCol = Setter[str]()


class RankerSettings(RankerParams, CommonSettings):
    _input_kwargs: dict[str, Any]

    @keyword_only
    def __init__(
        self,
        *,
        featuresCol: str = "features",
        featuresCols: Iterable[str] | None = None,
        categoricalCols: Iterable[str] | None = None,
        labelCol: str = "label",
        weightCol: str | None = None,
        validationIndicatorCol: str | None = None,
        timeCol: str | None = None,
        baseMarginCol: str | None = None,
        groupCol: str = "group",
        predictionCol: str = "prediction",
        leafCol: str | None = None,
        contribCol: str | None = None,
        preset: str | None = None,
        timeLimit: float | None = None,
        maxIter: int = 100,
        stepSize: float = 0.3,
        maxDepth: int = 6,
        maxLeaves: int = 0,
        growPolicy: str = "depthwise",
        maxBins: int = 256,
        regLambda: float = 1.0,
        regAlpha: float = 0.0,
        gamma: float = 0.0,
        minChildWeight: float = 1.0,
        minInstancesPerNode: int = 1,
        maxDeltaStep: float | None = None,
        monotoneConstraints: Mapping[Any, int] | Iterable[int] | None = None,
        interactionConstraints: Iterable[Iterable[str | int]] | None = None,
        treeMethod: str = "hist",
        sampleRows: int = 100000,
        treesPerJob: int | None = None,
        splitProposal: str = "global",
        categoryEncoding: str = "auto",
        minCategoryRows: int = 2,
        maxCategories: int = 4096,
        catSmooth: float | None = None,
        catL2: float = 0.0,
        minDataPerGroup: int = 0,
        subsamplingRate: float = 1.0,
        samplingMethod: str = "uniform",
        colsampleByTree: float = 1.0,
        colsampleByLevel: float = 1.0,
        colsampleByNode: float = 1.0,
        randomThresholds: int = 0,
        numParallelTrees: int = 1,
        seed: int = 0,
        objective: str | Objective | None = None,
        evalMetric: str | Metric | Iterable[str | Metric] | None = None,
        validationFraction: float | None = None,
        earlyStoppingRounds: int | None = None,
        baseScore: float | None = None,
        missing: float = nan,
        execution: str = "auto",
        numShards: int | None = None,
        maxMemoryInMB: int = 64,
        checkpointPath: str | PathLike[str] | None = None,
        checkpointInterval: int = 10,
        **unknown: Any,
    ) -> None:
        super().__init__()
        self._set(**vars(self).pop("_input_kwargs"))
