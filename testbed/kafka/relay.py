"""A relay between Kafka's clients and its brokers, which delays or loses chosen requests."""

import socket
import time
from collections import defaultdict, deque
from contextlib import suppress
from enum import IntEnum
from threading import Thread

HOST = "127.0.0.1"


class Request(IntEnum):
    """The API keys of the requests that a running member of a cluster makes."""

    PRODUCE = 0
    FETCH = 1
    LIST_OFFSETS = 2
    METADATA = 3
    OFFSET_FETCH = 9
    FIND_COORDINATOR = 10
    JOIN_GROUP = 11
    HEARTBEAT = 12
    SYNC_GROUP = 14
    DESCRIBE_GROUPS = 15
    API_VERSIONS = 18
    DELETE_RECORDS = 21
    INIT_PRODUCER_ID = 22
    OFFSET_FOR_LEADER_EPOCH = 23
    ADD_PARTITIONS_TO_TXN = 24
    ADD_OFFSETS_TO_TXN = 25
    END_TXN = 26
    TXN_OFFSET_COMMIT = 28


# A fault stands in for `deliver`, which takes a request to the broker and returns the reply.
# It may `hang_up` on the client.


def delayed(seconds):
    def fault(deliver, hang_up):
        time.sleep(seconds)
        return deliver()

    return fault


def lose_request(deliver, hang_up):
    hang_up()


def lose_reply(deliver, hang_up):
    deliver()
    hang_up()


def overtaken(wait):
    """The client loses its connection and goes on; its request arrives once `wait` returns."""

    def fault(deliver, hang_up):
        hang_up()
        wait()
        deliver()

    return fault


class Relay:
    """Clients start from `address`, and replies name the relay's ports in place of the brokers'.

    `faults[kind]` is a queue: each request of that kind suffers the next fault in it.
    """

    def __init__(self, brokers):
        self.faults = defaultdict(deque)
        ports = [int(address.rpartition(":")[2]) for address in brokers.split(",")]
        self._servers = {port: socket.create_server((HOST, 0)) for port in ports}
        self._ports = {port: server.getsockname()[1] for port, server in self._servers.items()}
        self.address = ",".join(f"{HOST}:{port}" for port in self._ports.values())
        for port in ports:
            Thread(target=self._accept, args=[port], daemon=True).start()

    def close(self):
        for server in self._servers.values():
            server.shutdown(socket.SHUT_RDWR)
            server.close()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                client, _ = self._servers[port].accept()
                Thread(target=self._serve, args=[client, port], daemon=True).start()

    def _serve(self, client, port):
        """A broker, too, handles one request of a connection at a time."""
        with suppress(OSError), client, socket.create_connection((HOST, port)) as broker:
            while True:
                if reply := self._handle(_receive(client), client, broker):
                    client.sendall(reply)

    def _handle(self, request, client, broker):
        kind = int.from_bytes(request[4:6])

        def deliver():
            broker.sendall(request)
            reply = _receive(broker)
            if kind in (Request.METADATA, Request.FIND_COORDINATOR):
                for real, ours in self._ports.items():
                    reply = reply.replace(*(HOST.encode() + it.to_bytes(4) for it in (real, ours)))
            return reply

        try:
            fault = self.faults[kind].popleft()
        except IndexError:
            return deliver()
        return fault(deliver, lambda: client.shutdown(socket.SHUT_RDWR))


def _receive(connection):
    size = connection.recv(4, socket.MSG_WAITALL)
    if len(size) < 4:
        raise ConnectionResetError
    return size + connection.recv(int.from_bytes(size), socket.MSG_WAITALL)
