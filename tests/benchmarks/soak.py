"""25 times `kill -9`, of the coordinator or a site, spread over every stage of a synthetic study.

The model must equal that of a run without them.
"""

import io
import os
import sys
from contextlib import redirect_stdout

os.environ["OMP_NUM_THREADS"] = "1"
from harness import workplace

from glioma_common.arrays import to_bytes
from glioma_server.simulation.synthetic import write_synthetic_cohort
from glioma_server.stages.order import STAGES
from support.commands import Processes
from support.consortium import COORDINATOR, Consortium
from support.local import LocalStudy, tiny_plan

KILLS = 25


def main(folder):

    write_synthetic_cohort(data := folder / "data", sites=3, seed=0, patients=60)
    plan = tiny_plan(only=[], federation={"quorum": "all"})
    with redirect_stdout(io.StringIO()):
        expected = to_bytes(LocalStudy(folder / "calm", data, plan).run().model.arrays)
    with Processes(folder) as processes:
        consortium = Consortium(LocalStudy(folder / "rough", data, plan), processes)
        consortium.begin()
        stages = [1 + kill * len(STAGES) // KILLS for kill in range(KILLS)]
        kills = []
        for kill in consortium.kill_at_random(stages, seed=0):
            print("{} killed in {}, and back after {:.0f} s".format(*kill), flush=True)
            kills.append(kill)
        same = consortium.weights() == expected
    slowest = max(seconds for victim, _, seconds in kills if victim != COORDINATOR)
    print(
        f"{len(kills)} kills in {len({stage for _, stage, _ in kills})} stages. Same model: {same}."
    )
    print(f"The slowest site was back after {slowest:.0f} s.")
    sys.exit(not same)


if __name__ == "__main__":
    with workplace() as scratch:
        main(scratch)
