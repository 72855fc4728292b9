"""`--hide-labels`: taking labels away, and counting how many propagation gets back."""

import numpy as np

from glioma_client.cohort.splits import deal, stratified
from glioma_client.cohort.spreadsheets import as_text
from glioma_client.cohort.table import read_table
from glioma_client.site.estimates import ESTIMATES_SHEET
from glioma_common.answers import Answer
from glioma_common.arrays import Arrays, prefixed
from glioma_common.metrics import count_answers
from glioma_common.results import Results
from glioma_server.report.scores import brief, scores_of
from glioma_server.simulation.design import Hospitals, Splits
from glioma_server.simulation.trial import Trial

_COLUMNS = {"propagation": "estimated", "labelled-only model": "slice_cnn"}


def choose_hidden(hospitals: Hospitals, splits: Splits, share: float, seed: int) -> frozenset[str]:
    """That share of the training labels, evenly over sites and classes."""
    labelled = [
        case
        for cases in hospitals.values()
        for case in stratified(cases, seed + 1)
        if case.entry.label is not None and splits[case.id] == "train"
    ]
    hide = deal(labelled, {False: 1 - share, True: share})
    return frozenset(patient for patient, hidden in hide.items() if hidden)


def count_recovered(trial: Trial) -> Arrays:
    """Reads each site's own sheet of estimates, as only a simulation can."""
    classes = trial.plan.task.classes
    answers = {as_text(c): Answer(np.eye(len(classes))[i], i) for i, c in enumerate(classes)}
    rows = []
    for hospital, site in trial.sites().items():
        if (sheet := site.home.study(site.home.membership()) / ESTIMATES_SHEET).exists():
            found = {row.cells["id"]: row.cells for row in read_table(sheet, key="id")}
            rows += [
                (case.entry.label, found[as_text(case.id)])
                for case in trial.hospitals[hospital]
                if case.entry.label is not None and as_text(case.id) in found
            ]
    counts: Arrays = {}
    for name, column in _COLUMNS.items():
        outcomes = [(truth, answers.get(cells[column])) for truth, cells in rows]
        counts |= prefixed(name, count_answers(outcomes, len(classes)))
    return counts


def recovery_scores(runs: list[Arrays]) -> Results:
    """Averaged even over folds, which share their training patients. Labels alone have no AUC."""
    results = {name: brief(scores) for name, scores in scores_of(runs, repeats=True).items()}
    for scores in results.values():
        scores["auc"] = scores["intervals"]["auc"] = scores["deviation"]["auc"] = None
        del scores["calibration_error"]
        scores["recovered"] = int(np.trace(scores["confusion"]))
    return results
