"""Taking a study up where its checkpoints leave it."""

import shutil

from glioma_common.errors import GliomaError
from glioma_common.plan import Plan
from glioma_common.schema import differences
from glioma_server.stages.names import check_names
from glioma_server.study.folder import StudyFolder
from glioma_server.study.state import Study


def resume(folder: StudyFolder) -> Study:
    plan = folder.plan()
    check_names(plan)
    study = Study.load(folder.checkpoints)
    # After a rehearsal the plan, the sites and their data are all still open.
    if not study or study.record.rehearsed:
        shutil.rmtree(folder.checkpoints, ignore_errors=True)
        study = Study.begin(folder.checkpoints, plan)
    # How long to wait, and for how many, shapes no result that is already there.
    study.record.plan = study.plan.model_copy(update={"federation": plan.federation})
    _refuse_changes(folder, study.plan, plan)
    study.start_from(folder.earlier_model())
    return study


def _refuse_changes(folder: StudyFolder, before: Plan, now: Plan) -> None:
    if changed := list(differences(before, now)):
        raise GliomaError(
            f"{folder.plan_file} has changed since the study began, in {'; '.join(changed)}. "
            f"Change it back to resume, or remove {folder.checkpoints} to start again."
        )
