"""The socket, the thread that serves it, and the limits on all clients together."""

import asyncio
import os
import resource
import socket
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from starlette.types import ASGIApp

from streamer.errors import StreamerError
from streamer.serve.connection import MAX_HEAD, Connection

MAX_CONNECTIONS = 256
MAX_HELD = 32 << 20  # bytes of bodies being read and answers being sent
_LAST_ANSWERS_SECONDS = 1.0  # on stopping


def bind(host: str, port: int) -> socket.socket:
    try:
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        both = place[0] == "::" and socket.has_dualstack_ipv6()
        listener = socket.create_server(
            place, family=family, dualstack_ipv6=both, backlog=MAX_CONNECTIONS
        )
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else "there is no such host"
        raise StreamerError(
            f"cannot listen on {host}:{port}: {cause}; give --listen another address"
        ) from None
    listener.setblocking(False)
    return listener


@contextmanager
def running(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    stopping: Future[None] = Future()
    serving = _Clients(app).serve(listener, stopping)
    thread = threading.Thread(target=asyncio.run, args=[serving], name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set_result(None)
        thread.join()


class _Clients:
    """Past a limit it drops the quietest, so probes and scrapes get in whoever else is there."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._tasks: dict[Connection, asyncio.Task[None]] = {}
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._most = min(MAX_CONNECTIONS, descriptors // 2)  # the state's files need some too

    async def serve(self, listener: socket.socket, stopping: Future[None]) -> None:
        accepting = asyncio.create_task(self._accept(listener))
        await asyncio.wrap_future(stopping)
        accepting.cancel()
        if busy := [task for connection, task in self._tasks.items() if connection.answering]:
            await asyncio.wait(busy, timeout=_LAST_ANSWERS_SECONDS)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            except OSError:  # the client has gone already, or there is no descriptor just now
                await asyncio.sleep(0.01)
                continue
            self._admit(client)
            await asyncio.sleep(0)

    def _admit(self, client: socket.socket) -> None:
        def close(_: object) -> None:
            self._tasks.pop(connection, None)
            client.close()

        if len(self._tasks) >= self._most:
            # An answer may take a while, so it is spared unless newcomers would have no room.
            idle = [it for it in self._tasks if not it.answering]
            self._drop_quietest(idle if 2 * len(idle) > self._most else self._tasks)
        connection = Connection(client, self._make_room)
        self._tasks[connection] = asyncio.create_task(connection.serve(self._app))
        self._tasks[connection].add_done_callback(close)

    def _make_room(self, wanting: Connection) -> None:
        while sum(it.held for it in self._tasks) > MAX_HELD and (
            others := [it for it in self._tasks if it.held > MAX_HEAD and it is not wanting]
        ):
            self._drop_quietest(others)

    def _drop_quietest(self, connections: Iterable[Connection]) -> None:
        self._tasks.pop(min(connections, key=lambda connection: connection.advanced)).cancel()
