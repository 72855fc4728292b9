"""A federation inside the test's process: the real stages, verb and sites, without the network."""

import csv
import uuid

from flwr.app import Context, RecordDict
from flwr.supercore.task_identity import TaskIdentity

from glioma_client.cohort.folder import read_cohort
from glioma_client.cohort.intake import Intake
from glioma_client.cohort.patient import Patient
from glioma_client.predict.predictor import Predictor
from glioma_client.site.app import SiteApp
from glioma_client.site.home import Membership
from glioma_common.enrolment import Coordinator
from glioma_common.presets import new_plan
from glioma_common.requests import Terms
from glioma_server.federation.verb import Federation
from glioma_server.simulation import design
from glioma_server.simulation.trial import Trial
from glioma_server.stages.order import STAGES, run_stages
from glioma_server.study.state import Study

COORDINATOR = Coordinator(study="test", address="127.0.0.1:1", ca="")
TINY = {
    "fusion": {"threshold": 0.6},
    "only": ["slice_cnn", "descriptors", "prototypes"],
    "segmenter": {"width": 4, "voxel_mm": 8, "training": {"rounds": 2, "epochs": 1}},
    "volume_cnn": {"training": {"rounds": 2}},
    "patches": {"per_slide": 24},
    "encoder": {"training_patches": 4, "training": {"rounds": 2}},
    "projection": {"training": {"rounds": 2}},
    "attention": {"training": {"rounds": 3}},
    "slices": {"count": 2},
    "slice_cnn": {"width": 4, "size_px": 16, "training": {"rounds": 3, "epochs": 1}},
    "gan": {"width": 4, "training": {"rounds": 3, "epochs": 1}},
    "refinement": {
        "keep": "always",
        "pretraining": {"rounds": 1, "epochs": 1},
        "training": {"rounds": 2, "epochs": 1},
    },
}


def tiny_plan(**changes):
    return new_plan({"preset": "quick"} | TINY | changes)


def terms_for(plan):
    return Terms.of("test", plan)


def verdict_of(model, case):
    return Predictor(model).judge(Patient(case, Intake.of(model)))


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


class LocalGrid:
    """Calls each node's app at once. `sent` and `received` keep every message."""

    def __init__(self, apps):
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
        self.apps = dict(enumerate(apps, start=10))
        self.sent, self.received = [], {}

    def push_messages(self, messages):
        for message in messages:
            message.metadata.__dict__["_message_id"] = name = uuid.uuid4().hex
            node = message.metadata.dst_node_id
            self.sent.append(message)
            self.received[name] = self.apps[node](message, Context(1, node, {}, RecordDict(), {}))
            yield name

    def pull_messages(self, message_ids):
        return [self.received[name] for name in message_ids]


def federation_of(apps, plan):
    grid = LocalGrid(apps.values())
    return Federation(grid, dict(zip(apps, grid.apps, strict=True)), terms_for(plan)), grid


class LocalStudy:
    def __init__(
        self, folder, data, plan, *, hospitals=None, splits=None, hidden=frozenset(), earlier=None
    ):
        self.folder, self.plan, self.earlier = folder, plan, earlier
        self.hospitals = hospitals or design.hospitals_by(read_cohort(data, plan.task), "site")
        self.splits = splits or design.single_split(self.hospitals, plan)
        self.trial = Trial(folder, plan, data, self.hospitals, self.splits, folder, hidden)
        self.trial.stock()
        self.sites = self.trial.sites()
        self.restart()

    def restart(self):
        """As if every process had been started anew."""
        self.apps = {
            name: SiteApp(
                site.home,
                Membership(coordinator=COORDINATOR, site=name, task=self.plan.task, data=site.data),
            )
            for name, site in self.sites.items()
        }
        self.federation, self.grid = federation_of(self.apps, self.plan)
        checkpoints = self.folder / "checkpoints"
        self.study = Study.load(checkpoints) or Study.begin(checkpoints, self.plan)
        self.study.start_from(self.earlier)

    def run(self, stages=STAGES):
        run_stages(self.study, self.federation, stages)
        return self.study

    def cases(self, split):
        everyone = [case for cases in self.hospitals.values() for case in cases]
        return [c for c in everyone if self.splits[c.id] == split and c.entry.label is not None]
