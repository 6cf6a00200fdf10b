"""The configurations of torcheval."""

import inspect
from collections.abc import Iterator

import samples as s
import torcheval
from configuration import Configuration, each
from torcheval import metrics as m

VERSION = torcheval.__version__

LEFT_OUT = {
    "needs a download": "FrechetAudioDistance FrechetInceptionDistance",
    "is a base class": "Metric",
    "measures the machine": "Throughput",
}


def public_metrics() -> set[str]:
    return {name for name in m.__all__ if inspect.isclass(getattr(m, name))}


def _all() -> Iterator[Configuration]:
    binary = (
        "BinaryAccuracy BinaryAUPRC BinaryAUROC BinaryBinnedAUPRC BinaryBinnedAUROC "
        "BinaryBinnedPrecisionRecallCurve "
        "BinaryConfusionMatrix BinaryF1Score BinaryPrecision BinaryPrecisionRecallCurve "
        "BinaryRecall WeightedCalibration "
        "RetrievalPrecision WindowedBinaryAUROC WindowedWeightedCalibration"
    )
    yield from each(m, binary, s.BINARY)
    yield from each(
        m,
        "BinaryNormalizedEntropy WindowedBinaryNormalizedEntropy",
        (s.BINARY[0], s.BINARY[1].float()),
    )
    yield from each(m, "BinaryRecallAtFixedPrecision", s.BINARY, min_precision=0.5)
    multiclass = (
        "Accuracy AUPRC AUROC BinnedAUPRC BinnedAUROC BinnedPrecisionRecallCurve "
        "ConfusionMatrix F1Score Precision PrecisionRecallCurve Recall"
    )
    yield from each(
        m, " ".join("Multiclass" + name for name in multiclass.split()), s.MULTICLASS, num_classes=3
    )
    multilabel = "AUPRC BinnedAUPRC BinnedPrecisionRecallCurve PrecisionRecallCurve"
    yield from each(
        m, " ".join("Multilabel" + name for name in multilabel.split()), s.MULTILABEL, num_labels=3
    )
    yield from each(
        m, "MultilabelRecallAtFixedPrecision", s.MULTILABEL, num_labels=3, min_precision=0.5
    )
    yield from each(m, "MultilabelAccuracy", s.MULTILABEL)
    yield from each(m, "TopKMultilabelAccuracy", s.MULTILABEL, k=2)
    yield from each(m, "HitRate ReciprocalRank", s.MULTICLASS, k=2)
    yield from each(m, "Cat Max Mean Min Sum", s.VALUES)
    yield from each(m, "ClickThroughRate WindowedClickThroughRate", s.BINARY[1])
    yield from each(m, "AUC MeanSquaredError R2Score WindowedMeanSquaredError", s.REGRESSION)
    yield from each(m, "PeakSignalNoiseRatio", s.IMAGES)
    yield from each(m, "Perplexity", s.TOKENS)
    yield from each(m, "BLEUScore", s.TRANSLATIONS, n_gram=1)
    yield from each(m, "WordErrorRate WordInformationLost WordInformationPreserved", s.SENTENCES)


def configurations() -> list[Configuration]:
    return list(_all())
