import csv
import gzip
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pydicom
import pytest
from nibabel.affines import apply_affine

from glioma_client.cohort.folder import read_cohort
from glioma_client.importing import alignment, run
from glioma_client.importing.headers import read_header
from glioma_client.importing.registration import apart_mm, register
from glioma_client.mri.images import Image, read_image
from glioma_client.site.home import Home
from glioma_common.errors import GliomaError, UsageError
from glioma_common.tasks import SEQUENCES, TASKS
from support.dicom import (
    PROTOCOLS,
    acquired,
    random_motion,
    synthetic_head,
    write_series,
    write_study,
)


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def snapshot(folder):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*") if p.is_file()}


class Site:
    def __init__(self, folder):
        self.source, self.data, self.sheet = folder / "export", folder / "data", folder / "s.csv"
        self.home, self.records = Home(folder / "home"), folder / "home" / "import"

    def run(self, ask=False, settings=None):
        sheet = self.sheet if self.sheet.exists() else None
        run.import_scans(
            self.source, self.data, sheet=sheet, settings=settings, home=self.home, ask=ask
        )

    def id(self, number):
        return {r["hospital_number"]: r["id"] for r in rows_of(self.records / "ids.csv")}[number]

    def file(self, number, name):
        return self.data / self.id(number) / f"{self.id(number)}_{name}.nii.gz"

    def has(self, number):
        return {name for name in (*SEQUENCES, "seg") if self.file(number, name).exists()}

    def correct(self, use, **where):
        """As a spreadsheet saves it in Europe."""
        rows = rows_of(path := self.records / "series.csv")
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=";")
            writer.writeheader()
            writer.writerows(r | {"use": use} if where.items() <= r.items() else r for r in rows)

    def save(self, number, name, scan):
        (self.source / number).mkdir(parents=True, exist_ok=True)
        image = nibabel.Nifti1Image(scan.voxels, scan.affine)
        image.header["descrip"] = number
        image.to_filename(self.source / number / f"{number}_{name}.nii")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture(scope="module")
def head():
    return synthetic_head()


@pytest.fixture(scope="module")
def small():
    return {name: acquired(scan, slice_mm=12) for name, scan in synthetic_head(1, 4).items()}


def only(scans, *names):
    return {name: scans[name] for name in names}


def brighter(scans, factor):
    return {name: Image(scan.voxels * factor, scan.affine) for name, scan in scans.items()}


def worst_errors_mm(site, scans, monkeypatch):
    """Export with every sequence but T1ce moved, import, and compare with the true motions."""
    random = np.random.default_rng(0)
    motions = {name: random_motion(scans[name], random) for name in ("t1", "flair", "t2")}
    write_study(site.source, {n: acquired(scans[n], motions.get(n)) for n in SEQUENCES}, "H1")
    found = []
    monkeypatch.setattr(
        alignment, "register", lambda *pair: found.append(register(*pair)) or found[-1]
    )
    wall, cpu = time.monotonic(), time.process_time()
    site.run()
    wall, cpu = time.monotonic() - wall, time.process_time() - cpu
    assert cpu < 60
    inside = apply_affine(scans["t1"].affine, np.argwhere(scans["t1"].voxels > 0))
    errors = [apart_mm(*pair, inside) for pair in zip(found, motions.values(), strict=True)]
    print(f"Worst errors {np.round(errors, 2)} mm, in {wall:.1f} s ({cpu:.1f} s of CPU)")
    for name in SEQUENCES:
        written, still = read_image(site.file("H1", name)), acquired(scans[name], noise=0)
        assert written.is_on(still.voxels.shape, still.affine)
        assert np.corrcoef(written.voxels.ravel(), still.voxels.ravel())[0, 1] > 0.96
    return errors


def test_moved_thick_slices_come_back_within_a_millimetre(site, head, monkeypatch):
    assert max(worst_errors_mm(site, head, monkeypatch)) < 1


def test_a_real_patient_comes_back_within_a_millimetre(site, real_data, monkeypatch):
    scans = {n: read_image(next(real_data.glob(f"brats-1mm/*/*_{n}.nii.gz"))) for n in SEQUENCES}
    assert max(worst_errors_mm(site, scans, monkeypatch)) < 1


def test_an_oblique_sagittal_series_keeps_its_place(site, small):
    scan = small["t2"]
    affine = random_motion(scan, np.random.default_rng(2), degrees=20) @ scan.affine
    sagittal = Image(scan.voxels.transpose(1, 2, 0), affine[:, [1, 2, 0, 3]])
    write_study(site.source, {"t2": sagittal}, "H1")
    site.run()
    written = read_image(site.file("H1", "t2"))
    assert written.is_on(scan.voxels.shape, affine)
    assert (written.voxels == np.rint(scan.voxels)).all()


def test_registration_is_repeatable_and_survives_a_move_of_the_table(small):
    far = nibabel.affines.from_matvec(np.eye(3), [150, -40, 200])
    moving = Image(small["t2"].voxels, far @ small["t2"].affine)
    motion = register(small["t1ce"], moving)
    assert apart_mm(motion, far, np.eye(3) * 60) < 2
    with ThreadPoolExecutor(2) as pool:
        assert (np.array([*pool.map(register, [small["t1ce"]] * 2, [moving] * 2)]) == motion).all()


def test_a_mask_moves_with_its_sequence_and_a_failed_registration_is_not_written(
    site, head, capsys
):
    motion = random_motion(head["flair"], np.random.default_rng(1))
    noise = np.random.default_rng(0).random(head["t2"].voxels.shape, np.float32)
    site.save("H77123", "t1ce", head["t1ce"])
    site.save("H77123", "t2", Image(noise, head["t2"].affine))
    turned = motion @ head["flair"].affine
    site.save("H77123", "flair", Image(head["flair"].voxels, turned))
    site.save("H77123", "seg", Image(head["seg"].voxels.clip(0, 3), turned))
    (site.source / "site.toml").write_text('mask_scheme = "brats2023"')
    (site.source / "cases.csv").write_text("id,idh\nH77123,mutant\n")
    site.run()
    assert site.has("H77123") == {"t1ce", "flair", "seg"}
    assert "t2 is left out: it could not be aligned with t1ce" in capsys.readouterr().out
    mask = read_image(site.file("H77123", "seg")).voxels
    assert (mask != head["seg"].voxels).sum() < 0.02 * (mask > 0).sum()
    assert b"H77123" not in gzip.decompress(site.file("H77123", "flair").read_bytes())
    assert read_cohort(site.data, TASKS["idh"])[0].entry.label == 0


def test_enhanced_dicom_gives_its_nested_timing(tmp_path, small):
    path = write_series(tmp_path, small["t2"], "H1", NumberOfFrames=30)[0]
    dataset, group, echo = pydicom.dcmread(path), pydicom.Dataset(), pydicom.Dataset()
    echo.EffectiveEchoTime = 95
    group.MREchoSequence = [echo]
    dataset.PerFrameFunctionalGroupsSequence, dataset.NumberOfFrames = [group], 30
    dataset.save_as(path)
    header, _, instance = read_header(path)
    assert (header.te_ms, instance.frames) == (95, 30)


def test_no_identifier_reaches_data_and_a_second_run_changes_nothing(site, small, capsys):
    files = write_study(site.source / "a" / "b", only(small, "t1ce", "t2"), "0077123")
    shutil.move(files["t2"][3], site.source / "stray")
    shutil.copy(files["t2"][4], site.source / "twice.dcm")
    write_study(site.source / "a" / "b", only(small, "flair"), "0077124", PatientAge="041Y")
    (site.source / "notes.txt").write_text("no image")
    site.sheet.write_text(
        "id;Initials;age;IDH;mgmt;surgery_date\n"
        "0077123;XQZ;61,5;Mutant;methylated;2020-03-09\n0077124;XQZ;;wildtype;;\n"
    )
    before = snapshot(site.source)
    site.run()
    assert "initials, mgmt" in capsys.readouterr().out
    assert snapshot(site.source) == before
    assert (site.has("0077123"), site.has("0077124")) == ({"t1ce", "t2"}, {"flair"})
    cases = {case.id: case.entry for case in read_cohort(site.data, TASKS["idh"])}
    found = [cases[site.id(number)] for number in ("0077123", "0077124")]
    assert [(entry.age, entry.label) for entry in found] == [(61.5, 0), (41, 1)]
    written = snapshot(site.data)
    for path, (content, _) in written.items():
        content = gzip.decompress(content) if path.suffix == ".gz" else content
        text = content + str(path.relative_to(site.data)).encode()
        for secret in (b"7712", b"CODE", b"XQZ", b"2020", b"1965", b"RAD555", b"101733", b"meth"):
            assert secret not in text
    assert all(not path.stat().st_mode & 0o077 for path in site.records.glob("*.csv"))

    site.run()
    assert "2 already there" in capsys.readouterr().out
    assert snapshot(site.data) == written
    (settings := site.sheet.with_name("own.toml")).write_text('columns.mgmt = "MGMT"')
    site.run(settings=settings)
    assert "methylated" in (site.data / "cases.csv").read_text()
    settings.write_text('columns.number = "id"')
    with pytest.raises(GliomaError, match="would carry `id`"):
        site.run(settings=settings)


def test_a_later_export_adds_patients_and_keeps_the_earlier_visit(site, small, capsys):
    write_study(site.source, only(small, "t2"), "H1")
    site.sheet.write_text("id,idh\nH1,mutant\n")
    site.run()
    first = snapshot(site.data / site.id("H1"))
    site.sheet.unlink()
    site.source = site.source.with_name("later")
    for number in ("H1", "H2"):
        write_study(site.source, brighter(only(small, "t2"), 2), number, "20210101")
    site.run()
    assert snapshot(site.data / site.id("H1")) == first
    assert "are kept" in capsys.readouterr().out
    rows = {row["id"]: (row["age"], row["idh"]) for row in rows_of(site.data / "cases.csv")}
    assert rows == {site.id("H1"): ("54", "mutant"), site.id("H2"): ("55", "")}


def test_the_visit_follows_the_surgery_date_and_visits_are_never_mixed(site, small, capsys):
    write_study(site.source, only(small, "t2"), "H1", "20190101")
    write_study(site.source, only(small, "flair"), "H1", "20200301")
    write_study(site.source, only(small, "t1"), "H1", "20200320")
    site.run()
    assert site.has("H1") == {"t2"}
    assert "not 2020-03-01, 2020-03-20" in capsys.readouterr().out
    site.sheet.write_text("id,surgery_date\nH1,20.03.2020\n")
    site.run()
    assert site.has("H1") == {"flair"}
    site.sheet.unlink()
    site.run()
    assert site.has("H1") == {"flair"}

    site.correct("t2", date="2019-01-01")
    with pytest.raises(GliomaError, match="No patient"):
        site.run()
    assert "different visits" in capsys.readouterr().out
    site.sheet.write_text("id,surgery_date\nH1,03/04/2020\n")
    with pytest.raises(GliomaError, match="No patient"):
        site.run()
    assert "surgery_date is '03/04/2020'" in capsys.readouterr().out


def test_a_second_study_of_the_same_day_is_reported(site, small, capsys):
    for name, uid in (("t2", "1.2.3"), ("flair", "1.2.4")):
        write_study(site.source, only(small, name), "H1", StudyInstanceUID=uid)
    site.run()
    assert site.has("H1") == {"t2"}
    assert "another study of 2020-03-01" in capsys.readouterr().out


def test_a_scan_that_may_be_flipped_gets_no_clean_header(site, small, capsys):
    site.save("H1", "t2", small["t2"])
    image = nibabel.Nifti1Image(small["t2"].voxels, np.eye(4))
    image.set_qform(np.diag([-1, 1, 1, 1]), "scanner")
    image.to_filename(site.source / "H1" / "H1_flair.nii")
    site.run()
    assert site.has("H1") == {"t2"}
    assert "flipped left to right" in capsys.readouterr().out


def test_a_disowned_column_stays_behind_and_a_follow_up_row_is_no_conflict(site, small):
    first, second = "UPENN-GBM-00001_11", "UPENN-GBM-00001_21"
    for number in (first, second):
        site.save(number, "t2", small["t2"])
    site.sheet.write_text(f"id,age,idh,site\n{second},41,WT,Dr X\n{first},40,WT,Dr X")
    (site.source / "site.toml").write_text('columns.site = ""')
    site.run()
    assert rows_of(site.data / "cases.csv") == [
        {"id": site.id("UPENN-GBM-00001"), "age": "40.0", "idh": "wildtype"}
    ]


def test_doubt_waits_for_the_table_which_later_runs_obey(site, small, monkeypatch, capsys):
    write_study(site.source, only(small, "t2"), "H1")
    for number, name in ((7, "t1"), (8, "t1ce")):
        write_series(site.source, small[name], "H1", number=number, **PROTOCOLS["t1"])
    monkeypatch.setattr("builtins.input", lambda *_: "n")
    with pytest.raises(GliomaError, match="Nothing was imported"):
        site.run(ask=True)
    assert "t1_se_tra" in capsys.readouterr().out
    assert not site.data.exists()
    site.run()
    assert site.has("H1") == {"t2"}
    assert "series 7, 8 left out" in capsys.readouterr().out

    edits = iter([lambda: site.correct("T1CE", series="8"), lambda: None])
    monkeypatch.setattr("builtins.input", lambda *_: next(edits)() or "y")
    site.run(ask=True)
    assert site.has("H1") == {"t2", "t1ce"}
    site.correct("no", series="3")
    site.run()
    assert site.has("H1") == {"t1ce"}
    site.correct("t3", series="3")
    with pytest.raises(GliomaError, match="use is 't3'"):
        site.run()


def test_bad_patients_do_not_stop_the_others(site, small, capsys):
    t2 = only(small, "t2")
    files = {number: write_study(site.source, t2, number)["t2"] for number in "ABCD"}
    files["B"][5].unlink()
    files["C"][-1].write_bytes(files["C"][-1].read_bytes()[:-900])
    write_study(site.source, t2, "D", "20210101", PatientBirthDate="19800101")
    write_study(site.source, t2, "")
    write_study(site.source, t2, "007")
    (site.source / "broken").write_bytes(files["A"][0].read_bytes()[:153])
    site.sheet.write_text("id,idh\n7,mutant\nA,mutant\n")
    site.run()
    out = capsys.readouterr().out
    assert "1 imported, 5 left out" in out
    for cause in ("missing or repeated slices", "birth dates", "no PatientID", "leading zeros"):
        assert cause in out
    assert [case.id for case in read_cohort(site.data, TASKS["idh"])] == [site.id("A")]


def test_what_the_user_put_in_data_is_never_overwritten(site, small, capsys):
    write_study(site.source, only(small, "t2"), "H1")
    site.data.mkdir()
    (site.data / "cases.csv").write_text("id,age\nown,50\n")
    site.run()
    assert str(site.records / "cases.csv") in capsys.readouterr().out
    site.file("H1", "seg").write_bytes(b"drawn later")
    before = snapshot(site.data)
    assert before[site.data / "cases.csv"][0] == b"id,age\nown,50\n"
    write_study(site.source, brighter(only(small, "t2"), 2), "H1", "20190101")
    with pytest.raises(GliomaError):
        site.run()
    assert "would not fit the new ones" in capsys.readouterr().out
    assert snapshot(site.data) == before

    site.file("H1", "seg").rename(site.file("H1", "t2"))
    with pytest.raises(GliomaError):
        site.run()
    assert site.file("H1", "t2").read_bytes() == b"drawn later"


def test_places_that_overlap_or_hold_nothing_are_refused(site):
    site.source.mkdir()
    with pytest.raises(GliomaError, match="holds neither"):
        site.run()
    site.data = site.source / "data"
    with pytest.raises(UsageError, match="one lies in the other"):
        site.run()
    assert not any(site.source.iterdir())
