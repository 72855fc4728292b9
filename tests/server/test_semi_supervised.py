"""Propagation, the GAN and the second slice CNN, within whole studies."""

import json

import numpy as np
import pytest
from PIL import Image

from glioma_client.cohort.folder import read_cohort
from glioma_client.learning.estimation import relative_confidence
from glioma_client.learning.propagation import Estimates
from glioma_client.site.synthetic import SyntheticPatients
from glioma_common.arrays import prefixed, to_bytes, under
from glioma_common.metrics import count_answers
from glioma_common.requests.semi_supervised import CompareSliceCnns, WithGraph
from glioma_common.requests.training import TrainSliceCnn
from glioma_server.report.scores import brief, scores_of
from glioma_server.simulation import design, tally
from glioma_server.simulation.hidden_labels import choose_hidden
from glioma_server.stages.order import STAGES
from glioma_server.stages.refinement import refinement
from support.commands import server, tiny_plan_file
from support.local import TINY, LocalStudy, read_rows, tiny_plan

BEFORE_REFINEMENT = STAGES[: STAGES.index(refinement)]


def folder_of(local, site):
    return local.sites[site].home.folder / "studies" / "test"


def exchanges(local, site_index):
    return [(each.request, each.reply) for each in local.heard(f"site-{site_index + 1}")]


def test_a_site_without_any_label_still_contributes(cohort, tmp_path):
    training = {"training": {"rounds": 8, "epochs": 3}}
    plan = tiny_plan(task="idh", slice_cnn=TINY["slice_cnn"] | training, gan={"enabled": False})
    hospitals = design.hospitals_by(read_cohort(cohort, plan.task), "site")
    hidden = frozenset(case.id for case in hospitals["site-2"])
    splits = design.single_split(hospitals, plan) | dict.fromkeys(hidden, "train")
    local = LocalStudy(tmp_path, cohort, plan, hospitals=hospitals, splits=splits, hidden=hidden)
    local.run()

    rows = {
        row["id"]: row for row in read_rows(folder_of(local, "site-2") / "estimated-labels.csv")
    }
    assert rows.keys() == {case.id for case in hospitals["site-2"] if case.has_mri}
    right = [
        rows[case.id]["estimated"] == plan.task.classes[case.entry.label]
        for case in hospitals["site-2"]
        if case.has_mri and case.entry.label is not None
    ]
    assert np.mean(right) > 0.75
    trained = {
        request.estimated: int(reply["patients"])
        for request, reply in exchanges(local, 1)
        if isinstance(request, TrainSliceCnn) and not request.round
    }
    assert trained == {False: 0, True: len(rows)}


def test_validation_patients_shape_neither_the_graph_nor_the_gan(trained, cohort, tmp_path):
    kept = {
        name: [case for case in cases if trained.splits[case.id] == "train"]
        for name, cases in trained.hospitals.items()
    }
    local = LocalStudy(tmp_path, cohort, trained.plan, hospitals=kept, splits=trained.splits)
    local.run(BEFORE_REFINEMENT)
    generators = [under("gan/generators", each.study.totals) for each in (local, trained)]
    assert to_bytes(generators[0]) == to_bytes(generators[1])
    for site in kept:
        sheets = [folder_of(each, site) / "estimated-labels.csv" for each in (local, trained)]
        assert sheets[0].read_bytes() == sheets[1].read_bytes()
        np.testing.assert_equal(synthetic_slices(local, site), synthetic_slices(trained, site))


def synthetic_slices(local, site):
    (work,) = (folder_of(local, site) / "work").iterdir()
    return {source: scan.slices for source, scan in SyntheticPatients(work).kept().items()}


def test_a_hidden_label_never_reaches_its_site(trained, cohort, tmp_path):
    hidden = choose_hidden(trained.hospitals, trained.splits, 0.5, seed=0)
    local = LocalStudy(tmp_path, cohort, trained.plan, hidden=hidden)
    rows = [row for site in local.sites.values() for row in read_rows(site.data / "cases.csv")]
    assert [row["subtype"] for row in rows if row["id"] in hidden] == [""] * len(hidden)
    assert set(rows[0]) == {"id", "age", "mpp", "split", "subtype"}


def test_estimates_and_synthetic_patients_stay_at_the_site(trained):
    counted = [reply for request, reply in exchanges(trained, 0) if isinstance(request, WithGraph)]
    assert [{array.shape for array in reply.values()} for reply in counted] == [{()}, {()}]
    for site, cases in trained.hospitals.items():
        training = {case.id for case in cases if trained.splits[case.id] == "train"}
        estimated = {r["id"] for r in read_rows(folder_of(trained, site) / "estimated-labels.csv")}
        sources = set(synthetic_slices(trained, site))
        assert set() < estimated < training
        assert set() < sources < training
        assert Image.open(folder_of(trained, site) / "synthetic-slices.png").width > 500
    totals = under("synthesis", trained.study.totals)
    assert 0 < totals["kept"] < totals["made"]


def test_confidence_ranks_estimates_within_a_class_and_starves_none():
    estimates = Estimates(np.array([0, 0, 0, 1, 1, -1]), np.array([1, 0.9, 0.3, 0.1, 0.1, 0]), None)
    weights = relative_confidence(estimates, [0, None, None, None, None, None])
    assert weights[:5] == pytest.approx([1, 1.5, 0.5, 1, 1])


def test_critics_stay_at_their_site(trained):
    names = {name for _, reply in exchanges(trained, 0) for name in reply}
    assert any("t1_to_t1ce" in name for name in names)
    assert not any("critic" in name for name in names)


@pytest.mark.parametrize(("gain", "kept"), [(0.2, "propagation + GAN"), (-0.2, "labelled only")])
def test_the_second_cnn_replaces_the_first_only_on_evidence(cohort, tmp_path, gain, kept):
    refine = TINY["refinement"] | {"keep": "if_better"}
    plan = tiny_plan(
        task="idh", refinement=refine, split={"train": 0.5, "validation": 0.5, "test": 0}
    )
    local = LocalStudy(tmp_path, cohort, plan)
    first = to_bytes(local.run(BEFORE_REFINEMENT).model.arrays)
    real_sum = local.federation.sum

    def with_gain(request, arrays=None):
        total = real_sum(request, arrays)
        if isinstance(request, CompareSliceCnns):
            assert total["gains"][:, 1].all()
            total["gains"][:, 1] += gain * 10 * total["patients"]
        return total

    local.federation.sum = with_gain
    study = local.run((refinement,))
    assert study.record.conclusions["refinement"].startswith(f"kept the slice CNN from {kept}:")
    assert (to_bytes(study.model.arrays) == first) == (gain < 0)


def test_a_second_cnn_that_could_never_be_kept_is_not_trained(cohort, tmp_path):
    study = LocalStudy(tmp_path, cohort, tiny_plan(refinement={"keep": "if_better"})).run()
    assert "refinement" in study.record.skipped
    assert "labelled only" in study.record.conclusions["refinement"]
    assert list(study.record.losses) == ["slice_cnn", "gan", "projection"]


def test_only_training_labels_are_hidden_in_the_share_asked(trained):
    hidden = choose_hidden(trained.hospitals, trained.splits, 2 / 3, seed=0)
    training = {case.id for case in trained.cases("train")}
    assert hidden < training
    assert len(hidden) == round(len(training) * 2 / 3)
    assert not choose_hidden(trained.hospitals, trained.splits, 0, seed=0)


def simulated(cohort, tmp_path, *words, **plan):
    plan_file, out = tiny_plan_file(tmp_path, **plan), tmp_path / "study"
    said = server("simulate", cohort, "--plan", plan_file, "--sites", 2, *words, "--out", out)
    return json.loads((out / "metrics.json").read_text()), said


def test_ablate_scores_six_variants_and_trains_the_generators_once(cohort, tmp_path):
    metrics, said = simulated(cohort, tmp_path, "--ablate", "--hide-labels", 0.5)
    assert list(metrics["ablation"]) == [
        f"{labels}{gan}"
        for labels in ("labelled only", "propagation", "all true labels")
        for gan in ("", " + GAN")
    ]
    assert metrics["ablation"]["propagation + GAN"] == brief(metrics["test"]["slice_cnn"])
    assert said.count("gan: loss") == 1
    assert list(metrics["hidden_labels"]) == ["propagation", "labelled-only model"]
    assert 25 < metrics["hidden_labels"]["propagation"]["n"] < 36


def test_compare_scores_every_arm_on_the_same_patients(cohort, tmp_path):
    metrics, _ = simulated(cohort, tmp_path, "--compare", "--only", "descriptors")
    arms = {name: scores["mri"] for name, scores in metrics["comparison"].items()}
    assert list(arms) == ["federation", "pooled", "age alone", "only site-1", "only site-2"]
    assert {scores["n"] for scores in arms.values()} == {metrics["test"]["mri"]["n"]}
    assert arms["federation"] == brief(metrics["test"]["mri"])
    assert arms["federation"]["auc"] > arms["age alone"]["auc"] + 0.1


def test_an_arm_that_missed_a_fold_is_set_beside_the_same_folds():
    def counts(patients):
        return prefixed("fused", count_answers([(0, None)] * patients, 2))

    arms = {"federation": {"a": counts(1), "b": counts(2)}, "only a": {"b": counts(2)}}
    sizes = {name: scores_of(runs)["fused"]["n"] for name, runs in tally._paired(arms).items()}
    assert sizes == {"federation": 3, "only a": 2, "federation, on the folds of: only a": 2}


def test_repeats_give_the_mean_and_deviation_over_random_splits(cohort, tmp_path):
    metrics, said = simulated(
        cohort, tmp_path, "--repeats", 2, preset="paper", task="idh", only=["slice_cnn"]
    )
    rows = read_rows(tmp_path / "study" / "predictions.csv")
    repeats = [[row for row in rows if row["fold"] == fold] for fold in "12"]
    assert {row["id"] for row in repeats[0]} != {row["id"] for row in repeats[1]}
    accuracies = [np.mean([row["predicted"] == row["true"] for row in run]) for run in repeats]
    fused = metrics["test"]["fused"]
    assert fused["accuracy"] == pytest.approx(np.mean(accuracies))
    assert fused["deviation"]["accuracy"] == pytest.approx(np.std(accuracies, ddof=1))
    assert "+/-" in said
    assert "descriptors" not in metrics["test"]
