"""The token rule, the Host check and the limits, on a server in this process."""

import base64
import socket
import threading
import time
import tracemalloc
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection

import pytest

from streamer.query.activity import Activity
from streamer.query.state import State
from streamer.serve import server, serving
from streamer.serve.guard import Access
from testbed.running import until
from tests.serve.helpers import Client

PRIVATE = ["/", "/app.js", "/openapi.json", "/v1/models", "/v1/models/beta/export", "/v1/status"]
OPEN = ["/metrics", "/healthz", "/readyz"]


@pytest.fixture
def serve(live):
    @contextmanager
    def start(token=None, activity=None, queries=True):
        with (
            closing(State.open(live.state)) as state,
            serving(state, activity, "0", token, queries) as url,
        ):
            assert url.startswith("http://127.0.0.1:")
            yield Client(int(url.rpartition(":")[2]))

    return start


def statuses(client, paths, **headers):
    return {client.request(path, headers=headers).status for path in paths}


def connect(client):
    return socket.create_connection(("127.0.0.1", client.port), timeout=60)


def is_dropped(connection):
    with suppress(ConnectionResetError):
        while connection.recv(1 << 20):
            pass
    return True


def test_a_token_guards_all_but_metrics_and_probes(serve):
    with serve("sécret") as client:
        assert statuses(client, OPEN) == {200}
        assert statuses(client, PRIVATE) == {401}
        for wrong in (b"Bearer", b"Bearer s", "sécret".encode(), b"Basic \xff", b"Basic czpz"):
            assert statuses(client, PRIVATE, Authorization=wrong) == {401}
        for right in ("bearer sécret".encode(), b"Basic " + base64.b64encode("u:sécret".encode())):
            assert statuses(client, PRIVATE, Authorization=right, Host="proxied.example") == {200}


@pytest.mark.parametrize("bound", ["0.0.0.0", "::", "192.0.2.1"])
@pytest.mark.parametrize(("token", "status"), [(None, 403), ("s", 401)])
def test_off_loopback_the_rest_needs_a_token(bound, token, status):
    access, local = Access(bound, bound, token), {b"host": b"localhost"}
    assert {access.refusal(path, local).status_code for path in PRIVATE} == {status}
    assert not any(access.refusal(path, {b"host": b"pod.example"}) for path in OPEN)
    assert bool(access.refusal("/", {b"authorization": b"Bearer s"})) == (token is None)
    assert access.refusal("/", {b"authorization": b"Bearer "})


def test_on_loopback_other_host_names_are_refused(live):
    for host in ("localhost:1", "LOCALHOST", "127.0.0.1", "[::1]:9712"):
        assert statuses(live, PRIVATE + OPEN, Host=host) == {200}
    for host in ("site.example", "localhost.site.example", "127.0.0.1.site.example:80", "[", ""):
        assert statuses(live, [*PRIVATE, "/metrics"], Host=host) == {403}


def test_the_page_allows_only_its_own_files(live):
    policy = live.request("/").getheader("content-security-policy")
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_readiness_follows_the_daemon(serve):
    activity = Activity()
    with serve(activity=activity) as client:
        assert [client.request(path).status for path in ("/healthz", "/readyz")] == [200, 503]
        activity.ready = True
        assert client.request("/readyz").status == 200


def test_an_instance_of_a_cluster_gives_no_partial_answer(serve):
    with serve(queries=False) as client:
        assert statuses(client, OPEN) == {200}
        assert statuses(client, PRIVATE) == {404}
        assert "streamer serve" in client.get("/v1/models", 404, body="{}")["error"]


def test_long_requests_are_refused(live):
    assert live.request("/v1/models/beta/posterior", body=b" " * (3 << 20)).status == 413
    assert live.request("/v1/models/beta/posterior", key="k" * 70_000).status in (400, 414)
    with connect(live) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nCookie: " + b"x" * 70_000)
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET / HTTP/1.1\r\nHo",
        b"POST /v1/models HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{",
    ],
)
def test_a_client_that_stops_sending_is_dropped(serve, monkeypatch, caplog, sent):
    monkeypatch.setattr("streamer.serve.connection.PATIENCE", 0.5)
    with serve() as client, connect(client) as connection:
        connection.sendall(sent)
        assert is_dropped(connection)
    assert "failed" not in caplog.text


def test_probes_pass_however_many_connections_are_held(serve, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 8)
    with serve() as client, ExitStack() as stack:
        held = [stack.enter_context(connect(client)) for _ in range(12)]
        assert client.request("/healthz").status == 200
        assert is_dropped(held[0])


def test_a_client_that_stops_reading_holds_up_nothing_and_is_dropped(serve, monkeypatch):
    def write_plenty(_, __, file):
        file.truncate(file.seek(64 << 20))

    monkeypatch.setattr("streamer.query.catalogue.Export.write", write_plenty)
    monkeypatch.setattr("streamer.serve.connection.PATIENCE", 3.0)
    path = "/v1/models/beta/export"
    with serve() as client, ExitStack() as stack:
        for _ in range(4):
            stalled = stack.enter_context(closing(HTTPConnection("127.0.0.1", client.port)))
            stalled.request("GET", path)
            stack.enter_context(stalled.getresponse())
        assert client.request(path, method="HEAD").status == 503
        assert len(client.get("/v1/models/beta/top", limit=2)["keys"]) == 2
        until(lambda: client.request(path, method="HEAD").status == 200)


def test_idle_connections_do_not_push_out_an_answer_in_the_making(serve, monkeypatch):
    begun, crowded = threading.Event(), threading.Event()

    def write_late(_, __, file):
        begun.set()
        file.write(b"%d" % crowded.wait(60))

    monkeypatch.setattr("streamer.query.catalogue.Export.write", write_late)
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 8)
    with serve() as client, ExitStack() as stack:
        waiting = stack.enter_context(closing(HTTPConnection("127.0.0.1", client.port)))
        waiting.request("GET", "/v1/models/beta/export")
        begun.wait(60)
        idle = [stack.enter_context(connect(client)) for _ in range(12)]
        assert is_dropped(idle[0])
        crowded.set()
        assert waiting.getresponse().read() == b"1"


def test_a_client_that_reads_slowly_gets_all_of_an_export(serve, monkeypatch):
    def write_plenty(_, __, file):
        file.truncate(file.seek(16 << 20))

    monkeypatch.setattr("streamer.query.catalogue.Export.write", write_plenty)
    monkeypatch.setattr("streamer.serve.connection.PATIENCE", 2.0)
    with serve() as client, closing(HTTPConnection("127.0.0.1", client.port)) as slow:
        slow.request("GET", "/v1/models/beta/export")
        answer = slow.getresponse()
        for _ in range(30):
            answer.read(32 << 10)
            time.sleep(0.1)
        assert len(answer.read()) == (16 << 20) - 30 * (32 << 10)


POST = b"POST /v1/models/beta/top HTTP/1.1\r\nHost: localhost\r\n"


@pytest.mark.parametrize(
    "sent",
    [
        b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20_000,
        POST + b"Content-Length: 2000000\r\n\r\n" + b" " * 1_999_999,
    ],
    ids=["pipelined requests", "unfinished bodies"],
)
def test_clients_that_send_much_take_little_memory(serve, monkeypatch, sent):
    monkeypatch.setattr(server, "MAX_HELD", 4 << 20)
    with serve() as client, ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        for _ in range(12):
            greedy = stack.enter_context(connect(client))
            greedy.settimeout(0.1)
            with suppress(OSError):
                greedy.sendall(sent)
        assert client.request("/healthz").status == 200
        assert tracemalloc.get_traced_memory()[1] < 12 << 20
        assert client.get("/v1/models/beta/top", body=b" " * 2_000_000 + b"{}")["keys"]


def test_one_connection_carries_every_kind_of_request_in_order(live):
    with connect(live) as connection, connection.makefile("rb") as answers:
        connection.sendall(POST + b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n")
        assert answers.readline().startswith(b"HTTP/1.1 100")
        connection.sendall(
            b'5\r\n{"lim\r\n6\r\nit":1}\r\n0\r\n\r\n'
            b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
            b"POST /nowhere HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}"
            + POST
            + b'Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 9\r\n\r\n{"bad":1}'
            b"GET /readyz HTTP/1.0\r\n\r\n"
        )
        _, *answered = answers.read().split(b"HTTP/1.1 ")
    assert [int(answer[:3]) for answer in answered] == [200, 200, 404, 400, 200]
    assert answered[0].count(b'"key"') == 1
    assert answered[1].endswith(b"\r\n\r\n")
    assert answered[4].endswith(b"ready\n")


@pytest.mark.parametrize(
    ("sent", "expected", "said"),
    [
        (b"GET http://localhost:1/healthz?a HTTP/1.0\r\n\r\n", [200], b"ok"),
        (POST + b"Content-Length: 2\r\n\r\n{}\r\nGET /healthz HTTP/1.0\r\n\r\n", [200, 200], b"ok"),
        (b"HEAD /healthz HTTP/1.1\r\nHost: a\r\n\r\nGET / HTTP/1.1\r\n\r\n", [200, 400], b"Host"),
        (POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", [400], b"chunks"),
        (
            POST.replace(b"v1", b"v0") + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n",
            [404],
            b"close",
        ),
    ],
    ids=["a whole URL", "a blank line after a body", "no Host", "bad chunks", "a body not wanted"],
)
def test_unusual_requests_get_an_answer(live, sent, expected, said):
    with connect(live) as connection, connection.makefile("rb") as answers:
        connection.sendall(sent)
        _, *answered = answers.read().split(b"HTTP/1.1 ")
    assert [int(answer[:3]) for answer in answered] == expected
    assert said in answered[-1]


def test_an_answer_too_large_to_hold_is_refused(serve, monkeypatch):
    monkeypatch.setattr("streamer.serve.app.MAX_HELD", 10_000)
    with serve() as client:
        assert len(client.get("/v1/models/beta/posteriors", key=["a"] * 5)["posteriors"]) == 5
        assert "fewer" in client.get("/v1/models/beta/posteriors", 413, key=["a"] * 500)["error"]
