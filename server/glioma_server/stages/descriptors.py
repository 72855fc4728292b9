"""A class-balanced logistic model on tumour descriptors and age. It equals the pooled fit.

It is cheap, so it learns from training and validation patients alike, and is cross-fitted: a
model without each fold is fitted in the same rounds, for each candidate penalty.
"""

import numpy as np
from scipy.optimize import minimize

from glioma_common.arrays import Array, Arrays
from glioma_common.descriptors import DESCRIPTORS
from glioma_common.errors import GliomaError
from glioma_common.evidence import choose
from glioma_common.model import CROSS_FITTING_FOLDS, DescriptorSpec
from glioma_common.requests import ComparePenalties, SumGradients, SumMoments
from glioma_server.federation.verb import Federation
from glioma_server.stages.skip import SkipStage, require_trainable
from glioma_server.study.census import balanced_weights
from glioma_server.study.state import Study

_PENALTY_FACTORS = (1, 0.1, 10)
_FEWEST_VALUES = 5
# Only keeps the intercept of an absent class finite.
_INTERCEPT_PENALTY = 1e-3


def descriptors(study: Study, federation: Federation) -> None:
    require_trainable(study, "descriptors", "mri")
    settings, moments = study.plan.descriptors, federation.sum(SumMoments())
    if np.count_nonzero(moments["patients"]) < 2:
        raise SkipStage("fewer than two classes have a site with several patients")
    for index, name in study.held_classes().items():
        if not moments["patients"][index]:
            reason = f"no site has two {name} patients with MRI, so it could never answer that"
            # Its weight would outvote a CNN that has learned the class.
            if study.model.manifest.slice_cnn and study.census.per_class("train", "mri")[index]:
                raise SkipStage(reason)
            study.record.skipped[f"descriptors of {name}"] = reason
    scaling = _scaling(moments, age_only=settings.age_only)
    if not scaling["scale"].any():
        raise SkipStage("too few patients have an age or another descriptor")
    penalties = settings.penalty * np.array(_PENALTY_FACTORS)
    models = _fit(federation, scaling, moments["patients"], penalties)
    total = federation.sum(ComparePenalties(), scaling | {"coefficients": models})
    choice = choose(total, study.held_classes(), "cross-fitted")
    spec = DescriptorSpec(names=DESCRIPTORS, penalty=penalties[choice.index])
    arrays = scaling | {"coefficients": models[choice.index, -1]}
    study.model = study.model.with_part("descriptors", spec, arrays)
    study.totals["held_out/descriptors/by_fold"] = models[choice.index, :-1]
    verb = "moved to the" if choice.index else "kept the default"
    study.conclude("descriptors", f"{verb} penalty {spec.penalty:g}: {choice.reason}")


def _scaling(moments: Arrays, *, age_only: bool) -> Arrays:
    """Each descriptor's mean, and one over its deviation: 0 for one that is not used."""
    counts = np.maximum(moments["counts"], 1)
    mean = moments["sums"] / counts
    deviation = np.sqrt(np.maximum(moments["squares"] / counts - mean**2, 0))
    used = (counts >= _FEWEST_VALUES) & (deviation > 1e-5)
    if age_only:
        used &= np.array(DESCRIPTORS) == "age"
    return {"mean": mean, "scale": used / np.where(used, deviation, 1)}


def _fit(federation: Federation, scaling: Arrays, patients: Array, penalties: Array) -> Array:
    """Coefficients [penalty, fold left out (none last), input, class], by L-BFGS.

    Newton's method would take fewer rounds, but a small site's Hessians give its patients away.
    """
    shape = (len(penalties), CROSS_FITTING_FOLDS + 1, len(DESCRIPTORS) + 1, len(patients))
    ridge = np.full(shape, _INTERCEPT_PENALTY)
    # Two classes' coefficients mirror each other, and each carries half of their difference.
    ridge[:, :, :-1] = penalties[:, None, None, None] * (2 if len(patients) == 2 else 1)
    # Steps in units of the rough curvature, so that all the models converge together.
    unit = (ridge + patients.sum() / 4) ** -0.5
    request = SumGradients(class_weights=balanced_weights(patients))

    def objective(steps: Array) -> tuple[float, Array]:
        models = steps.reshape(shape) * unit
        total = federation.sum(request, scaling | {"coefficients": models})
        loss = total["losses"].sum() + (ridge * models**2).sum() / 2
        return loss, ((total["gradients"] + ridge * models) * unit).ravel()

    options = {"maxcor": 30, "maxiter": 300, "gtol": 1e-3, "ftol": 0}
    found = minimize(objective, np.zeros(unit.size), jac=True, method="L-BFGS-B", options=options)
    if np.abs(found.jac).max() > 0.1:
        raise GliomaError("The descriptor model did not converge. Raise descriptors.penalty.")
    return np.asarray(found.x.reshape(shape) * unit)
