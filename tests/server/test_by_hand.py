"""A study as a consortium runs it: separate processes, and only the documented commands."""

import json
import shlex

import psutil
import pytest

from glioma_server.coordinator import run_study
from glioma_server.federation.link import link
from glioma_server.study.folder import StudyFolder
from support.commands import client, free_port, server, tiny_plan_file
from support.local import LocalStudy, read_rows, tiny_plan


@pytest.fixture
def hospitals(cohort, tmp_path):
    """Each hospital's DATA, without a `split` column."""
    sites = LocalStudy(tmp_path / "hospitals", cohort, tiny_plan()).sites
    for site in sites.values():
        rows = [
            f"{r['id']},{r['age']},{r['subtype']}\n" for r in read_rows(site.data / "cases.csv")
        ]
        (site.data / "cases.csv").write_text("id,age,subtype\n" + "".join(rows))
        site.home.policy.unlink()
    return sites


@pytest.fixture
def study(hospitals, tmp_path):
    port, folder = free_port(), tmp_path / "study"
    address = ["--address", f"localhost:{port}", "--bind", f"127.0.0.1:{port}"]
    server("init", folder, *address, "--preset", "quick")
    server("invite", folder, *hospitals)
    return folder


def join(study, name, site):
    return ["join", study / "invites" / f"{name}.invite", site.data, "--home", site.home.folder]


def run(site):
    return ["glioma-client", "run", "--home", site.home.folder]


def test_a_study_runs_by_hand_with_no_file_edited(study, hospitals, processes, tmp_path):
    coordinator = processes.start("glioma-server", "run", study)
    for name, site in hospitals.items():
        client(*join(study, name, site))
    sites = [processes.start(*run(site)) for site in hospitals.values()]
    coordinator.wait_for("Stage 2")
    assert "Another run is using" in server("run", study, expect=1)

    def sockets(process):
        return psutil.Process(process.pid).net_connections("all")

    (port,) = [s.laddr.port for s in sockets(coordinator) if s.status == psutil.CONN_LISTEN]
    for site in sites:
        assert {s.raddr for s in sockets(site)} == {("127.0.0.1", port)}

    assert "Balanced accuracy" in coordinator.finish()
    metrics = json.loads((study / "metrics.json").read_text())
    assert metrics["test"]["fused"]["intervals"]["auc"][0] > 0.5
    for site in sites:
        shown = shlex.split(site.finish().splitlines()[-1])
        assert shown[:2] == ["glioma-client", "predict"]
    client(*shown[1:-1], tmp_path / "predictions")
    assert all(row["predicted"] for row in read_rows(tmp_path / "predictions" / "predictions.csv"))
    for site in hospitals.values():
        (folder,) = (site.home.folder / "studies").iterdir()
        assert read_rows(folder / "estimated-labels.csv")
        assert (folder / "synthetic-slices.png").exists()
    weights = {path.read_bytes() for path in tmp_path.rglob("model/weights.safetensors")}
    assert len(list(tmp_path.rglob("model/manifest.json"))) == 4
    assert len(weights) == 1

    assert "The study is complete" in server("run", study)
    assert "The study is complete" in client(*run(hospitals["site-1"])[1:])
    assert "The study is complete" in server("status", study)
    plan = study / "plan.toml"
    plan.write_text(plan.read_text().replace("seed = 0", "seed = 1"))
    assert "has changed since the study began, in seed, which was 0" in server(
        "run", study, expect=1
    )


def test_no_id_or_path_is_in_anything_that_a_site_sends(
    study, hospitals, cohort, processes, tmp_path, monkeypatch, capsys
):
    tiny_plan_file(study, only=["descriptors", "prototypes"]).replace(study / "plan.toml")
    heard, real_app = bytearray(), link.public_app

    def listening_app(*arguments):
        app = real_app(*arguments)

        async def listen(scope, receive, send):
            parts = [repr([scope.get(key) for key in ("path", "query_string", "headers")]).encode()]

            async def recorded():
                parts.append((event := await receive()).get("body", b""))
                return event

            await app(scope, recorded, send)
            heard.extend(b"".join(parts))

        return listen

    monkeypatch.setattr(link, "public_app", listening_app)
    sick = hospitals["site-2"]
    (sick.data / "synthetic-9999").mkdir()
    (sick.data / "synthetic-9999" / "synthetic-9999.h5").write_text("damaged")
    sheet = (sick.data / "cases.csv").read_text()
    joining = [processes.start("glioma-client", *join(study, *pair)) for pair in hospitals.items()]
    sites = {}

    def start_sites():
        if not sites and all(process.poll() == 0 for process in joining):
            (sick.data / "cases.csv").write_text("id,subtype\na,melanoma\nb,melanoma\n")
            sites.update({site: processes.start(*run(site)) for site in hospitals.values()})
        if sites and sites[sick].poll():
            assert "melanoma" in sites[sick].finish(expect=1)
            (sick.data / "cases.csv").write_text(sheet)
            sites[sick] = processes.start(*run(sick))

    run_study(StudyFolder.open(study), watch=start_sites)
    assert "The site site-2 could not read its data" in capsys.readouterr().out
    assert "synthetic-9999: Slide not used" in sites[sick].finish()

    assert b'"notes"' in heard
    assert b"BEGIN PUBLIC KEY" in heard
    for secret in ("synthetic-", "melanoma", ".nii.gz", "9999.h5", "PRIVATE", tmp_path, cohort):
        assert str(secret).encode() not in heard
