"""Why the final answer is what it is, in words."""

from glioma_client.predict.pages.views import PatientView
from glioma_common.answers import Answer
from glioma_common.pages.words import percent


def explain(view: PatientView) -> str:
    slide, mri = view.answers.get("slide"), view.answers.get("mri")
    if not (slide or mri):
        return "Neither an MRI scan nor a slide gave an answer."
    if not slide:
        why = "the slide gave no answer" if "slide" in view.answers else "no slide was used"
        return f"The MRI decided, because {why}."
    if not mri:
        why = "the MRI gave no answer" if "mri" in view.answers else "no MRI was used"
        return f"The slide decided, because {why}."
    own, needed = percent(slide.confidence), percent(view.threshold)
    if view.decided_by == "slide":
        rule = f"The slide decided: its confidence of {own} reaches the threshold of {needed}."
    else:
        who = "The MRI decided" if view.decided_by == "mri" else "Slide and MRI were averaged"
        rule = f"{who}: the slide's confidence of {own} is below the threshold of {needed}."
    if slide.label == mri.label:
        return f"{rule} Slide and MRI agree."
    return (
        f"{rule} They disagree: the slide says {_said(slide, view)} "
        f"and the MRI says {_said(mri, view)}."
    )


def _said(answer: Answer, view: PatientView) -> str:
    return f"{view.classes[answer.label]} ({percent(answer.probabilities[answer.label])})"
