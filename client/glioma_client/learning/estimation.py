"""Label propagation among a site's scans, on the features of the shared slice CNN."""

from collections.abc import Sequence

import numpy as np

from glioma_client.learning.graph import build_graph
from glioma_client.learning.propagation import Estimates, estimate_labels
from glioma_client.learning.slice_cnn import examine
from glioma_client.mri.scan import Scan
from glioma_common.arrays import Array, Arrays
from glioma_common.networks.table import build_network
from glioma_common.requests.semi_supervised import WithGraph
from glioma_common.terminal import progress


def estimate_for_scans(
    request: WithGraph,
    weights: Arrays,
    scans: Sequence[Scan],
    known: Sequence[int | None],
    families: Array | None = None,
) -> tuple[Estimates, Array]:
    """The estimates, and beside them the CNN's own label for each scan."""
    settings, network = request.settings, build_network(request.spec, weights).eval()
    answers, features = zip(
        *(examine(network, scan, request.spec) for scan in progress(scans, "Extracting features")),
        strict=True,
    )
    owners = np.repeat(np.arange(len(scans)), [len(rows) for rows in features])
    graph = build_graph(
        np.concatenate(features), owners, neighbours=settings.neighbours, families=families
    )
    estimates = estimate_labels(
        graph,
        owners,
        np.array([-1 if label is None else label for label in known]),
        request.spec.classes,
        mu=settings.mu,
        consistency=settings.consistency,
        model_probabilities=np.array([answer.probabilities for answer in answers]),
        model_weight=settings.model_weight,
        class_shares=np.array(request.patients_per_class, np.float64),
        class_mass=settings.class_mass,
    )
    return estimates, np.array([answer.label for answer in answers])


def relative_confidence(estimates: Estimates, known: Sequence[int | None]) -> Array:
    """Each estimate's confidence over the mean of its class's.

    Raw confidences would starve the class that is hardest to tell, which class weights protect.
    """
    estimated, weights = np.array([label is None for label in known]), np.ones(len(known))
    for label in np.unique(estimates.labels[estimated]):
        members = estimated & (estimates.labels == label)
        if mean := estimates.confidence[members].mean():
            weights[members] = estimates.confidence[members] / mean
    return weights
