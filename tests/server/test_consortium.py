"""Real processes that are killed, come late, are revoked, and meet again for a second study."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from glioma_client.cohort.folder import read_cohort
from glioma_client.review.store import Reviews
from glioma_client.site.policy import Policy, write_policy
from glioma_common.arrays import to_bytes
from glioma_server.simulation import design
from support.commands import client, free_port, server, tiny_plan_file, wait_until
from support.consortium import COORDINATOR, Consortium
from support.local import LocalStudy, tiny_plan
from support.proxy import Proxy


def test_kills_at_random_moments_leave_the_model_the_same(trained, cohort, tmp_path, processes):
    consortium = Consortium(LocalStudy(tmp_path, cohort, trained.plan), processes)
    consortium.begin()
    assert len(list(consortium.kill_at_random([3, 5, 7, 9], seed=0))) == 4
    assert consortium.weights() == to_bytes(trained.study.model.arrays)


def test_sites_come_late_hang_and_are_revoked_and_then_consent_to_a_second_study(
    cohort, tmp_path, processes
):
    rounds = {"training": {"rounds": 60}}
    plan = tiny_plan(only=["attention"], attention=rounds, federation={"deadline_minutes": 0.05})
    hospitals = design.deal_hospitals(read_cohort(cohort, plan.task), 4, seed=0)
    consortium = Consortium(LocalStudy(tmp_path, cohort, plan, hospitals=hospitals), processes)
    study, running, sites = consortium.path, consortium.running, consortium.sites
    for site in sites.values():
        write_policy(site.home.policy, Policy())
    coordinator = consortium.begin(sites=["site-1", "site-2", "site-3"])

    wait_until(lambda: consortium.status()["round"] >= 2)
    consortium.kill("site-3")
    coordinator.wait_for("Waiting for site-3")
    assert "offline: site-3" in wait_until(
        lambda: "offline" in (s := server("status", study)) and s
    )
    server("invite", study, "site-4")
    consortium.join("site-4")
    consortium.start("site-4")
    coordinator.wait_for("site-3 missed the deadline")
    running["site-1"].send_signal(signal.SIGSTOP)
    consortium.start("site-3")
    coordinator.wait_for("site-1 missed the deadline")
    # Too few are then left to go on, so the coordinator is still there to turn site-1 away.
    running["site-2"].send_signal(signal.SIGSTOP)
    server("revoke", study, "site-1")
    running["site-1"].send_signal(signal.SIGCONT)
    assert "may have been revoked" in running.pop("site-1").finish(expect=1)
    running["site-2"].send_signal(signal.SIGCONT)
    consortium.weights()
    metrics = json.loads((study / "metrics.json").read_text())
    assert metrics["participation"]["attention"] == list(sites)
    assert metrics["participation"]["test"] == ["site-2", "site-3", "site-4"]

    second, others = tmp_path / "second", list(sites)[1:]
    server("init", second, "--address", f"127.0.0.1:{free_port()}", "--sites-from", study)
    tiny_plan_file(second, only=["attention"]).replace(second / "plan.toml")
    assert sorted(path.stem for path in (second / "invites").iterdir()) == others
    server("renew", second)
    for name in others:
        invite, site = second / "invites" / f"{name}.invite", sites[name]
        assert "at least 3 sites" in client("join", invite, site.data, "--home", site.home.folder)
        consortium.start(name)
    rehearsal = server("run", second, "--until", "survey")
    assert "attention: 48 features, 3 rounds" in rehearsal
    assert "slice_cnn: skipped" in rehearsal
    assert "Roughly" in rehearsal
    tiny_plan_file(second, only=["attention"], seed=3).replace(second / "plan.toml")
    assert "The study is complete" in server("run", second)
    assert client("audit", "--home", sites["site-2"].home.folder).count("Study ") == 2


def test_a_finished_study_takes_up_a_review_through_a_proxy(slide_cohort, tmp_path, processes):
    plan = tiny_plan(
        only=["prototypes"],
        encoder={"trained_blocks": 0},
        prototypes={"common_is_irrelevant": False},
    )
    hospitals = design.deal_hospitals(read_cohort(slide_cohort, plan.task), 2, seed=0)
    consortium = Consortium(
        LocalStudy(tmp_path, slide_cohort, plan, hospitals=hospitals), processes
    )
    study, site = consortium.path, consortium.sites["site-1"]
    with Proxy() as proxy:
        coordinator = consortium.begin("--stay", environment=proxy.environment)
        coordinator.wait_for("Stage 11")
        proxy.outage(1)
        consortium.running["site-1"].wait_for("Selected")
        peers = {
            s.raddr for s in psutil.Process(consortium.running["site-1"].pid).net_connections("all")
        }
        assert {f"http://{host}:{port}" for host, port in peers} == {proxy.url}
        coordinator.finish()
        assert "No new review at the 2 sites" in server("run", study)

        page = processes.start("glioma-client", "review", "--home", site.home.folder)
        page.wait_for("ssh ")
        reviews = Reviews(site.home.study(site.home.membership()))
        marked = [p.key for p in reviews.read().prototypes if p.label == 0]
        reviews.decide(reviews.read().selection, dict.fromkeys(marked, "irrelevant"))
        said = consortium.start(COORDINATOR).finish()
        assert set(proxy.targets) == {consortium.folder.identity.address}
    redone = [line.split()[-1] for line in said.splitlines() if line.startswith("Stage")]
    assert redone == ["prototypes", "slide", "fusion", "test", "delivery"]
    for model in (study / "model", site.home.model(site.home.membership())):
        manifest = json.loads((model / "manifest.json").read_text())
        assert manifest["prototypes"]["counts"][-1] == len(marked) > 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_another_local_user_cannot_administer_a_study(tmp_path):
    """The study's folder is the only admin interface: `test_link` shows that the port is none."""
    tmp_path.chmod(0o755)
    server("init", tmp_path / "study", "--address", "localhost:1")
    server("invite", tmp_path / "study", "north")
    (tmp_path / "open").write_text("anyone can read this")

    def allowed(script):
        done = subprocess.run(["sh", "-c", script], cwd=tmp_path, user=65534, capture_output=True)
        return done.returncode == 0

    assert allowed("cat open")
    for script in (
        "cat study/invites/north.invite",
        "touch study/sites/x.json",
        "cat study/plan.toml",
    ):
        assert not allowed(script)
