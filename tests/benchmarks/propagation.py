"""Time label propagation, graph building included: `python tests/benchmarks/propagation.py`.

The features are isotropic noise, so there is no cluster or low rank for a search to exploit.
Each run has a fresh process and all cores; its peak memory includes the imports and the features.
"""

import argparse
import multiprocessing
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from glioma_client.learning.graph import build_graph
from glioma_client.learning.neighbours import nearest_neighbours
from glioma_client.learning.propagation import estimate_labels

LARGE, SMALL = 45_000, 9_000
WIDTH, SLICES_PER_PATIENT = 256, 9
K, MU, CONSISTENCY = 10, 0.1, 1.0
RECALL_SAMPLE = 1000


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def make_site(slices):
    random = np.random.default_rng(0)
    features = random.standard_normal((slices, WIDTH), dtype=np.float32)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    known = random.choice([-1, 0, 1], size=slices // SLICES_PER_PATIENT, p=[0.7, 0.2, 0.1])
    return features, np.arange(slices) // SLICES_PER_PATIENT, known


def ours(features, patients, known):
    graph = build_graph(features, patients, neighbours=K)
    return estimate_labels(graph, patients, known, 2, mu=MU, consistency=CONSISTENCY)


def label_spreading(model, features, patients, known):
    # Its default of 30 iterations stops early, which only makes it faster.
    with warnings.catch_warnings(action="ignore"):
        return model.fit(features, known[patients])


def dense_graph(features, own):
    squared = 2 - 2 * features @ features.T
    nearest = np.argpartition(np.where(own, np.inf, squared), K, axis=1)[:, :K].copy()
    sigma = np.median(np.sqrt(np.take_along_axis(squared, nearest, axis=1)))
    joined = own.copy()
    np.put_along_axis(joined, nearest, True, axis=1)
    np.fill_diagonal(joined, False)
    affinity = np.exp(-squared / (2 * sigma**2)) * joined
    return (affinity + affinity.T) / 2


def dense_closed_form(solve, features, patients, known):
    """Eq. 6 in float64, by a factorisation, which is cheaper than its inverse."""
    own = patients[:, None] == patients
    system = dense_graph(features, own).astype(np.float64)
    inverse_roots = system.sum(axis=1) ** -0.5
    system *= -inverse_roots[:, None]
    system *= inverse_roots
    system[own] -= CONSISTENCY / SLICES_PER_PATIENT
    system[np.diag_indices_from(system)] += 1 + MU + CONSISTENCY
    return solve(system, MU * (known[patients, None] == np.arange(2)))


def solve_by_cholesky(system, seeds):
    factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, seeds, check_finite=False)


def measure(method, slices):
    site = make_site(slices)
    start, cpu_start = time.perf_counter(), time.process_time()
    method(*site)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return Cost(seconds, cpu_seconds, peak / 1e6)


def recall(slices):
    """The share of the true neighbours found, for a sample of slices searched in float64."""
    features, patients, _ = make_site(slices)
    found = nearest_neighbours(features, patients, K).indices
    sample = np.random.default_rng(1).choice(slices, RECALL_SAMPLE, replace=False)
    similarities = features[sample].astype(np.float64) @ features.T
    similarities[patients[sample, None] == patients] = -np.inf
    true = [np.argpartition(row, -K)[-K:].copy() for row in similarities]
    return np.mean([np.isin(*pair) for pair in zip(true, found[sample], strict=True)])


def in_child(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare(slices, baselines, repeats):
    methods = {"ours": ours, **baselines}
    # Interleaved, so that a busy spell on the machine does not fall on one method alone.
    rounds = [
        {name: in_child(measure, method, slices) for name, method in methods.items()}
        for _ in range(repeats)
    ]
    best = {name: min(costs[name] for costs in rounds) for name in methods}
    print(f"{slices:,} slices of {WIDTH} features, k = {K}, fastest of {repeats}")
    for name, cost in best.items():
        print(
            f"  {name:16}{cost.seconds:6.2f} s ({cost.seconds / best['ours'].seconds:4.1f}x)"
            f"  CPU {cost.cpu_seconds:6.2f} s ({cost.cpu_seconds / best['ours'].cpu_seconds:4.1f}x)"
            f"  peak {cost.peak_megabytes:5.0f} MB"
        )
    print(f"  recall {in_child(recall, slices):.2%} on {RECALL_SAMPLE:,} slices", flush=True)


def main():
    # Imported here so that the other methods' processes do not carry it.
    from sklearn.semi_supervised import LabelSpreading

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    model = LabelSpreading(kernel="knn", n_neighbors=K, alpha=1 / (1 + MU), n_jobs=-1)
    compare(LARGE, {"LabelSpreading": partial(label_spreading, model)}, repeats)
    dense = {
        "dense, LU": partial(dense_closed_form, np.linalg.solve),
        "dense, Cholesky": partial(dense_closed_form, solve_by_cholesky),
    }
    compare(SMALL, dense, repeats)


if __name__ == "__main__":
    main()
