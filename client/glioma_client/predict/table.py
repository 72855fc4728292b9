"""predictions.csv."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path

from glioma_client.predict.predictor import Verdict
from glioma_common.files import write_file
from glioma_common.model import Manifest
from glioma_common.regions import REGIONS

Row = dict[str, str]


def prediction_row(patient: str, verdict: Verdict, manifest: Manifest) -> Row:
    classes = () if manifest.task.segments else manifest.task.classes

    def probabilities(predictor: str, prefix: str) -> Row:
        answer = verdict.answers.get(predictor)
        return {
            f"{prefix}p_{name}": f"{answer.probabilities[index]:.6f}" if answer else ""
            for index, name in enumerate(classes)
        }

    final = verdict.answers.get("fused")
    synthetic = ["Model trained on synthetic data."] if manifest.synthetic else []
    predicted = classes[final.label] if final else ""
    if manifest.task.segments and verdict.tumour_ml:
        (predicted,) = manifest.task.classes
    row = {
        "id": patient,
        "predicted": predicted,
        **probabilities("fused", ""),
        "decided_by": verdict.decided_by,
        "note": " ".join(verdict.notes + synthetic),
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


def write_rows(path: Path, rows: Sequence[Row], *, for_spreadsheets: bool = True) -> None:
    guard = as_text if for_spreadsheets else str
    columns = list(dict.fromkeys(column for row in rows for column in row)) or ["id"]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(guard, columns))
    writer.writerows([guard(row.get(column, "")) for column in columns] for row in rows)
    write_file(path, text.getvalue())


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
