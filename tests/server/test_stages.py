"""Whole studies in one process: sums against pooled patients, skipping, and resuming."""

import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from sklearn import metrics as reference

from glioma_client.cohort.folder import read_cohort
from glioma_client.cohort.intake import Intake
from glioma_client.cohort.patient import Patient
from glioma_client.learning.graph import unit_length
from glioma_client.predict.members import prototype_space
from glioma_client.predict.predictor import Predictor
from glioma_client.review.store import Reviews
from glioma_client.site.handlers.linear import rows_of
from glioma_client.site.selection import _candidates
from glioma_common.arrays import to_bytes
from glioma_common.errors import GliomaError
from glioma_common.fusion import Calibration, calibrate, count_pairs
from glioma_common.model import Model
from glioma_server.report.results import results_of
from glioma_server.simulation import design
from glioma_server.stages import fusion
from glioma_server.stages.order import STAGES
from support.local import TINY, LocalStudy, tiny_plan, verdict_of


def verdicts(local, split):
    return [
        (case.entry.label, verdict_of(local.study.model, case).answers)
        for case in local.cases(split)
    ]


def test_the_test_stage_equals_the_pooled_patients(trained):
    everyone = verdicts(trained, "test")
    scores = results_of([trained.study])["test"]
    assert {"slice_cnn", "mri", "prototypes", "slide", "fused"} <= scores.keys()
    for name, found in scores.items():
        truth, answers = zip(*[(t, a[name]) for t, a in everyone if name in a], strict=True)
        called = [answer.label for answer in answers]
        binned = np.floor(np.array([answer.probabilities for answer in answers]) * 100 + 1e-9)
        aucs = [reference.roc_auc_score(np.equal(truth, c), binned[:, c]) for c in range(3)]
        assert found["confusion"] == reference.confusion_matrix(truth, called).tolist()
        assert found["kappa"] == pytest.approx(reference.cohen_kappa_score(truth, called))
        assert found["auc"] == pytest.approx(np.mean(aucs))


def test_the_threshold_equals_that_of_the_pooled_patients(trained):
    # The descriptor model answers for a validation patient with the fit that left them out.
    folds = {}
    for app in trained.apps.values():
        rows = rows_of(app._site, "descriptors")
        folds |= dict(zip(rows.ids, rows.folds, strict=True))
    model = Model(trained.study.model.manifest, trained.study.validation_arrays())
    predictor = Predictor(model, lambda _, patient: folds[patient.case.id])
    pairs = []
    for case in (c for c in trained.cases("validation") if c.has_mri and c.has_slide):
        answers = predictor.judge(Patient(case, Intake.of(model))).answers
        pairs.append((case.entry.label, answers["slide"], answers["mri"]))
    pooled = calibrate(
        count_pairs(pairs, 3, trained.plan.fusion),
        trained.plan.fusion.threshold,
        trained.study.held_classes(),
    )
    assert trained.study.record.fusion == pooled
    assert pooled.n > 10


def test_the_summed_classifier_equals_one_of_all_sites_prototypes(trained):
    model, everyones = trained.study.model, [[] for _ in range(4)]
    intake, space = Intake.of(model), prototype_space(model)
    for name, app in trained.apps.items():
        cases = {case.id: case for case in trained.hospitals[name]}
        for chosen in Reviews(app._site.folder).read().prototypes:
            patches = space(Patient(cases[chosen.patient], intake).features())
            everyones[chosen.proposed].append(unit_length(patches)[chosen.patch])
    assert model.manifest.prototypes.counts == tuple(map(len, everyones))
    assert all(everyones)
    for case in (case for case in trained.cases("test") if case.has_slide):
        patches = unit_length(space(Patient(case, intake).features()))
        mean_cosines = np.stack([(patches @ np.array(own).T).mean(1) for own in everyones], axis=1)
        votes = np.bincount(mean_cosines.argmax(1), minlength=4)[:3] + 0.5
        found = verdict_of(model, case).answers["prototypes"].probabilities
        assert found == pytest.approx(votes / votes.sum())


def test_a_site_without_t2_does_not_dilute_that_stream(trained):
    with_t2, _, without = (trained.heard(site)[2].reply for site in trained.sites)
    assert with_t2["patients/t2"] > 0
    assert without["patients/t2"] == 0 < without["patients/flair"]


def test_one_patients_own_vector_never_leaves(cohort, tmp_path):
    plan = tiny_plan()
    cases = [c for c in read_cohort(cohort, plan.task) if c.has_slide and c.has_mri]
    cases = [case for case in cases if case.entry.label is not None]
    hospitals = {"large": cases[1:], "lone": cases[:1]}
    local = LocalStudy(tmp_path, cohort, plan, hospitals=hospitals)
    local.run()
    assert local.splits[cases[0].id] == "train"
    survey, *later = (exchange.reply for exchange in local.heard("lone"))
    assert survey["patients"].any()
    for reply in later:
        reals = [a for name, a in reply.items() if a.dtype.kind == "f" and name != "sizes_mm"]
        assert not any(array.any() for array in reals)


def test_test_patients_do_not_shape_the_model(trained, cohort, tmp_path):
    kept = {
        name: [case for case in cases if trained.splits[case.id] != "test"]
        for name, cases in trained.hospitals.items()
    }
    without = LocalStudy(
        tmp_path, cohort, trained.plan, hospitals=kept, splits=trained.splits
    ).run()
    assert without.model.manifest == trained.study.model.manifest
    assert to_bytes(without.model.arrays) == to_bytes(trained.study.model.arrays)
    assert without.record.skipped["test"] == "no site has a labelled test patient"


@pytest.mark.parametrize(
    "point",
    [{"kind": "train_slice_cnn"}, {"kind": "train_gan"}, {"estimated": True, "synthetic": False}],
)
def test_a_study_resumes_from_its_last_round_to_the_same_model(trained, cohort, tmp_path, point):
    local = LocalStudy(tmp_path, cohort, trained.plan)
    real_sum = local.federation.sum

    def dies_once_the_sites_have_trained(request, arrays=None):
        total = real_sum(request, arrays)
        if (point | {"round": 1}).items() <= dict(request).items():
            raise KeyboardInterrupt
        return total

    local.federation.sum = dies_once_the_sites_have_trained
    with pytest.raises(KeyboardInterrupt):
        local.run()
    local.restart()
    assert to_bytes(local.run().model.arrays) == to_bytes(trained.study.model.arrays)
    # The round that was cut short is read from the journal, and not trained again.
    assert local.heard()[0].request.round == 2


@pytest.mark.parametrize("shuffled", [False, True])
def test_true_labels_are_learned_and_shuffled_ones_score_at_chance(cohort, tmp_path, shuffled):
    training = {"rounds": 8, "epochs": 3}
    plan = tiny_plan(
        task="idh", slice_cnn=TINY["slice_cnn"] | {"training": training}, gan={"enabled": False}
    )
    cases = [case for case in read_cohort(cohort, plan.task) if case.entry.label is not None]
    folds = []
    for fold in "123":
        if shuffled:
            # Anew for each fold: one shuffle's chance pattern would be learned by all three.
            labels = np.random.default_rng(int(fold)).permutation([c.entry.label for c in cases])
            cases = [case.labelled(int(label)) for case, label in zip(cases, labels, strict=True)]
        hospitals = design.hospitals_by(cases, "site")
        splits = design.cross_validation(hospitals, plan, 3)[fold]
        local = LocalStudy(tmp_path / fold, cohort, plan, hospitals=hospitals, splits=splits)
        folds.append(local.run())
    for name, scores in results_of(folds)["test"].items():
        for metric in ("auc", "balanced_accuracy"):
            low, high = scores["intervals"][metric]
            assert low < 0.5 < high if shuffled else low > 0.5, (name, metric, low, high)


def without(cohort, folder, *patterns):
    return shutil.copytree(cohort, folder / "data", ignore=shutil.ignore_patterns(*patterns))


def study_of(data, folder):
    cases = [case for case in read_cohort(data, tiny_plan().task) if case.has_files]
    return LocalStudy(folder, data, tiny_plan(), hospitals=design.hospitals_by(cases, "site"))


def test_stages_without_data_are_skipped_with_the_reason(cohort, tmp_path):
    results = results_of([study_of(without(cohort, tmp_path, "*.gz"), tmp_path).run()])
    assert "no labelled training patient has MRI" in results["skipped"]["slice_cnn"]
    assert "fusion" in results["skipped"]
    assert results["test"]["fused"] == results["test"]["slide"]


def test_a_study_that_can_train_nothing_says_why_and_can_be_mended(cohort, tmp_path):
    local = study_of(without(cohort, tmp_path, "*.h5", "*_seg*"), tmp_path)
    with pytest.raises(GliomaError, match=r"(?s)No predictor could be trained.*--from MODEL"):
        local.run()
    shutil.copytree(cohort, tmp_path / "data", dirs_exist_ok=True)
    local = study_of(tmp_path / "data", tmp_path)
    assert local.run(STAGES[:1]).census.per_class("train", "mri").all()


def test_a_moved_threshold_reaches_the_model_and_decides(trained, cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(fusion, "calibrate", lambda *_: Calibration(threshold=1, n=0, reason=""))
    study = replace(trained.study, record=trained.study.record.model_copy())
    fusion.fusion(study, trained.federation)
    paired = [case for case in trained.cases("test") if case.has_mri and case.has_slide]
    before, after = (each.model for each in (trained.study, study))
    assert "slide" in {verdict_of(before, case).decided_by for case in paired}
    assert {verdict_of(after, case).decided_by for case in paired} == {"both"}


def test_a_site_with_another_feature_width_is_named(cohort, tmp_path):
    local = study_of(without(cohort, tmp_path, "*.gz"), tmp_path)
    for case in local.hospitals["site-2"]:
        with h5py.File(case.feature_files[0], "w") as file:
            file["features"] = np.ones((3, 7))
    with pytest.raises(GliomaError, match="site-2, which has slide feature files of another width"):
        local.run()


def test_a_site_that_declares_another_encoder_is_named(cohort, tmp_path):
    local = study_of(without(cohort, tmp_path, "*.gz"), tmp_path)
    for site, encoder in zip(local.sites.values(), ("UNI", "uni", "conch"), strict=True):
        (site.data / "site.toml").write_text(f'encoder = "{encoder}"')
    with pytest.raises(
        GliomaError, match=r"site-3, which has slide feature files of another .*encoder"
    ):
        local.run()


def test_a_large_class_is_thinned_evenly_before_its_prototypes_are_chosen(trained):
    intake = Intake.of(trained.study.model)
    patients = [Patient(case, intake) for case in trained.cases("train") if case.has_slide]
    vectors, owners, patches = _candidates(patients, lambda features: features, 100)
    assert np.bincount([patients[owner].label for owner in owners]).max() <= 100
    assert set(owners) == set(range(len(patients)))
    np.testing.assert_array_equal(vectors[-1], unit_length(patients[-1].features())[patches[-1]])


def test_the_survey_says_when_kept_splits_overrule_the_plan(cohort, trained, tmp_path):
    plan = tiny_plan(split={"train": 0.4, "validation": 0.2, "test": 0.4})
    study = LocalStudy(tmp_path, cohort, plan, splits=trained.splits).run(STAGES[:1])
    assert "not as the plan says" in study.record.conclusions["split"]
    assert "split" not in trained.study.record.conclusions
