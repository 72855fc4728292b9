"""predictions.csv."""

import math

from glioma_client.cohort.spreadsheets import Cells
from glioma_client.predict.predictor import Verdict
from glioma_common.model import Manifest
from glioma_common.regions import REGIONS

SYNTHETIC_NOTE = "Model trained on synthetic data."


def prediction_row(patient: str, verdict: Verdict, manifest: Manifest) -> Cells:
    classes = () if manifest.task.segments else manifest.task.classes

    def probabilities(predictor: str, prefix: str) -> Cells:
        answer = verdict.answers.get(predictor)
        return {
            f"{prefix}p_{name}": f"{answer.probabilities[index]:.6f}" if answer else ""
            for index, name in enumerate(classes)
        }

    row = {
        "id": patient,
        "predicted": verdict.predicted(manifest.task) or "",
        **probabilities("fused", ""),
        "decided_by": verdict.decided_by,
        "note": " ".join(verdict.notes + [SYNTHETIC_NOTE] * manifest.synthetic),
    }
    for predictor in manifest.predictors():
        row |= probabilities(predictor, f"{predictor}_")
    if manifest.members("mri"):
        row["mask"] = verdict.mask or ""
    if manifest.segmenter:
        scores = [math.nan] * len(REGIONS) if verdict.dice is None else verdict.dice
        row["tumour_ml"] = "" if verdict.tumour_ml is None else f"{verdict.tumour_ml:.1f}"
        for region, score in zip(REGIONS, scores, strict=True):
            row[f"dice_{region}"] = "" if math.isnan(score) else f"{score:.4f}"
    return row
