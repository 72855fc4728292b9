"""One simulated study: the real coordinator here, and real sites over TLS on loopback."""

import os
from pathlib import Path

from glioma_common.errors import GliomaError
from glioma_common.plan import Plan
from glioma_server.coordinator import run_study
from glioma_server.simulation.design import Hospitals, Splits, site_names
from glioma_server.simulation.sites import SimulatedSite, SiteProcesses
from glioma_server.study.address import Address
from glioma_server.study.folder import StudyFolder
from glioma_server.study.roster import Roster
from glioma_server.study.state import Study

_LOOPBACK = "127.0.0.1"


def simulated_sites(root: Path, hospitals: Hospitals) -> dict[str, SimulatedSite]:
    """By hospital. A site keeps its home, and so its cache, from fold to fold."""
    return {
        hospital: SimulatedSite(root / name) for hospital, name in site_names(hospitals).items()
    }


def run_trial(
    path: Path, plan: Plan, data: Path, hospitals: Hospitals, splits: Splits, sites_root: Path
) -> Study:
    _bypass_proxy()
    sites = simulated_sites(sites_root, hospitals)
    for hospital, site in sites.items():
        site.stock(data, hospitals[hospital], splits, plan.task)
    with Address(_LOOPBACK, 0).listen() as listener:
        folder = StudyFolder.create(path, plan, Address(_LOOPBACK, listener.getsockname()[1]))
        invites = Roster(folder).invite([site.folder.name for site in sites.values()])
        with SiteProcesses(dict(zip(sites.values(), invites, strict=True))) as processes:
            try:
                return run_study(folder, listener, processes.watch)
            except GliomaError as error:
                # The coordinator hears only a code, but a simulation can read the site's output.
                raise GliomaError(processes.failure(patience=0.5) or str(error)) from None


def _bypass_proxy() -> None:
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if _LOOPBACK not in direct.split(",") and direct != "*":
        os.environ["no_proxy"] = f"{direct},{_LOOPBACK}".lstrip(",")
