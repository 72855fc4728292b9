"""Federated training of any network, with a checkpoint after each round."""

import math
from typing import TYPE_CHECKING

import numpy as np
from pydantic import ConfigDict

from glioma_common.arrays import Arrays, prefixed, under
from glioma_common.checkpoints import load_checkpoint, save_checkpoint
from glioma_common.groups import group_of
from glioma_common.plan import Training
from glioma_common.requests.training import Train
from glioma_common.schema import Stored
from glioma_common.terminal import say
from glioma_server.federation.exchange import NoQuorumLeftError
from glioma_server.federation.update_rules import UpdateRule, update_rule
from glioma_server.federation.verb import BadSumError, Federation, WithheldError
from glioma_server.stages.skip import SkipStage
from glioma_server.study.state import Study

if TYPE_CHECKING:
    from glioma_common.networks.table import Spec

_MOST_EPOCHS = 5
# Far beyond the noise of a few validation patients: this is to catch ruin, not to stop early.
_RUIN_FACTOR, _RUIN_MARGIN = 2, 0.5


class _Rounds(Stored):
    model_config = ConfigDict(frozen=False)

    asked: int = 0
    losses: list[float] = []
    validation: float | None = None
    """The loss of the last weights that were accepted."""
    rolled_back: int = 0
    unchecked: bool = False
    """Whether the weights have moved since the last that were accepted."""
    sites: set[str] = set()
    absences: dict[str, str] = {}
    withheld: dict[str, str] = {}

    def is_ruin(self, total: Arrays) -> bool:
        now = _validation_loss(total)
        if now is None or self.validation is None:
            return False
        return now > _RUIN_FACTOR * self.validation + _RUIN_MARGIN

    def accept(self, total: Arrays) -> None:
        self.validation, self.unchecked = _validation_loss(total), True
        self.losses.append(float(total["loss"] / total["patients"]))


def _validation_loss(total: Arrays) -> float | None:
    patients = total["validation/patients"]
    return float(total["validation/loss"] / patients) if patients else None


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
    if hasattr(spec, "classes") and earlier.manifest.task != study.plan.task:
        # What belongs to the classes is what changes its shape with their number.
        other = initial_weights(spec.model_copy(update={"classes": spec.classes + 1}), 0)
        fitting = {name: a for name, a in fitting.items() if a.shape == other[name].shape}
    say(f"  {part}: {len(fitting)} of {len(weights)} arrays start from the earlier model's")
    return weights | fitting


def train_in_rounds(
    study: Study, federation: Federation, name: str, request: Train, weights: Arrays
) -> Arrays:
    """Repeat `request` from `weights`, or from where the training called `name` had got to."""
    rule = update_rule(request.training.update_rule)
    checkpoint = study.checkpoints / f"{name}.rounds"
    memory: Arrays = {}
    done, earlier, minutes = _Rounds(), weights, federation.minutes
    if saved := load_checkpoint(checkpoint, _Rounds):
        done, arrays = saved
        weights, earlier, memory = (under(key, arrays) for key in ("weights", "earlier", "memory"))
        minutes.sites |= done.sites
        minutes.absences |= done.absences
        minutes.withheld |= done.withheld
        federation.attendance.members |= done.sites & federation.attendance.post.nodes().keys()
        say(f"  resuming after round {done.asked}")
    # The weights of the last round are checked in one more, which trains nothing.
    for index in study.board.rounds(name, done.asked, request.training.rounds, extra=1):
        total: Arrays | None = None
        try:
            total = federation.sum(request.model_copy(update={"round": index}), weights)
        except BadSumError as error:
            say(f"  round {index + 1} is dropped. {error}")
        except (WithheldError, NoQuorumLeftError) as error:
            # Weights that no site can train from may be the last round's fault.
            if not done.unchecked and isinstance(error, NoQuorumLeftError):
                raise
            if not done.unchecked:
                if not done.losses:
                    raise SkipStage(str(error)) from None
                study.record.skipped[f"{name}: its rounds from {index + 1}"] = str(error)
                break
        if total and not index and not total["patients"]:
            raise SkipStage("no site has enough patients to train on")
        if done.unchecked and (not total or done.is_ruin(total)):
            say(f"  round {index} ruined the validation loss or the next round, and is rolled back")
            weights, memory = earlier, {}
            done.rolled_back, done.unchecked = done.rolled_back + 1, False
        elif total and total["patients"]:
            done.accept(total)
            earlier, (weights, memory) = weights, apply_update(weights, memory, total, rule)
        done.asked, done.sites = index + 1, minutes.sites
        done.absences, done.withheld = minutes.absences, minutes.withheld
        kept = prefixed("weights", weights) | prefixed("earlier", earlier)
        save_checkpoint(checkpoint, done, kept | prefixed("memory", memory))
        federation.settle_last()
    if not (losses := done.losses):
        raise SkipStage("no round gave a usable sum")
    study.record.losses[name] = losses
    if done.rolled_back:
        study.conclude(
            f"{name}: its rounds", f"rolled back {done.rolled_back} that ruined the model"
        )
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
