"""`glioma-server simulate`: one study, or one for each fold, and their pooled results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from glioma_client.cohort.folder import read_cohort
from glioma_client.predict.predictor import Predictor
from glioma_client.predict.table import Row, prediction_row, write_rows
from glioma_common.errors import GliomaError, UsageError
from glioma_common.plan import Plan
from glioma_common.presets import write_plan
from glioma_common.tasks import TASKS
from glioma_common.terminal import say
from glioma_server.report.results import Results, results_of, write_results
from glioma_server.simulation import design
from glioma_server.simulation.design import Hospitals, Splits
from glioma_server.simulation.synthetic import MARKER, write_synthetic_cohort
from glioma_server.simulation.trial import run_trial, simulated_sites
from glioma_server.study.state import Study

_DEFAULT_SITES = 3


@dataclass(frozen=True)
class Options:
    data: Path | None = None
    sites: int | None = None
    split_by: str | None = None
    folds: int | Literal["site"] | None = None


def simulate(out: Path, plan: Plan, options: Options) -> Results:
    data = options.data or _synthetic_data(out, plan, options)
    if (data / MARKER).exists():
        plan = plan.model_copy(update={"synthetic": True})
        say("The patients are synthetic, so the results say nothing about real ones.")
    hospitals = _hospitals(data, plan, options)
    if options.folds:
        folds = design.cross_validation(hospitals, plan, options.folds)
        write_plan(out / "plan.toml", plan)
    else:
        folds = {"1": design.single_split(hospitals, plan)}
    sites_root = out / "simulation"
    studies, rows = [], []
    for number, (fold, splits) in enumerate(folds.items(), start=1):
        if options.folds:
            say(f"\nFold {number} of {len(folds)}")
        path = out / "folds" / str(number) if options.folds else out
        studies.append(run_trial(path, plan, data, hospitals, splits, sites_root))
        tested = _predict_test_patients(studies[-1], hospitals, splits, sites_root)
        rows += [row | {"fold": fold} for row in tested]
    write_rows(out / "predictions.csv", sorted(rows, key=lambda row: row["id"]))
    write_results(out, results := results_of(studies))
    return results


def _synthetic_data(out: Path, plan: Plan, options: Options) -> Path:
    if plan.task not in TASKS.values():
        raise UsageError(f"The synthetic cohort has labels only for {', '.join(TASKS)}. Give DATA.")
    data = out / "synthetic-data"
    write_synthetic_cohort(data, sites=options.sites or _DEFAULT_SITES, seed=plan.seed)
    return data


def _hospitals(data: Path, plan: Plan, options: Options) -> Hospitals:
    listed = read_cohort(data, plan.task)
    cases = [case for case in listed if case.has_files]
    if len(cases) < len(listed):
        say(f"Left out {len(listed) - len(cases)} patients who have a row but no files.")
    if all(case.entry.label is None for case in cases):
        raise GliomaError(
            f"No patient in {data} has a label for `{plan.task.name}`. Choose another --task, or "
            f"give cases.csv a column of that name, holding {', '.join(plan.task.classes)}."
        )
    by_site = not options.data or (options.folds == "site" and not options.sites)
    if column := options.split_by or ("site" if by_site else None):
        return design.hospitals_by(cases, column)
    return design.deal_hospitals(cases, options.sites or _DEFAULT_SITES, plan.seed)


def _predict_test_patients(
    study: Study, hospitals: Hospitals, splits: Splits, sites_root: Path
) -> list[Row]:
    predictor, classes = Predictor(study.model), study.plan.task.classes
    return [
        prediction_row(case.id, predictor.predict(case, site.home.cache), study.model.manifest)
        | {"true": classes[case.entry.label], "site": hospital}
        for hospital, site in simulated_sites(sites_root, hospitals).items()
        for case in hospitals[hospital]
        if splits[case.id] == "test" and case.entry.label is not None
    ]
