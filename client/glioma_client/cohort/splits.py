"""Splits by patient: stratified, seeded, and kept for good."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from glioma_client.cohort.folder import Case
from glioma_common.errors import GliomaError
from glioma_common.plan import SplitShares
from glioma_common.schema import Stored, read_json, write_json
from glioma_common.tasks import SPLITS, Split

Part = TypeVar("Part")


class KeptSplits(Stored):
    patients: dict[str, Split] = {}


def shuffled(patient: str, seed: int) -> bytes:
    """A sort key that looks random, and does not depend on who else is in the cohort."""
    return hashlib.sha256(f"{seed}/{patient}".encode()).digest()


def stratified(cases: Iterable[Case], seed: int) -> list[Case]:
    """Alike patients side by side, so that dealing in this order spreads each kind evenly."""

    def place(case: Case) -> tuple[int, bool, bool, bytes]:
        return case.entry.label or 0, case.has_mri, case.has_slide, shuffled(case.id, seed)

    return sorted(cases, key=place)


def deal(
    cases: Sequence[Case], shares: Mapping[Part, float], earlier: Iterable[Part] = ()
) -> dict[str, Part]:
    """Give each patient in turn to the part that is furthest below its share."""
    total = sum(shares.values())
    sizes, parts = Counter(earlier), {}
    for case in cases:
        due = (sizes.total() + 1) / total
        parts[case.id] = max(shares, key=lambda part: shares[part] * due - sizes[part])
        sizes[parts[case.id]] += 1
    return parts


def split_cohort(
    cases: Sequence[Case], shares: SplitShares, seed: int, kept: Mapping[str, Split]
) -> dict[str, Split]:
    """The sheet decides first, then an earlier split. A patient without a label trains."""
    splits = {c.id: split for c in cases if (split := c.entry.split or kept.get(c.id))}
    labelled = [case for case in cases if case.entry.label is not None]
    splits |= deal(
        stratified((case for case in labelled if case.id not in splits), seed),
        {split: getattr(shares, split) for split in SPLITS},
        earlier=[splits[case.id] for case in labelled if case.id in splits],
    )
    return {case.id: splits.get(case.id, "train") for case in cases}


def keep_splits(
    path: Path, cases: Sequence[Case], shares: SplitShares, seed: int
) -> dict[str, Split]:
    """Split, and remember it in `path`, so that no later study tests on a patient who trained.

    The unlabelled are not remembered yet: their labels may only be in a misnamed column.
    """
    kept = _kept(path)
    for case in cases:
        if case.entry.split and kept.get(case.id, case.entry.split) != case.entry.split:
            raise GliomaError(
                f"The sheet puts {case.id} in {case.entry.split}, but this site has used that "
                f"patient for {kept[case.id]}. Change the sheet or, if no earlier model will be "
                f"used again, remove {path}."
            )
    splits = split_cohort(cases, shares, seed, kept)
    remember_splits(path, {c.id: splits[c.id] for c in cases if c.entry.label is not None})
    return splits


def remember_splits(path: Path, splits: dict[str, Split]) -> None:
    write_json(path, KeptSplits(patients=_kept(path) | splits), private=True)


def _kept(path: Path) -> dict[str, Split]:
    return read_json(KeptSplits, path).patients if path.exists() else {}
