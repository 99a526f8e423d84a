"""Runs `paddlish serve` as a process, on a free port of loopback."""

import re
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def running_server(folder, *flags):
    """Yields the process, with its `port` and its first line of `log`."""
    command = [sys.executable, "-m", "paddlish", "serve", *flags, "--port=0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.log = process.stderr.readline()
            found = re.search(r"http://127\.0\.0\.1:(\d+)", process.log)
            assert found, process.log + process.stderr.read()
            process.port = int(found[1])
            yield process
        finally:
            process.kill()
