"""How the sites' mean update moves the shared weights, by name.

A rule sees only the mean. One that needs single sites' updates, such as the median, cannot run.
"""

from collections.abc import Callable

from glioma_common.arrays import Array
from glioma_common.errors import GliomaError

UpdateRule = Callable[[Array, Array | None], tuple[Array, Array | None]]
"""From one parameter's mean update and the rule's memory of it, to its step and new memory."""

_MOMENTUM = 0.5


def fedavg(update: Array, memory: Array | None) -> tuple[Array, Array | None]:
    return update, None


def fedavgm(update: Array, memory: Array | None) -> tuple[Array, Array | None]:
    """FedAvg with momentum at the coordinator."""
    velocity = update if memory is None else _MOMENTUM * memory + update
    return velocity, velocity


UPDATE_RULES: dict[str, UpdateRule] = {"fedavg": fedavg, "fedavgm": fedavgm}


def update_rule(name: str) -> UpdateRule:
    if name not in UPDATE_RULES:
        raise GliomaError(
            f"No update rule is named {name!r}. Choose {' or '.join(UPDATE_RULES)}. "
            "For FedProx, set proximal_mu."
        )
    return UPDATE_RULES[name]
