"""What this process has to work with."""

import os


def usable_cores() -> int:
    """A container or a job scheduler may grant fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
