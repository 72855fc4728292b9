"""One run of a study: open the port, gather the sites, go through the stages."""

import socket
import time
from collections.abc import Callable

from glioma_common.errors import GliomaError
from glioma_common.files import only_run_in
from glioma_common.model import save_model
from glioma_common.plan import Plan
from glioma_common.requests import Terms
from glioma_common.terminal import say
from glioma_server.federation.link.link import Link, open_link
from glioma_server.federation.verb import Federation
from glioma_server.report.results import results_of, write_results
from glioma_server.stages.names import check_names
from glioma_server.stages.order import LEARNING, STAGES, is_complete, run_stages
from glioma_server.study.address import Address
from glioma_server.study.folder import StudyFolder
from glioma_server.study.state import Study

Watch = Callable[[], None]
"""Called whenever the coordinator waits. It may raise to stop the study."""


def run_study(
    folder: StudyFolder, listener: socket.socket | None = None, watch: Watch = lambda: None
) -> Study:
    """Run the study, or what is left of it."""
    with only_run_in(folder.path):
        study = _resume(folder)
        if is_complete(study):
            return study
        with (
            listener or Address.parse(folder.identity.bind).listen() as listener,
            open_link(folder, listener) as link,
        ):
            say(f"Listening on {folder.identity.bind}. Sites connect to {folder.identity.address}.")
            federation = _gather(link, study, terms_of(folder, study.plan), watch)
            run_stages(study, federation, LEARNING)
            # Before the delivery, which may have to wait for a site.
            save_model(study.model, folder.model)
            write_results(folder.path, results_of([study]))
            run_stages(study, federation, STAGES)
    return study


def terms_of(folder: StudyFolder, plan: Plan) -> Terms:
    return Terms(
        study=folder.identity.study,
        task=plan.task,
        split=plan.split,
        slices=plan.slices,
        seed=plan.seed,
    )


def _resume(folder: StudyFolder) -> Study:
    plan = folder.plan()
    check_names(plan)
    study = Study.load(folder.checkpoints) or Study.begin(folder.checkpoints, plan)
    if changed := [name for name, value in plan if value != getattr(study.plan, name)]:
        raise GliomaError(
            f"{folder.plan_file} has changed since the study began, in {', '.join(changed)}. "
            f"Change it back to resume, or remove {folder.checkpoints} to start again."
        )
    return study


def _gather(link: Link, study: Study, terms: Terms, watch: Watch) -> Federation:
    told: list[str] = []

    def note_absent(sites: list[str]) -> list[str]:
        nonlocal told
        watch()
        if (absent := sorted(set(sites) - link.online())) and not set(absent) <= set(told):
            say(f"Waiting for {', '.join(absent)}")
        told = absent
        return absent

    while note_absent(sites := list(study.record.sites or link.roster.members())):
        time.sleep(0.1)
    if not sites:
        raise GliomaError("No site is invited. Run `glioma-server invite STUDY SITE...` first.")
    study.record.sites = tuple(sites)
    return Federation(link.grid, {site: link.nodes[site] for site in sites}, terms, note_absent)
