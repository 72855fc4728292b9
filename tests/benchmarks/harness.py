"""What the benchmarks share. Importing it makes `support` importable, and keeps Flower offline."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from glioma_common.offline import keep_flower_offline

sys.path.insert(0, str(Path(__file__).parents[1]))
keep_flower_offline(Path(tempfile.gettempdir()) / "glioma-tests")
os.environ["no_proxy"] = "127.0.0.1"


@contextmanager
def workplace():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
