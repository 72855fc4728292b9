"""metrics.json: the results of a study, or of several folds pooled."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glioma_common.arrays import Arrays, under
from glioma_common.files import write_file
from glioma_common.metrics import summarise
from glioma_common.terminal import RESEARCH_ONLY
from glioma_server.study.state import Study

Results = dict[str, Any]


def results_of(folds: Sequence[Study]) -> Results:
    plan = folds[0].plan
    return {
        "format_version": 1,
        "notice": RESEARCH_ONLY,
        "task": plan.task.name,
        "classes": list(plan.task.classes),
        "synthetic": plan.synthetic,
        "skipped": {stage: why for fold in folds for stage, why in fold.record.skipped.items()},
        "fusion": _fusion(folds),
        "test": pooled_scores(folds),
    }


def write_results(folder: Path, results: Results) -> None:
    write_file(folder / "metrics.json", json.dumps(results, indent=2, allow_nan=False) + "\n")


def pooled_scores(folds: Sequence[Study]) -> Results:
    """Counts add up over folds as they do over sites."""
    pooled: Arrays = {}
    for fold in folds:
        for name, counts in under("test", fold.totals).items():
            pooled[name] = pooled.get(name, 0) + counts
    names = dict.fromkeys(name for fold in folds for name in fold.model.manifest.predictors())
    return {name: summarise(found) for name in names if (found := under(name, pooled))}


def _fusion(folds: Sequence[Study]) -> Results:
    each = [fold.record.fusion.model_dump() for fold in folds]
    if len(each) == 1:
        return each[0]
    return {
        "threshold": statistics.median_low(fold["threshold"] for fold in each),
        "n": statistics.median_low(fold["n"] for fold in each),
        "reason": f"the median of {len(each)} folds, each calibrated on its own patients",
        "folds": each,
    }
