"""The local page, written a patient at a time so that memory does not grow with the cohort."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile

from glioma_client.check.summary import Summary
from glioma_client.cohort.findings import Finding
from glioma_common.pages.render import render

_PACKAGE, _PATIENTS = "glioma_client.check", "<!-- patients -->"


def write_page(
    path: Path,
    data: Path,
    patients: Sequence[Summary],
    findings: Sequence[Finding],
    pictures: Iterable[list[tuple[str, str]]],
) -> None:
    """`pictures` come in the order of `patients`."""
    own: dict[str | None, list[Finding]] = {}
    for finding in findings:
        own.setdefault(finding.id, []).append(finding)
    frame = render(_PACKAGE, "check.html", data=data, patients=patients, own=own, synthetic=False)
    head, tail = frame.split(_PATIENTS)
    # As a temporary file, it is readable by its owner only.
    with NamedTemporaryFile(
        "w", encoding="utf-8", errors="replace", dir=path.parent, prefix=".", delete=False
    ) as page:
        try:
            page.write(head)
            for number, (patient, shown) in enumerate(zip(patients, pictures, strict=True), 1):
                values = {"number": number, "findings": own.get(patient.id, []), "pictures": shown}
                page.write(render(_PACKAGE, "checked.html", patient=patient, **values))
            page.write(tail)
            page.close()
            Path(page.name).replace(path)
        finally:
            Path(page.name).unlink(missing_ok=True)
