"""Counting a model's answers on validation and test patients, and keeping the finished one."""

from dataclasses import replace

import numpy as np

from glioma_client.predict.predictor import Predictor, Verdict
from glioma_client.site.handlers.descriptors import rows_of
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays
from glioma_common.evidence import sum_gains
from glioma_common.fusion import count_pairs
from glioma_common.mixture import mix
from glioma_common.model import Model, save_model
from glioma_common.requests import CompareMixtures, CountFusion, CountTest, Deliver, WithModel
from glioma_common.terminal import progress


def compare_mixtures(site: Site, request: CompareMixtures, arrays: Arrays) -> Arrays:
    outcomes = []
    for truth, verdict in _validation_verdicts(site, request, arrays):
        members = {name: verdict.answers.get(name) for name in request.manifest.members("mri")}
        if answers := [mixed for each in request.candidates if (mixed := mix(members, each))]:
            outcomes.append((truth, np.array([answer.probabilities for answer in answers])))
    return sum_gains(outcomes, len(request.candidates), site.classes)


def count_fusion(site: Site, request: CountFusion, arrays: Arrays) -> Arrays:
    pairs = [
        (truth, slide, mri)
        for truth, verdict in _validation_verdicts(site, request, arrays)
        if (slide := verdict.answers.get("slide")) and (mri := verdict.answers.get("mri"))
    ]
    return {"table": count_pairs(pairs, site.classes, request.manifest.fusion)}


def count_test(site: Site, request: CountTest, arrays: Arrays) -> Arrays:
    predictor = Predictor(Model(request.manifest, arrays))
    patients = progress(site.labelled("test"), "Testing")
    return predictor.count([(truth, predictor.judge(patient)) for truth, patient in patients])


def deliver(site: Site, request: Deliver, arrays: Arrays) -> Arrays:
    save_model(Model(request.manifest, arrays), site.home.model(site.membership))
    return {"sites": np.array(1, np.int64)}


def _validation_verdicts(
    site: Site, request: WithModel, arrays: Arrays
) -> list[tuple[int, Verdict]]:
    """The descriptor model was fitted on these patients too, so each gets the fit without it."""
    rows = rows_of(site)
    folds = dict(zip(rows.ids, rows.folds.tolist(), strict=True))
    predictor = Predictor(Model(request.manifest, arrays))
    return [
        (truth, predictor.judge(replace(patient, fold=folds.get(patient.case.id))))
        for truth, patient in progress(site.labelled("validation"), "Validating")
        if patient.scan
    ]
