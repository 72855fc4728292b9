"""Seconds per round with three sites over TLS on loopback: our runtime beside stock Flower.

Both send fresh random weights, get a different random update back from each site, and add those
up. Ours are masked, stored and recorded, as in a study. Nothing is trained.
Flower stores equal objects once, so an echo would flatter either.
"""

import argparse
import json
import os
import statistics
import sys
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import numpy as np
from harness import workplace
from stock import run_on_stock_flower, running

from glioma_client.site.home import Home
from glioma_client.site.join import join_study
from glioma_client.site.run import run_site
from glioma_common.address import Address
from glioma_common.arrays import zeros
from glioma_common.enrolment import Invite
from glioma_common.plan import Plan
from glioma_common.requests.base import Terms
from glioma_common.requests.training import TrainSliceCnn
from glioma_common.schema import read_json
from glioma_common.specs import SliceCnnSpec
from glioma_server.federation.attendance import Attendance
from glioma_server.federation.journal import Journal
from glioma_server.federation.link.link import open_link
from glioma_server.federation.post import Post
from glioma_server.federation.verb import Federation
from glioma_server.study.folder import StudyFolder
from glioma_server.study.roster import Roster
from support.commands import free_port, wait_until

SITES = ("a", "b", "c")
SIZES = {"empty": 0, "10 MB": 2_500_000}


def be_a_site(home):
    """The real site, with random numbers in place of training."""
    from glioma_client.site.handlers.table import HANDLERS

    def random_update(site, request, weights):
        reply = zeros(request.reply_layout(site.classes, weights))
        np.random.default_rng().random(dtype=np.float32, out=reply["update/weights"])
        return reply

    HANDLERS[TrainSliceCnn] = random_update
    run_site(Home(home), Home(home).membership())


def time_ours(work, rounds):

    plan, address = Plan(), Address("127.0.0.1", free_port())
    folder = StudyFolder.create(work / "ours", plan, address)
    spec = SliceCnnSpec(
        network="unused",
        sequences=("t1",),
        classes=3,
        width=4,
        size_px=16,
        outside_scale=1,
        tumour_context=True,
        vote="mean",
    )
    request = TrainSliceCnn(
        round=0, training=plan.slice_cnn.training, spec=spec, class_weights=(), sequence_dropout=0
    )
    (work / "data" / "patient").mkdir(parents=True)
    (work / "data" / "patient" / "unused.h5").touch()
    with ExitStack() as stack:
        link = stack.enter_context(open_link(folder, stack.enter_context(address.listen())))
        for site, invite in zip(SITES, Roster(folder).invite(SITES), strict=True):
            join_study(Home(work / site), read_json(Invite, invite), work / "data")
            stack.enter_context(running(sys.executable, __file__, "--site", work / site))
        wait_until(lambda: len(link.online()) == len(SITES))
        attendance = Attendance(
            Post(link.grid, link.nodes), folder.identity.study, plan.federation, SITES
        )
        terms = Terms.of(folder.identity.study, plan)
        federation = Federation(attendance, Journal(work / "sums"), terms, beginning="")

        def one_round(values):
            weights = np.random.default_rng().random(values, np.float32)
            federation.begin(os.urandom(8).hex())
            started = time.perf_counter()
            federation.sum(request, {"weights": weights})
            federation.settle()
            return time.perf_counter() - started

        one_round(0)
        return {name: [one_round(n) for _ in range(rounds)] for name, n in SIZES.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--site", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.site:
        return be_a_site(arguments.site)
    with workplace() as work, redirect_stdout(None):
        ours = time_ours(work, arguments.rounds)
        config = {"rounds": arguments.rounds, "sizes": json.dumps(SIZES)}
        stock = run_on_stock_flower(work, "stock_rounds", config, SITES)
    print(f"Median of {arguments.rounds} rounds with {len(SITES)} sites")
    for name in SIZES:
        own, peer = statistics.median(ours[name]), statistics.median(stock[name])
        print(f"{name:>6}: {own:.3f} s, stock Flower {peer:.2f} s, {peer / own:.1f} times as fast")
    return None


if __name__ == "__main__":
    main()
