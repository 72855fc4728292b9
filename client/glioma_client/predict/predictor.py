"""A model's answers for one patient. The test stage and `predict` both come through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from glioma_client.cohort.folder import Case
from glioma_client.cohort.patient import Patient, prepare_patient
from glioma_client.predict.members import MEMBERS
from glioma_common.answers import Answer
from glioma_common.arrays import Arrays, prefixed
from glioma_common.errors import GliomaError
from glioma_common.fusion import fuse
from glioma_common.metrics import count_answers
from glioma_common.mixture import mix
from glioma_common.model import Model


@dataclass(frozen=True)
class Verdict:
    answers: dict[str, Answer | None]
    """By predictor: absent if the patient lacks its modality, None if it could not answer."""
    decided_by: str
    notes: list[str]


class Predictor:
    def __init__(self, model: Model) -> None:
        self.manifest = model.manifest
        self._members: dict[str, Callable[[Patient], Answer | None]] = {
            name: MEMBERS[name](model) for name in self.manifest.predictors() if name in MEMBERS
        }

    def predict(self, case: Case, cache: Path | None = None) -> Verdict:
        slices = self.manifest.slices if self.manifest.members("mri") else None
        slides = bool(self.manifest.members("slide"))
        return self.judge(prepare_patient(case, slices, cache, slides=slides))

    def judge(self, patient: Patient) -> Verdict:
        answers: dict[str, Answer | None] = {}
        notes = [*patient.case.entry.notes, *patient.problems]
        for side, held in (("mri", patient.case.has_mri), ("slide", patient.case.has_slide)):
            if not (held and (members := self.manifest.members(side))):
                continue
            for name in members:
                try:
                    answers[name] = self._members[name](patient)
                except GliomaError as error:
                    answers[name] = None
                    notes.append(str(error))
            own = {name: answers[name] for name in members}
            answers[side] = mix(own, self.manifest.mri) if side == "mri" else own["prototypes"]
        if answers.get("prototypes") and (spec := self.manifest.prototypes):
            counted = zip(self.manifest.task.classes, spec.counts, strict=True)
            notes += [
                f"The model has no slide prototype of {name}." for name, n in counted if not n
            ]
        if not answers:
            notes.append("No files of a kind that this model reads.")
        answers["fused"], decided_by = fuse(
            answers.get("slide"), answers.get("mri"), self.manifest.fusion
        )
        return Verdict(answers, decided_by, notes)

    def count(self, verdicts: Sequence[tuple[int, Verdict]]) -> Arrays:
        """Each predictor's counts, over the (truth, verdict) pairs that have its modality."""
        counts: Arrays = {}
        for name in self.manifest.predictors():
            outcomes = [(truth, v.answers[name]) for truth, v in verdicts if name in v.answers]
            counts |= prefixed(name, count_answers(outcomes, len(self.manifest.task.classes)))
        return counts
