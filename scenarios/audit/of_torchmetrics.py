"""The configurations of torchmetrics."""

import inspect
from collections.abc import Iterator

import samples as s
import torch
import torchmetrics
from configuration import Configuration, each, made
from torchmetrics import (
    aggregation,
    audio,
    classification,
    clustering,
    detection,
    image,
    multimodal,
    nominal,
    regression,
    retrieval,
    segmentation,
    shape,
    text,
    wrappers,
)

VERSION = torchmetrics.__version__

LEFT_OUT = {
    "needs a download": "DeepImageStructureAndTextureSimilarity FrechetInceptionDistance InceptionScore "
    "KernelInceptionDistance LearnedPerceptualImagePatchSimilarity "
    "MemorizationInformedFrechetInceptionDistance "
    "PerceptualPathLength ARNIQA BERTScore InfoLM CLIPScore CLIPImageQualityAssessment",
    "is a base class": "Metric MetricInputTransformer",
}

_MODULES = (
    aggregation,
    audio,
    classification,
    clustering,
    detection,
    image,
    multimodal,
    nominal,
    regression,
    retrieval,
    segmentation,
    shape,
    text,
    wrappers,
)
_OF_EVERY_TASK = {
    "Accuracy AUROC AveragePrecision ConfusionMatrix EER F1Score HammingDistance "
    "JaccardIndex LogAUC MatthewsCorrCoef "
    "NegativePredictiveValue Precision PrecisionRecallCurve Recall ROC Specificity StatScores": {},
    "FBetaScore": {"beta": 2.0},
    "PrecisionAtFixedRecall": {"min_recall": 0.5},
    "RecallAtFixedPrecision": {"min_precision": 0.5},
    "SensitivityAtSpecificity": {"min_specificity": 0.5},
    "SpecificityAtSensitivity": {"min_sensitivity": 0.5},
}


def public_metrics() -> set[str]:
    """Without the classes that only choose among others by task."""
    classes = {
        name: kind
        for module in _MODULES
        for name, kind in vars(module).items()
        if inspect.isclass(kind)
    }
    metrics = {
        name: kind for name, kind in classes.items() if issubclass(kind, torchmetrics.Metric)
    }
    return {
        name
        for name, kind in metrics.items()
        if "__new__" not in vars(kind) and name != "BaseAggregator"
    }


def _classification() -> Iterator[Configuration]:
    c = classification
    for task, data, size in (
        ("Binary", s.BINARY, {}),
        ("Multiclass", s.MULTICLASS, {"num_classes": 3}),
        ("Multilabel", s.MULTILABEL, {"num_labels": 3}),
    ):
        for names, options in _OF_EVERY_TASK.items():
            yield from each(
                c, " ".join(task + name for name in names.split()), data, **size, **options
            )
        yield from each(c, f"{task}AUROC", data, **size, thresholds=10)
    yield from each(c, "BinaryCalibrationError BinaryCohenKappa BinaryHingeLoss", s.BINARY)
    yield from each(c, "BinaryFairness BinaryGroupStatRates", (*s.BINARY, s.whole(2)), 2)
    yield from each(
        c, "MulticlassCalibrationError MulticlassCohenKappa MulticlassHingeLoss", s.MULTICLASS, 3
    )
    yield from each(c, "MulticlassExactMatch", s.GRIDS, 3)
    yield from each(
        c, "MulticlassExactMatch MulticlassAccuracy", s.GRIDS, 3, multidim_average="samplewise"
    )
    ranking = (
        "MultilabelCoverageError MultilabelExactMatch MultilabelRankingAveragePrecision "
        "MultilabelRankingLoss"
    )
    yield from each(c, ranking, s.MULTILABEL, 3)


def _numbers() -> Iterator[Configuration]:
    yield from each(
        aggregation,
        "CatMetric MaxMetric MeanMetric MinMetric SumMetric RunningMean RunningSum",
        s.VALUES,
    )
    plain = (
        "ConcordanceCorrCoef ExplainedVariance KendallRankCorrCoef LogCoshError "
        "MeanAbsoluteError MeanAbsolutePercentageError "
        "MeanSquaredError MeanSquaredLogError NormalizedRootMeanSquaredError PearsonCorrCoef "
        "R2Score RelativeSquaredError "
        "SpearmanCorrCoef SymmetricMeanAbsolutePercentageError TweedieDevianceScore "
        "WeightedMeanAbsolutePercentageError"
    )
    yield from each(regression, plain, s.REGRESSION)
    yield from each(regression, "CriticalSuccessIndex MinkowskiDistance", s.REGRESSION, 1.0)
    yield from each(regression, "CosineSimilarity ExplainedVariance", s.VECTORS)
    yield from each(regression, "ContinuousRankedProbabilityScore", (s.VECTORS[0], s.VALUES))
    yield from each(regression, "JensenShannonDivergence KLDivergence", s.DISTRIBUTIONS)
    by_labels = (
        "AdjustedMutualInfoScore AdjustedRandScore CompletenessScore FowlkesMallowsIndex "
        "HomogeneityScore MutualInfoScore NormalizedMutualInfoScore RandScore VMeasureScore"
    )
    yield from each(clustering, by_labels, s.LABELS)
    yield from each(clustering, "ClusterAccuracy", s.LABELS, 3)
    yield from each(clustering, "CalinskiHarabaszScore DaviesBouldinScore DunnIndex", s.POINTS)
    yield from each(
        nominal, "CramersV PearsonsContingencyCoefficient TheilsU TschuprowsT", s.LABELS, 3
    )
    yield from each(nominal, "FleissKappa", s.whole(5, 3) + 1)
    yield from each(retrieval, " ".join(retrieval.__all__), s.QUERIES)


def _signals() -> Iterator[Configuration]:
    yield from each(
        audio,
        "ScaleInvariantSignalDistortionRatio ScaleInvariantSignalNoiseRatio SignalNoiseRatio",
        s.SOUNDS,
    )
    yield from each(audio, "SignalDistortionRatio", s.SOUNDS, filter_length=8)
    yield from each(audio, "SourceAggregatedSignalDistortionRatio", s.MIXTURES)
    yield from each(
        audio, "ComplexScaleInvariantSignalNoiseRatio", (s.uniform(3, 4, 2), s.uniform(3, 4, 2))
    )
    yield from each(
        audio,
        "PermutationInvariantTraining",
        s.MIXTURES,
        torchmetrics.functional.audio.signal_noise_ratio,
    )
    pairs = (
        "ErrorRelativeGlobalDimensionlessSynthesis RelativeAverageSpectralError "
        "RootMeanSquaredErrorUsingSlidingWindow "
        "SpatialCorrelationCoefficient SpectralAngleMapper SpectralDistortionIndex "
        "UniversalImageQualityIndex"
    )
    yield from each(image, pairs, s.IMAGES)
    yield from each(
        image, "PeakSignalNoiseRatio StructuralSimilarityIndexMeasure", s.IMAGES, data_range=1.0
    )
    yield from each(
        image,
        "MultiScaleStructuralSimilarityIndexMeasure",
        s.IMAGES,
        data_range=1.0,
        kernel_size=3,
        sigma=0.3,
        betas=(0.5, 0.5),
    )
    yield from each(
        image,
        "PeakSignalNoiseRatioWithBlockedEffect",
        tuple(each_[:, :1] for each_ in s.IMAGES),
        data_range=1.0,
    )
    yield from each(
        image, "VisualInformationFidelity", (s.uniform(1, 41, 41), s.uniform(1, 41, 41))
    )
    yield from each(image, "TotalVariation", s.IMAGES[0])
    sharpened = (
        s.uniform(2, 24, 24),
        {"ms": s.uniform(2, 12, 12), "pan": s.uniform(2, 24, 24), "pan_lr": s.uniform(2, 12, 12)},
    )
    yield from each(image, "QualityWithNoReference SpatialDistortionIndex", sharpened)
    yield from each(
        segmentation,
        "DiceScore GeneralizedDiceScore HausdorffDistance MeanIoU",
        s.MASKS,
        num_classes=3,
        input_format="index",
    )
    yield from each(
        detection,
        "ModifiedPanopticQuality PanopticQuality",
        (s.whole(2, 3, 3, 2), s.whole(2, 3, 3, 2)),
        {0},
        {1},
    )
    boxes = (
        "CompleteIntersectionOverUnion DistanceIntersectionOverUnion "
        "GeneralizedIntersectionOverUnion IntersectionOverUnion MeanAveragePrecision"
    )
    if hasattr(detection, "IntersectionOverUnion"):  # with torchvision
        yield from each(detection, boxes, s.DETECTIONS)
    yield from each(shape, "ProcrustesDisparity", (s.uniform(5, 2), s.uniform(5, 2)))
    yield from each(multimodal, "LipVertexError", (s.uniform(5, 3), s.uniform(5, 3)), [0, 1])


def _text() -> Iterator[Configuration]:
    yield from each(
        text,
        "CharErrorRate EditDistance MatchErrorRate WordErrorRate WordInfoLost WordInfoPreserved",
        s.SENTENCES,
    )
    yield from each(text, "EditDistance", s.SENTENCES, reduction="none")
    if hasattr(text, "ROUGEScore"):  # with nltk
        yield from each(text, "ROUGEScore", s.SENTENCES, rouge_keys=("rouge1", "rougeL"))
    yield from each(text, "BLEUScore SacreBLEUScore", s.TRANSLATIONS, n_gram=1)
    yield from each(text, "CHRFScore ExtendedEditDistance TranslationEditRate", s.TRANSLATIONS)
    yield from each(text, "Perplexity", s.TOKENS)
    guesses = [{"prediction_text": each_, "id": str(i)} for i, each_ in enumerate(s.SENTENCES[0])]
    answers = [
        {"answers": {"answer_start": [0], "text": [each_]}, "id": str(i)}
        for i, each_ in enumerate(s.SENTENCES[1])
    ]
    yield from each(text, "SQuAD", (guesses, answers))


def _wrappers() -> Iterator[Configuration]:
    w, accuracy, error = wrappers, classification.BinaryAccuracy, regression.MeanSquaredError
    yield made(
        "BinaryTargetTransformer(BinaryAccuracy)",
        lambda: w.BinaryTargetTransformer(accuracy()),
        s.BINARY,
    )
    yield made(
        "LambdaInputTransformer(MeanSquaredError)",
        lambda: w.LambdaInputTransformer(error(), torch.abs),
        s.REGRESSION,
    )
    yield made("BootStrapper(MeanSquaredError)", lambda: w.BootStrapper(error(), 3), s.REGRESSION)
    yield made("MinMaxMetric(MeanSquaredError)", lambda: w.MinMaxMetric(error()), s.REGRESSION)
    yield made(
        "MultioutputWrapper(MeanSquaredError)", lambda: w.MultioutputWrapper(error(), 4), s.VECTORS
    )
    yield made("Running(MeanSquaredError)", lambda: w.Running(error(), 2), s.REGRESSION)
    yield made(
        "ClasswiseWrapper(MulticlassRecall)",
        lambda: w.ClasswiseWrapper(classification.MulticlassRecall(3, average=None)),
        s.MULTICLASS,
    )
    tasks = tuple(
        {"a": binary, "b": real} for binary, real in zip(s.BINARY, s.REGRESSION, strict=True)
    )
    yield made(
        "MultitaskWrapper(BinaryAccuracy, MeanSquaredError)",
        lambda: w.MultitaskWrapper({"a": accuracy(), "b": error()}),
        tasks,
    )
    members = (
        classification.BinaryPrecision,
        classification.BinaryRecall,
        classification.BinaryCohenKappa,
    )
    yield made(
        "MetricCollection(BinaryPrecision, BinaryRecall, BinaryCohenKappa)",
        lambda: torchmetrics.MetricCollection([m() for m in members]),
        s.BINARY,
    )


def configurations() -> list[Configuration]:
    return [*_classification(), *_numbers(), *_signals(), *_text(), *_wrappers()]
