"""The datasets of the audit."""

import torch

ROWS = 32

_generator = torch.Generator().manual_seed(0)


def uniform(*shape: int) -> torch.Tensor:
    return torch.rand(ROWS, *shape, generator=_generator)


def whole(below: int, *shape: int) -> torch.Tensor:
    return torch.randint(below, (ROWS, *shape), generator=_generator)


VALUES = uniform() + 0.5
BINARY = uniform(), torch.arange(ROWS) % 2
DECISIONS = whole(2), BINARY[1]
MULTICLASS = (3 * uniform(3)).softmax(1), torch.arange(ROWS) % 3
MULTILABEL = uniform(3), whole(2, 3)
LABELS = whole(3), MULTICLASS[1]
GRIDS = whole(3, 2), whole(3, 2)
REGRESSION = VALUES, uniform() + 0.5
VECTORS = uniform(4) + 0.5, uniform(4) + 0.5
DISTRIBUTIONS = uniform(4).softmax(1), uniform(4).softmax(1)
POINTS = uniform(2), MULTICLASS[1]
QUERIES = (*BINARY, whole(3))
TOKENS = uniform(4, 5), whole(5, 4)
SOUNDS = uniform(64), uniform(64)
MIXTURES = uniform(2, 64), uniform(2, 64)
IMAGES = uniform(3, 16, 16), uniform(3, 16, 16)
MASKS = whole(3, 4, 4), whole(3, 4, 4)

_WORDS = ["the", "cat", "sat", "on", "a", "mat", "by", "an", "open", "door"]
SENTENCES = tuple(
    [" ".join(_WORDS[i] for i in row) for row in whole(len(_WORDS), 6).tolist()] for _ in range(2)
)
TRANSLATIONS = SENTENCES[0], [[sentence] for sentence in SENTENCES[1]]


def boxes(with_scores: bool) -> list[dict[str, torch.Tensor]]:
    corners, labels, scores = 10 * uniform(2, 2), whole(2, 2), uniform(2)
    images = [
        {"boxes": torch.cat([c, c + 20], 1), "labels": label}
        for c, label in zip(corners, labels, strict=True)
    ]
    return [
        {**image, "scores": score} if with_scores else image
        for image, score in zip(images, scores, strict=True)
    ]


DETECTIONS = boxes(True), boxes(False)
