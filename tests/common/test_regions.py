import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glioma_common.regions import dice_scores, labels_of, regions_of, sum_dice, summarise_dice

masks = st.lists(st.sampled_from([0, 1, 2, 4]), min_size=12, max_size=12).map(np.array)


@given(masks)
def test_values_and_regions_say_the_same(labels):
    np.testing.assert_array_equal(labels_of(regions_of(labels)), labels)


def test_dice_by_hand():
    truth, found = np.array([2, 2, 1, 4, 0]), np.array([2, 1, 1, 0, 0])
    assert dice_scores(truth, found) == pytest.approx([6 / 7, 2 / 4, 0])
    assert dice_scores(np.array([2, 1]), np.array([2, 1])).tolist() == [1, 1, 1]


@given(masks.filter(np.any), masks)
def test_a_missed_tumour_never_scores_above_any_other_answer(truth, found):
    for missed in (np.zeros_like(truth), found * (truth == 0)):
        assert not dice_scores(truth, missed).any()


def test_a_region_is_averaged_over_the_masks_that_know_it():
    scores = [np.array([0.8, 0.6, np.nan]), np.array([0, np.nan, np.nan])]
    dice = summarise_dice(sum_dice(scores))
    assert (dice["whole"], dice["core"], dice["enhancing"], dice["missed"]) == (0.4, 0.6, None, 1)
