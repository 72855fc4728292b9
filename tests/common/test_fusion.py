import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as reference

from glioma_common.answers import Answer
from glioma_common.fusion import calibrate, count_pairs, fuse, score_curve
from glioma_common.plan import FusionRule

CLASSES = dict(enumerate("abc"))
PAPER = FusionRule(threshold=0.6, below="mri")


def answer(*probabilities):
    return Answer.most_probable(np.array(probabilities))


def leaning(label, confidence):
    return answer(*(confidence if c == label else (1 - confidence) / 2 for c in range(3)))


def test_the_papers_table_3():
    slide, mri = answer(0.3844, 0.5069, 0.1088), answer(0.9413, 0.0145, 0.0441)
    fused, decided_by = fuse(slide, mri, PAPER)
    assert (fused.label, decided_by) == (0, "mri")
    fused, decided_by = fuse(slide, mri, FusionRule())
    assert decided_by == "both"
    assert fused.probabilities == pytest.approx([0.66285, 0.2607, 0.07645])


@pytest.mark.parametrize("hundredths", range(34, 101))
def test_a_slide_exactly_at_the_threshold_stands(hundredths):
    rule = FusionRule(threshold=hundredths / 100)
    assert fuse(leaning(0, hundredths / 100), leaning(1, 1), rule)[1] == "slide"
    assert fuse(leaning(0, hundredths / 100 - 1e-6), leaning(1, 1), rule)[1] == "both"


def test_one_modality_gives_its_own_answer():
    unsure = leaning(2, 0.4)
    assert fuse(unsure, None, PAPER) == (unsure, "slide")
    assert fuse(None, unsure, PAPER) == (unsure, "mri")
    assert fuse(None, None, PAPER) == (None, "")


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.sampled_from(["mean", "mri"]))
def test_summed_tables_give_the_pooled_curve_and_threshold(seed, below):
    random, rule = np.random.default_rng(seed), FusionRule(below=below)
    truth = np.arange(60) % 3
    pairs = [(t, *(answer(*random.dirichlet(1 + np.eye(3)[t])) for _ in range(2))) for t in truth]
    table = sum(count_pairs(part, 3, rule) for part in (pairs[:7], pairs[7:40], pairs[40:]))

    pooled = []
    for threshold in np.arange(101) / 100:
        called = [
            slide.label
            if slide.confidence >= threshold
            else (mri.probabilities + slide.probabilities * (below == "mean")).argmax()
            for _, slide, mri in pairs
        ]
        micro_f1 = reference.f1_score(truth, called, average="micro")
        balanced = reference.balanced_accuracy_score(truth, called)
        pooled.append((micro_f1 + reference.cohen_kappa_score(truth, called) + balanced) / 3)
    assert score_curve(table) == pytest.approx(pooled)
    chosen = calibrate(table, 0.6, CLASSES).threshold
    assert chosen == calibrate(count_pairs(pairs, 3, rule), 0.6, CLASSES).threshold
    assert chosen == 0.6 or pooled[round(chosen * 100)] == pytest.approx(max(pooled))


def table_with_misleading_slides(per_class, misleading):
    """Slides at 0.70 are wrong and the MRI is right. At 0.90 it is the other way round."""
    wrong = [(t % 3, leaning((t + 1) % 3, 0.7), leaning(t % 3, 0.8)) for t in range(misleading)]
    right = [(t, leaning(t, 0.9), leaning((t + 1) % 3, 0.8)) for t in range(3)] * per_class
    return count_pairs(wrong + right, 3, PAPER)


def test_a_clear_gain_moves_the_threshold_to_the_middle_of_the_plateau():
    found = calibrate(table_with_misleading_slides(10, 15), 0.6, CLASSES)
    assert (found.threshold, found.n) == (0.81, 45)
    assert found.reason.startswith("moved from 0.60")


def test_no_gain_keeps_the_default():
    assert calibrate(table_with_misleading_slides(12, 0), 0.6, CLASSES).threshold == 0.6


def test_a_gain_within_its_standard_error_keeps_the_default():
    also_lost = count_pairs([(t, leaning(t, 0.7), leaning(2, 0.8)) for t in (0, 1)] * 2, 3, PAPER)
    found = calibrate(table_with_misleading_slides(12, 5) + also_lost, 0.6, CLASSES)
    assert found.curve[80] > found.curve[60]
    assert found.threshold == 0.6


def test_under_ten_patients_of_a_class_keep_the_default_and_say_so():
    found = calibrate(table_with_misleading_slides(4, 15), 0.6, CLASSES)
    assert found.threshold == 0.6
    assert "a has 9 paired validation patients" in found.reason
    assert calibrate(count_pairs([], 3, PAPER), 0.6, CLASSES).n == 0
