"""Which sequence a series is, from its description and its timing. Doubt is never resolved here."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from glioma_client.importing.headers import Header
from glioma_client.importing.series import Series
from glioma_common.tasks import SEQUENCES

NO, UNSURE = "no", "?"
_FEWEST_SLICES = 10
_THICKEST_SLAB_MM = 90


class Proposal(NamedTuple):
    use: str
    """A sequence, NO or UNSURE."""
    why: str


def _words(pattern: str) -> re.Pattern[str]:
    """Digits and underscores end a word too, as in `3DT1_km`."""
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])")


_OTHER_KINDS = {
    "a localiser": _words(r"[a-z]*(?:lo[ck]ali[sz]|scout|survey|reperage|calib)[a-z]*|loc|pilot"),
    "diffusion": _words(r"[a-z]?(?:dwi|dti|adc)|dif+us[a-z]*|diff|trace[a-z]?|resolve"),
    "perfusion": _words(r"perf[a-z]*|pwi|dsc|dce|p?c?asl|r?cb[vf]|bold|fmri|dyn[a-z]*"),
    "susceptibility": _words(r"swip?|swan|venobold|hemo|haem|t2\W?(?:\*|star)|merge|medic"),
    "angiography": _words(r"tof|mra|mrv|angio[a-z]*|mip|minip"),
    "another contrast": _words(r"ciss|fiesta|drive|stir|dir|psir|[a-z]*map|svs|csi|inv[12]"),
    "a subtraction": _words(r"sub|subtra[a-z]*|soustraction"),
}
_BODY = _words(
    r"[a-z]*spine|[hbl]ws|rachis|rachide|columna|cervic[a-z]*|lumbar|neck|orbit[a-z]*|abdomen"
    r"|pelvis|chest|breast|liver|prostate|knee|shoulder|heart"
)
_OTHER_TYPES = {"LOCALIZER", "DIFFUSION", "PERFUSION", "ADC", "MOSAIC", "P", "PHASE", "ANGIO"}
_T1 = re.compile(r"t1(?!\d)|mp.?rage|spgr|bravo|(?<![a-z])(?:tfe|tfl|vibe)(?![a-z])")
_T2 = re.compile(r"t2(?!\d)")
_FLAIR = re.compile(r"flair|dark.?fluid|da.fl|tirm")
_PROTON_DENSITY = _words(r"pdw?|dp|dual")
_AGENT = r"(?:[ck]ontrast[a-z]*|gado?[a-z]*|gd|km|mdc|cte|civ|inj[a-z]*|c)"
_BEFORE = re.compile(
    _words(
        r"(?:pre|prae|non?|ohne|vor|before|sans|avant|sin|sem|s/|senza|zonder|bez|utan|without|w/?o)"
        rf"[\W_]*{_AGENT}|pre|prae|nati[vf][a-z]*|plain|unenhanced|basale?|simple|w/?o"
        r"|kontrasts[i\u0131]z|(?:c|km|gd)-(?!\w)"
    ).pattern
    + r"|[ _]-(?:c|km|gd)(?![a-z])|平扫|単純|非造影|без контраст"
)
_AFTER = re.compile(
    _words(
        rf"post(?:{_AGENT})?|[ck]ontrast[a-z]*|gad|gado[a-z]*|gd|k?km|mdc|cte|civ|ce|c/c|inj[a-z]*"
        r"|enhanced|dotarem|gadavist|magnevist|prohance|multihance|clariscan|omniscan"
    ).pattern
    + r"|(?:\+[ _]*[ck]|t1w?ce?)(?![a-z])|(?<![a-z])c[ _]*\+|\+$|造影|增强|контраст"
)
_HEAD = re.compile(r"head|brain|kopf|schadel|hirn|cran|cereb|enceph|encef")
_SURGERY = re.compile(r"(?:pre|prae|post)[\W_]*op[a-z]*|post[\W_]*fossa")


def recognise(visit: Sequence[Series]) -> dict[str, Proposal]:
    """By key, for the series of one visit. No sequence is proposed twice."""
    proposals = {series.key: _weighting(series) for series in visit}
    t1s = [series for series in visit if proposals[series.key].use == "t1"]
    proposals |= {series.key: _contrast(series, t1s, visit) for series in t1s}
    for name in SEQUENCES:
        rivals = [series for series in visit if proposals[series.key].use == name]
        best = [series for series in rivals if _rank(series) == min(map(_rank, rivals))]
        for series in rivals:
            if series not in best:
                proposals[series.key] = Proposal(NO, f"{name}, but another is preferred")
            elif len(best) > 1:
                proposals[series.key] = Proposal(UNSURE, f"one of {len(best)} equal {name} series")
    return proposals


def _text(header: Header) -> str:
    letters = unicodedata.normalize("NFKD", header.description.casefold())
    return _SURGERY.sub(" ", "".join(c for c in letters if not unicodedata.combining(c)))


def _weighting(series: Series) -> Proposal:
    header, text = series.header, _text(series.header)
    if {"DERIVED", "SECONDARY"} & set(header.image_type[:2]):
        return Proposal(NO, "a derived or secondary image")
    for kind, pattern in _OTHER_KINDS.items():
        if pattern.search(text):
            return Proposal(NO, kind)
    if any(_BODY.search(t) and not _HEAD.search(t) for t in (text, header.body_part.casefold())):
        return Proposal(NO, "not the head")
    if _OTHER_TYPES & set(header.image_type):
        return Proposal(NO, "not an anatomical image")
    if series.slices < _FEWEST_SLICES:
        return Proposal(NO, f"fewer than {_FEWEST_SLICES} slices")
    if len(set(series.depths_mm)) <= len(series.depths_mm) / 2:
        return Proposal(NO, "not one stack of slices")

    named, timed = _by_name(text), _by_timing(header)
    # Without its inversion time, FLAIR is timed like T2.
    if named == "flair" and timed == "t2" and not header.ti_ms:
        timed = None
    if timed == "other" and (not named or _PROTON_DENSITY.search(text) or named == "t2"):
        return Proposal(NO, "timed like none of the four sequences")
    if named and timed and named != timed:
        return Proposal(UNSURE, f"named like {named}, but not timed like it")
    if named:
        return Proposal(named, "description and timing" if timed else "description")
    # Angiography is a fast gradient echo too.
    if timed and not (timed == "t1" and "GR" in header.technique and not header.ti_ms):
        return Proposal(timed, "timing")
    return Proposal(UNSURE, "neither description nor timing tells")


def _by_name(text: str) -> str | None:
    if _T1.search(text):
        # "T1 FLAIR" is a T1.
        return None if _T2.search(text) else "t1"
    return "flair" if _FLAIR.search(text) else "t2" if _T2.search(text) else None


def _by_timing(header: Header) -> str | None:
    tr, te, ti = header.tr_ms, header.te_ms, header.ti_ms or 0
    if not (tr and te):
        return None
    if ti >= 1500 and te >= 60:
        return "flair"
    if "EP" in header.technique:
        return "other"
    if "GR" in header.technique and "SE" not in header.technique:
        return "t1" if te < 12 else "other"
    if te >= 60 and tr >= 1000 and ti < 100:
        return "t2"
    if te <= 35 and (tr <= 1000 or 300 <= ti < 1500 or te < 6):
        return "t1"
    return "other"


def _stated(header: Header) -> tuple[bool, bool]:
    """Whether the description says without contrast, and whether it says with."""
    rest, before = _BEFORE.subn(" ", _text(header))
    return bool(before), bool(_AFTER.search(rest))


def _contrast(series: Series, t1s: Sequence[Series], visit: Sequence[Series]) -> Proposal:
    header, (before, after) = series.header, _stated(series.header)
    # Some scanners copy the agent into every series of a visit.
    everywhere = len(visit) > 1 and all(other.header.agent for other in visit)
    if before and after:
        return Proposal(UNSURE, "T1 described both ways: t1 or t1ce")
    if after:
        return Proposal("t1ce", "the description names contrast")
    if before:
        if header.agent and not everywhere:
            return Proposal(UNSURE, "T1 described as plain, but with a contrast agent")
        return Proposal("t1", "the description says without contrast")
    if everywhere:
        return Proposal(UNSURE, "T1, and every series names an agent: t1 or t1ce")
    if header.agent:
        return Proposal("t1ce", "T1 with a contrast agent")
    enhanced = [s.header.number for s in visit if s.header.agent or _stated(s.header)[1]]
    if enhanced and 0 < min(enhanced) < header.number:
        return Proposal(UNSURE, "T1 that names no contrast, but follows it: t1 or t1ce")
    if not enhanced and len(t1s) > 1:
        return Proposal(UNSURE, "one of several T1 that name no contrast: t1 or t1ce")
    return Proposal("t1", "T1 with no sign of contrast")


def _rank(series: Series) -> tuple[bool, ...]:
    """No mere slab; then thin slices, axial ones, and those corrected for distortion."""
    header = series.header
    thin = (header.thickness_mm or 5) <= 2
    depths = series.depths_mm
    slab = len(depths) > 1 and depths[-1] - depths[0] < _THICKEST_SLAB_MM
    return slab, not thin, header.plane != "axial", "ND" in header.image_type
