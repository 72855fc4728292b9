"""Checking a whole DATA folder."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from glioma_client.check import comparisons
from glioma_client.check.inspection import Inspection, inspect
from glioma_client.check.page import write_page
from glioma_client.check.summary import Summary, as_json_text, print_findings, print_table
from glioma_client.cohort.case import Case
from glioma_client.cohort.duplicates import Fingerprints, fingerprints, grouped
from glioma_client.cohort.findings import Finding
from glioma_client.cohort.folder import Cohort, find_cohort
from glioma_client.cohort.memo import remembered
from glioma_client.site.home import Home
from glioma_common.errors import GliomaError, UsageError
from glioma_common.tasks import TASKS
from glioma_common.terminal import progress, say

PAGE = "check.html"
_TASKS = [task for task in TASKS.values() if not task.segments]


def check_data(data: Path, *, settings: Path | None, home: Home, as_json: bool) -> bool:
    """False if any finding is an error."""
    if home.folder.resolve().is_relative_to(data.resolve()):
        raise UsageError(f"{home.folder} lies in {data}, which is only read. Give another --home.")
    home.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        cohort = _cohort(data, settings)
        patients, findings = _examine(cohort, home.cache)
        pictures = (remembered(home.cache, c, Inspection, inspect).pictures for c in cohort.cases)
        write_page(page := home.folder / PAGE, data, patients, findings, pictures)
        if not as_json:
            if patients:
                print_table(patients)
            print_findings(findings)
        errors = sum(finding.level == "error" for finding in findings)
        say(
            f"\n{sum(patient.usable for patient in patients)} of {len(patients)} patients can be "
            f"used. Errors: {errors}. Warnings: {len(findings) - errors}. Pictures: {page}"
        )
    if as_json:
        say(as_json_text(patients, findings))
    return not errors


def _cohort(data: Path, settings: Path | None) -> Cohort:
    try:
        return find_cohort(data, _TASKS, settings)
    except UsageError:
        raise
    except (GliomaError, OSError) as error:
        return Cohort([], [Finding(None, "error", str(error))])


def _examine(cohort: Cohort, cache: Path) -> tuple[list[Summary], list[Finding]]:
    patients, findings, prints, kinds = [], list(cohort.findings), {}, {}
    for case in progress(cohort.cases, "Checking"):
        found = remembered(cache, case, Inspection, inspect)
        prints[case.id] = remembered(cache, case, Fingerprints, fingerprints)
        findings += [Finding(case.id, "error", note) for note in case.entry.notes]
        findings += [Finding(case.id, level, message) for level, message in found.faults]
        if found.features:
            kinds[case.id] = found.features
        patients.append(_summary(case, found))
    findings += comparisons.duplicates(grouped(cohort.cases, prints))
    findings += comparisons.odd_features(kinds)
    findings += comparisons.rows_and_files(cohort.cases)
    return patients, sorted(findings, key=lambda f: (f.level != "error", f.id or ""))


def _summary(case: Case, found: Inspection) -> Summary:
    return Summary(
        id=case.id,
        usable=found.usable and not case.entry.notes,
        age=case.entry.age,
        labels={task.name: case.entry.labels.get(task.name) for task in _TASKS},
        sequences=found.sequences,
        mask=found.mask,
        slides=found.slides,
    )
