"""The MRI answers of IDH studies beside a pooled descriptor baseline on the same folds.

    python tests/benchmarks/descriptor_baseline.py DATA STUDY...

Each STUDY comes from `glioma-server simulate DATA --task idh --folds K`. The baseline shares no
code with the product: it is scikit-learn's class-balanced logistic model on age, three percentiles
of each z-scored sequence in the tumour, the log volume and two coordinates.
"""

import csv
import json
import sys
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def describe(folder, age):
    mask = nibabel.load(next(folder.glob("*_seg.nii*")))
    tumour, values = mask.get_fdata() > 0, []
    for sequence in ("t1", "t1ce", "flair"):
        if path := next(folder.glob(f"*_{sequence}.nii*"), None):
            volume = nibabel.load(path).get_fdata()
            head = volume[volume > 0.15 * np.percentile(volume, 99)]
            values += list((np.percentile(volume[tumour], [5, 50, 95]) - head.mean()) / head.std())
        else:
            values += [np.nan] * 3
    x, y, _ = np.divide(ndimage.center_of_mass(tumour), tumour.shape)
    volume = tumour.sum() * np.prod(mask.header.get_zooms())
    return [*values, np.log(volume), abs(x - 0.5), y, float(age or "nan")]


def scores_of(study, descriptors):
    rows = rows_of(study / "predictions.csv")
    truth = np.array([row["true"] == "mutant" for row in rows])
    baseline = cross_val_predict(
        make_pipeline(
            SimpleImputer(), StandardScaler(), LogisticRegression(class_weight="balanced")
        ),
        np.array([descriptors[row["id"]] for row in rows]),
        truth,
        cv=PredefinedSplit([int(row["fold"]) for row in rows]),
        method="predict_proba",
    )[:, 1]
    test = json.loads((study / "metrics.json").read_text())["test"]
    return {
        "pooled baseline": (
            roc_auc_score(truth, baseline),
            balanced_accuracy_score(truth, baseline > 0.5),
        ),
        **{name: (scores["auc"], scores["balanced_accuracy"]) for name, scores in test.items()},
    }


def main():
    data, *studies = map(Path, sys.argv[1:])
    descriptors = {r["id"]: describe(data / r["id"], r["age"]) for r in rows_of(data / "cases.csv")}
    runs = [scores_of(study, descriptors) for study in studies]
    for name in runs[0]:
        auc, balanced = np.mean([run[name] for run in runs], axis=0)
        each = ", ".join(f"{run[name][0]:.3f}" for run in runs)
        print(f"{name:>16}: AUC {auc:.3f} ({each}), balanced accuracy {balanced:.3f}")


if __name__ == "__main__":
    main()
