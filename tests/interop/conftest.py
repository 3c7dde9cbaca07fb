"""Runs the program and its servers in a temporary folder, with none of the user's settings."""

import json
import os
import socket
import subprocess
import time

import pytest


class Slotlog:
    """The program, in a folder that is its home too."""

    def __init__(self, folder):
        self.program, self.folder, self.servers = os.environ["SLOTLOG"], folder, []
        self.env = {"HOME": str(folder), "TMPDIR": str(folder), "TERM": "xterm"}

    def start(self, *args, program=None, **pipes):
        command = [program or self.program, *map(str, args)]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **pipes)

    def run(self, *args, succeeds=True):
        """What it wrote to standard output, and to standard error."""
        process = self.start(*args, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = process.communicate(timeout=300)
        assert (process.returncode == 0) == succeeds, errors
        return output, errors

    def rows(self, *args):
        return json.loads(self.run("sql", "--format", "json", *args)[0])

    def serve(self, port, *args, **options):
        """Starts a server, and waits until it listens."""
        self.servers.append(server := self.start(*args, **options))
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return server
            time.sleep(0.05)
        pytest.fail(f"{args} ended")

    @staticmethod
    def free_port():
        """A port that is free, as is the next."""
        while True:
            with socket.create_server(("127.0.0.1", 0)) as first:
                port = first.getsockname()[1]
                try:
                    socket.create_server(("127.0.0.1", port + 1)).close()
                except OSError:
                    continue
                return port


@pytest.fixture
def slotlog(tmp_path):
    yield (program := Slotlog(tmp_path))
    for server in program.servers:
        server.kill()
        server.wait()
