"""The reply to any round of training."""

from collections import Counter
from collections.abc import Iterable

from torch import nn

from glioma_client.cohort.patient import FEWEST_PATIENTS
from glioma_client.learning.loop import BatchLoss, seed_for, train
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays, zeros
from glioma_common.groups import SHARED, group_of
from glioma_common.networks.table import weights_of
from glioma_common.requests import Train
from glioma_common.terminal import say


def train_round(
    site: Site,
    request: Train,
    shared: Arrays,
    network: nn.Module,
    batch_loss: BatchLoss,
    *,
    examples: int,
    groups_by_patient: Iterable[Iterable[str]],
) -> Arrays:
    """Train from the `shared` weights, and weight each change by the patients behind it."""
    reply = zeros(request.reply_layout(site.classes, shared))
    patients = Counter(group for groups in groups_by_patient for group in (SHARED, *groups))
    # What a single patient teaches a network can be turned back into that patient's data.
    if patients[SHARED] < FEWEST_PATIENTS:
        return reply
    seed = seed_for(site.terms.seed, site.membership.site, type(request).__name__, request.round)
    loss = train(
        network, batch_loss, examples, request.training, round_index=request.round, seed=seed
    )
    say(f"Round {request.round + 1} of {request.training.rounds}: loss {loss:.3f}")
    reply["loss"] += loss * patients[SHARED]
    reply["patients"] += patients[SHARED]
    trained = weights_of(network, shared)
    for name, before in shared.items():
        if (behind := patients[group_of(name)]) >= FEWEST_PATIENTS:
            reply[f"update/{name}"][...] = (trained[name] - before) * behind
            reply[f"patients/{group_of(name)}"][...] = behind
    return reply
