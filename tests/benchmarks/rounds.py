"""Seconds per round with three sites over TLS on loopback: our runtime beside stock Flower.

Both send fresh random weights, get a different random update back from each site, and add those
up. Ours are masked, stored and recorded, as in a study. Nothing is trained.
 Flower stores equal objects once, so an echo would flatter either.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path

import numpy as np
import psutil
import tomli_w

from glioma_common.address import Address
from glioma_common.offline import keep_flower_offline
from glioma_common.plan import Plan
from glioma_server.study.folder import StudyFolder

SITES = ("a", "b", "c")
SIZES = {"empty": 0, "10 MB": 2_500_000}
BIN = Path(sys.executable).parent


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return Address(*listener.getsockname())


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("A process did not start.")
        time.sleep(0.1)


@contextmanager
def running(*words):
    process = subprocess.Popen(
        [*map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
    )
    try:
        yield
    finally:
        for each in [process, *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.send_signal(signal.SIGKILL)
        process.wait()


def be_a_site(home):
    """The real site, with random numbers in place of training."""
    from glioma_client.site.handlers.table import HANDLERS
    from glioma_client.site.home import Home
    from glioma_client.site.run import run_site
    from glioma_common.arrays import zeros
    from glioma_common.requests.training import TrainSliceCnn

    def random_update(site, request, weights):
        reply = zeros(request.reply_layout(site.classes, weights))
        np.random.default_rng().random(dtype=np.float32, out=reply["update/weights"])
        return reply

    HANDLERS[TrainSliceCnn] = random_update
    run_site(Home(home), Home(home).membership())


def time_ours(work, rounds):
    from glioma_client.site.home import Home
    from glioma_client.site.join import join_study
    from glioma_common.enrolment import Invite
    from glioma_common.requests.base import Terms
    from glioma_common.requests.training import TrainSliceCnn
    from glioma_common.schema import read_json
    from glioma_common.specs import SliceCnnSpec
    from glioma_server.federation.attendance import Attendance
    from glioma_server.federation.journal import Journal
    from glioma_server.federation.link.link import open_link
    from glioma_server.federation.post import Post
    from glioma_server.federation.verb import Federation
    from glioma_server.study.roster import Roster

    plan, address = Plan(), free_address()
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


def write_stock_app(app, out, rounds):
    app.mkdir()
    shutil.copy(Path(__file__).with_name("stock_app.py"), app)
    settings = {
        "publisher": "benchmark",
        "components": {"serverapp": "stock_app:server", "clientapp": "stock_app:client"},
        "config": {
            "sites": len(SITES),
            "rounds": rounds,
            "sizes": json.dumps(SIZES),
            "out": str(out),
        },
    }
    project = {"name": "stock", "version": "1.0.0", "description": "", "dependencies": []}
    (app / "pyproject.toml").write_text(
        tomli_w.dumps({"project": project, "tool": {"flwr": {"app": settings}}})
    )


def accepts(address):
    with socket.socket() as probe:
        return probe.connect_ex((address.host, address.port)) == 0


def time_stock(work, rounds):
    address, out, app = free_address(), work / "stock.json", work / "app"
    tls = StudyFolder.create(work / "stock", Plan(), address).tls
    write_stock_app(app, out, rounds)
    connection = {"address": str(address), "root-certificates": str(tls / "ca.crt")}
    (home := Path(os.environ["FLWR_HOME"])).mkdir(exist_ok=True)
    (home / "config.toml").write_text(
        tomli_w.dumps({"superlink": {"default": "bench", "bench": connection}})
    )
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    link = [f"--ssl-ca-certfile={tls}/ca.crt", f"--ssl-certfile={tls}/server.crt"]
    link += [f"--ssl-keyfile={tls}/server.key", f"--host={address.host}", f"--port={address.port}"]
    with ExitStack() as stack:
        stack.enter_context(running("flower-superlink", *link))
        wait_until(lambda: accepts(address))
        for _ in SITES:
            node = [f"--superlink={address}", f"--root-certificates={tls}/ca.crt"]
            node += ["--host=127.0.0.1", f"--port={free_address().port}"]
            stack.enter_context(running("flower-supernode", *node))
        done = subprocess.run(
            ["flwr", "run", app, "bench", "--stream"], capture_output=True, text=True, timeout=900
        )
    if not out.exists():
        sys.exit(f"The stock run failed:\n{done.stdout}{done.stderr}")
    return json.loads(out.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--site", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.site:
        return be_a_site(arguments.site)
    os.environ["no_proxy"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as work, redirect_stdout(None):
        keep_flower_offline(Path(work))
        ours = time_ours(Path(work), arguments.rounds)
        stock = time_stock(Path(work), arguments.rounds)
    print(f"Median of {arguments.rounds} rounds with {len(SITES)} sites")
    for name in SIZES:
        own, peer = statistics.median(ours[name]), statistics.median(stock[name])
        print(f"{name:>6}: {own:.3f} s, stock Flower {peer:.2f} s, {peer / own:.1f} times as fast")
    return None


if __name__ == "__main__":
    main()
