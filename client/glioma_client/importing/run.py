"""`glioma-client import`: SOURCE is only ever read, and nothing in DATA tells who a patient is."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from glioma_client.cohort.holdings import Holding
from glioma_client.cohort.settings import SiteSettings, read_settings
from glioma_client.importing.cases import write_settings, write_sheet
from glioma_client.importing.choices import Choices, show
from glioma_client.importing.jobs import Job, dicom_jobs, nifti_job
from glioma_client.importing.labels import Labels, read_labels
from glioma_client.importing.niftis import find_niftis
from glioma_client.importing.patient import LEFT_OUT, import_patient
from glioma_client.importing.records import Records
from glioma_client.importing.series import Series, find_series
from glioma_client.importing.work import in_parallel
from glioma_client.site.home import Home
from glioma_common.errors import GliomaError, UsageError
from glioma_common.files import only_run_in
from glioma_common.terminal import say


def import_scans(
    source: Path, data: Path, *, sheet: Path | None, settings: Path | None, home: Home, ask: bool
) -> None:
    source, data = source.resolve(), data.resolve()
    records = Records(home.folder.resolve() / "import")
    _check_places(source, data, records.folder)
    site = _settings(source, settings, sheet)
    home.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    records.folder.mkdir(mode=0o700, exist_ok=True)
    with only_run_in(records.folder):
        series, unreadable = find_series(source, records.headers)
        if unreadable:
            say(f"Could not read {len(unreadable)} files or folders, such as {unreadable[0]}.")
        niftis = find_niftis(source, site, series)
        if not series and not niftis:
            raise GliomaError(
                f"{source} holds neither MR images in DICOM nor a folder per patient with files "
                "such as ID_flair.nii.gz. If the export is in archives, unpack them."
            )
        patients = {one.header.patient: Holding() for one in series if one.header.patient} | niftis
        labels = read_labels(source, site, patients, records.ids())
        labels.surgery = records.surgery_dates(labels.surgery)
        jobs = _confirmed(series, labels, records, ask) if series else []
        jobs += [nifti_job(number, own, labels, site) for number, own in niftis.items()]

        ids = records.ids([job.number for job in jobs if job.scans] + labels.with_slides())
        states = _import(jobs, ids, source, data, records)
        write_sheet(data, jobs, labels, records)
        write_settings(data, source, site, records)

    say(f"Patients: {', '.join(f'{count} {state}' for state, count in sorted(states.items()))}.")
    if series:
        say(f"To correct a series, edit `use` in {records.series_table} and import again.")
    if states.keys() == {LEFT_OUT}:
        raise GliomaError(f"No patient of {source} could be imported. The reasons are above.")
    say(f"{records.id_table} tells which id is whose. Keep its folder, and back it up.")


def _check_places(source: Path, data: Path, records: Path) -> None:
    if not source.is_dir():
        raise UsageError(f"{source} is not a folder. Give the one that holds the scans.")
    if data.is_relative_to(source) or source.is_relative_to(data):
        raise UsageError(f"Of {source} and {data}, one lies in the other. Put DATA elsewhere.")
    for place in (source, data):
        if records.is_relative_to(place):
            raise UsageError(f"The site's home lies in {place}. Give a --home elsewhere.")


def _settings(source: Path, settings: Path | None, sheet: Path | None) -> SiteSettings:
    site = read_settings(source, settings)
    if not sheet:
        return site
    if not sheet.is_file():
        raise UsageError(f"{sheet} is not a file. Give --sheet a CSV, TSV or Excel file.")
    return site.model_copy(
        update={"sheet": site.sheet.model_copy(update={"file": sheet.resolve()})}
    )


def _confirmed(series: Sequence[Series], labels: Labels, records: Records, ask: bool) -> list[Job]:
    """The jobs, once the user has seen the table."""
    shown = Choices.read(records.series_table).rows
    while True:
        choices = Choices.read(records.series_table)
        jobs = dicom_jobs(series, labels, choices)
        choices.write()
        uses = {key: row["use"] for key, row in shown.items()}
        news = [job for job in jobs if any(uses.get(r["key"]) != r["use"] for r in job.rows)]
        if not ask:
            return jobs
        show([row for job in news or jobs for row in job.rows])
        say(f"To correct this, edit `use` in {choices.path} and save it before you answer.")
        written, shown = choices.path.read_bytes(), choices.rows
        if not _agrees():
            raise GliomaError("Nothing was imported. The table is kept for the next run.")
        if choices.path.read_bytes() == written:
            return jobs


def _agrees() -> bool:
    from rich.prompt import Confirm

    try:
        return Confirm.ask("Go on?", default=True)
    except EOFError:
        return False


def _import(
    jobs: Sequence[Job], ids: dict[str, str], source: Path, data: Path, records: Records
) -> Counter[str]:
    # A run that was killed leaves its copies behind.
    shutil.rmtree(records.scratch, ignore_errors=True)
    records.scratch.mkdir()
    known = [job for job in jobs if job.number in ids]
    reports = [(job, LEFT_OUT, job.notes) for job in jobs if job.number not in ids]
    outcomes = in_parallel(
        lambda job: import_patient(job, source, data / ids[job.number], records), known, "Importing"
    )
    reports += [(job, o.state, o.notes) for job, o in zip(known, outcomes, strict=True)]
    for job, state, notes in reports:
        for note in notes:
            say(f"{job.number or 'No id'} ({state}): {note}")
    return Counter(state for _, state, _ in reports)
