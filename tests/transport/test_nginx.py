"""The log of a real nginx, under load, through a rotation and a kill."""

import signal
import subprocess
import threading
from collections import Counter
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from testbed.running import free_port, running, streamer, until
from tests.tools import tool

CONFIG = """
daemon off; worker_processes 2; pid nginx.pid; user root;
events {}
http {
    access_log access.log;
    keepalive_requests 50;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    server {
        listen 127.0.0.1:%d reuseport;
        location /cart { return 200 "ok"; }
        location /pay { return 503; }
    }
}
"""
FLAGS = "--format", "combined", "--time", "time", "--key", "path", "--value", "status"
FLAGS += "--family", "beta", "--true-when", ">= 500", "--keep", "agent"


@pytest.fixture
def nginx(tmp_path):
    port = free_port()
    Path("nginx.conf").write_text(CONFIG % port)
    command = [tool("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]
    with subprocess.Popen(command) as server:
        try:
            until(Path("nginx.pid").exists)
            yield server, port
        finally:
            server.terminate()


def test_each_request_is_learned_once(nginx):
    (server, port), stop, answered = nginx, threading.Event(), []

    def load(path):
        with closing(HTTPConnection("127.0.0.1", port)) as client:
            while not stop.wait(0.001):
                client.request("GET", path, headers={"User-Agent": 'a "quoted" \\ agent \xe9'})
                client.getresponse().read()
                answered.append(path)

    clients = [threading.Thread(target=load, args=[path]) for path in ("/cart", "/cart", "/pay")]
    with running("run", "access.log", "--follow", *FLAGS) as daemon, ExitStack() as stack:
        for client in clients:
            client.start()
            stack.callback(client.join)
        stack.callback(stop.set)
        assert daemon.read(300)[0]["agent"] == r"a \x22quoted\x22 \x5C agent \xE9"
        Path("access.log").rename("access.log.1")
        server.send_signal(signal.SIGUSR1)
        while "was rotated" not in daemon.log:
            daemon.read(50)
        daemon.read(300)
        daemon.stop(signal.SIGKILL)
    server.send_signal(signal.SIGQUIT)
    server.wait()

    assert "rejected 0" in streamer("run", "access.log.1", "access.log", *FLAGS).log
    rows = {row["key"]: row for row in streamer("export", "status").lines}
    assert {key: row["n"] for key, row in rows.items()} == Counter(answered)
    assert rows["/cart"]["mean"] < 0.01 < 0.99 < rows["/pay"]["mean"]
