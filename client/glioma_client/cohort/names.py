"""What a NIfTI file's name says: which sequence it is, and whose."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from glioma_client.cohort.settings import Role

MASK: Role = "seg"
NIFTI = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)

_GAP = r"[-_. ]"
_ENDINGS: dict[Role, str] = {
    "t1ce": rf"t1w?{_GAP}?(ce?|gd|gad|post|km)|(ce|post|gd|gad){_GAP}?t1w?|ct1",
    "flair": rf"(t2w?{_GAP}?)?flair|t2f",
    "t1": rf"t1[nw]?({_GAP}?pre)?",
    "t2": "t2w?",
    "seg": rf"(automated_approx_)?segm?|tumou?r{_GAP}?(segmentation|mask)"
    r"|glistrboost(_manuallycorrected)?",
}
_PATTERNS = {
    role: re.compile(rf"(?:(?P<owner>.*?){_GAP})??(?:{ending})", re.IGNORECASE)
    for role, ending in _ENDINGS.items()
}
# These end like a tumour mask or a T2 FLAIR, and are neither.
_OTHER = re.compile(rf"(^|{_GAP})((brain|tissue){_GAP}segm?|t1w?{_GAP}flair)$", re.IGNORECASE)
_BIDS_MASK = re.compile(r"(tumou?r|lesion).*_(dseg|mask|roi)$", re.IGNORECASE)
_CONTRAST = re.compile(r"_ce-(?!(none|no|false|pre)_)[^_]+_", re.IGNORECASE)
_VISIT = re.compile(
    r"(brats-[a-z]+-\d{5})-(\d{3})|(upenn-gbm-\d{5})_(\d\d)|(ucsf-pdgm-\d+)(?:_(fu\d+d))?_nifti",
    re.IGNORECASE,
)


def role_of(name: str, own: Mapping[Role, str]) -> tuple[Role | None, str]:
    """The role, and what stands before it. `own` are the site's patterns."""
    stem = NIFTI.sub("", name)
    for role, pattern in own.items():
        if fnmatchcase(name.casefold(), pattern.casefold()):
            ending = NIFTI.sub("", pattern.rpartition("*")[2])
            return role, stem[: len(stem) - len(ending)].rstrip("-_. ")
    if stem.lower().startswith("sub-") and _BIDS_MASK.search(stem):
        return MASK, stem.partition("_")[0]
    for role, usual in _PATTERNS.items():
        if (match := usual.fullmatch(stem)) and not _OTHER.search(stem):
            contrast = role == "t1" and _CONTRAST.search(stem)
            return "t1ce" if contrast else role, match["owner"] or ""
    return None, ""


def patient_and_visit(name: str) -> tuple[str, str]:
    """Some collections give each visit a folder of its own."""
    if match := _VISIT.fullmatch(name):
        patient, visit, *_ = [*filter(None, match.groups()), ""]
        return patient, visit
    return name, ""


def is_brats_2023(name: str) -> bool:
    return bool(re.search(r"-(t1n|t2f)\.nii|^brats-.*-(t1c|t2w)\.nii", name, re.IGNORECASE))
