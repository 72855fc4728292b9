"""Sums from which the coordinator fits a linear model, and judges it on held-out folds."""

import numpy as np

from glioma_client.learning.cross_fitting import Rows
from glioma_client.learning.loop import seed_for
from glioma_client.site.state import Site
from glioma_common import logistic
from glioma_common.arrays import Array, Arrays
from glioma_common.descriptors import DESCRIPTORS
from glioma_common.evidence import sum_gains
from glioma_common.model import CROSS_FITTING_FOLDS
from glioma_common.requests import ComparePenalties, SumGradients, SumMoments


def rows_of(site: Site, predictor: str) -> Rows:
    def make() -> Rows:
        patients = [
            (patient.case.id, label, values)
            for label, patient in (*site.labelled("train"), *site.labelled("validation"))
            if (values := patient.linear_inputs(predictor)) is not None
        ]
        features = (site.kept and site.kept.manifest.feature_width) or 0
        width = len(DESCRIPTORS) if predictor == "descriptors" else features + 1
        seed = seed_for(site.terms.seed, site.membership.site)
        return Rows.of(patients, width, CROSS_FITTING_FOLDS, seed)

    return site.hold(Rows, predictor, make)


def sum_moments(site: Site, request: SumMoments, arrays: Arrays) -> Arrays:
    rows = rows_of(site, request.predictor)
    return {
        "patients": np.bincount(rows.labels, minlength=site.classes),
        "counts": np.isfinite(rows.values).sum(0),
        "sums": np.nansum(rows.values, 0),
        "squares": np.nansum(rows.values**2, 0),
    }


def sum_gradients(site: Site, request: SumGradients, arrays: Arrays) -> Arrays:
    rows = rows_of(site, request.predictor)
    # The last model leaves out a fold that nobody is in.
    taking_part = np.arange(CROSS_FITTING_FOLDS + 1)[:, None] != rows.folds
    weights = taking_part * np.array(request.class_weights)[rows.labels]
    losses, gradients = logistic.loss_and_gradient(
        _inputs(rows, arrays), rows.labels, weights, arrays["coefficients"]
    )
    patients = np.bincount(rows.labels, minlength=site.classes)
    return {"patients": patients, "losses": losses, "gradients": gradients}


def compare_penalties(site: Site, request: ComparePenalties, arrays: Arrays) -> Arrays:
    rows, models = rows_of(site, request.predictor), arrays["coefficients"]
    outcomes = [
        (label, logistic.probabilities(inputs, models[:, fold]))
        for inputs, label, fold in zip(_inputs(rows, arrays), rows.labels, rows.folds, strict=True)
    ]
    return sum_gains(outcomes, len(models), site.classes)


def _inputs(rows: Rows, arrays: Arrays) -> Array:
    return logistic.standardise(rows.values, arrays["mean"], arrays["scale"])
