"""Federated training of any network, with a checkpoint after each round."""

import math
from typing import TYPE_CHECKING

import numpy as np

from glioma_common.arrays import Arrays, prefixed, under
from glioma_common.checkpoints import load_checkpoint, save_checkpoint
from glioma_common.groups import group_of
from glioma_common.plan import Training
from glioma_common.requests import Train
from glioma_common.schema import Stored
from glioma_common.terminal import say
from glioma_server.federation.update_rules import UpdateRule, update_rule
from glioma_server.federation.verb import Federation
from glioma_server.stages.skip import SkipStage
from glioma_server.study.state import Study

if TYPE_CHECKING:
    from glioma_common.networks.table import Spec

_MOST_EPOCHS = 5


class _Rounds(Stored):
    losses: list[float]


def enough_epochs(training: Training, examples: int, wanted: int, stretch: float = 1) -> Training:
    """A small cohort gets more passes per round, so that it still takes enough steps."""
    epochs = training.epochs or min(math.ceil(wanted / examples), _MOST_EPOCHS)
    return training.model_copy(update={"epochs": round(epochs * stretch)})


def starting_weights(study: Study, part: str, spec: "Spec") -> Arrays:
    """Random ones, but those of the earlier model wherever they fit and mean the same."""
    # Late, so that the coordinator is quick to start.
    from glioma_common.networks.table import initial_weights

    weights, earlier = initial_weights(spec, study.plan.seed), study.earlier
    if not earlier or getattr(getattr(earlier.manifest, part), "network", None) != spec.network:
        return weights
    fitting = {
        name: array
        for name, array in under(part, earlier.arrays).items()
        if name in weights and array.shape == weights[name].shape
    }
    if part != "segmenter" and earlier.manifest.task != study.plan.task:
        classes = len(study.plan.task.classes)
        fitting = {name: array for name, array in fitting.items() if classes not in array.shape}
    say(f"  {part}: {len(fitting)} of {len(weights)} arrays start from the earlier model's")
    return weights | fitting


def train_in_rounds(
    study: Study, federation: Federation, name: str, request: Train, weights: Arrays
) -> Arrays:
    """Repeat `request` from `weights`, or from where the training called `name` had got to."""
    rule = update_rule(request.training.update_rule)
    checkpoint = study.checkpoints / f"{name}.rounds"
    losses: list[float] = []
    memory: Arrays = {}
    if saved := load_checkpoint(checkpoint, _Rounds):
        losses, arrays = saved[0].losses, saved[1]
        weights, memory = under("weights", arrays), under("memory", arrays)
        say(f"  resuming after round {len(losses)}")
    for index in study.board.rounds(name, len(losses), request.training.rounds):
        total = federation.sum(request.model_copy(update={"round": index}), weights)
        if not total["patients"]:
            raise SkipStage("no site has enough patients to train on")
        weights, memory = apply_update(weights, memory, total, rule)
        losses.append(float(total["loss"] / total["patients"]))
        arrays = prefixed("weights", weights) | prefixed("memory", memory)
        save_checkpoint(checkpoint, _Rounds(losses=losses), arrays)
    study.record.losses[name] = losses
    say(f"  {name}: loss from {losses[0]:.3f} to {losses[-1]:.3f} in {len(losses)} rounds")
    return weights


def apply_update(
    weights: Arrays, memory: Arrays, total: Arrays, rule: UpdateRule
) -> tuple[Arrays, Arrays]:
    """Each parameter moves by the mean update of the patients in its group."""
    moved, remembered = {}, {}
    for name, before in weights.items():
        mean = total[f"update/{name}"] / max(int(total[f"patients/{group_of(name)}"]), 1)
        step, kept = rule(mean, memory.get(name))
        moved[name] = np.asarray(before + step, np.float32)
        if kept is not None:
            remembered[name] = kept
    return moved, remembered
