"""One run of a study: open the port, gather the sites, go through the stages."""

import socket
import time
from collections.abc import Callable

from glioma_common.errors import GliomaError
from glioma_common.files import only_run_in
from glioma_common.model import save_model
from glioma_common.requests import CountReviews, Terms
from glioma_common.results import write_results
from glioma_common.terminal import say
from glioma_server.federation.link.link import Link, open_link
from glioma_server.federation.verb import Federation
from glioma_server.report.results import results_of
from glioma_server.stages.names import check_names
from glioma_server.stages.order import (
    LEARNING,
    STAGES,
    is_complete,
    reopen_for_reviews,
    run_stages,
    stages_until,
)
from glioma_server.stages.rehearsal import rehearse
from glioma_server.study.address import Address
from glioma_server.study.folder import StudyFolder
from glioma_server.study.state import Study
from glioma_server.study.status import Board

Watch = Callable[[], None]
"""Called whenever the coordinator waits. It may raise to stop the study."""

# A staying site tries to connect at least every 5 seconds.
_SECONDS_FOR_STAYING_SITES = 8


def run_study(
    folder: StudyFolder,
    listener: socket.socket | None = None,
    watch: Watch = lambda: None,
    *,
    until: str | None = None,
) -> Study:
    """Run the study, or what is left of it. A finished one takes up new reviews."""
    stages = stages_until(until)
    with only_run_in(folder.path):
        study = _resume(folder)
        if is_complete(study) and (until or not study.reviewable):
            return study
        study.board = Board(folder.path)
        study.board.stage(
            f"Listening on {folder.identity.bind}. Sites connect to {folder.identity.address}."
        )
        with (
            listener or Address.parse(folder.identity.bind).listen() as listener,
            open_link(folder, listener) as link,
            study.board.shown(),
        ):
            terms = Terms.of(folder.identity.study, study.plan)
            if is_complete(study) and not _has_new_reviews(link, study, terms):
                return study
            federation = _gather(link, study, terms, watch)
            run_stages(study, federation, stages[: len(LEARNING)])
            if until == "survey":
                rehearse(study, federation)
            if len(stages) >= len(LEARNING):
                # Before the delivery, which may have to wait for a site.
                save_model(study.model, folder.model)
                write_results(folder.path, results_of([study]) | {"study": folder.identity.study})
                run_stages(study, federation, stages)
    return study


def _resume(folder: StudyFolder) -> Study:
    plan = folder.plan()
    check_names(plan)
    study = Study.load(folder.checkpoints)
    # After a rehearsal the plan is still open: nothing rests on it but the survey.
    if not study or (study.plan != plan and study.record.finished == [STAGES[0].__name__]):
        for rounds in folder.checkpoints.glob("*.rounds"):
            rounds.unlink()
        study = Study.begin(folder.checkpoints, plan)
    if changed := [name for name, value in plan if value != getattr(study.plan, name)]:
        raise GliomaError(
            f"{folder.plan_file} has changed since the study began, in {', '.join(changed)}. "
            f"Change it back to resume, or remove {folder.checkpoints} to start again."
        )
    study.start_from(folder.earlier_model())
    return study


def _has_new_reviews(link: Link, study: Study, terms: Terms) -> bool:
    deadline = time.monotonic() + _SECONDS_FOR_STAYING_SITES
    while set(study.record.sites) - link.online() and time.monotonic() < deadline:
        time.sleep(0.1)
    staying = {site: link.nodes[site] for site in sorted(link.online())}
    if not staying:
        say("No site runs `glioma-client run --stay`, so no new review can be taken up.")
        return False
    if not (news := int(Federation(link.grid, staying, terms).sum(CountReviews())["news"])):
        say(f"No new review at {', '.join(staying)}.")
        return False
    say(f"{news} sites have new reviews. Every site must run `glioma-client run --stay` for them.")
    reopen_for_reviews(study)
    return True


def _gather(link: Link, study: Study, terms: Terms, watch: Watch) -> Federation:
    told: list[str] = []

    def note_absent(awaited: list[str], busy: str = "working") -> list[str]:
        nonlocal told
        watch()
        online = link.online()
        if (absent := sorted(set(awaited) - online)) and not set(absent) <= set(told):
            say(f"Waiting for {', '.join(absent)}")
        told = absent
        study.board.sites(
            dict.fromkeys(study.record.sites, "replied")
            | dict.fromkeys(awaited, busy)
            | {site: "offline" if site in link.nodes else "not joined" for site in absent}
        )
        return absent

    while note_absent(sites := list(study.record.sites or link.roster.members()), "online"):
        time.sleep(0.1)
    if not sites:
        raise GliomaError("No site is invited. Run `glioma-server invite STUDY SITE...` first.")
    study.record.sites = tuple(sites)
    return Federation(link.grid, {site: link.nodes[site] for site in sites}, terms, note_absent)
