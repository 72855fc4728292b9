import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import balanced_accuracy_score
from sklearn.semi_supervised import LabelSpreading

from glioma_client.learning.graph import build_graph
from glioma_client.learning.propagation import estimate_labels, spread

SHARES = np.array([0.7, 0.3])
repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=50)


@st.composite
def small_sites(draw):
    """Features and patients, with unequal slice counts and the slices shuffled."""
    counts = draw(st.lists(st.integers(1, 7), min_size=1, max_size=12))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    patients = random.permutation(np.repeat(np.arange(len(counts)), counts))
    return random.normal(size=(len(patients), 8)).astype(np.float32), patients


def cohort(seed, *, shares=SHARES, separation=2.5, slice_noise=0.5, count=120):
    """The graph, patients and true labels of a site whose classes are Gaussian clouds."""
    random = np.random.default_rng(seed)
    truth = random.choice(len(shares), size=count, p=shares)
    centres = random.normal(size=(count, 32)) + separation / np.sqrt(2) * np.eye(32)[truth]
    patients = np.repeat(np.arange(count), 5)
    features = centres[patients] + slice_noise * random.normal(size=(len(patients), 32))
    return build_graph(features.astype(np.float32), patients, neighbours=10), patients, truth


def hide_two_thirds(truth):
    return np.where(np.arange(len(truth)) % 3 == 0, truth, -1)


def noisy_model(truth, seed, separation=1.5):
    """The posterior under equal priors, given one noisy measurement of each patient."""
    measured = separation * (truth - 0.5) + np.random.default_rng([seed, 1]).normal(size=len(truth))
    second = 1 / (1 + np.exp(-separation * measured))
    return np.column_stack([1 - second, second])


def estimate(graph, patients, known, classes=2, **options):
    return estimate_labels(
        graph, patients, np.asarray(known), classes, **{"mu": 0.1, "consistency": 1.0, **options}
    )


def dense_graph(features, patients, k):
    vectors = features / np.linalg.norm(features.astype(np.float64), axis=1, keepdims=True)
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    own = patients[:, None] == patients
    ranks = np.where(own, np.inf, distances).argsort(axis=1).argsort(axis=1)
    near = (ranks < k) & ~own
    sigma = np.median(distances[near]) if near.any() else 1.0
    affinity = np.exp(-(distances**2) / (2 * sigma**2)) * (near | own)
    np.fill_diagonal(affinity, 0)
    return (affinity + affinity.T) / 2


def dense_equation_6(weights, patients, seeds, mu, consistency):
    identity = np.eye(len(patients))
    own = patients[:, None] == patients
    off_mean = identity - own / own.sum(axis=1)
    inverse_roots = np.linalg.pinv(np.diag(np.sqrt(weights.sum(axis=1))))
    system = (1 + mu) * identity - inverse_roots @ weights @ inverse_roots
    return mu * np.linalg.inv(system + consistency * off_mean.T @ off_mean) @ seeds


class TestGraph:
    @repeatable
    @given(site=small_sites(), k=st.integers(1, 12))
    def test_matches_dense_equation_1(self, site, k):
        graph = build_graph(*site, neighbours=k)
        np.testing.assert_allclose(graph.toarray(), dense_graph(*site, k), atol=1e-5)

    def test_a_patients_near_identical_slices_do_not_make_an_island(self):
        random = np.random.default_rng(0)
        patients = np.repeat(np.arange(20), 12)
        features = random.normal(size=(20, 8))[patients] + 0.2 * random.normal(size=(240, 8))
        graph = build_graph(features.astype(np.float32), patients, neighbours=10).toarray()
        to_others = (graph > 0) & (patients[:, None] != patients)
        assert to_others.sum(axis=1).min() >= 10
        assert connected_components(graph)[0] < 5

    def test_a_family_shares_no_edges(self):
        sources = np.random.default_rng(0).normal(size=(30, 8)).astype(np.float32)
        features, patients = np.vstack([sources, sources + 0.01]), np.arange(60) // 3
        families = np.arange(20) % 10
        own = patients[:, None] == patients
        related = (families[patients, None] == families[patients]) & ~own
        assert build_graph(features, patients, neighbours=4).toarray()[related].any()
        graph = build_graph(features, patients, neighbours=4, families=families).toarray()
        assert not graph[related].any()
        assert ((graph > 0) & own).sum(axis=1).tolist() == [2] * 60
        assert ((graph > 0) & ~own).sum(axis=1).min() >= 4

    def test_identical_features_have_full_weight(self):
        graph = build_graph(np.ones((6, 5), np.float32), np.arange(6) // 2, neighbours=10)
        np.testing.assert_allclose(graph.toarray(), 1 - np.eye(6), atol=1e-6)

    def test_mostly_duplicates_do_not_cut_off_the_rest(self):
        features = np.ones((20, 3), np.float32)
        features[0, 0] = 0
        assert build_graph(features, np.arange(20), neighbours=3).toarray()[0].max() > 0.1

    @pytest.mark.parametrize("scale", [1e-30, 1e30])
    def test_the_length_of_the_features_is_irrelevant(self, scale):
        features = np.random.default_rng(0).normal(size=(12, 4)).astype(np.float32)
        patients = np.arange(12) // 2
        graph = build_graph(features * scale, patients, neighbours=3)
        np.testing.assert_allclose(graph.toarray(), dense_graph(features, patients, 3), atol=1e-5)

    @pytest.mark.parametrize(
        ("features", "patients", "families", "message"),
        [
            ([[1.0], [np.nan]], [0, 1], None, "finite"),
            ([[1.0], [1.0]], [0], None, "Expected features"),
            ([[1.0], [1.0]], [0, -1], None, "from 0"),
            ([[1.0], [1.0]], [0, 1], np.array([0]), "family"),
        ],
    )
    def test_bad_input_is_refused(self, features, patients, families, message):
        with pytest.raises(ValueError, match=message):
            build_graph(np.array(features), np.array(patients), neighbours=1, families=families)


class TestSpread:
    @repeatable
    @given(site=small_sites(), mu=st.floats(0.001, 10), consistency=st.floats(0, 100))
    def test_matches_dense_equation_6(self, site, mu, consistency):
        features, patients = site
        graph = build_graph(features, patients, neighbours=3)
        seeds = np.maximum(features[:, :3], 0)
        np.testing.assert_allclose(
            spread(graph, patients, seeds, mu=mu, consistency=consistency),
            dense_equation_6(graph.toarray(), patients, seeds, mu, consistency),
            rtol=0,
            atol=1e-5,
        )

    def test_without_consistency_it_is_plain_label_spreading(self):
        graph, patients, truth = cohort(0, count=30)
        labels = hide_two_thirds(truth)[patients]
        plain = LabelSpreading(
            kernel=lambda *_: graph.toarray(), alpha=1 / 1.1, max_iter=1000, tol=1e-9
        ).fit(np.zeros((len(labels), 1)), labels)
        scores = spread(graph, patients, np.eye(3)[labels, :2], mu=0.1, consistency=0)
        np.testing.assert_allclose(
            scores / scores.sum(axis=1, keepdims=True), plain.label_distributions_, atol=1e-5
        )


class TestEstimates:
    def test_the_minority_is_neither_lost_nor_over_called(self):
        truths, plain, equal_mass, ours = [], [], [], []
        for seed in range(6):
            graph, patients, truth = cohort(seed, shares=[0.8, 0.2])
            known = hide_two_thirds(truth)
            seeds = np.eye(3)[known[patients], :2]
            scores = spread(graph, patients, seeds, mu=0.1, consistency=1)
            scores = scores.reshape(len(truth), -1, 2).mean(axis=1)
            hidden = known < 0
            labels = estimate(graph, patients, known, class_shares=np.array([0.8, 0.2])).labels
            truths.extend(truth[hidden])
            plain.extend(scores[hidden].argmax(axis=1))
            equal_mass.extend((scores / scores.sum(axis=0))[hidden].argmax(axis=1))
            ours.extend(labels[hidden])
        assert balanced_accuracy_score(truths, plain) < 0.56
        assert balanced_accuracy_score(truths, ours) > 0.66
        assert np.mean(equal_mass) > np.mean(truths) + 0.08
        assert np.mean(ours) == pytest.approx(np.mean(truths), abs=0.04)

    def test_clear_calls_stand_against_the_shares(self):
        graph, patients, truth = cohort(0, shares=[0.3, 0.3, 0.4], separation=12)
        known = np.where(truth == 2, hide_two_thirds(truth), truth)
        estimates = estimate(graph, patients, known, 3, class_shares=np.array([60, 30, 10]))
        np.testing.assert_array_equal(estimates.labels, truth)
        assert estimates.confidence.min() > 0.9

    def test_known_labels_are_kept_against_the_graph_and_the_model(self):
        graph, patients, truth = cohort(0, separation=12)
        known = truth.copy()
        known[0] = 1 - truth[0]
        estimates = estimate(
            graph, patients, known, model_probabilities=np.eye(2)[truth], model_weight=5.0
        )
        np.testing.assert_array_equal(estimates.labels, known)
        np.testing.assert_array_equal(estimates.probabilities, np.eye(2)[known])
        assert (estimates.confidence == 1).all()

    def test_an_island_without_labels_abstains(self):
        graph = sparse.csr_array(np.kron(np.eye(2), 1 - np.eye(2)))
        estimates = estimate(graph, np.arange(4), [1, -1, -1, -1])
        assert estimates.labels.tolist() == [1, 1, -1, -1]
        assert estimates.confidence.tolist() == [1, 1, 0, 0]
        np.testing.assert_allclose(estimates.probabilities[2:], 0.5)

    def test_patients_with_zero_features_or_no_slices_abstain(self):
        features = np.array([[1, 0], [1, 1], [0, 0], [0, 0], [0, 0]], np.float32)
        patients = np.array([0, 1, 2, 2, 3])
        graph = build_graph(features, patients, neighbours=10)
        assert estimate(graph, patients, [1, -1, -1, -1, -1]).labels.tolist() == [1, 1, -1, -1, -1]

    @pytest.mark.parametrize("slices", [0, 1, 4])
    def test_a_site_of_one_patient_or_none(self, slices):
        patients, known = np.zeros(slices, int), np.full(min(slices, 1), -1)
        graph = build_graph(np.ones((slices, 3), np.float32), patients, neighbours=10)
        model = np.tile([0.3, 0.7], (len(known), 1))
        estimates = estimate(graph, patients, known, model_probabilities=model, class_shares=SHARES)
        assert estimates.labels.tolist() == [1] * len(known)

    @pytest.mark.parametrize("model_weight", [0.0, 1.0])
    def test_a_site_without_labels_contributes_through_the_model(self, model_weight):
        graph, patients, truth = cohort(0, separation=4)
        known, model = np.full(len(truth), -1), noisy_model(truth, 0)
        assert (estimate(graph, patients, known).labels == -1).all()
        labels = estimate(
            graph, patients, known, model_probabilities=model, model_weight=model_weight
        ).labels
        assert balanced_accuracy_score(truth, labels) > 0.8

    def test_the_model_seeds_a_class_that_has_no_labelled_patient(self):
        graph, patients, truth = cohort(0, separation=6)
        known = np.where(truth == 0, hide_two_thirds(truth), -1)
        assert (estimate(graph, patients, known).labels == 0).all()
        labels = estimate(graph, patients, known, model_probabilities=noisy_model(truth, 0)).labels
        assert balanced_accuracy_score(truth, labels) > 0.9

    def test_at_weight_zero_the_model_is_ignored_where_every_class_has_labels(self):
        graph, patients, truth = cohort(0)
        known = hide_two_thirds(truth)
        np.testing.assert_array_equal(
            estimate(graph, patients, known, model_probabilities=np.eye(2)[truth]).probabilities,
            estimate(graph, patients, known).probabilities,
        )

    @pytest.mark.parametrize("model_weight", [0.0, 1.0])
    @pytest.mark.parametrize("labelled", [0, 1, 20])
    @pytest.mark.parametrize("only_class", [0, 1])
    def test_a_class_the_site_lacks_is_not_invented(self, only_class, labelled, model_weight):
        graph, patients, truth = cohort(0, shares=np.eye(2)[only_class], count=60)
        estimates = estimate(
            graph,
            patients,
            np.where(np.arange(60) < labelled, truth, -1),
            model_probabilities=0.2 + 0.6 * np.eye(2)[truth],
            model_weight=model_weight,
            class_shares=SHARES,
        )
        assert np.mean(estimates.labels != truth) < 0.02

    def test_the_graph_corrects_the_model_and_confidence_tracks_being_right(self):
        graph, patients, truth = cohort(1, separation=3.5, count=300)
        known, model = hide_two_thirds(truth), noisy_model(truth, 1)
        estimates = estimate(graph, patients, known, model_probabilities=model, model_weight=1.0)
        hidden = known < 0
        right = (estimates.labels == truth)[hidden]
        assert right.mean() > (model.argmax(axis=1) == truth)[hidden].mean() + 0.05
        confidence = estimates.confidence[hidden]
        assert confidence[right].mean() > 1.5 * confidence[~right].mean()

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"mu": 0}, "mu > 0"),
            ({"consistency": -1}, "consistency >= 0"),
            ({"known": [0, 2]}, "known labels"),
            ({"known": [0]}, "needs an entry"),
            ({"model_weight": -1}, "weight"),
            ({"model_probabilities": np.full((2, 2), np.nan)}, "probabilities"),
            ({"class_shares": np.zeros(2)}, "shares"),
        ],
    )
    def test_bad_input_is_refused(self, options, message):
        with pytest.raises(ValueError, match=message):
            estimate(sparse.csr_array(1 - np.eye(2)), np.arange(2), **{"known": [0, -1], **options})
