"""Time and peak memory of selecting prototypes among 40,000 patches of 2,048 random features."""

import resource
import time

import numpy as np

from glioma_client.learning.graph import unit_length
from glioma_client.learning.prototypes import select_prototypes

random = np.random.default_rng(0)
patches = unit_length(random.random((40_000, 2048), np.float32) ** 4)
patients = np.arange(len(patches)) // 300
started = time.perf_counter()
chosen = select_prototypes(patches, patients, quota=100, per_patient=10, diversity=0.05)
peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(f"{len(chosen)} prototypes in {time.perf_counter() - started:.0f} s, peak {peak_mb:.0f} MB")
