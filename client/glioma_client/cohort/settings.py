"""site.toml: how a site's own data is laid out and coded."""

from pathlib import Path

from glioma_client.mri.masks import MaskScheme
from glioma_common.schema import Strict, read_toml, validate

SETTINGS_FILE = "site.toml"


class SiteSettings(Strict):
    encoder: str | None = None
    """The encoder that made the feature files, where they do not say so themselves."""
    mask_scheme: MaskScheme | None = None
    """What a mask's values mean, where they run from 1 to 3."""


def read_settings(data: Path) -> SiteSettings:
    path = data / SETTINGS_FILE
    return validate(SiteSettings, read_toml(path), path) if path.exists() else SiteSettings()
