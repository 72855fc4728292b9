"""The names in a plan, checked before any site is kept waiting."""

from glioma_common.model import GanSpec, SliceCnnSpec
from glioma_common.plan import Plan
from glioma_server.federation.update_rules import update_rule


def check_names(plan: Plan) -> None:
    refinement = plan.refinement
    for training in (
        plan.slice_cnn.training,
        plan.gan.training,
        refinement.pretraining,
        refinement.training,
    ):
        update_rule(training.update_rule)
    # The table loads torch, which a study of slide features alone never needs.
    if (plan.slice_cnn.network, plan.gan.network) != (Plan().slice_cnn.network, Plan().gan.network):
        from glioma_common.networks.table import network_named

        network_named(SliceCnnSpec, plan.slice_cnn.network)
        network_named(GanSpec, plan.gan.network)
