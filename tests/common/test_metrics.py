import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from glioma_common.answers import Answer
from glioma_common.metrics import count_answers, summarise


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
