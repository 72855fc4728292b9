import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from glioma_common.offline import keep_flower_offline

keep_flower_offline(Path(tempfile.gettempdir()) / "glioma-tests")
os.environ["no_proxy"] = "127.0.0.1,localhost"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A synthetic DATA folder of three hospitals. Tests must not change it."""
    from glioma_server.simulation.synthetic import write_synthetic_cohort

    folder = tmp_path_factory.mktemp("cohort")
    write_synthetic_cohort(folder, sites=3, seed=1, patients=120)
    return folder


@pytest.fixture(scope="session")
def trained(cohort, tmp_path_factory):
    """A finished study of that cohort, run in this process."""
    from support.local import LocalStudy, tiny_plan

    study = LocalStudy(tmp_path_factory.mktemp("trained"), cohort, tiny_plan())
    study.run()
    return study


@pytest.fixture
def processes(tmp_path):
    from support.commands import Processes

    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def real_data():
    if not (folder := os.environ.get("GLIOMA_DATA")):
        pytest.skip("GLIOMA_DATA does not name the real test cohorts")
    return Path(folder).absolute()
