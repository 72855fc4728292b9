"""The reply to any round of training."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from torch import nn

from glioma_client.cohort.patient import FEWEST_PATIENTS
from glioma_client.learning.loop import BatchLoss, probe, seed_for, train
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays, zeros
from glioma_common.groups import SHARED, group_of
from glioma_common.networks.table import weights_of
from glioma_common.requests.training import WORST_LOSS, Train
from glioma_common.tasks import Split
from glioma_common.terminal import say


@dataclass(frozen=True)
class Lesson:
    """What a network can learn from the patients of one split."""

    loss: BatchLoss
    examples: int
    groups_by_patient: Sequence[Iterable[str]]


def train_round(
    site: Site,
    request: Train,
    shared: Arrays,
    network: nn.Module,
    lesson_of: Callable[[Split], Lesson | None],
) -> Arrays:
    """Judge the `shared` weights, train from them, and weight each change by its patients."""
    reply = zeros(request.reply_layout(site.classes, shared))
    seed = seed_for(site.terms.seed, site.membership.site, type(request).__name__)
    if (check := lesson_of("validation")) and check.examples:
        loss = probe(network, check.loss, check.examples, request.training.batch_size, seed=seed)
        reply["validation/patients"] += len(check.groups_by_patient)
        # NaN too is the worst: that is the coordinator's cue to go back.
        reply["validation/loss"] += min(WORST_LOSS, loss) * reply["validation/patients"]
    if request.round >= request.training.rounds or not (lesson := lesson_of("train")):
        return reply
    patients = Counter(group for groups in lesson.groups_by_patient for group in (SHARED, *groups))
    # What a single patient teaches a network can be turned back into that patient's data.
    if patients[SHARED] < FEWEST_PATIENTS:
        return reply
    seed = seed_for(site.terms.seed, site.membership.site, type(request).__name__, request.round)
    loss = train(
        network,
        lesson.loss,
        lesson.examples,
        request.training,
        round_index=request.round,
        seed=seed,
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
