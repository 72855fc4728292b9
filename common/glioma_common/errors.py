"""Errors that a user reads. Each says what was found and what to do."""


class GliomaError(Exception):
    """A failed run or unusable data."""

    exit_code = 1


class UsageError(GliomaError):
    """A command that was called wrongly."""

    exit_code = 2


class WriteError(GliomaError):
    """A full or read-only disk. It must stop a run, and never pass for a patient's bad file."""
