from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glioma_client.cohort.case import Case
from glioma_client.cohort.sheet import Entry
from glioma_client.cohort.splits import keep_splits, split_cohort
from glioma_common.errors import GliomaError
from glioma_common.plan import SplitShares


def cases_of(labels):
    return [Case(f"p{index}", Entry(label), {}, []) for index, label in enumerate(labels)]


@given(st.lists(st.integers(0, 2), max_size=150), st.integers(0, 99))
def test_each_class_is_split_in_its_shares_whatever_the_order(labels, seed):
    cases, shares = cases_of(labels), SplitShares()
    splits = split_cohort(cases, shares, seed, {})
    assert splits == split_cohort(cases[::-1], shares, seed, {})
    sizes = Counter((case.entry.label, splits[case.id]) for case in cases)
    for label, count in Counter(labels).items():
        for split, share in shares:
            assert abs(sizes[label, split] - share * count) < 1.5


def test_a_split_is_kept_when_patients_the_seed_or_the_shares_change(tmp_path):
    path, cases = tmp_path / "splits.json", cases_of([0, 1] * 30)
    first = keep_splits(path, cases[:40], SplitShares(), 0)
    keep_splits(path, cases[:5], SplitShares(), 1)
    later = keep_splits(path, cases, SplitShares(train=0.6, validation=0.1, test=0.3), 2)
    assert later.items() > first.items()
    assert Counter(later.values())["train"] in (35, 36)


def test_the_sheet_decides_first_and_the_unlabelled_train():
    cases = [Case("a", Entry(0, split="test"), {}, []), *cases_of([None] * 9)]
    splits = split_cohort(cases, SplitShares(), 0, {})
    assert splits.pop("a") == "test"
    assert set(splits.values()) == {"train"}


def test_labels_that_arrive_late_are_still_split(tmp_path):
    keep_splits(tmp_path / "splits.json", cases_of([None] * 10), SplitShares(), 0)
    splits = keep_splits(tmp_path / "splits.json", cases_of([0] * 10), SplitShares(), 0)
    assert Counter(splits.values()) == {"train": 6, "validation": 2, "test": 2}


def test_the_sheet_cannot_move_a_patient_who_trained_into_the_test(tmp_path):
    keep_splits(tmp_path / "splits.json", cases_of([0]), SplitShares(), 0)
    moved = [Case("p0", Entry(0, split="test"), {}, [])]
    with pytest.raises(GliomaError, match=r"puts p0 in test, but .* for train"):
        keep_splits(tmp_path / "splits.json", moved, SplitShares(), 0)
