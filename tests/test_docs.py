"""The manual, tried as it is written: on small synthetic cohorts, with short schedules."""

import json
import os
import re
import runpy
import shutil
import tomllib

import openpyxl
import pytest
import tomli_w
import typer

from glioma_client import cli as client_cli
from glioma_common import presets
from glioma_server import cli as server_cli
from glioma_server.simulation.synthetic import write_synthetic_cohort
from support import dicom
from support.commands import client, command, free_port, server, tiny_plan_file
from support.local import TINY, LocalStudy, read_rows, tiny_plan
from support.manual import PAGES, ROOT, blocks, commands

APPS = {"glioma-client": client_cli.app, "glioma-server": server_cli.app}
# These need the real cohorts, or a container or a unit, so they are only parsed.
NOT_RUN = ("results.md", "deployment.md")
SHOWN = list(dict.fromkeys(c for p in PAGES if p.name not in NOT_RUN for c in commands(p)))
OF_A_CONSORTIUM = [
    words
    for words in SHOWN
    if words[1] in ("init", "invite", "join", "run", "review") or "--invite" in words
]
SHORT = {"rounds": 1, "epochs": 1, "batch_size": 32}
SHORTENED = {
    "slices": {"count": 1},
    "segmenter": {"width": 4, "voxel_mm": 8, "training": SHORT},
    "slice_cnn": {"width": 4, "size_px": 16, "training": SHORT},
    "gan": {"width": 4, "training": SHORT},
    "refinement": {"pretraining": SHORT, "training": SHORT},
    "volume_cnn": {"width": 4, "training": SHORT},
    "patches": {"per_slide": 8, "size_px": 32, "um_per_px": 3.5, "filter": "tissue"},
    "encoder": {"architecture": "test_efficientnet_ln", "weights": "random", "trained_blocks": 0},
    "attention": {"training": SHORT},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_synthetic_cohort(folder := tmp_path_factory.mktemp("data"), sites=3, seed=3, patients=36)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_and_file_is_there(page):
    for program, name, *arguments in commands(page):
        typer.main.get_command(APPS[program]).commands[name].make_context(name, arguments)
    text = page.read_text()
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
    sources = [
        p.as_posix()
        for top in ("common", "client", "server", "tests")
        for p in (ROOT / top).rglob("*.py")
    ]
    for name in re.findall(r"[\w/]+\.py\b", re.sub(r"(?s)```diff.*?```", "", text)):
        assert any(source.endswith(f"/{name}") for source in sources), name


def test_the_commands_on_one_machine_and_the_python_example(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, preset in presets.PRESETS.items():
        shortened = lambda task, preset=preset: presets._merge(preset(task), SHORTENED)  # noqa: E731
        monkeypatch.setitem(presets.PRESETS, name, shortened)
    for name in ("DATA", "NEW_DATA", "TCGA", "BRATS", "CPM"):
        (tmp_path / name).symlink_to(data)
    dicom.write_study(tmp_path / "SOURCE", {"t1": dicom.synthetic_head(voxel_mm=4)["t1"]}, "7")
    workbook = openpyxl.Workbook()
    workbook.active.append(["id", "idh"]), workbook.active.append(["7", "mutant"])
    workbook.save("labels.xlsx")

    for number, (program, *words) in enumerate(c for c in SHOWN if c not in OF_A_CONSORTIUM):
        words = ["2" if word == "5" else word for word in words]
        if words[0] == "import":
            words[words.index("DATA")] = "imported"
        elif words[0] == "simulate" and "--out" not in words:
            words += ["--out", f"study-{number}"]
        assert not APPS[program](words, standalone_mode=False), words

    assert read_rows(tmp_path / "imported" / "cases.csv")[0]["idh"] == "mutant"
    ge, _, hsu = (
        json.loads((study / "metrics.json").read_text())
        for study in sorted(tmp_path.glob("study-*"), key=lambda path: int(path.name[6:]))
    )
    assert ge["test"]["slice_cnn"]["deviation"]["sensitivity"] is not None
    assert {"labelled only", "propagation", "all true labels"} <= ge["ablation"].keys()
    assert {"mri", "slide", "fused"} <= hsu["test"].keys()

    (example,) = blocks(ROOT / "docs" / "site.md", "python")
    (tmp_path / "example.py").write_text(example)
    capsys.readouterr()
    runpy.run_path("example.py")
    printed = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    rows = read_rows(tmp_path / "predictions" / "predictions.csv")
    assert printed == [[row["id"], row["predicted"]] for row in rows]


def test_the_commands_of_a_consortium(slide_cohort, tmp_path, monkeypatch, processes):
    monkeypatch.chdir(tmp_path)
    left, names = set(OF_A_CONSORTIUM), ("north", "south", "west")
    plan = tiny_plan(task="idh")
    sites = LocalStudy(tmp_path / "hospitals", slide_cohort, plan).sites.values()
    data = dict(zip(names, (site.data for site in sites), strict=True))
    local = {"study.example.org:8443": f"127.0.0.1:{free_port()}"}

    def shown(*start, site=None):
        words = min((words for words in OF_A_CONSORTIUM if words[: len(start)] == start), key=len)
        left.discard(words)
        own = {"DATA": data[site], "north.invite": f"study/invites/{site}.invite"} if site else {}
        return [(local | own).get(word, word) for word in words] + ["--home", site] * bool(site)

    command(*shown("glioma-server", "init"))
    settings = {"preset": "quick", "task": "idh"} | TINY | {"only": ["prototypes", "attention"]}
    (tmp_path / "study" / "plan.toml").write_text(tomli_w.dumps(settings))
    command(*shown("glioma-server", "invite"))
    rehearsal = processes.start(*shown("glioma-server", "run", "study", "--until"))
    rehearsal.wait_for("Listening")
    command(*shown("glioma-client", "check", site="north"))
    for site in names:
        command(*shown("glioma-client", "join", site=site))
    running = [processes.start(*shown("glioma-client", "run", site=site)) for site in names]
    assert "The study would go on like this" in rehearsal.finish()
    assert "The study is complete" in command(*shown("glioma-server", "run"))
    assert all("The study is complete" in site.finish() for site in running)
    processes.start(*shown("glioma-client", "review", site="north")).wait_for("Open this address")
    assert "The study is complete" in server("status", "study")
    assert "The ledger is intact" in client("audit", "--home", "north")
    assert not left


def test_the_examples_of_a_network_an_update_rule_and_a_stage(data, tmp_path, monkeypatch):
    packages, page = ("common", "client", "server"), ROOT / "docs" / "architecture.md"
    for package in packages:
        shutil.copytree(ROOT / package, tmp_path / package)
    for change in re.split(r"(?m)^# ", "".join(blocks(page, "diff")))[1:]:
        name, *lines = change.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        text = (tmp_path / name.strip()).read_text() if old else ""
        assert text.count(old) == 1, name
        (tmp_path / name.strip()).write_text(text.replace(old, new))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(str(tmp_path / p) for p in packages))

    chosen = presets._merge(TINY, tomllib.loads(*blocks(page, "toml")))
    plan = tiny_plan_file(tmp_path, **chosen | {"only": ["slice_cnn"], "gan": {"enabled": False}})
    server("simulate", data, "--plan", plan, "--sites", 1, "--out", study := tmp_path / "study")
    metrics = json.loads((study / "metrics.json").read_text())
    assert (
        json.loads((study / "model/manifest.json").read_text())["slice_cnn"]["network"] == "small"
    )
    assert metrics["plan"]["slice_cnn"]["training"]["update_rule"] == "damped"
    assert metrics["test"]["slice_cnn"]["n"]
    (conclusion,) = metrics["conclusions"]["mean_age"]
    assert 35 < float(conclusion.split()[-1]) < 60
    assert conclusion[1:] in (study / "report.html").read_text()
