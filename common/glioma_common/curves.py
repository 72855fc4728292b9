"""ROC and reliability curves, from the counts of `metrics.count_answers`."""

import numpy as np

from glioma_common.arrays import Array

CALIBRATION_BINS = 10
THOUSANDTHS = 1000
"""The unit of summed confidence: whole numbers add up exactly."""


def calibration_error(table: Array) -> float | None:
    """Top-label ECE: each bin's |share right - mean confidence|, weighted by its patients."""
    patients, right, confidence = table.T
    if not patients.any():
        return None
    return float(np.abs(right - confidence / THOUSANDTHS).sum() / patients.sum())


def reliability(table: Array) -> dict[str, list[float]]:
    """One point for each bin that holds a patient."""
    patients, right, confidence = table[table[:, 0] > 0].T
    return {
        "confidence": _short(confidence / THOUSANDTHS / patients),
        "accuracy": _short(right / patients),
        "n": patients.tolist(),
    }


def roc(scores: Array, scored: int) -> dict[str, list[float]] | None:
    """The corners of one class's curve against the rest, from (0, 0) to (1, 1)."""
    positives = scores[scored, scored]
    steps = np.stack([scores[scored].sum(0) - positives, positives], axis=1)[::-1]
    if not steps.any(0).all():
        return None
    steps = steps[steps.any(1)]
    turns = steps[:-1, 0] * steps[1:, 1] != steps[:-1, 1] * steps[1:, 0]
    corners = np.vstack([[0, 0], steps.cumsum(0)[np.append(turns, True)]]) / steps.sum(0)
    return {"fpr": _short(corners[:, 0]), "tpr": _short(corners[:, 1])}


def _short(values: Array) -> list[float]:
    return [round(value, 3) for value in values.tolist()]
