from collections import Counter

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from glioma_client.cohort.patient import prepare_patient
from glioma_client.learning.cross_fitting import Rows
from glioma_client.predict.predictor import Predictor
from glioma_common.descriptors import DESCRIPTORS
from support.local import LocalStudy, tiny_plan


def with_mri(cases, plan):
    return [prepare_patient(case, plan.slices) for case in cases if case.has_mri]


@pytest.mark.parametrize("task", ["idh", "subtype"])
def test_the_federated_fit_equals_the_pooled_one(cohort, tmp_path, task):
    plan = tiny_plan(task=task, only=["descriptors"])
    local = LocalStudy(tmp_path, cohort, plan)
    model = local.run().model
    fitted = with_mri(local.cases("train") + local.cases("validation"), plan)
    values = np.array([patient.descriptors() for patient in fitted])
    assert np.isnan(values[:, DESCRIPTORS.index("age")]).any()

    def inputs(patients):
        raw = np.array([patient.descriptors() for patient in patients])
        return np.nan_to_num((raw - np.nanmean(values, 0)) / np.nanstd(values, 0)).clip(-5, 5)

    pooled = LogisticRegression(
        C=1 / model.manifest.descriptors.penalty, class_weight="balanced", tol=1e-9, max_iter=1000
    ).fit(inputs(fitted), [patient.label for patient in fitted])
    tested = with_mri(local.cases("test"), plan)
    found = [Predictor(model).judge(p).answers["descriptors"].probabilities for p in tested]
    np.testing.assert_allclose(found, pooled.predict_proba(inputs(tested)), atol=2e-3)


def test_no_patient_is_alone_in_a_fold_or_behind_a_descriptor(trained):
    patients = with_mri(trained.cases("train"), trained.plan)
    with_t2 = next(p for p in patients if "t2" in p.scan.sequences)
    without_t2 = [p for p in patients if "t2" not in p.scan.sequences]
    labelled = [(0, with_t2), *((0, p) for p in without_t2[:6]), (1, without_t2[6])]
    rows = Rows.of(labelled, 5, seed=0)
    assert sorted(Counter(rows.folds).values()) == [2, 2, 3]
    assert set(rows.labels) == {0}
    assert np.isnan(rows.values[:, DESCRIPTORS.index("t2_p50")]).all()


def test_the_published_model_holds_neither_fold_fits_nor_generators(trained):
    parts = {name.partition("/")[0] for name in trained.study.model.arrays}
    assert parts == {"slice_cnn", "descriptors", "prototypes"}
    assert (
        "descriptors/by_fold"
        in trained.study.validation_arrays().keys() - trained.study.model.arrays.keys()
    )
