"""predictions.csv."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from glioma_client.predict.predictor import Verdict
from glioma_common.files import write_file
from glioma_common.model import Manifest

Row = dict[str, str]


def prediction_row(patient: str, verdict: Verdict, manifest: Manifest) -> Row:
    classes = manifest.task.classes

    def probabilities(predictor: str, prefix: str) -> Row:
        answer = verdict.answers.get(predictor)
        return {
            f"{prefix}p_{name}": f"{answer.probabilities[index]:.6f}" if answer else ""
            for index, name in enumerate(classes)
        }

    final = verdict.answers["fused"]
    synthetic = ["Model trained on synthetic data."] if manifest.synthetic else []
    row = {
        "id": patient,
        "predicted": classes[final.label] if final else "",
        **probabilities("fused", ""),
        "decided_by": verdict.decided_by,
        "note": " ".join(verdict.notes + synthetic),
    }
    for predictor in manifest.predictors():
        row |= probabilities(predictor, f"{predictor}_")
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
