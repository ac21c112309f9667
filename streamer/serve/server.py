"""The socket, and the thread that serves it."""

import asyncio
import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from streamer.errors import StreamerError

MAX_CONNECTIONS = 256  # the state's files need descriptors too
MAX_HEAD = 64 << 10
PATIENCE = 30.0  # for a client to send its request, or to go on reading the answer


def bind(host: str, port: int) -> socket.socket:
    try:
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        both = place[0] == "::" and socket.has_dualstack_ipv6()
        listener = socket.create_server(place, family=family, dualstack_ipv6=both)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else "there is no such host"
        raise StreamerError(
            f"cannot listen on {host}:{port}: {cause}; give --listen another address"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


@contextmanager
def running(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        http=_BoundedProtocol,
        loop="asyncio",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="critical",  # requests name keys, and a client's mistakes are not ours to log
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=MAX_CONNECTIONS,
        timeout_keep_alive=75,  # longer than scrapers' intervals and load balancers' own
        timeout_graceful_shutdown=1,
    )
    server = _RestingServer(config)
    thread = threading.Thread(target=server.run, args=[[listener]], name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.stopping.set_result(None)
        thread.join()


class _RestingServer(uvicorn.Server):
    """uvicorn's own loop wakes ten times a second, to see if it should stop."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping: Future[None] = Future()

    async def main_loop(self) -> None:
        await asyncio.wrap_future(self.stopping)


class _BoundedProtocol(HttpToolsProtocol):
    """Adds the limits that uvicorn lacks: on a request's head, on slow clients and on sockets."""

    _deadline: asyncio.TimerHandle | None = None
    _head_size: int | None = 0  # None while a body is being read

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._wait_for_client()
        if len(self.connections) > MAX_CONNECTIONS:
            # Dropping the quietest keeps room for probes and scrapes, whoever holds sockets open.
            quietest = min(self.connections, key=lambda other: getattr(other, "_active", 0))
            self.connections.discard(quietest)
            quietest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_size is not None:
            self._head_size += len(data)
        if self._deadline is None:
            self._wait_for_client()
        super().data_received(data)
        if (self._head_size or 0) > MAX_HEAD and not self.transport.is_closing():
            self.send_400_response("The request's head is too long; POST the parameters as JSON.")

    def on_headers_complete(self) -> None:
        self._head_size = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_size = 0
        if not self.flow.write_paused:
            self._stop_waiting()
        super().on_message_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._wait_for_client()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_waiting()

    def _wait_for_client(self) -> None:
        self._stop_waiting()
        self._deadline = self.loop.call_later(PATIENCE, self.transport.abort)

    def _stop_waiting(self) -> None:
        self._active = self.loop.time()
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
