"""The peer in study.py: our stages and our site, as an app for the stock runtime."""

import json
import time
from contextlib import ExitStack
from pathlib import Path

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

client = ClientApp()
server = ServerApp()


@client.query("name")
def name(message, context):
    return Message(RecordDict({"site": ConfigRecord(context.node_config)}), reply_to=message)


@client.query()
def answer(message, context):
    """The stock node starts a process for each message, so each loads only what it needs."""
    from glioma_client.site.app import SiteApp
    from glioma_client.site.home import Home
    from glioma_common import wire
    from glioma_common.messages import Ask, Call

    home = Home(Path(context.run_config["homes"], context.node_config["site"], "home"))
    with ExitStack() as patches:
        if isinstance(call := wire.head_of(message.content, Call).message, Ask):
            from eager import eager_fp32, plain_encoder

            patches.enter_context(eager_fp32())
            if call.order.occasion.startswith("slide_encoder"):
                patches.enter_context(plain_encoder())
        return SiteApp(home, home.membership())(message, context)


class StockGrid:
    def __init__(self, grid):
        self.push_messages, self._grid = grid.push_messages, grid

    def pull_messages(self, message_ids):
        # About as often as Flower's own `send_and_receive` asks for three replies.
        time.sleep(0.03)
        return self._grid.pull_messages(message_ids) if message_ids else []

    def withdraw(self, message_id):
        pass


@server.main()
def main(grid, context):
    from glioma_common.requests.base import Terms
    from glioma_server.federation import masked_sum
    from glioma_server.federation.attendance import Attendance
    from glioma_server.federation.journal import Journal
    from glioma_server.federation.post import Post
    from glioma_server.federation.verb import Federation
    from glioma_server.report.results import results_of
    from glioma_server.stages.order import STAGES, run_stages
    from glioma_server.study.folder import StudyFolder
    from glioma_server.study.resuming import resume

    config = context.run_config
    while len(ids := list(grid.get_node_ids())) < config["sites"]:
        time.sleep(0.2)
    replies = grid.send_and_receive([Message(RecordDict(), node, "query.name") for node in ids])
    nodes = {reply.content["site"]["site"]: reply.metadata.src_node_id for reply in replies}
    # A stock Grid cannot withdraw a message, so a slower site's seeds are waited for.
    masked_sum.SECONDS_FOR_OTHER_SEEDS = 600

    started, folder = time.perf_counter(), StudyFolder.open(Path(config["study"]))
    study, name = resume(folder), folder.identity.study
    attendance = Attendance(
        Post(StockGrid(grid), lambda: nodes), name, study.plan.federation, nodes
    )
    journal, terms = Journal(folder.checkpoints / "sums"), Terms.of(name, study.plan)
    run_stages(study, Federation(attendance, journal, terms, study.record.beginning), STAGES)
    results = results_of([study]) | {"seconds": time.perf_counter() - started}
    Path(config["out"]).write_text(json.dumps(results))
