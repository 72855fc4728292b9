"""Errors that a user reads. Each says what was found and what to do."""


class GliomaError(Exception):
    """A failed run or unusable data."""

    exit_code = 1


class UsageError(GliomaError):
    """A command that was called wrongly."""

    exit_code = 2
