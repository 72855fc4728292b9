"""Federated training of any network, with a checkpoint after each round."""

import numpy as np

from glioma_common.arrays import Arrays, prefixed, under
from glioma_common.groups import group_of
from glioma_common.requests import Train
from glioma_common.schema import Stored
from glioma_common.terminal import progress, say
from glioma_server.federation.update_rules import UpdateRule, update_rule
from glioma_server.federation.verb import Federation
from glioma_server.stages.skip import SkipStage
from glioma_server.study.checkpoints import load_checkpoint, save_checkpoint
from glioma_server.study.state import Study


class _Rounds(Stored):
    losses: list[float]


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
    for index in progress(range(len(losses), request.training.rounds), f"  {name}"):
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
