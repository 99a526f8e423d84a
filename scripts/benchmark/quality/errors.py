"""One error for each kind of task, computed without paddlish. Less is better."""

import math
from typing import Any

import numpy as np

NAMES = {
    "binary": "1 - AUC",
    "multiclass": "log loss",
    "regression": "RMSE",
    "text": "error rate",
    "multilabel": "1 - micro F1",
    "entities": "1 - span F1",
}


def error(kind: str, answers: list[Any], guesses: list[Any]) -> float:
    """A guess at a table's class is a dict of probabilities by label."""
    pairs = list(zip(answers, guesses, strict=True))
    if kind == "binary":
        positive = max(answers)
        scores = np.array([guess.get(positive, 0) for guess in guesses])
        is_positive = np.array(answers) == positive
        negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
        below = negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")
        return float(1 - below.mean() / 2 / len(negatives))
    if kind == "multiclass":
        return -sum(math.log(max(guess.get(y, 0), 1e-7)) for y, guess in pairs) / len(pairs)
    if kind == "regression":
        return math.dist(answers, guesses) / math.sqrt(len(pairs))
    if kind == "text":
        return sum(y != guess for y, guess in pairs) / len(pairs)
    items = spans if kind == "entities" else set
    sets = [(items(y), items(guess)) for y, guess in pairs]
    return 1 - 2 * sum(len(a & b) for a, b in sets) / sum(len(a) + len(b) for a, b in sets)


def spans(tags: list[str]) -> set[tuple[str, int, int]]:
    """As conlleval reads IOB tags: an I- that continues nothing opens a span."""
    found, start, entity = set(), 0, ""
    for position, tag in enumerate([*tags, "O"]):
        if tag != f"I-{entity}":
            if entity:
                found.add((entity, start, position))
            start, entity = position, tag[2:]
    return found
