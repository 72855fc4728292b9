"""Which of a review's changes may go into the sums.

The coordinator can subtract two sums, so a lone changed prototype would hand it one patient's
feature vector. Changes therefore leave in groups of one kind, or wait.
"""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

# For each prototype, the class whose sum it is in, or None if it is in none.
Assignment = Sequence[int | None]


class Kind(NamedTuple):
    source: int | None
    target: int | None


class Reason(Enum):
    FEW_PATIENTS = auto()
    THIN_CLASS = auto()
    # Such as taking back two of three drops: set against the first sum, the third stands alone.
    NEAR_EARLIER_SUM = auto()


class Hold(NamedTuple):
    kind: Kind
    rows: list[int]
    reason: Reason


class Release(NamedTuple):
    assignment: list[int | None]
    holds: list[Hold]


def next_release(
    patients: Sequence[str], history: Sequence[Assignment], wanted: Assignment, fewest: int
) -> Release:
    """Go from the last of `history` as far towards `wanted` as is safe."""
    current = list(history[-1])
    waiting: dict[Kind, list[int]] = defaultdict(list)
    for row, (source, target) in enumerate(zip(current, wanted, strict=True)):
        if source != target:
            waiting[Kind(source, target)].append(row)

    def too_few(rows: set[int]) -> bool:
        return 0 < len({patients[row] for row in rows}) < fewest

    def objection(kind: Kind, rows: set[int]) -> Reason | None:
        if too_few(rows):
            return Reason.FEW_PATIENTS
        after = {label: _members(current, label) ^ rows for label in kind if label is not None}
        if any(map(too_few, after.values())):
            return Reason.THIN_CLASS
        if any(too_few(after[label] ^ _members(old, label)) for label in after for old in history):
            return Reason.NEAR_EARLIER_SUM
        return None

    # One kind can make room for another, by adding patients to the class that the other thins.
    while True:
        holds = []
        for kind, rows in waiting.items():
            if reason := objection(kind, set(rows)):
                holds.append(Hold(kind, rows, reason))
            else:
                for row in rows:
                    current[row] = kind.target
        if len(holds) == len(waiting):
            return Release(current, holds)
        waiting = {hold.kind: hold.rows for hold in holds}


def _members(assignment: Assignment, label: int) -> set[int]:
    return {row for row, found in enumerate(assignment) if found == label}
