"""A model's answers for one patient. The test stage and `predict` both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from glioma_client.cohort.patient import Patient
from glioma_client.mri.intake import NO_TUMOUR
from glioma_client.predict.members import MEMBERS, Fold
from glioma_common.answers import Answer
from glioma_common.arrays import Array, Arrays, prefixed
from glioma_common.errors import GliomaError
from glioma_common.fusion import fuse
from glioma_common.metrics import count_answers
from glioma_common.mixture import mix
from glioma_common.model import Model
from glioma_common.regions import REGIONS, sum_dice
from glioma_common.results import MASK_SOURCES
from glioma_common.tasks import Task


@dataclass(frozen=True)
class Verdict:
    answers: dict[str, Answer | None]
    """By predictor: absent if the patient lacks its modality, None if it could not answer."""
    decided_by: str
    notes: list[str]
    mask: str | None = None
    """What the MRI's answer rests on: `supplied` or `predicted`."""
    tumour_ml: float | None = None
    """In the segmenter's mask."""
    dice: Array | None = None
    """Of that mask against the supplied one."""

    def predicted(self, task: Task) -> str | None:
        if task.segments:
            return task.classes[0] if self.tumour_ml else None
        return task.classes[final.label] if (final := self.answers.get("fused")) else None


class Predictor:
    def __init__(self, model: Model, fold_of: Fold = lambda name, patient: None) -> None:
        self.manifest = model.manifest
        self._members = {
            name: MEMBERS[name](model, fold_of)
            for name in self.manifest.predictors()
            if name in MEMBERS
        }

    def judge(self, patient: Patient) -> Verdict:
        """The classes, and what the segmenter finds."""
        verdict, case = self.classify(patient), patient.case
        if not (self.manifest.segmenter and case.has_mri):
            return verdict
        found_ml, dice = None, self._dice_of_failure(patient)
        with patient.noting("MRI not used" if not case.has_mask else "MRI not segmented"):
            found_ml = patient.intake.mri.predicted_ml(case)
        if case.has_mask and found_ml is not None:
            dice = None  # A mask that cannot be used is no miss of the segmenter's.
            with patient.noting("MRI not used"):
                dice = patient.intake.mri.dice(case)
        notes = [*patient.problems, *verdict.notes]
        if found_ml == 0:
            notes.append(
                "The segmenter found no tumour." if verdict.mask == "supplied" else NO_TUMOUR
            )
        return replace(verdict, notes=list(dict.fromkeys(notes)), tumour_ml=found_ml, dice=dice)

    def classify(self, patient: Patient) -> Verdict:
        manifest, case = self.manifest, patient.case
        notes: list[str] = []
        answers = self.side("mri", patient, notes) | self.side("slide", patient, notes)
        if answers.get("prototypes") and (spec := manifest.prototypes):
            counted = zip(manifest.task.classes, spec.counts, strict=False)
            notes += [f"The model has no slide prototype of {c}." for c, n in counted if not n]
        if not answers and not (manifest.task.segments and case.has_mri):
            notes.append("No files of a kind that this model reads.")
        final, decided_by = fuse(answers.get("slide"), answers.get("mri"), manifest.fusion)
        mask = ("supplied" if case.has_mask else "predicted") if answers.get("mri") else None
        return Verdict(
            answers | {"fused": final} if self._members else {},
            decided_by,
            [*case.entry.notes, *patient.problems, *patient.remarks, *notes],
            mask,
        )

    def side(self, side: str, patient: Patient, notes: list[str]) -> dict[str, Answer | None]:
        """The answers of `mri` or `slide` and of its members, if the patient has such files."""
        held = patient.case.has_mri if side == "mri" else patient.case.has_slide
        if not (held and (members := self.manifest.members(side))):
            return {}
        answers: dict[str, Answer | None] = dict.fromkeys(members)
        for name in members if (patient.scan if side == "mri" else patient.slides) else ():
            try:
                answers[name] = self._members[name](patient)
            except GliomaError as error:
                notes.append(str(error))
        return answers | {side: mix(answers, getattr(self.manifest, side))}

    def count(self, verdicts: Sequence[tuple[int | None, Verdict]]) -> Arrays:
        """In `outcomes_layout`. A predictor is scored on the labelled who have its modality."""
        labelled = [(truth, verdict) for truth, verdict in verdicts if truth is not None]
        counts = prefixed("dice", sum_dice(v.dice for _, v in verdicts if v.dice is not None))
        for source in MASK_SOURCES:
            counts[f"masks/{source}"] = np.array(sum(v.mask == source for _, v in labelled))
        for name in self.manifest.predictors():
            outcomes = [(truth, v.answers[name]) for truth, v in labelled if name in v.answers]
            tables = count_answers(outcomes, len(self.manifest.task.classes))
            counts |= prefixed(f"answers/{name}", tables)
        return counts

    def _dice_of_failure(self, patient: Patient) -> Array | None:
        """A scan that cannot be segmented must not improve a score by dropping out of it."""
        assert self.manifest.segmenter
        zeros = np.where(np.isin(REGIONS, self.manifest.segmenter.regions), 0, np.nan)
        return zeros if patient.case.has_mask else None
