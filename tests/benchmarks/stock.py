"""Running a Flower app on the stock runtime: a SuperLink and SuperNodes, over TLS on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import tomli_w

from glioma_common.address import Address
from glioma_common.plan import Plan
from glioma_server.study.folder import StudyFolder
from support.commands import BIN, free_port, wait_until


@contextmanager
def running(*words, environment=None):
    process = subprocess.Popen(
        [*map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT, env=environment
    )
    try:
        yield
    finally:
        for each in [process, *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


def run_on_stock_flower(work, module, config, sites):
    """Returns what the app in `module` has written to config["out"]. A node knows its `site`."""
    address, out, app = Address("127.0.0.1", free_port()), work / "stock.json", work / "app"
    tls = StudyFolder.create(work / "stock", Plan(), address).tls
    _write_app(app, module, config | {"out": str(out), "sites": len(sites)})
    connection = {"address": str(address), "root-certificates": str(tls / "ca.crt")}
    (home := work / "flower").mkdir()
    (home / "config.toml").write_text(
        tomli_w.dumps({"superlink": {"default": "bench", "bench": connection}})
    )
    environment = os.environ | {
        "FLWR_HOME": str(home),
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    }
    link = [f"--ssl-ca-certfile={tls}/ca.crt", f"--ssl-certfile={tls}/server.crt"]
    link += [f"--ssl-keyfile={tls}/server.key", f"--host={address.host}", f"--port={address.port}"]
    with ExitStack() as stack:
        stack.enter_context(running("flower-superlink", *link, environment=environment))
        wait_until(lambda: _accepts(address))
        for site in sites:
            node = [f"--superlink={address}", f"--root-certificates={tls}/ca.crt"]
            node += ["--host=127.0.0.1", f"--port={free_port()}", f'--node-config=site="{site}"']
            stack.enter_context(running("flower-supernode", *node, environment=environment))
        done = subprocess.run(
            ["flwr", "run", app, "bench", "--stream"],
            capture_output=True,
            text=True,
            env=environment,
        )
    if not out.exists():
        sys.exit(f"The stock run failed:\n{done.stdout}{done.stderr}")
    return json.loads(out.read_text())


def _write_app(app, module, config):
    app.mkdir()
    for name in (module, "eager"):
        shutil.copy(Path(__file__).with_name(f"{name}.py"), app)
    components = {"serverapp": f"{module}:server", "clientapp": f"{module}:client"}
    settings = {"publisher": "benchmark", "components": components, "config": config}
    project = {"name": "stock", "version": "1.0.0", "description": "", "dependencies": []}
    (app / "pyproject.toml").write_text(
        tomli_w.dumps({"project": project, "tool": {"flwr": {"app": settings}}})
    )


def _accepts(address):
    with socket.socket() as probe:
        return probe.connect_ex((address.host, address.port)) == 0
