"""The installed commands, run as a user runs them."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import tomli_w

from support.local import TINY

BIN = Path(sys.executable).parent

# Tests that run as a background job would pass on its deafness to Ctrl-C. Not by `preexec_fn`,
# whose fork can crash in gRPC's threads.
signal.signal(signal.SIGINT, signal.default_int_handler)


def command(name, *words, expect=0, timeout=600):
    done = subprocess.run(
        [BIN / name, *map(str, words)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == expect, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def server(*words, **options):
    return command("glioma-server", *words, **options)


def client(*words, **options):
    return command("glioma-client", *words, **options)


def tiny_plan_file(folder, **changes):
    path = folder / "tiny.toml"
    path.write_text(tomli_w.dumps({"preset": "quick"} | TINY | changes))
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return found


class Background(subprocess.Popen):
    def __init__(self, words, log, environment):
        self.log = log
        with log.open("wb") as file:
            super().__init__(
                words,
                stdin=subprocess.DEVNULL,
                env=os.environ | environment,
                stdout=file,
                stderr=file,
            )

    def output(self):
        return self.log.read_text()

    def wait_for(self, *texts):
        """For any of them."""
        wait_until(lambda: any(t in self.output() for t in texts) or self.poll() is not None)
        assert any(text in self.output() for text in texts), self.output()

    def finish(self, expect=0, seconds=600):
        assert self.wait(seconds) == expect, self.output()
        assert "Traceback" not in self.output(), self.output()
        return self.output()


class Processes:
    def __init__(self, folder):
        self.folder, self.started = folder, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.kill()
            process.wait()

    def start(self, name, *words, environment=None):
        log = self.folder / f"process-{len(self.started)}.log"
        self.started.append(Background([BIN / name, *map(str, words)], log, environment or {}))
        return self.started[-1]
