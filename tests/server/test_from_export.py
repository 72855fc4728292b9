"""From what a hospital really has (DICOM, its own sheet, an archive of slides) to a model."""

import numpy as np

from glioma_client.cohort.folder import read_cohort
from glioma_client.importing.run import import_scans
from glioma_client.mri.images import write_like
from glioma_client.site.home import Home
from glioma_server.simulation.synthetic_slides import write_synthetic_slide
from support.dicom import acquired, random_motion, synthetic_head, write_study
from support.local import LocalStudy, tiny_plan, verdict_of

PATIENTS = 24
SETTINGS = """
columns.id = "Hospital no"
columns.idh = "IDH status"
columns.site = "Campus"
values.idh = {"1" = "mutant", "0" = "wildtype"}
slides = {folder = "../archive", column = "Pathology no"}
"""


def test_an_export_a_sheet_and_a_slide_archive_become_a_model(tmp_path):
    export, archive, data = (tmp_path / name for name in ("export", "archive", "data"))
    archive.mkdir()
    random, head = np.random.default_rng(0), synthetic_head(voxel_mm=5)
    lines = ["Hospital no;Campus;IDH status;Pathology no;Split"]
    for index in range(PATIENTS):
        mutant, number, accession = index % 2, f"00{4000 + index}", f"S20-{700 + index}"
        scans = {"t1ce": acquired(head["t1ce"], slice_mm=10, noise=0.02 + index / 1000)}
        if index < 4:
            scans["flair"] = acquired(
                head["flair"], random_motion(head["flair"], random), slice_mm=10
            )
        write_study(export, scans, number, PatientAge=f"0{65 - 25 * mutant + index // 2}Y")
        shares = np.array([mutant, 0, 1 - mutant, 0.2])
        write_synthetic_slide(archive / f"{accession} HE.tiff", shares, np.zeros(3), random)
        split = "train" if index < 16 else "validation" if index < 20 else "test"
        lines.append(f"{number};{'AB'[index // 2 % 2]};{mutant};{accession};{split}")
    (sheet := tmp_path / "register.csv").write_text("\n".join(lines))
    (export / "site.toml").write_text(SETTINGS)

    import_scans(export, data, sheet=sheet, settings=None, home=Home(tmp_path / "home"), ask=False)
    # An export has no masks, so the site draws them on what was imported.
    mask = (acquired(head["seg"], slice_mm=10, noise=0).voxels > 1).astype(np.uint8)
    for scan in data.glob("*/*_t1ce.nii.gz"):
        write_like(scan.with_name(scan.name.replace("_t1ce", "_seg")), mask, scan)

    plan = tiny_plan(task="idh", only=["descriptors", "slide_linear"])
    cases = read_cohort(data, plan.task)
    assert len(cases) == PATIENTS
    assert all(case.has_mask and len(case.slide_files) == 1 for case in cases)
    assert sum("flair" in case.volumes for case in cases) == 4
    local = LocalStudy(tmp_path / "study", data, plan)
    model = local.run().model
    for case in local.cases("test"):
        answers = verdict_of(model, case).answers
        for name in ("descriptors", "slide_linear"):
            assert np.argmax(answers[name].probabilities) == case.entry.label
