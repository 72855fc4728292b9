"""Flower's telemetry, update check and run-time installs are on unless these are set."""

import os
from pathlib import Path


def keep_flower_offline(folder: Path) -> None:
    """Call before `flwr` is imported: it reads some of these once, at import."""
    os.environ.update(
        FLWR_TELEMETRY_ENABLED="0",
        FLWR_DISABLE_UPDATE_CHECK="1",
        FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
        FLWR_HOME=str(folder.absolute() / "flower"),
    )
    os.environ.setdefault("FLWR_LOG_LEVEL", "CRITICAL")
