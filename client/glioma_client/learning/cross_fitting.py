"""A site's patients as the rows of the descriptor model, dealt into cross-fitting folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glioma_client.cohort.patient import FEWEST_PATIENTS, Patient
from glioma_client.cohort.splits import shuffled
from glioma_common.arrays import Array
from glioma_common.descriptors import DESCRIPTORS


@dataclass(frozen=True)
class Rows:
    ids: list[str]
    values: Array
    labels: Array
    folds: Array

    @classmethod
    def of(cls, patients: Sequence[tuple[int, Patient]], folds: int, seed: int) -> "Rows":
        """Two folds' sums differ by what a fold holds, so no patient may be alone in one.

        Patients of a class are therefore dealt in twos, and a class's only patient is left out.
        """
        dealt: list[tuple[Patient, int, int]] = []
        turn = seed
        for label in sorted({label for label, _ in patients}):
            members = [patient for truth, patient in patients if truth == label]
            members.sort(key=lambda patient: shuffled(patient.case.id, seed))
            if groups := len(members) // FEWEST_PATIENTS:
                dealt += [(p, label, (turn + i % groups) % folds) for i, p in enumerate(members)]
                turn += groups
        values = np.array([p.descriptors() for p, _, _ in dealt]).reshape(-1, len(DESCRIPTORS))
        values[:, np.isfinite(values).sum(0) < FEWEST_PATIENTS] = np.nan
        return cls(
            [patient.case.id for patient, _, _ in dealt],
            values,
            np.array([label for _, label, _ in dealt], np.int64),
            np.array([fold for _, _, fold in dealt], np.int64),
        )
