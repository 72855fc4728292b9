"""200 rounds on synthetic data, through a proxy with 100 ms of delay and an outage of 2 minutes.

Prints the memory and the disk use of the coordinator and of a site as the rounds go by.
"""

import os

import psutil

os.environ["OMP_NUM_THREADS"] = "1"
from harness import workplace

from glioma_server.simulation.synthetic import write_synthetic_cohort
from support.commands import Processes, wait_until
from support.consortium import Consortium
from support.local import LocalStudy, tiny_plan
from support.proxy import Proxy

ROUNDS, OUTAGE_SECONDS = 200, 120


def megabytes(folder):
    sizes = 0
    for path in folder.rglob("*"):
        try:
            sizes += path.stat().st_size
        except FileNotFoundError:
            continue
    return sizes / 1e6


def main(folder):

    write_synthetic_cohort(
        data := folder / "data", sites=3, seed=0, patients=60, feature_files=True
    )
    training = {"rounds": ROUNDS, "epochs": 1}
    plan = tiny_plan(only=["attention"], attention={"width": 128, "training": training})
    with Proxy(delay_s=0.1) as proxy, Processes(folder) as processes:
        consortium = Consortium(LocalStudy(folder, data, plan), processes)
        coordinator = consortium.begin(environment=proxy.environment)
        watched = {
            "coordinator": (coordinator, consortium.path),
            "site": (consortium.running["site-1"], consortium.sites["site-1"].home.folder),
        }
        for mark in (20, 100, ROUNDS - 1):
            wait_until(lambda mark=mark: consortium.status()["round"] >= mark, seconds=1200)
            for name, (process, own) in watched.items():
                memory = psutil.Process(process.pid).memory_info().rss / 1e6
                print(f"Round {mark}, {name}: memory {memory:.0f} MB, disk {megabytes(own):.2f} MB")
            if mark == 100:
                proxy.outage(OUTAGE_SECONDS)
        consortium.weights()
    print("The study finished.")


if __name__ == "__main__":
    with workplace() as scratch:
        main(scratch)
