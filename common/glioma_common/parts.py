"""The parts of a reply. A site's policy is applied to each, over all the sites behind it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from glioma_common.arrays import Arrays

Cells = tuple[str, Any]
"""An array's name, and an index into it."""


@dataclass(frozen=True)
class Part:
    patients: Cells
    """Their sum is the number of patients behind the part."""
    content: tuple[Cells, ...] | None = None
    """What is withheld if too few stand behind it. None: the whole reply."""

    def count(self, reply: Arrays) -> int:
        name, index = self.patients
        return int(reply[name][index].sum())


Parts = dict[str, Part]


def whole(*names: str) -> tuple[Cells, ...]:
    return tuple((name, ...) for name in names)


def without(reply: Arrays, parts: Mapping[str, Part], withheld: Iterable[str]) -> Arrays:
    """A copy in which the `withheld` parts are zero."""
    left = dict(reply)
    for part in withheld:
        for name, index in parts[part].content or whole(*reply):
            left[name] = left[name].copy()
            left[name][index] = 0
    return left
