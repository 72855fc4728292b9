"""What can be checked of deploy/ without starting a container or a unit."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

from glioma_client import cli as client_cli
from glioma_server import cli as server_cli

DEPLOY = Path(__file__).parents[1] / "deploy"
UNITS = sorted(DEPLOY.glob("systemd/*.service"))
APPS = {"glioma-client": client_cli.app, "glioma-server": server_cli.app}


def parse(program, name, *arguments):
    """Raises on an unknown command or option, or a missing argument. Runs nothing."""
    command, arguments = typer.main.get_command(APPS[program]).commands[name], list(arguments)
    command.make_context(name, arguments)


@pytest.fixture(scope="module")
def compose_config():
    for tool in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(tool[0]):
            version = subprocess.run([*tool, "version", "--short"], capture_output=True, text=True)
            if version.returncode == 0 and not version.stdout.startswith("1."):
                break
    else:
        pytest.skip("Docker Compose 2 or later is not installed")

    def config(*names, data="/srv/glioma"):
        files = [f"--file={DEPLOY / name}" for name in names]
        return subprocess.run(
            [*tool, *files, "--profile=review", "config", "--format=json"],
            env=os.environ | {"GLIOMA_SITE_DATA": data},
            capture_output=True,
            text=True,
        )

    return config


@pytest.mark.parametrize("names", [["coordinator.yaml"], ["site.yaml"], ["site.yaml", "gpu.yaml"]])
def test_compose_accepts_the_files_and_every_service_is_hardened(compose_config, names):
    result = compose_config(*names)
    assert result.returncode == 0, result.stderr
    for name, service in json.loads(result.stdout)["services"].items():
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
        assert ("ports" in service) == (name == "coordinator")
        assert all(mount["read_only"] for mount in service["volumes"] if mount["type"] == "bind")


def test_a_site_must_name_its_data(compose_config):
    assert "DATA folder" in compose_config("site.yaml", data="").stderr


@pytest.mark.parametrize("name", ["coordinator.yaml", "site.yaml"])
def test_the_services_commands_parse_and_their_probes_match(name):
    for service in yaml.safe_load((DEPLOY / name).read_text())["services"].values():
        parse(service["image"], *(command := service["command"]))
        if command[0] == "run":
            address = command[command.index("--health") + 1]
            assert service["healthcheck"]["test"][-2:] == ["glioma_common.health", address]


@pytest.mark.parametrize("target", ["server", "client"])
def test_an_image_is_not_root_and_its_command_parses(target):
    stages = (DEPLOY / "Dockerfile").read_text().split("\nFROM ")
    (stage,) = [stage for stage in stages if stage.startswith(f"runtime AS {target}\n")]
    said = dict(re.findall(r"^(USER|ENTRYPOINT|CMD) (.*)", stage, re.MULTILINE))
    assert said["USER"] == "10001:10001"
    parse(*json.loads(said["ENTRYPOINT"]), *json.loads(said["CMD"]))


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_a_units_command_parses(unit):
    (line,) = re.findall(r"^ExecStart=/opt/glioma/bin/(.*)", unit.read_text(), re.MULTILINE)
    parse(*shlex.split(line))


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_systemd_accepts_a_unit(unit, tmp_path):
    # It insists that the program exists.
    copy = tmp_path / unit.name
    copy.write_text(unit.read_text().replace(f"/opt/glioma/bin/{unit.stem}", sys.executable))
    result = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    # A misspelt setting is only a warning.
    assert unit.name not in result.stderr
