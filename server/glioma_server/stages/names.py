"""The names in a plan, checked before any site is kept waiting."""

from glioma_common.plan import Plan, Training
from glioma_common.schema import Strict
from glioma_common.specs import BagSpec, GanSpec, SegmenterSpec, SliceCnnSpec, VolumeCnnSpec
from glioma_server.federation.update_rules import update_rule


def check_names(plan: Plan) -> None:
    for _, section in plan:
        for _, setting in section if isinstance(section, Strict) else ():
            if isinstance(setting, Training):
                update_rule(setting.update_rule)
    for part, kind in (
        ("segmenter", SegmenterSpec),
        ("slice_cnn", SliceCnnSpec),
        ("gan", GanSpec),
        ("volume_cnn", VolumeCnnSpec),
        ("projection", BagSpec),
        ("attention", BagSpec),
    ):
        if (name := getattr(plan, part).network) != getattr(Plan(), part).network:
            # The table loads torch, which takes seconds.
            from glioma_common.networks.table import network_named

            network_named(kind, name)
