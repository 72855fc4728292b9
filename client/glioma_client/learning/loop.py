"""The one training loop. A network brings only its loss on a batch of examples."""

import hashlib
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from glioma_client.learning.hardware import best_hardware
from glioma_common.plan import Training

BatchLoss = Callable[[Tensor], Tensor]
"""From the indices of some examples to their mean loss."""

_BATCHES_PROBED = 2


def seed_for(*parts: object) -> int:
    """A seed of its own for each study seed, site, stage and round, the same on every run."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])


def train(
    network: nn.Module,
    batch_loss: BatchLoss,
    examples: int,
    training: Training,
    *,
    round_index: int,
    seed: int,
) -> float:
    """Train `network` in place for one round, and return its mean loss."""
    hardware = best_hardware()
    hardware.place(network)
    network.train()
    torch.manual_seed(seed)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    shared = [parameter.detach().clone() for parameter in parameters if training.proximal_mu]
    optimiser = _optimiser(parameters, training, learning_rate(training, round_index))
    losses = []
    for _ in range(training.epochs or 1):
        # Even batches: a last one of one example would take a full step on it.
        for batch in torch.randperm(examples).tensor_split(-(-examples // training.batch_size)):
            optimiser.zero_grad()
            with hardware.precision():
                loss = batch_loss(batch)
            loss.backward()
            if training.proximal_mu:
                _pull_towards(parameters, shared, training.proximal_mu)
            if training.clip_norm:
                nn.utils.clip_grad_norm_(parameters, training.clip_norm, foreach=True)
            optimiser.step()
            losses.append(loss.detach())
    return float(torch.stack(losses).mean())


@torch.no_grad()
def probe(
    network: nn.Module, batch_loss: BatchLoss, examples: int, batch_size: int, *, seed: int
) -> float:
    """The mean loss on a few batches, the same in every round."""
    hardware = best_hardware()
    hardware.place(network)
    network.eval()
    torch.manual_seed(seed)
    batches = torch.randperm(examples).split(batch_size)[:_BATCHES_PROBED]
    with hardware.precision():
        return float(sum(batch_loss(b) * len(b) for b in batches) / sum(map(len, batches)))


def weighted_entropy(
    logits: Tensor, labels: Tensor, class_weights: Sequence[float], shares: Tensor | float = 1
) -> Tensor:
    """Not divided by the batch's weights, so that a site's mix of classes does not rescale it."""
    weights = torch.tensor(class_weights, device=logits.device)[labels] * shares
    return (nn.functional.cross_entropy(logits, labels, reduction="none") * weights).mean()


def learning_rate(training: Training, round_index: int) -> float:
    if training.schedule == "cosine":
        return training.learning_rate * (1 + math.cos(math.pi * round_index / training.rounds)) / 2
    steps = [(0, training.learning_rate), *training.schedule]
    return max(step for step in steps if step[0] <= round_index)[1]


def _optimiser(
    parameters: list[nn.Parameter], training: Training, rate: float
) -> torch.optim.Optimizer:
    decay = training.weight_decay
    match training.optimiser:
        case "sgd":
            sgd = torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=decay, fused=True)
            # Fused, it starts these only in its first step, which a rare sequence's stream misses.
            sgd.state.update({p: {"momentum_buffer": torch.zeros_like(p)} for p in parameters})
            return sgd
        case "adamw":
            return torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
        case "adagrad":
            return torch.optim.Adagrad(parameters, rate, weight_decay=decay, foreach=True)


def _pull_towards(parameters: list[nn.Parameter], shared: list[Tensor], mu: float) -> None:
    """FedProx: the gradient of mu/2 |w - shared|^2."""
    for parameter, anchor in zip(parameters, shared, strict=True):
        if parameter.grad is not None:
            parameter.grad.add_(parameter.detach() - anchor, alpha=mu)
