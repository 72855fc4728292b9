"""`glioma-server status`: how a study stands, whether or not it is running."""

from glioma_common.files import is_running_in
from glioma_common.schema import read_json
from glioma_common.terminal import command_line, say
from glioma_server.study.folder import StudyFolder
from glioma_server.study.roster import Roster
from glioma_server.study.state import Study
from glioma_server.study.status import STATUS_FILE, Status


def show_standing(folder: StudyFolder) -> None:
    study = Study.load(folder.checkpoints)
    finished = study.record.finished if study else []
    say(f"Study {folder.identity.study} at {folder.identity.address}")
    if study:
        done = [stage for stage in finished if stage not in study.record.skipped]
        say(f"Finished: {', '.join(done) or 'nothing yet'}")
        for stage, reason in study.record.skipped.items():
            say(f"Skipped {stage}: {reason}.")
    if is_running_in(folder.path) and (folder.path / STATUS_FILE).exists():
        status = read_json(Status, folder.path / STATUS_FILE)
        say("\n  ".join([f"Running. {status.stage}", *status.lines()]))
        return
    for site, member in Roster(folder).members().items():
        say(f"{site}: {'joined' if member.public_key else 'invited'}")
    if "delivery" in finished:
        say(f"The study is complete: {folder.path / 'report.html'}")
    else:
        run = command_line("glioma-server", "run", folder.path)
        say(f"Not running. To {'resume' if study else 'begin'}: {run}")
