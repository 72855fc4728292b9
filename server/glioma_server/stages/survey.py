"""Count what the federation holds. Later stages size themselves from it."""

from glioma_common.arrays import prefixed
from glioma_common.requests import Survey
from glioma_common.tasks import SPLITS
from glioma_common.terminal import say
from glioma_server.federation.verb import Federation
from glioma_server.stages.skip import NothingToLearnError
from glioma_server.study.state import Study


def survey(study: Study, federation: Federation) -> None:
    study.totals |= prefixed("survey", federation.sum(Survey()))
    census, task = study.census, study.plan.task
    for split in SPLITS:
        say(f"  {split}: {study.by_class(census.per_class(split, 'any'))}")
    say(f"  unlabelled: {census.unlabelled('any')}")
    if unusable := int(census.totals["unusable"]):
        say(f"  {unusable} patients have files that cannot be used. Their sites' output says why.")
    if not census.per_class("train", "any").any():
        raise NothingToLearnError(
            f"No site has a usable training patient with a label for `{task.name}`. Each sheet "
            f"needs a column of that name, holding {', '.join(task.classes)}."
        )
