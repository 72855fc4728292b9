"""Cutting a partly frozen network in two, so that the frozen half's output can be cached."""

from contextlib import suppress

import torch
from timm.models import get_notrace_functions
from torch import Tensor, fx, nn


def run_part(network: nn.Module, x: Tensor, part: fx.Graph | None = None) -> Tensor:
    # The interpreter looks layers up as it goes, so a graph follows the network to any device.
    output: Tensor = network(x) if part is None else fx.Interpreter(network, graph=part).run(x)
    return output


def checked_halves(network: nn.Module, size_px: int) -> tuple[fx.Graph, fx.Graph] | None:
    """The trunk and the tail, if one patch's cached output reproduces the uncut network's."""
    probe = torch.randn(2, 3, size_px, size_px, generator=torch.Generator().manual_seed(0))
    # Tracing can fail in any way. The network then stays whole, which only costs time.
    with suppress(Exception), torch.no_grad():
        trunk, tail = _halves(network)
        cached = run_part(network, probe, trunk)
        whole, cut = run_part(network, probe[1:]), run_part(network, cached[1:], tail)
        if cut.shape == whole.shape and (cut - whole).norm() <= 1e-3 * whole.norm():
            return trunk, tail
    return None


def _halves(network: nn.Module) -> tuple[fx.Graph, fx.Graph]:
    """Cut at the last value, ahead of all that trains, from which alone the output follows."""
    untraceable = get_notrace_functions()  # type: ignore[no-untyped-call]
    tracer = _BoundaryTracer(autowrap_functions=tuple(untraceable))
    # The wrapper leaves optional arguments of `forward` at their defaults.
    pixels, *nodes, output = tracer.trace(nn.Sequential(network)).nodes
    for node in nodes:
        if node.op in ("call_module", "get_attr"):
            node.target = node.target.removeprefix("0.")
    trained = [f"{name}." for name, p in network.named_parameters() if p.requires_grad]
    first = next(
        i for i, node in enumerate(nodes) if any(n.startswith(f"{node.target}.") for n in trained)
    )
    features = output.args[0]
    cut = next(node for node in nodes[:first][::-1] if pixels not in _needed(node, features))
    return _between(pixels, cut), _between(cut, features)


def _needed(start: fx.Node, end: fx.Node) -> list[fx.Node]:
    """The nodes that compute `end` once `start` is known, in order."""
    needed = {end}
    for node in reversed(end.graph.nodes):
        if node in needed and node is not start:
            needed.update(node.all_input_nodes)
    return [node for node in end.graph.nodes if node in needed and node is not start]


def _between(start: fx.Node, end: fx.Node) -> fx.Graph:
    graph = fx.Graph()
    copies = {start: graph.placeholder("x")}
    for node in _needed(start, end):
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(copies[end])
    return graph


class _BoundaryTracer(fx.Tracer):
    """Looks only into modules that are partly frozen, so most of the code need not be traceable."""

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return len({parameter.requires_grad for parameter in m.parameters()}) < 2
