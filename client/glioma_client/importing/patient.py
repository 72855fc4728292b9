"""One patient's folder in DATA, brought up to date."""

from dataclasses import dataclass
from pathlib import Path

from glioma_client.importing.alignment import align
from glioma_client.importing.jobs import Job
from glioma_client.importing.records import Records, Written
from glioma_client.importing.work import stamp
from glioma_common.errors import GliomaError
from glioma_common.files import write_file


@dataclass(frozen=True)
class Outcome:
    state: str
    notes: list[str]


IMPORTED, UNCHANGED, LEFT_OUT = "imported", "already there", "left out"


def import_patient(job: Job, source: Path, folder: Path, records: Records) -> Outcome:
    notes = list(job.notes)
    try:
        return Outcome(_update(job, source, folder, records, notes), notes)
    except GliomaError as error:
        notes.append(str(error))
    # Whatever one patient's files do to a library, the others go on.
    except Exception as error:
        cause = str(error).strip().rpartition("\n")[2]
        notes.append(f"the scans could not be imported ({type(error).__name__}: {cause}).")
    return Outcome(LEFT_OUT, notes)


def _update(job: Job, source: Path, folder: Path, records: Records, notes: list[str]) -> str:
    before = records.written(folder.name)
    intact = before.sizes and all(stamp(folder / n)[1] == size for n, size in before.sizes.items())
    if intact and before.recipe == job.recipe:
        notes += before.notes
        return UNCHANGED
    present = sorted(folder.glob("[!.]*.nii*"))
    # A later export may hold only a follow-up, or only some of the series.
    if present and before.source not in ("", str(source)):
        notes.append(f"the scans from {before.source} are kept. To replace them, remove {folder}.")
        return UNCHANGED

    start = len(notes)
    files = align(job.scans, records.scratch, notes) if job.scans else {}
    contents = {folder / f"{folder.name}_{name}.nii.gz": file for name, file in files.items()}
    _refuse_to_spoil([path for path in present if not before.owns(path)], contents, before)
    ours = [path for path in present if before.owns(path)]

    # Recorded first, so that what an interrupted run leaves is known to be ours.
    after = before.including(contents.values())
    records.remember(folder.name, after)
    # And the old ones go first, so that it never leaves scans of two visits.
    for path in ours:
        if path.read_bytes() != contents.get(path):
            path.unlink()
    for path, content in contents.items():
        write_file(path, content)
    if not contents:
        if ours:
            notes.append("the scans of the earlier import were removed.")
        return LEFT_OUT
    sizes = {path.name: len(content) for path, content in contents.items()}
    done = {"source": str(source), "recipe": job.recipe, "sizes": sizes, "notes": notes[start:]}
    records.remember(folder.name, after.model_copy(update=done))
    return IMPORTED


def _refuse_to_spoil(foreign: list[Path], contents: dict[Path, bytes], before: Written) -> None:
    for path in foreign:
        if path in contents:
            raise GliomaError(f"{path} was not written by this import. Move it away to replace it.")
        if before.digests and before.including([*contents.values()][:1]).digests != before.digests:
            raise GliomaError(
                f"{path} was added for the scans that are there, and would not fit the new ones. "
                "Move it away to replace them."
            )
