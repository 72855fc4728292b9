import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from glioma_common.answers import Answer
from glioma_common.arrays import fault_in
from glioma_common.metrics import count_answers, counts_layout, summarise


def patients(seed, classes, count):
    random = np.random.default_rng(seed)
    truth = np.concatenate([np.arange(classes), random.integers(classes, size=count)])
    return truth, np.array([random.dirichlet(1 + 1.5 * np.eye(classes)[t]) for t in truth])


def counted(truth, probabilities):
    answers = map(Answer.most_probable, probabilities)
    return count_answers(zip(truth, answers, strict=True), probabilities.shape[1])


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(1, 80), st.integers(1, 5))
def test_summed_counts_give_the_pooled_patients_metrics(seed, classes, count, sites):
    truth, probabilities = patients(seed, classes, count)
    parts = [counted(truth[site::sites], probabilities[site::sites]) for site in range(sites)]
    found = summarise({name: sum(part[name] for part in parts) for name in parts[0]})

    called, binned = probabilities.argmax(1), np.floor(probabilities * 100)
    positives = range(1 if classes == 2 else classes)
    expected = {
        "n": len(truth),
        "accuracy": reference.accuracy_score(truth, called),
        "micro_f1": reference.f1_score(truth, called, average="micro"),
        "kappa": reference.cohen_kappa_score(truth, called),
        "balanced_accuracy": reference.balanced_accuracy_score(truth, called),
        "sensitivity": np.mean(
            [reference.recall_score(truth == c, called == c) for c in positives]
        ),
        "specificity": np.mean(
            [reference.recall_score(truth != c, called != c) for c in positives]
        ),
        "auc": np.mean([reference.roc_auc_score(truth == c, binned[:, c]) for c in positives]),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["confusion"] == reference.confusion_matrix(truth, called).tolist()
    for name, (low, high) in found["intervals"].items():
        assert low <= found[name] <= high


def test_a_patient_without_an_answer_counts_as_wrong():
    right = [(label, Answer.most_probable(np.eye(2)[label])) for label in (0, 1)]
    found = summarise(count_answers([*right, (0, None), (1, None)], 2))
    assert (found["n"], found["unanswered"]) == (4, [1, 1])
    assert found["accuracy"] == found["sensitivity"] == found["specificity"] == 0.5
    assert found["auc"] < 1


def test_what_the_counts_leave_undefined_is_none():
    one_class = summarise(count_answers([(0, Answer.most_probable(np.eye(2)[0]))], 2))
    assert one_class["accuracy"] == 1
    assert one_class["auc"] is one_class["specificity"] is one_class["kappa"] is None
    assert summarise(count_answers([], 3))["accuracy"] is None


def test_a_few_right_answers_are_not_certainty():
    truth = np.array([0, 0, 0, 1, 1, 1])
    intervals = summarise(counted(truth, np.eye(2)[truth]))["intervals"]
    assert intervals["accuracy"][0] < 0.7
    assert intervals["auc"][0] < 0.7


def test_intervals_hold_the_true_value_about_95_times_in_100():
    true = summarise(counted(*patients(0, 2, 20_000)))
    studies = [summarise(counted(*patients(seed, 2, 40)))["intervals"] for seed in range(1, 201)]
    for name in studies[0]:
        held = np.mean([study[name][0] <= true[name] <= study[name][1] for study in studies])
        assert 0.9 <= held < 1, name


def test_the_layout_describes_the_counts():
    assert fault_in(counted(*patients(0, 3, 50)), counts_layout(3)) is None


def test_calibration_compares_confidence_with_the_share_right():
    sure, unsure = (Answer.most_probable(np.array([p, 1 - p])) for p in (1.0, 0.3))
    outcomes = [(0, sure), (1, sure), (1, unsure), (1, unsure), (0, None)]
    found = summarise(count_answers(outcomes, 2))
    assert found["calibration"] == {"confidence": [0.7, 1], "accuracy": [1, 0.5], "n": [2, 2]}
    assert found["calibration_error"] == pytest.approx((0.3 + 0.5) / 2)
    assert summarise(count_answers([(0, None)], 2))["calibration_error"] is None


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(1, 80))
def test_each_roc_curve_encloses_its_class_auc(seed, classes, count):
    truth, probabilities = patients(seed, classes, count)
    for scored, curve in enumerate(summarise(counted(truth, probabilities))["roc"]):
        area = reference.roc_auc_score(truth == scored, np.floor(probabilities[:, scored] * 100))
        assert np.trapezoid(curve["tpr"], curve["fpr"]) == pytest.approx(area, abs=2e-3)


def test_a_roc_curve_keeps_only_its_corners():
    apart = np.array([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7], [0.2, 0.8]])
    assert summarise(counted([0, 0, 1, 1], apart))["roc"][0] == {"fpr": [0, 0, 1], "tpr": [0, 1, 1]}
    assert summarise(counted([0, 0, 0, 0], apart))["roc"] == [None, None]
