"""The configurations of ignite."""

import functools
import inspect
from collections.abc import Iterator

import ignite
import samples as s
import torch
from configuration import Configuration, each, made
from ignite import metrics as m
from ignite.metrics import clustering, fairness, regression

VERSION = ignite.__version__

LEFT_OUT = {
    "needs a download": "FID InceptionScore",
    "is a base class": "Metric SubgroupMetric",
    "works only on an engine": "RunningAverage",
    "takes minutes": "CommonObjectDetectionMetrics",
    "measures the machine": "Frequency GpuInfo",
}


def public_metrics() -> set[str]:
    classes = {
        n: kind
        for module in (m, clustering, fairness, regression)
        for n, kind in vars(module).items()
        if inspect.isclass(kind)
    }
    return {name for name, kind in classes.items() if issubclass(kind, m.Metric)}


def _mean_gap(guesses: torch.Tensor, answers: torch.Tensor) -> float:
    return float((guesses - answers).abs().mean())


def _of_confusions(name: str) -> m.Metric:
    return getattr(m, name)(m.ConfusionMatrix(3))


def _all() -> Iterator[Configuration]:
    yield from each(m, "Accuracy Precision Recall CohenKappa MatthewsCorrCoef", s.DECISIONS)
    yield from each(m, "Accuracy Entropy MutualInformation", s.MULTICLASS)
    yield from each(m, "TopKCategoricalAccuracy", s.MULTICLASS, k=2)
    yield from each(m, "Precision Recall", s.MULTICLASS, average=True)
    yield from each(
        m, "Accuracy Precision Recall", (s.whole(2, 3), s.MULTILABEL[1]), is_multilabel=True
    )
    yield from each(m, "ClassificationReport", s.MULTICLASS, output_dict=True)
    yield from each(m, "Fbeta", s.MULTICLASS, 2.0)
    yield from each(m, "ConfusionMatrix", s.MULTICLASS, 3)
    yield from each(m, "MultiLabelConfusionMatrix", (s.whole(2, 3), s.MULTILABEL[1]), 3)
    yield from each(m, "AveragePrecision PrecisionRecallCurve ROC_AUC RocCurve", s.BINARY)
    yield from each(m, "MeanAveragePrecision", s.MULTICLASS)
    for name in ("DiceCoefficient", "IoU", "JaccardIndex", "mIoU"):
        yield made(
            f"{name}(ConfusionMatrix)", functools.partial(_of_confusions, name), s.MULTICLASS
        )
    yield from each(m, "Average GeometricAverage", s.VECTORS[0])
    yield made(
        "VariableAccumulation(sum)",
        lambda: m.VariableAccumulation(lambda total, rows: total + rows.sum()),
        s.VECTORS[0],
    )
    yield from each(
        m,
        "CosineSimilarity JSDivergence KLDivergence MeanPairwiseDistance HSIC "
        "MaximumMeanDiscrepancy",
        s.VECTORS,
    )
    yield from each(m, "MeanAbsoluteError MeanSquaredError RootMeanSquaredError", s.REGRESSION)
    yield from each(m, "Loss", s.REGRESSION, torch.nn.functional.mse_loss)
    yield from each(m, "EpochMetric", s.REGRESSION, _mean_gap)
    yield made("MetricsLambda(MeanAbsoluteError)", lambda: m.MeanAbsoluteError() * 2, s.REGRESSION)
    yield made(
        "MetricGroup(Accuracy)", lambda: m.MetricGroup({"accuracy": m.Accuracy()}), s.MULTICLASS
    )
    yield from each(m, "PSNR SSIM", s.IMAGES, 1.0)
    words = (
        [each_.split() for each_ in s.SENTENCES[0]],
        [[each_.split()] for each_ in s.SENTENCES[1]],
    )
    yield from each(m, "Bleu RougeN", words, ngram=1)
    yield from each(m, "Rouge RougeL", words)
    yield from each(m, "CharacterErrorRate", s.SENTENCES)
    yield from each(m, "Perplexity", (s.TOKENS[0].transpose(1, 2), s.TOKENS[1]))
    yield from each(m, "HitRate NDCG", (s.MULTILABEL[0], s.MULTILABEL[1].float()), [2])
    detections = tuple(
        [{("bbox" if k == "boxes" else k): v for k, v in row.items()} for row in column]
        for column in s.DETECTIONS
    )
    yield from each(m, "ObjectDetectionAvgPrecisionRecall", detections, num_classes=2)
    yield from each(
        regression,
        " ".join(n for n, kind in vars(regression).items() if inspect.isclass(kind)),
        s.REGRESSION,
    )
    yield from each(
        clustering, "CalinskiHarabaszScore DaviesBouldinScore SilhouetteScore", s.POINTS
    )
    grouped = (*s.DECISIONS, s.whole(2))
    yield from each(
        fairness, "SubgroupAccuracyDifference DemographicParityDifference", grouped, [0, 1]
    )
    yield made(
        "SubgroupDifference(Accuracy)",
        lambda: fairness.SubgroupDifference(m.Accuracy(), [0, 1]),
        grouped,
    )
    yield from each(fairness, "SelectionRate", s.DECISIONS)


def configurations() -> list[Configuration]:
    return list(_all())
