import pytest

from glioma_client.importing.headers import Header, Instance
from glioma_client.importing.recognition import recognise
from glioma_client.importing.series import Series


def series_of(description, timing=(), number=1, slices=20, **more):
    values = dict(zip(("tr_ms", "te_ms", "ti_ms"), timing, strict=False)) | more
    header = Header(
        patient="H1",
        study="1",
        series=str(number),
        number=number,
        description=description,
        **values,
    )
    files = {str(i): Instance(path="", size=1, frames=1, depth_mm=i) for i in range(slices)}
    return Series(header=header, instances=files)


T1, T2, FLAIR = (500, 10), (4000, 100), (9000, 120, 2500)


@pytest.mark.parametrize(
    ("use", "description", "timing", "more"),
    [
        ("t1", "t1_mprage_sag_p2_iso", (2300, 2.3, 900), {"technique": ("GR", "IR")}),
        ("t1", "Ax T1 FLAIR", (2000, 22, 800), {}),
        ("t1", "T1 TSE ohne KM", T1, {}),
        ("t1", "AX T1 SANS GADO", T1, {}),
        ("t1", "T1 pré-contraste", T1, {}),
        ("t1", "T1 senza mdc", T1, {}),
        ("t1", "AX T1 POST-OP", T1, {}),
        ("t1", "T1COR", T1, {"body_part": "HEAD_NECK"}),
        ("t1", "T1 s/c", T1, {}),
        ("t1", "", T1, {}),
        ("t1ce", "+C Ax FSPGR BRAVO", (8, 3, 450), {}),
        ("t1ce", "sT1W_3D_TFE Gd", (8, 4), {}),
        ("t1ce", "3DT1 injecté", (), {}),
        ("t1ce", "T1 con contraste", T1, {}),
        ("t1ce", "PRE-OP T1 POSTCONTRAST", T1, {}),
        ("t1ce", "T1WI 造影", T1, {}),
        ("t1ce", "t1_se_tra", T1, {"agent": True}),
        ("t2", "T2W_TSE", T2, {}),
        ("t2", "Ax PROPELLER", T2, {}),
        ("t2", "pd+t2_tse_tra", T2, {}),
        ("flair", "t2_space_da-fl_sag", (5000, 390, 1800), {}),
        ("flair", "Ax T2 FLAIR", (9000, 120), {}),
        ("flair", "Kopf 4", FLAIR, {}),
        ("no", "pd+t2_tse_tra", (4000, 12), {}),
        ("no", "AAHead_Scout", T1, {}),
        ("no", "3-Plane Loc", T1, {}),
        ("no", "ep2d_diff_3scan_trace", T2, {}),
        ("no", "Ax T2* GRE", (600, 20), {}),
        ("no", "t2_fl2d_tra", (800, 20), {"technique": ("GR",)}),
        ("no", "t2_tse_sag", T2, {"body_part": "CSPINE"}),
        ("no", "T1 KM MPR", T1, {"image_type": ("DERIVED", "PRIMARY")}),
        ("no", "T2", T2, {"slices": 3}),
        ("?", "T2 TSE", FLAIR, {}),
        ("?", "T1 PRE", T1, {"agent": True}),
        ("?", "T1 POST wo FS", T1, {}),
        ("?", "Series 7", (), {}),
    ],
)
def test_series_are_recognised(use, description, timing, more):
    (proposal,) = recognise([series_of(description, timing, **more)]).values()
    assert proposal.use == use


@pytest.mark.parametrize(
    ("visit", "uses"),
    [
        ([("T1", {}), ("T1", {})], ["?", "?"]),
        ([("T1", {}), ("T1", {"agent": True})], ["t1", "t1ce"]),
        ([("T1", {"agent": True}), ("T1 +C", {"agent": True})], ["?", "t1ce"]),
        ([("T1 +C", {}), ("T1 navigation", {})], ["t1ce", "?"]),
        ([("T2", {"plane": "coronal"}), ("T2", {"plane": "axial"})], ["no", "t2"]),
        ([("T1 +C", {"plane": "axial"}), ("T1 +C", {"thickness_mm": 1})], ["no", "t1ce"]),
        ([("T2", {"slices": 140}), ("T2", {"thickness_mm": 1})], ["t2", "no"]),
        ([("FLAIR", {}), ("FLAIR repeat", {})], ["?", "?"]),
    ],
)
def test_series_are_judged_among_the_others_of_their_visit(visit, uses):
    series = [series_of(text, number=n, **more) for n, (text, more) in enumerate(visit, start=1)]
    assert [proposal.use for proposal in recognise(series).values()] == uses
