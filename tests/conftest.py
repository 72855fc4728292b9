import os
import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis import settings

from glioma_common.offline import keep_flower_offline

keep_flower_offline(Path(tempfile.gettempdir()) / "glioma-tests")
os.environ["no_proxy"] = "127.0.0.1,localhost"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_default_home(tmp_path_factory):
    """So that a command without --home or --cache leaves the developer's alone."""
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("user_data"))


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A synthetic DATA folder of three hospitals. Tests must not change it."""
    from glioma_server.simulation.synthetic import write_synthetic_cohort
    from support.local import LocalStudy

    LocalStudy.shared_cache = tmp_path_factory.mktemp("cache")
    folder = tmp_path_factory.mktemp("cohort")
    write_synthetic_cohort(folder, sites=3, seed=1, patients=120, feature_files=True)
    return folder


@pytest.fixture(scope="session")
def slide_cohort(tmp_path_factory):
    """A smaller one, with slide files in place of feature files."""
    from glioma_server.simulation.synthetic import write_synthetic_cohort

    folder = tmp_path_factory.mktemp("slide_cohort")
    write_synthetic_cohort(folder, sites=3, seed=2, patients=60)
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


@pytest.fixture(scope="session")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        excuse = pytest.fail if os.environ.get("GLIOMA_REQUIRE_BROWSER") else pytest.skip
        excuse("the browser tests need Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def tab(browser):
    """A page of the browser. The test fails on a script's error, or a fetch from another host."""
    faults = []

    def only_local(route):
        if urlsplit(route.request.url).hostname in (None, "127.0.0.1"):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.route("**/*", only_local)
        page = context.new_page()
        page.on("pageerror", faults.append)
        yield page
    assert not faults
