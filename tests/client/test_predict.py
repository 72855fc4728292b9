import shutil

import h5py
import numpy as np
import pytest

from glioma_client import api
from glioma_client.predict.run import predict_folder
from glioma_common.errors import GliomaError
from glioma_common.model import save_model
from support.local import read_rows


@pytest.fixture
def predict(trained, tmp_path):
    save_model(trained.study.model, tmp_path / "model")

    def rows():
        predict_folder(tmp_path / "model", tmp_path / "data", tmp_path / "out")
        return {row["id"]: row for row in read_rows(tmp_path / "out" / "predictions.csv")}

    return rows


@pytest.fixture
def copy(trained, cohort, tmp_path):
    paired = next(case for case in trained.cases("test") if case.has_mri and case.has_slide)
    return lambda name, *without: shutil.copytree(
        cohort / paired.id, tmp_path / "data" / name, ignore=shutil.ignore_patterns(*without)
    )


def test_either_modality_or_both_give_an_answer(copy, predict):
    copy("both"), copy("mri", "*.h5"), copy("slide", "*.gz")
    rows = predict()
    for side in ("mri", "slide"):
        assert rows[side]["decided_by"] == side
        assert rows[side]["p_astrocytoma"] == rows["both"][f"{side}_p_astrocytoma"] != ""
    total = sum(float(value) for name, value in rows["both"].items() if name.startswith("p_"))
    assert total == pytest.approx(1, abs=1e-5)


def test_a_patient_who_cannot_be_predicted_keeps_a_row_with_the_reason(copy, predict, tmp_path):
    copy("fine"), copy("no-mask", "*_seg*", "*.h5")
    with h5py.File(copy("narrow", "*") / "slide.h5", "w") as file:
        file["features"] = np.ones((3, 5))
    (tmp_path / "data" / "cases.csv").write_text("id\nno-files\n")
    rows = predict()
    assert [name for name, row in rows.items() if row["predicted"]] == ["fine"]
    assert "no tumour mask" in rows["no-mask"]["note"]
    assert "5 features per patch, but the model has 48" in rows["narrow"]["note"]
    assert "No files" in rows["no-files"]["note"]


def test_a_bad_label_or_age_is_only_noted(copy, predict, tmp_path):
    copy("old"), copy("unknown")
    (tmp_path / "data" / "cases.csv").write_text("id,age,subtype\nold,90+,pending\n")
    rows = predict()
    assert "Age not used" in rows["old"]["note"]
    assert "Label not used" in rows["old"]["note"]
    assert rows["old"]["mri_p_astrocytoma"] == rows["unknown"]["mri_p_astrocytoma"]


def test_no_answer_at_all_is_a_failure(copy, predict):
    copy("no-mask", "*_seg*", "*.h5")
    with pytest.raises(GliomaError, match="No patient could be predicted"):
        predict()


def test_an_id_that_looks_like_a_formula_stays_text(copy, predict):
    copy("=1+1")
    assert list(predict()) == ["'=1+1"]


def test_a_bad_feature_file_costs_only_itself(copy, predict):
    copy("clean")
    with h5py.File(copy("beside") / "patches.h5", "w") as file:
        file["coords"] = np.ones((3, 2))
    rows = predict()
    assert "patches.h5 has no numeric dataset" in rows["beside"]["note"]
    assert rows["beside"]["slide_p_astrocytoma"] == rows["clean"]["slide_p_astrocytoma"] != ""


def test_python_takes_paths_and_says_when_the_sheet_was_not_read(trained, cohort, tmp_path):
    case = next(case for case in api.read_cohort(cohort) if case.has_mask and case.entry.age)
    save_model(trained.study.model, tmp_path / "model")
    shutil.copytree(cohort / case.id, tmp_path / "data" / case.id)
    (tmp_path / "data" / "cases.csv").write_text(f"Patient,age\n{case.id},{case.entry.age}\n")
    (ageless,) = api.predict(str(tmp_path / "model"), tmp_path / "data")
    (whole,) = api.predict(trained.study.model, case)
    assert whole.predicted == max(whole.probabilities, key=whole.probabilities.get)
    assert not any("age" in note for note in whole.notes)
    assert "No age was read" in ageless.notes[0]
