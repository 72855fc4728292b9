"""Fusion in whole studies, on synthetic cohorts in which each modality's worth is set."""

import h5py
import nibabel
import numpy as np

from glioma_client.cohort.spreadsheets import write_rows
from glioma_server.report.results import results_of
from support.local import LocalStudy, tiny_plan


def results_when(folder, misleading_share, **changes):
    """The MRI is right for about 85%. Some share of each slide looks like the other class."""
    random, rows = np.random.default_rng(0), []
    radius = np.linalg.norm(np.indices((20, 20, 3))[:2] - 9.5, axis=0)
    for number in range(480):
        (home := folder / "data" / f"p{number}").mkdir(parents=True)
        label, tumour = number % 2, radius < 3
        brightness = 0.5 + 0.2 * label + random.normal(scale=0.1)
        flair = (radius < 9) * random.normal(1 + brightness * tumour, 0.1)
        for name, voxels in (("flair", flair), ("seg", tumour)):
            image = nibabel.Nifti1Image(voxels.astype(np.float32), np.diag([8, 8, 8, 1]))
            image.to_filename(home / f"p_{name}.nii")
        looks = label ^ (np.arange(40) < 40 * misleading_share(random))
        with h5py.File(home / "slide.h5", "w") as file:
            file["features"] = random.normal(np.eye(4)[looks], 0.05)
        rows.append(
            {"id": home.name, "site": str(number % 3), "idh": ("mutant", "wildtype")[label]}
        )
    write_rows(folder / "data" / "cases.csv", rows)
    plan = tiny_plan(
        task="idh",
        only=["descriptors", "prototypes"],
        split={"train": 0.2, "validation": 0.4, "test": 0.4},
        projection={"training": {"rounds": 5}},
        prototypes={"common_is_irrelevant": False, "diversity": 0},
        **changes,
    )
    results = results_of([LocalStudy(folder, folder / "data", plan).run()])
    return results["fusion"], {k: v["balanced_accuracy"] for k, v in results["test"].items()}


def test_fusion_beats_both_sides_where_slides_are_sometimes_ambiguous(tmp_path):
    _, scores = results_when(tmp_path, lambda r: r.uniform(0.42, 0.58) * (r.random() < 0.35))
    assert scores["fused"] > max(scores["slide"], scores["mri"]) + 0.04


def test_a_wrong_default_threshold_is_moved_above_the_misleading_slides(tmp_path):
    # A quarter of the slides are wrong with a confidence of 0.65 to 0.75, and the rest right at 1.
    fusion, scores = results_when(
        tmp_path,
        lambda r: r.uniform(0.65, 0.75) * (r.random() < 0.25),
        calibrate=False,
        fusion={"threshold": 0.6, "below": "mri"},
    )
    assert fusion["reason"].startswith("moved from 0.60")
    assert 0.75 < fusion["threshold"] < 0.99
    assert scores["fused"] > scores["slide"] + 0.1
