"""Groups of parameters, each averaged over only the patients who trained it."""

SHARED = "shared"


def group_of(parameter: str) -> str:
    """`parts.t2.0.weight` is in the group `t2`. Whatever lies outside `parts` is shared."""
    first, *rest = parameter.split(".")
    return rest[0] if first == "parts" else SHARED
