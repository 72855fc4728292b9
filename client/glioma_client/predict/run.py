"""Predicting a whole DATA folder, offline."""

from pathlib import Path

from glioma_client.cohort.folder import read_cohort
from glioma_client.predict.predictor import Predictor
from glioma_client.predict.table import prediction_row, write_rows
from glioma_common.errors import GliomaError
from glioma_common.model import load_model
from glioma_common.terminal import RESEARCH_ONLY, progress, say


def predict_folder(model_folder: Path, data: Path, out: Path) -> None:
    model = load_model(model_folder)
    cases = read_cohort(data)
    out.mkdir(parents=True, exist_ok=True)
    predictor = Predictor(model)
    rows = [
        prediction_row(case.id, predictor.predict(case), model.manifest)
        for case in progress(cases, "Predicting")
    ]
    write_rows(table := out / "predictions.csv", rows)
    answered = sum(bool(row["predicted"]) for row in rows)
    if not answered:
        raise GliomaError(f"No patient could be predicted. The notes in {table} say why.")
    say(f"Predicted {answered} of {len(rows)} patients: {table}")
    if model.manifest.synthetic:
        say("This model was trained on synthetic data.")
    say(RESEARCH_ONLY)
