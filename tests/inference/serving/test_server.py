"""`paddlish serve` as a process, on loopback."""

import json
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

import paddlish
from tests.command import run_command
from tests.server import running_server


def post(connection, body):
    connection.request("POST", "/predict", json.dumps(body))
    return reply(connection)


def reply(connection):
    response = connection.getresponse()
    return response.status, json.load(response)


def begin(connection, length):
    connection.putrequest("POST", "/predict")
    connection.putheader("Content-Length", str(length))
    connection.endheaders()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_from_start_to_sigterm(from_init, tmp_path):
    folder = from_init("text")[0].latest
    texts = [f"{word} {'again ' * n}" for word in ("invoice", "parcel", "stuck") for n in range(4)]
    expected = paddlish.load(folder).predict(texts)

    with running_server(tmp_path, f"--model={folder}") as server:
        assert "with no authentication" in server.log

        def connect():
            return closing(HTTPConnection("127.0.0.1", server.port, timeout=120))

        def ask(text):
            with connect() as connection:
                return [post(connection, {"sample": text})[1] for _ in range(20)]

        with ThreadPoolExecutor(len(texts)) as pool:
            for replies, answer in zip(pool.map(ask, texts), expected, strict=True):
                assert replies == [pytest.approx(answer, abs=1e-6)] * 20

        with connect() as connection:
            begin(connection, 2**40)
            assert reply(connection)[0] == 413

        with connect() as in_flight, connect() as idle:
            body = json.dumps({"sample": texts[0]}).encode()
            begin(in_flight, len(body))
            in_flight.send(body[:5])
            assert post(idle, {"sample": ""})[0] == 200  # So the other has been read too.
            server.send_signal(signal.SIGTERM)
            assert any(time.sleep(0.05) or not is_listening(server.port) for _ in range(400))
            in_flight.send(body[5:])
            assert reply(in_flight) == (200, pytest.approx(expected[0], abs=1e-6))
            assert server.wait(60) == 0
        assert server.stderr.read() == ""


def test_what_keeps_it_from_starting(from_init, tmp_path, monkeypatch):
    command = "serve", f"--model={from_init('text')[0].latest}"
    assert "a size such as" in run_command(tmp_path, *command, "--max_body_size=x", status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        log = run_command(tmp_path, *command, f"--port={port}", status=1)
    assert f"cannot listen on 127.0.0.1, port {port}: Address already in use" in log
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install 'paddlish[serve]'" in run_command(tmp_path, *command, status=1)
