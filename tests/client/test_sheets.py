import re
import shutil
from collections import Counter

import pytest

from glioma_client.cohort.folder import find_cohort
from glioma_client.cohort.spellings import is_unknown, meaning
from glioma_common.errors import GliomaError
from glioma_common.tasks import TASKS
from support.patients import touch

LABELLED = [TASKS[name] for name in ("subtype", "idh", "grade")]


def proposed(data):
    messages = [finding.message for finding in find_cohort(data, LABELLED).findings]
    lines = (line for text in messages for line in re.findall(r"^    (.+)$", text, re.MULTILINE))
    return "\n".join(dict.fromkeys(lines))


def as_proposed(data):
    """The entries, once the proposals have been pasted as they are."""
    (data / "site.toml").write_text(proposed(data))
    cohort = find_cohort(data, LABELLED)
    assert not [finding for finding in cohort.findings if finding.level == "error"]
    return {case.id: case.entry for case in cohort.cases}


@pytest.fixture
def sheet(tmp_path):
    def write(text):
        touch(tmp_path, "P1/t1.nii", "P2/t1.nii")
        (tmp_path / "cases.csv").write_text(text)
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("task", "label", "cells"),
    [
        ("idh", "wildtype", "WT|wild-type|IDH-wildtype|Wild Type|not mutated|IDHwt"),
        ("idh", "mutant", "Mutant|IDH1 R132H|IDH2 p.Arg172Trp|mutated (NOS)|IDH-mut"),
        ("idh", None, "R132H negative|R132H (-)|1|positive|none|mutant?"),
        ("subtype", "glioblastoma", "G|GBM|Glioblastoma, IDH-wildtype"),
        ("subtype", "oligodendroglioma", "O|Oligodendroglioma, IDH-mutant and 1p/19q-codeleted"),
        ("subtype", None, "Astrocytoma, IDH-wildtype|Glioblastoma, IDH-mutant|oligoastrocytoma"),
    ],
)
def test_usual_spellings(task, label, cells):
    assert {meaning(cell, task, TASKS[task].classes) for cell in cells.split("|")} == {label}


def test_usual_spellings_of_unknown():
    assert all(map(is_unknown, ["NA", "-1", "-1.0", "[Not Available]", "NOS", "'--", "n/a"]))


def test_one_proposal_maps_the_id_the_age_and_the_codes(sheet):
    data = sheet(
        "Export\nNo;Case;Age (days);WHO grade;IDH_mutated;1p19q_codeleted\n"
        "1;P1;14.610;2;1;1\n2;P2;21915;4;0;-1\n"
    )
    assert "only a guess" in " ".join(f.message for f in find_cohort(data, LABELLED).findings)
    entries = as_proposed(data)
    assert [entry.age for entry in entries.values()] == [40, 60]
    assert [list(entry.labels.values()) for entry in entries.values()] == [
        ["oligodendroglioma", "mutant", "LGG"],
        ["glioblastoma", "wildtype", "HGG"],
    ]


@pytest.mark.parametrize(
    "text",
    ["id,idh\nP1,0\nP2,1", "id,IDH mutated\nP1,1\nP2,2", "id,grade\nP1,1\nP2,2"],
)
def test_a_direction_that_nothing_states_is_left_to_the_site(sheet, text):
    lines = proposed(data := sheet(text))
    assert all(line.startswith("# ") for line in lines.splitlines())
    (data / "site.toml").write_text(lines.replace("# ", ""))
    with pytest.raises(GliomaError, match='replace each "'):
        find_cohort(data, LABELLED)


def test_a_column_named_for_the_wildtype_is_proposed_the_other_way(sheet):
    entries = as_proposed(sheet("id,IDH wildtype\nP1,1\nP2,0"))
    assert [entry.labels["idh"] for entry in entries.values()] == ["wildtype", "mutant"]


def test_loose_ids_are_matched_only_when_asked(sheet):
    data = sheet("id,idh\nP_01,WT\nP_10,mutant")
    (data / "site.toml").write_text("sheet.loose_ids = true")
    labels = {case.id: case.entry.labels for case in find_cohort(data, LABELLED).cases}
    assert labels == {"P1": {"idh": "wildtype"}, "P2": {}, "P_10": {"idh": "mutant"}}


@pytest.mark.parametrize(
    ("name", "patient", "age", "counts"),
    [
        ("brats2020-name_mapping", "BraTS20_Training_001", None, {"HGG": 293, "LGG": 76}),
        ("brats2020-survival_info", "BraTS20_Training_001", 60.463, {}),
        ("buda-data_semicolon", "TCGA_CS_4941", 67, {}),
        (
            "cpm_radpath-split_1_train",
            "CPM19_CBICA_AAB_1",
            22393 / 365.25,
            {"glioblastoma": 103, "astrocytoma": 38, "oligodendroglioma": 24},
        ),
        ("merged-labels", "BraTS20_Training_001", 60, {"mutant": 338, "astrocytoma": 203}),
        (
            "tcga-included_patient_labels",
            "PGBM-001",
            None,
            {"mutant": 94, "wildtype": 161, "glioblastoma": 161, "HGG": 251, "LGG": 166},
        ),
        (
            "ucsf_pdgm-UCSF-PDGM-metadata_v2",
            "UCSF-PDGM-004",
            66,
            {"mutant": 103, "glioblastoma": 374, "astrocytoma": 90, "HGG": 402, "LGG": 99},
        ),
    ],
)
def test_published_sheets_read_with_what_we_propose(
    real_data, tmp_path, name, patient, age, counts
):
    shutil.copyfile(real_data / "sheets" / f"{name}.csv", tmp_path / "cases.csv")
    touch(tmp_path, f"{patient}/t1.nii")
    entries = as_proposed(tmp_path)
    assert not any(entry.notes for entry in entries.values())
    assert entries[patient].age == age
    found = Counter(label for entry in entries.values() for label in entry.labels.values())
    assert found.items() >= counts.items() if counts else not found
