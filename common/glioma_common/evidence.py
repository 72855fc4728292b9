"""When validation patients may overrule a default. There are few, and tuning on them does harm."""

from collections.abc import Sequence

from glioma_common.arrays import Array

FEWEST_PER_CLASS = 10


def too_few(patients_per_class: Array, classes: Sequence[str], which: str) -> str | None:
    """Why `which` patients cannot overrule a default, if they cannot."""
    rarest = int(patients_per_class.argmin())
    if (found := int(patients_per_class[rarest])) >= FEWEST_PER_CLASS:
        return None
    return f"{classes[rarest]} has {found} {which} patients, and a change needs {FEWEST_PER_CLASS}"
