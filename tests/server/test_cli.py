import subprocess
import sys

import pytest

from glioma_common.address import Address
from support.commands import client, server


@pytest.mark.parametrize("package", ["glioma_server", "glioma_client"])
def test_help_loads_no_heavy_library(package):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", package, "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "torch", "flwr", "pydantic"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--sites", 2, "--split-by", "site"], "not both"),
        (["--folds", 2, "--repeats", 2], "not both"),
        (["--hide-labels", 1], "a share below 1"),
        (["--folds", 1], "a number from 2"),
        (["--split-by", "ward"], "no column `ward`"),
        (["--split-by", "id"], "at most 32 sites"),
        (["--only", "magic"], "slice_cnn"),
        (["--task", "colour"], "Choose subtype or idh or grade"),
    ],
)
def test_wrong_usage_exits_2_and_writes_nothing(cohort, tmp_path, words, message):
    assert message in server("simulate", cohort, *words, "--out", tmp_path / "out", expect=2)
    assert not (tmp_path / "out").exists()


def test_a_study_is_never_overwritten(tmp_path):
    server("init", tmp_path, "--address", "localhost:8443")
    assert "already exists" in server("init", tmp_path, "--address", "localhost:8443", expect=2)
    assert "already exists" in server("simulate", "--out", tmp_path, expect=2)
    assert "cannot name a site" in server("invite", tmp_path, "../up", expect=2)


def test_commands_out_of_order_say_what_comes_first(tmp_path):
    assert "glioma-server init" in server("invite", tmp_path, "north", expect=1)
    assert "glioma-client join" in client("run", "--home", tmp_path, expect=1)
    assert "HOST:PORT" in server("init", tmp_path, "--address", "https://a.org", expect=2)
    assert "--bind 0.0.0.0:1" in server("init", tmp_path, "--address", "0.0.0.0:1", expect=2)


@pytest.mark.parametrize(
    ("address", "bind"),
    [
        ("a.example:443", "0.0.0.0:443"),
        ("127.0.0.1:1", "127.0.0.1:1"),
        ("[2001:db8::1]:2", "[::]:2"),
    ],
)
def test_only_a_loopback_study_binds_its_own_address(address, bind):
    assert str(Address.parse(address).default_bind()) == bind


def test_help_shows_plain_brackets():
    assert " [required]" in client("join", "--help")
