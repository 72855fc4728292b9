"""Label propagation over one site's graph of slices (Ge et al. 2020, Eq. 2-7)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

# The largest error in an entry of S, as a fraction of the largest seed of its class.
SOLVER_ERROR = 1e-7
# A score below this fraction of the largest seed of its class is too near that error to count.
SMALLEST_SCORE = 10 * SOLVER_ERROR
# How many patients the federation's class shares count for, beside the site's own labels.
FEDERATION_PATIENTS = 10
# From equal class masses (0) to masses in proportion to the class shares (1).
SHARE_EXPONENTS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Estimates:
    """One row per patient. A patient with a known label keeps it, with confidence 1."""

    labels: NDArray[np.int64]
    """-1 where no label reached the patient."""
    confidence: NDArray[np.float64]
    """The lead of the largest probability over the second: 0 for a tie or an abstention."""
    probabilities: NDArray[np.float64]
    """[patients, classes]: normalised scores, not calibrated. Uniform for an abstention."""


def spread(
    graph: sparse.csr_array,
    patients: NDArray[np.integer],
    seeds: NDArray[np.floating],
    *,
    mu: float,
    consistency: float,
) -> NDArray[np.float64]:
    """Solve Eq. 6 for S, [slices, classes], by conjugate gradients.

    B replaces each slice by its patient's mean, so I - B is a projector and Eq. 6 becomes

        [(1 + mu) I - D^-1/2 W D^-1/2 + lambda (I - B)] S = mu Y

    with W the `graph`, D its degrees, Y the `seeds` and lambda the `consistency`.
    """
    if not (0 < mu < np.inf and 0 <= consistency < np.inf):
        raise ValueError(f"Expected mu > 0 and consistency >= 0, not {mu} and {consistency}.")
    if seeds.ndim != 2 or graph.shape != (len(seeds),) * 2 or len(patients) != len(seeds):
        raise ValueError("The graph, the patients and the seeds must each have one row per slice.")
    if not np.isfinite(seeds).all():
        raise ValueError("The seeds must be finite.")
    system = _system(graph, patients, mu, consistency)
    scores = np.zeros(seeds.shape)
    for label in np.flatnonzero(seeds.any(axis=0)):
        column = seeds[:, label].astype(np.float64)
        scale = np.abs(column).max()
        # No eigenvalue is below mu, so the error is at most the residual over mu.
        solution, failed = cg(system, mu * column / scale, rtol=0, atol=mu * SOLVER_ERROR)
        if failed:
            raise ValueError(f"Label propagation did not converge with mu = {mu}. Raise it.")
        scores[:, label] = scale * solution
    return scores


def estimate_labels(
    graph: sparse.csr_array,
    patients: NDArray[np.integer],
    known: NDArray[np.integer],
    classes: int,
    *,
    mu: float,
    consistency: float,
    model_probabilities: NDArray[np.floating] | None = None,
    model_weight: float = 0.0,
    class_shares: NDArray[np.floating] | None = None,
    class_mass: bool = True,
) -> Estimates:
    """Label each patient whose `known` label is -1: Eq. 7 on its mean of S, with classes rescaled.

    Y is Eq. 3, plus `model_weight` times the global model's probabilities on unlabelled patients.
    With `model_weight` 0 the model seeds, at full weight, only the classes that have no labelled
    patient here. `class_shares` are the federation's shares or counts; they default to equal.
    Without `class_mass` the classes are not rescaled, as in the paper.
    """
    _check(patients, known, classes, model_probabilities, model_weight, class_shares)
    unlabelled = known < 0
    labelled_seeds = (known[:, None] == np.arange(classes)).astype(np.float64)
    counts = labelled_seeds.sum(axis=0)
    seeds = labelled_seeds.copy()
    prior_patients = FEDERATION_PATIENTS
    model_weights = np.full(classes, model_weight) if model_weight > 0 else counts == 0
    if model_probabilities is not None and model_weights.any():
        seeds[unlabelled] = model_weights * model_probabilities[unlabelled]
        # The model's calls tell this site's mix of classes better than the federation's shares,
        # which would impose a class on a site that has none of it.
        counts += np.bincount(model_probabilities[unlabelled].argmax(axis=1), minlength=classes)
        prior_patients = 1
    prior = np.ones(classes) if class_shares is None else class_shares
    counts += prior_patients * prior / prior.sum()

    slice_scores = spread(graph, patients, seeds[patients], mu=mu, consistency=consistency)
    scores = _patient_means(patients, len(known)) @ slice_scores
    scores[scores < SMALLEST_SCORE * seeds.max(axis=0, initial=0)] = 0
    if class_mass:
        scores *= _class_scales(scores, unlabelled, counts / counts.sum())
    scores[~unlabelled] = labelled_seeds[~unlabelled]
    return _decide(scores)


def _check(
    patients: NDArray[np.integer],
    known: NDArray[np.integer],
    classes: int,
    model_probabilities: NDArray[np.floating] | None,
    model_weight: float,
    class_shares: NDArray[np.floating] | None,
) -> None:
    if classes < 2 or ((known < -1) | (known >= classes)).any():
        raise ValueError("Expected two or more classes, and known labels of -1 or a class.")
    if ((patients < 0) | (patients >= len(known))).any():
        raise ValueError("Every slice's patient needs an entry in the known labels.")
    if not 0 <= model_weight < np.inf:
        raise ValueError(f"The model's weight must be 0 or more, not {model_weight}.")
    if model_probabilities is not None and not _are_weights(
        model_probabilities, (len(known), classes)
    ):
        raise ValueError("The model's probabilities must be [patients, classes], finite and >= 0.")
    if class_shares is not None and not (
        _are_weights(class_shares, (classes,)) and class_shares.any()
    ):
        raise ValueError("The class shares must be one per class, finite, >= 0 and not all 0.")


def _are_weights(values: NDArray[np.floating], shape: tuple[int, ...]) -> bool:
    return values.shape == shape and bool((np.isfinite(values) & (values >= 0)).all())


def _system(
    graph: sparse.csr_array, patients: NDArray[np.integer], mu: float, consistency: float
) -> LinearOperator:
    """The matrix of Eq. 6. A slice without edges has a zero row in D^-1/2 W D^-1/2."""
    degrees = graph @ np.ones(len(patients))
    inverse_roots = 1 / np.sqrt(np.where(degrees > 0, degrees, np.inf))
    means = _patient_means(patients, int(patients.max(initial=-1)) + 1)

    def multiply(scores: NDArray[np.float64]) -> NDArray[np.float64]:
        from_neighbours = inverse_roots * (graph @ (inverse_roots * scores))
        off_mean = scores - (means @ scores)[patients]
        return np.asarray((1 + mu) * scores - from_neighbours + consistency * off_mean)

    return LinearOperator(graph.shape, matvec=multiply, dtype=np.float64)


def _patient_means(patients: NDArray[np.integer], count: int) -> sparse.csr_array:
    """The [patients, slices] matrix that averages each patient's slices."""
    weights = 1 / np.bincount(patients)[patients]
    slices = np.arange(len(patients))
    return sparse.csr_array((weights, (patients, slices)), shape=(count, len(patients)))


def _class_scales(
    scores: NDArray[np.float64], unlabelled: NDArray[np.bool_], shares: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Class-mass normalisation: the factors that give class c a total score of share_c^g.

    Where classes overlap, g = 1 calls nearly everything the majority, as Eq. 7 does, and g = 0
    over-calls the minority. So g is the exponent at which the classes are called most nearly in
    their expected `shares`. This is no quota: a clear call is the same at every g.
    """
    masses = scores.sum(axis=0)
    choices = shares ** SHARE_EXPONENTS[:, None] / np.where(masses > 0, masses, np.inf)
    undecided = scores[unlabelled & scores.any(axis=1)]
    calls = np.array(
        [
            np.bincount((undecided * scales).argmax(axis=1), minlength=len(shares))
            for scales in choices
        ]
    )
    mismatches = np.abs(calls - shares * len(undecided)).sum(axis=1)
    plateau = np.flatnonzero(np.isclose(mismatches, mismatches.min()))
    return np.asarray(choices[plateau[len(plateau) // 2]])


def _decide(scores: NDArray[np.float64]) -> Estimates:
    """Eq. 7, except that a row of zeros abstains."""
    reached = scores.sum(axis=1) > 0
    probabilities = np.where(reached[:, None], scores, 1.0)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    ranked = np.sort(probabilities, axis=1)
    return Estimates(
        labels=np.where(reached, probabilities.argmax(axis=1), -1),
        confidence=ranked[:, -1] - ranked[:, -2],
        probabilities=probabilities,
    )
