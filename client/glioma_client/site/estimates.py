"""The labels that propagation has estimated. They never leave the site."""

from glioma_client.cohort.patient import Patient
from glioma_client.site.state import Site
from glioma_common.schema import Stored, Strict, read_json, write_json

ESTIMATES_SHEET = "estimated-labels.csv"
_ESTIMATES = "estimates.json"


class Label(Strict):
    label: int
    weight: float


class _Estimates(Stored):
    patients: dict[str, Label]


def save_estimates(site: Site, estimates: dict[str, Label]) -> None:
    write_json(site.work / _ESTIMATES, _Estimates(patients=estimates), private=True)


def training_labels(site: Site, *, estimated: bool) -> list[tuple[Label, Patient]]:
    """The labelled training patients and, if asked, those with an estimated label."""
    # A site that came after the propagation has none.
    estimated = estimated and (site.work / _ESTIMATES).exists()
    labels = read_json(_Estimates, site.work / _ESTIMATES).patients if estimated else {}
    labels |= {p.case.id: Label(label=label, weight=1) for label, p in site.labelled("train")}
    return [(labels[p.case.id], p) for p in site.patients("train") if p.case.id in labels]
