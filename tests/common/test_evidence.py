import numpy as np
import pytest

from glioma_common.answers import Answer
from glioma_common.evidence import choose, sum_gains
from glioma_common.mixture import mix
from glioma_common.plan import Mixture


def chosen(*chances_of_truth):
    """Each argument is one candidate's probability of each patient's true class."""
    outcomes = [
        (index % 2, np.array([[p, 1 - p] if index % 2 == 0 else [1 - p, p] for p in chances]))
        for index, chances in enumerate(zip(*chances_of_truth, strict=True))
    ]
    sites = [sum_gains(part, len(chances_of_truth), 2) for part in (outcomes[:3], outcomes[3:])]
    return choose(
        {name: sites[0][name] + sites[1][name] for name in sites[0]}, {0: "a", 1: "b"}, "validation"
    )


def test_a_clear_gain_is_taken():
    choice = chosen([0.6] * 20, [0.5] * 20, [0.8] * 20)
    assert choice.index == 2
    assert "gains 0.240" in choice.reason


def test_a_gain_within_its_standard_error_is_not():
    choice = chosen([0.6] * 20, [0.9] * 12 + [0.4] * 8)
    assert choice.index == 0
    assert "gains 0.020 in Brier score on 20 validation patients" in choice.reason


def test_no_gain_counts_with_under_ten_patients_of_a_class():
    choice = chosen([0.1] * 19, [0.9] * 19)
    assert (choice.index, choice.reason[:7]) == (0, "b has 9")


def test_a_class_that_nobody_holds_does_not_block_a_gain():
    outcomes = [(t, np.array([np.full(3, 1 / 3), np.eye(3)[t]])) for t in (0, 2) * 10]
    assert choose(sum_gains(outcomes, 2, 3), {0: "a", 2: "c"}, "validation").index == 1


def test_an_overconfident_member_counts_only_its_weight():
    answers = {
        "slice_cnn": Answer.most_probable(np.array([1.0, 0])),
        "descriptors": Answer.most_probable(np.array([0.3, 0.7])),
    }
    assert mix(
        answers, Mixture(weights={"slice_cnn": 0.2, "descriptors": 0.8})
    ).probabilities == pytest.approx([0.44, 0.56])
    sharper = mix(answers, Mixture(weights={"descriptors": 1}, sharpness=2))
    assert sharper.probabilities == pytest.approx([9 / 58, 49 / 58])


def test_a_lone_member_keeps_its_vote_whatever_its_weight():
    voted = Answer(np.array([0.6, 0.4]), label=1)
    mixed = mix({"slice_cnn": voted, "descriptors": None}, Mixture(weights={"descriptors": 1}))
    assert (mixed.label, mixed.probabilities.tolist()) == (1, [0.6, 0.4])
    assert mix({"slice_cnn": None}, Mixture(weights={})) is None
