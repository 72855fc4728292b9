"""The installed version, and which other versions it can federate with."""

from importlib.metadata import version

VERSION = version("glioma-federation")


def compatible(one: str, other: str) -> bool:
    """Messages change only between minor versions, so 1.2.0 works with 1.2.7."""
    return one.split(".")[:2] == other.split(".")[:2]


def mismatch(*, coordinator: str, site: str) -> str:
    return (
        f"The coordinator runs glioma-federation {coordinator} and this site runs {site}, "
        f"which cannot work together. Install {coordinator} at the site."
    )
