from unittest import mock

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glioma_client.learning import prototypes
from glioma_client.learning.prototypes import select_prototypes, unit_length, vote, without_majority
from glioma_client.slides.features import feature_width, read_features
from glioma_common.errors import GliomaError


def by_the_formulas(patches, patients, quota, per_patient, diversity):
    similarity = patches @ patches.T
    density = (similarity > similarity.mean()).sum(1)
    order = sorted(range(len(patches)), key=lambda i: -density[i])
    chosen = order[:1]
    for rank, i in enumerate(order[1:], start=1):
        distance = 1 - similarity[i, order[:rank]].max()
        if distance > diversity and list(patients[chosen]).count(patients[i]) < per_patient:
            chosen.append(i)
    return chosen[:quota]


@given(st.integers(0, 10**6), st.integers(2, 90), st.integers(1, 30), st.integers(1, 2000))
def test_selection_in_blocks_equals_the_formulas(seed, count, quota, block):
    random = np.random.default_rng(seed)
    patches = unit_length(random.normal(0.5, size=(count, 4)))
    patients = random.integers(5, size=count)
    with mock.patch.object(prototypes, "_BLOCK_VALUES", block):
        found = select_prototypes(patches, patients, quota=quota, per_patient=4, diversity=0.05)
    assert found == by_the_formulas(patches, patients, quota, 4, 0.05)


@given(st.integers(0, 10**6), st.integers(2, 6), st.sampled_from([0, 10]))
def test_no_patient_supplies_over_half_even_if_all_patches_are_alike(seed, count, offset):
    random = np.random.default_rng(seed)
    patients = np.repeat(np.arange(count), [40, *[1] * (count - 1)])
    patches = unit_length(random.normal(offset, size=(len(patients), 8)))
    chosen = select_prototypes(patches, patients, quota=20, per_patient=10, diversity=0.05)
    kept = without_majority(patches, patients, chosen)
    assert len(set(kept)) == len(kept) >= 2 * np.bincount(patients[kept]).max()


def test_one_patch_is_not_certainty_and_a_class_without_prototypes_gets_no_vote():
    means = np.array([[0.0, 0], [1, 0], [0, 1]])
    answer = vote(np.array([[-1.0, -2]]), means, counts=(0, 5, 5), pseudo_votes=0.5)
    assert answer.label == 1
    assert answer.probabilities == pytest.approx([0.2, 0.6, 0.2])


def test_a_tied_vote_goes_to_the_more_similar_class():
    assert vote(np.array([[1, 0.9], [0, 1]]), np.eye(2), (1, 1), 0).label == 1


def feature_file(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


def test_each_slide_is_thinned_evenly(tmp_path):
    long = feature_file(tmp_path / "a.h5", features=np.arange(9.0)[:, None])
    short = feature_file(tmp_path / "b.h5", features=np.float16([[20]]))
    assert read_features([long, short], 3).ravel().tolist() == [0, 4, 8, 20]


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ({"coords": np.ones((3, 2))}, r"no numeric dataset `features`, only \['coords'\]"),
        ({"features": np.ones((0, 4))}, r"shape \(0, 4\)"),
        ({"features": np.full((2, 4), np.nan)}, "NaN"),
        ({"features": np.ones((2, 5))}, "good.h5 has 4 and bad.h5 has 5 features"),
    ],
)
def test_a_bad_feature_file_is_named(tmp_path, datasets, message):
    good = feature_file(tmp_path / "good.h5", features=np.ones((2, 4)))
    with pytest.raises(GliomaError, match=message):
        feature_width([good, feature_file(tmp_path / "bad.h5", **datasets)])
