"""metrics.json: the results of a study, or of several folds or repeats."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from glioma_common.arrays import prefixed, under
from glioma_common.files import write_file
from glioma_common.plan import ANSWERS
from glioma_common.terminal import RESEARCH_ONLY
from glioma_server.report.scores import Results, add_up, scores_of
from glioma_server.study.state import Study


def results_of(runs: Sequence[Study], *, repeats: bool = False) -> Results:
    plan = runs[0].plan
    stages = dict.fromkeys(stage for run in runs for stage in run.record.conclusions)
    test = scores_of([under("test", run.totals) for run in runs], repeats=repeats)
    return {
        "format_version": 1,
        "notice": RESEARCH_ONLY,
        "task": plan.task.name,
        "classes": list(plan.task.classes),
        "synthetic": plan.synthetic,
        "skipped": {stage: why for run in runs for stage, why in run.record.skipped.items()},
        "conclusions": {s: [run.record.conclusions.get(s) for run in runs] for s in stages},
        "fusion": _fusion(runs),
        "dice": None,
        "gan": _generator_errors(runs),
        "test": {name: test[name] for name in ANSWERS if name in test},
    }


def write_results(folder: Path, results: Results) -> None:
    write_file(folder / "metrics.json", json.dumps(results, indent=2, allow_nan=False) + "\n")


def _fusion(runs: Sequence[Study]) -> Results:
    each = [run.record.fusion.model_dump() for run in runs]
    if len(each) == 1:
        return each[0]
    return {
        "threshold": statistics.median_low(run["threshold"] for run in each),
        "n": statistics.median_low(run["n"] for run in each),
        "reason": f"the median of {len(each)} runs, each calibrated on its own patients",
        "runs": each,
    }


def _generator_errors(runs: Sequence[Study]) -> Results:
    """By direction: the mean tumour-weighted L1 error per validation patient."""
    parts = []
    for run in runs:
        sums = under("gan/validation", run.totals)
        for row, name in enumerate(run.record.gan.directions() if run.record.gan else ()):
            parts.append(prefixed(name, {key: array[row] for key, array in sums.items()}))
    total, errors = add_up(parts), {}
    for name in dict.fromkeys(key.partition("/")[0] for key in total):
        if patients := int(total[f"{name}/patients"]):
            generator, linear = (total[f"{name}/errors"] / patients).tolist()
            errors[name] = {"n": patients, "generator": generator, "linear_map": linear}
    return errors
