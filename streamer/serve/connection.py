"""One client's requests, parsed by h11 and handed to the application one at a time.

Nothing is read from the socket until the last answer has been sent, so a client that sends much and
reads little fills only the kernel's buffers. General ASGI servers read ahead without a bound.
"""

import asyncio
import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

import h11
from starlette.types import ASGIApp, Message

from streamer.serve.guard import failure

MAX_HEAD = 64 << 10
PATIENCE = 30.0  # for a client to send its request, or to go on reading the answer
_IDLE_SECONDS = 75.0  # longer than scrapers' intervals and load balancers' own
_READ_SIZE = 16 << 10
_WRITE_SIZE = 64 << 10  # the least that a client must read within PATIENCE
_ABSOLUTE = re.compile(rb"^https?://[^/?]*", re.IGNORECASE)  # as proxies may name a path


class Connection:
    """HTTP/1.1 on one socket. It says what it holds, so that the server can drop it."""

    def __init__(self, client: socket.socket, on_holding: Callable[["Connection"], None]) -> None:
        self.advanced = time.monotonic()  # when a request last began, or an answer was being read
        self.held = 0  # bytes of the present request's body, and of its unsent answer
        self.answering = False
        self._socket, self._on_holding = client, on_holding
        self._loop = asyncio.get_running_loop()
        self._http = h11.Connection(h11.SERVER, MAX_HEAD)
        self._deadline = asyncio.timeout(PATIENCE)
        self._method = self._head = b""

    async def serve(self, app: ASGIApp) -> None:
        # A client's mistakes are not ours to log, and the application has logged its own. A task
        # that ended as cancelled would keep its traceback, and so the body, in a cycle.
        with suppress(Exception, asyncio.CancelledError):
            # Otherwise the kernel takes megabytes at once, and a slow reader seems to have stopped.
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _WRITE_SIZE)
            async with self._deadline:
                try:
                    await self._answer_requests(app)
                except h11.RemoteProtocolError:
                    advice = (
                        "the request is not valid HTTP: it needs a Host header, a percent-encoded"
                        f" URL, and a head within {MAX_HEAD >> 10} KiB; POST long parameters"
                    )
                    await failure(400, advice)({"type": "http"}, self._receive, self._send)
                # Closing on unread bytes would reset the connection, and lose the answer.
                self._wait_at_most(PATIENCE)
                self._socket.shutdown(socket.SHUT_WR)
                while await self._read():
                    pass

    async def _answer_requests(self, app: ASGIApp) -> None:
        while isinstance(request := await self._next_event(), h11.Request):
            self._method, self.answering, self.advanced = request.method, True, time.monotonic()
            if self._method != b"POST":  # it has no body to wait for
                self._deadline.reschedule(None)
            await app(_scope_of(request), self._receive, self._send)
            self.held, self.answering = 0, False
            if self._http.our_state is not h11.DONE:
                return
            while self._http.their_state is h11.SEND_BODY:
                await self._next_event()
            await self._await_request()

    async def _await_request(self) -> None:
        """Some clients end a body with a blank line, which RFC 9112 excuses and h11 does not."""
        self._wait_at_most(_IDLE_SECONDS)
        await asyncio.sleep(0)  # others have a turn between one client's requests
        start = self._http.trailing_data[0]
        while not start.strip() and (start := await self._read()):
            pass
        self._http, self._method = h11.Connection(h11.SERVER, MAX_HEAD), b""
        self._http.receive_data(start.lstrip())
        self._wait_at_most(PATIENCE)

    async def _next_event(self) -> Any:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._read())
        return event

    async def _read(self) -> bytes:
        await asyncio.sleep(0)  # a socket that always has bytes would never give others a turn
        return await self._loop.sock_recv(self._socket, _READ_SIZE)

    async def _receive(self) -> Message:
        try:
            if self._http.they_are_waiting_for_100_continue:
                await self._write(
                    self._http.send(h11.InformationalResponse(status_code=100, headers=[]))
                )
            event = await self._next_event()
        except (OSError, h11.RemoteProtocolError):
            return {"type": "http.disconnect"}
        if isinstance(event, h11.Data):
            self._hold(len(event.data))
            return {"type": "http.request", "body": event.data, "more_body": True}
        self._deadline.reschedule(None)  # the wait is now ours
        return {"type": "http.request"}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            status, headers = HTTPStatus(message["status"]), message["headers"]
            if self._http.they_are_waiting_for_100_continue:  # their body may come or may not
                headers = [*headers, (b"connection", b"close")]
            head = h11.Response(status_code=status, headers=headers, reason=status.phrase)
            self._head = self._http.send(head)
            return
        body = b"" if self._method == b"HEAD" else message["body"]
        data, self._head = self._head + self._http.send(h11.Data(data=body)), b""
        if not message.get("more_body"):
            data += self._http.send(h11.EndOfMessage())
        self._hold(size := len(data) + len(body))
        try:
            await self._write(data)
        except OSError:  # the client has gone, which is no failure of the application's
            raise asyncio.CancelledError from None
        self.held -= size

    async def _write(self, data: bytes) -> None:
        for start in range(0, len(data), _WRITE_SIZE):
            self._wait_at_most(PATIENCE)
            await self._loop.sock_sendall(self._socket, memoryview(data)[start:][:_WRITE_SIZE])
            self.advanced = time.monotonic()

    def _hold(self, size: int) -> None:
        self.held += size
        if self.held > MAX_HEAD:
            self._on_holding(self)

    def _wait_at_most(self, seconds: float) -> None:
        self._deadline.reschedule(self._loop.time() + seconds)


def _scope_of(request: h11.Request) -> dict[str, Any]:
    path, _, query = _ABSOLUTE.sub(b"", request.target).partition(b"?")
    return {
        "type": "http",
        "asgi": {"spec_version": "2.4"},  # a failed `send` says that the client has gone
        "method": request.method.decode(),
        "path": unquote(path.decode(errors="replace")),
        "query_string": query,
        "headers": list(request.headers),
    }
