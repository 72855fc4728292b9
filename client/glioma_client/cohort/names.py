"""What a NIfTI file's name says: which sequence it is, and whose."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from glioma_client.cohort.settings import Role

MASK: Role = "seg"
NIFTI = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)

_GAP = r"[-_. ]"
_AGENT = r"(ce|gd|gado?|km|contrast)"
_PLAIN = rf"(pre|non?|without|wo|ohne){_GAP}?{_AGENT}"
_ENHANCED = rf"(post|(post{_GAP}?)?{_AGENT})"
# In `ses-post_T1w`, "post" is the session's name.
_NO_LABEL = r"(?<!ses-)(?<!sub-)"
_ENDINGS: list[tuple[Role, str]] = [
    ("t1", rf"{_NO_LABEL}{_PLAIN}{_GAP}?t1w?|t1w?{_GAP}?{_PLAIN}"),
    ("t1ce", rf"t1w?{_GAP}?(\+?c|{_ENHANCED})|{_NO_LABEL}(\+c|{_ENHANCED}){_GAP}?t1w?|ct1"),
    ("flair", rf"(t2w?{_GAP}?)?flair|t2f"),
    ("t1", rf"t1[nw]?({_GAP}?pre)?"),
    ("t2", "t2w?"),
    ("seg", rf"(automated_approx_)?segm?|tumou?r{_GAP}?(segmentation|mask)"),
    ("seg", "glistrboost(_manuallycorrected)?"),
]
_PATTERNS = [
    (role, re.compile(rf"(?:(?P<owner>.*?){_GAP})??(?:{ending})", re.IGNORECASE))
    for role, ending in _ENDINGS
]
_SEQUENCE = r"(t[12][a-z]{0,2}|flair)"
# These end like a tumour mask or a sequence, and are something else, such as `flair_to_t1`.
_OTHER = re.compile(
    rf"(^|{_GAP})((brain|tissue){_GAP}segm?|t1w?{_GAP}flair|(mask|segm?|roi){_GAP}{_SEQUENCE}"
    rf"|{_SEQUENCE}({_GAP}(to|in|on|(co)?reg[a-z]*))+{_GAP}{_SEQUENCE})$",
    re.IGNORECASE,
)
_BIDS_MASK = re.compile(r"(tumou?r|lesion).*_(dseg|mask|roi)$", re.IGNORECASE)
_CONTRAST = re.compile(r"_ce-(?!no|false|pre|nativ|unenh|without)[^_]+_", re.IGNORECASE)
_OCCASION = r"(?:pre|post)[-_ ]?op|baseline|follow[-_ ]?up(?:[-_ ]?\d+)?"
_VISIT = re.compile(
    r"(brats-[a-z]+-\d{5})-(\d{3})|(upenn-gbm-\d{5})_(\d\d)|(ucsf-pdgm-\d+)(?:_(fu\d+d))?_nifti"
    rf"|(.+?)[-_ ]((?:ses-)?(?:{_OCCASION}))",
    re.IGNORECASE,
)
_DATE = r"(19|20)\d\d[01]\d[0-3]\d|\d{4}[-._]\d\d[-._]\d\d|\d\d[-._]\d\d[-._]\d{4}"
_VISIT_NAME = re.compile(
    rf"(?<![^\W_])({_DATE}|(visit|timepoint|tp|week|study)[-_ ]?\d+([-_]\d+)?"
    rf"|{_OCCASION})(?![^\W_])",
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
    for role, usual in _PATTERNS:
        if (match := usual.fullmatch(stem)) and not _OTHER.search(stem):
            contrast = role == "t1" and _CONTRAST.search(stem)
            return "t1ce" if contrast else role, match["owner"] or ""
    return None, ""


def patient_and_visit(name: str) -> tuple[str, str]:
    """Some collections give each visit a folder of its own."""
    if match := _VISIT.fullmatch(name):
        patient, visit, *_ = [*filter(None, match.groups()), ""]
        return patient, visit.lower()
    return name, ""


def visit_in(name: str, patient: str) -> str:
    """The date, or the word such as `preop`, in a file's or folder's name. An id may hold one."""
    rest = re.sub(rf"(?i)^{re.escape(patient)}(?![^\W_])", "", name)
    return match[0] if (match := _VISIT_NAME.search(rest)) else ""


def is_brats_2023(name: str) -> bool:
    return bool(re.search(r"-(t1n|t2f)\.nii|^brats-.*-(t1c|t2w)\.nii", name, re.IGNORECASE))
