"""Does bf16 cost accuracy? The same studies in both precisions: precision.py GLIOMA_DATA"""

import argparse
import io
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from harness import workplace
from PIL import Image

from glioma_client.cohort.folder import read_cohort
from glioma_client.learning.hardware import best_hardware
from glioma_client.slides.encoding import FastEncoder
from glioma_common.networks.encoder import Encoder
from glioma_common.presets import new_plan
from glioma_common.regions import REGIONS
from glioma_server.report.results import results_of
from glioma_server.simulation import design
from glioma_server.simulation.sites import Machine
from glioma_server.study.pretrained import load_encoder
from support.local import LocalStudy

STUDIES = {
    "tcga-paired": {"task": "idh", "only": ["slice_cnn", "volume_cnn"], "gan": {"enabled": False}},
    "tcga-slides": {"only": ["prototypes", "attention"]},
    "brats-2mm": {"task": "segment"},
}


def precision(name):
    return mock.patch.dict(vars(best_hardware()), bf16=name == "bf16")


def study(data, plan, work, cache):
    cases = read_cohort(data, plan.task)
    if plan.task.segments:
        hospitals = design.deal_hospitals(cases, 3, plan.seed)
        folds = {"1": design.single_split(hospitals, plan)}
    else:
        hospitals = design.hospitals_by([case for case in cases if case.has_files], "site")
        folds = design.cross_validation(hospitals, plan, 3)
    shared = {"hospitals": hospitals, "machine": Machine(cache)}
    results = results_of(
        [LocalStudy(work / f, data, plan, splits=s, **shared).run() for f, s in folds.items()]
    )
    if plan.task.segments:
        return "Dice " + ", ".join(f"{results['dice'][region]:.3f}" for region in REGIONS)
    return "AUC " + ", ".join(f"{name} {results['test'][name]['auc']:.3f}" for name in plan.only)


def least_cosine(tiles):
    files = sorted(path for path in tiles.rglob("*.*") if path.is_file())[::6]
    patches = np.stack([Image.open(path).convert("RGB").resize((224, 224)) for path in files])
    sizes = {"size_px": 224, "trained_blocks": 1, "seed": 0, "relative_to": Path()}
    encoder, features = Encoder(*load_encoder("resnet50", "default", {}, **sizes)), []
    for name in ("fp32", "bf16"):
        with precision(name):
            fast = FastEncoder(encoder)
            features.append(torch.from_numpy(fast.tail(fast.trunk(patches))))
    return f"least cosine {torch.cosine_similarity(*features).min():.4f} on {len(files)} patches"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cohorts", nargs="+", choices=STUDIES, default=STUDIES)
    data = (options := parser.parse_args()).data
    if not best_hardware().bf16:
        parser.error("this machine has no bf16.")
    print(f"Encoder: {least_cosine(data / 'tiles' / 'glioblastoma')}", flush=True)
    for cohort in options.cohorts:
        plan = new_plan(STUDIES[cohort])
        with workplace() as work:
            for name in ("fp32", "bf16"):
                with precision(name), redirect_stdout(io.StringIO()):
                    found = study(data / cohort, plan, work / name, work / "cache")
                print(f"{cohort}, {name}: {found}", flush=True)


if __name__ == "__main__":
    main()
