"""The peer in rounds.py: the same exchange as a plain Flower app, for the stock runtime."""

import json
import time
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

client = ClientApp()
server = ServerApp()


@client.train()
def train(message, context):
    (weights,) = message.content["weights"].to_numpy_ndarrays()
    update = np.random.default_rng().random(weights.shape, np.float32)
    return Message(RecordDict({"update": ArrayRecord([update])}), reply_to=message)


@server.main()
def main(grid, context):
    config = context.run_config
    while len(nodes := list(grid.get_node_ids())) < config["sites"]:
        time.sleep(0.2)

    def one_round(values):
        weights = np.random.default_rng().random(values, np.float32)
        started = time.perf_counter()
        content = RecordDict({"weights": ArrayRecord([weights])})
        replies = list(grid.send_and_receive([Message(content, node, "train") for node in nodes]))
        assert len(replies) == len(nodes)
        sum(reply.content["update"].to_numpy_ndarrays()[0] for reply in replies)
        return time.perf_counter() - started

    one_round(0)
    sizes = json.loads(config["sizes"])
    seconds = {name: [one_round(n) for _ in range(config["rounds"])] for name, n in sizes.items()}
    Path(config["out"]).write_text(json.dumps(seconds))
