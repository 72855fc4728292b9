"""`check` on many patients: the first time, the second, and its peak memory.

    python tests/benchmarks/check.py [PATIENTS...]

The volumes are tiny, so the first time says little. The second does not depend on their size.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np

CHECK = (
    "from pathlib import Path; from glioma_client.check.run import Home, check_data\n"
    "assert check_data(Path('data'), settings=None, home=Home(Path('home')), as_json=False)"
)


def write_cohort(data, patients):
    mask = np.pad(np.ones((4, 4, 4), np.int16), 4)
    for number in range(patients):
        (folder := data / f"P{number}").mkdir(parents=True)
        scans = np.random.default_rng(number).integers(1, 999, (4, *mask.shape), np.int16)
        for name, voxels in zip(("t1", "t1ce", "t2", "flair", "seg"), [*scans, mask], strict=True):
            nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / f"{name}.nii")
    rows = "".join(f"P{number},50,WT\n" for number in range(patients))
    (data / "cases.csv").write_text("id,age,idh\n" + rows)


def timed(folder):
    started = time.monotonic()
    child = subprocess.Popen([sys.executable, "-c", CHECK], cwd=folder, stdout=subprocess.PIPE)
    lines = sum(line.startswith(b"Checking:") for line in child.stdout)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return (
        f"{time.monotonic() - started:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), "
        f"{usage.ru_maxrss >> 10} MB, {lines} lines of progress"
    )


if __name__ == "__main__":
    for patients in map(int, sys.argv[1:] or ["100", "1000"]):
        with tempfile.TemporaryDirectory() as folder:
            write_cohort(Path(folder) / "data", patients)
            for run in ("first", "again"):
                print(f"{patients} patients, {run}: {timed(folder)}", flush=True)
