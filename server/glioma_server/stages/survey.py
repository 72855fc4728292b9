"""Count what the federation holds. Later stages size themselves from it."""

from contextlib import suppress

import numpy as np

from glioma_common.arrays import Arrays, prefixed, under
from glioma_common.requests.survey import CheckFeatures, Keep, Survey
from glioma_common.tasks import SPLITS
from glioma_common.terminal import say
from glioma_server.federation.verb import Federation, WithheldError
from glioma_server.stages.skip import NothingToLearnError, SkipStage, slide_source
from glioma_server.study.state import Study


def survey(study: Study, federation: Federation) -> None:
    try:
        total = federation.sum(Survey())
    except WithheldError as error:
        raise NothingToLearnError(f"The study cannot begin: {error}.") from None
    study.totals |= prefixed("survey", total) | prefixed("first_survey", total)
    census, task = study.census, study.plan.task
    for split in SPLITS:
        say(f"  {split}: {study.by_class(census.per_class(split, 'any'))}")
    say(f"  unlabelled: {census.unlabelled('any')}")
    say("  " + ", ".join(f"{count} {what}" for what, count in census.holdings().items()))
    if unusable := int(census.totals["unusable"]):
        say(f"  {unusable} patients have files that cannot be used. Their sites' output says why.")
    if not census.per_class("train", "any").any() and not (task.segments and study.earlier):
        advice = f"Each sheet needs that column, holding {', '.join(task.classes)}."
        if task.segments:
            advice = "Add masks, or take an earlier model's segmenter with --from MODEL."
        raise NothingToLearnError(
            f"No site has a usable training patient with {task.label_name}. {advice}"
        )
    _note_other_shares(study, sites=len(federation.minutes.sites))
    with suppress(SkipStage):
        if slide_source(study) == "feature_files":
            federation.sum(CheckFeatures(wanted=census.feature_files()))
    if study.earlier:
        caveat = "its test figures hold only for patients on whom that model was not trained"
        study.conclude("survey", f"the study starts from an earlier model, so {caveat}")


def _note_other_shares(study: Study, sites: int) -> None:
    found = np.array([study.census.per_class(split, "any").sum() for split in SPLITS])
    planned = found.sum() * np.array([getattr(study.plan.split, split) for split in SPLITS])
    # Each site rounds its own shares.
    if np.abs(found - planned).max() > max(sites, 0.05 * found.sum()):
        shares = "/".join(f"{100 * count / found.sum():.0f}" for count in found)
        study.conclude(
            "split",
            f"the patients are split {shares}%, and not as the plan says: a sheet, a fold or an "
            "earlier survey has fixed their splits",
        )


def hand_over(
    study: Study, federation: Federation, part: str, changed: Arrays | None = None
) -> None:
    """Have the sites keep a part of the model, or those of its arrays that have `changed`."""
    arrays = under(part, study.model.arrays) if changed is None else changed
    federation.sum(Keep(manifest=study.model.manifest), prefixed(part, arrays))
    federation.expect_kept(study.model)


def survey_again(study: Study, federation: Federation) -> None:
    """The sites prepare their patients with what they keep. That may take hours."""
    study.totals |= prefixed("survey", federation.sum(Survey()))
