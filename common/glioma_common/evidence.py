"""When held-out patients may overrule a default. There are few, and tuning on them does harm.

A candidate's gain is its fall in the class-balanced Brier score, patient by patient. That rewards
calibration as well as ranking, and it is bounded, so that one patient cannot decide.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from glioma_common.arrays import Array, Arrays, Layout, counts, reals, zeros

FEWEST_PER_CLASS = 10

Held = Mapping[int, str]
"""The classes that the federation trains on, by index. One that nobody holds has no say."""


@dataclass(frozen=True)
class Choice:
    index: int
    """0 is the default."""
    reason: str


def too_few(patients_per_class: Array, classes: Held, which: str) -> str | None:
    """Why `which` patients cannot overrule a default, if they cannot."""
    rarest = min(classes, key=lambda index: patients_per_class[index])
    if (found := int(patients_per_class[rarest])) >= FEWEST_PER_CLASS:
        return None
    return f"{classes[rarest]} has {found} {which} patients, and a change needs {FEWEST_PER_CLASS}"


def gains_layout(candidates: int, classes: int) -> Layout:
    sums = reals(classes, candidates, bound=1e7)
    return {"patients": counts(classes), "gains": sums, "squares": sums}


def sum_gains(outcomes: Iterable[tuple[int, Array]], candidates: int, classes: int) -> Arrays:
    """Of pairs of a truth and probabilities [candidate, class], against the first candidate."""
    total = zeros(gains_layout(candidates, classes))
    for truth, probabilities in outcomes:
        brier = np.square(probabilities - np.eye(classes)[truth]).sum(1)
        total["patients"][truth] += 1
        total["gains"][truth] += brier[0] - brier
        total["squares"][truth] += np.square(brier[0] - brier)
    return total


def choose(total: Arrays, classes: Held, which: str) -> Choice:
    """The candidate whose gain most exceeds its standard error, or else the default."""
    if why := too_few(total["patients"], classes, which):
        return Choice(0, why)
    total = {name: array[list(classes)] for name, array in total.items()}
    patients = total["patients"][:, None]
    means = total["gains"] / patients
    variances = np.maximum(total["squares"] / patients - means**2, 0) / (patients - 1)
    gains, errors = means.mean(0), np.sqrt(variances.sum(0)) / len(classes)
    best = 1 + int((gains - errors)[1:].argmax())
    evidence = (
        f"gains {gains[best]:.3f} in Brier score on {patients.sum()} {which} patients, "
        f"with a standard error of {errors[best]:.3f}"
    )
    if gains[best] > max(errors[best], 1e-9):
        return Choice(best, f"it {evidence}")
    return Choice(0, f"the best alternative {evidence}")
